//! The IMU: its samples, their preintegration, and a filter that holds them against the images at each frame.
//!
//! It knows the images only by the steps that they measure. `docs/maths.md#preintegration` and what follows it have the equations.

mod check;
mod doubt;
mod filter;
mod fusion;
mod noise;
mod preintegration;
mod recent;
mod run;
mod samples;
pub mod state;
mod status;
mod steady;
#[cfg(test)]
mod tests;
mod trust;

pub use filter::InertialStep;
pub use fusion::{Fusion, InertialFrame};
pub use preintegration::{Preintegration, Transition};
pub use run::{Fused, VisualStep};
#[cfg(test)]
pub use samples::Samples;
pub use samples::{ImuSample, MAX_REORDER_NS, Span};
pub use status::{ImuCondition, ImuCounts, ImuStatus};

/// In m/s².
pub const STANDARD_GRAVITY: f64 = 9.80665;

fn seconds(ns: i64) -> f64 {
    ns as f64 * 1e-9
}
