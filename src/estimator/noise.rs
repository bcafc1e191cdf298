//! How far a match is from the truth: what its patch says, and a floor learnt from the residuals.
//!
//! The floor stands for all that a patch cannot see, such as an imperfect lens model or a rolling shutter.
//! See `docs/maths.md#the-noise-of-a-match`.

use nalgebra::{Matrix2, Vector2};

use super::projection::Measurement;
use super::robust::MEDIAN_CHI2;
use crate::frontend::work::Match;

/// The floor starts at what a fair calibration leaves.
const FIRST_FLOOR_PX: f64 = 0.3;
/// Interpolation alone leaves this much.
const MIN_FLOOR_PX: f64 = 0.02;
/// Larger errors are not noise, and must not widen the gates further.
const MAX_FLOOR_PX: f64 = 1.0;
/// The floor goes half of the way in a frame: this power of a ratio of variances is the root of that of the sigmas.
const LEARNING_EXPONENT: f64 = 0.25;
/// The factors by which it may change in a frame. It falls slowly, as too low a floor loses landmarks.
const MIN_FACTOR: f64 = 0.85;
const MAX_FACTOR: f64 = 2.0;
/// A patch's own covariance takes its pixels as independent, and they are not.
const PATCH_INFLATION: f64 = 4.0;

#[derive(Debug, Clone, Copy)]
pub struct MatchNoise {
    floor_px: f64,
}

impl Default for MatchNoise {
    fn default() -> Self {
        Self { floor_px: FIRST_FLOOR_PX }
    }
}

impl MatchNoise {
    pub fn floor_px(&self) -> f64 {
        self.floor_px
    }

    /// `None` where nothing was found. The covariance is `4 C + floor² I + of_landmark`.
    #[inline]
    pub fn measure(&self, found: &Match, of_landmark: &Matrix2<f64>) -> Option<Measurement> {
        let [xx, xy, yy] = found.covariance.map(|entry| PATCH_INFLATION * f64::from(entry));
        let floor = self.floor_px * self.floor_px;
        let covariance = Matrix2::new(xx + floor, xy, xy, yy + floor) + of_landmark;
        Measurement::new(Vector2::from(found.pixel).cast(), &covariance).filter(|_| found.score > 0.0)
    }

    /// Moves the floor so that the median error becomes what it should be.
    pub fn learn(&mut self, median_chi2: f64) {
        let factor = (median_chi2 / MEDIAN_CHI2).powf(LEARNING_EXPONENT).clamp(MIN_FACTOR, MAX_FACTOR);
        self.floor_px = (self.floor_px * factor).clamp(MIN_FLOOR_PX, MAX_FLOOR_PX);
    }
}
