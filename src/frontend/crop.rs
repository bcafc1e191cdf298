//! The few pixels around a prediction that a search needs if the prediction is good. `kernels/crop.cuh` places them alike.
//!
//! A crop is searched as a small image with a pyramid of its own. All crops of a frame are a twelfth of its pixels at
//! 1280x720, and no more in a larger image.

use super::work::Query;
use crate::image::Luma;

/// On a query's finest level. It holds the window of the level above, and the fine window up to [`REACH_PX`] away.
pub const CROP_SIDE: usize = 24;
/// The crop of a query whose finest level is 1.
pub const MAX_CROP_BYTES: usize = 4 * CROP_SIDE * CROP_SIDE;
/// A match this near its prediction, in pixels of its finest level, is always within the crop.
const REACH_PX: f32 = 2.5;
/// A longer streak blurs pixels from beyond the crop into more than the rim of the window, which has little weight.
const MAX_STREAK_PX: u8 = 8;

/// A square of the full image.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Crop {
    /// It lies on a pixel of the level above the finest, so that the crop's levels are the image's.
    pub origin: [usize; 2],
    pub side: usize,
}

impl Crop {
    /// Around a query's pixel, whatever that is. Near the border it slides inward.
    #[inline(always)]
    pub fn around(query: &Query, image_size: [usize; 2]) -> Self {
        const COARSE_SIDE: usize = CROP_SIDE / 2;
        let coarse = query.finest_level() + 1;
        let per_px = if coarse == 1 { 0.5 } else { 0.25 };
        let first = |axis: usize| {
            let wanted = (query.pixel[axis] + 0.5) * per_px - (COARSE_SIDE as f32 - 1.0) / 2.0;
            (wanted as u32 as usize).min((image_size[axis] >> coarse) - COARSE_SIDE) << coarse
        };
        Self { origin: [first(0), first(1)], side: COARSE_SIDE << coarse }
    }

    /// Writes its luma to the start of `pixels`, without padding, and returns that part.
    #[inline]
    pub fn cut<'a>(&self, luma: &Luma, pixels: &'a mut [u8]) -> &'a [u8] {
        let pixels = &mut pixels[..self.side * self.side];
        match self.side {
            CROP_SIDE => luma.write_rows::<CROP_SIDE>(self.origin, pixels),
            _ => luma.write_rows::<{ 2 * CROP_SIDE }>(self.origin, pixels),
        }
        pixels
    }

    /// Whether a crop has what the query's blur needs.
    pub fn holds_blur_of(query: &Query) -> bool {
        query.image_streak.iter().all(|length| length.unsigned_abs() <= MAX_STREAK_PX << query.finest_level())
    }

    /// Whether a query's crop is sure to show a match at this pixel.
    pub fn reaches(query: &Query, pixel: [f32; 2]) -> bool {
        let reach_px = REACH_PX * (1 << query.finest_level()) as f32;
        (0..2).all(|axis| (pixel[axis] - query.pixel[axis]).abs() < reach_px)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg32;

    use super::*;
    use crate::Image;
    use crate::frontend::work::{Batch, Capture, Layout, PatchId, Shape};
    use crate::frontend::{CpuFrontEnd, FrontEnd, PairSet, Side};
    use crate::image::ImageRef;

    const SIZE: [usize; 2] = [203, 150];

    /// Smooth texture, seen at a scale.
    fn waves(scale: f32) -> Vec<u8> {
        let grey = |at: usize| {
            let (x, y) = ((at % SIZE[0]) as f32 + 0.5, (at / SIZE[0]) as f32 + 0.5);
            let wave = |across: f32, down: f32| ((across * x + down * y) / scale).sin();
            (128.0 + 40.0 * (wave(0.31, 0.07) + wave(-0.11, 0.29) + wave(0.17, -0.2))) as u8
        };
        (0..SIZE[0] * SIZE[1]).map(grey).collect()
    }

    #[test]
    fn a_crop_lies_inside_the_image_wherever_its_query_points() {
        for coordinate in [f32::NAN, f32::NEG_INFINITY, -3.0, 0.0, 77.7, 202.0, 1e9, f32::INFINITY] {
            for level_shift in [i16::MIN, -1, 0, 1] {
                let Crop { origin, side } =
                    Crop::around(&Query { pixel: [coordinate; 2], level_shift, ..Query::default() }, SIZE);
                assert!(origin[0] + side <= SIZE[0] && origin[1] + side <= SIZE[1], "{coordinate}: {origin:?}");
            }
        }
    }

    #[test]
    fn within_its_reach_a_crop_gives_the_match_and_the_fingerprint_of_the_whole_image() {
        const COUNT: u16 = 200;
        let layouts = [Layout::new(SIZE[0], SIZE[1]); 2];
        let shape =
            Shape { pairs: vec![layouts], bank_slots: COUNT.into(), batch_size: COUNT.into(), download_bytes: 1 };
        let (mut frontend, mut random) = (CpuFrontEnd::new(&shape, 1), Pcg32::seed_from_u64(1));
        for (scale, level_shift) in [(1.0, 0), (2.0, -1)] {
            let (reference, searched) = (waves(1.0), waves(scale));
            let [reference, searched] = [&reference, &searched].map(|pixels| {
                [Some(ImageRef::Host(Image::mono8(pixels, SIZE[0], SIZE[1]).unwrap())), None, None, None]
            });
            let query = |slot| {
                let pixel = SIZE.map(|side| random.random_range(11..(side as f32 / scale) as u16 - 11));
                let start =
                    pixel.map(|at| (f32::from(at) + 0.5 + random.random_range(-0.9..0.9) * REACH_PX) * scale - 0.5);
                let (reference, warp) =
                    (Capture { patch: PatchId { bank: 0, slot }, pixel }, [1.0 / scale, 0.0, 0.0, 1.0 / scale]);
                Query { reference, pixel: start, warp, level_shift, ..Query::default() }
            };
            let queries: Vec<Query> = (0..COUNT).map(query).collect();
            let captures = queries.iter().map(|query| query.reference).collect();
            frontend.load(&reference).unwrap();
            frontend.align(PairSet::only(0), Side::Left, &mut [Batch { captures, ..Batch::default() }]).unwrap();

            let mut whole = [Batch { queries, ..Batch::default() }];
            let mut in_crops = whole.clone();
            frontend.align_in_crops(&searched, &mut in_crops, &mut || ()).unwrap();
            frontend.load(&searched).unwrap();
            frontend.align(PairSet::only(0), Side::Left, &mut whole).unwrap();
            assert_eq!(in_crops[0].fingerprint, whole[0].fingerprint);
            for ((query, expected), found) in whole[0].queries.iter().zip(&whole[0].matches).zip(&in_crops[0].matches) {
                assert!(expected.score > 0.99 && Crop::reaches(query, expected.pixel), "{query:?}: {expected:?}");
                let is_same = (0..2).all(|axis| (found.pixel[axis] - expected.pixel[axis]).abs() < 0.002);
                assert!(is_same, "{query:?}: {found:?} against {expected:?}");
            }
        }
    }
}
