//! What a calibration states about an IMU.

use nalgebra::Isometry3;

use crate::{Imu, ImuNoise};

/// A driver's delay stays under this, in seconds, and hardly any offset in milliseconds does.
const MAX_USUAL_OFFSET_S: f64 = 0.25;

/// The fix for an IMU that is out of step with the images, if its stated time offset is a likely cause.
pub fn advice_on_time_offset(stated_s: f64) -> Option<String> {
    (stated_s.abs() > MAX_USUAL_OFFSET_S).then(|| {
        format!("check the stated time offset of {stated_s} s, as timeshift_cam_imu is in seconds, not milliseconds")
    })
}

/// Each part may come from another file, or be missing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ImuModel {
    pub rig_from_imu: Option<Isometry3<f64>>,
    /// Its stamp less the cameras' for the same instant.
    pub time_offset_s: Option<f64>,
    pub noise: StatedNoise,
    /// The topic that it was calibrated on.
    pub topic: Option<String>,
    /// Why some of it could not be read. That matters only to whoever uses the IMU.
    pub faults: Vec<String>,
}

/// The figures of an [`ImuNoise`] that are stated, in the order of [`NAMES`](Self::NAMES).
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct StatedNoise(pub [Option<f64>; 4]);

impl StatedNoise {
    /// As parameters.
    pub const NAMES: [&str; 4] = ["gyro_noise_density", "gyro_random_walk", "accel_noise_density", "accel_random_walk"];

    pub fn of(noise: &ImuNoise) -> Self {
        let ImuNoise { gyro_noise_density, gyro_random_walk, accel_noise_density, accel_random_walk } = *noise;
        Self([gyro_noise_density, gyro_random_walk, accel_noise_density, accel_random_walk].map(Some))
    }

    /// With the figures of `rest` where it states none.
    pub fn over(self, rest: ImuNoise) -> ImuNoise {
        ImuNoise {
            gyro_noise_density: self.0[0].unwrap_or(rest.gyro_noise_density),
            gyro_random_walk: self.0[1].unwrap_or(rest.gyro_random_walk),
            accel_noise_density: self.0[2].unwrap_or(rest.accel_noise_density),
            accel_random_walk: self.0[3].unwrap_or(rest.accel_random_walk),
        }
    }
}

impl ImuModel {
    /// For a rig that is placed on the base.
    pub fn of(imu: &Imu) -> Self {
        let (rig_from_imu, noise) = (Some(imu.base_from_imu), StatedNoise::of(&imu.noise));
        Self { rig_from_imu, time_offset_s: Some(imu.time_offset_s), noise, ..Self::default() }
    }

    /// Takes from another, on the same rig, what this one does not state.
    pub fn complete_with(&mut self, other: Self) {
        self.rig_from_imu = self.rig_from_imu.or(other.rig_from_imu);
        self.time_offset_s = self.time_offset_s.or(other.time_offset_s);
        self.noise.0 = std::array::from_fn(|figure| self.noise.0[figure].or(other.noise.0[figure]));
        self.topic = self.topic.take().or(other.topic);
        self.faults.extend(other.faults);
    }

    /// The IMU at this place, with the default noise where none is stated.
    pub fn at(&self, base_from_imu: Isometry3<f64>) -> Imu {
        let time_offset_s = self.time_offset_s.unwrap_or(0.0);
        Imu { base_from_imu, time_offset_s, noise: self.noise.over(ImuNoise::default()) }
    }
}
