//! Which 256 levels of a 16-bit image become its luma.
//!
//! Each image has its own window. Matching allows for a change of gain and offset, so two need not agree.

use super::Image;

/// The grid of pixels that stands for an image.
const SAMPLE_ROWS: usize = 32;
const SAMPLE_COLUMNS: usize = 64;
const SAMPLES: usize = SAMPLE_ROWS * SAMPLE_COLUMNS;
/// This share of the pixels at either end may be hot, dead or a lamp, and has no say in the window.
const TAIL_PERCENT: usize = 1;
/// So many more have none if they lie far from the rest, as a border or a hot object does in a thermal image.
const BULK_TAIL_PERCENT: usize = 10;
/// The rest is a picture, and not a plain wall, once it spans this many deviations of its noise. Noise alone spans 2.6.
const MIN_BULK_DEVIATIONS: f32 = 8.0;
/// An image that would span fewer grey levels at its depth is stretched.
const MIN_LEVELS: u16 = 64;
/// A stretched image spans at most this many, which leaves room for its tails.
const MAX_LEVELS: u16 = 224;
/// Noise is not stretched beyond this deviation in grey levels, or a plain wall would seem full of corners.
const MAX_NOISE_LEVELS: f32 = 2.0;
/// The lower quartile of `|a - 2 b + c|` for Gaussian noise of deviation one: 0.319 sqrt(6).
const CURVATURE_QUARTILE: f32 = 0.78;

/// `luma = (value - black) >> shift`, clamped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Window {
    black: u16,
    shift: u32,
}

impl Window {
    /// The top eight of the 8, 10, 12, 14 or 16 bits in use, or a narrower window around a thermal camera's values.
    ///
    /// Pixels of one colour are `period` apart.
    pub fn of(image: &Image, big_endian: bool, period: usize) -> Self {
        let decode = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let value = |x: usize, y: usize| decode(image.row(y).as_chunks().0[x.min(image.width() - 1)]);
        let mut values = [0; SAMPLES];
        // What rectification leaves empty is zero.
        let grid = || sample_grid(image.width(), image.height()).filter(|&[x, y]| value(x, y) > 0);
        let count = values.iter_mut().zip(grid()).map(|(to, [x, y])| *to = value(x, y)).count();
        let values = &mut values[..count.max(1)];
        let ([mut low, mut high], [bulk_low, bulk_high]) =
            (without_tails(values, u16::cmp), between_tails(values, BULK_TAIL_PERCENT, u16::cmp));

        let of_depth = Self { black: 0, shift: (16 - high.leading_zeros()).max(8).next_multiple_of(2) - 8 };
        let bulk = bulk_high - bulk_low;
        if (high - low) >> of_depth.shift >= MIN_LEVELS && bulk >> of_depth.shift >= MIN_LEVELS / 4 {
            return of_depth;
        }
        for (curvature, [x, y]) in values.iter_mut().zip(grid()) {
            let [left, middle, right] = [x.saturating_sub(period), x, x + period].map(|x| u32::from(value(x, y)));
            *curvature = (left + right).abs_diff(2 * middle).try_into().unwrap_or(u16::MAX);
        }
        let noise = f32::from(*values.select_nth_unstable(count / 4).1) / CURVATURE_QUARTILE;
        if f32::from(bulk) > MIN_BULK_DEVIATIONS * noise {
            (low, high) = (low.max(bulk_low.saturating_sub(bulk / 2)), high.min(bulk_high.saturating_add(bulk / 2)));
        }
        let fits =
            |&shift: &u32| (high - low) >> shift <= MAX_LEVELS && noise <= MAX_NOISE_LEVELS * (1 << shift) as f32;
        let centred = |shift: u32| Self { black: low.midpoint(high).saturating_sub(128 << shift), shift };
        (0..of_depth.shift).find(fits).map_or(of_depth, centred)
    }

    #[inline(always)]
    pub fn luma(self, value: u16) -> u8 {
        (value.saturating_sub(self.black) >> self.shift).min(255) as u8
    }
}

/// Pixels all over an image. Each row starts at another column, so that no column and no colour of a mosaic prevails.
pub(super) fn sample_grid(width: usize, height: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..SAMPLE_ROWS).flat_map(move |row| {
        let y = (2 * row + 1) * height / (2 * SAMPLE_ROWS);
        let pixel =
            move |column: usize| [(column * SAMPLE_ROWS + row) * width / SAMPLES, (y + column % 2).min(height - 1)];
        (0..SAMPLE_COLUMNS).map(pixel)
    })
}

/// The least and the greatest of some values, outliers apart. There must be a value.
pub(super) fn without_tails<T: Copy>(values: &mut [T], order: impl Fn(&T, &T) -> std::cmp::Ordering) -> [T; 2] {
    between_tails(values, TAIL_PERCENT, order)
}

fn between_tails<T: Copy>(values: &mut [T], percent: usize, order: impl Fn(&T, &T) -> std::cmp::Ordering) -> [T; 2] {
    let tail = values.len() * percent / 100;
    [tail, values.len() - 1 - tail].map(|rank| *values.select_nth_unstable_by(rank, &order).1)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;
    use crate::Encoding;

    const WIDTH: usize = 320;
    const HEIGHT: usize = 200;

    /// Smooth waves from `low` to `low + span`.
    fn scene(low: u16, span: u16) -> Vec<u16> {
        let wave = |at: usize| ((at % WIDTH) as f64 / 23.0).sin() * ((at / WIDTH) as f64 / 17.0).cos();
        (0..WIDTH * HEIGHT).map(|at| low + (f64::from(span) * (0.5 + 0.5 * wave(at))) as u16).collect()
    }

    fn window(values: &[u16]) -> Window {
        let bytes: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let encoding = Encoding::Mono16 { big_endian: false };
        Window::of(&Image::new(&bytes, WIDTH, HEIGHT, 2 * WIDTH, encoding).unwrap(), false, 1)
    }

    #[test]
    fn a_range_of_any_width_and_offset_keeps_its_contrast_unclipped() {
        for (low, span) in
            [(7800, 256), (30_000, 100), (16_300, 200), (2000, 500), (60_000, 5000), (0, 4095), (300, 90)]
        {
            let values = scene(low, span);
            let window = window(&values);
            let [darkest, brightest] = [low, low + span].map(|value| window.luma(value));
            assert!(brightest - darkest >= 64, "{span} above {low}: {darkest} to {brightest}");
            let clipped = values.iter().filter(|&&value| [0, 255].contains(&window.luma(value))).count();
            assert!(clipped < values.len() / 50, "{span} above {low}");
        }
    }

    #[test]
    fn hot_and_dead_pixels_and_a_row_of_telemetry_leave_the_gain() {
        for (low, span) in [(0, 1000), (100, 3900), (7800, 180)] {
            let mut values = scene(low, span);
            let clean = window(&values);
            for (index, [x, y]) in sample_grid(WIDTH, HEIGHT).step_by(200).enumerate() {
                values[y * WIDTH + x] = [u16::MAX, 0][index % 2];
            }
            values[..WIDTH].fill(u16::MAX);
            values.iter_mut().skip(75).step_by(WIDTH).for_each(|value| *value = u16::MAX);
            let spoilt = window(&values);
            assert!(spoilt.shift == clean.shift && spoilt.black.abs_diff(clean.black) <= 2, "{clean:?} {spoilt:?}");
        }
    }

    #[test]
    fn a_border_or_a_hot_object_of_any_size_leaves_a_narrow_range_its_contrast() {
        for (level, most_percent) in [(0, 60), (300, 9), (9000, 9), (u16::MAX, 9)] {
            for percent in 0..=most_percent {
                let mut values = scene(7800, 200);
                values.chunks_mut(WIDTH).for_each(|row| row[..WIDTH * percent / 100].fill(level));
                let window = window(&values);
                assert!(window.luma(8000) - window.luma(7800) >= 64, "{percent}% at {level}: {window:?}");
            }
        }
    }

    #[test]
    fn a_lit_patch_in_the_dark_is_not_given_up_for_the_noise_around_it() {
        let (mut random, mut values) = (Pcg64::seed_from_u64(1), scene(1000, 3000));
        values[WIDTH * HEIGHT / 15..].fill_with(|| random.random_range(60..70));
        assert_eq!(window(&values), Window { black: 0, shift: 4 });
    }

    #[test]
    fn the_noise_of_a_plain_wall_is_not_stretched() {
        let mut random = Pcg64::seed_from_u64(1);
        let values: Vec<u16> = (0..WIDTH * HEIGHT).map(|_| random.random_range(30_000..30_400)).collect();
        let window = window(&values);
        assert!(window.luma(30_400) - window.luma(30_000) <= 8, "{window:?}");
    }
}
