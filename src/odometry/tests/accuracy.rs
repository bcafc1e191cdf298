//! The pose stays right on rigs and in scenes that are not ideal.

use super::*;
use crate::sim::Block;

#[test]
fn one_to_four_pairs_track_two_metres_within_five_millimetres() {
    let mut outcomes = Vec::new();
    for (pairs, lens) in
        [(1, LensKind::Pinhole), (2, LensKind::Radtan), (3, LensKind::Equidistant), (4, LensKind::Pinhole)]
    {
        let rig = standard_rig(pairs, [400, 300], lens).unwrap();
        let mut drive = Drive::with(rig.clone(), &rig, &Settings::default(), pairs as u64);
        assert_all(drive.run(75), State::Tracking);
        drive.assert_within_m(0.005);
        assert!(drive.last().estimate.pairs.iter().all(|pair| pair.stereo_rotation.norm() < 5e-4));
        outcomes.append(&mut drive.results);
    }
    assert_honest(&outcomes);
}

#[test]
fn unequal_exposure_and_motion_blur_do_no_harm() {
    let mut drive = Drive::new(2, 5);
    let outcomes = drive.run_with(60, |drive, shots| {
        for shot in shots {
            let at = |late_s: f64| {
                drive.simulator.shot(shot.camera, 0, &standard_path(drive.time_s() + late_s)).content.data
            };
            let gain = if shot.camera % 2 == 0 { 1.0 } else { 0.6 + 0.1 * drive.time_s() };
            for ((pixel, before), after) in shot.content.data.iter_mut().zip(at(-0.008)).zip(at(0.008)) {
                *pixel = (gain * (f64::from(*pixel) + f64::from(before) + f64::from(after)) / 3.0 + 5.0) as u8;
            }
        }
    });
    assert_all(outcomes, State::Tracking);
    drive.assert_within_m(0.005);
}

#[test]
fn a_vehicle_that_fills_the_front_view_is_outvoted_and_named() {
    // While it creeps by less than the noise, it drags the pose unnoticed. A vergence that is yet unknown prolongs that.
    for (online_calibration, drag_m) in [(false, 0.01), (true, 0.015)] {
        let mut drive = Drive::with(rig(3), &rig(3), &Settings { online_calibration, ..Settings::default() }, 8);
        for _ in 0..90 {
            // It stands while its landmarks earn their votes, and then drives off ahead of the rig.
            let ahead = standard_path(drive.time_s() - 0.3) * Isometry3::translation(1.8, 0.0, 0.0);
            drive.simulator.scene.mover = Some(Block { world_from_block: ahead, size_m: Vector3::new(0.4, 3.0, 1.9) });
            drive.run(1);
        }
        drive.assert_within_m(drag_m);
        assert!(drive.last().error_m() < 0.01);
        let is_named = |outcome: &Outcome| outcome.estimate.pairs[0].condition == Condition::Disagrees;
        let named = drive.results.iter().position(is_named);
        let (unnoticed, noticed) = drive.results.split_at(named.filter(|&frame| frame < 20).unwrap());
        assert_all(unnoticed, State::Tracking);
        assert_all(noticed, State::Degraded);
        assert!(noticed.iter().all(|outcome| outcome.twist_error().amax() < 5.0));
    }
}

#[test]
fn a_dead_stop_and_a_gap_are_measured_and_not_predicted() {
    let mut drive = Drive::new(1, 9);
    drive.path = |time_s| standard_path(if time_s < 2.0 { 1.5 * time_s } else { 3.0 });
    drive.run(30);
    drive.frame += 6;
    drive.run(35);
    assert_all(&drive.results, State::Tracking);
    drive.assert_within_m(0.01);
    assert!(drive.last().motion().twist.norm() < 0.02);
}

#[test]
fn a_rotation_during_a_gap_is_found_far_from_the_prediction() {
    let mut drive = Drive::new(1, 11);
    drive.path =
        |time_s| if time_s < 0.4 { still(time_s) } else { Isometry3::new(Vector3::x() * 0.1, Vector3::z() * 0.28) };
    drive.run(10);
    drive.frame += 15;
    assert!(drive.run(3).iter().all(|outcome| outcome.estimate.inliers > 0 && outcome.error_m() < 0.005));
}

#[test]
fn a_few_landmarks_that_are_found_after_a_gap_leave_the_distance_in_doubt() {
    let mut drive = Drive::new(1, 11);
    drive.run(60);
    let (speed, last) = (drive.last().motion().twist.xyz().norm(), drive.shots());
    drive.frame += 90;
    // A corner of the last view is still there, as far things are, and the rest is blank.
    let outcomes = drive.run_with(1, |_, shots| {
        for (shot, old) in shots.iter_mut().zip(&last) {
            let (picture, stride) = (&mut shot.content.data, old.content.stride);
            for (at, level) in picture.iter_mut().enumerate() {
                *level =
                    if at % stride < stride * 2 / 5 && at / stride < stride / 3 { old.content.data[at] } else { 0 };
            }
        }
    });
    assert!((10..30).contains(&outcomes[0].estimate.inliers), "{}", outcomes[0].estimate.inliers);
    assert!(outcomes[0].motion().pose_covariance.m11.sqrt() > 2.5 * speed);
}

#[test]
fn a_standstill_does_not_drift() {
    let mut drive = Drive::reported(10);
    (drive.path, drive.simulator.noise) = (still, 2.0);
    let outcomes = drive.run(full_or(18_000, 600));
    assert_all(outcomes, State::Tracking);
    let worst = |error: fn(&Outcome) -> f64| outcomes.iter().map(error).fold(0.0, f64::max);
    let (translation_m, rotation_deg) =
        (worst(Outcome::error_m), worst(|outcome| outcome.motion().odom_from_base.rotation.angle().to_degrees()));
    let speed = outcomes.iter().map(|outcome| outcome.motion().twist.xyz()).sum::<Vector3<f64>>().norm()
        / outcomes.len() as f64;
    println!(
        "standstill: within {:.3} mm and {rotation_deg:.4} degrees, mean velocity {:.5} mm/s",
        1e3 * translation_m,
        1e3 * speed
    );
    assert!(translation_m < 0.005 && rotation_deg < 0.1 && speed < 0.001);
    assert_honest(&drive.results);
}
