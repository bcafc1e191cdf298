//! What a run has made of its IMU.

use serde::Serialize;

use crate::{ImuCondition, ImuCounts, ImuStatus};

/// `imu` in `summary.json`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct ImuSummary {
    /// At the last frame set.
    pub condition: &'static str,
    pub fused_frames: usize,
    /// As of the last frame set in which it was fused.
    #[serde(flatten)]
    pub estimates: Option<ImuEstimates>,
    pub counts: Counts,
}

#[derive(Debug, Clone, Serialize)]
pub struct ImuEstimates {
    /// Its stamp less the cameras'.
    pub time_offset_ms: f64,
    pub gyro_bias: [f64; 3],
    pub accel_bias: [f64; 3],
    pub gyro_noise_factor: f64,
    pub accel_noise_factor: f64,
}

/// As [`ImuCounts`], whose layout in a file is the command's to keep.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Counts {
    pub received: u64,
    pub bad: u64,
    pub repeated: u64,
    pub late: u64,
    pub gyro_clipped: u64,
    pub accel_clipped: u64,
    pub gaps: u64,
}

impl ImuSummary {
    /// Takes the status of the next frame set.
    pub fn push(&mut self, status: &ImuStatus) {
        let ImuCounts { received, bad, repeated, late, gyro_clipped, accel_clipped, gaps } = status.counts;
        self.counts = Counts { received, bad, repeated, late, gyro_clipped, accel_clipped, gaps };
        self.condition = status.condition.name();
        if status.condition == ImuCondition::Fused {
            self.fused_frames += 1;
            self.estimates = Some(ImuEstimates {
                time_offset_ms: 1e3 * status.time_offset_s,
                gyro_bias: status.gyro_bias.into(),
                accel_bias: status.accel_bias.into(),
                gyro_noise_factor: status.gyro_noise_factor,
                accel_noise_factor: status.accel_noise_factor,
            });
        }
    }
}
