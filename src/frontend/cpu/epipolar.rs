//! The search along an epipolar curve for a landmark of unknown depth. The twin of `kernels/epipolar.cuh`.

use super::patch::{Template, to_level};
use super::pyramid::Plane;
use crate::frontend::work::{MAX_EPIPOLAR_STEPS, Query};

const SIDE: usize = 8;
const AREA: usize = SIDE * SIDE;
/// The window's first pixel, from the landmark.
const BEFORE: i32 = SIDE as i32 / 2 - 1;
/// Low, as the window is at whole pixels and has no shear.
const MIN_SCORE: f32 = 0.6;
/// The best position must leave less than this share of the mismatch of any other peak: texture may repeat.
const MAX_MISMATCH_RATIO: f32 = 0.6;
/// A peak within this many steps of the best is the same one.
const PEAK_STEPS: usize = 2;
/// A peak between two steps is higher than either, by about this share of the difference of its neighbours. Without it,
/// the repeat of a pattern that happens to fall on a step would look unique.
const BETWEEN_STEPS: f32 = 0.25;
/// Outside any image, and far from overflowing an integer.
const MAX_COORDINATE: f32 = 1e6;

/// The position on `level` where the template fits best, and whether it does so clearly.
#[inline(always)]
pub fn search(plane: Plane, template: Template, query: &Query, level: i32) -> Option<([f32; 2], bool)> {
    let steps = (query.epipolar_steps as usize).min(MAX_EPIPOLAR_STEPS);
    let phase = query.pixel.map(|coordinate| to_level(coordinate, level)).map(|start| start - start.floor());
    let pixel_at = |step: usize| {
        let t = step as f32 / steps as f32;
        [0, 1].map(|axis| {
            let along = query.pixel[axis] + t * (query.epipolar_curve[0][axis] + t * query.epipolar_curve[1][axis]);
            (to_level(along, level) - phase[axis] + 0.5).floor().clamp(-MAX_COORDINATE, MAX_COORDINATE) as i32
        })
    };
    let wanted =
        template.sample::<AREA>(SIDE, phase.map(|phase| -BEFORE as f32 - phase)).map(|value| (value + 0.5) as i32);
    let wanted_sum: i32 = wanted.iter().sum();
    let wanted_energy = AREA as i32 * wanted.iter().map(|value| value * value).sum::<i32>() - wanted_sum * wanted_sum;

    let mut scores = [0.0f32; MAX_EPIPOLAR_STEPS];
    for (step, score) in scores[..steps].iter_mut().enumerate() {
        let [left, top] = pixel_at(step).map(|coordinate| coordinate - BEFORE);
        if left < 0 || top < 0 || left + SIDE as i32 > plane.width || top + SIDE as i32 > plane.height {
            continue;
        }
        let mut window = [0u8; AREA];
        for (row, y) in window.chunks_exact_mut(SIDE).zip(top..) {
            row.copy_from_slice(&plane.row(y)[left as usize..][..SIDE]);
        }
        let (mut sum, mut squares, mut cross) = (0, 0, 0);
        for (&pixel, wanted) in window.iter().zip(&wanted) {
            let pixel = i32::from(pixel);
            (sum, squares, cross) = (sum + pixel, squares + pixel * pixel, cross + pixel * wanted);
        }
        let energies = (AREA as i32 * squares - sum * sum) as f32 * wanted_energy as f32;
        *score = (AREA as i32 * cross - sum * wanted_sum) as f32 / (energies + 1.0).sqrt();
    }

    let scores = &scores[..steps];
    let best = (0..steps).fold(0, |best, step| if scores[step] > scores[best] { step } else { best });
    let peak = |step: usize| {
        let (before, after) = (scores[step.saturating_sub(1)], scores[(step + 1).min(steps - 1)]);
        (scores[step] >= before.max(after)).then(|| scores[step] + BETWEEN_STEPS * (before - after).abs())
    };
    let rival = (0..steps).filter(|step| step.abs_diff(best) > PEAK_STEPS).filter_map(peak).fold(0.0, f32::max);
    let ([x, y], is_unique) = (pixel_at(best), 1.0 - scores[best] < MAX_MISMATCH_RATIO * (1.0 - rival));
    (scores[best] > MIN_SCORE).then_some(([x as f32 + phase[0], y as f32 + phase[1]], is_unique))
}
