//! When a frame becomes a keyframe, and whether the window keeps it.

use nalgebra::Isometry3;

use crate::estimator::model::Model;
use crate::estimator::tracking::{Observation, PoseSolution};
use crate::frontend::PairSet;
use crate::frontend::work::MAX_PAIRS;

/// Closer keyframes would leave the window no time, and new landmarks none to be proven.
const MIN_INTERVAL_NS: i64 = 90_000_000;
/// Even at rest, so that a pair that has come back gets landmarks.
const MAX_INTERVAL_NS: i64 = 500_000_000;
/// In between, one is due when less than this share of the landmarks is left, or the rest show this much parallax.
const MIN_KEPT_SHARE: f64 = 0.7;
const MAX_PARALLAX_RAD: f64 = 0.12;
/// A view that has moved by less than this, in parallax and rotation, tells the window nothing new.
const MIN_NEW_VIEW_RAD: f64 = 0.02;

#[derive(Clone, Copy)]
struct Place {
    time_ns: i64,
    world_from_base: Isometry3<f64>,
}

/// What later frames are compared with: the last keyframe, or for pairs that take turns, the last round of one each.
pub struct LastKeyframe {
    /// Of the round's first keyframe.
    place: Place,
    /// Of the last round that was not provisional.
    kept: Place,
    pairs: PairSet,
    landmarks: [usize; MAX_PAIRS],
}

impl LastKeyframe {
    /// The current frame, in which `pairs` have made these observations and new landmarks.
    pub fn new(previous: Option<Self>, model: &Model, pairs: PairSet, observations: &[Observation]) -> Self {
        let place = Place { time_ns: model.time_ns, world_from_base: model.world_from_base };
        let mut last = match previous {
            Some(previous) if previous.awaits(model, pairs) => Self {
                pairs: PairSet::from_fn(|pair| pairs.contains(pair) || previous.pairs.contains(pair)),
                ..previous
            },
            Some(previous) if previous.kept.has_view_of(model, observations) => Self { place, pairs, ..previous },
            _ => Self { place, kept: place, pairs, landmarks: [0; MAX_PAIRS] },
        };
        pairs.iter().for_each(|pair| last.landmarks[pair] = model.landmarks.tracked(pair).len());
        last
    }

    pub fn time_ns(&self) -> i64 {
        self.place.time_ns
    }

    pub fn is_provisional(&self) -> bool {
        self.place.time_ns != self.kept.time_ns
    }

    /// Whether the current frame, which has this solution, should be the next keyframe.
    pub fn is_outdated(&self, model: &Model, solution: &PoseSolution) -> bool {
        let (pairs, observations) = (solution.pairs(), &solution.observations);
        let age_ns = model.time_ns - self.place.time_ns;
        let view_has_changed = || {
            let inliers = observations.iter().filter(|observation| observation.is_inlier).count();
            (inliers as f64) < MIN_KEPT_SHARE * pairs.select(self.landmarks).sum::<usize>() as f64
                || self.place.parallax_rad(model, observations) > MAX_PARALLAX_RAD
        };
        // Only new patches show whether a fixed pattern is still there.
        let wants_patches = || solution.has_fixed_pattern() || view_has_changed();
        self.awaits(model, pairs) || age_ns >= MAX_INTERVAL_NS || (age_ns >= MIN_INTERVAL_NS && wants_patches())
    }

    /// Whether the round has just begun, and lacks these pairs.
    fn awaits(&self, model: &Model, pairs: PairSet) -> bool {
        !self.pairs.overlaps(pairs) && model.time_ns - self.place.time_ns < MIN_INTERVAL_NS
    }
}

impl Place {
    fn parallax_rad(&self, model: &Model, observations: &[Observation]) -> f64 {
        let inliers = || observations.iter().filter(|observation| observation.is_inlier);
        let sum: f64 = inliers().map(|inlier| inlier.point.inverse_distance).sum();
        let baseline_m = (model.world_from_base.translation.vector - self.world_from_base.translation.vector).norm();
        baseline_m * sum / inliers().count() as f64
    }

    /// Whether the current frame sees much the same landmarks from much the same pose.
    fn has_view_of(&self, model: &Model, observations: &[Observation]) -> bool {
        let inliers = || observations.iter().filter(|observation| observation.is_inlier);
        let landmarks = inliers().filter_map(|inlier| model.landmarks.get(inlier.slot));
        let old = landmarks.filter(|landmark| landmark.tracked_since_ns <= self.time_ns).count();
        let rotation_rad = self.world_from_base.rotation.angle_to(&model.world_from_base.rotation);
        old as f64 > MIN_KEPT_SHARE * inliers().count() as f64
            && self.parallax_rad(model, observations) + rotation_rad < MIN_NEW_VIEW_RAD
    }
}
