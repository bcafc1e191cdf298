//! When a frame becomes a keyframe.

use nalgebra::Vector3;

use crate::estimator::landmarks::Slot;
use crate::estimator::model::Model;
use crate::estimator::tracking::Observation;

/// Closer keyframes would leave the window no time, and new landmarks none to be proven.
const MIN_INTERVAL_NS: i64 = 90_000_000;
/// Even at rest, so that a pair that has come back gets landmarks.
const MAX_INTERVAL_NS: i64 = 500_000_000;
/// In between, one is due when less than this share of the landmarks is left, or the rest show this much parallax.
const MIN_KEPT_SHARE: f64 = 0.7;
const MAX_PARALLAX_RAD: f64 = 0.08;

/// What later frames are compared with.
pub struct LastKeyframe {
    pub time_ns: i64,
    position_in_world: Vector3<f64>,
    landmarks: usize,
}

impl LastKeyframe {
    /// The current frame, with its new landmarks.
    pub fn new(Model { extrinsics, landmarks, world_from_base, time_ns, .. }: &Model) -> Self {
        // A pair that is out keeps its landmarks for its return, and their absence is no reason for a keyframe.
        let is_current = |slot: &Slot| landmarks.get(*slot).is_some_and(|landmark| landmark.last_inlier_ns == *time_ns);
        let tracked = (0..extrinsics.pairs()).map(|pair| landmarks.tracked(pair));
        let landmarks = tracked.filter(|slots| slots.iter().any(is_current)).map(<[Slot]>::len).sum();
        Self { time_ns: *time_ns, position_in_world: world_from_base.translation.vector, landmarks }
    }

    /// Whether the current frame, which has these observations, should be the next keyframe.
    pub fn is_outdated(&self, model: &Model, observations: &[Observation]) -> bool {
        let age_ns = model.time_ns - self.time_ns;
        age_ns >= MAX_INTERVAL_NS || (age_ns >= MIN_INTERVAL_NS && self.view_has_changed(model, observations))
    }

    fn view_has_changed(&self, model: &Model, observations: &[Observation]) -> bool {
        let inliers = || observations.iter().filter(|observation| observation.is_inlier);
        let count = inliers().count() as f64;
        let mean_inverse_distance = inliers().map(|inlier| inlier.point.inverse_distance).sum::<f64>() / count;
        let baseline_m = (model.world_from_base.translation.vector - self.position_in_world).norm();
        count < MIN_KEPT_SHARE * self.landmarks as f64 || mean_inverse_distance * baseline_m > MAX_PARALLAX_RAD
    }
}
