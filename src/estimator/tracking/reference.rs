//! The frames that steps are measured from: the last one of each pair. Pairs that are triggered together share it.

use nalgebra::{Isometry3, Matrix6, Vector6};

use super::observation::Observation;
use super::pose::{self, Tolerance};
use super::step_covariance::GradientTerm;
use crate::estimator::model::Model;
use crate::frontend::PairSet;
use crate::geometry::se3::log;

/// Steps whose durations differ by a larger factor have lost a frame, or have stamps that were made on arrival.
const STEADY_FACTOR: f64 = 1.25;

/// A frame whose pose is known.
#[derive(Default)]
pub struct Reference {
    pub pairs: PairSet,
    pub time_ns: i64,
    is_timed: bool,
    pub world_from_base: Isometry3<f64>,
    /// The mean twist of the step that ended here, and that step's duration.
    pub arrival: Option<(Vector6<f64>, f64)>,
    /// The covariance that noise has given the last few steps.
    pub usual_noise: Matrix6<f64>,
    /// Those that helped to fit the pose, and their terms of the gradient, which balance.
    pub observations: Vec<Observation>,
    pub gradient: Vec<GradientTerm>,
}

/// Oldest first.
#[derive(Default)]
pub struct References(Vec<Reference>);

impl References {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn newest(&self) -> Option<&Reference> {
        self.0.last()
    }

    /// The newest frame that has one of these pairs. An error that a landmark has in both frames cancels in the step.
    pub fn of(&self, pairs: PairSet) -> Option<&Reference> {
        self.0.iter().rfind(|reference| reference.pairs.overlaps(pairs)).or(self.newest())
    }

    /// Makes the model's pose the reference of `pairs`, with no observations yet.
    pub fn add(&mut self, model: &Model, pairs: PairSet) -> &mut Reference {
        self.0.iter_mut().for_each(|old| old.pairs = old.pairs.filter(|pair| !pairs.contains(pair)));
        let spare = self.0.extract_if(.., |old| old.pairs.is_empty()).last().unwrap_or_default();
        let Reference { mut observations, mut gradient, .. } = spare;
        observations.clear();
        gradient.clear();
        let Model { time_ns, is_timed, world_from_base, .. } = *model;
        self.0.push(Reference {
            pairs,
            time_ns,
            is_timed,
            world_from_base,
            arrival: None,
            usual_noise: Matrix6::zeros(),
            observations,
            gradient,
        });
        self.0.last_mut().expect("one was just added")
    }

    /// Solves each again from refined landmarks and cameras, so that the next step is measured within one version of
    /// them. `new_from_old` is about how the window has moved the world around the base.
    pub fn refit(&mut self, model: &Model, new_from_old: &Isometry3<f64>) {
        for Reference { world_from_base, observations, gradient, .. } in &mut self.0 {
            *world_from_base = new_from_old * *world_from_base;
            let views = model.cameras.left_views(world_from_base);
            observations.retain_mut(|observation| observation.renew(model, &views));
            let inliers: Vec<&Observation> = observations.iter().filter(|observation| observation.is_inlier).collect();
            if inliers.len() >= super::consensus::MIN_INLIERS
                && let Some(fit) = pose::fit(&model.cameras, &inliers, world_from_base, Tolerance::Majority)
            {
                *world_from_base = fit.world_from_base;
            }
            let views = model.cameras.left_views(world_from_base);
            let term = |observation| GradientTerm::of(observation, &pose::residual(observation, &views));
            gradient.clear();
            gradient.extend(observations.iter().filter_map(term));
        }
    }
}

impl Reference {
    /// From this frame to the model's current one.
    pub fn age_s(&self, model: &Model) -> f64 {
        (model.time_ns - self.time_ns) as f64 * 1e-9
    }

    /// The twist at the current frame's stamp, if that frame has this pose: the mean since this one, and a steady change.
    pub fn twist_at(&self, model: &Model, world_from_base: &Isometry3<f64>) -> Vector6<f64> {
        let age_s = self.age_s(model);
        let mean = log(&self.world_from_base.inv_mul(world_from_base)) / age_s;
        self.arrival.map_or(mean, |(before, before_s)| mean + (mean - before) * age_s / (age_s + before_s))
    }

    /// The same, if both steps that it rests on have trustworthy durations. A wrong blur is worse than none.
    pub fn steady_twist_at(&self, model: &Model, world_from_base: &Isometry3<f64>) -> Option<Vector6<f64>> {
        let is_steady = (1.0 / STEADY_FACTOR..STEADY_FACTOR).contains(&(self.age_s(model) / self.arrival?.1));
        (is_steady && self.is_timed && model.is_timed).then(|| self.twist_at(model, world_from_base))
    }
}
