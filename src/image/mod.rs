//! Borrowed, owned and device images, their conversion to 8-bit luma, depth images, masks, and frame sets.

mod depth;
mod device;
mod frame_set;
mod luma;
mod owned;
mod rows;
#[cfg(any(test, feature = "recording"))]
pub(crate) mod samples;
mod window;

pub use depth::{DepthEncoding, DepthImage};
pub(crate) use device::DeviceRows;
pub use device::{DeviceDepthImage, DeviceImage};
pub use frame_set::FrameSet;
pub(crate) use frame_set::{DepthFrame, Frame, ImageRef, MaskFrame};
pub(crate) use luma::Luma;
#[cfg(any(test, feature = "recording"))]
pub(crate) use owned::Shot;
#[cfg(test)]
pub(crate) use owned::frame_set;
#[cfg(feature = "cli")]
pub(crate) use owned::restamped_frame_set;
pub(crate) use owned::{OwnedImage, Pixels};
pub(crate) use rows::{HostRows, Rows};

use crate::{Error, Result};

/// The longest image side that is accepted, in pixels.
pub const MAX_IMAGE_SIDE: usize = 16_384;

/// A rectangle of pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Region {
    /// The first column.
    pub x: usize,
    /// The first row.
    pub y: usize,
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
}

/// The colours of a Bayer mosaic's first four pixels, row by row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Bayer {
    Rggb,
    Bggr,
    Gbrg,
    Grbg,
}

/// How an image's bytes stand for its pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// One byte of grey.
    Mono8,
    /// Two bytes of grey, of which any range may be in use.
    Mono16 {
        /// The high byte comes first.
        big_endian: bool,
    },
    /// Red, green, blue.
    Rgb8,
    /// Blue, green, red.
    Bgr8,
    /// Red, green, blue, alpha.
    Rgba8,
    /// Blue, green, red, alpha.
    Bgra8,
    /// 4:2:2, chroma first.
    Uyvy,
    /// 4:2:2, luma first.
    Yuyv,
    /// A luma plane, then a chroma plane, which is not read. It serves NV21 and NV24 too.
    Nv12,
    /// A colour mosaic of one byte a pixel.
    Bayer8(Bayer),
    /// A colour mosaic of two bytes a pixel.
    Bayer16 {
        /// The order of the colours.
        pattern: Bayer,
        /// The high byte comes first.
        big_endian: bool,
    },
}

impl Encoding {
    /// Bytes per pixel along a row of the first plane.
    #[inline]
    pub fn pixel_bytes(self) -> usize {
        match self {
            Self::Mono8 | Self::Nv12 | Self::Bayer8(_) => 1,
            Self::Mono16 { .. } | Self::Uyvy | Self::Yuyv | Self::Bayer16 { .. } => 2,
            Self::Rgb8 | Self::Bgr8 => 3,
            Self::Rgba8 | Self::Bgra8 => 4,
        }
    }
}

/// An image in host memory, borrowed from its owner.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    data: &'a [u8],
    width: usize,
    height: usize,
    stride: usize,
    encoding: Encoding,
}

impl<'a> Image<'a> {
    /// An image whose rows start `stride` bytes apart. Fails if `data` is too short for it.
    pub fn new(data: &'a [u8], width: usize, height: usize, stride: usize, encoding: Encoding) -> Result<Self> {
        check_shape(data, width, height, stride, encoding.pixel_bytes())?;
        Ok(Self { data, width, height, stride, encoding })
    }

    /// A grey image with no padding.
    pub fn mono8(data: &'a [u8], width: usize, height: usize) -> Result<Self> {
        Self::new(data, width, height, width, Encoding::Mono8)
    }

    /// In pixels.
    pub fn width(&self) -> usize {
        self.width
    }

    /// In pixels.
    pub fn height(&self) -> usize {
        self.height
    }

    /// `bytes` of whole rows from row `y` on, if they are luma already and `pitch` apart with no padding.
    pub(crate) fn packed_luma(&self, y: usize, bytes: usize, pitch: usize) -> Option<&'a [u8]> {
        let is_packed =
            matches!(self.encoding, Encoding::Mono8 | Encoding::Nv12) && [self.width, self.stride] == [pitch; 2];
        is_packed.then(|| &self.data[y * pitch..][..bytes])
    }

    #[inline]
    fn rows(&self) -> HostRows<'a> {
        let row_bytes = self.width * self.encoding.pixel_bytes();
        HostRows { data: self.data, stride: self.stride, row_bytes, count: self.height }
    }

    /// The bytes of row `y`, without padding.
    #[inline]
    pub(crate) fn row(&self, y: usize) -> &'a [u8] {
        self.rows().row(y)
    }
}

impl std::fmt::Debug for Image<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Image({}x{}, {:?})", self.width, self.height, self.encoding)
    }
}

/// The bytes from an image's first pixel to its last, or why no image has this shape.
fn bytes_spanned(width: usize, height: usize, stride: usize, pixel_bytes: usize) -> Result<usize> {
    if !(1..=MAX_IMAGE_SIDE).contains(&width) || !(1..=MAX_IMAGE_SIDE).contains(&height) {
        return Err(Error::Image(format!("the image is {width}x{height}: each side must be 1 to {MAX_IMAGE_SIDE}")));
    }
    let row_bytes = width * pixel_bytes;
    if stride < row_bytes {
        return Err(Error::Image(format!("the stride is {stride} bytes, but a row of {width} pixels has {row_bytes}")));
    }
    Ok(stride.saturating_mul(height - 1).saturating_add(row_bytes))
}

/// Refuses bytes that are no image of this shape.
fn check_shape(data: &[u8], width: usize, height: usize, stride: usize, pixel_bytes: usize) -> Result<()> {
    let (found, needed) = (data.len(), bytes_spanned(width, height, stride, pixel_bytes)?);
    if found < needed {
        return Err(Error::Image(format!(
            "the image has {found} bytes, but {width}x{height} pixels with a stride of {stride} need {needed}"
        )));
    }
    Ok(())
}
