//! An inertial measurement unit on the rig.

use nalgebra::Isometry3;

use crate::{Error, Result};

/// No clock is set this badly and still meant to be the cameras'. Within this, stamps stay far from overflow.
const MAX_TIME_OFFSET_S: f64 = 86_400.0;

/// A gyro and an accelerometer with the same axes, as `sensor_msgs/Imu` has them.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Imu {
    /// The pose of its axes on the robot.
    pub base_from_imu: Isometry3<f64>,
    /// Its stamp less the cameras' for the same instant, in seconds.
    pub time_offset_s: f64,
    /// The least noise that it is taken to have. The tracker learns whether it has more.
    pub noise: ImuNoise,
}

/// An IMU's noise in continuous time, as Kalibr and Isaac ROS state it.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ImuNoise {
    /// In rad/s/√Hz.
    pub gyro_noise_density: f64,
    /// In rad/s²/√Hz.
    pub gyro_random_walk: f64,
    /// In m/s²/√Hz.
    pub accel_noise_density: f64,
    /// In m/s³/√Hz.
    pub accel_random_walk: f64,
}

impl Default for ImuNoise {
    /// Isaac ROS's defaults, which are those of a good MEMS unit.
    fn default() -> Self {
        Self {
            gyro_noise_density: 0.000244,
            gyro_random_walk: 0.000019393,
            accel_noise_density: 0.001862,
            accel_random_walk: 0.003,
        }
    }
}

impl Imu {
    /// One with the default noise, on the cameras' clock.
    pub fn new(base_from_imu: Isometry3<f64>) -> Self {
        Self { base_from_imu, time_offset_s: 0.0, noise: ImuNoise::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { base_from_imu: mount, time_offset_s, noise } = self;
        let figures = [
            ("gyro_noise_density", noise.gyro_noise_density),
            ("gyro_random_walk", noise.gyro_random_walk),
            ("accel_noise_density", noise.accel_noise_density),
            ("accel_random_walk", noise.accel_random_walk),
        ];
        let problem = if !super::is_rigid(mount) {
            format!("its mount {mount} is not a rigid transform of finite size")
        } else if !(..=MAX_TIME_OFFSET_S).contains(&time_offset_s.abs()) {
            format!("its time offset is {time_offset_s} s, which is over a day: stamp it by the cameras' clock")
        } else if let Some((name, value)) = figures.iter().find(|(_, value)| !ImuNoise::RANGE.contains(value)) {
            format!("its {name} is {value}: set it between {:e} and {}", ImuNoise::RANGE.start(), ImuNoise::RANGE.end())
        } else {
            return Ok(());
        };
        Err(Error::Calibration(format!("the IMU: {problem}")))
    }
}

impl ImuNoise {
    /// Of each figure. It reaches from a ring laser to no sensor at all.
    pub(crate) const RANGE: std::ops::RangeInclusive<f64> = 1e-9..=10.0;
}
