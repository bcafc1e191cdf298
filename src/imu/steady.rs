//! Keeps a filter from learning its calibration while the rate of turn is steady: `docs/maths.md#steady-motion`.
//!
//! At rest, on a straight road or round a circle, a wrong mount, scale or clock only adds a constant to the readings, which
//! the biases and gravity take up. What a filter learns of them then comes from noise, and tilts gravity by degrees.

use nalgebra::Vector3;

use super::filter::{Filter, Marginal};
use super::preintegration::MIN_TELLING_RATE;
use super::samples::Span;
use super::state::{MOUNT, STATE_SIZE, TIME_OFFSET};
use super::trust::START_NS;

/// A rate is steady once it has stayed this long. So a filter that starts in steady motion is put right before it is used.
/// The microsecond allows for the rounding of a sum of frames.
const MIN_STEADY_S: f64 = START_NS as f64 * 1e-9 - 1e-6;
/// Noise does not take the three axes of a frame's mean rate this far.
const NOISE_SIGMAS: f64 = 6.0;

/// The latest frames in which the gyro's rate has stayed near its mean.
pub struct Stretch {
    lasted_s: f64,
    /// Of the raw readings, so that no estimate has a part in it.
    mean_rate: Vector3<f64>,
    /// Whether it began with a change of the rate, and not with the filter.
    follows_change: bool,
    /// Whether the filter has gone back yet, which takes a frame that the images have measured.
    is_held: bool,
    /// What the filter goes back to while the rate is steady.
    calibration: Marginal<{ STATE_SIZE - MOUNT }>,
    time_offset: Marginal<{ STATE_SIZE - TIME_OFFSET }>,
}

impl Stretch {
    pub fn new(filter: &Filter) -> Self {
        Self {
            lasted_s: 0.0,
            mean_rate: Vector3::zeros(),
            follows_change: false,
            is_held: false,
            calibration: filter.marginal(),
            time_offset: filter.marginal(),
        }
    }

    /// Goes on with the span that `filter` was just carried through, or starts again with it.
    pub fn add(&mut self, span: &Span, gyro_noise_density: f64, filter: &Filter) {
        let duration_s = span.duration_s();
        if duration_s <= 0.0 {
            return;
        }
        let rate = span.readings.iter().map(|it| it.gyro * it.duration_s).sum::<Vector3<f64>>() / duration_s;
        let max_change = MIN_TELLING_RATE.max(NOISE_SIGMAS * gyro_noise_density / duration_s.sqrt());
        if self.lasted_s > 0.0 && (rate - self.mean_rate).norm() > max_change {
            *self = Self { follows_change: true, ..Self::new(filter) };
        }
        // A wrong mount or scale goes on showing after a change, as a new bias. A wrong clock shows only during it.
        if self.is_held || self.follows_change {
            self.calibration = filter.marginal();
        }
        if self.is_held {
            self.time_offset = filter.marginal();
        }
        self.lasted_s += duration_s;
        self.mean_rate += (rate - self.mean_rate) * duration_s / self.lasted_s;
    }

    /// Takes back what the filter's updates have made of the calibration, if the rate is steady.
    pub fn hold_calibration(&mut self, filter: &mut Filter) {
        self.is_held = self.lasted_s >= MIN_STEADY_S;
        if self.is_held {
            filter.restore(&self.calibration);
            filter.restore(&self.time_offset);
        }
    }
}
