//! The unknowns that an IMU adds. Steps are added to them.

use nalgebra::{SVector, UnitQuaternion, Vector3};

use crate::Imu;

/// Where each part of an [`InertialState`] starts. The velocity is the IMU's own, in m/s and base axes.
pub const VELOCITY: usize = 0;
pub const GYRO_BIAS: usize = 3;
pub const ACCEL_BIAS: usize = 6;
/// In base axes. Its length is free, so that all is linear in it and it may start far off.
pub const GRAVITY: usize = 9;
/// The rotation vector from the stated axes to the true ones.
pub const MOUNT: usize = 12;
/// The shares by which the true force and rate exceed the sensors'. Were they exact, they would bend the images' scale.
pub const ACCEL_SCALE: usize = 15;
pub const GYRO_SCALE: usize = 16;
/// What must be added to the stated time offset, in seconds.
pub const TIME_OFFSET: usize = 17;
pub const STATE_SIZE: usize = 18;

/// One sigma of each unknown before any image. The biases are those of a consumer's sensor that was never calibrated.
const VELOCITY_SIGMA: f64 = 1.0;
const GYRO_BIAS_SIGMA: f64 = 0.1;
const ACCEL_BIAS_SIGMA: f64 = 0.1;
/// The first reading takes the acceleration for gravity.
const GRAVITY_SIGMA: f64 = 4.0;
const MOUNT_SIGMA: f64 = 2f64.to_radians();
const SCALE_SIGMA: f64 = 0.005;
const TIME_OFFSET_SIGMA: f64 = 0.01;
/// What is held has this share of its sigma.
const HELD_SHARE: f64 = 1e-4;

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
        let corrected =
            |reading: &Vector3<f64>, bias, scale: usize| (1.0 + self.0[scale]) * (reading - self.triple(bias));
        (corrected(gyro, GYRO_BIAS, GYRO_SCALE), corrected(accel, ACCEL_BIAS, ACCEL_SCALE))
    }
}

/// A state, and the sigma of each of its unknowns.
#[derive(Debug, Clone, Copy)]
pub struct Belief {
    pub state: InertialState,
    pub sigmas: InertialState,
    /// Whether the mount and the time offset stay as given.
    pub holds_calibration: bool,
}

impl Belief {
    pub fn at_start(holds_calibration: bool) -> Self {
        let (mut sigmas, share) = (InertialState::default(), if holds_calibration { HELD_SHARE } else { 1.0 });
        sigmas.set_triple(MOUNT, &Vector3::repeat(share * MOUNT_SIGMA));
        sigmas.set_triple(ACCEL_SCALE, &Vector3::new(SCALE_SIGMA, SCALE_SIGMA, share * TIME_OFFSET_SIGMA));
        Self { state: InertialState::default(), sigmas, holds_calibration }.after_a_pause()
    }

    /// Sure of the calibration alone, as the rig has moved and the biases have wandered for any time.
    pub fn after_a_pause(mut self) -> Self {
        let triples = [
            (VELOCITY, VELOCITY_SIGMA),
            (GYRO_BIAS, GYRO_BIAS_SIGMA),
            (ACCEL_BIAS, ACCEL_BIAS_SIGMA),
            (GRAVITY, GRAVITY_SIGMA),
        ];
        triples.into_iter().for_each(|(first, sigma)| self.sigmas.set_triple(first, &Vector3::repeat(sigma)));
        self
    }
}
