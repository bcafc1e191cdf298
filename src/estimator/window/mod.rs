//! The latest keyframes and their points, adjusted together in the background: `docs/maths.md#the-window`.

mod marginalisation;
mod solver;
mod state;
#[cfg(test)]
mod tests;
mod thread;

use nalgebra::Isometry3;
pub use state::Window;
pub use thread::WindowThread;

use super::extrinsics::Extrinsics;
use super::landmarks::{RefinedPoint, Slot};
use super::projection::Measurement;
use super::stereo_correction::StereoCorrection;
use crate::frontend::Side;
use crate::geometry::point::AnchoredPoint;

/// What the window is given at a keyframe.
pub struct Keyframe {
    pub extrinsics: Extrinsics,
    pub world_from_base: Isometry3<f64>,
    /// Whether the landmarks were cleared since the previous keyframe.
    pub is_first: bool,
    pub noise_floor_px: f64,
    pub retired: Vec<Slot>,
    pub created: Vec<NewPoint>,
    pub observations: Vec<KeyframeObservation>,
}

/// The point of a landmark that a keyframe adds.
#[derive(Clone, Copy)]
pub struct NewPoint {
    pub slot: Slot,
    /// The pair that found it.
    pub reference_pair: usize,
    pub point: AnchoredPoint,
}

/// A landmark measured in one image of a keyframe.
pub struct KeyframeObservation {
    pub slot: Slot,
    pub pair: usize,
    pub side: Side,
    pub measured: Measurement,
}

/// What the window gives back.
pub struct WindowResult {
    pub points: Vec<RefinedPoint>,
    pub stereo: Vec<StereoCorrection>,
}
