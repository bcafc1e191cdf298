//! The one texture that covers everything: overlapping rectangles of all sizes, so it has corners at any distance.

use std::sync::LazyLock;

use rand::{RngExt, SeedableRng};

/// The texture has `2^LEVELS` texels a side, and repeats.
const LEVELS: u32 = 10;
pub const SIDE: usize = 1 << LEVELS;
pub const TEXELS_PER_M: f32 = 140.0;
pub const MEAN_GREY: f32 = 128.0;
/// What lies under a rectangle shows through a little.
const OPACITY: f32 = 0.75;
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
    // The large rectangles cover everything, and the small ones leave most of that showing.
    for (reach, count) in [(128, 120), (64, 110), (32, 330), (16, 1000), (8, 3000), (4, 8000)] {
        for _ in 0..count {
            let [x, y] = [0; 2].map(|_| random.random_range(0..SIDE as i32));
            let [long, short] = [0.5..0.85, 0.25..0.5].map(|range| random.random_range::<f32, _>(range) * reach as f32);
            let (sine, cosine) = random.random_range(0.0..std::f32::consts::PI).sin_cos();
            let colour = random.random_range(10.0..245.0);
            for down in -reach..=reach {
                let row = &mut grey[(y + down) as usize % SIDE * SIDE..][..SIDE];
                for across in -reach..=reach {
                    let u = across as f32 * cosine + down as f32 * sine;
                    let v = down as f32 * cosine - across as f32 * sine;
                    let cover = ((long - u.abs()).min(short - v.abs()) + 0.5).clamp(0.0, 1.0);
                    let texel = &mut row[(x + across) as usize % SIDE];
                    *texel += (colour - *texel) * cover * OPACITY;
                }
            }
        }
    }
    grey
}

impl Texture {
    /// The grey at each `(u, v)`, averaged over about its footprint. All three are in texels.
    ///
    /// Finding the cells, fetching them and blending them are separate loops, so that the first and last vectorise.
    #[inline(always)]
    pub fn sample<const N: usize>(&self, u: &[f32; N], v: &[f32; N], footprint: &[f32; N], grey: &mut [f32]) {
        let count = grey.len().min(N);
        let (mut cells, mut within, mut blend) = ([[0; N]; 2], [[0; N]; 2], [0.0; N]);
        for index in 0..count {
            // A float's exponent is its logarithm, and its mantissa is near enough to the logarithm's fraction.
            let bits = footprint[index].clamp(1.0, (SIDE / 4) as f32).to_bits();
            let level = (bits >> 23) - 127;
            blend[index] = f32::from_bits(bits & 0x7F_FFFF | 0x3F80_0000) - 1.0;
            // Adding 1.5 * 2^15 leaves a fixed-point number with eight fraction bits in the mantissa.
            let (u, v) = ((u[index] + 49_152.0).to_bits(), (v[index] + 49_152.0).to_bits());
            (cells[0][index], within[0][index]) = locate(u, v, level);
            (cells[1][index], within[1][index]) = locate(u, v, level + 1);
        }
        for level in &mut cells {
            level[..count].iter_mut().for_each(|cell| *cell = self.0[*cell as usize % LENGTH]);
        }
        for index in 0..count {
            let fine = bilinear(cells[0][index], within[0][index]);
            grey[index] = fine + (bilinear(cells[1][index], within[1][index]) - fine) * blend[index];
        }
    }
}

/// The index of the cell that holds a fixed-point position, and the position within it as two bytes.
#[inline(always)]
fn locate(u: u32, v: u32, level: u32) -> (u32, u32) {
    let side_bits = LEVELS - level;
    // Texel centres lie half a texel in.
    let (u, v) = ((u >> level).wrapping_sub(128), (v >> level).wrapping_sub(128));
    let wrap = (1 << side_bits) - 1;
    (1 << (2 * side_bits) | (v >> 8 & wrap) << side_bits | (u >> 8 & wrap), u & 255 | v << 8)
}

#[inline(always)]
fn bilinear(cell: u32, within: u32) -> f32 {
    let byte = |bits: u32| (bits & 255) as i32 as f32;
    let (across, down) = (byte(within) / 256.0, byte(within >> 8) / 256.0);
    let top = byte(cell) + (byte(cell >> 8) - byte(cell)) * across;
    let bottom = byte(cell >> 16) + (byte(cell >> 24) - byte(cell >> 16)) * across;
    top + (bottom - top) * down
}
