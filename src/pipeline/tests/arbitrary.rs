//! Arbitrary messages among good ones: nothing panics or hangs, and every estimate is sound.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::calibration::live::tests::link;
use crate::messages::{CompressedImage, Transform};

const CAMERAS: usize = 4;
const FRAMES: [&str; 6] = ["", "base_link", "mast", "front_left_optical", "front_right_optical", "left_left_optical"];
const NAMES: [&str; 8] =
    ["", "mono8", "mono16", "bayer_rggb8", "bayer_é", "plumb_bob", "equidistant", "rational_polynomial"];

/// A message, as a change to a good one.
#[derive(Debug, Clone)]
enum Event {
    GoodFrames(i64),
    GoodCalibration,
    Image { camera: usize, stamp: (i32, u32), field: usize, size: u32, name: &'static str },
    Compressed { camera: usize, bytes: Vec<u8> },
    Info { camera: usize, field: usize, number: f64, size: u32, name: &'static str },
    Link { parent: &'static str, child: &'static str, field: usize, number: f64 },
    Reset,
}

fn event() -> impl Strategy<Value = Event> {
    let number = || {
        prop_oneof![select(vec![0.0, f64::NAN, f64::INFINITY, 1e300, -1e300, 1e-300, 1e7]), -1.0..1.0, -500.0..500.0]
    };
    let size = || prop_oneof![select(vec![0, 1, 2, 16_384, 16_385, u32::MAX]), 0..400u32];
    let stamp = (prop_oneof![select(vec![i32::MIN, 0, 1_700_000_000, i32::MAX]), any::<i32>()], any::<u32>());
    let (camera, name, frame) = (|| 0..CAMERAS, || select(&NAMES[..]), || select(&FRAMES[..]));
    prop_oneof![
        4 => (1..5i64).prop_map(Event::GoodFrames),
        1 => Just(Event::GoodCalibration),
        1 => Just(Event::Reset),
        3 => (camera(), stamp, 0..6usize, size(), name())
            .prop_map(|(camera, stamp, field, size, name)| Event::Image { camera, stamp, field, size, name }),
        1 => (camera(), prop::collection::vec(any::<u8>(), 0..60)).prop_map(|(camera, bytes)| Event::Compressed { camera, bytes }),
        4 => (camera(), 0..44usize, number(), size(), name())
            .prop_map(|(camera, field, number, size, name)| Event::Info { camera, field, number, size, name }),
        2 => (frame(), frame(), 0..8usize, number())
            .prop_map(|(parent, child, field, number)| Event::Link { parent, child, field, number }),
    ]
}

fn apply(mut robot: Robot, frame: &mut i64, event: Event) -> Robot {
    match event {
        Event::GoodFrames(count) => {
            robot.play(*frame..*frame + count);
            *frame += count;
        }
        Event::GoodCalibration => return robot.calibrated(),
        Event::Reset => robot.pipeline.reset(),
        Event::Image { camera, stamp: (sec, nanosec), field, size, name } => {
            let mut image = robot.images(*frame).remove(camera).unwrap();
            match [&mut image.width, &mut image.height, &mut image.step].get_mut(field) {
                Some(side) => **side = size,
                None if field == 3 => image.encoding = name.into(),
                None => image.header.stamp = Time { sec, nanosec },
            }
            robot.pipeline.on_image(camera, Ok(image), robot.now).unwrap();
        }
        Event::Compressed { camera, bytes } => {
            let message =
                CompressedImage { data: [&[0xFF, 0xD8, 0xFF], &bytes[..]].concat(), ..CompressedImage::default() };
            robot.pipeline.on_image(camera, message.decode(), robot.now).unwrap();
        }
        Event::Info { camera, field, number, size, name } => {
            let mut info = camera_info(&robot.rig.cameras()[camera]);
            let CameraInfo { width, height, binning_x, binning_y, roi, d, k, r, p, distortion_model, .. } = &mut info;
            let sizes = [width, height, binning_x, binning_y, &mut roi.x_offset, &mut roi.width, &mut roi.height];
            let mut numbers = d.iter_mut().chain(k).chain(r).chain(p);
            match (sizes.into_iter().nth(field), numbers.nth(field.saturating_sub(7))) {
                (Some(side), _) => *side = size,
                (_, Some(term)) => *term = number,
                _ => *distortion_model = name.into(),
            }
            robot.pipeline.on_camera_info(camera, info);
        }
        Event::Link { parent, child, field, number } => {
            let mut transform = Transform::from(robot.rig.cameras()[0].base_from_camera);
            let terms = transform.translation.iter_mut().chain(&mut transform.rotation);
            terms.skip(field).take(1).for_each(|term| *term = number);
            let message = TfMessage { transforms: vec![link(parent, child, transform)] };
            let topic = if *frame % 2 == 0 { TfTopic::Static } else { TfTopic::Dynamic };
            robot.pipeline.take(Input::of_transforms(message, topic)).unwrap();
        }
    }
    robot
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn tracking_returns_after_any_messages(rectified_images: bool, events in prop::collection::vec(event(), 1..24)) {
        let rig = standard_rig(CAMERAS / 2, [192, 144], LensKind::Pinhole).unwrap();
        let (mut robot, mut frame) = (Robot::uncalibrated(rig, Params { rectified_images, ..cpu() }).calibrated(), 0);
        for event in events.into_iter().chain([Event::GoodCalibration, Event::GoodFrames(12)]) {
            robot = apply(robot, &mut frame, event);
        }
        prop_assert_eq!(robot.motions().last().map(|(stamp_ns, _)| stamp_ns), Some(stamp_ns(frame - 1)));
    }
}
