//! One rig pose from the sightings of all cameras, by reweighted Gauss-Newton.

use multiversion::multiversion;
use nalgebra::{Isometry3, Matrix6, Vector2, Vector6};

use super::eyes::Eyes;
use super::map::Slot;
use super::tile::{PoseSystem, Row, pose_rows};
use super::view::{Measurement, ScaledPoint, View, robust_weight, times};
use crate::geometry::se3::retract;

/// The median of a squared error of two unit normals.
pub const MEDIAN_CHI2: f64 = 1.386;
/// Beyond this many variances a sighting disagrees with the pose.
pub const INLIER_CHI2: f64 = 12.0;
/// Beyond this many it has no weight at all.
pub const CUTOFF_CHI2: f64 = 40.0;
const MAX_LINEARISATIONS: usize = 5;
const MAX_REWEIGHTINGS: usize = 8;
/// A step of fewer variances than this changes nothing that matters.
const SETTLED_CHI2: f64 = 0.5;
/// Within a turn or a parallax of this many radians, the linear model is good to a hundredth of a pixel.
const LINEAR_RAD: f64 = 0.002;

/// A landmark found in a left image.
#[derive(Debug, Clone, Copy)]
pub struct Sighting {
    pub slot: Slot,
    pub pair: usize,
    /// Its place in the pair's batch.
    pub query: usize,
    pub point: ScaledPoint,
    pub measured: Measurement,
    /// Whether it has agreed for long enough to help decide the pose.
    pub votes: bool,
}

/// How wide the robust loss is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tolerance {
    /// It follows the median error down, and so finds the majority's pose from far away.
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

/// How a sighting fits a pose.
#[derive(Debug, Clone, Copy)]
pub struct Residual {
    /// Whitened. Infinite where the landmark cannot be projected.
    pub error: Vector2<f64>,
    /// Its share of the gradient by the pose, under the robust loss.
    pub gradient: Vector6<f64>,
    pub is_right_of_centre: bool,
}

/// `None` if the sightings do not fix all six degrees of freedom.
#[multiversion(targets("x86_64+avx2"))]
pub fn fit(eyes: &Eyes, sightings: &[&Sighting], start: &Isometry3<f64>, tolerance: Tolerance) -> Option<Fit> {
    let nearness = sightings.iter().map(|sighting| sighting.point.scale.abs()).sum::<f64>() / sightings.len() as f64;
    let mut fit = Fit { world_from_base: *start, information: Matrix6::zeros() };
    let (mut rows, mut chi2s) = (Vec::with_capacity(sightings.len()), Vec::new());
    for _ in 0..MAX_LINEARISATIONS {
        let views = eyes.left_views(&fit.world_from_base);
        rows.clear();
        for sighting in sightings {
            let view = &views[sighting.pair];
            let Some(projection) = view.project(&sighting.point) else { continue };
            let error = projection.against(&sighting.measured);
            rows.push(pose_rows(&error.by_pose(view), &error.value));
        }
        chi2s.resize(rows.len(), 0.0);
        let (mut step, mut spread) =
            (Vector6::zeros(), if tolerance == Tolerance::Majority { f64::INFINITY } else { 1.0 });
        for _ in 0..MAX_REWEIGHTINGS {
            for (chi2, [by_shift, by_turn]) in chi2s.iter_mut().zip(&rows) {
                *chi2 = error_after(&by_shift[0], &by_turn[0], &step).powi(2)
                    + error_after(&by_shift[1], &by_turn[1], &step).powi(2);
            }
            if spread > 1.0 {
                spread = (rough_median(&chi2s)? / (2.0 * MEDIAN_CHI2)).max(1.0);
            }
            let (information, gradient) = normal_equations(&rows, &mut chi2s, spread);
            let solved = -information.cholesky()?.solve(&gradient);
            let change = solved - step;
            (step, fit.information) = (solved, information);
            if change.dot(&(information * change)) < SETTLED_CHI2 {
                break;
            }
        }
        fit.world_from_base = retract(&fit.world_from_base, &step);
        let size_rad = nearness * step.xyz().norm() + step.fixed_rows::<3>(3).norm();
        if size_rad < LINEAR_RAD {
            break;
        }
    }
    (fit.world_from_base.translation.vector.sum() + fit.world_from_base.rotation.w).is_finite().then_some(fit)
}

#[inline(always)]
fn error_after(by_shift: &Row, by_turn: &Row, step: &Vector6<f64>) -> f64 {
    let along = |axis: usize| by_shift[axis] * step[axis] + by_turn[axis] * step[axis + 3];
    (along(0) + along(2)) + (along(1) + by_shift[3])
}

/// Turns `chi2s` into weights first, in a loop of their own, where the divisions are done four at a time.
#[inline(always)]
fn normal_equations(rows: &[[[Row; 2]; 2]], chi2s: &mut [f64], spread: f64) -> (Matrix6<f64>, Vector6<f64>) {
    let (mut system, per_variance) = (PoseSystem::default(), 1.0 / spread);
    for chi2 in chi2s.iter_mut() {
        *chi2 = weight(*chi2 * per_variance);
    }
    for (rows, weight) in rows.iter().zip(&*chi2s) {
        system.add(rows, *weight);
    }
    (system.information(), system.gradient())
}

/// The robust weight, cut off where a crowd of outliers on one object could still pull together.
#[inline(always)]
fn weight(chi2: f64) -> f64 {
    if chi2 < CUTOFF_CHI2 { robust_weight(chi2) } else { 0.0 }
}

impl Sighting {
    /// `views` are the pairs' left ones.
    #[inline(always)]
    pub fn residual(&self, views: &[View]) -> Residual {
        let view = &views[self.pair];
        let Some(projection) = view.project(&self.point) else {
            let error = Vector2::repeat(f64::INFINITY);
            return Residual { error, gradient: Vector6::zeros(), is_right_of_centre: false };
        };
        let error = projection.against(&self.measured);
        let weighted = weight(error.value.norm_squared()) * error.value.transpose();
        let gradient = times(&weighted, &error.by_pose(view)).transpose();
        Residual { error: error.value, gradient, is_right_of_centre: error.ray.x > 0.0 }
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub fn residuals(eyes: &Eyes, sightings: &[&Sighting], world_from_base: &Isometry3<f64>) -> Vec<Residual> {
    let (views, mut residuals) = (eyes.left_views(world_from_base), Vec::with_capacity(sightings.len()));
    for sighting in sightings {
        residuals.push(sighting.residual(&views));
    }
    residuals
}

/// The median of a few values spread over the list, which is enough to set a scale.
pub fn rough_median(values: &[f64]) -> Option<f64> {
    const SAMPLES: usize = 64;
    let mut samples = [0.0; SAMPLES];
    let count = values.len().min(SAMPLES);
    samples[..count].iter_mut().enumerate().for_each(|(index, sample)| *sample = values[index * values.len() / count]);
    median(&mut samples[..count])
}

pub fn median(values: &mut [f64]) -> Option<f64> {
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1)
}
