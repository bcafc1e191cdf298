//! What the scores need of a run's frame sets: totals over all, and an even choice of single ones.

use std::collections::BTreeMap;

use nalgebra::{Isometry3, Point3};

use super::score::quantile;
use crate::{Estimate, State};

/// Nine minutes at 30 Hz. Of a longer run, from half as many to this many are kept.
pub const MAX_SAMPLES: usize = 1 << 14;
/// 2^64 over the golden ratio. Its multiples spread evenly, and fall into step with no rhythm of cameras or keyframes.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
/// With four pairs that fire apart, a quarter of the intervals are the longest. Those above this share are gaps.
const INTERVAL_QUANTILE: f64 = 0.9;

/// One frame set.
#[derive(Debug, Clone)]
pub struct Sample {
    pub stamp_ns: i64,
    /// By the pipeline's clock, as the findings are.
    pub time_s: f64,
    pub state: State,
    pub odom_from_base: Option<Isometry3<f64>>,
    /// The RMS error that the covariance expects of the position in metres, and of the orientation in radians.
    pub sigmas: [f64; 2],
    pub inliers: usize,
    pub residual_px: f64,
    pub latency_ms: f64,
    /// Since the frame set before. [`Samples::push`] sets it.
    pub interval_ns: i64,
}

impl Sample {
    pub fn new(estimate: &Estimate, time_s: f64, latency_ms: f64) -> Self {
        let Estimate { stamp_ns, state, inliers, residual_px, ref motion, .. } = *estimate;
        let covariance = motion.as_ref().map(|motion| motion.pose_covariance).unwrap_or_default();
        let sigmas = [0, 3].map(|first| covariance.fixed_view::<3, 3>(first, first).trace().sqrt());
        let odom_from_base = motion.as_ref().map(|motion| motion.odom_from_base);
        Self { stamp_ns, time_s, state, odom_from_base, sigmas, inliers, residual_px, latency_ms, interval_ns: 0 }
    }

    pub fn position(&self) -> Option<Point3<f64>> {
        Some(self.odom_from_base?.translation.vector.into())
    }
}

#[derive(Default)]
pub struct Samples {
    pub count: usize,
    pub without_pose: usize,
    pub states: BTreeMap<&'static str, usize>,
    pub duration_ns: i64,
    pub path_m: f64,
    pub max_latency_ms: f64,
    pub last_stamp_ns: Option<i64>,
    last_position: Option<Point3<f64>>,
    /// Each with how many halvings it outlasts. The first outlasts all.
    kept: Vec<(u32, Sample)>,
    halvings: u32,
}

impl Samples {
    pub fn push(&mut self, mut sample: Sample) {
        let before_ns = self.last_stamp_ns.replace(sample.stamp_ns).unwrap_or(sample.stamp_ns);
        sample.interval_ns = sample.stamp_ns.saturating_sub(before_ns).max(0);
        self.duration_ns = self.duration_ns.saturating_add(sample.interval_ns);
        self.max_latency_ms = self.max_latency_ms.max(sample.latency_ms);
        *self.states.entry(sample.state.name()).or_default() += 1;
        match sample.position() {
            Some(position) => {
                self.path_m += (position - self.last_position.replace(position).unwrap_or(position)).norm()
            }
            None => self.without_pose += 1,
        }

        let rank = (self.count as u64).wrapping_mul(GOLDEN).leading_zeros();
        self.count += 1;
        if self.kept.len() == MAX_SAMPLES {
            self.halvings += 1;
            self.kept.retain(|(rank, _)| *rank >= self.halvings);
        }
        if rank >= self.halvings {
            self.kept.push((rank, sample));
        }
    }

    /// In the order of the run.
    pub fn kept(&self) -> impl Iterator<Item = &Sample> + Clone {
        self.kept.iter().map(|(_, sample)| sample)
    }

    /// The longest time between two frame sets that is no gap.
    pub fn frame_interval_ms(&self) -> f64 {
        quantile(self.kept().skip(1).map(|sample| sample.interval_ns as f64 / 1e6), INTERVAL_QUANTILE)
    }
}

#[cfg(test)]
impl Sample {
    /// A frame set of a run at 10 Hz.
    pub fn at(frame: usize, state: State, pose: Isometry3<f64>) -> Self {
        Self {
            stamp_ns: frame as i64 * 100_000_000,
            time_s: frame as f64 / 10.0,
            state,
            odom_from_base: (state != State::Lost).then_some(pose),
            sigmas: [0.0; 2],
            inliers: 100,
            residual_px: 0.1,
            latency_ms: 1.0,
            interval_ns: 0,
        }
    }
}

#[cfg(test)]
impl FromIterator<Sample> for Samples {
    fn from_iter<T: IntoIterator<Item = Sample>>(all: T) -> Self {
        let mut samples = Self::default();
        all.into_iter().for_each(|sample| samples.push(sample));
        samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_exact_totals_and_an_even_choice_that_follows_no_rhythm() {
        let count = 20 * MAX_SAMPLES;
        let sample = |frame: usize| {
            let state = if frame % 4 == 1 { State::Lost } else { State::Tracking };
            Sample::at(frame, state, Isometry3::translation(frame as f64, 0.0, 0.0))
        };
        let samples: Samples = (0..count).map(sample).collect();
        assert_eq!((samples.count, samples.without_pose, samples.path_m), (count, count / 4, count as f64 - 1.0));
        assert_eq!((samples.duration_ns, samples.frame_interval_ms()), ((count as i64 - 1) * 100_000_000, 100.0));

        let kept = Vec::from_iter(samples.kept());
        assert!((MAX_SAMPLES / 2..=MAX_SAMPLES).contains(&kept.len()) && kept[0].stamp_ns == 0);
        assert!(kept.windows(2).all(|step| step[1].time_s - step[0].time_s < 6.0));
        let lost = kept.iter().filter(|sample| sample.state == State::Lost).count();
        assert!((lost as f64 / kept.len() as f64 - 0.25).abs() < 0.005);
    }
}
