//! What an IMU feels along a path. The world's z points up.

use nalgebra::{Isometry3, Vector3};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use crate::imu::STANDARD_GRAVITY;
use crate::{Imu, ImuSample};

/// One sigma of the biases at the start, in rad/s and m/s².
const GYRO_BIAS: f64 = 2e-3;
const ACCEL_BIAS: f64 = 2e-2;
/// Of the differences that give the rates.
const STEP_S: f64 = 1e-3;

/// Gives the samples of an IMU with its stated noise and offset, one after the other.
pub struct ImuSimulator {
    imu: Imu,
    period_ns: i64,
    /// Of the next sample, on the cameras' clock.
    time_ns: i64,
    gyro_bias: Vector3<f64>,
    accel_bias: Vector3<f64>,
    random: Pcg32,
}

impl ImuSimulator {
    pub fn new(imu: Imu, start_ns: i64, period_ns: i64, seed: u64) -> Self {
        let mut random = Pcg32::seed_from_u64(seed);
        let (gyro_bias, accel_bias) = (GYRO_BIAS * normal(&mut random), ACCEL_BIAS * normal(&mut random));
        Self { imu, period_ns, time_ns: start_ns, gyro_bias, accel_bias, random }
    }

    /// Those up to a time on the cameras' clock. `path` gives `world_from_base` by that clock's seconds.
    pub fn samples_until(&mut self, end_ns: i64, path: impl Fn(f64) -> Isometry3<f64>) -> Vec<ImuSample> {
        std::iter::from_fn(|| (self.time_ns <= end_ns).then(|| self.next(&path))).collect()
    }

    fn next(&mut self, path: impl Fn(f64) -> Isometry3<f64>) -> ImuSample {
        let Self { imu, period_ns, time_ns, gyro_bias, accel_bias, random } = self;
        let (gyro, accel) = ideal_reading(|time_s| path(time_s) * imu.base_from_imu, *time_ns as f64 * 1e-9);
        let root_s = (*period_ns as f64 * 1e-9).sqrt();
        *gyro_bias += imu.noise.gyro_random_walk * root_s * normal(random);
        *accel_bias += imu.noise.accel_random_walk * root_s * normal(random);
        let sample = ImuSample::new(
            *time_ns + (imu.time_offset_s * 1e9).round() as i64,
            gyro + *gyro_bias + imu.noise.gyro_noise_density / root_s * normal(random),
            accel + *accel_bias + imu.noise.accel_noise_density / root_s * normal(random),
        );
        *time_ns += *period_ns;
        sample
    }
}

/// The angular velocity and the specific force of a frame, in its own axes.
pub fn ideal_reading(world_from_imu: impl Fn(f64) -> Isometry3<f64>, time_s: f64) -> (Vector3<f64>, Vector3<f64>) {
    let [before, now, after] = [-STEP_S, 0.0, STEP_S].map(|step_s| world_from_imu(time_s + step_s));
    let acceleration =
        (before.translation.vector - 2.0 * now.translation.vector + after.translation.vector) / (STEP_S * STEP_S);
    (
        before.inv_mul(&after).rotation.scaled_axis() / (2.0 * STEP_S),
        now.rotation.inverse() * (acceleration + STANDARD_GRAVITY * Vector3::z()),
    )
}

/// The sum of twelve uniform numbers is near enough to normal.
fn normal(random: &mut Pcg32) -> Vector3<f64> {
    Vector3::from_fn(|_, _| (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0)
}
