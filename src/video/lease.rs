//! A pooled surface as an image for the tracker.

#![allow(unsafe_code)]

use crate::cuda::{Lease, Surface};
use crate::{DeviceImage, Encoding, Result};

/// Begins a lease, which [`Surface::end_lease`] ends.
pub fn lend(surface: &Surface) -> Result<DeviceImage<'_>> {
    let (Lease { address, pitch, ready }, [width, height]) = (surface.lend(), surface.size());
    // SAFETY: the event follows the surface's write. A surface that is lent is neither written nor freed under a reader.
    unsafe { Ok(DeviceImage::new(address, width, height, pitch, Encoding::Mono8)?.ready_after(ready)) }
}
