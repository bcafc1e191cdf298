//! The one texture that covers everything: overlapping rectangles of all sizes, so it has corners at any distance.

use std::sync::LazyLock;

use rand::{RngExt, SeedableRng};

/// The texture has `2^LEVELS` texels a side, and repeats.
const LEVELS: u32 = 10;
pub const SIDE: usize = 1 << LEVELS;
pub const TEXELS_PER_M: f32 = 170.0;
pub const MEAN_GREY: f32 = 128.0;
const LENGTH: usize = 2 * SIDE * SIDE;

/// A mip-map. The level with `n` texels starts at index `n`, and each entry packs the four corners of a cell.
pub struct Texture(Box<[u32; LENGTH]>);

pub static TEXTURE: LazyLock<Texture> = LazyLock::new(|| {
    let mut entries = vec![0; LENGTH];
    let mut grey = paint();
    for side in (0..=LEVELS).rev().map(|level| 1 << level) {
        let square = |x: usize, y: usize| {
            [(x, y), (x + 1, y), (x, y + 1), (x + 1, y + 1)]
                .map(|(x, y)| grey[(y & (side - 1)) * side + (x & (side - 1))])
        };
        for (index, entry) in entries[side * side..][..side * side].iter_mut().enumerate() {
            *entry = u32::from_le_bytes(square(index % side, index / side).map(|grey| (grey + 0.5) as u8));
        }
        let half = side / 2;
        grey = (0..half * half)
            .map(|index| square(index % half * 2, index / half * 2).iter().sum::<f32>() / 4.0)
            .collect();
    }
    Texture(entries.try_into().expect("it was made with this length"))
});

fn paint() -> Vec<f32> {
    let mut random = rand_pcg::Pcg64::seed_from_u64(0);
    let mut grey = vec![MEAN_GREY; SIDE * SIDE];
    for reach in [3, 6, 12, 24, 48, 96] {
        // Each size covers the texture about once.
        for _ in 0..SIDE * SIDE / (2 * reach * reach) as usize {
            let [x, y] = [0; 2].map(|_| random.random_range(0..SIDE as i32));
            let [long, short] = [0.6..1.0, 0.3..0.8].map(|range| random.random_range::<f32, _>(range) * reach as f32);
            let (sine, cosine) = random.random_range(0.0..std::f32::consts::PI).sin_cos();
            let step = random.random_range(-34.0..34.0);
            let bound = reach * 3 / 2;
            for (across, down) in (-bound..=bound).flat_map(|down| (-bound..=bound).map(move |across| (across, down))) {
                let (u, v) = (across as f32 * cosine + down as f32 * sine, down as f32 * cosine - across as f32 * sine);
                let cover = ((long - u.abs()).min(short - v.abs()) + 0.5).clamp(0.0, 1.0);
                grey[(y + down) as usize % SIDE * SIDE + (x + across) as usize % SIDE] += step * cover;
            }
        }
    }
    grey.iter().map(|grey| grey.clamp(0.0, 255.0)).collect()
}

impl Texture {
    /// The grey at `[u, v]`, averaged over about `footprint`. All three are in texels. It has no branch, so it vectorises.
    #[inline(always)]
    pub fn sample(&self, [u, v]: [f32; 2], footprint: f32) -> f32 {
        // A float's exponent is its logarithm, and its mantissa is near enough to the logarithm's fraction.
        let bits = footprint.clamp(1.0, (SIDE / 4) as f32).to_bits();
        let (level, blend) = ((bits >> 23) - 127, f32::from_bits(bits & 0x7F_FFFF | 0x3F80_0000) - 1.0);
        // Adding 1.5 * 2^15 leaves a fixed-point number with eight fraction bits in the mantissa.
        let fixed = [(u + 49_152.0).to_bits(), (v + 49_152.0).to_bits()];
        let (fine, coarse) = (self.bilinear(fixed, level), self.bilinear(fixed, level + 1));
        fine + (coarse - fine) * blend
    }

    #[inline(always)]
    fn bilinear(&self, [u, v]: [u32; 2], level: u32) -> f32 {
        let side_bits = LEVELS - level;
        // Texel centres lie half a texel in.
        let (u, v) = ((u >> level).wrapping_sub(128), (v >> level).wrapping_sub(128));
        let wrap = (1 << side_bits) - 1;
        let index = 1 << (2 * side_bits) | (v >> 8 & wrap) << side_bits | (u >> 8 & wrap);
        let cell = self.0[index as usize % LENGTH];
        let byte = |bits: u32| (bits & 255) as i32 as f32;
        let (across, down) = (byte(u) / 256.0, byte(v) / 256.0);
        let top = byte(cell) + (byte(cell >> 8) - byte(cell)) * across;
        let bottom = byte(cell >> 16) + (byte(cell >> 24) - byte(cell >> 16)) * across;
        top + (bottom - top) * down
    }
}
