//! One rig pose from the observations of all cameras, by reweighted Gauss-Newton: `docs/maths.md#the-pose`.

use multiversion::multiversion;
use nalgebra::{Isometry3, Matrix6, Vector2, Vector6};

use super::observation::Observation;
use crate::estimator::cameras::Cameras;
use crate::estimator::noise::is_on_line;
use crate::estimator::robust::{WIDENING_CHI2, cauchy_weight, rough_median};
use crate::estimator::tile::{PoseRows, PoseSystem, Row, pose_rows};
use crate::estimator::view::View;
use crate::geometry::product::times;
use crate::geometry::se3::retract;

/// Beyond this many variances an observation has no weight at all.
pub const CUTOFF_CHI2: f64 = 40.0;
/// Bounds on the time of a fit. One from a good guess needs one linearisation.
const MAX_LINEARISATIONS: usize = 5;
const MAX_REWEIGHTINGS: usize = 8;
/// A step of fewer variances than this changes nothing that matters.
const CONVERGED_CHI2: f64 = 0.5;
/// Within a rotation or a parallax of this many radians, the linear model is good to a hundredth of a pixel.
const LINEAR_RAD: f64 = 0.002;

/// How wide the robust loss is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tolerance {
    /// It shrinks with the median error, and so finds the majority's pose from far away.
    Majority,
    /// It is the expected noise, and so stays with whatever agrees with the start.
    Noise,
}

#[derive(Debug, Clone, Copy)]
pub struct Fit {
    pub world_from_base: Isometry3<f64>,
    /// Of a step `world_from_base · exp(step)`.
    pub information: Matrix6<f64>,
}

/// How an observation fits a pose.
#[derive(Debug, Clone, Copy)]
pub struct Residual {
    /// Whitened. Infinite where the landmark cannot be projected.
    pub error: Vector2<f64>,
    /// `w Jᵀ e`: its term of the gradient by the pose, under the robust loss.
    pub gradient: Vector6<f64>,
    pub is_right_of_centre: bool,
}

/// The best step within one linearisation.
struct LinearFit {
    step: Vector6<f64>,
    information: Matrix6<f64>,
}

/// `None` if the observations do not fix all six degrees of freedom.
#[multiversion(targets("x86_64+avx2"))]
pub fn fit(
    cameras: &Cameras,
    observations: &[&Observation],
    start: &Isometry3<f64>,
    tolerance: Tolerance,
) -> Option<Fit> {
    let mean_inverse_distance =
        observations.iter().map(|observation| observation.point.inverse_distance.abs()).sum::<f64>()
            / observations.len() as f64;
    let mut fit = Fit { world_from_base: *start, information: Matrix6::zeros() };
    let (mut rows, mut chi2s) = (Vec::with_capacity(observations.len()), Vec::new());
    for _ in 0..MAX_LINEARISATIONS {
        let corners = linearise(&cameras.left_views(&fit.world_from_base), observations, &mut rows);
        chi2s.resize(rows.len(), 0.0);
        let LinearFit { step, information } = solve_reweighted(&rows, corners, &mut chi2s, tolerance)?;
        fit = Fit { world_from_base: retract(&fit.world_from_base, &step), information };
        let size_rad = mean_inverse_distance * step.xyz().norm() + step.fixed_rows::<3>(3).norm();
        if size_rad < LINEAR_RAD {
            break;
        }
    }
    (fit.world_from_base.translation.vector.sum() + fit.world_from_base.rotation.w).is_finite().then_some(fit)
}

/// Replaces `rows` by the whitened `J` and `e` of each observation that can be projected. Those on corners
/// come first, and it returns their number.
#[inline(always)]
fn linearise(views: &[View], observations: &[&Observation], rows: &mut Vec<PoseRows>) -> usize {
    rows.clear();
    let mut corners = 0;
    for observation in observations {
        let view = &*views[observation.pair].at_row(observation.measured.pixel.y);
        let Some(projection) = view.project(&observation.point) else { continue };
        let error = projection.against(&observation.measured);
        rows.push(pose_rows(&error.by_pose(view), &error.value));
        if !is_on_line(&observation.noise) {
            let last = rows.len() - 1;
            if corners < last {
                rows.swap(corners, last);
            }
            corners += 1;
        }
    }
    corners
}

/// `step = -(Σ w JᵀJ)⁻¹ Σ w Jᵀe`, with each `w` from `|e + J step|²` of the step before. `chi2s` is only memory.
#[inline(always)]
fn solve_reweighted(rows: &[PoseRows], corners: usize, chi2s: &mut [f64], tolerance: Tolerance) -> Option<LinearFit> {
    let mut fit = LinearFit { step: Vector6::zeros(), information: Matrix6::zeros() };
    let mut widening = if tolerance == Tolerance::Majority { f64::INFINITY } else { 1.0 };
    for _ in 0..MAX_REWEIGHTINGS {
        for (chi2, PoseRows { by_translation, by_rotation }) in chi2s.iter_mut().zip(rows) {
            *chi2 = error_after(&by_translation[0], &by_rotation[0], &fit.step).powi(2)
                + error_after(&by_translation[1], &by_rotation[1], &fit.step).powi(2);
        }
        if widening > 1.0 {
            // Lines do not show an error along them, however many they are.
            let median_chi2 = rough_median(chi2s)?.max(rough_median(&chi2s[..corners]).unwrap_or(0.0));
            widening = (median_chi2 / WIDENING_CHI2).max(1.0);
        }
        // Summed here, as the compiler splits a system that a function returns into scalars, and loses its vectors.
        let mut system = PoseSystem::default();
        for (rows, weight) in rows.iter().zip(weights_in_place(chi2s, widening)) {
            system.add(rows, *weight);
        }
        let information = system.information();
        let step = -information.cholesky()?.solve(&system.gradient());
        let change = step - fit.step;
        fit = LinearFit { step, information };
        if change.dot(&(information * change)) < CONVERGED_CHI2 {
            break;
        }
    }
    Some(fit)
}

/// One row of `e + J step`.
#[inline(always)]
fn error_after(by_translation: &Row, by_rotation: &Row, step: &Vector6<f64>) -> f64 {
    let along = |axis: usize| by_translation[axis] * step[axis] + by_rotation[axis] * step[axis + 3];
    (along(0) + along(2)) + (along(1) + by_translation[3])
}

/// Makes weights of `chi2s`, in a loop of their own, where the divisions are done four at a time.
#[inline(always)]
fn weights_in_place(chi2s: &mut [f64], widening: f64) -> &[f64] {
    let per_variance = 1.0 / widening;
    for chi2 in chi2s.iter_mut() {
        *chi2 = weight(*chi2 * per_variance);
    }
    chi2s
}

/// The robust weight, cut off where a crowd of outliers on one object could still move the pose together.
#[inline(always)]
fn weight(chi2: f64) -> f64 {
    if chi2 < CUTOFF_CHI2 { cauchy_weight(chi2) } else { 0.0 }
}

/// `views` are the pairs' left ones.
#[inline(always)]
pub fn residual(observation: &Observation, views: &[View]) -> Residual {
    let view = &*views[observation.pair].at_row(observation.measured.pixel.y);
    let Some(projection) = view.project(&observation.point) else {
        let error = Vector2::repeat(f64::INFINITY);
        return Residual { error, gradient: Vector6::zeros(), is_right_of_centre: false };
    };
    let error = projection.against(&observation.measured);
    let weighted = weight(error.value.norm_squared()) * error.value.transpose();
    let gradient = times(&weighted, &error.by_pose(view)).transpose();
    Residual { error: error.value, gradient, is_right_of_centre: error.ray.x > 0.0 }
}

#[multiversion(targets("x86_64+avx2"))]
pub fn residuals(cameras: &Cameras, observations: &[&Observation], world_from_base: &Isometry3<f64>) -> Vec<Residual> {
    let (views, mut residuals) = (cameras.left_views(world_from_base), Vec::with_capacity(observations.len()));
    for observation in observations {
        residuals.push(residual(observation, &views));
    }
    residuals
}
