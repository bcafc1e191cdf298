//! What the tracker has found wrong with the IMU by holding it against the images, in words.

use nalgebra::Vector3;

use crate::calibration::advice_on_time_offset;
use crate::imu::STANDARD_GRAVITY;
use crate::pipeline::Pipeline;
use crate::warning::{Code, Warning};
use crate::{ImuCondition, ImuStatus};

/// A figure within this factor of a unit's is in that unit. A drone feels that much more or less than its weight.
const UNIT_TOLERANCE: f64 = 1.5;
/// What an accelerometer reads at rest, and a gyro at 1 rad/s, in the wrong units that drivers use.
const ACCEL_UNITS: [(f64, &str); 3] =
    [(1.0, "in g"), (1e3, "in thousandths of g, or in cm/s²"), (1e3 * STANDARD_GRAVITY, "in mm/s²")];
const GYRO_UNITS: [(f64, &str); 3] = [
    (1f64.to_degrees(), "in degrees a second"),
    (1e3, "in thousandths of rad/s"),
    (1f64.to_radians(), "rad/s that were taken for degrees a second and converted again"),
];
/// Below this, in m/s², an accelerometer feels no gravity.
const WEIGHTLESS: f64 = 0.7;
/// A disagreement of no known cause is told once it has lasted this long, as more motion often shows the cause.
const DISAGREEMENT_NS: i64 = 1_000_000_000;
/// A data sheet's noise is often ten times too small, and rotors add as much again.
const MAX_NOISE_FACTOR: f64 = 30.0;
/// Drivers that stamp on arrival stay under this.
const MAX_TIME_OFFSET_S: f64 = 0.02;
/// A mount that is taken from a drawing stays under this.
const MAX_MOUNT_ROTATION_DEG: f64 = 3.0;

impl Pipeline {
    /// That of the latest estimate, while estimates keep coming.
    pub(super) fn imu_status(&self) -> Option<&ImuStatus> {
        self.recent_estimate()?.imu.as_ref()
    }

    pub(super) fn check_imu(&self) -> Vec<Warning> {
        let Some(status) = self.imu_status() else { return Vec::new() };
        let mut warnings = Vec::from_iter(self.check_imu_condition().into_iter().chain(self.check_alignment()));
        if status.condition == ImuCondition::Fused {
            warnings.extend(check_noise(status).chain(self.check_imu_mount()).chain(self.check_time_offset(status)));
        }
        warnings
    }

    fn check_imu_condition(&self) -> Option<Warning> {
        // Samples of another time disagree in any way.
        let (condition, for_ns) = self.watch.imu.condition.filter(|_| self.check_imu_clock().is_none())?;
        let moved_frame = self.watch.imu.moved_frame.as_deref().unwrap_or_default();
        let (code, problem) = match condition {
            ImuCondition::Fused | ImuCondition::Starting | ImuCondition::Unplaced | ImuCondition::Silent => {
                return None;
            }
            ImuCondition::GyroDisagrees | ImuCondition::AccelerometerDisagrees if for_ns < DISAGREEMENT_NS => {
                return None;
            }
            ImuCondition::AccelerometerUnit { magnitude } => (Code::AccelerometerUnit, accelerometer_unit(magnitude)),
            // Its readings then disagree with the base's motion in any way.
            _ if !moved_frame.is_empty() => {
                let base = &self.assembly.base_frame;
                let problem = format!("the frame that carries it, {moved_frame}, moves against {base} on /tf");
                (
                    Code::ImuUnplaced,
                    format!("{problem}: make a frame that is rigid with it the base_frame, or use an IMU on {base}"),
                )
            }
            ImuCondition::GyroUnit { factor } => (Code::GyroUnit, gyro_unit(factor)),
            ImuCondition::Turned { rotation } => (Code::ImuTurned, turned(&rotation)),
            ImuCondition::Mirrored => {
                let problem = "its gyro's axes are left-handed: two are exchanged, or one has the wrong sign. Correct \
                               that in its driver";
                (Code::ImuMirrored, problem.into())
            }
            ImuCondition::GyroDisagrees => {
                let held = if self.params.online_calibration { "" } else { ", or set online_calibration: true" };
                let problem = "its gyro does not follow the rotation that the images show";
                let clock = advice_on_time_offset(self.stated_time_offset_s());
                let clock = clock.as_deref().unwrap_or("stamp it by the cameras' clock");
                (
                    Code::GyroDisagrees,
                    format!("{problem}: {clock}, and check that it is fixed rigidly to the cameras{held}"),
                )
            }
            ImuCondition::AccelerometerDisagrees => {
                let problem = "its accelerometer does not follow the motion that the images show, though its gyro does: \
                               check the signs and the order of its x, y and z, and that it reads +9.8 upwards at rest";
                (Code::AccelerometerDisagrees, problem.into())
            }
        };
        Some(Warning::new(code, format!("the IMU is left out, as {problem}")))
    }

    fn check_alignment(&self) -> Option<Warning> {
        let is_wanted = self.params.align_odom_to_gravity && !self.params.enable_ground_constraint_in_odometry;
        let message = "odom is not aligned with gravity, as the IMU was not fused in time for the first pose: call \
                       reset once it is";
        (is_wanted && !self.watch.imu.started_with_gravity?).then(|| Warning::new(Code::OdomUnaligned, message))
    }

    fn check_imu_mount(&self) -> Option<Warning> {
        let angle_deg = self.odometry()?.imu_mount_correction_rad(MAX_MOUNT_ROTATION_DEG.to_radians())?.to_degrees();
        self.watch.imu.moved_frame.is_none().then(|| {
            let message = format!(
                "the IMU is turned by {angle_deg:.0} degrees against its stated mount, which is allowed for: correct the \
                 mount, or use the calibration.yaml that `rigodom run` writes"
            );
            Warning::new(Code::ImuMountCorrected, message)
        })
    }

    fn check_time_offset(&self, status: &ImuStatus) -> Option<Warning> {
        ((status.time_offset_s - self.stated_time_offset_s()).abs() > MAX_TIME_OFFSET_S).then(|| {
            let message = format!(
                "the IMU has a time offset of {:+.0} ms against the cameras, which is allowed for: to start sooner, use \
                 the calibration.yaml that `rigodom run` writes",
                1e3 * status.time_offset_s
            );
            Warning::new(Code::ImuTimeOffset, message)
        })
    }
}

fn check_noise(status: &ImuStatus) -> impl Iterator<Item = Warning> {
    let sensors = [
        ("gyro", "gyro_noise_density", status.gyro_noise_factor),
        ("accelerometer", "accel_noise_density", status.accel_noise_factor),
    ];
    sensors.into_iter().filter(|&(.., factor)| factor > MAX_NOISE_FACTOR).map(|(sensor, parameter, factor)| {
        let message = format!(
            "the IMU's {sensor} is {factor:.0} times noisier than stated, which is allowed for: damp its vibration, or \
             raise {parameter}"
        );
        Warning::new(Code::ImuNoise, message).about(sensor)
    })
}

fn unit_of(figure: f64, units: &[(f64, &'static str)]) -> Option<&'static str> {
    units.iter().find(|(own, _)| (figure / own).ln().abs() < UNIT_TOLERANCE.ln()).map(|&(_, name)| name)
}

fn accelerometer_unit(magnitude: f64) -> String {
    let reads = format!("its accelerometer reads {magnitude:.2} where gravity is 9.8 m/s²");
    match unit_of(magnitude, &ACCEL_UNITS) {
        Some(unit) => format!("{reads}, so it reads {unit}: give it in m/s², with gravity left in"),
        None if magnitude < WEIGHTLESS => format!("{reads}: give its raw readings, with gravity left in"),
        None => format!("{reads}: correct its unit, and leave gravity in"),
    }
}

fn gyro_unit(factor: f64) -> String {
    let decimals = if factor < 10.0 { 3 } else { 0 };
    let reads = format!("its gyro reads {factor:.decimals$} times the rotation that the images show");
    match unit_of(factor, &GYRO_UNITS) {
        Some(unit) => format!("{reads}, so it reads {unit}: give it in rad/s"),
        None => format!("{reads}: correct its unit or the range that its driver assumes, to give rad/s"),
    }
}

fn turned(rotation: &Vector3<f64>) -> String {
    // Adding zero drops the sign of a zero.
    let axis = rotation.normalize().map(|part| (part * 100.0).round() / 100.0 + 0.0);
    format!(
        "its gyro's axes are turned against its stated mount, by {:.0} degrees about ({}, {}, {}) in the stated axes: \
         correct the mount in TF or in the calibration",
        rotation.norm().to_degrees(),
        axis.x,
        axis.y,
        axis.z
    )
}
