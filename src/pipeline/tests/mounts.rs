//! A pair on a head that moves on `/tf`.

use nalgebra::Vector3;

use super::*;
use crate::calibration::live::tests::link;

const TF_PERIOD_NS: i64 = 20_000_000;
const MS: i64 = 1_000_000;

type Head = fn(f64) -> Isometry3<f64>;

fn panning(time_s: f64) -> Isometry3<f64> {
    Isometry3::new(Vector3::new(0.1, 0.0, 0.3), Vector3::z() * 0.2 * (1.0 - (4.0 * time_s).cos()))
}

/// Plays 50 frames. The head's transform comes off their stamps and `delay_ns` late, and stops at `end_ns`.
fn with_head(head: Head, delay_ns: i64, end_ns: i64, mut before_frame: impl FnMut(&mut Robot, i64)) -> Robot {
    let mut robot = Robot::uncalibrated(standard_rig(1, SIZE, LensKind::Pinhole).unwrap(), cpu());
    let mut on_head = mounts(&robot.rig);
    on_head.transforms.iter_mut().for_each(|link| link.header.frame_id = "head".into());
    robot.pipeline.on_transforms(&on_head);
    (0..2).for_each(|camera| robot.send_info(camera));
    let mut tf_stamps_ns = (-20..).map(|step| step * TF_PERIOD_NS + 7 * MS).take_while(|&ns| ns < end_ns).peekable();
    let simulator = Simulator::new(&robot.rig, 1);
    for frame in 0..50 {
        while let Some(ns) = tf_stamps_ns.next_if(|ns| ns + delay_ns <= frame * INTERVAL_NS) {
            let mut joint = link("base_link", "head", head(ns as f64 / 1e9));
            joint.header.stamp = Time::from_ns(START_NS + ns);
            robot.pipeline.take(Input::of_transforms(TfMessage { transforms: vec![joint] }, TfTopic::Dynamic)).unwrap();
        }
        before_frame(&mut robot, frame);
        let world_from_head = robot.truth(frame) * head((frame * INTERVAL_NS) as f64 / 1e9);
        robot.play_with(frame..frame + 1, |_, images| {
            for (image, shot) in images.iter_mut().flatten().zip(simulator.shots(frame, &world_from_head)) {
                image.data = shot.content.data;
            }
        });
    }
    robot
}

#[track_caller]
fn assert_base_is_tracked(robot: &Robot, at_least: usize) {
    let tracking = robot.estimates.iter().filter(|(_, estimate)| estimate.state == State::Tracking).count();
    assert!(tracking == robot.estimates.len() && tracking >= at_least, "{tracking} of {}", robot.estimates.len());
    let (stamp_ns, motion) = robot.motions().last().unwrap();
    let error = motion.odom_from_base.inv_mul(&robot.truth((stamp_ns - START_NS) / INTERVAL_NS));
    assert!(robot.worst_error_m() < 0.015 && error.rotation.angle() < 0.005, "{} m, {error}", robot.worst_error_m());
    assert_eq!((robot.logged("stereo pair /image_0"), robot.logged("WARN")), (1, 0));
}

#[test]
fn the_base_is_tracked_under_a_panning_head_whose_transform_comes_early_or_late() {
    for delay_ms in [-40, 0, 150] {
        assert_base_is_tracked(&with_head(panning, delay_ms * MS, i64::MAX, |_, _| {}), 44);
    }
}

#[test]
fn a_mount_that_jitters_and_a_calibration_that_is_sent_anew_keep_the_landmarks() {
    let jittering = |time_s: f64| Isometry3::rotation(Vector3::z() * 1e-4 * (1e3 * time_s).sin());
    let mut ids = Vec::new();
    let robot = with_head(jittering, 0, i64::MAX, |robot, frame| {
        let mut info = camera_info(&robot.rig.cameras()[0]);
        info.roi.do_rectify = frame % 2 == 0;
        robot.pipeline.on_camera_info(0, info);
        if let Some(odometry) = robot.pipeline.odometry().filter(|_| [5, 20].contains(&frame)) {
            ids.push(Vec::from_iter(odometry.tracks().iter().map(|track| track.id)));
        }
    });
    assert_base_is_tracked(&robot, 49);
    assert!(2 * ids[0].iter().filter(|id| ids[1].contains(id)).count() > ids[0].len());
}

#[test]
fn a_transform_that_stops_in_mid_motion_is_named_and_holds_up_no_frame_for_good() {
    let robot = with_head(panning, 0, 400 * MS, |_, _| {});
    robot.expect(Level::Warn, &["head moves on /tf"]);
    assert_eq!(robot.estimates.len(), 50);
}

#[test]
fn a_flush_does_not_wait_for_transforms() {
    let mut robot = with_head(panning, 100 * MS, i64::MAX, |_, _| {});
    let mut waiting = 0;
    robot.pipeline.flush(|_| waiting += 1).unwrap();
    assert!(waiting > 1 && robot.estimates.len() + waiting == 50);
}

#[test]
fn a_changed_lens_restarts_only_its_own_pair() {
    let mut robot = Robot::new(2);
    let ids_of_front = |robot: &Robot| {
        let tracks = robot.pipeline.odometry().unwrap().tracks();
        Vec::from_iter(tracks.iter().filter(|track| track.camera == 0).map(|track| track.id))
    };
    robot.play(0..10);
    let (before, mut info) = (ids_of_front(&robot), camera_info(&robot.rig.cameras()[2]));
    info.p[2] += 0.01;
    robot.pipeline.on_camera_info(2, info);
    robot.play(10..16);
    let after = ids_of_front(&robot);
    assert!(2 * before.iter().filter(|id| after.contains(id)).count() > before.len());
    assert_eq!(robot.pipeline.odometry().unwrap().rig().cameras()[2].lens.centre()[0], 159.51);
}
