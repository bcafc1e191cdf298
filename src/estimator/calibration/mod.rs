//! The calibration as a state: what the images say is wrong with each camera's: `docs/maths.md#the-calibration`.

mod lens_field;
mod prior;

pub use lens_field::{FIELD_TERMS, field_basis};
use nalgebra::{Isometry3, Matrix2, SVector, Vector2, Vector3};
pub use prior::{CalibrationSigmas, MOUNT_ROTATION_RAD, MOUNT_TRANSLATION_M, pair_information, walk_densities};

use crate::Camera;

/// Where each part of a [`Correction`] starts.
pub const TRANSLATION: usize = 0;
pub const ROTATION: usize = 3;
pub const FOCAL: usize = 6;
pub const CENTRE: usize = 7;
pub const ASPECT: usize = 9;
pub const SKEW: usize = 10;
pub const DELAY: usize = 11;
pub const FIELD: usize = 12;
/// The unknowns of one camera.
pub const CORRECTION_SIZE: usize = FIELD + 2 * FIELD_TERMS;

/// What must be added to one camera's given calibration. Steps are added to it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Correction(pub SVector<f64, CORRECTION_SIZE>);

impl Default for Correction {
    fn default() -> Self {
        Self(SVector::zeros())
    }
}

impl Correction {
    /// The rotation vector of [`given_from_camera`](Self::given_from_camera).
    pub fn rotation(&self) -> Vector3<f64> {
        self.0.fixed_rows::<3>(ROTATION).into()
    }

    /// The camera's pose in the optical frame that its calibration states.
    pub fn given_from_camera(&self) -> Isometry3<f64> {
        Isometry3::new(self.0.fixed_rows::<3>(TRANSLATION).into(), self.rotation())
    }

    /// Takes a pixel's offset from the given centre to its offset from the true one.
    pub fn stretch(&self) -> Matrix2<f64> {
        let (scale, aspect, skew) = (1.0 + self.0[FOCAL], self.0[ASPECT], self.0[SKEW]);
        Matrix2::new(scale + aspect, skew, skew, scale - aspect)
    }

    pub fn centre_shift_px(&self) -> Vector2<f64> {
        self.0.fixed_rows::<2>(CENTRE).into()
    }

    /// How long after its stamp an image is taken.
    pub fn delay_s(&self) -> f64 {
        self.0[DELAY]
    }

    /// How far the lens puts a pixel from where its model does, for the pixel's [`field_basis`].
    #[inline(always)]
    pub fn field_px(&self, basis: &[f64; FIELD_TERMS]) -> Vector2<f64> {
        let along = |first: usize| self.0.fixed_rows::<FIELD_TERMS>(first).dot(&SVector::from(*basis));
        Vector2::new(along(FIELD), along(FIELD + FIELD_TERMS))
    }

    /// The root mean square of the field over the image.
    pub fn field_rms_px(&self) -> f64 {
        self.0.fixed_rows::<{ 2 * FIELD_TERMS }>(FIELD).norm()
    }

    /// The camera with all of this that a calibration can state, which the skew, the delay and the field are not.
    pub fn applied_to(&self, given: &Camera) -> Camera {
        Camera {
            lens: given.lens.adjusted(&self.stretch().diagonal(), &self.centre_shift_px()),
            base_from_camera: given.base_from_camera * self.given_from_camera(),
            ..given.clone()
        }
    }
}
