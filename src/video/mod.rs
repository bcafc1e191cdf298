//! H.264 and H.265, one picture a packet, decoded to luma: `docs/inputs.md#video`.
//!
//! A [`Stream`] reads the headers, and lets through only pictures whose references have all come. A [`Decoder`] hands
//! those to NVDEC or to a decoder on the CPU. The standards fix every bit of the result, so both give the same luma.

mod cadence;
mod cpu;
mod decoder;
mod h264;
mod h265;
mod headers;
mod lease;
#[cfg(feature = "cli")]
pub mod samples;
mod stream;
#[cfg(all(test, feature = "cli"))]
mod tests;

pub use decoder::{Decoded, Decoder};
pub use lease::lend;
pub use stream::Stream;

/// Why a packet gives no picture. Nor will any that follows it, up to the next keyframe, unless it was `Repeated`.
#[derive(Debug, Clone, PartialEq)]
pub enum Loss {
    /// The stream has had no keyframe since it began, or since its stamps went back.
    Start,
    /// A packet that it may refer to has not come.
    Missing,
    /// One may not have, going by the stamps.
    Gap,
    Damaged,
    /// It is the packet before, again.
    Repeated,
    /// A packet was given up, to catch up.
    Shed,
    /// The pictures that it refers to went with the GPU.
    GpuFault,
    /// The stream is of a kind that is not decoded. This says which, and the fix.
    Refused(String),
}

/// Takes a panic in another crate's code for a damaged packet. Whatever `work` has touched must then be restarted.
fn unless_it_panics<T>(work: impl FnOnce() -> Result<T, Loss>) -> Result<T, Loss> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or(Err(Loss::Damaged))
}
