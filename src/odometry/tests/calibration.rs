//! A wrong calibration is corrected, or else named.

use super::*;
use crate::{Distortion, Lens};

/// By how much the path of some frames is too long.
fn scale_error(outcomes: &[Outcome]) -> f64 {
    let length = |pose: fn(&Outcome) -> Isometry3<f64>| -> f64 {
        let poses: Vec<_> = outcomes.iter().step_by(5).map(pose).collect();
        poses.windows(2).map(|step| step[0].inv_mul(&step[1]).translation.vector.norm()).sum()
    };
    length(|outcome| outcome.motion().odom_from_base) / length(|outcome| outcome.truth) - 1.0
}

#[test]
fn the_scale_comes_right_from_any_vergence_up_to_a_degree() {
    let real = standard_rig(1, [640, 360], LensKind::Pinhole).unwrap();
    let sizes: &[f64] = full_or(&[0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0], &[0.02, 1.0]);
    for degrees in sizes.iter().flat_map(|&size| [size, -size]).chain([0.0]) {
        let stated = with_rotation(&real, 1, Vector3::y() * degrees.to_radians());
        let mut drive = Drive::with(stated, &real, &Settings::default(), 1);
        let error = scale_error(&drive.run(240)[120..]);
        println!("vergence {degrees:+} degrees: scale {:+.3}%", 100.0 * error);
        assert!(error.abs() < 0.005);
    }
}

#[test]
fn a_right_camera_that_is_a_degree_off_about_any_axis_is_found() {
    let real = standard_rig(1, [640, 360], LensKind::Radtan).unwrap();
    for axis in [Vector3::x(), -Vector3::z(), Vector3::new(-0.6, 0.64, 0.48)] {
        let rotation = axis * 1f64.to_radians();
        let mut drive = Drive::with(with_rotation(&real, 1, rotation), &real, &Settings::default(), 7);
        assert_all(drive.run(100), State::Tracking);
        let found = drive.last().estimate.pairs[0].stereo_rotation;
        assert!((found - rotation).norm() < 0.05 * rotation.norm(), "{found} for {rotation}");
        assert_honest(&drive.results[45..]);
    }
}

#[test]
fn the_refined_rig_has_the_mounts_and_lenses_and_a_new_rig_keeps_them() {
    let real = rig(2);
    let turn = Isometry3::rotation(Vector3::new(0.6, -0.48, 0.64) * 1f64.to_radians());
    let stated = with_lens_scaled(&real, 1, 1.004).with_cameras(|index, camera| Camera {
        base_from_camera: if index < 2 { camera.base_from_camera } else { turn * camera.base_from_camera },
        ..camera.clone()
    });
    let mut drive = Drive::with(stated.clone(), &real, &Settings::default(), 2);
    assert_all(drive.run(180), State::Tracking);
    let assert_refined = |refined: Rig| {
        let [found, truth] = [&refined, &real].map(|rig| rig.cameras()[2].base_from_camera.rotation);
        assert!(found.angle_to(&truth).to_degrees() < 0.25, "{}", found.angle_to(&truth).to_degrees());
        let ratio = refined.cameras()[1].lens.focal()[0] / refined.cameras()[0].lens.focal()[0];
        assert!((ratio - 1.0).abs() < 5e-4, "{ratio}");
    };
    assert_refined(drive.odometry.refined_rig());
    let mut more = stated.cameras().to_vec();
    more.push(more[0].clone());
    drive.odometry.set_rig(Rig::new(more, stated.pairs().to_vec()).unwrap()).unwrap();
    drive.run(3);
    assert_refined(drive.odometry.refined_rig());
}

#[test]
fn a_calibration_that_is_held_stays_as_given() {
    let stated = with_rotation(&rig(1), 1, Vector3::y() * 2e-3);
    let mut drive =
        Drive::with(stated.clone(), &rig(1), &Settings { online_calibration: false, ..Settings::default() }, 3);
    assert!(scale_error(&drive.run(90)[30..]).abs() > 0.01);
    assert_eq!(drive.odometry.refined_rig(), stated);
}

#[test]
fn a_camera_that_is_knocked_while_it_tracks_is_found_again() {
    let (mostly_pitch, vergence) = (Vector3::new(0.8, 0.36, 0.48), Vector3::y());
    for (pairs, axis, degrees) in [
        (1, mostly_pitch, 0.1),
        (1, mostly_pitch, 0.4),
        (1, mostly_pitch, 1.0),
        (1, vergence, 0.03),
        (1, vergence, -0.06),
        (1, vergence, 0.3),
        (1, vergence, -1.0),
        (1, Vector3::z(), -0.6),
        (3, vergence, -0.6),
    ] {
        let real = standard_rig(pairs, [640, 360], LensKind::Pinhole).unwrap();
        let rotation = axis * f64::to_radians(degrees);
        let mut drive = Drive::with(real.clone(), &real, &Settings::default(), 4);
        drive.run(90);
        drive.simulator = Simulator::new(&with_rotation(&real, 2 * pairs - 1, -rotation), 4);
        let outcomes = drive.run(90);
        assert_all(outcomes, State::Tracking);
        assert_honest(outcomes);
        assert!(scale_error(outcomes).abs() < 0.005, "{degrees}: {}", scale_error(outcomes));
        let found = drive.last().estimate.pairs[pairs - 1].stereo_rotation;
        assert!((found - rotation).norm() < 0.2 * rotation.norm(), "{found} for {rotation}");
        let later = drive.run(60);
        assert_all(later, State::Tracking);
        assert!(scale_error(later).abs() < 0.005, "{degrees}, later: {}", scale_error(later));
    }
}

#[test]
fn a_changed_lens_restarts_its_pair_and_the_other_keeps_its_landmarks() {
    let mut drive = Drive::new(2, 5);
    drive.run(40);
    let ids = |drive: &Drive, camera| {
        Vec::from_iter(drive.odometry.tracks().iter().filter(|it| it.camera == camera).map(|it| it.id))
    };
    let before = [0, 2].map(|camera| ids(&drive, camera));
    let zoomed = with_lens_scaled(&with_lens_scaled(&rig(2), 2, 1.3), 3, 1.3);
    drive.simulator = Simulator::new(&zoomed, 5);
    drive.odometry.set_rig(zoomed).unwrap();
    drive.run(6);
    let kept = |pair: usize| ids(&drive, 2 * pair).iter().filter(|id| before[pair].contains(id)).count();
    assert!(2 * kept(0) > before[0].len() && kept(1) == 0, "{} and {}", kept(0), kept(1));
    assert_all(drive.run(30), State::Tracking);
    drive.assert_within_m(0.005);
}

#[test]
fn a_wrong_lens_model_leaves_residuals_that_are_named() {
    let real = standard_rig(1, [400, 300], LensKind::Equidistant).unwrap();
    let pinhole = |_, camera: &Camera| Camera {
        lens: Lens::new(camera.lens.focal(), camera.lens.centre(), Distortion::None).unwrap(),
        ..camera.clone()
    };
    let mut drive = Drive::with(real.with_cameras(pinhole), &real, &Settings::default(), 6);
    assert_named(&drive.run(120)[45..], 0, Condition::Unexplained);
}

#[test]
fn a_focal_length_that_is_far_off_is_doubted_and_then_found() {
    for factor in [0.9, 0.94, 1.06] {
        let stated = with_lens_scaled(&with_lens_scaled(&rig(1), 0, factor), 1, factor);
        let mut drive = Drive::with(stated, &rig(1), &Settings::default(), 3);
        let outcomes = drive.run(240);
        assert!(outcomes.iter().any(|outcome| outcome.estimate.pairs[0].condition == Condition::Unexplained));
        let [found, truth] = [drive.odometry.refined_rig(), rig(1)].map(|rig| rig.cameras()[0].lens.focal()[0]);
        assert!((found / truth - 1.0).abs() < 0.01, "{factor}: {found} for {truth}");
    }
}

#[test]
fn a_centre_far_from_the_middle_is_doubted_until_the_images_bear_it_out() {
    let cropped = rig(1).with_cameras(|_, camera| Camera {
        lens: camera.lens.adjusted(&Vector2::repeat(1.0), &Vector2::new(0.2 * camera.width as f64, 0.0)),
        ..camera.clone()
    });
    let mut wrong = Drive::with(cropped.clone(), &rig(1), &Settings::default(), 7);
    assert_named(wrong.run(240), 0, Condition::Implausible);
    let held = Settings { online_calibration: false, ..Settings::default() };
    assert_named(Drive::with(cropped.clone(), &rig(1), &held, 7).run(120), 0, Condition::Implausible);
    let mut right = Drive::with(cropped.clone(), &cropped, &Settings::default(), 7);
    assert_named(right.run(15), 0, Condition::Implausible);
    assert_all(&right.run(225)[200..], State::Tracking);
}

#[test]
fn one_picture_on_both_topics_gives_no_pose() {
    let mut drive = Drive::new(1, 8);
    let outcomes = drive.run_with(5, |drive, shots| {
        shots[1].content = drive.simulator.shot(0, 1, &standard_path(drive.time_s())).content;
    });
    assert_named(outcomes, 0, Condition::NoDisparity);
    assert_all(outcomes, State::Waiting);
}

#[test]
fn a_lens_that_its_model_fits_gets_next_to_no_field_and_one_that_it_does_not_gets_its_own() {
    let stated = rig(1);
    let field_px = |k1: f64| {
        let real = stated.with_cameras(|_, camera| {
            let distortion = crate::Distortion::RadialTangential { k: [k1, 0.0, 0.0, 0.0, 0.0, 0.0], p: [0.0; 2] };
            Camera {
                lens: crate::Lens::new(camera.lens.focal(), camera.lens.centre(), distortion).unwrap(),
                ..camera.clone()
            }
        });
        let mut drive = Drive::with(stated.clone(), &real, &Settings::default(), 4);
        drive.run(180);
        drive.odometry.tracker.estimator.field_rms_px(0)
    };
    let [fitting, bent] = [0.0, 0.02].map(field_px);
    assert!(fitting < 0.005 && bent > 0.3, "{fitting} and {bent} px");
}
