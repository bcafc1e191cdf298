//! How much noisier than stated an IMU is: `docs/maths.md#the-noise-of-an-imu`.
//!
//! A filter that believes its IMU too much lags the images, so that its innovations follow each other. That shows at any
//! size of the images' own noise, and needs no model of what the data sheet leaves out.

use nalgebra::Vector3;

use super::filter::Innovation;
use crate::{ImuCondition, ImuNoise};

/// The densities beyond which a sensor is no help, and more likely wrong than noisy: a third of a degree, and 3 cm/s, in
/// a tenth of a second.
const MAX_GYRO_DENSITY: f64 = 0.02;
const MAX_ACCEL_DENSITY: f64 = 0.1;
/// Whatever noise is stated, this many times more is still taken for noise.
const MIN_MAX_FACTOR: f64 = 10.0;
/// More scatter than this is more likely vibration, which averages out.
const MAX_FIRST_FACTOR: f64 = 8.0;
/// The innovations before the present one count with this share each, and less the older they are.
const MEMORY_SHARE: f64 = 0.3;
/// The most that the logarithm of a density changes in a frame, at first and in the end.
const FIRST_RATE: f64 = 0.2;
const LAST_RATE: f64 = 0.03;
/// After this many frames the rate has halved.
const HALVING_FRAMES: f64 = 60.0;
/// A correlation up to this is the images' own, whose errors are not quite white.
const USUAL_CORRELATION: f64 = 0.1;
/// Innovations of more variances than this on each axis are too large, whatever their order.
const LARGE_CHI2: f64 = 3.0;

pub struct LearntNoise {
    stated: ImuNoise,
    gyro: Factor,
    accel: Factor,
    frames: f64,
}

#[derive(Default)]
struct Factor {
    logarithm: f64,
    /// The largest that it has been.
    peak: f64,
    /// The running mean of the whitened innovations.
    trend: Vector3<f64>,
}

impl LearntNoise {
    pub fn new(stated: ImuNoise) -> Self {
        Self { stated, gyro: Factor::default(), accel: Factor::default(), frames: 0.0 }
    }

    /// Starts from the scatter of the samples, before a filter can become sure of something false.
    pub fn start_from(&mut self, [gyro, accel]: [f64; 2]) {
        let factors = [gyro / self.stated.gyro_noise_density, accel / self.stated.accel_noise_density];
        for (own, factor) in [&mut self.gyro, &mut self.accel].into_iter().zip(factors).filter(|_| self.frames == 0.0) {
            own.logarithm = factor.clamp(1.0, MAX_FIRST_FACTOR).ln();
            own.peak = own.logarithm;
        }
    }

    /// Returns by what factor the gyro has now proved noisier than ever before.
    pub fn learn(&mut self, Innovation { error, covariance }: &Innovation) -> f64 {
        let Some(information) = covariance.cholesky().map(|factor| factor.inverse()) else { return 1.0 };
        // Each axis given the others, as images trade a rotation against a translation, and one sensor's lag shows in both.
        let whiten = |axis: usize| information.column(axis).dot(error) / information[(axis, axis)].sqrt();
        let rate = (FIRST_RATE / (1.0 + self.frames / HALVING_FRAMES)).max(LAST_RATE);
        self.frames += 1.0;
        self.accel.learn(&Vector3::from_fn(|axis, _| whiten(axis)), rate);
        self.gyro.learn(&Vector3::from_fn(|axis, _| whiten(3 + axis)), rate)
    }

    /// The sensor that has needed more noise than one that works has, if any.
    pub fn exhausted_sensor(&self) -> Option<ImuCondition> {
        let [gyro, accel] = self.factors();
        let is_exhausted = |factor: f64, stated: f64, most: f64| factor > (most / stated).max(MIN_MAX_FACTOR);
        if is_exhausted(gyro, self.stated.gyro_noise_density, MAX_GYRO_DENSITY) {
            return Some(ImuCondition::GyroDisagrees);
        }
        is_exhausted(accel, self.stated.accel_noise_density, MAX_ACCEL_DENSITY)
            .then_some(ImuCondition::AccelerometerDisagrees)
    }

    /// The gyro's and the accelerometer's.
    pub fn factors(&self) -> [f64; 2] {
        [self.gyro.logarithm.exp(), self.accel.logarithm.exp()]
    }

    /// Vibration adds to the white noise alone, and a poor sensor to the walk too. So that gets the factor's root.
    pub fn get(&self) -> ImuNoise {
        let ([gyro, accel], stated) = (self.factors(), &self.stated);
        ImuNoise {
            gyro_noise_density: gyro * stated.gyro_noise_density,
            gyro_random_walk: gyro.sqrt() * stated.gyro_random_walk,
            accel_noise_density: accel * stated.accel_noise_density,
            accel_random_walk: accel.sqrt() * stated.accel_random_walk,
        }
    }
}

impl Factor {
    fn learn(&mut self, whitened: &Vector3<f64>, rate: f64) -> f64 {
        let correlation = (whitened.dot(&self.trend) / 3.0).clamp(-1.0, 1.0);
        let excess = (whitened.norm_squared() / (3.0 * LARGE_CHI2)).ln().clamp(0.0, 1.0);
        self.logarithm = (self.logarithm + rate * (correlation - USUAL_CORRELATION + excess)).max(0.0);
        self.trend += MEMORY_SHARE * (whitened - self.trend);
        let rise = (self.logarithm - self.peak).max(0.0);
        self.peak += rise;
        rise.exp()
    }
}
