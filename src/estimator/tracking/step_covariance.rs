//! The covariance of the step from one pose to the next: `docs/maths.md#the-covariance-of-a-step`.
//!
//! A pose is where the landmarks' terms of the gradient balance. An error that a landmark has in both frames cancels
//! in the step, so the step's noise is measured directly, from how each term has changed. Changes that a group shares,
//! such as half a view or all newcomers, do not average out, and are added as they are.

use multiversion::multiversion;
use nalgebra::{Matrix6, Vector6};

use super::observation::Observation;
use super::pose::{Fit, Residual};
use crate::estimator::landmarks::Slot;
use crate::estimator::model::Model;
use crate::estimator::tile::{PoseRows, PoseSystem};
use crate::frontend::Side;
use crate::frontend::work::MAX_PAIRS;
use crate::geometry::product::times;

/// The groups of the landmarks that only one of the two frames has. They come after the halves of the views.
const GAINED: usize = 2 * MAX_PAIRS;
const DROPPED: usize = GAINED + 1;
const GROUPS: usize = DROPPED + 1;
/// Each axis also gets this share of the mean of all, as a few near landmarks decide some and may be calm by chance.
/// It also makes up for the robust loss, under which errors move the pose more than their weights say.
const EVEN_SHARE: f64 = 0.7;
const POSE_AXES: f64 = 6.0;
/// While the image creeps by less than this in a frame, interpolation biases all patches alike, by this share of it.
const CREEP_PX: f64 = 0.3;
const CREEP_SIGMA: f64 = 0.05;
/// One sigma of the scale that calibration and patch bias leave, as a share of each step.
const SCALE_SIGMA: f64 = 3e-4;
/// In 1/m. It keeps a view of nothing but points at infinity from dividing by zero.
const MIN_INVERSE_DISTANCE: f64 = 1e-9;
/// One sigma of a step, in metres and radians, when all that is tracked may be moving. It is wide, as such errors
/// do not cancel from step to step.
const UNOBSERVED_STEP_SIGMA: f64 = 0.2;

/// One landmark's term of the gradient by the pose.
#[derive(Debug, Clone, Copy)]
pub struct GradientTerm {
    slot: Slot,
    /// The half of a view that it lies in. Each pair has two.
    half: usize,
    value: Vector6<f64>,
}

impl GradientTerm {
    /// `None` for a landmark that did not help to fit the pose.
    #[inline]
    pub fn of(observation: &Observation, residual: &Residual) -> Option<Self> {
        let half = 2 * observation.pair + usize::from(residual.is_right_of_centre);
        let term = Self { slot: observation.slot, half, value: residual.gradient };
        (observation.is_used && residual.error.x.is_finite()).then_some(term)
    }

    pub fn collect(observations: &[Observation], residuals: &[Residual]) -> Vec<Self> {
        let mut terms = Vec::with_capacity(observations.len());
        for (observation, residual) in observations.iter().zip(residuals) {
            terms.extend(Self::of(observation, residual));
        }
        terms
    }
}

/// `H⁻¹ (S + G) H⁻¹ + 0.7 tr(H⁻¹ S) / 6 · H⁻¹ + B`, from the gradient `before` and `after` the step.
pub fn step_covariance(
    model: &Model,
    observations: &[Observation],
    step: &Vector6<f64>,
    fit: &Fit,
    before: &[GradientTerm],
    after: &[GradientTerm],
) -> Option<Matrix6<f64>> {
    let Changes { scatter, group_sums } = changes(before, after, model.landmarks.capacity());
    let inverse = fit.information.cholesky()?.inverse();
    let even = EVEN_SHARE * inverse.dot(&scatter) / POSE_AXES * inverse;
    let shared: Matrix6<f64> = group_sums.iter().map(|sum| times(sum, &sum.transpose())).sum();
    Some(inverse * (scatter + shared) * inverse + even + bias_covariance(model, observations, step))
}

/// `A`: what is unknown because the pose may have been taken from something that moves.
pub fn ambiguity_covariance(step_to_rival: Option<Vector6<f64>>, may_all_be_moving: bool) -> Matrix6<f64> {
    let mut covariance = step_to_rival.map_or_else(Matrix6::zeros, |step| step * step.transpose());
    if may_all_be_moving {
        covariance += Matrix6::identity() * UNOBSERVED_STEP_SIGMA.powi(2);
    }
    covariance
}

/// `B`: what all landmarks get wrong alike, so that no residual shows it.
fn bias_covariance(model: &Model, observations: &[Observation], step: &Vector6<f64>) -> Matrix6<f64> {
    let mean =
        |figure: &dyn Fn(&Observation) -> f64| observations.iter().map(figure).sum::<f64>() / observations.len() as f64;
    let sigma = mean(&|observation| model.sigmas[observation.pair].inverse_distance);
    let focal_sigma = mean(&|observation| model.sigmas[observation.pair].focal);
    let inverse_distance = mean(&|observation| observation.point.inverse_distance.abs());
    let (translation_m, rotation_rad) = (step.xyz().norm(), step.fixed_rows::<3>(3).norm());

    let along = (translation_m * sigma / inverse_distance.max(sigma).max(MIN_INVERSE_DISTANCE)).powi(2)
        + (translation_m * focal_sigma).powi(2);
    // Pairs that are off in depth by different amounts also rotate the pose.
    let about = (translation_m * sigma).powi(2) + (rotation_rad * focal_sigma).powi(2);
    let from_calibration = Matrix6::from_diagonal(&Vector6::new(along, along, along, about, about, about));

    let focal_px = model.cameras.camera(0, Side::Left).lens.focal()[0];
    let flow_px = focal_px * (inverse_distance * translation_m + rotation_rad);
    let share = SCALE_SIGMA.hypot(CREEP_SIGMA / (1.0 + (flow_px / CREEP_PX).powi(2)));
    from_calibration + share * share * step * step.transpose()
}

/// How the terms of the gradient have changed, each by `d`.
struct Changes {
    /// `S = Σ d dᵀ`.
    scatter: Matrix6<f64>,
    /// `Σ d` of each group.
    group_sums: [Vector6<f64>; GROUPS],
}

#[multiversion(targets("x86_64+avx2"))]
fn changes(before: &[GradientTerm], after: &[GradientTerm], slots: usize) -> Changes {
    const NOWHERE: u16 = u16::MAX;
    let (mut scatter, mut group_sums) = (PoseSystem::default(), [Vector6::zeros(); GROUPS]);
    let mut add = |group: usize, change: Vector6<f64>| {
        let [x, y, z, roll, pitch, yaw] = change.into();
        scatter.add(&PoseRows { by_translation: [[x, y, z, 0.0]], by_rotation: [[roll, pitch, yaw, 0.0]] }, 1.0);
        group_sums[group] += change;
    };
    let mut place_of_slot = vec![NOWHERE; slots];
    for (term, place) in before.iter().zip(0..) {
        place_of_slot[term.slot] = place;
    }
    for term in after {
        let earlier = before.get(usize::from(std::mem::replace(&mut place_of_slot[term.slot], NOWHERE)));
        let (group, change) =
            earlier.map_or((GAINED, term.value), |earlier| (earlier.half, term.value - earlier.value));
        add(group, change);
    }
    for term in before.iter().filter(|term| place_of_slot[term.slot] != NOWHERE) {
        add(DROPPED, -term.value);
    }
    Changes { scatter: scatter.information(), group_sums }
}
