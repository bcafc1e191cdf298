//! A right camera that has been knocked: the tracked landmarks all miss their places in its image alike.
//!
//! New corners cannot show that for the vergence, as their distances take it up. See `docs/maths.md#the-calibration`.

use nalgebra::{Matrix3, Vector2, Vector3};

use crate::estimator::model::Model;
use crate::estimator::robust::{cauchy_weight, median};
use crate::rig::baseline_m;

/// The median of fewer misses may be that of one object, whose patches have drifted together.
const MIN_MISSES: usize = 12;
/// Real patches drift, but not all one way by this much.
const MAX_SHIFT_PX: f64 = 0.2;
/// The loss of the fit narrows through these widths.
const WIDTHS_PX: [f64; 6] = [16.0, 8.0, 4.0, 2.0, 1.0, 0.5];

/// Whether the misses of a pair's tracked landmarks share more than its calibration is unsure by. One that is held, or
/// whose images are from two times, is not expected to fit.
pub(super) fn is_shifted(model: &Model, pair: usize, misses: &[Vector2<f64>]) -> bool {
    let median_of =
        |value: &dyn Fn(&Vector2<f64>) -> f64| median(&mut Vec::from_iter(misses.iter().map(value))).unwrap_or(0.0);
    let shift_px = Vector2::from_fn(|axis, _| median_of(&|miss| miss[axis]));
    // The standard error of a median of n normal errors is about their median distance from it, over √n.
    let scatter_px = median_of(&|miss| (miss - shift_px).norm()) / (misses.len() as f64).sqrt();
    let ([left, right], verdict) = (model.cameras.pair(pair), model.verdicts[pair]);
    let sigma_px = model.sigmas[pair].inverse_distance * baseline_m(left, right) * right.lens.focal()[0];
    let should_fit = !(model.holds_calibration || verdict.is_unexplained || verdict.is_unsynchronised);
    should_fit && misses.len() >= MIN_MISSES && shift_px.norm() > MAX_SHIFT_PX + 3.0 * (sigma_px + scatter_px)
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
