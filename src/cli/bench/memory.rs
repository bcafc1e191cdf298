//! Where the images wait, and what the tracker adds to the GPU's memory.

use anyhow::Result;

use crate::Image;
use crate::io::picture::Picture;

/// The kind of memory that holds the images.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Memory {
    /// Ordinary pageable memory, as a ROS message has
    Host,
}

/// One decoded image, at an address of its own.
pub struct Placed(Picture);

impl Placed {
    pub fn new(picture: Picture, memory: Memory) -> Result<Self> {
        match memory {
            Memory::Host => Ok(Self(picture)),
        }
    }

    pub fn view(&self) -> crate::Result<Image<'_>> {
        self.0.view()
    }
}

/// The GPU memory in use, in MiB, or zero if the tracker runs on the CPU.
pub fn gpu_used_mib(_backend: crate::Backend) -> Result<f64> {
    Ok(0.0)
}
