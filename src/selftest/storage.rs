//! Decoded images put into pageable, pinned or device memory, as a benchmark or a test offers them.

#![allow(unsafe_code)]

use std::sync::Arc;

use crate::cuda::{Context, Memory, Transfer};
use crate::image::{Frame, ImageRef, OwnedImage};
use crate::{DeviceImage, FrameSet, Result};

/// Images share allocations of this size, as each allocation is slow.
const SLAB_BYTES: usize = 64 << 20;

/// The kind of memory that holds the images.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemoryKind {
    Pageable,
    Pinned,
    Device,
}

/// One image, at an address of its own. Keep it until its last lease has ended.
pub struct StoredImage(Pixels);

/// Private, so that no copy of the device image outlives its slab.
enum Pixels {
    Pageable(OwnedImage),
    Leased { image: DeviceImage<'static>, _slab: Arc<Memory> },
}

/// Puts images into one kind of memory.
pub struct ImageStore {
    kind: MemoryKind,
    gpu: Option<(Context, Transfer)>,
    /// The latest allocation, and the bytes of it that are taken.
    slab: Option<(Arc<Memory>, usize)>,
}

impl ImageStore {
    pub fn new(kind: MemoryKind) -> Result<Self> {
        let open = || Context::current_or_primary().and_then(|context| Ok((context.clone(), Transfer::new(&context)?)));
        Ok(Self { kind, gpu: (kind != MemoryKind::Pageable).then(open).transpose()?, slab: None })
    }

    pub fn insert(&mut self, picture: OwnedImage) -> Result<StoredImage> {
        let Some((context, transfer)) = &mut self.gpu else { return Ok(StoredImage(Pixels::Pageable(picture))) };
        picture.view()?;
        let bytes = picture.data.len();
        let allocate = if self.kind == MemoryKind::Pinned { Memory::pinned } else { Memory::device };
        let (slab, offset) = match self.slab.take() {
            Some((slab, taken)) if taken + bytes <= slab.bytes() => (slab, taken),
            _ => (Arc::new(allocate(context, bytes.max(SLAB_BYTES))?), 0),
        };
        self.slab = Some((Arc::clone(&slab), (offset + bytes).next_multiple_of(256)));
        let address = slab.address() + offset as u64;
        // SAFETY: this part of the slab is the picture's alone. It is written once, here, and lives as long as the image.
        let image = unsafe {
            transfer.upload(&picture.data, &slab, offset)?;
            DeviceImage::new(address, picture.width, picture.height, picture.stride, picture.encoding)?
        };
        Ok(StoredImage(Pixels::Leased { image, _slab: slab }))
    }
}

impl StoredImage {
    pub fn view(&self) -> Result<ImageRef<'_>> {
        match &self.0 {
            Pixels::Pageable(picture) => picture.view().map(ImageRef::Host),
            Pixels::Leased { image, .. } => Ok(ImageRef::Device(*image)),
        }
    }

    pub fn insert_into<'a>(&'a self, set: &mut FrameSet<'a>, camera: usize, stamp_ns: i64) -> Result<()> {
        set.put(Frame { camera, stamp_ns, source: self.view()?, is_video: false });
        Ok(())
    }
}
