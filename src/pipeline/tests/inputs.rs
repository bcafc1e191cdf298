//! Inputs that are missing, late, lost or wrongly stamped.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::checks::CameraState::{Live, Refused, Silent, Waiting};
use super::*;

/// The error that a short run stays within, and the longest step of the standard path with room for noise.
const ERROR_M: f64 = 0.03;
const STEP_M: f64 = 0.045;

fn bare(pairs: usize) -> Robot {
    Robot::uncalibrated(standard_rig(pairs, SIZE, LensKind::Pinhole).unwrap(), cpu())
}

#[test]
fn with_no_input_the_health_says_what_to_check_and_the_log_says_it_every_five_seconds() {
    let mut robot = bare(1);
    robot.pipeline.on_publishers(0, [Publishers::None, Publishers::Unreliable]);
    robot.pipeline.on_publishers(1, [Publishers::Matched; 2]);
    robot.pipeline.on_middleware("use config/fastdds.xml".into());
    robot.healths = (0..110).map(|tick| robot.pipeline.health(Duration::from_millis(100 * tick))).collect();
    assert_eq!((robot.healths[0].level(), robot.health().state), (Level::Warn, State::Waiting));
    robot.expect(Level::Error, &["/image_0", "no publisher"]);
    robot.expect(Level::Error, &["/camera_info_0", "best effort", "image_qos"]);
    robot.expect(Level::Error, &["/image_1", "config/fastdds.xml"]);
    assert_eq!(robot.logged("waiting for images on /image_0"), 2);
}

#[test]
fn tracking_starts_when_the_last_missing_input_arrives() {
    for (missing, words) in
        [("image", "/image_1"), ("info", "/camera_info_1"), ("tf", "base_link to front_left_optical")]
    {
        let mut robot = bare(1);
        (0..if missing == "info" { 1 } else { 2 }).for_each(|camera| robot.send_info(camera));
        if missing != "tf" {
            robot.pipeline.on_transforms(&mounts(&robot.rig));
        }
        robot.play_with(0..70, |_, images| drop(images[1].take_if(|_| missing == "image")));
        robot.expect(Level::Error, &["waiting", words]);
        assert!(robot.estimates.is_empty());

        robot = robot.calibrated();
        robot.play(70..80);
        assert_eq!(robot.health().state, State::Tracking);
        assert_eq!(robot.motions().next().unwrap().1.odom_from_base, Isometry3::identity());
    }
}

#[test]
fn after_the_timeout_the_complete_pair_starts_and_the_other_joins_with_no_jump() {
    let mut robot = bare(2);
    robot.pipeline.on_transforms(&mounts(&robot.rig));
    (0..3).for_each(|camera| robot.send_info(camera));
    robot.play(0..70);
    assert_eq!(robot.estimates[0].0, 61);
    robot.expect(Level::Warn, &["/camera_info_3"]);
    robot.send_info(3);
    robot.play(70..85);
    robot.expect(Level::Ok, &[]);
    assert_eq!(robot.estimates.last().unwrap().1.cameras, 4);
    assert!(robot.worst_error_m() < ERROR_M && robot.longest_step_m() < STEP_M);
    assert_eq!(robot.logged("stereo pair /image_0"), 1);
}

#[test]
fn a_changed_calibration_of_one_pair_leaves_the_other_tracking() {
    let mut robot = Robot::new(2);
    robot.play(0..20);
    robot.pipeline.on_camera_info(2, CameraInfo::default());
    robot.play(20..30);
    robot.expect(Level::Warn, &["/image_2 is left out"]);
    assert_eq!(robot.health().cameras, [Live, Live, Refused, Waiting]);
    robot.send_info(2);
    robot.play(30..40);
    assert!(robot.estimates.iter().all(|(_, estimate)| matches!(estimate.state, State::Tracking | State::Degraded)));
    assert!(robot.estimates.len() == 40 && robot.worst_error_m() < ERROR_M);
}

#[test]
fn tracking_goes_on_through_dropped_images_and_a_gap() {
    let (mut robot, mut random) = (Robot::new(1), Pcg64::seed_from_u64(9));
    robot.play_with(0..130, |frame, images| {
        images
            .iter_mut()
            .for_each(|image| drop(image.take_if(|_| random.random_bool(0.1) || (70..74).contains(&frame))));
    });
    assert!(robot.motions().count() > 90 && robot.worst_error_m() < 2.0 * ERROR_M);
    for (stamp_ns, motion) in robot.motions().filter(|&(stamp_ns, _)| stamp_ns > super::stamp_ns(50)) {
        assert!((motion.twist.fixed_rows::<3>(0).norm() - 1.0).abs() < 0.1, "{stamp_ns}: {}", motion.twist);
    }
    let counts = robot.pipeline.counts(0);
    assert!(counts.missed.images > 5 && counts.unpaired > 5);
    assert!(counts.received - counts.unpaired - robot.estimates.len() as u64 <= 1, "{counts:?}");
    robot.expect(Level::Warn, &["/image_0", "did not arrive"]);
    assert_eq!((robot.logged("on /image_0 did not arrive"), robot.logged("image_jitter_threshold_ms")), (1, 1));
}

#[test]
fn when_most_images_are_lost_on_the_way_every_report_points_to_the_dds_profile() {
    let (mut robot, mut random) = (Robot::new(3), Pcg64::seed_from_u64(7));
    (0..6).for_each(|camera| robot.pipeline.on_publishers(camera, [Publishers::Matched; 2]));
    robot.pipeline.on_middleware("use config/fastdds.xml".into());
    let images = robot.images(0);
    for frame in 0..150 {
        let mut images = images.clone();
        images.iter_mut().flatten().for_each(|image| shift(image, frame * INTERVAL_NS));
        images.iter_mut().for_each(|image| drop(image.take_if(|_| random.random_bool(0.7))));
        robot.deliver(images);
        let message = robot.pipeline.health(robot.now).message();
        assert!(frame < 65 || message.contains("config/fastdds.xml"), "{message}");
    }
}

#[test]
fn a_small_skew_tracks_and_a_large_one_is_measured_and_never_used() {
    let mut robot = Robot::new(1);
    robot.play_with(0..30, |_, images| shift(images[1].as_mut().unwrap(), 20_000));
    assert_eq!(robot.estimates.last().unwrap().1.stamp_ns, stamp_ns(29) + 20_000);
    assert!(robot.motions().count() == 30 && robot.worst_error_m() < ERROR_M);

    let mut random = Pcg64::seed_from_u64(10);
    robot.play_with(30..90, |_, images| shift(images[1].as_mut().unwrap(), random.random_range(4_000_000..20_000_000)));
    assert!(robot.motions().all(|(stamp_ns, _)| (stamp_ns - START_NS) % INTERVAL_NS <= 5_000_000));
    robot.play_with(90..130, |_, images| shift(images[1].as_mut().unwrap(), 12_000_000));
    robot.expect(Level::Error, &["/image_0 and /image_1 differ by 12.0 ms", "5.0 ms of sync_matching_threshold_ms"]);
}

#[test]
fn a_pair_that_stops_is_named_and_rejoins_with_no_gap_or_jump() {
    let mut robot = Robot::new(2);
    robot.play(0..20);
    robot.play_with(20..60, |_, images| images[2..].fill(None));
    robot.expect(Level::Warn, &["/image_2", "silent"]);
    robot.expect(Level::Warn, &["/image_3", "silent"]);
    assert_eq!(robot.health().cameras, [Live, Live, Silent, Silent]);
    robot.play(60..75);
    robot.expect(Level::Ok, &[]);
    assert_eq!(robot.motions().count(), 75);
    assert!(robot.estimates.iter().all(|(frame, estimate)| stamp_ns(*frame) - estimate.stamp_ns < 3 * INTERVAL_NS));
    assert!(robot.worst_error_m() < ERROR_M && robot.longest_step_m() < STEP_M);

    robot.play_with(75..110, |_, images| images.fill(None));
    robot.expect(Level::Error, &["no stereo pair is live"]);
}

#[test]
fn min_num_images_counts_only_live_cameras() {
    let params = Params { min_num_images: 4, ..cpu() };
    let mut robot = Robot::uncalibrated(standard_rig(2, SIZE, LensKind::Pinhole).unwrap(), params).calibrated();
    robot.play_with(0..20, |frame, images| drop(images[3].take_if(|_| frame == 4 || frame >= 10)));
    assert_eq!(robot.estimates.len(), 19);
    assert!(robot.estimates.iter().all(|(_, estimate)| estimate.stamp_ns != stamp_ns(4)));
}

#[test]
fn a_burst_is_worked_off_but_under_overload_the_newest_set_wins() {
    let mut robot = Robot::new(1);
    robot.play(0..5);
    let mut serve = |frames: Range<i64>| {
        frames.clone().for_each(|frame| robot.deliver(robot.images(frame)));
        robot.pipeline.shed_load();
        robot.step(frames.end - 1);
        (robot.pipeline.counts(0).skipped, robot.estimates.last().unwrap().1.stamp_ns)
    };
    assert_eq!([5..8, 8..8, 8..8].map(&mut serve), [5, 6, 7].map(|frame| (0, stamp_ns(frame))));
    let overloaded: Vec<_> = (0..20).map(|turn| serve(8 + 3 * turn..11 + 3 * turn)).collect();
    assert_eq!(overloaded.last(), Some(&(40, stamp_ns(67))));
    assert!(robot.estimates.iter().all(|(frame, estimate)| stamp_ns(*frame) - estimate.stamp_ns < 10 * INTERVAL_NS));
    robot.play(68..69);
    robot.expect(Level::Warn, &["40 were skipped"]);
    assert!(robot.worst_error_m() < 2.0 * ERROR_M);
}

#[test]
fn a_bag_loop_warns_once_and_goes_on_from_the_last_pose() {
    let mut robot = Robot::new(1);
    robot.play(0..40);
    robot.play(12..13);
    assert_eq!((robot.pipeline.counts(0).out_of_order, robot.logged("time went back")), (1, 0));
    robot.play(0..20);
    assert_eq!((robot.logged("time went back by 1.300 s"), robot.pipeline.epoch()), (1, 1));
    assert!(robot.motions().count() == 60 && robot.longest_step_m() < STEP_M);
    let (stamp_ns, motion) = robot.motions().last().unwrap();
    assert_eq!(stamp_ns, super::stamp_ns(19));
    let resumed = robot.motions().nth(40).unwrap().1.odom_from_base;
    assert!(motion.odom_from_base.inv_mul(&(resumed * robot.truth(19))).translation.vector.norm() < ERROR_M);
}

#[test]
fn a_step_of_all_clocks_gives_no_step_in_the_pose_and_no_spike_in_the_twist() {
    let mut robot = Robot::new(1);
    robot.play(0..30);
    robot.play_with(30..50, |_, images| images.iter_mut().flatten().for_each(|image| shift(image, 3_600_000_000_000)));
    assert!(robot.motions().count() >= 49 && robot.longest_step_m() < STEP_M);
    assert!(robot.motions().all(|(_, motion)| motion.twist.norm() < 1.3));
    assert_eq!(robot.health().state, State::Tracking);
}

#[test]
fn a_pair_whose_clock_is_ahead_is_left_out_with_the_offset() {
    let mut robot = Robot::new(2);
    robot.play_with(0..30, |_, images| images[2..].iter_mut().flatten().for_each(|image| shift(image, 10_000_000_000)));
    robot.expect(Level::Warn, &["/image_2 is 10.000 s ahead"]);
    assert!(robot.motions().count() == 30 && robot.worst_error_m() < ERROR_M);
}

#[test]
fn reset_restarts_at_the_identity() {
    let mut robot = Robot::new(1);
    robot.play(0..25);
    assert!(robot.last_motion().odom_from_base.translation.x > 0.2);
    robot.pipeline.reset();
    robot.play(25..26);
    assert_eq!(robot.last_motion().odom_from_base, Isometry3::identity());
}

#[test]
fn pairs_that_fire_apart_each_reach_the_tracker_with_no_word_of_their_stamps() {
    let params = Params { min_num_images: 4, ..cpu() };
    let mut robot = Robot::uncalibrated(standard_rig(2, SIZE, LensKind::Pinhole).unwrap(), params).calibrated();
    let (simulator, delay_ns) = (Simulator::new(&robot.rig, 1), 12_000_000);
    robot.play_with(0..45, |frame, images| {
        let world_from_base = standard_path((frame * INTERVAL_NS + delay_ns) as f64 / 1e9);
        for (camera, image) in images.iter_mut().flatten().enumerate().skip(2) {
            image.data = simulator.shot(camera, frame, &world_from_base).content.data;
            shift(image, delay_ns);
        }
    });
    assert!(robot.motions().count() == 90 && robot.worst_error_m() < ERROR_M, "{} m", robot.worst_error_m());
    assert_eq!(robot.logged("stamp"), 0);
}

#[test]
fn stamps_that_count_another_unit_are_named() {
    for (unit_ns, name) in [(1000, "microseconds"), (1_000_000, "milliseconds")] {
        let mut robot = Robot::new(1);
        robot.play_with(0..20, |frame, images| {
            images.iter_mut().flatten().for_each(|image| image.header.stamp = Time::from_ns(stamp_ns(frame) / unit_ns));
        });
        robot.expect(Level::Warn, &["/image_1", name]);
    }
}

#[test]
fn a_longer_timeout_alone_is_enough_for_a_pair_that_arrives_late() {
    let rig = standard_rig(2, SIZE, LensKind::Pinhole).unwrap();
    let mut robot = Robot::uncalibrated(rig, Params { camera_timeout_frames: 30, ..cpu() }).calibrated();
    let mut under_way: VecDeque<_> = vec![vec![None; 2]; 15].into();
    robot.play_with(0..40, |_, images| {
        under_way.push_back(images[2..].to_vec());
        images[2..].clone_from_slice(&under_way.pop_front().unwrap());
    });
    assert_eq!(robot.estimates.iter().filter(|(_, estimate)| estimate.cameras == 4).count(), 25);
}

#[test]
fn the_twist_covariance_covers_what_a_wrong_stamp_or_a_small_step_of_the_clock_does() {
    for (frames, error_ms) in [(40..41, 31), (40..41, -15), (40..41, 800), (40..80, 800), (40..80, -50)] {
        let mut robot = Robot::new(1);
        robot.play_with(0..80, |frame, images| {
            let error_ns = i64::from(frames.contains(&frame)) * error_ms * 1_000_000;
            images.iter_mut().flatten().for_each(|image| shift(image, error_ns));
        });
        for (frame, estimate) in robot.estimates.iter().filter(|(frame, _)| *frame >= 38) {
            let case = format!("{frames:?} off by {error_ms} ms, at frame {frame}");
            let Motion { twist, twist_covariance, .. } = estimate.motion.as_ref().expect(&case);
            let sigma = twist_covariance.fixed_view::<3, 3>(0, 0).trace().sqrt();
            assert!((twist.xyz().norm() - 1.0).abs() < 0.1 + 3.0 * sigma, "{case}: {twist} within {sigma}");
        }
    }
}
