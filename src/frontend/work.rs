//! What the estimator asks of a front end, and the answers. `kernels/work.cuh` has the same layouts.
//!
//! All of it is in pixels. Lenses stay with the estimator, so a new lens model needs no kernel.

use bytemuck::{Pod, Zeroable};

/// The most stereo pairs or depth cameras of a rig.
pub const MAX_PAIRS: usize = crate::MAX_CAMERAS / 2;
/// Pyramid levels. Each has half the side of the one before.
pub const LEVELS: usize = 5;
/// The side of the square that a landmark keeps from each level of its reference image.
pub const PATCH_SIDE: usize = 32;
/// The side of the tiles that each report their best corner, in pixels of level 1.
pub const TILE_SIDE: usize = 8;
/// The same in the full image.
pub const TILE_PX: usize = 2 * TILE_SIDE;
/// The most positions that one epipolar search may try.
pub const MAX_EPIPOLAR_STEPS: usize = 512;

/// The side of a footprint's grid. Each sample's thread also makes one bit of the descriptor.
pub const FOOTPRINT_SIDE: usize = 16;

/// A streak of blur is the mean of this many whole pixels.
pub const STREAK_SAMPLES: usize = 8;

/// One level of a patch, row by row.
pub type PatchLevel = [u8; PATCH_SIDE * PATCH_SIDE];
/// What a landmark looked like when it was found.
pub type Patch = [PatchLevel; LEVELS];

/// Where a patch is kept: each pair owns a bank of them.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct PatchId {
    pub bank: u16,
    pub slot: u16,
}

/// Keep the patch around a pixel of the pair's left image.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Capture {
    pub patch: PatchId,
    pub pixel: [u16; 2],
}

/// Find a patch in an image.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
pub struct Query {
    /// The patch, and its pixel in the reference image.
    pub reference: Capture,
    /// Where it is expected, or where the epipolar search starts.
    pub pixel: [f32; 2],
    /// Offsets in the reference image per offset in this one, row by row.
    pub warp: [f32; 4],
    /// A tilt of the surface shears the patch along this vector. Its length is one sigma of that shear.
    pub parallax: [f32; 2],
    /// The epipolar search tries `pixel + t * curve[0] + t² * curve[1]` for t from 0 to 1.
    pub epipolar_curve: [[f32; 2]; 2],
    /// Zero for no epipolar search.
    pub epipolar_steps: u16,
    /// The reference level that has the scale of this image's level 0: -1, 0 or 1.
    pub level_shift: i16,
    /// The motion blur that the fine alignment adds to each, so that the two are alike.
    pub patch_streak: Streak,
    pub image_streak: Streak,
}

/// From one end of a blur to the other, in pixels of the full image.
pub type Streak = [i8; 2];

impl Query {
    /// The level of the searched image on which it ends.
    #[inline(always)]
    pub fn finest_level(&self) -> usize {
        usize::from(self.level_shift < 0)
    }

    #[inline(always)]
    pub fn is_blurred(&self) -> bool {
        self.patch_streak != [0; 2] || self.image_streak != [0; 2]
    }
}

/// Where a patch was found.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
pub struct Match {
    pub pixel: [f32; 2],
    /// xx, xy and yy, from the texture and what is left of the difference.
    pub covariance: [f32; 3],
    /// An offset `u` in this image was moved by `parallax * (shear · u)`.
    pub shear: [f32; 2],
    /// The normalised correlation. Zero, like all other fields, where nothing was found. Negative where an
    /// epipolar search found another place that fits nearly as well, as on repeated texture.
    pub score: f32,
}

/// The best corner of a tile: the bits of its strength, with its place in the lowest six. The larger one wins.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
pub struct Corner(u32);

impl Corner {
    #[inline(always)]
    pub fn new(strength: f32, x_in_tile: usize, y_in_tile: usize) -> Self {
        Self(strength.to_bits() & !63 | (y_in_tile * TILE_SIDE + x_in_tile) as u32)
    }

    /// The smaller eigenvalue of the mean outer product of the central differences, in grey levels squared.
    #[inline]
    pub fn strength(self) -> f32 {
        f32::from_bits(self.0 & !63)
    }

    /// The corner's pixel in the full image.
    #[inline]
    pub fn pixel(self, [tile_x, tile_y]: [usize; 2]) -> [usize; 2] {
        let place = (self.0 & 63) as usize;
        [2 * (tile_x * TILE_SIDE + place % TILE_SIDE), 2 * (tile_y * TILE_SIDE + place / TILE_SIDE)]
    }
}

/// The part of a left image that a descriptor is made from: a square grid of samples on one level.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Pod, Zeroable)]
pub struct Footprint {
    /// In pixels of that level, as is `axes`.
    pub centre: [f32; 2],
    /// Offsets in the image per step of the grid, row by row.
    pub axes: [f32; 4],
    pub level: u32,
}

/// How a footprint looks, whichever way up. Like ones differ in few bits.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Descriptor(pub [u64; 4]);

impl Descriptor {
    /// The number of bits that differ.
    #[inline(always)]
    pub fn distance(&self, other: &Self) -> u32 {
        // Summed in the width of the words, so that vectors of them are narrowed only once.
        self.0.iter().zip(&other.0).map(|(own, other)| u64::from((own ^ other).count_ones())).sum::<u64>() as u32
    }
}

/// One level of a pyramid within its buffer.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Level {
    pub width: u32,
    pub height: u32,
    pub pitch: u32,
    pub offset: u32,
}

impl Level {
    pub fn bytes(&self) -> usize {
        self.pitch as usize * self.height as usize
    }
}

/// The levels of one camera's pyramid, one after another in one buffer.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Layout(pub [Level; LEVELS]);

impl Layout {
    pub fn new(width: usize, height: usize) -> Self {
        let mut offset = 0;
        Self(std::array::from_fn(|level| {
            let [width, height] = [width, height].map(|side| side.div_ceil(1 << level) as u32);
            // Vector loads and tensor maps need rows that start on 16 bytes.
            let level = Level { width, height, pitch: width.next_multiple_of(16), offset };
            offset += level.pitch * height;
            level
        }))
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(Level::bytes).sum()
    }

    /// Columns and rows of corner tiles.
    pub fn tiles(&self) -> [usize; 2] {
        [self.0[1].width, self.0[1].height].map(|side| (side as usize).div_ceil(TILE_SIDE))
    }
}

/// All that a front end must know to allocate.
#[derive(Debug, Clone)]
pub struct Shape {
    /// For each pair, the left and the right pyramid.
    pub pairs: Vec<[Layout; 2]>,
    /// Patches in each pair's bank.
    pub bank_slots: usize,
    /// The most captures, queries or footprints in a batch.
    pub batch_size: usize,
    /// The most that is downloaded of a mask or a depth image.
    pub download_bytes: usize,
}

/// One pair's share of a call to the front end. A call leaves alone those of the pairs that it is not given.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Batch {
    pub captures: Vec<Capture>,
    pub queries: Vec<Query>,
    /// One for each query.
    pub matches: Vec<Match>,
    /// A hash of some of the pixels that were searched, to notice a camera that repeats itself.
    pub fingerprint: u32,
    /// One for each tile of the left image, row by row.
    pub corners: Vec<Corner>,
    pub footprints: Vec<Footprint>,
    /// One for each footprint.
    pub descriptors: Vec<Descriptor>,
}

impl Batch {
    /// Empties the captures and the queries, and keeps their memory.
    pub fn clear_requests(&mut self) {
        self.captures.clear();
        self.queries.clear();
    }
}
