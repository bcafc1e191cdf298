//! How far a match is from the truth: what its patch says, and a floor learnt from the residuals.
//!
//! The floor stands for all that a patch cannot see, such as an imperfect lens model or a rolling shutter.

use nalgebra::{Matrix2, Vector2};

use super::pose::MEDIAN_CHI2;
use super::view::Measurement;
use crate::frontend::work::Match;

const FIRST_FLOOR_PX: f64 = 0.3;
const MIN_FLOOR_PX: f64 = 0.02;
const MAX_FLOOR_PX: f64 = 1.0;
/// A patch's own covariance takes its pixels as independent, and they are not.
const PATCH_INFLATION: f64 = 4.0;

#[derive(Debug, Clone, Copy)]
pub struct Noise {
    floor_px: f64,
}

impl Default for Noise {
    fn default() -> Self {
        Self { floor_px: FIRST_FLOOR_PX }
    }
}

impl Noise {
    pub fn floor_px(&self) -> f64 {
        self.floor_px
    }

    /// `None` where nothing was found. `spread` is added to the covariance.
    #[inline]
    pub fn measure(&self, found: &Match, spread: &Matrix2<f64>) -> Option<Measurement> {
        let [xx, xy, yy] = found.covariance.map(|entry| PATCH_INFLATION * f64::from(entry));
        let floor = self.floor_px * self.floor_px;
        let covariance = Matrix2::new(xx + floor, xy, xy, yy + floor) + spread;
        Measurement::new(Vector2::from(found.pixel).cast(), &covariance).filter(|_| found.score > 0.0)
    }

    /// Moves the floor so that the median error becomes what it should be.
    pub fn learn(&mut self, median_chi2: f64) {
        let factor = (median_chi2 / MEDIAN_CHI2).powf(0.25).clamp(0.85, 2.0);
        self.floor_px = (self.floor_px * factor).clamp(MIN_FLOOR_PX, MAX_FLOOR_PX);
    }
}
