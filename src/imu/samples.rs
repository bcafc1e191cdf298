//! The latest samples, and what they say of a stretch of time.
//!
//! What they say depends on no sample but the first after that stretch. So a recording, in which all samples are at
//! hand, gives what the robot did.

use std::collections::VecDeque;

use nalgebra::Vector3;

use super::doubt::{ACCELEROMETER, GYRO, History};
use super::{ImuCounts, seconds};

/// Eight seconds at 4 kHz.
const MAX_SAMPLES: usize = 32_768;
/// Stamps lie within this of zero, so that their differences fit an `i64`.
pub const MAX_STAMP_NS: i64 = 4_000_000_000_000_000_000;
/// No sensor reads more, in any unit.
const MAX_READING: f64 = 1e9;
/// A sample that is older than another by more than this was not overtaken. So many in a row mean that the clock went back.
pub const MAX_REORDER_NS: i64 = 500_000_000;
const GOING_BACK_SAMPLES: usize = 3;
/// A gap is so many usual intervals, and longer than a driver holds samples back that it stamps on arrival.
const GAP_INTERVALS: i64 = 3;
const MIN_GAP_NS: i64 = 25_000_000;
/// Through a longer gap a guess is no better than the images' own.
pub const MAX_GAP_NS: i64 = 250_000_000;
/// The readings at an instant are the mean over this time before it, which takes out most vibration.
const INSTANT_NS: i64 = 25_000_000;
/// So many give the scatter to a tenth.
const SCATTER_SAMPLES: usize = 32;

/// One message of an IMU, in its own axes.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ImuSample {
    /// By its own clock.
    pub stamp_ns: i64,
    /// The angular velocity, in rad/s.
    pub gyro: Vector3<f64>,
    /// The specific force, in m/s². At rest it is 9.8 upwards.
    pub accel: Vector3<f64>,
}

impl ImuSample {
    /// From the `angular_velocity` and the `linear_acceleration` of `sensor_msgs/Imu`.
    pub fn new(stamp_ns: i64, gyro: Vector3<f64>, accel: Vector3<f64>) -> Self {
        Self { stamp_ns, gyro, accel }
    }
}

/// The mean of the gyro and of the accelerometer over a short time.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub duration_s: f64,
    pub gyro: Vector3<f64>,
    pub accel: Vector3<f64>,
    /// For each of the two, the squared noise density that stands for what it may have missed.
    pub doubt: [f64; 2],
}

/// The readings between two instants.
#[derive(Debug, Clone)]
pub struct Span {
    pub readings: Vec<Reading>,
    /// Those at the two instants.
    pub edges: [Reading; 2],
}

impl Span {
    pub fn duration_s(&self) -> f64 {
        self.readings.iter().map(|reading| reading.duration_s).sum()
    }

    /// Adds the span that follows it.
    pub fn extend(&mut self, later: &Self) {
        self.readings.extend(&later.readings);
        self.edges[1] = later.edges[1];
    }
}

#[derive(Clone, Copy)]
struct Entry {
    sample: ImuSample,
    /// The usual interval up to it. Zero for the first.
    usual_ns: i64,
    /// The gyro's and the accelerometer's.
    histories: [History; 2],
}

impl Entry {
    fn new(sample: ImuSample, previous: Option<&Self>) -> Self {
        let usual_ns = previous.map_or(0, |previous| {
            let (usual_ns, interval_ns) =
                (previous.usual_ns, (sample.stamp_ns - previous.sample.stamp_ns).min(MAX_GAP_NS));
            if usual_ns == 0 {
                interval_ns
            } else {
                usual_ns + (interval_ns.min(2 * usual_ns + MIN_GAP_NS) - usual_ns) / 16
            }
        });
        let histories =
            previous.map_or_else(Default::default, |Self { sample: before, histories: [gyro, accel], .. }| {
                [
                    gyro.after(&before.gyro, &sample.gyro, &GYRO),
                    accel.after(&before.accel, &sample.accel, &ACCELEROMETER),
                ]
            });
        Self { sample, usual_ns, histories }
    }

    fn has_gap_until(&self, stamp_ns: i64) -> bool {
        self.usual_ns > 0 && stamp_ns - self.sample.stamp_ns > (GAP_INTERVALS * self.usual_ns).max(MIN_GAP_NS)
    }

    /// From `from_ns` to `to_ns`, which lie between this sample and the next. With no next one, this one is held.
    fn reading(&self, next: Option<&Self>, from_ns: i64, to_ns: i64) -> Reading {
        let ImuSample { stamp_ns, gyro, accel } = self.sample;
        let later = next.map_or(ImuSample { stamp_ns: to_ns, ..self.sample }, |next| next.sample);
        let interval_s = seconds(later.stamp_ns - stamp_ns);
        let share = (seconds(from_ns - stamp_ns) + seconds(to_ns - stamp_ns)) / (2.0 * interval_s);
        let unseen_s = if next.is_none() || self.has_gap_until(later.stamp_ns) { interval_s } else { 0.0 };
        let [of_gyro, of_accel] = next.unwrap_or(self).histories;
        Reading {
            duration_s: seconds(to_ns - from_ns),
            gyro: gyro.lerp(&later.gyro, share),
            accel: accel.lerp(&later.accel, share),
            doubt: [of_gyro.doubt(interval_s, unseen_s, &GYRO), of_accel.doubt(interval_s, unseen_s, &ACCELEROMETER)],
        }
    }
}

#[derive(Default)]
pub struct Samples {
    /// By rising stamp.
    entries: VecDeque<Entry>,
    /// The stamp up to which a frame set has needed them.
    needed_ns: Option<i64>,
    /// The last that came, if they were all far older than the newest.
    stale: Vec<ImuSample>,
    pub counts: ImuCounts,
}

impl Samples {
    pub fn push(&mut self, sample: ImuSample) {
        self.counts.received += 1;
        let is_readable = sample.gyro.iter().chain(&sample.accel).all(|value| value.abs() < MAX_READING);
        if !is_readable || !(-MAX_STAMP_NS..MAX_STAMP_NS).contains(&sample.stamp_ns) {
            self.counts.bad += 1;
        } else if self.entries.back().is_none_or(|newest| newest.sample.stamp_ns - sample.stamp_ns <= MAX_REORDER_NS) {
            self.counts.late += self.stale.drain(..).len() as u64;
            self.insert(sample);
        } else {
            self.stale.push(sample);
            if self.stale.len() == GOING_BACK_SAMPLES {
                self.go_back();
            }
        }
    }

    fn go_back(&mut self) {
        let stale = std::mem::take(&mut self.stale);
        self.entries.retain(|entry| entry.sample.stamp_ns < stale[0].stamp_ns);
        self.needed_ns = None;
        stale.into_iter().for_each(|sample| self.insert(sample));
    }

    fn insert(&mut self, sample: ImuSample) {
        let Self { entries, needed_ns, counts, .. } = self;
        let place = entries.partition_point(|entry| entry.sample.stamp_ns < sample.stamp_ns);
        if entries.get(place).is_some_and(|entry| entry.sample.stamp_ns == sample.stamp_ns) {
            counts.repeated += 1;
            return;
        }
        let previous = place.checked_sub(1).map(|before| &entries[before]);
        let entry = Entry::new(sample, previous);
        let ends_gap = previous.is_some_and(|previous| previous.has_gap_until(sample.stamp_ns));
        // A span is interpolated towards the first sample after it.
        let needed_from_ns = previous.filter(|_| !ends_gap).map_or(sample.stamp_ns, |it| it.sample.stamp_ns + 1);
        counts.late += u64::from(needed_ns.is_some_and(|needed_ns| needed_from_ns <= needed_ns));
        counts.gaps += u64::from(ends_gap);
        counts.gyro_clipped += u64::from(entry.histories[0].is_clipped);
        counts.accel_clipped += u64::from(entry.histories[1].is_clipped);
        entries.insert(place, entry);
        if entries.len() > MAX_SAMPLES {
            entries.pop_front();
        }
    }

    /// Says that a frame set has needed the samples up to a stamp, and that none is needed from before `kept_ns` earlier.
    pub fn advance(&mut self, stamp_ns: i64, kept_ns: i64) {
        self.needed_ns = Some(stamp_ns);
        // The newest stays, so that the next one shows a gap.
        while self.entries.get(1).is_some_and(|second| second.sample.stamp_ns < stamp_ns - kept_ns) {
            self.entries.pop_front();
        }
    }

    /// Whether no sample that is still to come, in order, could change a span up to this stamp.
    pub fn reach(&self, stamp_ns: i64) -> bool {
        self.entries.back().is_some_and(|newest| newest.sample.stamp_ns >= stamp_ns)
    }

    /// `None` unless there are samples throughout, but for short gaps.
    pub fn span(&self, from_ns: i64, to_ns: i64) -> Option<Span> {
        let edges = [self.reading_at(from_ns)?, self.reading_at(to_ns)?];
        Some(Span { readings: self.readings(from_ns, to_ns).collect::<Option<_>>()?, edges })
    }

    /// Each is `None` where a sample is missing for too long, and there is one such if all are.
    pub fn readings(&self, from_ns: i64, to_ns: i64) -> impl Iterator<Item = Option<Reading>> {
        let (mut index, mut start_ns) = (self.last_until(from_ns), from_ns);
        std::iter::from_fn(move || {
            if start_ns >= to_ns {
                return None;
            }
            let Some(own) = index.and_then(|index| self.entries.get(index)) else {
                start_ns = to_ns;
                return Some(None);
            };
            index = index.map(|index| index + 1);
            let next = index.and_then(|index| self.entries.get(index));
            let next = next.filter(|next| next.sample.stamp_ns <= to_ns || !own.has_gap_until(next.sample.stamp_ns));
            let until_ns = next.map_or(to_ns, |next| next.sample.stamp_ns);
            let from_ns = std::mem::replace(&mut start_ns, until_ns.min(to_ns));
            Some((until_ns - own.sample.stamp_ns <= MAX_GAP_NS).then(|| own.reading(next, from_ns, start_ns)))
        })
    }

    /// `None` unless there is a sample shortly before.
    pub fn reading_at(&self, stamp_ns: i64) -> Option<Reading> {
        let last = self.last_until(stamp_ns)?;
        let newest_ns = self.entries[last].sample.stamp_ns;
        let recent = self.entries.range(..=last).rev().take_while(|it| newest_ns - it.sample.stamp_ns < INSTANT_NS);
        let (mut gyro, mut accel, mut count) = (Vector3::zeros(), Vector3::zeros(), 0.0);
        for Entry { sample, .. } in recent {
            (gyro, accel, count) = (gyro + sample.gyro, accel + sample.accel, count + 1.0);
        }
        let mean = Reading { duration_s: 0.0, gyro: gyro / count, accel: accel / count, doubt: [0.0; 2] };
        (stamp_ns - newest_ns <= MAX_GAP_NS).then_some(mean)
    }

    /// The gyro's and the accelerometer's noise density, if all the scatter of the last samples up to a stamp is white.
    pub fn scatter(&self, stamp_ns: i64) -> Option<[f64; 2]> {
        let last = self.last_until(stamp_ns).filter(|&last| last >= 2)?;
        let middles = last.saturating_sub(SCATTER_SAMPLES).max(1)..last;
        let density = |of: fn(&ImuSample) -> Vector3<f64>| {
            let at = |index: usize| of(&self.entries[index].sample);
            let squares: f64 = middles.clone().map(|it| (at(it - 1) - 2.0 * at(it) + at(it + 1)).norm_squared()).sum();
            // A second difference has six times the variance, on each of three axes.
            (squares / (18 * middles.len()) as f64 * seconds(self.entries[last].usual_ns)).sqrt()
        };
        Some([density(|sample| sample.gyro), density(|sample| sample.accel)])
    }

    /// The last sample up to a stamp.
    pub fn sample_until(&self, stamp_ns: i64) -> Option<&ImuSample> {
        self.last_until(stamp_ns).map(|index| &self.entries[index].sample)
    }

    fn last_until(&self, stamp_ns: i64) -> Option<usize> {
        self.entries.partition_point(|entry| entry.sample.stamp_ns <= stamp_ns).checked_sub(1)
    }
}
