//! The end of a lease on device images.

use std::ffi::c_void;

use super::driver::Event;
use crate::Result;

/// Says when the [`DeviceImage`](crate::DeviceImage)s of a frame set may be written or freed again.
///
/// It may be sent to the thread that owns the images, and may outlive the tracker. A tracker records one
/// event again for each set, so a release that is kept past later sets waits for those too.
#[derive(Clone, Default)]
pub struct Release(Option<Event>);

impl Release {
    pub(super) fn at(event: Event) -> Self {
        Self(Some(event))
    }

    /// Makes the stream's later work wait for it.
    #[cfg(feature = "recording")]
    pub(super) fn precede(&self, stream: &super::driver::Stream) -> Result<(), super::Fault> {
        self.0.iter().try_for_each(|event| stream.wait_for(event))
    }

    /// The `CUevent` to make the writing stream wait for. It is already recorded, and lives as long as this value.
    /// `None` if the set had no device images.
    pub fn event(&self) -> Option<*mut c_void> {
        self.0.as_ref().map(Event::raw)
    }

    /// Blocks until the images are free.
    pub fn wait(&self) -> Result<()> {
        Ok(self
            .0
            .as_ref()
            .map_or(Ok(()), Event::wait)
            .map_err(|fault| fault.during("GPU fault at stage \"release\""))?)
    }
}

impl std::fmt::Debug for Release {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Release").field(&self.event()).finish()
    }
}
