//! One rig pose from the sightings of all cameras, by reweighted Gauss-Newton.

use multiversion::multiversion;
use nalgebra::{Isometry3, Matrix6, Vector2, Vector6};

use super::eyes::Eyes;
use super::map::Slot;
use super::se3::retract;
use super::view::{Measurement, ScaledPoint, robust_weight};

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

/// Two whitened rows of six derivatives and an error, padded to whole vectors.
type Rows = [[f64; 8]; 2];

/// `None` if the sightings do not fix all six degrees of freedom.
#[multiversion(targets("x86_64+avx2"))]
pub fn fit(eyes: &Eyes, sightings: &[&Sighting], start: &Isometry3<f64>, tolerance: Tolerance) -> Option<Fit> {
    let nearness = sightings.iter().map(|sighting| sighting.point.scale.abs()).sum::<f64>() / sightings.len() as f64;
    let mut fit = Fit { world_from_base: *start, information: Matrix6::zeros() };
    let (mut rows, mut chi2s) = (Vec::<Rows>::with_capacity(sightings.len()), Vec::with_capacity(sightings.len()));
    for _ in 0..MAX_LINEARISATIONS {
        let views = eyes.left_views(&fit.world_from_base);
        rows.clear();
        for sighting in sightings {
            let view = &views[sighting.pair];
            let Some(projection) = view.project(&sighting.point) else { continue };
            let error = projection.against(&sighting.measured);
            let j = error.by_pose(view);
            rows.push([
                [j.m11, j.m12, j.m13, j.m14, j.m15, j.m16, error.value.x, 0.0],
                [j.m21, j.m22, j.m23, j.m24, j.m25, j.m26, error.value.y, 0.0],
            ]);
        }
        let (mut step, mut spread) =
            (Vector6::zeros(), if tolerance == Tolerance::Majority { f64::INFINITY } else { 1.0 });
        for _ in 0..MAX_REWEIGHTINGS {
            chi2s.clear();
            chi2s.extend(rows.iter().map(|[x, y]| error_after(x, &step).powi(2) + error_after(y, &step).powi(2)));
            if spread > 1.0 {
                spread = (rough_median(&chi2s)? / (2.0 * MEDIAN_CHI2)).max(1.0);
            }
            let (information, gradient) = normal_equations(&rows, &chi2s, spread);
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
fn error_after(row: &[f64; 8], step: &Vector6<f64>) -> f64 {
    (row[0] * step[0] + row[1] * step[1])
        + (row[2] * step[2] + row[3] * step[3])
        + (row[4] * step[4] + row[5] * step[5])
        + row[6]
}

#[inline(always)]
fn normal_equations(rows: &[Rows], chi2s: &[f64], spread: f64) -> (Matrix6<f64>, Vector6<f64>) {
    let (mut sums, per_variance) = ([[0.0; 8]; 6], 1.0 / spread);
    for ([x, y], chi2) in rows.iter().zip(chi2s) {
        let weight = weight(chi2 * per_variance);
        for (axis, sums) in sums.iter_mut().enumerate() {
            let (along_x, along_y) = (weight * x[axis], weight * y[axis]);
            for column in 0..8 {
                sums[column] += along_x * x[column] + along_y * y[column];
            }
        }
    }
    (Matrix6::from_fn(|row, column| sums[row][column]), Vector6::from_fn(|row, _| sums[row][6]))
}

/// The robust weight, cut off where a crowd of outliers on one object could still pull together.
#[inline(always)]
pub fn weight(chi2: f64) -> f64 {
    if chi2 < CUTOFF_CHI2 { robust_weight(chi2) } else { 0.0 }
}

/// Each sighting's whitened error at a pose. Infinite where its landmark cannot be projected.
pub fn errors<'a>(
    eyes: &Eyes,
    sightings: impl IntoIterator<Item = &'a Sighting>,
    pose: &Isometry3<f64>,
) -> Vec<Vector2<f64>> {
    let views = eyes.left_views(pose);
    let error =
        |sighting: &Sighting| Some(views[sighting.pair].project(&sighting.point)?.against(&sighting.measured).value);
    sightings.into_iter().map(|sighting| error(sighting).unwrap_or(Vector2::repeat(f64::INFINITY))).collect()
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
