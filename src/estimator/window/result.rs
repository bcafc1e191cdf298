//! What the window gives back: its estimates, and how far they can be trusted.

use nalgebra::{DVector, Isometry3, Matrix2, Matrix3, Matrix6, Vector2, Vector3};

use super::factors::projection::{Linearised, Measured, ProjectionFactor};
use super::field_prior;
use super::graph::{Window, WindowPoint};
use super::solver::Posterior;
use super::state::{POSE, States};
use crate::estimator::calibration::{CalibrationSigmas, Correction, DELAY, DEPTH_OFFSET, FOCAL, Misfit, READOUT};
use crate::estimator::cameras::DepthSource;
use crate::estimator::landmarks::RefinedPoint;
use crate::estimator::projection::Measurement;
use crate::estimator::robust::{MEDIAN_CHI2, median};
use crate::estimator::tile::Tile;
use crate::geometry::point::AnchoredPoint;

/// Fewer errors than this say too little about a pair.
const MIN_ERRORS: usize = 20;

pub struct WindowResult {
    pub points: Vec<RefinedPoint>,
    pub corrections: Vec<Correction>,
    /// The newest keyframe's pose, and what the tracker had made of it.
    pub world_from_keyframe: Isometry3<f64>,
    pub as_tracked: Isometry3<f64>,
    /// For each pair.
    pub misfits: Vec<Option<Misfit>>,
    /// `None` unless the calibration has been adjusted since the last result.
    pub uncertainty: Option<Uncertainty>,
    /// Whether the next result may move the calibration far.
    pub is_calibration_young: bool,
}

pub struct Uncertainty {
    /// The pose of a keyframe, and the covariance of that pose in the world, in its own axes.
    pub world_from_keyframe: Isometry3<f64>,
    pub drift_covariance: Matrix6<f64>,
    /// For each pair.
    pub sigmas: Vec<CalibrationSigmas>,
}

impl WindowResult {
    pub fn new(window: &Window, as_tracked: Isometry3<f64>, uncertainty: Option<Uncertainty>) -> Self {
        // The tracker weighs a point against single matches, so it gets no discount for their correlation.
        let refined = |&WindowPoint { slot, ref point, covariance, .. }: &WindowPoint| {
            Some(RefinedPoint {
                slot: slot?,
                parameters: point.parameters,
                covariance: covariance * window.loss.weight(0.0),
            })
        };
        let newest = window.states.keyframes.last().map_or(as_tracked, |newest| newest.world_from_base);
        Self {
            points: window.points.iter().filter(|point| point.factors > 0).filter_map(refined).collect(),
            corrections: window.states.cameras.clone(),
            world_from_keyframe: newest,
            as_tracked,
            misfits: misfits(window),
            uncertainty,
            is_calibration_young: window.schedule.is_young(),
        }
    }
}

impl Uncertainty {
    /// What later keyframes have said about marginalised poses is not applied to them, so its square counts as variance.
    pub fn of_keyframe(window: &Window, posterior: &Posterior, keyframe: usize) -> Self {
        let [oldest, world_from_keyframe] = [0, keyframe].map(|index| window.states.keyframes[index].world_from_base);
        let pose_at = window.states.keyframe_at(keyframe) + POSE;
        let mut drift = posterior.drift.of_keyframe(&world_from_keyframe.inv_mul(&oldest), pose_at);
        window.held_triples().for_each(|triple| drift.by_states.fixed_columns_mut::<3>(3 * triple).fill(0.0));
        let whitened: Vec<_> = drift.by_states.row_iter().map(|row| posterior.factor.whiten(row.transpose())).collect();
        let of_states = Matrix6::from_fn(|row, column| whitened[row].dot(&whitened[column]));
        Self {
            world_from_keyframe,
            drift_covariance: drift.covariance + of_states + drift.mean * drift.mean.transpose(),
            sigmas: (0..window.cameras.len() / 2).map(|pair| sigmas(window, posterior, pair)).collect(),
        }
    }
}

fn sigmas(window: &Window, posterior: &Posterior, pair: usize) -> CalibrationSigmas {
    let sigma = |mut weights: DVector<f64>| {
        window.held_triples().for_each(|triple| weights.fixed_rows_mut::<3>(3 * triple).fill(0.0));
        posterior.factor.whiten(weights).norm()
    };
    let only = |unknown: usize| DVector::from_fn(window.states.size(), |row, _| f64::from(row == unknown));
    let lenses = window.source.lenses();
    let focals: DVector<f64> = (0..lenses).map(|side| only(States::camera_at(2 * pair + side) + FOCAL)).sum();
    CalibrationSigmas {
        inverse_distance: match window.source {
            DepthSource::RightCamera => inverse_distance_by_states(window, pair).map_or(0.0, sigma),
            DepthSource::DepthImage => sigma(only(States::camera_at(2 * pair + 1) + DEPTH_OFFSET)),
        },
        focal: sigma(focals / lenses as f64),
        field_terms_rad: std::array::from_fn(|degree| field_prior::probe(window, pair, degree).map_or(0.0, sigma)),
        time_s: sigma(only(match window.source {
            DepthSource::RightCamera => States::camera_at(2 * pair + 1) + DELAY,
            DepthSource::DepthImage => States::camera_at(2 * pair) + READOUT,
        })),
        ..CalibrationSigmas::default()
    }
}

/// Over the points of the newest keyframe that an earlier one has too. `None` for a pair with too few of them.
fn misfits(window: &Window) -> Vec<Option<Misfit>> {
    let (newest, mut excesses) = (window.keyframes.len() - 1, vec![Vec::new(); window.cameras.len() / 2]);
    let (keyframe, images) = (&window.keyframes[newest], window.images(newest));
    for factor in &keyframe.projections {
        let (point, pair) = (&window.points[factor.point], factor.camera / 2);
        if point.factors > 2
            && let Some(measured) = factor.measured.pixel()
            && let Some(error) = factor.error(&images[factor.camera], &point.point.scaled())
        {
            let variance = measured.in_pixels(&Vector2::x()).powi(2);
            let of_patch = variance / f64::from(factor.shear_factor) - keyframe.noise_floors_px[pair].powi(2);
            excesses[pair].push(error.norm_squared() * variance - MEDIAN_CHI2 * of_patch);
        }
    }
    let misfit = |mut excesses: Vec<f64>| {
        let median_px = median(&mut excesses).filter(|_| excesses.len() >= MIN_ERRORS)?.max(0.0).sqrt();
        Some(Misfit { median_px, is_moving: !keyframe.is_provisional })
    };
    excesses.into_iter().map(misfit).collect()
}

/// How the stereo distance of a far point ahead of a pair depends on its calibration: the last row of `H_qq⁻¹ W`.
fn inverse_distance_by_states(window: &Window, pair: usize) -> Option<DVector<f64>> {
    let images = window.images(window.keyframes.len() - 1);
    let point = AnchoredPoint::along(&images[2 * pair].view.camera_from_world.inverse(), &Vector3::z());
    let (mut own, mut couplings, mut linearised) = (Tile::default(), Vec::new(), Linearised::default());
    for camera in [2 * pair, 2 * pair + 1] {
        let pixel: Vector2<f64> = images[camera].view.project(&point.scaled())?.value;
        let measured = Measured::Pixel(Measurement { pixel, whitening: Matrix2::identity() });
        let factor = ProjectionFactor::new(0, camera, measured, 1.0);
        factor.linearise(&images[camera], &point, |_| 1.0, true, &mut linearised)?;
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
