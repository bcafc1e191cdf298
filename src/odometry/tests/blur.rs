//! A rig that swings so fast that its exposure smears the images.

use super::*;
use crate::Imu;

/// Up to 3.5 rad/s, and back within a second.
fn swinging(time_s: f64) -> Isometry3<f64> {
    let wave = |amplitude: f64, rate: f64| amplitude * (1.0 - (rate * time_s).cos());
    standard_path(time_s) * Isometry3::rotation(Vector3::new(wave(0.1, 4.3), wave(0.1, 5.9), wave(0.5, 6.1)))
}

/// Each image is the mean of some instants of its exposure.
fn swing(exposure_s: f64, noise: f32, frames: usize) -> Drive {
    const INSTANTS: usize = 7;
    let imu = Imu::new(Isometry3::identity());
    let settings = Settings { fuse_imu: true, ..Settings::default() };
    let mut drive = Drive::with(rig(1).with_imu(imu).unwrap(), &rig(1), &settings, 1);
    (drive.path, drive.imu) = (swinging, Some(ImuSimulator::new(imu, -100_000_000, 5_000_000, 1)));
    drive.simulator.noise = noise;
    drive.run_with(frames, |drive, shots| {
        for Shot { camera, stamp_ns, content } in shots.iter_mut().filter(|_| exposure_s > 0.0) {
            let instants: [_; INSTANTS] = std::array::from_fn(|instant| {
                let time_s = drive.time_s() + exposure_s * ((instant as f64 + 0.5) / INSTANTS as f64 - 0.5);
                drive.simulator.shot(*camera, *stamp_ns, &swinging(time_s)).content.data
            });
            for (at, grey) in content.data.iter_mut().enumerate() {
                *grey = (instants.iter().map(|image| usize::from(image[at])).sum::<usize>() / INSTANTS) as u8;
            }
        }
    });
    drive
}

#[track_caller]
fn assert_found(drive: &Drive, exposure_s: f64) {
    let found_s = drive.odometry.tracker.estimator.exposure_time_s(0);
    assert!((found_s - exposure_s).abs() <= 0.15 * exposure_s, "{found_s} s for {exposure_s}");
}

#[test]
fn the_exposure_time_is_found_from_the_blur_and_noise_does_not_pass_for_that() {
    for (exposure_s, noise) in [(0.0, 1.5), (0.0, 5.0), (0.0, 10.0), (0.012, 1.5), (0.02, 5.0)] {
        assert_found(&swing(exposure_s, noise, 30), exposure_s);
    }
}

#[test]
fn patches_are_found_precisely_through_a_blur_that_keeps_changing() {
    let drive = swing(0.02, 1.5, 60);
    assert_found(&drive, 0.02);
    let residual_px = drive.results[30..].iter().map(|outcome| outcome.estimate.residual_px).sum::<f64>() / 30.0;
    assert!(residual_px < 0.35, "{residual_px}");
    assert_all(&drive.results, State::Tracking);
    assert_honest(&drive.results);
}

#[test]
fn a_gap_in_the_stamps_is_not_taken_for_a_fast_motion_that_blurs() {
    let mut drive = swing(0.02, 1.5, 30);
    // From here on the rig stands still, and it turns by two reaches of a search while no frame comes.
    drive.path =
        |time_s| swinging(29.0 / 30.0) * Isometry3::rotation(Vector3::z() * if time_s > 2.0 { 0.4 } else { 0.0 });
    drive.imu = None;
    drive.run(3);
    drive.frame += 60;
    assert_all(drive.run(3), State::Tracking);
    assert!(drive.last().motion().odom_from_base.rotation.angle_to(&drive.last().truth.rotation) < 0.02);
}
