//! The unknowns that an IMU adds. Steps are added to them.

use nalgebra::{SVector, UnitQuaternion, Vector3};

use crate::Imu;

/// Where each part of an [`InertialState`] starts. The velocity is the IMU's own, in m/s and base axes.
pub const VELOCITY: usize = 0;
pub const GYRO_BIAS: usize = 3;
pub const ACCEL_BIAS: usize = 6;
/// In base axes. Its length is free, which stands for the accelerometer's scale and for the place on earth.
pub const GRAVITY: usize = 9;
/// The rotation vector from the stated axes to the true ones.
pub const MOUNT: usize = 12;
/// The share by which the true rate exceeds the gyro's.
pub const GYRO_SCALE: usize = 15;
/// What must be added to the stated time offset, in seconds.
pub const TIME_OFFSET: usize = 16;
pub const STATE_SIZE: usize = 17;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct InertialState(pub SVector<f64, STATE_SIZE>);

impl InertialState {
    pub fn triple(&self, first: usize) -> Vector3<f64> {
        self.0.fixed_rows::<3>(first).into()
    }

    pub fn set_triple(&mut self, first: usize, value: &Vector3<f64>) {
        self.0.fixed_rows_mut::<3>(first).copy_from(value);
    }

    /// The IMU with its mount and its time offset corrected.
    pub fn applied_to(&self, given: &Imu) -> Imu {
        Imu {
            base_from_imu: given.base_from_imu * UnitQuaternion::from_scaled_axis(self.triple(MOUNT)),
            time_offset_s: given.time_offset_s + self.0[TIME_OFFSET],
            ..*given
        }
    }

    /// The true angular velocity and specific force behind a reading.
    pub fn corrected(&self, gyro: &Vector3<f64>, accel: &Vector3<f64>) -> (Vector3<f64>, Vector3<f64>) {
        ((1.0 + self.0[GYRO_SCALE]) * (gyro - self.triple(GYRO_BIAS)), accel - self.triple(ACCEL_BIAS))
    }
}
