//! Reference patches: taking them, and sampling them through a warp. The twin of `kernels/patch.cuh`.

use super::pyramid::Pyramid;
use crate::frontend::work::{LEVELS, PATCH_SIDE, Patch, PatchLevel, Query};

/// The patch's pixel that holds the landmark.
const CENTRE: i32 = PATCH_SIDE as i32 / 2 - 1;
/// Samples fall on a grid of 1 / 1024 pixel.
const FRACTION_BITS: u32 = 10;
const ONE: u32 = 1 << FRACTION_BITS;

/// A coordinate of the full image, on a level.
#[inline(always)]
pub fn to_level(coordinate: f32, level: i32) -> f32 {
    (coordinate + 0.5) / (1 << level) as f32 - 0.5
}

/// A coordinate of a level, in the full image.
#[inline(always)]
pub fn from_level(coordinate: f32, level: i32) -> f32 {
    (coordinate + 0.5) * (1 << level) as f32 - 0.5
}

pub fn capture(pyramid: &Pyramid, pixel: [u16; 2], patch: &mut Patch) {
    for (level, out) in patch.iter_mut().enumerate() {
        let [left, top] = pixel.map(|coordinate| to_level(f32::from(coordinate), level as i32).floor() as i32 - CENTRE);
        let plane = pyramid.plane(level);
        out.chunks_exact_mut(PATCH_SIDE).zip(top..).for_each(|(row, y)| plane.copy_span(left, y, row));
    }
}

/// The level of a patch that suits one level of the searched image.
#[derive(Clone, Copy)]
pub struct Template<'a> {
    pub pixels: &'a PatchLevel,
    pub level: i32,
    centre: [f32; 2],
    /// Offsets in the patch per offset on the searched level.
    pub warp: [f32; 4],
}

impl<'a> Template<'a> {
    #[inline(always)]
    pub fn new(patch: &'a Patch, query: &Query, level: i32) -> Self {
        let reference_level = (level + i32::from(query.level_shift)).clamp(0, LEVELS as i32 - 1);
        let scale = (1 << level) as f32 / (1 << reference_level) as f32;
        let centre = query.reference.pixel.map(|coordinate| {
            let on_level = to_level(f32::from(coordinate), reference_level);
            on_level - on_level.floor() + CENTRE as f32
        });
        Self {
            pixels: &patch[reference_level as usize],
            level: reference_level,
            centre,
            warp: query.warp.map(|entry| entry * scale),
        }
    }

    #[inline(always)]
    pub fn with_pixels<'b>(&self, pixels: &'b PatchLevel) -> Template<'b> {
        Template { pixels, level: self.level, centre: self.centre, warp: self.warp }
    }

    /// Bilinear samples for a window of `side` columns whose first pixel is `first` from the landmark.
    #[inline(always)]
    pub fn sample<const AREA: usize>(&self, side: usize, first: [f32; 2]) -> [f32; AREA] {
        // Separate loops, so that only the loads stay scalar.
        let (mut xs, mut ys) = ([0u32; AREA], [0u32; AREA]);
        for index in 0..AREA {
            let (u, v) =
                (first[0] + (index as i32 % side as i32) as f32, first[1] + (index as i32 / side as i32) as f32);
            xs[index] = to_grid(self.centre[0] + (self.warp[0] * u + self.warp[1] * v));
            ys[index] = to_grid(self.centre[1] + (self.warp[2] * u + self.warp[3] * v));
        }
        let mut corners = [0u32; AREA];
        for index in 0..AREA {
            corners[index] = (ys[index] >> FRACTION_BITS) * PATCH_SIDE as u32 + (xs[index] >> FRACTION_BITS);
        }
        for entry in &mut corners {
            let block = &self.pixels[(*entry as usize).min(PATCH_SIDE * (PATCH_SIDE - 1) - 2)..][..PATCH_SIDE + 2];
            *entry = u32::from_le_bytes([block[0], block[1], block[PATCH_SIDE], block[PATCH_SIDE + 1]]);
        }
        let mut samples = [0.0; AREA];
        for index in 0..AREA {
            let corner = |shift: u32| (corners[index] >> shift & 255) as i32 as f32;
            let fraction = |grid: u32| (grid % ONE) as i32 as f32 * (1.0 / ONE as f32);
            let (across, down) = (fraction(xs[index]), fraction(ys[index]));
            let above = corner(0) + across * (corner(8) - corner(0));
            let below = corner(16) + across * (corner(24) - corner(16));
            samples[index] = above + down * (below - above);
        }
        samples
    }
}

/// The nearest grid position that has a pixel after it. Adding 2^23 rounds in a way that vectorises.
#[inline(always)]
fn to_grid(coordinate: f32) -> u32 {
    const LAST: f32 = ((PATCH_SIDE as u32 - 1) * ONE - 1) as f32;
    let scaled = coordinate * ONE as f32;
    let above_zero = if scaled > 0.0 { scaled } else { 0.0 };
    ((if above_zero < LAST { above_zero } else { LAST }) + 8_388_608.0).to_bits() & 0x7fff
}
