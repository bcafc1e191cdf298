//! Images of numbers that the tracker does not read, such as 16-bit colour and floats, as 16-bit grey.

use super::luma::RGB_WEIGHTS;
use super::window::{sample_grid, without_tails};
use super::{Encoding, OwnedImage, check_shape};
use crate::Result;

/// The values that 16 bits hold.
const FULL_SCALE: f64 = 65_536.0;
/// Values that span less than this share of their size would keep under eight bits if they were only scaled.
const MIN_SPAN_SHARE: f64 = 1.0 / 64.0;

/// The type of one channel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Number {
    I8,
    U16,
    I16,
    I32,
    F32,
    F64,
}

/// Which channel is red. Green is the second, and a fourth is not read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Rgb,
    Bgr,
}

/// How the bytes of a pixel stand for one grey channel, or for three or four of colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Samples {
    pub number: Number,
    pub channels: usize,
    pub order: Order,
    pub big_endian: bool,
}

impl Samples {
    pub fn is_signed(self) -> bool {
        self.number != Number::U16
    }

    /// The grey of an image whose rows start `stride` bytes apart. What is not a number becomes black.
    pub fn to_mono16(self, data: &[u8], size: [usize; 2], stride: usize) -> Result<OwnedImage> {
        match self.number {
            Number::I8 => self.convert(data, size, stride, |bytes| i8::from_le_bytes(bytes).into()),
            Number::U16 => self.convert(data, size, stride, |bytes| u16::from_le_bytes(bytes).into()),
            Number::I16 => self.convert(data, size, stride, |bytes| i16::from_le_bytes(bytes).into()),
            Number::I32 => self.convert(data, size, stride, |bytes| i32::from_le_bytes(bytes).into()),
            Number::F32 => self.convert(data, size, stride, |bytes| f32::from_le_bytes(bytes).into()),
            Number::F64 => self.convert(data, size, stride, f64::from_le_bytes),
        }
    }

    fn convert<const BYTES: usize>(
        self,
        data: &[u8],
        [width, height]: [usize; 2],
        stride: usize,
        from_little_endian: impl Fn([u8; BYTES]) -> f64,
    ) -> Result<OwnedImage> {
        let pixel_bytes = BYTES * self.channels;
        check_shape(data, width, height, stride, pixel_bytes)?;
        let value = |mut bytes: [u8; BYTES]| {
            if self.big_endian {
                bytes.reverse();
            }
            from_little_endian(bytes)
        };
        let [red, green, blue] = RGB_WEIGHTS.map(|weight| f64::from(weight) / 256.0);
        let [first, third] = if self.order == Order::Rgb { [red, blue] } else { [blue, red] };
        let grey = |pixel: &[u8]| match *pixel.as_chunks().0 {
            [a, b, c, ..] => first * value(a) + green * value(b) + third * value(c),
            [only, ..] => value(only),
            [] => f64::NAN,
        };
        let row = |y: usize| &data[y * stride..][..width * pixel_bytes];
        let sampled = sample_grid(width, height).map(|[x, y]| grey(&row(y)[x * pixel_bytes..][..pixel_bytes]));
        let (black, gain) = if self.is_signed() { black_and_gain(sampled) } else { (0.0, 1.0) };

        let mut mono16 = vec![0; 2 * width * height];
        for (y, converted) in mono16.chunks_mut(2 * width).enumerate() {
            for (to, pixel) in converted.as_chunks_mut().0.iter_mut().zip(row(y).chunks_exact(pixel_bytes)) {
                *to = (((grey(pixel) - black) * gain + 0.5) as u16).to_le_bytes();
            }
        }
        Ok(OwnedImage::packed(mono16, [width, height], Encoding::Mono16 { big_endian: false }))
    }
}

/// `(value - black) * gain` fills 15 or 16 bits. From a black of zero the gain is a power of four, so that 0 to 1 and
/// 0 to 255 keep their levels.
fn black_and_gain(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let mut values: Vec<_> = values.filter(|value| value.is_finite()).collect();
    let [low, high] = if values.is_empty() { [0.0; 2] } else { without_tails(&mut values, f64::total_cmp) };
    let span = high - low;
    if span > 0.0 && (low < 0.0 || span < MIN_SPAN_SHARE * high) {
        // A quarter of the span is left for each tail.
        return (low - span / 4.0, FULL_SCALE / (1.5 * span));
    }
    (0.0, if high > 0.0 { (2.0 * ((FULL_SCALE / high).log2() / 2.0).floor()).exp2() } else { 1.0 })
}
