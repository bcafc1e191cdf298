//! The image work: pyramids, corners and patch alignment. The CPU and the GPU give the same bits.

mod cpu;
mod crew;
pub mod work;

pub use cpu::CpuFrontEnd;
use work::{Batch, MAX_PAIRS, Shape};

use crate::frame_set::Source;
use crate::{Backend, Error, Result, Settings};

/// One of a pair's cameras.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// For each pair, the image of one side, if there is one.
pub type Images<'a> = [Option<Source<'a>>; MAX_PAIRS];

/// A backend for the image work. Images have their cameras' sizes, and batches fit the [`Shape`].
///
/// An error from any method but `accepts` and `sibling` is a fault: the front end is not used again.
pub trait FrontEnd: Send {
    fn backend(&self) -> Backend;

    /// Another front end on the same device.
    fn sibling(&self, shape: &Shape, settings: &Settings) -> Result<Box<dyn FrontEnd>>;

    /// Refuses an image that it could not read.
    fn accepts(&self, source: &Source) -> Result<()>;

    /// Starts to build the pyramids of left images. Host images are not read after it returns.
    fn load(&mut self, lefts: &Images) -> Result<()>;

    /// Finds the corners of the left images of the active pairs, and loads right images meanwhile.
    fn survey(&mut self, rights: &Images, batches: &mut [Batch]) -> Result<()>;

    /// Keeps each active pair's captures, then answers its queries in the image last loaded on that side.
    fn align(&mut self, side: Side, batches: &mut [Batch]) -> Result<()>;

    /// Ends the leases of the device images loaded so far.
    fn release(&mut self) -> Result<Release>;
}

/// Opens the backend that the settings ask for.
pub fn open(shape: &Shape, settings: &Settings) -> Result<Box<dyn FrontEnd>> {
    if settings.backend == Backend::Gpu {
        return Err(Error::Gpu("this build has no GPU front end".into()));
    }
    Ok(Box::new(CpuFrontEnd::new(shape, settings.threads)))
}

/// The end of a lease on device images.
#[derive(Default)]
pub struct Release;

impl Release {
    /// Blocks until the images are free.
    pub fn wait(&self) -> Result<()> {
        Ok(())
    }
}
