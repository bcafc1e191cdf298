//! A measured pose, and what it was measured from.

use nalgebra::{Isometry3, Matrix6, Point3, Vector2, Vector6};

use super::observation::Observation;
use super::prediction::Prediction;
use super::step_covariance::GradientTerm;
use crate::estimator::landmark::Landmark;
use crate::estimator::landmarks::Landmarks;
use crate::estimator::model::Model;
use crate::frontend::PairSet;
use crate::frontend::work::MAX_PAIRS;

pub struct PoseSolution {
    pub world_from_base: Isometry3<f64>,
    pub step: Step,
    /// Whether another motion had as much support, or the landmarks may all be moving.
    pub is_contested: bool,
    pub tallies: [PairTally; MAX_PAIRS],
    pub residual_px: f64,
    pub(in crate::estimator) observations: Vec<Observation>,
    /// Those that were set aside as fixed to the rig.
    pub(super) rig_fixed: Vec<Observation>,
    pub(super) prediction: Prediction,
    pub(super) usual_noise: Matrix6<f64>,
    pub(super) gradient: Vec<GradientTerm>,
}

/// How the base has come to a measured pose. All is in that pose's axes.
pub struct Step {
    /// From the last measured pose.
    pub motion: Isometry3<f64>,
    /// The mean since the last frame of the same pairs, and the time since then.
    pub twist: Vector6<f64>,
    pub duration_s: f64,
    /// Of `twist * duration_s`.
    pub covariance: Matrix6<f64>,
    /// What is unknown besides, as the pose may have been taken from something that moves.
    pub ambiguity: Matrix6<f64>,
    /// Of the pose, from the keyframe that started the present landmarks.
    pub drift_covariance: Matrix6<f64>,
}

/// How one pair's landmarks fared in a frame set.
#[derive(Debug, Clone, Copy, Default)]
pub struct PairTally {
    pub found: usize,
    /// Those found that agree with the pose.
    pub inliers: usize,
    /// Whether the pair has lately tracked something that is fixed to it.
    pub has_fixed_pattern: bool,
    /// Whether many of its distances are guesses, as on repeated texture.
    pub is_guessed: bool,
}

/// A landmark in a pair's left image, free of the estimator's world frame.
pub struct ObservedLandmark {
    pub id: u64,
    pub pair: usize,
    pub pixel: Vector2<f64>,
    /// From the camera. Infinite where there is no point.
    pub distance_m: f64,
    pub point_in_base: Option<Point3<f64>>,
    pub is_inlier: bool,
}

impl PoseSolution {
    pub fn inliers(&self) -> usize {
        self.tallies.iter().map(|tally| tally.inliers).sum()
    }

    /// Whether most of the landmarks that were searched for do not bear it out.
    pub fn is_weak(&self) -> bool {
        2 * (self.inliers() + self.rig_fixed.len()) < self.prediction.queries()
    }

    /// Whether it is weak, and far enough from its guess that a search from here should find more.
    pub fn is_surprising(&self) -> bool {
        self.is_weak() && self.prediction.is_far_from(&self.world_from_base)
    }

    /// The pairs that were searched.
    pub fn pairs(&self) -> PairSet {
        self.prediction.pairs()
    }

    /// Whether a pair has lately tracked something that is fixed to it.
    pub fn has_fixed_pattern(&self) -> bool {
        self.tallies.iter().any(|tally| tally.has_fixed_pattern)
    }

    /// Retires the patches that are still in a pair with a fixed pattern, and makes them outliers. A change of light at
    /// a standstill looks the same, and new patches tell the two apart. So does a left camera that is noisier than the
    /// right one, which shows if the patches of the last keyframe stay for this one.
    pub(in crate::estimator) fn retire_fixed_patterns(&mut self, landmarks: &mut Landmarks, last_keyframe_ns: i64) {
        for observation in &mut self.observations {
            let is_old = |landmark: &Landmark| landmark.tracked_since_ns < last_keyframe_ns;
            if self.tallies[observation.pair].has_fixed_pattern
                && observation.is_still
                && landmarks.get(observation.slot).is_some_and(is_old)
            {
                observation.is_inlier = false;
                landmarks.retire(observation.slot);
            }
        }
    }

    /// From the model's pose, which a refit moves together with the points.
    pub(in crate::estimator) fn observed_landmarks(&self, model: &Model) -> Vec<ObservedLandmark> {
        let views = model.cameras.left_views(&model.world_from_base);
        let observed = |&Observation { id, pair, point, found, is_inlier, .. }: &Observation| {
            let distance_m = views[pair].project(&point)?.ray.norm() / point.inverse_distance.max(0.0);
            let point_in_base =
                point.unscaled().map(|in_world| model.world_from_base.inverse_transform_point(&in_world));
            Some(ObservedLandmark {
                id,
                pair,
                pixel: Vector2::from(found.pixel).cast(),
                distance_m,
                point_in_base,
                is_inlier,
            })
        };
        self.observations.iter().filter_map(observed).collect()
    }
}
