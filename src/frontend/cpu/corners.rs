//! The best Shi-Tomasi corner of each tile. The twin of `kernels/corners.cuh`.

use multiversion::multiversion;

use super::pyramid::Plane;
use crate::frontend::work::{Corner, TILE_SIDE};

/// Pixels across that are scored together, sized to stay in the first-level cache.
const SPAN: usize = 8 * TILE_SIDE;
/// The window's reach, and one more pixel for the differences.
const HALO: usize = 3;
/// A whole number of vectors that holds the span and the window's reach.
const PADDED: usize = SPAN + 8;
/// The half in the smaller eigenvalue, and the 256 that the window's weights sum to.
const STRENGTH_SCALE: f32 = 1.0 / 512.0;

/// Fills `corners` with one row of tiles.
#[multiversion(targets("x86_64+avx2"))]
pub fn best_of_tiles(plane: Plane, tile_row: usize, corners: &mut [Corner]) {
    let mut pixels = [[0u8; PADDED + 2]; TILE_SIDE + 2 * HALO];
    let mut products = [[[0i32; PADDED]; TILE_SIDE + 4]; 3];
    for (span, corners) in corners.chunks_mut(SPAN / TILE_SIDE).enumerate() {
        for (y, row) in pixels.iter_mut().enumerate() {
            plane.copy_span((span * SPAN) as i32 - HALO as i32, (tile_row * TILE_SIDE + y) as i32 - HALO as i32, row);
        }
        for (y, rows) in pixels.windows(3).enumerate() {
            for x in 0..PADDED {
                let across = i32::from(rows[1][x + 2]) - i32::from(rows[1][x]);
                let down = i32::from(rows[2][x + 1]) - i32::from(rows[0][x + 1]);
                products[0][y][x] = across * across;
                products[1][y][x] = across * down;
                products[2][y][x] = down * down;
            }
        }
        let mut best = [Corner::default(); SPAN];
        for y in 0..TILE_SIDE {
            let (xx, xy, yy) = (smooth(&products[0][y..]), smooth(&products[1][y..]), smooth(&products[2][y..]));
            for x in 0..SPAN {
                let (sum, gap, cross) = ((xx[x] + yy[x]) as f32, (xx[x] - yy[x]) as f32, (2 * xy[x]) as f32);
                let strength = (sum - (gap * gap + cross * cross).sqrt()) * STRENGTH_SCALE;
                best[x] = best[x].max(Corner::new(if strength > 0.0 { strength } else { 0.0 }, x % TILE_SIDE, y));
            }
        }
        for (corner, columns) in corners.iter_mut().zip(best.chunks(TILE_SIDE)) {
            *corner = columns.iter().copied().max().unwrap_or_default();
        }
    }
}

/// A 5x5 binomial window over the first five rows. It peaks on a corner, where a box would peak beside it.
#[inline(always)]
fn smooth(rows: &[[i32; PADDED]]) -> [i32; SPAN] {
    let binomial = |a: i32, b: i32, c: i32, d: i32, e: i32| a + e + 4 * (b + d) + 6 * c;
    let (mut columns, mut sums) = ([0; PADDED], [0; SPAN]);
    for (x, column) in columns.iter_mut().enumerate() {
        *column = binomial(rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x]);
    }
    for (x, sum) in sums.iter_mut().enumerate() {
        *sum = binomial(columns[x], columns[x + 1], columns[x + 2], columns[x + 3], columns[x + 4]);
    }
    sums
}
