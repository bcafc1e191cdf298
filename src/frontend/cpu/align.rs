//! One query, from its prediction to its match. The twin of `kernels/align.cuh`.

use multiversion::multiversion;

use super::patch::{Template, from_level, to_level};
use super::pyramid::{Plane, Pyramid, halve_into};
use super::refine::{self, Fit};
use super::{blur, epipolar};
use crate::frontend::crop::{CROP_SIDE, Crop, MAX_CROP_BYTES};
use crate::frontend::work::{LEVELS, Match, Patch, Query};
use crate::image::Luma;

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
    if !is_sane(query) {
        return Match::default();
    }
    let finest = query.finest_level() as i32;
    let near = finest + 1;
    let (mut start, mut sign) = (query.pixel, 1.0);
    if query.epipolar_steps > 0 {
        let Some((found, is_unique)) =
            epipolar::search(pyramid.plane(near as usize), Template::new(patch, query, near), query, near)
        else {
            return Match::default();
        };
        start = [from_level(found[0], near), from_level(found[1], near)];
        sign = if is_unique { 1.0 } else { -1.0 };
    }
    // The prediction is usually right, and the coarse levels can only lead away from it. So they come second.
    let mut best = Fit::default();
    for coarsest in [near, LEVELS as i32 - 1] {
        let mut pixel = start;
        for level in (near..=coarsest).rev() {
            pixel = align_coarse(pyramid.plane(level as usize), level, patch, query, pixel);
        }
        let fit = align_fine(pyramid.plane(finest as usize), patch, query, pixel);
        best = if fit.score > best.score { fit } else { best };
        if best.score > CONVINCING_SCORE || query.epipolar_steps > 0 {
            break;
        }
    }
    let found = to_match(&best, finest, [0.0; 2]);
    if found.score > 0.0 { Match { score: sign * found.score, ..found } } else { found }
}

/// The first try of [`find`], within the query's crop. There is no epipolar search.
#[multiversion(targets("x86_64+avx2"))]
pub fn find_in_crop(image: &Luma, patch: &Patch, query: &Query) -> Match {
    if !is_sane(query) {
        return Match::default();
    }
    let (crop, finest) = (Crop::around(query, image.size()), query.finest_level() as i32);
    let (mut fine, mut coarse) = ([0; CROP_SIDE * CROP_SIDE], [0; CROP_SIDE * CROP_SIDE / 4]);
    if finest == 0 {
        crop.cut(image, &mut fine);
    } else {
        let mut full = [0; MAX_CROP_BYTES];
        crop.cut(image, &mut full);
        halve_into(Plane::of_square(&full), &mut fine, CROP_SIDE, &mut [0; 2 * CROP_SIDE + 2]);
    }
    halve_into(Plane::of_square(&fine), &mut coarse, CROP_SIDE / 2, &mut [0; CROP_SIDE + 2]);

    let origin = [crop.origin[0] as f32, crop.origin[1] as f32];
    let start = [query.pixel[0] - origin[0], query.pixel[1] - origin[1]];
    let pixel = align_coarse(Plane::of_square(&coarse), finest + 1, patch, query, start);
    to_match(&align_fine(Plane::of_square(&fine), patch, query, pixel), finest, origin)
}

#[inline(always)]
fn is_sane(query: &Query) -> bool {
    query.pixel.iter().all(|at| at.abs() < MAX_COORDINATE) && (-1..=1).contains(&query.level_shift)
}

/// Moves a pixel of the full image to where the patch fits on a coarse level, if it does.
#[inline(always)]
fn align_coarse(plane: Plane, level: i32, patch: &Patch, query: &Query, pixel @ [x, y]: [f32; 2]) -> [f32; 2] {
    let Fit { position: [x, y], score, .. } =
        refine::coarse(plane, Template::new(patch, query, level), [to_level(x, level), to_level(y, level)]);
    if score > MIN_COARSE_SCORE { [from_level(x, level), from_level(y, level)] } else { pixel }
}

/// The fit on the query's finest level, from a pixel of the full image.
#[inline(always)]
fn align_fine(plane: Plane, patch: &Patch, query: &Query, [x, y]: [f32; 2]) -> Fit {
    let finest = query.finest_level() as i32;
    let (template, start) = (Template::new(patch, query, finest), [to_level(x, finest), to_level(y, finest)]);
    match query.is_blurred() {
        true => blur::fine(plane, finest, template, query, start),
        false => refine::fine(plane, template, query.parallax, start),
    }
}

/// `origin` is where the searched pixels start in the full image.
#[inline(always)]
fn to_match(&Fit { position, shear, covariance: [xx, xy, yy], score }: &Fit, finest: i32, origin: [f32; 2]) -> Match {
    if score.is_nan() || score < MIN_SCORE {
        return Match::default();
    }
    let area = (1 << (2 * finest)) as f32;
    Match {
        pixel: [from_level(position[0], finest) + origin[0], from_level(position[1], finest) + origin[1]],
        covariance: [xx * area, xy * area, yy * area],
        shear,
        score,
    }
}
