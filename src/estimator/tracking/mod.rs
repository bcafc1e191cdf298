//! Every frame: predict where the landmarks are, solve the pose from their matches, and judge them by it.

mod consensus;
mod dynamic_scene;
mod gate;
mod observation;
mod pose;
mod prediction;
mod solution;
mod step_covariance;
mod update;
mod vote;

use dynamic_scene::DynamicSceneDetector;
use nalgebra::Isometry3;
pub use observation::Observation;
use pose::Tolerance;
use prediction::ExpectedByPair;
pub use prediction::{Prediction, guesses_around};
pub use solution::{ObservedLandmark, PairTally, PoseSolution};
use step_covariance::{GradientTerm, ambiguity_covariance, step_covariance};

use super::model::Model;
use crate::frontend::PairSet;
use crate::frontend::work::Batch;

/// What tracking itself carries from frame to frame.
#[derive(Default)]
pub struct PoseTracker {
    /// The terms of the gradient that balanced in the last measured pose.
    last_gradient: Vec<GradientTerm>,
    dynamic_scene: DynamicSceneDetector,
    /// Only memory, so that a frame need not allocate these.
    spare_expected: ExpectedByPair,
    spare_observations: Vec<Observation>,
}

impl PoseTracker {
    pub fn advance(&mut self, time_ns: i64) {
        self.dynamic_scene.advance(time_ns);
    }

    pub fn forget_last_pose(&mut self) {
        self.last_gradient.clear();
    }

    pub fn predict(
        &mut self,
        model: &Model,
        pairs: PairSet,
        guess: &Isometry3<f64>,
        batches: &mut [Batch],
    ) -> Prediction {
        Prediction::new(model, pairs, guess, batches, std::mem::take(&mut self.spare_expected))
    }

    /// The pose that the matches agree on, if any.
    pub fn solve(&mut self, model: &Model, prediction: Prediction, batches: &[Batch]) -> Option<PoseSolution> {
        let mut observations =
            observation::collect(model, &prediction, batches, std::mem::take(&mut self.spare_observations));
        let sees_mover = self.dynamic_scene.sees_mover();
        let Some(vote) = vote::hold(&model.extrinsics, &observations, &prediction.guess, sees_mover) else {
            (self.spare_expected, self.spare_observations) = (prediction.expected, observations);
            return None;
        };
        let inliers = gate::mark_inliers(&mut observations, &vote);
        let scene = self.dynamic_scene.review(&observations, &model.landmarks, vote.was_open_to_all);

        let step = model.world_from_base.inv_mul(&vote.fit.world_from_base);
        let gradient = GradientTerm::collect(&observations, &vote.residuals);
        let measured = step_covariance(model, &observations, &step, &vote.fit, &self.last_gradient, &gradient)?;
        Some(PoseSolution {
            world_from_base: vote.fit.world_from_base,
            step,
            step_covariance: measured + ambiguity_covariance(vote.step_to_rival, scene.may_all_be_moving),
            is_contested: vote.step_to_rival.is_some() || scene.may_all_be_moving,
            is_surprising: prediction.is_far_off(&vote.fit.world_from_base, inliers.total()),
            tallies: std::array::from_fn(|pair| PairTally {
                found: inliers.found[pair],
                inliers: inliers.count[pair],
                has_fixed_pattern: scene.has_fixed_pattern.contains(pair),
            }),
            residual_px: inliers.residual_px,
            median_chi2: inliers.median_chi2,
            prediction,
            observations,
            gradient,
        })
    }

    /// Takes a solution as the frame's pose, from which the next step is measured.
    pub fn accept(&mut self, model: &mut Model, solution: &PoseSolution) {
        model.world_from_base = solution.world_from_base;
        model.noise.learn(solution.median_chi2);
        update::update_landmarks(&mut model.landmarks, solution, model.time_ns);
        self.last_gradient.clone_from(&solution.gradient);
    }

    /// Solves an accepted frame again from refined landmarks, so that the next step is measured within one version of
    /// them. Returns how that moved the pose.
    pub fn refit(&mut self, model: &mut Model, solution: &mut PoseSolution) -> Option<Isometry3<f64>> {
        for observation in solution.observations.iter_mut().filter(|observation| observation.is_inlier) {
            if let Some(landmark) = model.landmarks.get(observation.slot) {
                observation.point = landmark.point.scaled();
            }
        }
        let observations = &solution.observations;
        let used: Vec<&Observation> =
            observations.iter().filter(|observation| observation.is_used && observation.is_inlier).collect();
        let refitted =
            pose::fit(&model.extrinsics, &used, &model.world_from_base, Tolerance::Majority)?.world_from_base;

        let views = model.extrinsics.left_views(&refitted);
        let term = |observation| GradientTerm::of(observation, &pose::residual(observation, &views));
        self.last_gradient.clear();
        self.last_gradient.extend(observations.iter().filter_map(term));
        Some(std::mem::replace(&mut model.world_from_base, refitted).inv_mul(&refitted))
    }

    pub fn recycle(&mut self, solution: PoseSolution) {
        (self.spare_expected, self.spare_observations) = (solution.prediction.expected, solution.observations);
    }
}
