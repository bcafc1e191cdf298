//! A recording's IMU: the rate and the gaps of all its samples, and what tracking its start has shown.

use anyhow::Result;
use serde::Serialize;

use super::facts::figure;
use crate::cli::report::imu::ImuSummary;
use crate::cli::report::score::Percentiles;
use crate::pipeline::Findings;
use crate::recording::{Recording, is_leap};
use crate::warning::{Code, Warning};

/// As in the tracker: a gap is so many usual steps, and longer than a driver holds samples back.
const GAP_INTERVALS: f64 = 3.0;
const MIN_GAP_MS: f64 = 25.0;
/// Fewer samples than this, with a leap before and after them, have stray stamps.
const MIN_RUN: usize = 32;

#[derive(Serialize)]
pub struct ImuFacts {
    /// Its topic, or `imu0`.
    name: String,
    samples: usize,
    /// From the mean of the steps that are no gaps, as some drivers stamp several samples at once.
    rate_hz: Option<f64>,
    gaps: usize,
    longest_gap_ms: Option<f64>,
    /// The median length of the accelerometer's readings, which is 9.8 in the right unit.
    accel_magnitude: Option<f64>,
    /// `fused` says that its units and axes agree with the images.
    condition: Option<&'static str>,
    time_offset_ms: Option<f64>,
}

impl ImuFacts {
    pub const HEADER: [&str; 8] =
        ["IMU", "samples", "rate", "gaps", "longest", "accelerometer", "against the images", "time offset"];

    /// `None` if the recording has no IMU.
    pub fn of(recording: &Recording, findings: &mut Findings) -> Result<Option<Self>> {
        let Some(source) = &recording.imu else { return Ok(None) };
        let name = source.topic().map_or("imu0", |topic| &topic.name).to_owned();
        let (mut stamps_ns, mut magnitudes) = (Vec::new(), Vec::new());
        recording.visit_imu(|sample| {
            stamps_ns.push(sample.stamp_ns);
            magnitudes.extend(Some(sample.accel.norm()).filter(|magnitude| magnitude.is_finite()));
        })?;
        let steps_ms = steps_ms(&stamps_ns);
        let Percentiles { p50: usual_ms, max: longest_ms, .. } = Percentiles::of(steps_ms.iter().copied());
        let (gaps_ms, usual): (Vec<f64>, Vec<f64>) =
            steps_ms.iter().partition(|&&step_ms| step_ms > MIN_GAP_MS.max(GAP_INTERVALS * usual_ms));
        let gaps = gaps_ms.len();
        if gaps > 0 {
            let advice = if source.topic().is_some() { ", or record with reliable QoS if it offers that" } else { "" };
            let message = format!(
                "the IMU's samples on {name} have {gaps} gaps, the longest {longest_ms:.0} ms: check its driver{advice}"
            );
            findings.add(Warning::new(Code::ImuGaps, message));
        }
        Ok(Some(Self {
            name,
            samples: stamps_ns.len(),
            rate_hz: (!usual.is_empty()).then(|| 1e3 * usual.len() as f64 / usual.iter().sum::<f64>()),
            gaps,
            longest_gap_ms: (gaps > 0).then_some(longest_ms),
            accel_magnitude: (!magnitudes.is_empty()).then(|| Percentiles::of(magnitudes).p50),
            condition: None,
            time_offset_ms: None,
        }))
    }

    pub fn add_tracked(&mut self, summary: &ImuSummary) {
        self.condition = Some(summary.condition);
        self.time_offset_ms = summary.estimates.as_ref().map(|estimates| estimates.time_offset_ms);
    }

    pub fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.samples.to_string(),
            figure(self.rate_hz, 1, "Hz"),
            self.gaps.to_string(),
            figure(self.longest_gap_ms, 1, "ms"),
            figure(self.accel_magnitude, 2, "m/s²"),
            self.condition.unwrap_or("-").replace('_', " "),
            figure(self.time_offset_ms, 1, "ms"),
        ]
    }
}

/// The steps between the stamps in the order of time, without strays, and with none where the clock goes back.
fn steps_ms(stamps_ns: &[i64]) -> Vec<f64> {
    let runs = || stamps_ns.chunk_by(|&before, &after| !is_leap(before, after) && !is_leap(after, before));
    // A very slow IMU has only short runs.
    let min_run = MIN_RUN.min(runs().map(<[i64]>::len).max().unwrap_or(0) / 2);
    let mut kept_ns = Vec::from_iter(runs().filter(|run| run.len() >= min_run).flatten().copied());
    let mut steps_ms = Vec::new();
    for pass_ns in kept_ns.chunk_by_mut(|&before, &after| !is_leap(after, before)) {
        pass_ns.sort_unstable();
        steps_ms.extend(pass_ns.windows(2).map(|pair| pair[1].abs_diff(pair[0]) as f64 / 1e6).filter(|&ms| ms > 0.0));
    }
    steps_ms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_missing_samples_lengthen_a_step() {
        type Spoil = fn(&mut Vec<i64>);
        let cases: [(Spoil, &[f64]); 6] = [
            (|ms| ms.chunks_mut(10).for_each(|chunk| chunk.swap(3, 4)), &[]),
            (|ms| ms[100] += 100_000, &[10.0]),
            (|ms| [ms[0], ms[399]] = [-100_000, 100_000], &[]),
            (|ms| ms.extend_from_within(..), &[]),
            (|ms| _ = ms.drain(100..300), &[1005.0]),
            (|ms| ms.retain(|ms| ms % 600 == 0), &[600.0; 3]),
        ];
        for (spoil, expected_ms) in cases {
            let mut stamps_ms = Vec::from_iter((0..2000).step_by(5));
            spoil(&mut stamps_ms);
            let mut steps_ms = steps_ms(&Vec::from_iter(stamps_ms.iter().map(|ms| ms * 1_000_000)));
            steps_ms.retain(|&ms| ms != 5.0);
            assert_eq!(steps_ms, expected_ms);
        }
    }
}
