//! One rig pose from the observations of all cameras, by reweighted Gauss-Newton: `docs/maths.md#the-pose`.

use multiversion::multiversion;
use nalgebra::{Isometry3, Matrix2x6, Matrix6, Vector2, Vector6};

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

impl Residual {
    const UNSEEN: Self = Self {
        error: Vector2::new(f64::INFINITY, f64::INFINITY),
        gradient: Vector6::new(0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
        is_right_of_centre: false,
    };
}

/// The best step within one linearisation.
struct LinearFit {
    step: Vector6<f64>,
    information: Matrix6<f64>,
}

/// The observations around one pose, in their order.
#[derive(Default)]
struct Linearisation {
    /// The whitened `J` and `e`. They are zero where a landmark cannot be projected, and so add nothing to a fit.
    rows: Vec<PoseRows>,
    is_right_of_centre: Vec<bool>,
    /// The places of those that can be projected, and of those of them that lie on corners.
    seen: Vec<usize>,
    corners: Vec<usize>,
}

/// `None` if the observations do not fix all six degrees of freedom.
pub fn fit(
    cameras: &Cameras,
    observations: &[&Observation],
    start: &Isometry3<f64>,
    tolerance: Tolerance,
) -> Option<Fit> {
    Some(iterate(cameras, observations, start, tolerance, &mut Linearisation::default())?.0)
}

/// The same, with the residual of each observation. Those need no new projections if the last step was a short one.
pub fn fit_and_judge(
    cameras: &Cameras,
    observations: &[&Observation],
    start: &Isometry3<f64>,
    tolerance: Tolerance,
) -> Option<(Fit, Vec<Residual>)> {
    let mut last = Linearisation::default();
    Some(match iterate(cameras, observations, start, tolerance, &mut last)? {
        (fit, Some(step)) => (fit, residuals_after(&last, &step)),
        (fit, None) => (fit, residuals(cameras, observations, &fit.world_from_base)),
    })
}

/// Also returns the step from the `last` linearisation, if that holds over it.
#[multiversion(targets("x86_64+avx2"))]
fn iterate(
    cameras: &Cameras,
    observations: &[&Observation],
    start: &Isometry3<f64>,
    tolerance: Tolerance,
    last: &mut Linearisation,
) -> Option<(Fit, Option<Vector6<f64>>)> {
    let mean_inverse_distance =
        observations.iter().map(|observation| observation.point.inverse_distance.abs()).sum::<f64>()
            / observations.len() as f64;
    let (mut fit, mut short_step) = (Fit { world_from_base: *start, information: Matrix6::zeros() }, None);
    let mut chi2s = vec![0.0; observations.len()];
    for _ in 0..MAX_LINEARISATIONS {
        last.renew(&cameras.left_views(&fit.world_from_base), observations);
        let LinearFit { step, information } = solve_reweighted(last, &mut chi2s, tolerance)?;
        fit = Fit { world_from_base: retract(&fit.world_from_base, &step), information };
        let size_rad = mean_inverse_distance * step.xyz().norm() + step.fixed_rows::<3>(3).norm();
        if size_rad < LINEAR_RAD {
            short_step = Some(step);
            break;
        }
    }
    let is_finite = (fit.world_from_base.translation.vector.sum() + fit.world_from_base.rotation.w).is_finite();
    is_finite.then_some((fit, short_step))
}

impl Linearisation {
    #[inline(always)]
    fn renew(&mut self, views: &[View], observations: &[&Observation]) {
        let unseen = pose_rows(&Matrix2x6::zeros(), &Vector2::zeros());
        self.rows.clear();
        self.rows.reserve(observations.len());
        self.is_right_of_centre.resize(observations.len(), false);
        for places in [&mut self.seen, &mut self.corners] {
            places.clear();
            places.reserve(observations.len());
        }
        for (place, observation) in observations.iter().enumerate() {
            let view = &*views[observation.pair].at_row(observation.measured.pixel.y);
            let Some(projection) = view.project(&observation.point) else {
                self.rows.push(unseen);
                continue;
            };
            let error = projection.against(&observation.measured);
            self.rows.push(pose_rows(&error.by_pose(view), &error.value));
            self.is_right_of_centre[place] = error.ray.x > 0.0;
            self.seen.push(place);
            if !is_on_line(&observation.noise) {
                self.corners.push(place);
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn residuals_after(linearisation: &Linearisation, step: &Vector6<f64>) -> Vec<Residual> {
    let mut residuals = vec![Residual::UNSEEN; linearisation.rows.len()];
    for &place in &linearisation.seen {
        let rows @ PoseRows { by_translation, by_rotation } = &linearisation.rows[place];
        let [x, y] = error_after(rows, step);
        let weight = weight(x * x + y * y);
        let term = |rows: &[Row; 2], axis: usize| weight * x * rows[0][axis] + weight * y * rows[1][axis];
        let (along, about) = (|axis| term(by_translation, axis), |axis| term(by_rotation, axis));
        let gradient = Vector6::new(along(0), along(1), along(2), about(0), about(1), about(2));
        let is_right_of_centre = linearisation.is_right_of_centre[place];
        residuals[place] = Residual { error: Vector2::new(x, y), gradient, is_right_of_centre };
    }
    residuals
}

/// `step = -(Σ w JᵀJ)⁻¹ Σ w Jᵀe`, with each `w` from `|e + J step|²` of the step before. `chi2s` is only memory.
#[inline(always)]
fn solve_reweighted(
    Linearisation { rows, seen, corners, .. }: &Linearisation,
    chi2s: &mut [f64],
    tolerance: Tolerance,
) -> Option<LinearFit> {
    let mut fit = LinearFit { step: Vector6::zeros(), information: Matrix6::zeros() };
    let mut widening = if tolerance == Tolerance::Majority { f64::INFINITY } else { 1.0 };
    for _ in 0..MAX_REWEIGHTINGS {
        for (chi2, rows) in chi2s.iter_mut().zip(rows) {
            let [x, y] = error_after(rows, &fit.step);
            *chi2 = x * x + y * y;
        }
        if widening > 1.0 {
            // Lines do not show an error along them, however many they are.
            let median_of = |places: &[usize]| rough_median(places.len(), |index| chi2s[places[index]]);
            let median_chi2 = median_of(seen)?.max(median_of(corners).unwrap_or(0.0));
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

/// `e + J step`.
#[inline(always)]
fn error_after(PoseRows { by_translation, by_rotation }: &PoseRows, step: &Vector6<f64>) -> [f64; 2] {
    let error = |row: usize| {
        let along = |axis: usize| by_translation[row][axis] * step[axis] + by_rotation[row][axis] * step[axis + 3];
        (along(0) + along(2)) + (along(1) + by_translation[row][3])
    };
    [error(0), error(1)]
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
    let Some(projection) = view.project(&observation.point) else { return Residual::UNSEEN };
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
