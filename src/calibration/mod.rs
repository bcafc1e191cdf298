//! One model of a calibration, filled from [`files`] or from [`live`] messages, and the rig that follows from it.

mod camera_info;
pub(crate) mod files;
mod imu;
mod lenses;
pub(crate) mod live;
mod model;
mod standalone;

pub(crate) use imu::{ImuModel, StatedNoise, advice_on_time_offset};
pub(crate) use live::{Assembly, Borders, Calibrator, ImuOptions, MovingMount, Options, Topics};
pub(crate) use model::{Calibration, CameraModel, Rectified, RigFrame};

/// Whether a topic's name says that its images are rectified.
pub(crate) fn is_rectified(topic: &str) -> bool {
    topic.split(['/', '_']).any(|word| word == "rect" || word == "rectified")
}
