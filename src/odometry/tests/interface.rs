//! What the public calls promise.

use super::*;
use crate::{Backend, Error, FrameSet, Image};

#[test]
fn the_bits_depend_on_no_thread_count_pacing_or_early_submission() {
    let on_threads = |threads| Drive::with(rig(2), &rig(2), &Settings { threads, ..Settings::default() }, 1);
    let (mut hurried, mut paced) = (on_threads(1), on_threads(5));
    let sets: Vec<_> = (0..50)
        .map(|frame| hurried.simulator.shots(frame * INTERVAL_NS, &standard_path(frame as f64 / 20.0)))
        .collect();
    let expected: Vec<_> = sets.iter().map(|shots| hurried.feed(shots).estimate.clone()).collect();
    for (shots, expected) in sets.iter().zip(expected) {
        for shot in shots.iter().rev() {
            paced.odometry.submit(shot.camera, shot.stamp_ns, shot.content.view().unwrap()).unwrap();
        }
        // Dropping it finishes the frame.
        assert_eq!(*paced.odometry.track(&frame_set(shots).unwrap()).unwrap().estimate(), expected);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

#[test]
fn a_bad_set_is_refused_and_changes_nothing() {
    let (mut clean, mut drive) = (Drive::new(1, 2), Drive::new(1, 2));
    let old = drive.shots();
    drive.run(5);
    let pixels = [0; 100 * 100];
    let with_image = |camera| {
        let mut set = FrameSet::new();
        set.insert(camera, i64::MAX, Image::mono8(&pixels, 100, 100).unwrap());
        set
    };
    for (set, words) in [
        (FrameSet::new(), "no image"),
        (with_image(0), "camera front_left_optical: the image is 100x100"),
        (with_image(2), "the rig has 2 cameras"),
        (frame_set(&old).unwrap(), "before the previous set's"),
    ] {
        let error = drive.odometry.step(&set).unwrap_err();
        assert!(matches!(error, Error::Image(_) | Error::FrameSet(_)) && error.to_string().contains(words), "{error}");
    }
    assert_eq!(drive.run(5)[4].estimate, clean.run(10)[9].estimate);
}

#[test]
fn pairs_join_and_leave_with_no_step() {
    let mut drive = Drive::with(rig(1), &rig(2), &Settings::default(), 3);
    drive.run_with(30, |_, shots| shots.truncate(2));
    drive.odometry.set_rig(rig(2)).unwrap();
    assert_all(&drive.run(20)[1..], State::Tracking);
    drive.odometry.set_rig(Rig::from_consecutive_pairs(rig(2).cameras()[2..].to_vec()).unwrap()).unwrap();
    let outcomes = drive.run_with(20, |_, shots| {
        shots.drain(..2);
        shots.iter_mut().for_each(|shot| shot.camera -= 2);
    });
    assert_all(outcomes, State::Tracking);
    drive.assert_within_m(0.005);
}

#[test]
fn resume_goes_on_from_the_last_pose_and_reset_from_the_identity() {
    let mut drive = Drive::new(1, 4);
    let before = drive.run(40)[39].motion().odom_from_base;
    drive.odometry.resume();
    drive.frame = 0;
    let outcomes = drive.run(5);
    assert_all(&outcomes[1..], State::Tracking);
    assert!(before.inv_mul(&outcomes[4].motion().odom_from_base).translation.vector.norm() < 0.04);
    drive.odometry.reset();
    assert_eq!(drive.run(1)[0].motion().odom_from_base, Isometry3::identity());
}

#[test]
fn there_is_no_pose_until_there_is_something_to_see() {
    let mut drive = Drive::new(1, 5);
    drive.simulator.gain = 0.0;
    assert_all(drive.run(3), State::Waiting);
    drive.simulator.gain = 1.0;
    assert_eq!(drive.run(1)[0].motion().odom_from_base, Isometry3::identity());
}

#[test]
fn a_planar_pose_stays_in_its_plane() {
    let settings = Settings { planar: true, backend: Backend::Cpu, ..Settings::default() };
    let mut drive = Drive::with(rig(1), &rig(1), &settings, 6);
    let Outcome { estimate: Estimate { motion: Some(motion), .. }, truth, .. } = &drive.run(50)[49] else {
        panic!("no pose")
    };
    let (pose, twist) = (motion.odom_from_base, motion.twist);
    assert_eq!([pose.translation.z, pose.rotation.i, pose.rotation.j, twist.z, twist.w, twist.a], [0.0; 6]);
    assert!((pose.translation.vector.xy() - truth.translation.vector.xy()).norm() < 0.02);
    assert_eq!(motion.twist_covariance.m33, 1e-6);
}

#[test]
fn a_noisy_camera_that_freezes_at_rest_is_no_standstill_and_reset_forgets_that() {
    let mut drive = Drive::new(1, 7);
    drive.path = still;
    drive.run(40);
    let stuck = drive.shots();
    let outcomes = drive.run_with(3, |_, shots| {
        shots.iter_mut().zip(&stuck).for_each(|(shot, stuck)| shot.content = stuck.content.clone())
    });
    assert_all(&outcomes[1..], State::Coasting);
    drive.odometry.reset();
    assert_all(drive.run(3), State::Tracking);
}

#[test]
fn stamps_that_say_nothing_give_no_twist_and_lose_no_doubt() {
    let mut drive = Drive::new(1, 8);
    drive.run(40);
    let burst = drive.run_with(1, |_, shots| shots.iter_mut().for_each(|shot| shot.stamp_ns -= INTERVAL_NS - 1000));
    assert!(burst[0].motion().twist.norm() < 2.0 && burst[0].motion().twist_covariance.m11 == 1e6);
    drive.frame += 240;
    let after_dropout = &drive.run(1)[0];
    assert!(after_dropout.estimate.state == State::Coasting && after_dropout.motion().pose_covariance.m11 > 1.0);

    let mut shots = drive.shots();
    shots[1].stamp_ns = 0;
    assert!(drive.odometry.step(&frame_set(&shots).unwrap()).unwrap_err().to_string().contains("check its clock"));
}
