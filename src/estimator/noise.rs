//! How far a match is from the truth: what its patch and its warp say, and a floor learnt from the residuals.
//!
//! The floor stands for all that a patch cannot see, such as a wrong calibration. See `docs/maths.md#the-noise-of-a-match`.

use nalgebra::Matrix2;

use super::projection::Measurement;
use super::robust::MEDIAN_CHI2;
use crate::frontend::work::{Match, Query};
use crate::geometry::product::widened;

/// The floor starts at what a fair calibration leaves.
const FIRST_FLOOR_PX: f64 = 0.3;
/// Interpolation alone leaves this much.
const MIN_FLOOR_PX: f64 = 0.02;
/// Larger errors are not noise, and must not widen the gates further.
const MAX_FLOOR_PX: f64 = 1.0;
/// The cameras of a rig may differ by this much, or by a factor of two.
const MAX_SPREAD_PX: f64 = 0.05;
/// The floor goes half of the way in a frame: this power of a ratio of variances is the root of that of the sigmas.
const LEARNING_EXPONENT: f64 = 0.25;
/// The factors by which it may change in a frame. It falls slowly, as too low a floor loses landmarks.
const MIN_FACTOR: f64 = 0.85;
const MAX_FACTOR: f64 = 2.0;
/// A patch's own covariance takes its pixels as independent, and they are not.
const PATCH_INFLATION: f64 = 4.0;

/// A patch that is stretched by a tenth is off by a tenth of this more, as its surface is no plane.
const STRAIN_PX: f64 = 0.5;
/// A patch's gradients lie about this far from its pixel, so a wrong tilt moves its match along the parallax.
const OFF_CENTRE_PX: f64 = 1.5;
/// A shear of one sigma doubles a match's sigma, as it may lie across a depth edge. More adds nothing: a road has several.
const SHEAR_INFLATION: f64 = 3.0;
/// What the shear of a usual match comes to, which its covariance has already.
const USUAL_SHEAR_INFLATION: f64 = 1.5;
/// A match lies on a line once its variance along it is this many times that across, where a corner of 35 degrees would.
const LINE_RATIO: f64 = 10.0;
/// Or once it has this variance, in pixels squared, which the gradients of mere noise give a window of 100 pixels.
const NOISE_VARIANCE: f64 = 0.04;
/// The most that is added along a line. A match stays at its prediction there, which even a hundred must not confirm.
const LINE_VARIANCE: f64 = 100.0;
/// A match on a corner has less variance than this in all, even under the highest floor.
const MAX_CORNER_VARIANCE: f64 = 4.0;

#[derive(Debug, Clone, Copy)]
pub struct MatchNoise {
    floor_px: f64,
    /// How many times worse a patch fits in the left image than in the right one, as the left camera is the noisier.
    pub left_over_right: f64,
}

impl Default for MatchNoise {
    fn default() -> Self {
        Self { floor_px: FIRST_FLOOR_PX, left_over_right: 1.0 }
    }
}

impl MatchNoise {
    pub fn floor_px(&self) -> f64 {
        self.floor_px
    }

    /// `None` where nothing was found.
    #[inline(always)]
    pub fn covariance(&self, query: &Query, found: &Match) -> Option<Matrix2<f64>> {
        (found.score != 0.0).then(|| self.covariance_of(query.warp, found.covariance))
    }

    /// `4 C + (floor² + (0.5 strain)²) I`, from a query's warp and its match's `C`.
    #[inline(always)]
    pub fn covariance_of(&self, warp: [f32; 4], [xx, xy, yy]: [f32; 3]) -> Matrix2<f64> {
        let [xx, xy, yy] = along_line([xx.into(), xy.into(), yy.into()]);
        let (even, across) = (self.floor_px.powi(2) + STRAIN_PX.powi(2) * squared_strain(warp), PATCH_INFLATION * xy);
        Matrix2::new(PATCH_INFLATION * xx + even, across, across, PATCH_INFLATION * yy + even)
    }

    /// Keeps the floor near the lowest of the other cameras. One that needs far more sees something that moves.
    pub fn stay_near(&mut self, lowest_px: f64) {
        self.floor_px = self.floor_px.min(lowest_px + MAX_SPREAD_PX.max(lowest_px));
    }

    /// Moves the floor so that the median error becomes what it should be.
    pub fn learn(&mut self, median_chi2: f64) {
        let factor = (median_chi2 / MEDIAN_CHI2).powf(LEARNING_EXPONENT).clamp(MIN_FACTOR, MAX_FACTOR);
        self.floor_px = (self.floor_px * factor).clamp(MIN_FLOOR_PX, MAX_FLOOR_PX);
    }
}

/// A match as the window takes it, and `k = (1 + 3 min(|shear|², 1)) / 1.5`. Its covariance is `k (Σ + 1.5² p pᵀ)`, for
/// its own `Σ` and its query's parallax `p`.
///
/// What a surface adds by not being the plane that it is taken for changes slowly. So it cancels in the step between two
/// frames, but between keyframes it passes for an error of the poses or the calibration.
pub fn between_keyframes(found: &Match, covariance: &Matrix2<f64>, parallax: [f32; 2]) -> Option<(Measurement, f32)> {
    let shear_factor = (1.0 + SHEAR_INFLATION * widened(found.shear).norm_squared().min(1.0)) / USUAL_SHEAR_INFLATION;
    let off_centre = OFF_CENTRE_PX * widened(parallax);
    let covariance = covariance + off_centre * off_centre.transpose();
    Some((Measurement::new(widened(found.pixel), &(shear_factor * covariance))?, shear_factor as f32))
}

/// Whether a match of this covariance says next to nothing in one direction.
#[inline(always)]
pub fn is_on_line(covariance: &Matrix2<f64>) -> bool {
    covariance.m11 + covariance.m22 > MAX_CORNER_VARIANCE
}

/// How far a warp is from a rotation. The strain is about the share by which it stretches the patch.
#[inline(always)]
fn squared_strain([a, b, c, d]: [f32; 4]) -> f64 {
    let (scale, squeeze) = ((a + d).powi(2) + (c - b).powi(2), (a - d).powi(2) + (c + b).powi(2));
    f64::from(((scale / 4.0 - 1.0).powi(2) + squeeze) / scale)
}

/// Makes the covariance of a match on a line wide along it. The gradients that seem to hold it there are those of the
/// noise and of the line's stairs, and are not the same in two images.
#[inline(always)]
fn along_line([xx, xy, yy]: [f64; 3]) -> [f64; 3] {
    let (mean, spread) = ((xx + yy) / 2.0, (((xx - yy) / 2.0).powi(2) + xy * xy).sqrt());
    let (along, across) = (mean + spread, mean - spread);
    let lineness = (along / (LINE_RATIO * across)).powi(2) + (along * (1.0 / NOISE_VARIANCE)).powi(2);
    let added = along * lineness.powi(2);
    // The covariance less `across` is the square of the line's direction, times `2 spread`.
    let gain = if spread > 0.0 { added.min(LINE_VARIANCE) / (2.0 * spread) } else { 0.0 };
    [xx + gain * (xx - across), xy + gain * xy, yy + gain * (yy - across)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn between_keyframes_a_match_is_less_sure_along_its_parallax_and_by_its_shear_up_to_one_sigma() {
        for (shear, factor) in [([0.0, 0.0], 1.0), ([0.0, 0.5], 1.75), ([1.0, 0.0], 4.0), ([3.0, 4.0], 4.0)] {
            let found = Match { shear, ..Match::default() };
            let (measured, shear_factor) =
                between_keyframes(&found, &(0.01 * Matrix2::identity()), [0.1, 0.0]).unwrap();
            assert_eq!(shear_factor, (factor / 1.5) as f32);
            let covariance = measured.whitening.tr_mul(&measured.whitening).try_inverse().unwrap();
            let expected = Matrix2::<f64>::new(0.0325, 0.0, 0.0, 0.01).scale(factor / 1.5);
            assert!((covariance - expected).amax() < 1e-8, "{covariance}");
        }
    }
}
