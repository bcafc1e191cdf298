//! Decoded images put into pageable, pinned or device memory, as a benchmark or a test offers them.

#![allow(unsafe_code)]

use std::sync::Arc;

use crate::cuda::{self, Context, Stream};
use crate::image::OwnedImage;
use crate::{DeviceImage, FrameSet, Result};

/// Images share allocations of this size, as each allocation is slow.
const SLAB_BYTES: usize = 64 << 20;

/// The kind of memory that holds the images.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Memory {
    /// Ordinary pageable memory, as a ROS message has
    Host,
    /// Page-locked host memory, which the GPU reads directly
    Pinned,
    /// GPU memory, as a hardware decoder has
    Device,
}

/// One image, at an address of its own.
pub enum Placed {
    Pageable(OwnedImage),
    Leased { image: DeviceImage<'static>, _slab: Arc<cuda::Memory> },
}

/// Puts images into one kind of memory.
pub struct Shelf {
    memory: Memory,
    gpu: Option<(Context, Stream)>,
    /// The latest allocation, and the bytes of it that are taken.
    slab: Option<(Arc<cuda::Memory>, usize)>,
}

impl Shelf {
    pub fn new(memory: Memory) -> Result<Self> {
        let open = || Context::current_or_primary().and_then(|context| Ok((context.clone(), Stream::new(&context)?)));
        Ok(Self { memory, gpu: (memory != Memory::Host).then(open).transpose()?, slab: None })
    }

    pub fn place(&mut self, picture: OwnedImage) -> Result<Placed> {
        let Some((context, stream)) = &self.gpu else { return Ok(Placed::Pageable(picture)) };
        picture.view()?;
        let bytes = picture.data.len();
        let allocate = if self.memory == Memory::Pinned { cuda::Memory::pinned } else { cuda::Memory::device };
        let (slab, offset) = match self.slab.take() {
            Some((slab, taken)) if taken + bytes <= slab.bytes() => (slab, taken),
            _ => (Arc::new(allocate(context, bytes.max(SLAB_BYTES))?), 0),
        };
        self.slab = Some((Arc::clone(&slab), (offset + bytes).next_multiple_of(256)));
        let address = slab.address() + offset as u64;
        // SAFETY: this part of the slab is the picture's alone. It is written once, here, and lives as long as the image.
        let image = unsafe {
            stream.copy(picture.data.as_ptr() as u64, address, bytes)?;
            stream.drain()?;
            DeviceImage::new(address, picture.width, picture.height, picture.stride, picture.encoding)?
        };
        Ok(Placed::Leased { image, _slab: slab })
    }
}

impl Placed {
    pub fn insert_into<'a>(&'a self, set: &mut FrameSet<'a>, camera: usize, stamp_ns: i64) -> Result<()> {
        match self {
            Self::Pageable(picture) => set.insert(camera, stamp_ns, picture.view()?),
            Self::Leased { image, .. } => set.insert_device(camera, stamp_ns, *image),
        }
        Ok(())
    }
}
