//! A finding names the cause that was seen, and none that was not.

use super::*;

const SECOND: Duration = Duration::from_secs(1);
const DDS_ADVICE: &str = "use a larger DDS buffer";

impl Robot {
    fn with(pairs: usize, params: Params) -> Self {
        let mut robot = Self::uncalibrated(standard_rig(pairs, SIZE, LensKind::Pinhole).unwrap(), params).calibrated();
        (0..2 * pairs).for_each(|camera| robot.pipeline.on_publishers(camera, [Publishers::Matched; 2]));
        robot.pipeline.on_middleware(DDS_ADVICE.into());
        robot
    }

    /// Lets time pass with no input, in the node's ticks.
    fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.now = end.min(self.now + live::TICK);
            self.look();
        }
    }

    fn look(&mut self) {
        self.pipeline.keep_time(self.now);
        self.healths.push(self.pipeline.health(self.now));
    }

    /// Sends a frame with its stamps moved, and looks at the health between any two images, as the node may.
    fn trickle(&mut self, frame: i64, by_ns: i64) {
        for (camera, mut image) in self.images(frame).into_iter().flatten().enumerate() {
            shift(&mut image, by_ns);
            self.now += Duration::from_millis(4);
            self.pipeline.on_image(camera, Ok(image), self.now).unwrap();
            while self.step(frame) {}
            self.look();
        }
    }

    #[track_caller]
    fn expect_log(&self, named: &[&str], unnamed: &[&str]) {
        let log = String::from_utf8_lossy(&self.log.0.lock().unwrap()).into_owned();
        assert!(named.iter().all(|words| log.contains(words)), "{named:?} are not all in\n{log}");
        assert!(!unnamed.iter().any(|words| log.contains(words)), "one of {unnamed:?} is in\n{log}");
    }
}

#[test]
fn a_loss_after_a_gap_names_the_gap_and_not_the_light() {
    for gap in [30, 150] {
        let mut robot = Robot::with(1, cpu());
        // It turns away during the gap.
        robot.path = |time_s| {
            standard_path(time_s) * Isometry3::rotation(nalgebra::Vector3::z() * if time_s > 2.0 { 2.5 } else { 0.0 })
        };
        robot.play(0..40);
        robot.play(39 + gap..70 + gap);
        robot.expect_log(&[&format!("lost after a gap of {}.00 s", gap / 30)], &["light", "landmarks of the frame"]);
    }
}

#[test]
fn a_pair_that_comes_late_or_comes_back_is_not_told_to_check_the_light() {
    for absent in [0..25, 15..70] {
        let mut robot = Robot::with(2, cpu());
        robot.play_with(0..95, |frame, images| {
            images[2..].iter_mut().for_each(|it| drop(it.take_if(|_| absent.contains(&frame))))
        });
        robot.expect(Level::Ok, &[]);
        robot.expect_log(&["[degraded]"], &["light", "landmarks of the frame"]);
    }
}

#[test]
fn darkness_is_blamed_on_the_light_and_a_view_that_changes_too_fast_is_not() {
    for pairs in [1, 2] {
        let mut robot = Robot::with(pairs, cpu());
        robot.play(0..10);
        robot.play_with(10..30, |_, images| images[..2].iter_mut().flatten().for_each(|image| image.data.fill(3)));
        robot.expect_log(&["/image_0 and /image_1 see too little texture"], &["too fast"]);
    }
    let mut robot = Robot::with(1, cpu());
    robot.path = |time_s| standard_path(0.0) * Isometry3::rotation(nalgebra::Vector3::z() * 60.0 * time_s);
    robot.play(0..12);
    robot.expect_log(&["the view changes too fast"], &["light"]);
}

#[test]
fn a_pair_that_goes_dark_between_keyframes_is_named_at_once() {
    let mut robot = Robot::with(4, cpu());
    robot.path = |_| standard_path(0.0);
    robot.play(0..5);
    robot.play_with(5..6, |_, images| images[6..].iter_mut().flatten().for_each(|image| image.data.fill(3)));
    robot.expect_log(&["/image_6 and /image_7 see too little texture"], &["too fast"]);
}

#[test]
fn a_healthy_start_pause_and_loop_log_no_error_and_blame_nothing() {
    for (pause_ms, max_coast_s) in [(0, 0.0), (930, 0.5), (990, 0.5), (1030, 0.0), (3000, 0.5), (12_000, 0.5)] {
        let (mut robot, pause) = (Robot::with(1, Params { max_coast_s, ..cpu() }), Duration::from_millis(pause_ms));
        robot.wait(4 * SECOND);
        for frame in (0..12).chain(0..12) {
            robot.trickle(frame, 0);
            robot.wait(if frame % 6 == 5 { pause } else { Duration::from_millis(25) });
        }
        let blame = ["ERROR", "light", DDS_ADVICE, "out of order", "is lost", "waiting for", "been silent"];
        robot.expect_log(&["time went back"], &blame);
        assert!(pause_ms < 3000 || robot.logged("no camera has delivered") > 0);
        assert!(pause_ms < 3000 || robot.health().level() == Level::Error, "no pair is live");
    }
}

#[test]
fn a_bag_is_given_longer_to_start_than_a_driver() {
    for use_sim_time in [false, true] {
        let mut robot = Robot::with(1, Params { use_sim_time, ..cpu() });
        robot.wait(13 * SECOND);
        assert_eq!(robot.logged("waiting for images") == 0, use_sim_time);
        robot.wait(3 * SECOND);
        robot.expect_log(&["waiting for images"], &[]);
    }
}

#[test]
fn images_that_arrive_and_give_no_pose_are_an_error_in_the_log() {
    let mut robot = Robot::with(1, cpu());
    robot.play(0..10);
    robot.play_with(10..70, |_, images| images[1] = None);
    robot.expect_log(&["ERROR", "no stereo pair is live", "/image_1", "its cable"], &[DDS_ADVICE]);
}

#[test]
fn slow_cameras_and_a_slow_bag_are_not_called_silent() {
    for (interval_ms, stamped_ms) in [(1000, 1000), (1100, 1100), (3000, 3000), (1500, 33)] {
        let mut robot = Robot::with(1, cpu());
        robot.path = |_| standard_path(0.0);
        for frame in 0..8 {
            robot.trickle(frame, frame * (stamped_ms * 1_000_000 - INTERVAL_NS));
            robot.wait(Duration::from_millis(interval_ms));
        }
        robot.expect_log(&[], &["silent", "delivered", "out of order", "ERROR"]);
        robot.wait(Duration::from_millis(4 * interval_ms));
        robot.expect(Level::Error, &["no camera has delivered"]);
    }
}

#[test]
fn the_images_after_a_long_gap_are_counted_as_missed_and_not_called_out_of_order() {
    // The windows over which images are counted end at every phase of the return.
    for late_ms in (0..2000).step_by(180).chain(1980..2000) {
        let mut robot = Robot::with(1, cpu());
        let images = robot.images(0);
        let send = |robot: &mut Robot, frame: i64| {
            for (camera, mut image) in images.iter().flatten().cloned().enumerate() {
                shift(&mut image, frame * INTERVAL_NS);
                robot.wait(Duration::from_millis(16));
                robot.pipeline.on_image(camera, Ok(image), robot.now).unwrap();
            }
        };
        (0..5).for_each(|frame| send(&mut robot, frame));
        robot.wait(Duration::from_millis(3800 + late_ms));
        (155..160).for_each(|frame| send(&mut robot, frame));
        robot.expect_log(&[], &["out of order", "did not arrive"]);
        assert_eq!([0, 1].map(|camera| robot.pipeline.counts(camera).missed.images), [150; 2]);
    }
}

#[test]
fn lost_images_are_blamed_on_the_middleware_only_if_nothing_else_explains_them() {
    let play = |is_lost: fn(i64) -> bool, stall: Duration| {
        let mut robot = Robot::with(1, cpu());
        robot.path = |_| standard_path(0.0);
        for frame in 0..75 {
            if frame == 20 {
                robot.now += stall;
                robot.look();
            }
            robot.play_with(frame..frame + 1, |_, images| {
                images.iter_mut().for_each(|it| drop(it.take_if(|_| is_lost(frame))))
            });
        }
        robot
    };
    let (scattered, in_a_row) = (|frame| frame > 20 && frame % 4 == 0, |frame| (20..35).contains(&frame));
    play(scattered, Duration::ZERO).expect_log(&[DDS_ADVICE], &["stood still", "one stretch"]);
    play(in_a_row, Duration::ZERO).expect_log(&["one stretch"], &[DDS_ADVICE, "stood still"]);
    play(in_a_row, SECOND / 2).expect_log(&["did not arrive: this node stood still for 0.5 s"], &[DDS_ADVICE]);
    play(scattered, 3 * SECOND).expect_log(&["[node_stalled]"], &[DDS_ADVICE, "silent", "delivered", "ERROR"]);
}

#[test]
fn min_num_images_is_named_when_it_drops_every_set() {
    let mut robot = Robot::with(2, Params { min_num_images: 4, ..cpu() });
    robot.play(0..10);
    robot.play_with(10..70, |frame, images| images[2 + frame as usize % 2] = None);
    robot.expect_log(&["they have 3 images and min_num_images is 4"], &["with a whole stereo pair does"]);
}

#[test]
fn an_oversized_mask_is_named_and_the_calibration_is_not() {
    let masks = [140, 160, 200, 250].into_iter().flat_map(|pixels| {
        [Params { img_mask_left: pixels + 10, ..cpu() }, Params { img_mask_right: pixels, ..cpu() }]
    });
    for (index, params) in masks.chain([Params { img_mask_top: 200, ..cpu() }]).enumerate() {
        let mut robot = Robot::with(1 + index % 2, params);
        robot.play(0..30);
        robot.expect_log(&["img_mask_"], &["calibrat", "swapped", "light", "mount"]);
    }
}
