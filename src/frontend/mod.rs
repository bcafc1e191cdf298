//! The image work: pyramids, corners and patch alignment. The CPU and the GPU give the same bits.

mod cpu;
mod crew;
pub mod gpu;
pub mod work;
#[cfg(feature = "internals")]
#[allow(missing_docs)]
mod workload;

pub use cpu::{CpuFrontEnd, Pyramid};
pub use gpu::GpuFrontEnd;
use work::{Batch, MAX_PAIRS, Shape};
#[cfg(feature = "internals")]
pub use workload::CpuStages;

use crate::cuda::{Context, Fault};
use crate::frame_set::Source;
use crate::{Backend, Release, Result, Settings};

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
/// An error from any method but `accepts` is a fault: the front end is not used again.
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
    let on_gpu = || {
        let context = Context::current_or_primary()?;
        let frontend = GpuFrontEnd::new(&context, shape, settings)?;
        tracing::info!("tracking on the GPU: {}", context.describe()?);
        Ok::<_, Fault>(Box::new(frontend))
    };
    if settings.backend != Backend::Cpu {
        match on_gpu() {
            Ok(frontend) => return Ok(frontend),
            Err(fault) if settings.backend == Backend::Gpu => {
                return Err(fault.during("the GPU cannot be used").into());
            }
            Err(fault) => tracing::warn!("tracking on the CPU, as the GPU cannot be used: {fault}"),
        }
    }
    Ok(Box::new(CpuFrontEnd::new(shape, settings.threads)))
}
