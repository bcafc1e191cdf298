//! The state and the covariance follow the evidence.

use rand::{RngExt, SeedableRng};

use super::*;
use crate::sim::Block;

#[test]
fn blindness_shows_at_once_and_ends_by_itself_without_a_jump() {
    for (gain, contrast) in [(0.0, 1.0), (1.0, 0.0)] {
        let mut drive = Drive::new(1, 3);
        drive.run(40);
        for blind_frames in [3, 60] {
            let before = drive.last().motion().pose_covariance.diagonal();
            (drive.simulator.gain, drive.simulator.scene.contrast) = (gain, contrast);
            let blind = drive.run(blind_frames);
            assert_all(&blind[..blind_frames.min(15)], State::Coasting);
            assert_all(&blind[blind_frames.min(15)..], State::Lost);
            assert!(
                blind
                    .iter()
                    .flat_map(|outcome| &outcome.estimate.motion)
                    .all(|motion| motion.twist_covariance.m11 == 1e6)
            );
            assert_eq!(blind[0].estimate.pairs[0].condition, Condition::Blind);
            (drive.simulator.gain, drive.simulator.scene.contrast) = (1.0, 1.0);
            assert_all(&drive.run(12)[1..], State::Tracking);
            assert!(drive.last().motion().pose_covariance.diagonal() >= before);
        }
        let motions: Vec<_> = drive.results.iter().flat_map(|outcome| &outcome.estimate.motion).collect();
        for pair in motions.windows(2) {
            // The path's top speed is a little over 1 m/s.
            assert!(pair[0].odom_from_base.inv_mul(&pair[1].odom_from_base).translation.vector.norm() < 0.04);
            assert!(pair[1].twist.xyz().norm() < 1.2);
        }
        assert_honest(&drive.results);
    }
}

#[test]
fn a_box_that_crosses_a_still_view_does_not_take_the_pose_along() {
    // At 1 m the view is 2 m wide, and the box fills its height.
    for (share, size) in [(0.3, [320, 240]), (0.8, [640, 480]), (0.8, [320, 240])] {
        let rig = standard_rig(1, size, LensKind::Pinhole).unwrap();
        let mut drive = Drive::with(rig.clone(), &rig, &Settings::default(), 4);
        drive.path = still;
        let reach_m = drive.odometry.rig().cameras()[0].base_from_camera.translation.x;
        for _ in 0..150 {
            let centre = Isometry3::translation(reach_m + 1.01, 1.4 + share - 0.9 * drive.time_s(), 0.0);
            drive.simulator.scene.mover =
                Some(Block { world_from_block: centre, size_m: Vector3::new(0.02, 2.0 * share, 1.9) });
            drive.run(1);
        }
        assert_honest(&drive.results);
        if (share, size) != (0.8, [320, 240]) {
            drive.assert_within_m(0.01);
        }
        // The smallest image has no room for a patch beside the box. The pose goes with it then, but says so.
        for outcome in drive.results.iter().filter(|outcome| outcome.estimate.motion.is_some()) {
            assert!(outcome.error_m() < 0.01f64.max(3.0 * outcome.motion().pose_covariance.m22.sqrt()));
        }
    }
}

#[test]
fn dots_from_a_projector_on_the_rig_are_never_taken_for_a_healthy_standstill() {
    const WALL_M: f64 = 1.5;
    let mut drive = Drive::new(1, 5);
    drive.path = |time_s| Isometry3::translation(0.0, 0.5 * time_s, 0.0);
    drive.simulator.scene.contrast = 0.15;
    let wall = Block {
        world_from_block: Isometry3::translation(WALL_M + 0.05, 0.0, 0.0),
        size_m: Vector3::new(0.1, 8.0, 4.0),
    };
    drive.simulator.scene.mover = Some(wall);
    let mut random = rand_pcg::Pcg32::seed_from_u64(1);
    let dots: Vec<_> = (0..1500)
        .map(|_| nalgebra::Point3::new(WALL_M, random.random_range(-1.5..1.5), random.random_range(-1.1..1.1)))
        .collect();
    let outcomes = drive.run_with(61, |drive, shots| {
        for (Shot { content: picture, .. }, camera) in shots.iter_mut().zip(drive.odometry.rig().cameras()) {
            let pixels = dots
                .iter()
                .filter_map(|dot| camera.lens.project(&camera.base_from_camera.inverse_transform_point(dot).coords));
            for dot in pixels.filter(|dot| camera.sees(dot, 4.0)) {
                for (x, y) in (0..64).map(|at| (dot.x as usize - 3 + at % 8, dot.y as usize - 3 + at / 8)) {
                    let glow = 90.0 * (-((x as f64 - dot.x).powi(2) + (y as f64 - dot.y).powi(2)) / 3.0).exp();
                    picture.data[y * picture.stride + x] =
                        picture.data[y * picture.stride + x].saturating_add(glow.round() as u8);
                }
            }
        }
    });
    assert_all(&outcomes[1..], State::Degraded);
    assert!(outcomes[1..].iter().all(
        |outcome| outcome.estimate.pairs[0].condition == Condition::Disagrees && outcome.twist_error().amax() < 3.0
    ));
    // Each step is unknown by 0.2 rad, and keyframes that have lost their landmarks add no more than the motion can.
    assert!(drive.last().motion().pose_covariance.m66.sqrt() < 0.2 * 61f64.sqrt() + 1.0);
}

#[test]
fn a_change_of_light_at_a_standstill_is_doubted_only_for_a_while() {
    let mut drive = Drive::new(1, 6);
    drive.path = still;
    drive.run(10);
    drive.simulator.gain = 0.5;
    assert_all(&drive.run(70)[50..], State::Tracking);
    drive.assert_within_m(0.002);
}

#[test]
fn a_left_camera_that_is_noisier_than_the_right_one_is_doubted_only_for_a_while() {
    for noise in [2, 4, 8, 16] {
        let (mut drive, mut random) = (Drive::new(1, 6), rand_pcg::Pcg32::seed_from_u64(1));
        (drive.path, drive.simulator.noise) = (still, 4.0);
        let outcomes = drive.run_with(100, |_, shots| {
            for level in &mut shots[0].content.data {
                *level = level.saturating_add_signed(random.random_range(-noise..=noise));
            }
        });
        assert_all(&outcomes[40..], State::Tracking);
    }
}

#[test]
fn swapped_frozen_and_missing_cameras_are_named_while_the_other_pair_goes_on() {
    let first = Drive::new(2, 7).shots();
    type Spoil<'a> = &'a dyn Fn(&mut Vec<Shot>);
    let faults: [(Condition, Spoil); 3] = [
        (Condition::Swapped, &|shots| (shots[2].camera, shots[3].camera) = (3, 2)),
        (Condition::Frozen, &|shots| (2..4).for_each(|camera| shots[camera].content = first[camera].content.clone())),
        (Condition::Absent, &|shots| shots.truncate(2)),
    ];
    for (condition, spoil) in faults {
        let mut drive = Drive::new(2, 7);
        let outcomes = &drive.run_with(40, |_, shots| spoil(shots))[2..];
        assert_all(outcomes, State::Degraded);
        assert!(outcomes.iter().all(|outcome| outcome.estimate.pairs[1].condition == condition), "{condition:?}");
        assert_all(&drive.run(20)[17..], State::Tracking);
        drive.assert_within_m(0.005);
    }
}

/// A codec changes the pixels of a frozen picture, as fresh noise does.
#[test]
fn video_that_stands_still_is_frozen_only_if_no_rig_could_have_braked_so_hard() {
    for (pairs, braking) in [(1, 3.0), (1, 9.0), (1, f64::INFINITY), (3, f64::INFINITY)] {
        let mut drive = Drive::new(pairs, 3);
        drive.is_video = true;
        for frame in 0..60 {
            // At a metre a second, until the brakes go on.
            let braked_s = (drive.time_s() - 1.0).clamp(0.0, 1.0 / braking);
            let way_m = drive.time_s().min(1.0) + braked_s * (1.0 - braking.min(f64::MAX) * braked_s / 2.0);
            drive.feed(&drive.simulator.shots(frame * INTERVAL_NS, &Isometry3::translation(way_m, 0.0, 0.0)));
        }
        match braking.is_finite() {
            true => assert_all(&drive.results[5..], State::Tracking),
            false => (0..pairs).for_each(|pair| assert_named(&drive.results[31..], pair, Condition::Frozen)),
        }
    }
}
