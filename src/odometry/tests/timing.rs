//! Images that are not all of one instant, and mounts that move.

use super::*;
use crate::sim::Block;

#[test]
fn a_pair_that_fires_five_milliseconds_early_is_used_at_its_own_stamp() {
    let mut drive = Drive::new(2, 6);
    let outcomes = drive.run_with(75, |drive, shots| {
        for shot in &mut shots[2..] {
            *shot =
                drive.simulator.shot(shot.camera, shot.stamp_ns - 5_000_000, &standard_path(drive.time_s() - 0.005));
        }
    });
    assert_all(outcomes, State::Tracking);
    // Taking the stamps as equal would put that pair 5 mm behind.
    drive.assert_within_m(0.002);
}

#[test]
fn a_rolling_shutter_costs_little_once_it_is_stated() {
    let rolling = rig(1).with_cameras(|_, camera| Camera { readout_time_s: 0.03, ..camera.clone() });
    let [stated, unstated] = [rolling.clone(), rig(1)].map(|stated| {
        let mut drive = Drive::with(stated, &rolling, &Settings::default(), 1);
        drive.path = |time_s| standard_path(1.5 * time_s);
        drive.run(90).iter().map(Outcome::error_m).fold(0.0, f64::max)
    });
    assert!(stated < 0.02 && unstated > 3.0 * stated, "{stated} m against {unstated} m");
}

/// Feeds each pair alone, so many milliseconds into each frame. The first pair is black during `covered`.
fn take_turns(delays_ms: &[i64], frames: i64, covered: std::ops::Range<i64>) -> Drive {
    let mut drive = Drive::new(delays_ms.len(), 2);
    for (frame, (pair, delay_ms)) in
        (0..frames).flat_map(|frame| delays_ms.iter().enumerate().map(move |it| (frame, it)))
    {
        drive.simulator.gain = if pair == 0 && covered.contains(&frame) { 0.0 } else { 1.0 };
        drive.feed_pair(pair, frame * INTERVAL_NS + delay_ms * 1_000_000);
    }
    drive
}

#[test]
fn pairs_that_take_turns_all_track_and_carry_on_for_each_other() {
    for delays_ms in [&[0, 6][..], &[0, 16], &[0, 11, 22]] {
        let (drive, sets) = (take_turns(delays_ms, 120, 45..75), delays_ms.len());
        assert_all(&drive.results[5 * sets..45 * sets], State::Tracking);
        assert_all(&drive.results[45 * sets..75 * sets], State::Degraded);
        assert_all(&drive.results[85 * sets..], State::Tracking);
        drive.assert_within_m(0.015);
        assert_honest(&drive.results);
    }
}

#[test]
fn a_pair_that_fires_apart_and_sees_only_the_robot_does_not_hold_the_pose_back() {
    let mut drive = Drive::new(2, 2);
    for (frame, pair) in (0..90).flat_map(|frame| [(frame, 0), (frame, 1)]) {
        let stamp_ns = frame * INTERVAL_NS + pair as i64 * 16_000_000;
        let pose = standard_path(stamp_ns as f64 * 1e-9);
        let ahead = drive.odometry.rig().cameras()[2].base_from_camera * Isometry3::translation(0.0, 0.0, 0.7);
        let lid = Block { world_from_block: pose * ahead, size_m: Vector3::new(3.0, 3.0, 0.02) };
        drive.simulator.scene.mover = (pair == 1).then_some(lid);
        drive.feed_pair(pair, stamp_ns);
    }
    assert_all(&drive.results[60..], State::Degraded);
    drive.assert_within_m(0.03);
}

#[test]
fn a_slow_pair_that_fires_apart_is_not_missed_just_before_its_turn() {
    let mut drive = Drive::new(2, 2);
    let slow = (0..30).map(|frame| (frame * 5 * INTERVAL_NS / 2 + 7_000_000, 1));
    let mut turns: Vec<_> = (0..75).map(|frame| (frame * INTERVAL_NS, 0)).chain(slow).collect();
    turns.sort_unstable();
    for (stamp_ns, pair) in turns {
        drive.feed_pair(pair, stamp_ns);
    }
    assert_all(&drive.results[20..], State::Tracking);
}

#[test]
fn a_pair_at_half_the_rate_is_healthy() {
    let mut drive = Drive::new(2, 3);
    let outcomes = drive.run_with(75, |drive, shots| shots.truncate(if drive.frame % 2 == 0 { 4 } else { 2 }));
    assert_all(&outcomes[5..], State::Tracking);
    drive.assert_within_m(0.005);
    assert_honest(&drive.results);
}

#[test]
fn a_head_that_pans_keeps_its_landmarks_and_the_base_is_tracked() {
    let head = |time_s: f64| Isometry3::rotation(Vector3::z() * 0.2 * (1.0 - (2.0 * time_s).cos()));
    let mut drive = Drive::new(1, 4);
    for _ in 0..75 {
        let time_s = drive.time_s();
        for (index, camera) in rig(1).cameras().iter().enumerate() {
            drive.odometry.set_mount(index, head(time_s) * camera.base_from_camera).unwrap();
        }
        drive.feed(&drive.simulator.shots(drive.frame * INTERVAL_NS, &(standard_path(time_s) * head(time_s))));
    }
    assert_all(&drive.results, State::Tracking);
    drive.assert_within_m(0.01);
    assert!(drive.odometry.set_mount(2, Isometry3::identity()).is_err());
    assert!(drive.odometry.set_mount(0, Isometry3::translation(f64::NAN, 0.0, 0.0)).is_err());
    assert!(drive.odometry.rig().cameras()[0].base_from_camera.translation.x.is_finite());
}

#[test]
fn a_right_camera_that_lags_its_stamps_or_freezes_is_named() {
    for late_s in [0.01, 0.033, -0.033] {
        let mut drive = Drive::new(1, 5);
        let outcomes = drive.run_with(120, |drive, shots| {
            shots[1] = drive.simulator.shot(1, shots[1].stamp_ns, &standard_path(drive.time_s() - late_s));
        });
        assert_named(&outcomes[90..], 0, Condition::Unsynchronised);
    }
    // A rig that sways shows it sooner, in either eye.
    for (side, late_s) in [(1, 0.016), (1, 0.033), (0, 0.033)] {
        let mut drive = Drive::new(1, 5);
        drive.path = |time_s| Isometry3::new(Vector3::x() * time_s / 2.0, Vector3::z() * 0.1 * (3.0 * time_s).sin());
        let outcomes = drive.run_with(100, |drive, shots| {
            shots[side] = drive.simulator.shot(side, shots[side].stamp_ns, &(drive.path)(drive.time_s() - late_s));
        });
        assert_named(&outcomes[60..], 0, Condition::Unsynchronised);
    }
    let mut drive = Drive::new(1, 5);
    drive.run(40);
    let stuck = drive.shots().remove(1);
    let outcomes = drive.run_with(45, |_, shots| shots[1].content = stuck.content.clone());
    assert_named(&outcomes[30..], 0, Condition::RightFrozen);
    assert!(outcomes.iter().all(|outcome| outcome.estimate.pairs[0].condition != Condition::Misaligned));
    drive.assert_within_m(0.01);
}
