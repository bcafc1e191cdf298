//! The IMU as the run has left it.

use super::html::section;
use crate::Odometry;
use crate::cli::report::imu::{Counts, ImuEstimates, ImuSummary};

pub fn imu(summary: &ImuSummary, frames: usize, odometry: Option<&Odometry>) -> String {
    let Counts { received, bad, repeated, late, gyro_clipped, accel_clipped, gaps } = summary.counts;
    let samples = format!(
        "{received}, with {gaps} gaps: {} dropped, {late} late, {} clipped",
        bad + repeated,
        gyro_clipped.max(accel_clipped)
    );
    let mut rows = vec![("Fused", format!("in {} of {frames} frame sets", summary.fused_frames)), ("Samples", samples)];
    if let Some(ImuEstimates { time_offset_ms, gyro_bias, accel_bias, gyro_noise_factor, accel_noise_factor }) =
        &summary.estimates
    {
        let sensor = |[x, y, z]: &[f64; 3], unit, factor: &f64| {
            format!("a bias of {x:.4}, {y:.4}, {z:.4} {unit}, and {factor:.1} times the stated noise")
        };
        rows.extend([
            ("Time offset", format!("{time_offset_ms:+.2} ms <small>its stamp less the cameras'</small>")),
            ("Gyro", sensor(gyro_bias, "rad/s", gyro_noise_factor)),
            ("Accelerometer", sensor(accel_bias, "m/s²", accel_noise_factor)),
        ]);
        rows.extend(odometry.and_then(mount_correction_deg).map(|deg| ("Mount turned by", format!("{deg:.2}°"))));
    }
    let rows: String = rows.iter().map(|(name, value)| format!("<tr><th>{name}<td>{value}")).collect();
    section("IMU", "as estimated; the findings say why if it was left out", &format!("<table>{rows}</table>"))
}

fn mount_correction_deg(odometry: &Odometry) -> Option<f64> {
    let (given, refined) = (odometry.rig().imu()?.base_from_imu, odometry.refined_rig().imu()?.base_from_imu);
    Some(given.rotation.angle_to(&refined.rotation).to_degrees())
}
