//! A right camera that has been knocked: the tracked landmarks all miss their places in its image alike.
//!
//! New corners cannot show that for the vergence, as their distances take it up. See `docs/maths.md#the-calibration`.

use std::ops::RangeInclusive;

use nalgebra::{Matrix3, Vector2, Vector3};

use super::StereoVerdict;
use crate::estimator::model::Model;
use crate::estimator::robust::{cauchy_weight, median};
use crate::rig::baseline_m;

/// The median of fewer misses may be that of one object, whose patches have drifted together.
const MIN_MISSES: usize = 12;
/// Real patches drift, but not all one way by this much.
const MAX_DRIFT_PX: f64 = 0.2;
/// A smaller shift is a nudge if it is this many times the pair's usual one, and more than interpolation leaves.
const USUAL_FACTOR: f64 = 4.0;
const MIN_NUDGE_PX: f64 = 0.08;
/// The usual shift is known after the first of these counts of keyframes, and is a mean over about the second.
const USUAL_KEYFRAMES: RangeInclusive<u32> = 3..=10;
/// The loss of the fit narrows through these widths.
const WIDTHS_PX: [f64; 6] = [16.0, 8.0, 4.0, 2.0, 1.0, 0.5];

/// Where a tracked landmark was found, and how far that is from its projection.
pub(super) struct Miss {
    pub pixel: Vector2<f64>,
    pub by: Vector2<f64>,
}

/// How far a turn of the image and a shift of it take its landmarks, and the standard error of that.
struct Shift {
    px: f64,
    sigma_px: f64,
}

impl Shift {
    fn of(misses: &[Miss]) -> Option<Self> {
        let median_of = |value: &dyn Fn(&Miss) -> f64| median(&mut Vec::from_iter(misses.iter().map(value)));
        let count = Some(misses.len()).filter(|&count| count >= MIN_MISSES)? as f64;
        let middle = misses.iter().map(|miss| miss.pixel).sum::<Vector2<f64>>() / count;
        let around = |miss: &Miss| Vector2::new(middle.y - miss.pixel.y, miss.pixel.x - middle.x);
        let shared = Vector2::new(median_of(&|miss| miss.by.x)?, median_of(&|miss| miss.by.y)?);
        let roll_rad = median_of(&|miss| (miss.by - shared).dot(&around(miss)) / around(miss).norm_squared())?;
        let px = shared.norm().hypot(roll_rad * median_of(&|miss| around(miss).norm())?);
        // The standard error of a median of n normal errors is about their median distance from it, over √n.
        let sigma_px = median_of(&|miss| (miss.by - shared - roll_rad * around(miss)).norm())? / count.sqrt();
        Some(Self { px, sigma_px })
    }
}

/// The mean square of a pair's shifts: how far the drift of its patches moves them together.
#[derive(Debug, Clone, Copy, Default)]
pub struct UsualShift {
    squared_px: f64,
    keyframes: u32,
}

impl UsualShift {
    fn px(&self) -> Option<f64> {
        USUAL_KEYFRAMES.contains(&self.keyframes).then(|| self.squared_px.sqrt())
    }

    fn learn(&mut self, shift_px: f64) {
        self.keyframes = (self.keyframes + 1).min(*USUAL_KEYFRAMES.end());
        self.squared_px += (shift_px * shift_px - self.squared_px) / f64::from(self.keyframes);
    }
}

/// What the misses of a pair's tracked landmarks show, if anything. A calibration that is held, or known to be wrong, is
/// not expected to fit.
pub(super) fn judge(model: &mut Model, pair: usize, misses: &[Miss]) -> Option<StereoVerdict> {
    let ([left, right], verdict) = (model.cameras.pair(pair), model.verdicts[pair]);
    if model.holds_calibration || verdict.is_unexplained || verdict.is_unsynchronised {
        return None;
    }
    let shift = Shift::of(misses)?;
    let least_px = shift.px - 3.0 * shift.sigma_px;
    let unsure_px = model.sigmas[pair].inverse_distance * baseline_m(left, right) * right.lens.focal()[0];
    if least_px > MAX_DRIFT_PX + 3.0 * unsure_px {
        return Some(StereoVerdict::Shifted);
    }
    let usual_px = model.usual_shifts[pair].px();
    model.usual_shifts[pair].learn(shift.px);
    let is_restarted = model.restarts.iter().any(|restart| restart.pair == pair);
    let is_nudge = least_px > (USUAL_FACTOR * usual_px?).max(MIN_NUDGE_PX).max(unsure_px);
    (is_nudge && !is_restarted).then_some(StereoVerdict::Nudged)
}

/// The camera's rotation `r` in its own axes, from each match's unit ray `u` and the one expected: `u + r × u = expected`.
pub(super) fn rotation(rays: &[[Vector3<f64>; 2]], focal_px: f64) -> Option<Vector3<f64>> {
    WIDTHS_PX.iter().try_fold(Vector3::zeros(), |rotation: Vector3<f64>, width_px| {
        let (mut information, mut gradient) = (Matrix3::zeros(), Vector3::zeros());
        for [found, expected] in rays {
            let (miss, by_rotation) = (found + rotation.cross(found) - expected, -found.cross_matrix());
            let weight = cauchy_weight((2.0 * focal_px * miss.norm() / width_px).powi(2));
            information += weight * by_rotation.tr_mul(&by_rotation);
            gradient += weight * by_rotation.tr_mul(&miss);
        }
        Some(rotation - information.cholesky()?.solve(&gradient))
    })
}

#[cfg(test)]
mod tests {
    use nalgebra::Rotation3;

    use super::*;

    #[test]
    fn the_rotation_is_found_though_a_fifth_of_the_matches_have_stayed_where_they_were_expected() {
        let truth = Vector3::new(0.004, -0.015, 0.007);
        let rays = |at: i32| {
            let expected = Vector3::new(f64::from(at % 7 - 3), f64::from(at / 7 - 2), 5.0).normalize();
            [if at % 5 == 0 { expected } else { Rotation3::new(-truth) * expected }, expected]
        };
        let found = rotation(&Vec::from_iter((0..35).map(rays)), 500.0).unwrap();
        assert!((found - truth).norm() < 1e-4, "{found}");
    }
}
