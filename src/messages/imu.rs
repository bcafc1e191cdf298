//! `sensor_msgs/Imu`.

use serde::{Deserialize, Serialize};

use super::Header;
use crate::ImuSample;

/// Its orientation and its covariances are not used: few drivers fill them in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ImuMessage {
    pub header: Header,
    pub orientation: [f64; 4],
    pub orientation_covariance: [f64; 9],
    pub angular_velocity: [f64; 3],
    pub angular_velocity_covariance: [f64; 9],
    pub linear_acceleration: [f64; 3],
    pub linear_acceleration_covariance: [f64; 9],
}

impl ImuMessage {
    pub fn sample(&self) -> ImuSample {
        ImuSample::new(self.header.stamp.ns(), self.angular_velocity.into(), self.linear_acceleration.into())
    }
}
