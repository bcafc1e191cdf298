//! The tracker with an IMU, in motion that shows little or nothing of the IMU's calibration.

use super::inertial::{drive_with, fusing, imu};
use super::*;
use crate::sim::Scene;
use crate::{Imu, ImuCondition};

type Path = fn(f64) -> Isometry3<f64>;

fn straight<const SPEED_M_S: u8>(time_s: f64) -> Isometry3<f64> {
    Isometry3::translation(f64::from(SPEED_M_S) * time_s, 0.0, 0.0)
}

/// The standard path's circle, with no sway.
fn circle(time_s: f64) -> Isometry3<f64> {
    let heading = time_s / 3.0;
    Isometry3::new(3.0 * Vector3::new(heading.sin(), 1.0 - heading.cos(), 0.0), Vector3::z() * heading)
}

impl Drive {
    /// How far the IMU's estimated mount and clock are from those of `real`, in degrees and milliseconds.
    fn imu_errors(&self, real: &Imu) -> (f64, f64) {
        let found = *self.odometry.refined_rig().imu().unwrap();
        let angle_rad = found.base_from_imu.rotation.angle_to(&real.base_from_imu.rotation);
        (angle_rad.to_degrees(), 1e3 * (found.time_offset_s - real.time_offset_s).abs())
    }
}

#[test]
fn a_rig_that_starts_at_a_steady_speed_finds_gravity_and_learns_nothing_false_of_its_imu() {
    let paths: [(u8, Path); 4] = [(2, straight::<2>), (5, straight::<5>), (12, straight::<12>), (20, straight::<20>)];
    let cases = paths.into_iter().flat_map(|(speed_m_s, path)| [10, 30].map(|rate_hz| (speed_m_s, path, rate_hz)));
    for (speed_m_s, path, rate_hz) in cases {
        for seed in full_or(1..=5, 3..=3) {
            let mut drive = drive_with(imu(), &fusing(), seed);
            (drive.path, drive.simulator.scene) = (path, Scene::street(seed));
            for _ in 0..full_or(6, 3) * rate_hz {
                drive.run(1);
                drive.frame += 30 / rate_hz - 1;
            }
            let from = |time_s: f64| drive.results.iter().filter(move |it| it.estimate.stamp_ns as f64 > time_s * 1e9);
            let worst_deg =
                |time_s| from(time_s).filter(|it| it.imu().up.is_some()).map(Outcome::tilt_deg).fold(0.0, f64::max);
            let (first_deg, later_deg, (mount_deg, _)) = (worst_deg(0.0), worst_deg(2.0), drive.imu_errors(&imu()));
            let case = format!("{speed_m_s} m/s, {rate_hz} Hz, seed {seed}");
            println!("{case}: tilt up to {first_deg:.2}, from 2 s on {later_deg:.2}, mount {mount_deg:.2} degrees");
            assert!(from(0.75).all(|it| it.imu().condition == ImuCondition::Fused), "{case}");
            assert!(from(1.75).all(|it| it.imu().up.is_some()), "{case}");
            // With 2 m between its frames, so small a camera takes longer to show the acceleration.
            let max_later_deg = if (speed_m_s, rate_hz) == (20, 10) { 2.5 } else { 1.0 };
            assert!(first_deg < 4.0 && later_deg < max_later_deg && mount_deg < 0.1, "{case}");
        }
    }
}

#[test]
fn a_steady_or_slowly_changing_turn_does_not_pass_for_a_wrong_clock_or_mount() {
    let swerve: Path = |time_s| Isometry3::new(Vector3::x() * 0.3 * time_s, Vector3::z() * 0.3 * (0.5 * time_s).cos());
    for path in [circle, swerve] {
        let mut drive = drive_with(imu(), &fusing(), 1);
        drive.path = path;
        for _ in 0..180 {
            drive.run(1);
            assert_eq!(drive.odometry.imu_mount_correction_rad(3f64.to_radians()), None);
        }
        let (mount_deg, offset_ms) = drive.imu_errors(&imu());
        assert!(offset_ms < 1.0 && drive.last().tilt_deg() < 0.5, "{mount_deg} degrees, {offset_ms} ms");
    }
}

#[test]
fn a_wrong_mount_and_clock_are_found_once_the_steady_motion_ends() {
    let turn = nalgebra::UnitQuaternion::from_scaled_axis(Vector3::new(0.05, -0.06, 0.03));
    let real = Imu { base_from_imu: imu().base_from_imu * turn, time_offset_s: 0.008, ..imu() };
    let mut drive = drive_with(real, &fusing(), 1);
    drive.path = |time_s| {
        let swing = |rate: f64| 0.1 * (1.0 - (rate * (time_s - 2.0).max(0.0)).cos());
        circle(time_s) * Isometry3::rotation(Vector3::new(swing(3.7), swing(4.9), swing(4.1)))
    };
    drive.run(60);
    assert_eq!(drive.odometry.imu_mount_correction_rad(0.0), None);
    assert!(drive.run(90).iter().all(|it| it.imu().condition == ImuCondition::Fused));
    let (mount_deg, offset_ms) = drive.imu_errors(&real);
    assert!(mount_deg < 0.25 && offset_ms < 0.5 && drive.last().tilt_deg() < 0.5, "{mount_deg} {offset_ms}");
    assert!(drive.odometry.imu_mount_correction_rad(3f64.to_radians()).is_some());
}
