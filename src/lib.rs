//! Visual odometry for a rig of one to four stereo pairs, on the GPU or the CPU.

mod calibration;
#[doc(hidden)]
pub mod cli;
#[allow(missing_docs)]
mod cuda;
mod error;
mod estimate;
mod estimator;
mod frame_set;
mod frontend;
mod image;
mod io;
#[cfg(feature = "ros")]
#[doc(hidden)]
pub mod node;
mod odometry;
// Some of each of these serves only the node.
#[cfg_attr(not(feature = "ros"), allow(dead_code, unused_imports))]
mod params;
#[cfg_attr(not(feature = "ros"), allow(dead_code, unused_imports))]
mod pipeline;
mod report;
mod rig;
#[allow(missing_docs)]
mod selftest;
mod settings;
mod sim;
#[cfg_attr(not(feature = "ros"), allow(dead_code))]
mod sync;
#[cfg(test)]
mod testing;

pub use cuda::Release;
pub use error::{Error, Result};
pub use estimate::{Condition, Estimate, Motion, PairStatus, State, Track};
pub use frame_set::FrameSet;
pub use image::{Bayer, DeviceImage, Encoding, Image, MAX_IMAGE_SIDE};
/// The linear algebra crate of the public types.
pub use nalgebra;
pub use odometry::{Odometry, Tracked};
pub use rig::{Camera, Distortion, Lens, MAX_CAMERAS, Pair, Region, Rig};
pub use settings::{Backend, OnGpuFault, Settings, TensorMaps};

/// For the project's own benchmarks and compile-fail tests. Nothing here is stable.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::cuda::{Calls, Context, Executor, Fault, Ordering, Plan, Trial};
    pub use crate::selftest::{Course, Neighbour};
}
