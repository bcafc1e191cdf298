//! Every frame: predict where the landmarks are, solve the pose from their matches, and judge them by it.

mod consensus;
mod dynamic_scene;
mod flow;
mod gate;
mod observation;
mod pose;
mod prediction;
mod readout_twist;
mod reference;
mod rig_fixed;
mod solution;
mod step_covariance;
mod update;
mod vote;

use dynamic_scene::DynamicSceneDetector;
pub use flow::Flow;
use nalgebra::{Isometry3, Matrix6};
pub use observation::Observation;
use pose::Tolerance;
use prediction::ExpectedByPair;
pub use prediction::{Prediction, guesses_around};
use reference::{Reference, References};
pub use solution::{ObservedLandmark, PairTally, PoseSolution, Step};
use step_covariance::{GradientTerm, ambiguity_covariance, bias_covariance, noise_covariance, steadied, usual_after};

use super::cameras::DepthSource;
use super::model::Model;
use crate::frontend::PairSet;
use crate::frontend::work::Batch;
use crate::geometry::se3::{carry, log};

/// The pose gives the twist, which moves the rows, which give the pose. Each round leaves under a third of the error.
const TWIST_ROUNDS: usize = 2;

/// What tracking itself carries from frame to frame.
#[derive(Default)]
pub struct PoseTracker {
    references: References,
    /// Of the last measured pose in the world, in its own axes.
    drift_covariance: Matrix6<f64>,
    dynamic_scene: DynamicSceneDetector,
    /// Only memory, so that a frame need not allocate these.
    spare_expected: ExpectedByPair,
    spare_observations: Vec<Observation>,
}

impl PoseTracker {
    pub fn advance(&mut self, time_ns: i64) {
        self.dynamic_scene.advance(time_ns);
    }

    pub fn forget_poses(&mut self) {
        self.references.clear();
        self.drift_covariance = Matrix6::zeros();
    }

    /// The pairs of the last frame whose pose is known.
    pub fn last_pairs(&self) -> PairSet {
        self.references.newest().map_or_else(PairSet::default, |newest| newest.pairs)
    }

    pub fn last_pose(&self) -> Isometry3<f64> {
        self.references.newest().map_or_else(Isometry3::identity, |newest| newest.world_from_base)
    }

    /// How long the step to the last measured pose took. `None` before the first.
    pub fn last_step_s(&self) -> Option<f64> {
        Some(self.references.newest()?.arrival?.1)
    }

    /// Takes the model's pose as that of the current frame, in which `pairs` got their first landmarks.
    pub fn start_from(&mut self, model: &Model, pairs: PairSet) {
        let arrival = self.references.newest().and_then(|newest| newest.arrival);
        self.references.add(model, pairs).arrival = arrival;
    }

    pub fn predict(
        &mut self,
        model: &Model,
        pairs: PairSet,
        guess: &Isometry3<f64>,
        batches: &mut [Batch],
    ) -> Prediction {
        let twist = self.references.of(pairs).and_then(|reference| reference.steady_twist_at(model, guess));
        prediction::predict(model, pairs, guess, twist.as_ref(), batches, std::mem::take(&mut self.spare_expected))
    }

    /// The pose that the matches agree on, if any.
    pub fn solve(&mut self, model: &mut Model, prediction: Prediction, batches: &[Batch]) -> Option<PoseSolution> {
        let reference = self.references.of(prediction.pairs())?;
        let mut observations =
            observation::collect(model, &prediction, batches, std::mem::take(&mut self.spare_observations));
        let other_turn = self.references.newest().filter(|newest| !newest.pairs.overlaps(prediction.pairs()));
        let of_others = other_turn.map_or(&[][..], |other| &other.observations);
        let rig_fixed = rig_fixed::set_aside(&model.cameras, &mut observations, &prediction, of_others);
        let predicted_twist = *model.cameras.twist();
        let by_twist = match model.cameras.depends_on_twist() {
            true => measure_twist(model, reference, &observations, &prediction.guess),
            false => None,
        };
        let sees_mover = self.dynamic_scene.sees_mover();
        let Some(vote) = vote::hold(&model.cameras, &observations, &prediction.guess, sees_mover) else {
            model.cameras.set_twist(&predicted_twist);
            model.twist_from_poses = None;
            if other_turn.is_some() {
                update::mask_rig_fixed(model, &rig_fixed);
            }
            (self.spare_expected, self.spare_observations) = (prediction.expected, observations);
            return None;
        };
        let inliers = gate::mark_inliers(&mut observations, &vote);
        let scene = self.dynamic_scene.review(&observations, &model.landmarks, vote.was_open_to_all);

        let world_from_base = vote.fit.world_from_base;
        let (motion, tangent) = (
            model.world_from_base.inv_mul(&world_from_base),
            log(&reference.world_from_base.inv_mul(&world_from_base)),
        );
        let gradient = GradientTerm::collect(&observations, &vote.residuals);
        let noise = noise_covariance(&vote.fit, &reference.gradient, &gradient, model.landmarks.capacity())?;
        let covariance =
            steadied(&noise, &reference.usual_noise) + bias_covariance(model, &observations, &tangent, &vote.fit)?;
        // Each end of the step has a twist of its own.
        let covariance = by_twist.map_or(covariance, |by_twist| covariance + 2.0 * by_twist);
        let step = Step {
            motion,
            twist: tangent / reference.age_s(model),
            duration_s: reference.age_s(model),
            covariance,
            ambiguity: ambiguity_covariance(vote.step_to_rival, &scene, &observations, &tangent),
            drift_covariance: carry(&motion.inverse(), &self.drift_covariance) + covariance,
        };
        Some(PoseSolution {
            world_from_base,
            step,
            is_contested: vote.step_to_rival.is_some() || scene.may_all_be_moving,
            tallies: std::array::from_fn(|pair| PairTally {
                found: inliers.found[pair],
                inliers: inliers.count[pair],
                has_fixed_pattern: scene.has_fixed_pattern.contains(pair),
                is_guessed: scene.is_guessed.contains(pair),
            }),
            residual_px: inliers.residual_px,
            usual_noise: usual_after(&noise, &reference.usual_noise),
            rig_fixed,
            prediction,
            observations,
            gradient,
        })
    }

    /// Takes a solution as the frame's pose, from which the next step is measured.
    pub fn accept(&mut self, model: &mut Model, solution: &PoseSolution) {
        let PoseSolution { world_from_base, step, observations, prediction, .. } = solution;
        (model.world_from_base, self.drift_covariance) = (*world_from_base, step.drift_covariance);
        if let Some(reference) = self.references.of(prediction.pairs()) {
            model.twist = reference.steady_twist_at(model, world_from_base);
        }
        update::update_noise(&mut model.noise, observations);
        update::update_landmarks(model, solution);
        let reference = self.references.add(model, prediction.pairs());
        reference.arrival = Some((step.twist, step.duration_s));
        reference.observations.extend(observations.iter().filter(|observation| observation.is_used));
        reference.usual_noise = solution.usual_noise;
        reference.gradient.clone_from(&solution.gradient);
    }

    /// Solves the last poses again after the window has moved the landmarks around the base by about `new_from_old`.
    /// Returns how that moved the model's pose.
    pub fn refit(&mut self, model: &mut Model, new_from_old: &Isometry3<f64>) -> Isometry3<f64> {
        self.references.refit(model, new_from_old);
        std::mem::replace(&mut model.world_from_base, self.last_pose()).inv_mul(&self.last_pose())
    }

    /// Replaces the sum of the steps' covariances by what the window knows of a keyframe.
    pub fn set_drift(&mut self, base_from_keyframe: &Isometry3<f64>, covariance: &Matrix6<f64>) {
        self.drift_covariance = carry(base_from_keyframe, covariance);
    }

    pub fn recycle(&mut self, solution: PoseSolution) {
        (self.spare_expected, self.spare_observations) = (solution.prediction.expected, solution.observations);
    }
}

/// Gives the cameras the twist that this frame's own matches show, for rows that are read before or after its stamp.
/// For depth cameras, returns what its uncertainty adds to the covariance of the pose.
fn measure_twist(
    model: &mut Model,
    reference: &Reference,
    observations: &[Observation],
    guess: &Isometry3<f64>,
) -> Option<Matrix6<f64>> {
    let (all, mut pose): (Vec<&Observation>, _) = (observations.iter().collect(), *guess);
    for _ in 0..TWIST_ROUNDS {
        pose = pose::fit(&model.cameras, &all, &pose, Tolerance::Majority)?.world_from_base;
        let twist = reference.twist_at(model, &pose);
        model.cameras.set_twist(&twist);
    }
    let is_depth_camera = model.cameras.source == DepthSource::DepthImage;
    is_depth_camera.then(|| readout_twist::refine(model, observations, pose))?
}
