//! Gauss-Newton alignment of a template on one level. The twin of `kernels/refine.cuh`.
//!
//! The window `I` is whole pixels of the searched image, so its gradient `g` and the Hessian are computed once, and
//! only the template `T` is resampled. With `u` the offset from the position, `T` is sampled at
//! `warp (u - parallax (shear · u))` and brought to the window's mean and contrast. If the position is short by `δ`
//! and the shear by `σ`, then `T - I ≈ g · δ + (g · parallax) (σ · u)`, which gives the four basis images.
//! See `docs/maths.md#the-patch-residual`.

// Indexed loops over fixed arrays mirror the kernel, and unlike closures are sure to be inlined into the AVX2 version.
#![allow(clippy::needless_range_loop)]

use super::patch::Template;
use super::pyramid::Plane;

/// The side of the finest level's window.
pub const FINE_SIDE: usize = 16;
/// Sums are split over this many lanes and added in halves, as a GPU warp does, to give the same bits.
const LANES: usize = 32;
/// The variance, in grey levels squared, that weighs the unit prior on the shear against the pixels.
const SHEAR_PRIOR: f32 = 25.0;
/// Keeps the Hessian of a plain window invertible, in grey levels squared per pixel squared.
const DAMPING: f32 = 1.0;
/// A window or a template with less weighted energy, in grey levels squared, is plain.
const MIN_ENERGY: f32 = 1.0;
/// A coarse level only has to bring the next one within reach, and may move by half its window.
const COARSE: Limits = Limits { iterations: 5, converged_px: 0.1, reach_px: 4.0 };
/// The finest starts within a pixel of the level above, and ends well below the noise of a match.
const FINE: Limits = Limits { iterations: 8, converged_px: 0.01, reach_px: 2.5 };

/// A position on a level, and how well the template fits there.
#[derive(Clone, Copy, Default)]
pub struct Fit {
    pub position: [f32; 2],
    pub shear: [f32; 2],
    pub covariance: [f32; 3],
    pub score: f32,
}

/// Translation only, over 8x8 pixels. Near the border the window slides inward.
#[inline(always)]
pub fn coarse(plane: Plane, template: Template, start: [f32; 2]) -> Fit {
    refine::<8, 64, 2>(plane, template, [0.0; 2], start, COARSE)
}

/// Translation and shear, over a soft disc of 16 pixels, which must lie inside the image.
#[inline(always)]
pub fn fine(plane: Plane, template: Template, parallax: [f32; 2], start: [f32; 2]) -> Fit {
    refine::<FINE_SIDE, { FINE_SIDE * FINE_SIDE }, 4>(plane, template, parallax, start, FINE)
}

struct Limits {
    iterations: usize,
    /// A shorter step is the last.
    converged_px: f32,
    /// A fit that moves further from its start has failed.
    reach_px: f32,
}

/// The searched pixels, and all that does not depend on the template.
struct Window<const AREA: usize, const UNKNOWNS: usize> {
    origin: [f32; 2],
    weights: [f32; AREA],
    per_weight: f32,
    mean: f32,
    centred: [f32; AREA],
    energy: f32,
    per_energy: f32,
    basis: [[f32; AREA]; UNKNOWNS],
    basis_sums: [f32; UNKNOWNS],
    basis_by_image: [f32; UNKNOWNS],
    inverse_hessian: [[f32; UNKNOWNS]; UNKNOWNS],
}

#[inline(always)]
fn window<const SIDE: usize, const AREA: usize, const UNKNOWNS: usize>(
    plane: Plane,
    parallax: [f32; 2],
    start: [f32; 2],
) -> Option<Window<AREA, UNKNOWNS>> {
    let is_fine = UNKNOWNS == 4;
    let wanted = start.map(|coordinate| coordinate.floor() as i32 - (SIDE as i32 / 2 - 1));
    let last = [plane.width, plane.height].map(|side| side - SIDE as i32 - 1);
    let origin = [wanted[0].min(last[0]).max(1), wanted[1].min(last[1]).max(1)];
    if last[0] < 1 || last[1] < 1 || (is_fine && origin != wanted) {
        return None;
    }
    let (mut image, mut weights, mut basis) = ([0.0; AREA], [1.0; AREA], [[0.0; AREA]; UNKNOWNS]);
    for y in 0..SIDE {
        let (left, y_in_plane) = (origin[0] as usize - 1, origin[1] + y as i32);
        let above = &plane.row(y_in_plane - 1)[left..][..SIDE + 2];
        let level = &plane.row(y_in_plane)[left..][..SIDE + 2];
        let below = &plane.row(y_in_plane + 1)[left..][..SIDE + 2];
        for x in 0..SIDE {
            image[y * SIDE + x] = f32::from(level[x + 1]);
            basis[0][y * SIDE + x] = 0.5 * (f32::from(level[x + 2]) - f32::from(level[x]));
            basis[1][y * SIDE + x] = 0.5 * (f32::from(below[x + 1]) - f32::from(above[x + 1]));
        }
    }
    let origin = origin.map(|coordinate| coordinate as f32);
    if is_fine {
        for index in 0..AREA {
            let u = origin[0] - start[0] + (index % SIDE) as i32 as f32;
            let v = origin[1] - start[1] + (index / SIDE) as i32 as f32;
            let falloff = 1.0 - (u * u + v * v) * (4.0 / AREA as f32);
            weights[index] = if falloff > 0.0 { falloff } else { 0.0 };
            let along = basis[0][index] * parallax[0] + basis[1][index] * parallax[1];
            (basis[UNKNOWNS - 2][index], basis[UNKNOWNS - 1][index]) = (along * u, along * v);
        }
    }
    let total_weight = dot(&weights, &[1.0; AREA]);
    let mean = dot(&weights, &image) / total_weight;
    subtract(&mut image, mean);
    let energy = dot(&product(&weights, &image), &image);
    if energy < MIN_ENERGY {
        return None;
    }
    let (per_weight, per_energy) = (1.0 / total_weight, 1.0 / energy);
    let (mut basis_sums, mut basis_by_image) = ([0.0; UNKNOWNS], [0.0; UNKNOWNS]);
    let mut hessian = [[0.0; UNKNOWNS]; UNKNOWNS];
    for k in 0..UNKNOWNS {
        let weighted = product(&weights, &basis[k]);
        (basis_sums[k], basis_by_image[k]) = (dot(&weights, &basis[k]), dot(&weighted, &image));
        for l in 0..=k {
            // What a change of offset or gain explains is taken out.
            let explained =
                basis_sums[k] * basis_sums[l] * per_weight + basis_by_image[k] * basis_by_image[l] * per_energy;
            hessian[k][l] = dot(&weighted, &basis[l]) - explained;
            hessian[l][k] = hessian[k][l];
        }
        hessian[k][k] += if k < 2 { DAMPING } else { SHEAR_PRIOR };
    }
    let inverse_hessian = invert(hessian);
    Some(Window {
        origin,
        weights,
        per_weight,
        per_energy,
        mean,
        centred: image,
        energy,
        basis,
        basis_sums,
        basis_by_image,
        inverse_hessian,
    })
}

#[inline(always)]
fn refine<const SIDE: usize, const AREA: usize, const UNKNOWNS: usize>(
    plane: Plane,
    template: Template,
    parallax: [f32; 2],
    start: [f32; 2],
    limits: Limits,
) -> Fit {
    let Some(window) = window::<SIDE, AREA, UNKNOWNS>(plane, parallax, start) else { return Fit::default() };
    let mut fit = Fit { position: start, ..Fit::default() };
    for _ in 0..limits.iterations {
        let mut samples = resample::<SIDE, AREA>(template, parallax, &fit, window.origin);
        subtract(&mut samples, window.mean);
        let weighted = product(&window.weights, &samples);
        let sum = dot(&window.weights, &samples);
        let mean = sum * window.per_weight;
        let energy = dot(&weighted, &samples) - sum * mean;
        if energy < MIN_ENERGY {
            return Fit::default();
        }
        let gain = (window.energy / energy).sqrt();
        fit.score = gain * dot(&weighted, &window.centred) * window.per_energy;

        let mut step = [0.0; 4];
        for k in 0..UNKNOWNS {
            let gradient =
                gain * (dot(&weighted, &window.basis[k]) - mean * window.basis_sums[k]) - window.basis_by_image[k];
            let gradient = if k < 2 { gradient } else { gradient - SHEAR_PRIOR * fit.shear[k - 2] };
            for l in 0..UNKNOWNS {
                step[l] += window.inverse_hessian[l][k] * gradient;
            }
        }
        fit.position = [fit.position[0] + step[0], fit.position[1] + step[1]];
        fit.shear = [fit.shear[0] + step[2], fit.shear[1] + step[3]];
        let moved = squared(fit.position[0] - start[0], fit.position[1] - start[1]);
        if moved.is_nan() || moved > limits.reach_px * limits.reach_px {
            return Fit::default();
        }
        let sheared_by = squared(step[2], step[3]) * squared(parallax[0], parallax[1]);
        if squared(step[0], step[1]) + sheared_by < limits.converged_px * limits.converged_px {
            break;
        }
    }
    let noise = 2.0 * window.energy * (1.0 - fit.score).max(0.0) * window.per_weight;
    let inverse = &window.inverse_hessian;
    Fit { covariance: [noise * inverse[0][0], noise * inverse[0][1], noise * inverse[1][1]], ..fit }
}

/// The template as a fit puts it over the window that starts at `origin`.
#[inline(always)]
fn resample<const SIDE: usize, const AREA: usize>(
    template: Template,
    parallax: [f32; 2],
    fit: &Fit,
    origin: [f32; 2],
) -> [f32; AREA] {
    let mut sheared = template;
    for row in [0, 2] {
        let along = template.warp[row] * parallax[0] + template.warp[row + 1] * parallax[1];
        sheared.warp[row] -= along * fit.shear[0];
        sheared.warp[row + 1] -= along * fit.shear[1];
    }
    let first = [origin[0] - fit.position[0], origin[1] - fit.position[1]];
    sheared.sample::<AREA>(SIDE, first)
}

#[inline(always)]
fn squared(x: f32, y: f32) -> f32 {
    x * x + y * y
}

#[inline(always)]
fn subtract<const AREA: usize>(values: &mut [f32; AREA], offset: f32) {
    for value in values {
        *value -= offset;
    }
}

#[inline(always)]
fn product<const AREA: usize>(a: &[f32; AREA], b: &[f32; AREA]) -> [f32; AREA] {
    let mut out = [0.0; AREA];
    for index in 0..AREA {
        out[index] = a[index] * b[index];
    }
    out
}

#[inline(always)]
fn dot<const AREA: usize>(a: &[f32; AREA], b: &[f32; AREA]) -> f32 {
    let mut lanes = [0.0; LANES];
    for round in 0..AREA / LANES {
        for lane in 0..LANES {
            lanes[lane] += a[round * LANES + lane] * b[round * LANES + lane];
        }
    }
    // Seen whole, the reduction makes the compiler split the sums above into pairs and lose their vectors.
    let lanes = std::hint::black_box(lanes);
    add_halves::<1>(&add_halves::<2>(&add_halves::<4>(&add_halves::<8>(&add_halves::<16>(&lanes)))))[0]
}

#[inline(always)]
fn add_halves<const HALF: usize>(lanes: &[f32]) -> [f32; HALF] {
    let mut sums = [0.0; HALF];
    for lane in 0..HALF {
        sums[lane] = lanes[lane] + lanes[lane + HALF];
    }
    sums
}

/// Gauss-Jordan in place. A positive definite matrix needs no pivoting.
#[inline(always)]
fn invert<const N: usize>(mut matrix: [[f32; N]; N]) -> [[f32; N]; N] {
    for pivot in 0..N {
        let scale = 1.0 / matrix[pivot][pivot];
        matrix[pivot][pivot] = 1.0;
        for column in 0..N {
            matrix[pivot][column] *= scale;
        }
        for row in 0..N {
            if row != pivot {
                let factor = std::mem::take(&mut matrix[row][pivot]);
                for column in 0..N {
                    matrix[row][column] -= factor * matrix[pivot][column];
                }
            }
        }
    }
    matrix
}

#[cfg(test)]
mod tests {
    use super::super::patch::capture;
    use super::super::pyramid::Pyramid;
    use super::*;
    use crate::Image;
    use crate::frontend::work::{Capture, LEVELS, Layout, PATCH_SIDE, Query};

    #[test]
    fn the_basis_images_match_differences_of_the_resampled_template() {
        let wave = |at: usize| 128.0 + 60.0 * ((at % 128) as f32 * 0.25).sin() + 60.0 * ((at / 128) as f32 * 0.2).cos();
        let pixels: Vec<u8> = (0..128 * 128).map(|at| wave(at).round() as u8).collect();
        let (mut pyramid, mut patch) = (Pyramid::new(Layout::new(128, 128)), [[0; PATCH_SIDE * PATCH_SIDE]; LEVELS]);
        pyramid.build(Image::mono8(&pixels, 128, 128).unwrap());
        capture(&pyramid, [60, 70], &mut patch);
        let reference = Capture { pixel: [60, 70], ..Capture::default() };
        let template = Template::new(&patch, &Query { reference, warp: [1.0, 0.0, 0.0, 1.0], ..Query::default() }, 0);
        let (start, parallax) = ([60.0, 70.0], [0.08, -0.06]);
        let window = window::<16, 256, 4>(pyramid.plane(0), parallax, start).unwrap();
        for (unknown, basis) in window.basis.iter().enumerate() {
            // A step this large spans the interpolation's kinks, as the central differences of the image do.
            let [short, long] = [-0.5, 0.5].map(|step| {
                let mut fit = Fit { position: start, ..Fit::default() };
                *if unknown < 2 { &mut fit.position[unknown] } else { &mut fit.shear[unknown - 2] } += step;
                resample::<16, 256>(template, parallax, &fit, window.origin)
            });
            let miss: [f32; 256] = std::array::from_fn(|index| short[index] - long[index] - basis[index]);
            assert!(
                dot(&miss, &miss) < 0.03f32.powi(2) * dot(basis, basis),
                "{unknown}: {}",
                dot(&miss, &miss) / dot(basis, basis)
            );
        }
    }
}
