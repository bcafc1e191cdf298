//! What the window gives back: its estimates, and how far they can be trusted.

use nalgebra::{DVector, Isometry3, Matrix2, Matrix3, Matrix6, Vector2, Vector3};

use super::factors::projection::ProjectionFactor;
use super::graph::{Window, WindowPoint};
use super::solver::Posterior;
use super::state::{POSE, States};
use crate::estimator::calibration::{CalibrationSigmas, Correction, DELAY, FOCAL};
use crate::estimator::landmarks::RefinedPoint;
use crate::estimator::projection::Measurement;
use crate::estimator::tile::Tile;
use crate::geometry::point::AnchoredPoint;

pub struct WindowResult {
    pub points: Vec<RefinedPoint>,
    pub corrections: Vec<Correction>,
    /// The newest keyframe's pose, and what the tracker had made of it.
    pub world_from_keyframe: Isometry3<f64>,
    pub as_tracked: Isometry3<f64>,
    /// `None` if the equations could not be solved.
    pub uncertainty: Option<Uncertainty>,
}

pub struct Uncertainty {
    /// Of the newest keyframe's pose in the world, in its own axes.
    pub drift_covariance: Matrix6<f64>,
    /// For each pair.
    pub sigmas: Vec<CalibrationSigmas>,
}

impl WindowResult {
    pub fn new(window: &Window, as_tracked: Isometry3<f64>, posterior: Option<&Posterior>) -> Self {
        let refined = |&WindowPoint { slot, ref point, covariance, .. }: &WindowPoint| {
            Some(RefinedPoint { slot: slot?, parameters: point.parameters, covariance })
        };
        Self {
            points: window.points.iter().filter(|point| point.factors > 0).filter_map(refined).collect(),
            corrections: window.states.cameras.clone(),
            world_from_keyframe: window.states.keyframes.last().map_or(as_tracked, |newest| newest.world_from_base),
            as_tracked,
            uncertainty: posterior.map(|posterior| Uncertainty {
                drift_covariance: drift_covariance(window, posterior),
                sigmas: (0..window.cameras.len() / 2).map(|pair| sigmas(window, posterior, pair)).collect(),
            }),
        }
    }
}

/// What later keyframes have said about marginalised poses is not applied to them, so its square counts as variance.
fn drift_covariance(window: &Window, Posterior { factor, drift }: &Posterior) -> Matrix6<f64> {
    let (keyframes, newest) = (&window.states.keyframes, window.keyframes.len() - 1);
    let newest_from_oldest: Isometry3<f64> = keyframes[newest].world_from_base.inv_mul(&keyframes[0].world_from_base);
    let mut drift = drift.of_keyframe(&newest_from_oldest, window.states.keyframe_at(newest) + POSE);
    window.held().for_each(|unknown| drift.by_states.fill_column(unknown, 0.0));
    let whitened = factor.l_dirty().solve_lower_triangular_unchecked(&drift.by_states.transpose());
    drift.covariance + whitened.tr_mul(&whitened) + drift.mean * drift.mean.transpose()
}

fn sigmas(window: &Window, posterior: &Posterior, pair: usize) -> CalibrationSigmas {
    let sigma = |mut weights: DVector<f64>| {
        window.held().for_each(|unknown| weights[unknown] = 0.0);
        posterior.factor.l_dirty().solve_lower_triangular_unchecked(&weights).norm()
    };
    let only = |unknown: usize| DVector::from_fn(window.states.size(), |row, _| f64::from(row == unknown));
    CalibrationSigmas {
        inverse_distance: inverse_distance_by_states(window, pair).map_or(0.0, sigma),
        focal: sigma(only(States::camera_at(2 * pair) + FOCAL)),
        delay_s: sigma(only(States::camera_at(2 * pair + 1) + DELAY)),
    }
}

/// How the stereo distance of a far point ahead of a pair depends on its calibration: the last row of `H_qq⁻¹ W`.
fn inverse_distance_by_states(window: &Window, pair: usize) -> Option<DVector<f64>> {
    let images = window.images(window.keyframes.len() - 1);
    let point = AnchoredPoint::along(&images[2 * pair].view.camera_from_world.inverse(), &Vector3::z());
    let (mut own, mut couplings) = (Tile::default(), Vec::new());
    for camera in [2 * pair, 2 * pair + 1] {
        let pixel: Vector2<f64> = images[camera].view.project(&point.scaled())?.value;
        let measured = Measurement { pixel, whitening: Matrix2::identity() };
        let factor = ProjectionFactor { point: 0, camera, measured, is_halved: false };
        let linearised = factor.linearise(&images[camera], &point, |_| 1.0)?;
        own.add_product(&linearised.by_point, &linearised.by_point);
        for rows in &linearised.by_camera {
            let mut coupling = Tile::default();
            coupling.add_product(&linearised.by_point, rows);
            couplings.push(coupling.block());
        }
    }
    let (covariance, mut weights): (Matrix3<f64>, _) =
        (own.block().try_inverse()?, DVector::zeros(window.states.size()));
    for (at, coupling) in (States::camera_at(2 * pair)..).step_by(3).zip(couplings) {
        weights.fixed_rows_mut::<3>(at).copy_from(&(covariance.row(2) * coupling).transpose());
    }
    Some(weights)
}
