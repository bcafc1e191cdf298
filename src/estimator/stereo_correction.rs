//! How far each right camera has rotated from its calibration: `docs/maths.md#the-stereo-rotation`.
//!
//! A rotation about the baseline or the optical axis moves matches off their epipolar lines, and shows at once. One
//! about the third axis, the vergence, only adds to every disparity. It shows weakly, through motion, and trades
//! against scale. An estimated rotation also soaks up bias of the patches and the lens model, which costs more than a
//! good calibration is wrong by. So the calibration is held until the evidence says clearly that the mount has moved.

use nalgebra::{Matrix3, Vector3};

use super::extrinsics::Extrinsics;
use crate::frontend::Side;

/// One sigma of the rotation, before anything is measured: about 0.2 degrees.
pub const PRIOR_RAD: f64 = 3.5e-3;
/// One sigma of how far it rotates between two keyframes, as mounts warm up and flex.
pub const WALK_RAD: f64 = 2e-6;
/// Until motion has fixed the vergence this well, it shows only the errors of the lens model.
const MEASURED_PX: f64 = 0.06;
/// A vergence of more noise floors than this is no bias of the patches or the lens model.
const NOISE_FLOORS: f64 = 6.0;
/// No usable calibration is this far off, about 0.08 degrees, whatever the noise.
const CERTAIN_RAD: f64 = 1.4e-3;
/// The vergence must pass its limit by this many of its own sigmas, so that noise does not give the calibration up.
const SIGNIFICANT_SIGMAS: f64 = 3.0;
/// With less of the baseline across the optical axis, the vergence has no axis of its own.
const MIN_BASELINE_M: f64 = 1e-9;

#[derive(Debug, Clone, Copy)]
pub struct StereoCorrection {
    /// A rotation vector in the right camera's axes.
    pub rotation: Vector3<f64>,
    /// The axis of the vergence.
    vergence: Vector3<f64>,
    /// Whether the calibration has been given up.
    has_moved: bool,
    vergence_sigma_rad: f64,
    baseline_m: f64,
    focal_px: f64,
}

impl StereoCorrection {
    pub fn new(extrinsics: &Extrinsics, pair: usize) -> Self {
        let [left, right] = [Side::Left, Side::Right].map(|side| extrinsics.camera(pair, side));
        let baseline = right.base_from_camera.inv_mul(&left.base_from_camera).translation.vector;
        Self {
            rotation: Vector3::zeros(),
            vergence: baseline.cross(&Vector3::z()).try_normalize(MIN_BASELINE_M).unwrap_or_else(Vector3::y),
            has_moved: false,
            vergence_sigma_rad: PRIOR_RAD,
            baseline_m: baseline.norm(),
            focal_px: right.lens.focal()[0],
        }
    }

    /// Weighs what the window would make of the rotation if nothing were held.
    pub fn judge(&mut self, rotation: &Vector3<f64>, covariance: &Matrix3<f64>, noise_floor_px: f64) {
        self.vergence_sigma_rad = self.vergence.dot(&(covariance * self.vergence)).sqrt();
        let vergence_rad = self.vergence.dot(rotation);
        let least_rad = (NOISE_FLOORS * noise_floor_px / self.focal_px).min(CERTAIN_RAD);
        self.has_moved |= (rotation - vergence_rad * self.vergence).norm() > CERTAIN_RAD
            || (self.is_measured() && vergence_rad.abs() > least_rad + SIGNIFICANT_SIGMAS * self.vergence_sigma_rad);
    }

    /// Projects onto the directions in which the window should leave the rotation as it is.
    pub fn held(&self) -> Matrix3<f64> {
        match (self.has_moved, self.is_measured()) {
            (false, _) => Matrix3::identity(),
            (true, true) => Matrix3::zeros(),
            _ => self.vergence * self.vergence.transpose(),
        }
    }

    fn is_measured(&self) -> bool {
        self.vergence_sigma_rad * self.focal_px < MEASURED_PX
    }

    /// One sigma of the inverse distances, in 1/m, that comes from not knowing the vergence.
    pub fn inverse_distance_sigma(&self, noise_floor_px: f64) -> f64 {
        let sigma_rad =
            if self.is_measured() { self.vergence_sigma_rad.hypot(noise_floor_px / self.focal_px) } else { PRIOR_RAD };
        if self.has_moved { sigma_rad / self.baseline_m } else { 0.0 }
    }
}
