//! One query, from its prediction to its match. The twin of `kernels/align.cuh`.

use multiversion::multiversion;

use super::patch::{Template, from_level, to_level};
use super::pyramid::Pyramid;
use super::refine::{self, Fit};
use super::{blur, epipolar};
use crate::frontend::work::{LEVELS, Match, Patch, Query};

/// A coarse level that fits worse is ignored: it may be dominated by another surface.
const MIN_COARSE_SCORE: f32 = 0.6;
/// A match this good near the prediction ends the search.
const CONVINCING_SCORE: f32 = 0.93;
/// Below this correlation the patch is taken as not found.
const MIN_SCORE: f32 = 0.75;
/// No image is this large. It also stops a NaN.
const MAX_COORDINATE: f32 = 65_536.0;

#[multiversion(targets("x86_64+avx2"))]
pub fn find(pyramid: &Pyramid, patch: &Patch, query: &Query) -> Match {
    if !(query.pixel.iter().all(|at| at.abs() < MAX_COORDINATE) && (-1..=1).contains(&query.level_shift)) {
        return Match::default();
    }
    let finest = i32::from(-query.level_shift).max(0);
    let near = finest + 1;
    let (mut start, mut sign) = (query.pixel, 1.0);
    if query.epipolar_steps > 0 {
        let Some((found, is_unique)) =
            epipolar::search(pyramid.plane(near as usize), Template::new(patch, query, near), query, near)
        else {
            return Match::default();
        };
        start = found.map(|coordinate| from_level(coordinate, near));
        sign = if is_unique { 1.0 } else { -1.0 };
    }
    // The prediction is usually right, and the coarse levels can only lead away from it. So they come second.
    let mut best = Fit::default();
    for coarsest in [near, LEVELS as i32 - 1] {
        let mut pixel = start;
        for level in (near..=coarsest).rev() {
            let on_level = pixel.map(|coordinate| to_level(coordinate, level));
            let fit = refine::coarse(pyramid.plane(level as usize), Template::new(patch, query, level), on_level);
            if fit.score > MIN_COARSE_SCORE {
                pixel = fit.position.map(|coordinate| from_level(coordinate, level));
            }
        }
        let on_level = pixel.map(|coordinate| to_level(coordinate, finest));
        let (plane, template) = (pyramid.plane(finest as usize), Template::new(patch, query, finest));
        let fit = match query.is_blurred() {
            true => blur::fine(plane, finest, template, query, on_level),
            false => refine::fine(plane, template, query.parallax, on_level),
        };
        best = if fit.score > best.score { fit } else { best };
        if best.score > CONVINCING_SCORE || query.epipolar_steps > 0 {
            break;
        }
    }
    if best.score < MIN_SCORE {
        return Match::default();
    }
    Match {
        pixel: best.position.map(|coordinate| from_level(coordinate, finest)),
        covariance: best.covariance.map(|entry| entry * (1 << (2 * finest)) as f32),
        shear: best.shear,
        score: sign * best.score,
    }
}
