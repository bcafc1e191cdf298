//! Visual odometry for a rig of one to four stereo pairs or depth cameras, on the GPU or the CPU.
//!
//! Describe the cameras as a [`Rig`], make an [`Odometry`], and give it a [`FrameSet`] for each instant.
//! Or read the rig with [`Rig::from_files`], and let a [`Pipeline`] form the sets from one [`Input`] at a time, as the
//! ROS node does. With the feature `recording`, a `Player` gives it those of a bag. A [`Mapper`] closes loops, and
//! finds the rig in a saved map. `docs/library.md` is the guide.
//!
//! ```
//! use rigodom::nalgebra::Isometry3;
//! use rigodom::{Camera, Distortion, FrameSet, Image, Lens, Odometry, Rig, Settings, State};
//!
//! // Two cameras 12 cm apart. The base is the left one's optical frame.
//! let lens = Lens::new([300.0, 300.0], [159.5, 119.5], Distortion::None)?;
//! let camera = |name, x| Camera::new(name, lens.clone(), [320, 240], Isometry3::translation(x, 0.0, 0.0));
//! let rig = Rig::from_consecutive_pairs(vec![camera("left", 0.0), camera("right", 0.12)])?;
//! let mut odometry = Odometry::new(rig, &Settings::default())?;
//!
//! // They slide along a tiled wall 3 m away, where a pixel is 1 cm.
//! let tile = |x: u32, y: u32| ((x / 7 + 97 * (y / 7)).pow(2).wrapping_mul(2_654_435_761) >> 24) as u8;
//! let view = |x_cm| (0..320 * 240).map(|at| tile(at % 320 + x_cm, at / 320)).collect::<Vec<u8>>();
//! for frame in 0..10 {
//!     let (stamp_ns, left, right) = (i64::from(frame) * 33_333_333, view(2 * frame), view(2 * frame + 12));
//!     let mut set = FrameSet::new();
//!     set.insert(0, stamp_ns, Image::mono8(&left, 320, 240)?);
//!     set.insert(1, stamp_ns, Image::mono8(&right, 320, 240)?);
//!
//!     let estimate = odometry.step(&set)?;
//!     assert_eq!(estimate.state, State::Tracking);
//!     let x = estimate.motion.expect("a tracked frame has a pose").odom_from_base.translation.x;
//!     assert!((x - 0.02 * f64::from(frame)).abs() < 0.001);
//! }
//! # Ok::<(), rigodom::Error>(())
//! ```

mod cache;
mod calibration;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[allow(missing_docs)]
mod cuda;
mod error;
mod estimator;
mod frontend;
mod geometry;
mod image;
mod imu;
mod map;
mod messages;
#[cfg(feature = "ros")]
#[doc(hidden)]
pub mod node;
mod odometry;
mod pipeline;
#[cfg(feature = "recording")]
mod player;
#[cfg(feature = "recording")]
mod recording;
mod rig;
#[cfg(feature = "cli")]
#[allow(missing_docs)]
mod selftest;
mod settings;
#[cfg(any(test, feature = "cli"))]
#[allow(missing_docs)]
mod sim;
#[cfg(test)]
mod testing;
mod text;
#[cfg(feature = "recording")]
mod video;
#[cfg(feature = "cli")]
mod vis;
mod warning;
mod worker_pool;

pub use cuda::Release;
pub use error::{Error, Result};
pub use image::{
    Bayer, DepthEncoding, DepthImage, DeviceDepthImage, DeviceImage, Encoding, FrameSet, Image, MAX_IMAGE_SIDE, Region,
};
pub use imu::{ImuCondition, ImuCounts, ImuSample, ImuStatus};
pub use map::{MapSettings, MapSnapshot, MapStatus, Mapper, Pending};
/// The linear algebra crate of the public types.
pub use nalgebra;
pub use odometry::{Condition, Estimate, ImuMotion, Keyframe, Motion, Odometry, PairStatus, State, Track, Tracked};
pub use pipeline::{Finding, Input, Parameters, Pipeline, Setup};
#[cfg(feature = "recording")]
pub use player::Player;
pub use rig::{Camera, Distortion, Imu, ImuNoise, Lens, MAX_CAMERAS, Pair, Rig};
pub use settings::{Backend, OnGpuFault, Settings, TensorMaps};
pub use warning::Severity;

/// Compiles the guide's examples.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Guide;

/// For the project's own benchmarks. Nothing here is stable.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::cuda::Context;
    pub use crate::cuda::injection::{Calls, Injection, MayRace, Ordering};
    pub use crate::selftest::{Clip, CpuStages, Lap, Neighbour, on_cpu_and_late_gpu};
    pub use crate::sim::{LensKind, Scene, Simulator, standard_path, standard_rig};
}
