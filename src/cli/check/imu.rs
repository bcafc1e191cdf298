//! A recording's IMU: the rate and the gaps of all its samples, and what tracking its start has shown.

use anyhow::Result;
use serde::Serialize;

use super::facts::figure;
use crate::cli::report::imu::ImuSummary;
use crate::cli::report::score::Percentiles;
use crate::pipeline::Findings;
use crate::recording::Recording;
use crate::warning::{Code, Warning};

/// As in the tracker: a gap is so many usual steps, and longer than a driver holds samples back.
const GAP_INTERVALS: f64 = 3.0;
const MIN_GAP_MS: f64 = 25.0;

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
    accel_magnitude: f64,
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
        let (mut samples, mut previous_ns, mut steps_ms, mut magnitudes) = (0, None, Vec::new(), Vec::new());
        recording.visit_imu(|sample| {
            samples += 1;
            let step_ms = previous_ns.replace(sample.stamp_ns).map(|ns| (sample.stamp_ns - ns) as f64 / 1e6);
            steps_ms.extend(step_ms.filter(|&step_ms| step_ms > 0.0));
            magnitudes.extend(Some(sample.accel.norm()).filter(|magnitude| magnitude.is_finite()));
        })?;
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
            samples,
            rate_hz: (!usual.is_empty()).then(|| 1e3 * usual.len() as f64 / usual.iter().sum::<f64>()),
            gaps,
            longest_gap_ms: (gaps > 0).then_some(longest_ms),
            accel_magnitude: Percentiles::of(magnitudes).p50,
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
            figure(Some(self.accel_magnitude), 2, "m/s²"),
            self.condition.unwrap_or("-").replace('_', " "),
            figure(self.time_offset_ms, 1, "ms"),
        ]
    }
}
