//! The image work: pyramids, corners, patch alignment and descriptors. The CPU and the GPU give the same bits.

mod cpu;
mod crop;
mod fingerprint;
pub mod gpu;
mod opener;
mod pair_set;
pub mod work;

pub use cpu::CpuFrontEnd;
#[cfg(feature = "cli")]
pub use cpu::Pyramid;
pub use crop::Crop;
pub use gpu::GpuFrontEnd;
pub use opener::Opener;
pub use pair_set::PairSet;
use work::{Batch, MAX_PAIRS};

use crate::image::{DeviceRows, ImageRef};
use crate::{Backend, Release, Result};

/// One of a pair's two images. A depth camera's depth image takes the place of the right one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// For each pair, the image of one side, if there is one.
pub type Images<'a> = [Option<ImageRef<'a>>; MAX_PAIRS];

/// Other work for the host, which a front end calls if it has to wait for a GPU.
pub type Meanwhile<'a> = &'a mut dyn FnMut();

/// A backend for the image work. Images have their cameras' sizes, and batches fit the [`Shape`](work::Shape).
///
/// An error from any method but `accepts` is a fault: the front end is not used again.
pub trait FrontEnd: Send {
    fn backend(&self) -> Backend;

    /// Refuses a device image that it could not read.
    fn accepts(&self, rows: &DeviceRows) -> Result<()>;

    /// Replaces `bytes` by the rows of a mask or a depth image that it has accepted, without padding.
    fn download(&mut self, rows: &DeviceRows, bytes: &mut Vec<u8>) -> Result<()>;

    /// Starts to build the pyramids of left images. Host images are not read after it returns.
    fn load(&mut self, lefts: &Images) -> Result<()>;

    /// Finds the corners of the left images of `pairs`, and loads right images meanwhile.
    fn detect(&mut self, pairs: PairSet, rights: &Images, batches: &mut [Batch]) -> Result<()>;

    /// Keeps the captures of `pairs`, then answers their queries in the image last loaded on that side.
    fn align(&mut self, pairs: PairSet, side: Side, batches: &mut [Batch]) -> Result<()>;

    /// Says that [`align_in_crops`](Self::align_in_crops) will follow as soon as the queries are made.
    fn expect_crops(&mut self, _lefts: &Images) {}

    /// Answers the queries of the pairs that have an image here, each within its [`Crop`]. Nothing is loaded or captured.
    fn align_in_crops(&mut self, lefts: &Images, batches: &mut [Batch], meanwhile: Meanwhile) -> Result<()>;

    /// Describes the footprints of `pairs` in their left images.
    fn describe(&mut self, pairs: PairSet, batches: &mut [Batch]) -> Result<()>;

    /// Ends the leases of the device images loaded so far.
    fn release(&mut self) -> Result<Release>;
}
