//! What the poses mean, and what is said of images that do not fit their calibration.

use nalgebra::{Vector3, Vector6};

use super::*;
use crate::calibration::live::tests::link;
use crate::image::frame_set;

fn clean_error_m(pairs: usize, frames: i64) -> f64 {
    let mut robot = Robot::new(pairs);
    robot.play(0..frames);
    robot.worst_error_m()
}

fn with_rig(pairs: usize, params: Params, change: impl Fn(&mut Camera)) -> Robot {
    let mut cameras = standard_rig(pairs, SIZE, LensKind::Pinhole).unwrap().cameras().to_vec();
    cameras.iter_mut().for_each(change);
    Robot::uncalibrated(Rig::from_consecutive_pairs(cameras).unwrap(), params).calibrated()
}

#[test]
fn messages_give_the_poses_of_the_library_at_any_pace() {
    let mut robot = Robot::new(2);
    for frame in 0..20 {
        robot.play(frame..frame + 1);
        robot.now += Duration::from_secs(frame as u64 % 3 * 10);
    }
    let mut odometry = Odometry::new(robot.pipeline.odometry().unwrap().rig().clone(), &cpu().settings()).unwrap();
    assert_eq!(robot.motions().count(), 20);
    for (frame, estimate) in &robot.estimates {
        let shots = robot.simulator.shots(stamp_ns(*frame), &robot.truth(*frame));
        assert_eq!(&odometry.step(&frame_set(&shots).unwrap()).unwrap(), estimate);
    }
}

#[test]
fn the_twist_is_that_of_the_base_though_the_camera_is_far_ahead_of_it() {
    let mut robot = with_rig(1, cpu(), |camera| camera.base_from_camera.translation.x = 0.5);
    // Turns a quarter to the right on the spot, in three seconds, then drives forward.
    robot.path = |time_s| {
        let heading = std::f64::consts::FRAC_PI_2 * (1.0 - time_s.min(3.0) / 3.0);
        Isometry3::new(Vector3::x() * (time_s - 3.0).max(0.0), Vector3::z() * heading)
    };
    robot.play(0..120);
    let expect = |frames: Range<usize>, expected: [f64; 6]| {
        let twists: Vec<_> =
            robot.motions().skip(frames.start).take(frames.len()).map(|(_, motion)| motion.twist).collect();
        let mean = twists.iter().sum::<Vector6<f64>>() / frames.len() as f64;
        assert!((mean - Vector6::from(expected)).amax() < 0.03, "{mean}");
    };
    expect(2..89, [0.0, 0.0, 0.0, 0.0, 0.0, -std::f64::consts::FRAC_PI_6]);
    expect(92..120, [1.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
}

#[test]
fn the_ground_constraint_holds_height_roll_and_pitch_at_zero() {
    let mut robot = with_rig(1, Params { enable_ground_constraint_in_odometry: true, ..cpu() }, |_| {});
    robot.play(0..30);
    let Motion { odom_from_base: pose, twist, twist_covariance, .. } = robot.last_motion();
    assert_eq!([pose.translation.z, pose.rotation.i, pose.rotation.j, twist[2], twist[3], twist[4]], [0.0; 6]);
    assert!(pose.translation.x > 0.3 && twist[0] > 0.5 && twist[5] > 0.0);
    assert_eq!(twist_covariance[(2, 2)], 1e-6);
}

#[test]
fn a_loss_coasts_with_a_warning_then_stops_with_an_error_and_recovers() {
    let mut robot = Robot::new(1);
    robot.play(0..20);
    robot.simulator.gain = 0.0;
    robot.play(20..25);
    robot.expect(Level::Warn, &["/image_0 and /image_1", "too little texture"]);
    assert_eq!((robot.health().state, robot.last_motion().twist_covariance[(0, 0)]), (State::Coasting, 1e6));
    robot.play(25..45);
    robot.expect(Level::Error, &["tracking is lost"]);
    robot.simulator.gain = 1.0;
    robot.play(45..55);
    robot.expect(Level::Ok, &[]);
    assert!(robot.motions().count() < 48 && robot.longest_step_m() < 0.045);
}

#[test]
fn swapped_images_give_no_healthy_pose_and_are_named() {
    let mut robot = Robot::uncalibrated(standard_rig(1, [640, 480], LensKind::Pinhole).unwrap(), cpu()).calibrated();
    robot.play_with(0..30, |_, images| images.swap(0, 1));
    robot.expect_never_healthy();
    assert!(robot.health().message().contains("/image_0 and /image_1 look swapped"), "{}", robot.health().message());
}

#[test]
fn swapped_cameras_track_when_tf_says_so() {
    let mut cameras = standard_rig(1, SIZE, LensKind::Pinhole).unwrap().cameras().to_vec();
    cameras.swap(0, 1);
    let mut robot = Robot::uncalibrated(Rig::from_consecutive_pairs(cameras).unwrap(), cpu()).calibrated();
    robot.play(0..30);
    robot.expect(Level::Ok, &[]);
    assert!(robot.worst_error_m() < 0.02);
}

#[test]
fn rows_that_do_not_line_up_give_no_healthy_pose_and_are_named() {
    let mut robot = Robot::new(1);
    robot.play_with(0..30, |_, images| images[1].as_mut().unwrap().data.rotate_left(20 * SIZE[0]));
    robot.expect_never_healthy();
    assert!(robot.health().message().contains("calibrate"), "{}", robot.health().message());
}

#[test]
fn a_frozen_pair_is_named_and_left_out() {
    let mut robot = Robot::new(2);
    robot.play(0..20);
    let frozen = robot.images(19);
    robot.play_with(20..60, |_, images| {
        (2..4).for_each(|camera| images[camera].as_mut().unwrap().data = frozen[camera].clone().unwrap().data);
    });
    robot.expect(Level::Warn, &["/image_2 and /image_3 are frozen"]);
    assert!(robot.worst_error_m() <= 2.0 * clean_error_m(1, 60).max(clean_error_m(2, 60)));
}

#[test]
fn a_baseline_from_p_alone_gives_the_scale_of_the_clean_run() {
    let (mut clean, mut shared) = (Robot::new(1), Robot::new(1));
    let mut right = camera_info(&shared.rig.cameras()[0]);
    right.p[3] = -right.p[0] * 0.12;
    shared.pipeline.on_camera_info(1, right);
    let [clean_m, shared_m] = [&mut clean, &mut shared].map(|robot| {
        robot.play(0..30);
        robot.last_motion().odom_from_base.translation.vector.norm()
    });
    assert!((shared_m / clean_m - 1.0).abs() < 0.01);
    assert_eq!(shared.logged("placed by P in CameraInfo): baseline 0.1200 m"), 1);
}

#[test]
fn raw_images_track_within_twice_the_error_of_rectified_ones() {
    let clean_m = clean_error_m(1, 60);
    for k in [[-0.2, 0.05, 0.0, 0.0, 0.0, 0.0], [0.4, 0.03, 0.001, 0.6, 0.1, 0.004]] {
        let distortion = Distortion::RadialTangential { k, p: [4e-4, -3e-4] };
        let lens = Lens::new([180.0; 2], [159.5, 119.5], distortion).unwrap();
        let mut robot = with_rig(1, Params { rectified_images: false, ..cpu() }, |camera| camera.lens = lens.clone());
        robot.play(0..60);
        assert!(
            robot.motions().count() == 60 && robot.worst_error_m() <= 2.0 * clean_m,
            "{} {clean_m}",
            robot.worst_error_m()
        );
    }
}

fn based_on_camera_0(pairs: usize, params: Params) -> Robot {
    with_rig(pairs, Params { base_frame: String::new(), ..params }, |_| {})
}

#[test]
fn hearing_its_own_odometry_costs_a_base_with_a_static_parent_no_camera() {
    let mut robot = based_on_camera_0(2, cpu());
    for frame in 0..10 {
        robot.play(frame..frame + 1);
        let own = link("odom", robot.pipeline.base_frame(), robot.last_motion().odom_from_base);
        robot.pipeline.on_transforms(&TfMessage { transforms: vec![own] });
    }
    assert!(robot.estimates.iter().all(|(_, estimate)| estimate.cameras == 4 && estimate.state == State::Tracking));
    assert_eq!(robot.logged("has two parents in TF, base_link and odom"), 1);
}

#[test]
fn the_ground_constraint_on_an_optical_base_is_never_healthy() {
    let mut robot = based_on_camera_0(1, Params { enable_ground_constraint_in_odometry: true, ..cpu() });
    robot.play(0..5);
    robot.expect_never_healthy();
    robot.expect(Level::Warn, &["optical frame", "enable_ground_constraint_in_odometry"]);
}

#[test]
fn a_base_with_no_name_is_given_one() {
    let rig = standard_rig(1, SIZE, LensKind::Pinhole).unwrap();
    let mut robot = Robot::uncalibrated(rig.clone(), Params { base_frame: String::new(), ..cpu() });
    for (index, camera) in rig.cameras().iter().enumerate() {
        let mut info = camera_info(camera);
        (info.header.frame_id, info.p[3]) = (String::new(), -0.12 * info.p[0] * index as f64);
        robot.pipeline.on_camera_info(index, info);
    }
    robot.play_with(0..3, |_, images| images.iter_mut().flatten().for_each(|image| image.header.frame_id.clear()));
    assert_eq!((robot.motions().count(), robot.pipeline.base_frame()), (3, "camera_0"));
    assert_eq!(robot.logged("/image_0 has no frame_id"), 1);
}

#[test]
fn a_mount_that_is_far_off_is_named_with_its_pair_and_one_that_is_a_little_off_is_not() {
    for (degrees, named) in [(0.4, 0), (1.2, 1)] {
        let mut robot = Robot::new(2);
        let mut drawn = mounts(&robot.rig);
        for (link, camera) in drawn.transforms.iter_mut().zip(robot.rig.cameras()).skip(2) {
            let error = Isometry3::rotation(Vector3::z() * f64::to_radians(degrees));
            link.transform = (error * camera.base_from_camera).into();
        }
        robot.pipeline.on_transforms(&drawn);
        robot.play(0..135);
        let found = robot.pipeline.corrections();
        assert_eq!(robot.logged("[large_correction]"), named, "{found:?}");
        assert_eq!(robot.logged("/image_2 and /image_3 are off their calibration by"), named, "{found:?}");
    }
}
