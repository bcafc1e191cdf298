//! Holds an IMU's units, axes and clock against the images: `docs/maths.md#checking-an-imu`.
//!
//! It needs no estimate of the filter's, so it can say why that has failed.

use std::collections::VecDeque;

use nalgebra::{Matrix3, Rotation3, UnitQuaternion, Vector3};

use super::samples::Samples;
use super::{ImuCondition, STANDARD_GRAVITY, seconds};
use crate::Imu;

/// Frames are joined into turns of at least this time, over which vibration averages out.
const TURN_NS: i64 = 95_000_000;
/// How far back the turns go.
const MEMORY_NS: i64 = 3_000_000_000;
/// A longer step of the images is no turn, as its rotation may be any number of times round.
const MAX_STEP_NS: i64 = 500_000_000;
/// How far back the samples are needed.
pub const NEEDED_NS: i64 = MEMORY_NS + MAX_STEP_NS + 2 * MAX_SEARCH_NS;
/// It takes so many turns to accept an IMU, and so many to blame it.
const MIN_TURNS: usize = 4;
const MIN_BLAMING_TURNS: usize = 10;
/// One turn in so many may be the images' mistake.
const TURNS_PER_OUTLIER: usize = 10;
/// The clock is searched this far either way, in these steps.
const MAX_SEARCH_NS: i64 = 250_000_000;
const SEARCH_STEP_NS: usize = 5_000_000;
/// A gyro may miss the images by this share of their rates' changes. That is 7 degrees of its mount, which the filter takes.
const MAX_MISS_SHARE: f64 = 0.12;
/// And by this, in rad/s, and this many sigmas of the noise of both.
const MAX_MISS_RATE: f64 = 0.015;
const MAX_MISS_SIGMAS: f64 = 2.0;
/// Rates that change by this many times that allowance tell a right gyro from a wrong one.
const TELLING_MISSES: f64 = 4.0;
/// 20 degrees a second, the worst that data sheets allow.
const MAX_BIAS: f64 = 0.35;
/// No unit is within this factor of another. Nor does any robot feel that many times more or less than its weight for long.
const GYRO_UNIT_FACTOR: f64 = 1.5;
const ACCEL_UNIT_FACTOR: f64 = 3.0;

/// The rotation of the base between two stamps, as the images have it.
#[derive(Clone, Copy)]
pub struct Turn {
    pub from_ns: i64,
    pub to_ns: i64,
    pub rotation: UnitQuaternion<f64>,
    /// Summed over its axes.
    pub variance: f64,
}

pub enum Verdict {
    /// Too little has been seen to tell.
    Open,
    /// The IMU fits the images, in a motion that would have shown a fault or in one that would not.
    Proven,
    Plausible,
    /// It fits if this is added to its time offset.
    Shifted(f64),
    Faulty(ImuCondition),
}

#[derive(Default)]
pub struct Check {
    /// Oldest first. The last may still be growing.
    turns: VecDeque<Turn>,
}

/// The mean rate of a turn in the IMU's axes, by the images and by the gyro.
#[derive(Clone, Copy)]
struct Rates {
    seen: Vector3<f64>,
    felt: Vector3<f64>,
    /// Summed over the axes.
    seen_variance: f64,
    felt_variance: f64,
}

/// How well `felt = matrix · seen + bias` holds.
struct Fit {
    matrix: Matrix3<f64>,
    /// The mean squared miss, over what is allowed. Up to one is a fit.
    misfit: f64,
    is_telling: bool,
}

impl Turn {
    fn is_complete(&self) -> bool {
        self.to_ns - self.from_ns >= TURN_NS
    }
}

impl Check {
    /// Returns whether a turn is complete with it, and so a verdict is due.
    pub fn add(&mut self, step: Turn) -> bool {
        if step.to_ns.saturating_sub(step.from_ns) > MAX_STEP_NS {
            return false;
        }
        let is_growing = self.turns.back().is_some_and(|last| !last.is_complete());
        let turn = match is_growing.then(|| self.turns.pop_back()).flatten() {
            Some(last) if last.to_ns == step.from_ns => Turn {
                rotation: last.rotation * step.rotation,
                variance: last.variance + step.variance,
                from_ns: last.from_ns,
                ..step
            },
            _ => step,
        };
        self.turns.retain(|old| turn.to_ns - old.to_ns < MEMORY_NS);
        self.turns.push_back(turn);
        turn.is_complete()
    }

    /// `imu` has the present estimates of the mount and the time offset.
    pub fn verdict(&self, samples: &Samples, imu: &Imu, may_shift: bool) -> Verdict {
        let offset_ns = (imu.time_offset_s * 1e9) as i64;
        if let Some(magnitude) = self.wrong_magnitude(samples, offset_ns) {
            return Verdict::Faulty(ImuCondition::AccelerometerUnit { magnitude });
        }
        let rates = self.rates(samples, imu, offset_ns, i64::MAX);
        match Fit::new(&rates, Matrix3::identity()) {
            _ if rates.len() < MIN_TURNS => Verdict::Open,
            Fit { misfit: ..=1.0, is_telling: true, .. } => Verdict::Proven,
            Fit { misfit: ..=1.0, .. } => Verdict::Plausible,
            _ => self.explain(samples, imu, offset_ns, may_shift),
        }
    }

    fn wrong_magnitude(&self, samples: &Samples, offset_ns: i64) -> Option<f64> {
        let at_turns = self.turns.iter().filter_map(|turn| samples.reading_at(turn.to_ns + offset_ns));
        let mut lengths: Vec<f64> = at_turns.map(|reading| reading.accel.norm()).collect();
        lengths.sort_by(f64::total_cmp);
        let median = *lengths.get(lengths.len() / 2).filter(|_| lengths.len() >= MIN_TURNS)?;
        ((median / STANDARD_GRAVITY).ln().abs() > ACCEL_UNIT_FACTOR.ln()).then_some(median)
    }

    /// Tries the simplest cause first: the clock alone, and then a unit or other axes at any clock.
    fn explain(&self, samples: &Samples, imu: &Imu, offset_ns: i64, may_shift: bool) -> Verdict {
        // Later turns would need samples that a robot does not have yet.
        let until_ns = self.turns.back().map_or(0, |newest| newest.to_ns - MAX_SEARCH_NS);
        let shifts = (-MAX_SEARCH_NS..=MAX_SEARCH_NS).step_by(SEARCH_STEP_NS);
        let mut tries: Vec<_> =
            shifts.map(|by_ns| (by_ns, self.rates(samples, imu, offset_ns + by_ns, until_ns))).collect();
        tries.retain(|(_, rates)| rates.len() >= MIN_BLAMING_TURNS);
        let best = |matrix_of: fn(&[Rates]) -> Matrix3<f64>| {
            let fits = tries.iter().map(|(by_ns, rates)| (*by_ns, Fit::new(rates, matrix_of(rates))));
            fits.min_by(|(_, a), (_, b)| a.misfit.total_cmp(&b.misfit))
        };
        let Some((by_ns, as_stated)) = best(|_| Matrix3::identity()) else { return Verdict::Open };
        if as_stated.misfit <= 1.0 {
            // The fault may lie in the newest turns alone, and then the next verdicts will find it.
            let is_shifted = as_stated.is_telling && by_ns.unsigned_abs() > SEARCH_STEP_NS as u64;
            return match (is_shifted, may_shift) {
                (true, true) => Verdict::Shifted(seconds(by_ns)),
                (true, false) => Verdict::Faulty(ImuCondition::GyroDisagrees),
                (false, _) => Verdict::Open,
            };
        }
        let fits = [best(|rates| similarity(rates, 1.0)), best(|rates| similarity(rates, -1.0))];
        let fit = fits.into_iter().flatten().find(|(_, fit)| fit.misfit <= 1.0 && fit.is_telling);
        Verdict::Faulty(fit.map_or(ImuCondition::GyroDisagrees, |(_, fit)| fit.cause()))
    }

    /// Of the turns up to a stamp that have samples throughout.
    fn rates(&self, samples: &Samples, imu: &Imu, offset_ns: i64, until_ns: i64) -> Vec<Rates> {
        // What the filter has learnt of the noise would grow with the very fault that is sought.
        let scatter = self.turns.back().and_then(|newest| samples.scatter(newest.to_ns.min(until_ns) + offset_ns));
        let density = scatter.map_or(0.0, |[gyro, _]| gyro);
        let rates = |turn: &Turn| {
            let (duration_s, mut felt, mut coning) =
                (seconds(turn.to_ns - turn.from_ns), Vector3::zeros(), Vector3::zeros());
            let mut variance = 3.0 * density.powi(2) * duration_s;
            for reading in samples.readings(turn.from_ns + offset_ns, turn.to_ns + offset_ns) {
                let reading = reading?;
                coning += felt.cross(&reading.gyro) * reading.duration_s / 2.0;
                felt += reading.gyro * reading.duration_s;
                variance += reading.doubt[0] * reading.duration_s;
            }
            let seen = imu.base_from_imu.rotation.inverse() * turn.rotation.scaled_axis();
            // An axis that moves adds a rotation of the second order, which is scaled to hold in any unit.
            let coning = coning * seen.norm() / felt.norm().max(seen.norm()).max(f64::MIN_POSITIVE);
            Some(Rates {
                seen: seen / duration_s,
                felt: (felt + coning) / duration_s,
                seen_variance: turn.variance / duration_s.powi(2),
                felt_variance: variance / duration_s.powi(2),
            })
        };
        self.turns.iter().filter(|turn| turn.is_complete() && turn.to_ns <= until_ns).filter_map(rates).collect()
    }
}

/// The mean of the seen and of the felt rates.
fn means(rates: &[Rates]) -> (Vector3<f64>, Vector3<f64>) {
    let mean = |of: fn(&Rates) -> Vector3<f64>| rates.iter().map(of).sum::<Vector3<f64>>() / rates.len() as f64;
    (mean(|rates| rates.seen), mean(|rates| rates.felt))
}

/// The scaled rotation, or with a `determinant` of -1 the scaled reflection, that best takes the seen to the felt.
fn similarity(rates: &[Rates], determinant: f64) -> Matrix3<f64> {
    let (seen, felt) = means(rates);
    let correlation: Matrix3<f64> = rates.iter().map(|one| (one.felt - felt) * (one.seen - seen).transpose()).sum();
    // An axis that the motion does not show stays as stated.
    let decomposed = (correlation + 1e-3 * correlation.norm() * Matrix3::identity()).svd(true, true);
    let (Some(mut left), Some(right)) = (decomposed.u, decomposed.v_t) else { return Matrix3::identity() };
    let sign = determinant * (left * right).determinant().signum();
    left.column_mut(2).scale_mut(sign);
    let spread: f64 = rates.iter().map(|one| (one.seen - seen).norm_squared()).sum();
    left * right * (left * right).dot(&correlation) / spread
}

impl Fit {
    fn new(rates: &[Rates], matrix: Matrix3<f64>) -> Self {
        let ((seen, felt), count) = (means(rates), rates.len() as f64);
        let squared_scale = matrix.norm_squared() / 3.0;
        let spread = rates.iter().map(|one| (one.seen - seen).norm_squared()).sum::<f64>() / count;
        let noise = |one: &Rates| {
            MAX_MISS_RATE.powi(2) + MAX_MISS_SIGMAS.powi(2) * (one.seen_variance + one.felt_variance / squared_scale)
        };
        let misfit = |one: &Rates| {
            let miss = (one.felt - felt - matrix * (one.seen - seen)).norm_squared() / squared_scale;
            miss / (MAX_MISS_SHARE.powi(2) * spread + noise(one))
        };
        let mut misfits: Vec<f64> = rates.iter().map(misfit).collect();
        misfits.sort_by(f64::total_cmp);
        misfits.truncate(rates.len() - rates.len() / TURNS_PER_OUTLIER);
        let of_bias = (felt - matrix * seen).norm_squared() / (squared_scale * MAX_BIAS.powi(2));
        let misfit = misfits.iter().sum::<f64>() / misfits.len() as f64 + of_bias.powi(2);
        let least_noise = rates.iter().map(noise).fold(f64::INFINITY, f64::min);
        let is_telling = spread > TELLING_MISSES.powi(2) * least_noise;
        Self { matrix, misfit: if misfit.is_nan() { f64::INFINITY } else { misfit }, is_telling }
    }

    fn cause(&self) -> ImuCondition {
        let factor = self.matrix.norm() / 3f64.sqrt();
        let rotation = UnitQuaternion::from(Rotation3::from_matrix_unchecked(self.matrix.transpose() / factor));
        if factor.ln().abs() > GYRO_UNIT_FACTOR.ln() {
            ImuCondition::GyroUnit { factor }
        } else if self.matrix.determinant() < 0.0 {
            ImuCondition::Mirrored
        } else if rotation.angle() > factor.ln().abs() {
            ImuCondition::Turned { rotation: rotation.scaled_axis() }
        } else {
            ImuCondition::GyroUnit { factor }
        }
    }
}
