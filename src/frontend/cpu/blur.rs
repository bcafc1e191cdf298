//! Gives a patch and an image each other's motion blur before the fine alignment. The twin of `kernels/blur.cuh`.
//!
//! See `docs/maths.md#motion-blur`.

use super::patch::Template;
use super::pyramid::Plane;
use super::refine::{self, Fit};
use crate::frontend::work::{PATCH_SIDE, Query, STREAK_SAMPLES, Streak};

/// A streak's samples lie in pairs about its middle, so that they shift nothing.
const TAP_PAIRS: i32 = STREAK_SAMPLES as i32 / 2;
/// The fine window, with a border for its gradients.
const SIDE: usize = refine::FINE_SIDE + 2;

/// [`refine::fine`] on blurred copies of the template's patch and of the window. `plane` is the image's `level`.
#[inline(always)]
pub fn fine(plane: Plane, level: i32, template: Template, query: &Query, start: [f32; 2]) -> Fit {
    let [left, top] = start.map(|coordinate| coordinate.floor() as i32 - (SIDE as i32 / 2 - 1));
    if left < 0 || top < 0 || left > plane.width - SIDE as i32 || top > plane.height - SIDE as i32 {
        return Fit::default();
    }
    let sharp = Plane::of_square(template.pixels);
    let patch = square::<PATCH_SIDE, { PATCH_SIDE * PATCH_SIDE }>(sharp, [0, 0], query.patch_streak, template.level);
    let window = square::<SIDE, { SIDE * SIDE }>(plane, [left, top], query.image_streak, level);
    let template = template.with_pixels(&patch);
    let (left, top) = (left as f32, top as f32);
    let fit = refine::fine(Plane::of_square(&window), template, query.parallax, [start[0] - left, start[1] - top]);
    Fit { position: [fit.position[0] + left, fit.position[1] + top], ..fit }
}

/// The square of a level from a corner on, with each pixel the mean along a streak. The border repeats.
#[inline(always)]
fn square<const SIDE: usize, const AREA: usize>(
    plane: Plane,
    [left, top]: [i32; 2],
    streak: Streak,
    level: i32,
) -> [u8; AREA] {
    let (mut sums, mut span) = ([TAP_PAIRS as u16; AREA], [0; SIDE]);
    for pair in 0..TAP_PAIRS {
        let [x, y] = streak.map(|length| tap(length.into(), pair, level));
        for sign in [-1, 1] {
            for (sums, row) in sums.chunks_exact_mut(SIDE).zip(top..) {
                plane.copy_span(left + sign * x, row + sign * y, &mut span);
                sums.iter_mut().zip(&span).for_each(|(sum, &pixel)| *sum += u16::from(pixel));
            }
        }
    }
    let mut means = [0; AREA];
    means.iter_mut().zip(&sums).for_each(|(mean, sum)| *mean = (sum / (2 * TAP_PAIRS as u16)) as u8);
    means
}

/// The middle of one of the streak's equal parts, rounded to a pixel of the level.
#[inline(always)]
fn tap(length_px: i32, pair: i32, level: i32) -> i32 {
    let unit = (4 * TAP_PAIRS) << level;
    length_px.signum() * ((length_px.abs() * (2 * pair + 1) + unit / 2) / unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_becomes_a_streak_with_the_same_centre_and_the_variance_of_a_line() {
        let mut dot = [0; 32 * 32];
        dot[16 * 32 + 16] = 240;
        for (streak, level) in [([16, -8], 0), ([-6, 0], 0), ([20, 24], 1)] {
            let blurred = square::<32, 1024>(Plane::of_square(&dot), [0, 0], streak, level);
            let moment = |x: i32, y: i32| -> f64 {
                let term = |at: usize| (at as f64 % 32.0 - 16.0).powi(x) * ((at / 32) as f64 - 16.0).powi(y);
                (0..1024).map(|at| f64::from(blurred[at]) / 240.0 * term(at)).sum()
            };
            assert_eq!([moment(0, 0), moment(1, 0), moment(0, 1)], [1.0, 0.0, 0.0]);
            let [x, y] = streak.map(|length| f64::from(length >> level));
            for (found, of_line) in [(moment(2, 0), x * x), (moment(1, 1), x * y), (moment(0, 2), y * y)] {
                assert!((12.0 * found - of_line).abs() <= 0.45 * of_line.abs(), "{streak:?}: {found}");
            }
        }
    }
}
