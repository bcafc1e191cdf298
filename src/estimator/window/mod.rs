//! The latest keyframes, their points and the calibration, adjusted together in the background:
//! `docs/maths.md#the-window`.

mod beliefs;
mod equations;
mod factors;
mod field_prior;
mod graph;
mod inertial;
mod job;
mod loss;
mod marginalisation;
mod prior;
mod result;
mod schedule;
mod solver;
mod state;
mod system;
mod terms;
#[cfg(test)]
mod tests;
mod thread;
mod trust;

pub use factors::depth::DepthMeasurement;
pub use factors::projection::Measured;
pub use graph::Window;
pub use inertial::joined;
use nalgebra::Vector6;
pub use result::WindowResult;
pub use state::KeyframeState;
pub use thread::WindowThread;

use super::calibration::Correction;
use super::landmarks::Slot;
use super::view::Exposure;
use crate::Camera;
use crate::frontend::PairSet;
use crate::geometry::point::AnchoredPoint;
use crate::imu::InertialFrame;

/// What the window is given at a keyframe.
pub struct Keyframe {
    pub time_ns: i64,
    /// As the tracker measured it.
    pub state: KeyframeState,
    /// A twist that was fitted to a readout would bear out any readout time. The sigma is in m/s and rad/s.
    pub twist_from_poses: Vector6<f64>,
    pub twist_sigma: f64,
    /// With the readings since the previous keyframe. `None` unless the IMU is fused.
    pub inertial: Option<InertialFrame>,
    /// For each camera.
    pub exposures: Vec<Exposure>,
    /// For each pair.
    pub noise_floors_px: Vec<f64>,
    /// Those that it has observations of.
    pub pairs: PairSet,
    /// Whether the landmarks were cleared since the previous keyframe.
    pub is_first: bool,
    /// Whether the next round of keyframes replaces it. A rig at rest so gains no drift and no false knowledge.
    pub is_provisional: bool,
    pub restarts: Vec<PairRestart>,
    pub retired: Vec<Slot>,
    /// Those of the retired landmarks that were never part of the world.
    pub disowned: Vec<Slot>,
    pub created: Vec<NewPoint>,
    pub observations: Vec<KeyframeObservation>,
}

/// A pair that is calibrated anew.
pub struct PairRestart {
    pub pair: usize,
    pub cameras: [Camera; 2],
    /// Where its estimate starts, and what its prior is centred on.
    pub corrections: [Correction; 2],
    /// If not, only the right camera has moved, and what the left one has observed stays good.
    pub has_new_cameras: bool,
}

/// The point of a landmark that a keyframe adds.
#[derive(Clone, Copy)]
pub struct NewPoint {
    pub slot: Slot,
    pub point: AnchoredPoint,
}

/// A landmark measured in one image of a keyframe.
pub struct KeyframeObservation {
    pub slot: Slot,
    pub camera: usize,
    pub measured: Measured,
    /// By which its variance was multiplied for its shear.
    pub shear_factor: f32,
}

impl KeyframeObservation {
    /// One that no shear was measured for.
    pub fn new(slot: Slot, camera: usize, measured: Measured) -> Self {
        Self { slot, camera, measured, shear_factor: 1.0 }
    }
}
