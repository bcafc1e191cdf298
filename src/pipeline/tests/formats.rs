//! Encodings, padding, compression and malformed images.

use std::io::Cursor;

use ::image::{GrayImage, ImageFormat};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;
use crate::messages::CompressedImage;

/// The estimates of a short run whose width is no multiple of 64.
fn run(mut convert: impl FnMut(usize, &mut RawImage)) -> Vec<(i64, Estimate)> {
    let mut robot = Robot::uncalibrated(standard_rig(1, [330, 200], LensKind::Pinhole).unwrap(), cpu()).calibrated();
    robot.play_with(10..16, |_, images| {
        images.iter_mut().flatten().enumerate().for_each(|(camera, image)| convert(camera, image))
    });
    assert_eq!(robot.motions().count(), 6);
    robot.estimates
}

/// Writes each grey pixel as `layout` says, `g` for the grey and `x` for anything, and pads the rows with noise.
fn encode(image: &mut RawImage, encoding: &str, layout: &str) {
    let mut random = Pcg64::seed_from_u64(19);
    let step = (image.width as usize * layout.len()).next_multiple_of(64);
    let mut data = Vec::new();
    for row in image.data.chunks(image.width as usize) {
        let end = data.len() + step;
        row.iter()
            .for_each(|&grey| data.extend(layout.chars().map(|kind| if kind == 'g' { grey } else { random.random() })));
        data.resize_with(end, || random.random());
    }
    (image.encoding, image.step, image.data) = (encoding.into(), step as u32, data);
}

fn compress(image: &RawImage, format: ImageFormat) -> CompressedImage {
    let mut data = Cursor::new(Vec::new());
    GrayImage::from_raw(image.width, image.height, image.data.clone()).unwrap().write_to(&mut data, format).unwrap();
    CompressedImage {
        header: image.header.clone(),
        format: "whatever the driver writes".into(),
        data: data.into_inner(),
    }
}

#[test]
fn every_lossless_form_gives_the_poses_of_mono8() {
    let expected = run(|_, _| {});
    for (layout, encodings) in [
        ("g", &["mono8", "8UC1", "nv12", "nv21"][..]),
        ("ggg", &["rgb8", "bgr8"]),
        ("gggx", &["rgba8", "bgra8"]),
        ("xg", &["yuv422", "uyvy"]),
        ("gx", &["yuv422_yuy2", "yuyv"]),
    ] {
        for encoding in encodings {
            assert!(run(|_, image| encode(image, encoding, layout)) == expected, "{encoding}");
        }
    }
    assert!(run(|camera, image| encode(image, ["rgb8", "mono8"][camera], ["ggg", "g"][camera])) == expected);
    assert!(run(|_, image| *image = compress(image, ImageFormat::Png).decode().unwrap()) == expected);
}

#[test]
fn deep_mosaic_and_jpeg_images_track_within_a_few_millimetres_of_mono8() {
    let end =
        |estimates: Vec<(i64, Estimate)>| estimates[5].1.motion.as_ref().unwrap().odom_from_base.translation.vector;
    let expected = end(run(|_, _| {}));
    let deep = |image: &mut RawImage, encoding: &str, bits: u32, big_endian: bool| {
        let bytes =
            |&grey: &u8| if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }(u16::from(grey) << (bits - 8));
        image.data = image.data.iter().flat_map(bytes).collect();
        (image.encoding, image.step, image.is_bigendian) = (encoding.into(), 2 * image.width, big_endian.into());
    };
    let forms: [&dyn Fn(&mut RawImage); 5] = [
        &|image| deep(image, "mono16", 10, true),
        &|image| deep(image, "16UC1", 16, false),
        &|image| deep(image, "bayer_gbrg16", 12, false),
        &|image| encode(image, "bayer_rggb8", "g"),
        &|image| *image = compress(image, ImageFormat::Jpeg).decode().unwrap(),
    ];
    for (index, form) in forms.into_iter().enumerate() {
        assert!((end(run(|_, image| form(image))) - expected).norm() < 0.005, "form {index}");
    }
}

#[test]
fn cameras_may_differ_in_size() {
    let [small, large] = [SIZE, [400, 260]].map(|size| standard_rig(2, size, LensKind::Pinhole).unwrap());
    let cameras = (0..4).map(|camera| if camera == 0 { &small } else { &large }.cameras()[camera].clone());
    let mut robot = Robot::uncalibrated(Rig::from_consecutive_pairs(cameras.collect()).unwrap(), cpu()).calibrated();
    robot.play(0..30);
    robot.expect(Level::Ok, &[]);
    assert!(robot.worst_error_m() < 0.02);
}

#[test]
fn a_bad_image_is_dropped_counted_and_named_while_the_other_pair_goes_on() {
    let mut robot = Robot::new(2);
    type Spoil = fn(&mut RawImage);
    let faults: [(Spoil, &[&str]); 5] = [
        (|image| image.data.truncate(1000), &["1000 bytes", "76800"]),
        (|image| image.encoding = "32FC1".into(), &["32FC1", "mono8"]),
        (|image| image.step = 100, &["100 bytes", "320"]),
        (|image| (image.width, image.height) = (160, 120), &["160x120", "320x240"]),
        (|image| (image.width, image.step) = (16_385, 16_385), &["16384"]),
    ];
    for (frame, (spoil, words)) in (0..).step_by(2).zip(faults) {
        robot.play_with(frame..frame + 2, |now, images| images[3].iter_mut().filter(|_| now > frame).for_each(spoil));
        robot.expect(Level::Warn, &[&["/image_3 sent a bad image"], words].concat());
    }
    robot.play(10..11);
    assert_eq!((robot.motions().count(), robot.pipeline.counts(3).bad, robot.logged("bad image")), (11, 5, 1));
}

#[test]
fn a_compressed_image_that_cannot_be_decoded_says_why() {
    let whole = compress(&Robot::new(1).images(0).remove(0).unwrap(), ImageFormat::Png);
    let problem = |format: &str, data: &[u8]| {
        CompressedImage { format: format.into(), data: data.into(), ..whole.clone() }.decode().unwrap_err().to_string()
    };
    assert!(problem("h264", &[0, 0, 0, 1, 0x67]).contains("(h264) is neither JPEG nor PNG"));
    assert!(problem("png", &whole.data[..500]).contains("cannot be decoded"));
    assert!(problem("jpeg", &[0xFF, 0xD8, 0xFF, 0xE0, 0]).contains("cannot be decoded"));
}
