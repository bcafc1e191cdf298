//! What a gyro or an accelerometer may have missed: in a gap, at the end of its range, or in a shock.

use nalgebra::Vector3;

/// Noise does not repeat the largest value so far this often.
const CLIPPED_REPEATS: u32 = 3;
/// How long a clipped reading may stay beyond its range, by as much again.
const CLIPPED_S: f64 = 0.02;
/// A jump of this many times the usual one is a shock that the samples do not resolve, or a wrong sample.
const SHOCK_JUMPS: f64 = 8.0;
const USUAL_JUMP_SHARE: f64 = 1.0 / 16.0;

/// The figures of one kind of sensor, in its unit.
pub struct Kind {
    /// One sigma of how fast its readings change unseen, in a second.
    change: f64,
    /// The smallest range that such a sensor has.
    min_range: f64,
    /// A smaller jump is no shock, however calm it was before.
    min_shock: f64,
}

/// Their ranges are 125 degrees a second, and 2 g.
pub const GYRO: Kind = Kind { change: 3.0, min_range: 2.0, min_shock: 0.5 };
pub const ACCELEROMETER: Kind = Kind { change: 20.0, min_range: 19.0, min_shock: 5.0 };

/// What the samples of one sensor have been like, up to one of them.
#[derive(Clone, Copy, Default)]
pub struct History {
    /// The largest value on any axis.
    peak: f64,
    /// How often in a row that came again, or [`CLIPPED_REPEATS`] once it is known to be the range.
    repeats: u32,
    pub is_clipped: bool,
    usual_jump: f64,
    /// The jump to this sample, if it was a shock.
    shock: f64,
}

impl History {
    pub fn after(&self, previous: &Vector3<f64>, reading: &Vector3<f64>, kind: &Kind) -> Self {
        let (value, jump) = (reading.amax(), (reading - previous).norm());
        let repeats = match value == self.peak {
            true => (self.repeats + 1).min(CLIPPED_REPEATS),
            false if value < self.peak && self.repeats == CLIPPED_REPEATS => CLIPPED_REPEATS,
            false => 0,
        };
        let most = (SHOCK_JUMPS * self.usual_jump).max(kind.min_shock);
        Self {
            peak: value.max(self.peak),
            repeats,
            is_clipped: value == self.peak && repeats == CLIPPED_REPEATS && value >= kind.min_range,
            usual_jump: self.usual_jump + USUAL_JUMP_SHARE * (jump.min(most) - self.usual_jump),
            shock: if jump > most { jump } else { 0.0 },
        }
    }

    /// The squared noise density over the interval up to this sample, of which `unseen_s` is a gap.
    pub fn doubt(&self, interval_s: f64, unseen_s: f64, kind: &Kind) -> f64 {
        let of_clipping = f64::from(self.is_clipped) * self.peak.powi(2) * CLIPPED_S;
        (kind.change * unseen_s).powi(2) * unseen_s + of_clipping + self.shock.powi(2) * interval_s
    }
}
