//! Images that are already on the GPU, lent by their owner.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;

use super::{Encoding, bytes_spanned};
use crate::{Error, Region, Result};

/// A pitched image in CUDA memory, on lease from its owner.
///
/// The lease starts with the event of [`ready_after`](Self::ready_after) and ends with the [`Release`](crate::Release)
/// that [`Tracked::finish`](crate::Tracked::finish) returns. Create the [`Odometry`](crate::Odometry) while the context
/// that owns the memory is current. After a GPU fault the lease has no end, as a GPU that hung may still read the image.
#[derive(Debug, Clone, Copy)]
pub struct DeviceImage<'a> {
    // Private even to the crate: a kernel trusts them, as only unsafe code can have set them.
    address: u64,
    width: usize,
    height: usize,
    pitch: usize,
    encoding: Encoding,
    /// A `CUevent`, or zero.
    ready: usize,
    lease: PhantomData<&'a ()>,
}

impl DeviceImage<'_> {
    /// An image whose first pixel is at `address` and whose rows start `pitch` bytes apart.
    /// Mono8, NV12, UYVY, YUYV and the RGB encodings are taken.
    ///
    /// # Safety
    ///
    /// The rows must lie in device memory or in mapped pinned memory. That memory must stay allocated, and be written
    /// by nothing after the ready event, until the lease ends.
    pub unsafe fn new(address: u64, width: usize, height: usize, pitch: usize, encoding: Encoding) -> Result<Self> {
        let bytes = bytes_spanned(width, height, pitch, encoding.pixel_bytes())?;
        if address == 0 || address.checked_add(bytes as u64).is_none() {
            return Err(Error::Image(format!("a device image of {bytes} bytes cannot start at address {address:#x}")));
        }
        if encoding.luma_weights().is_none() {
            return Err(Error::Image(format!(
                "{encoding:?} is not read on the GPU: convert it to Mono8, or pass a host image"
            )));
        }
        Ok(Self { address, width, height, pitch, encoding, ready: 0, lease: PhantomData })
    }

    /// Makes the tracker wait, on the GPU, for a `CUevent` or `cudaEvent_t` before it reads the image.
    ///
    /// # Safety
    ///
    /// The event must have been recorded after the image's last write, and must live until the lease ends.
    pub unsafe fn ready_after(self, event: *mut c_void) -> Self {
        Self { ready: event as usize, ..self }
    }

    /// One camera's part of a composite frame.
    pub fn rectangle(self, region: Region) -> Result<Self> {
        let Region { x, y, width, height } = region;
        if width == 0 || height == 0 || x.saturating_add(width) > self.width || y.saturating_add(height) > self.height {
            return Err(Error::Image(format!(
                "{region:?} does not lie within the {}x{} frame",
                self.width, self.height
            )));
        }
        let address = self.address + (y * self.pitch + x * self.encoding.pixel_bytes()) as u64;
        Ok(Self { address, width, height, ..self })
    }

    /// In pixels.
    pub fn width(&self) -> usize {
        self.width
    }

    /// In pixels.
    pub fn height(&self) -> usize {
        self.height
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    pub(crate) fn pitch(&self) -> usize {
        self.pitch
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub(crate) fn ready(&self) -> Option<*mut c_void> {
        (self.ready != 0).then_some(self.ready as *mut c_void)
    }

    /// From the first pixel to the last.
    pub(crate) fn bytes(&self) -> usize {
        self.pitch * (self.height - 1) + self.width * self.encoding.pixel_bytes()
    }
}

impl Encoding {
    /// The share of each of a pixel's first three bytes in its luma, in 256ths, where that is all it takes.
    pub(crate) fn luma_weights(self) -> Option<[u32; 3]> {
        match self {
            Self::Mono8 | Self::Nv12 | Self::Yuyv => Some([256, 0, 0]),
            Self::Uyvy => Some([0, 256, 0]),
            Self::Rgb8 | Self::Rgba8 => Some([77, 150, 29]),
            Self::Bgr8 | Self::Bgra8 => Some([29, 150, 77]),
            Self::Mono16 { .. } | Self::Bayer8(_) | Self::Bayer16 { .. } => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rectangle_starts_at_its_own_pixel_and_must_fit() {
        // SAFETY: the image is never read.
        let frame = unsafe { DeviceImage::new(0x1000, 12_288, 720, 49_664, Encoding::Rgba8) }.unwrap();
        let region = Region { x: 11_008, y: 2, width: 1280, height: 700 };
        assert_eq!(frame.rectangle(region).unwrap().address, 0x1000 + 2 * 49_664 + 4 * 11_008);
        assert!(frame.rectangle(Region { x: 11_009, ..region }).is_err());
        assert!(frame.rectangle(Region { y: usize::MAX, ..region }).is_err());
    }
}
