//! Encodings, padding, compression and malformed images.

use std::io::Cursor;

use ::image::{GrayImage, ImageFormat};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;
use crate::image::Luma;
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
        ("g", &["mono8", "8UC1", "nv12", "nv21", "nv24"][..]),
        ("ggg", &["rgb8", "bgr8", "8UC3"]),
        ("gggx", &["rgba8", "bgra8", "8UC4"]),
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

/// The luma that the tracker is given.
fn luma_of(message: RawImage) -> Vec<u8> {
    let image = message.into_image().unwrap();
    let (luma, mut rows) = (Luma::new(image.view().unwrap()), vec![0; image.width * image.height]);
    rows.chunks_mut(image.width).enumerate().for_each(|(y, row)| luma.write_row(y, row));
    rows
}

/// A grey image with each pixel written as little-endian channels by `pixel`, then in the byte order asked for.
fn rewritten(grey: &RawImage, encoding: &str, big_endian: bool, pixel: impl Fn(u8) -> Vec<Vec<u8>>) -> RawImage {
    let ordered = |bytes: Vec<u8>| if big_endian { bytes.into_iter().rev().collect() } else { bytes };
    let row = |row: &[u8]| row.iter().flat_map(|&grey| pixel(grey)).flat_map(ordered).chain([7; 3]).collect::<Vec<_>>();
    let data: Vec<_> = grey.data.chunks(grey.width as usize).flat_map(row).collect();
    let (step, is_bigendian) = (data.len() as u32 / grey.height, big_endian.into());
    RawImage { encoding: encoding.into(), is_bigendian, step, data, ..grey.clone() }
}

fn grey_image() -> RawImage {
    Robot::new(1).images(0).remove(0).unwrap()
}

#[test]
fn every_type_of_number_gives_the_luma_of_mono8_with_any_channels_and_byte_order() {
    type Write = fn(u8) -> Vec<u8>;
    let numbers: [(&str, Write); 6] = [
        ("16U", |grey| (u16::from(grey) << 4).to_le_bytes().into()),
        ("16S", |grey| (i16::from(grey) << 2).to_le_bytes().into()),
        ("32S", |grey| (i32::from(grey) << 16).to_le_bytes().into()),
        ("32F", |grey| (f32::from(grey) / 255.0).to_le_bytes().into()),
        ("32F", |grey| f32::from(grey).to_le_bytes().into()),
        ("64F", |grey| (f64::from(grey) / 255.0).to_le_bytes().into()),
    ];
    let grey = grey_image();
    for ((number, write), big_endian) in numbers.into_iter().flat_map(|number| [(number, false), (number, true)]) {
        for channels in [1, 3, 4] {
            let pixel = |grey| [grey, grey, grey, 9].map(write)[..channels].into();
            let encoding = format!("{number}C{channels}");
            assert!(luma_of(rewritten(&grey, &encoding, big_endian, pixel)) == grey.data, "{encoding}");
        }
    }
}

#[test]
fn deep_colour_is_weighed_in_the_order_of_its_name() {
    let grey = grey_image();
    for (encoding, red_at, channels) in
        [("rgb16", 0, 3), ("rgba16", 0, 4), ("bgr16", 2, 3), ("bgra16", 2, 4), ("16UC3", 2, 3)]
    {
        let red = |grey: u8| (0..channels).map(|at| vec![0, if at == red_at { grey } else { 0 }]).collect();
        let expected: Vec<_> = grey.data.iter().map(|&red| (77 * u16::from(red)).to_le_bytes()).collect();
        let image = rewritten(&grey, encoding, false, red).into_image().unwrap();
        assert!(image.data.as_ref() == expected.as_flattened(), "{encoding}");
    }
}

#[test]
fn signed_and_thermal_values_keep_their_contrast() {
    type Write = fn(u8) -> Vec<u8>;
    let forms: [(&str, Write); 5] = [
        ("8SC1", |grey| vec![grey ^ 0x80]),
        ("mono16", |grey| (u16::from(grey) + 7800).to_le_bytes().into()),
        ("16SC1", |grey| (i16::from(grey) - 4000).to_le_bytes().into()),
        ("32SC1", |grey| (i32::from(grey) + 1_000_000).to_le_bytes().into()),
        ("32FC1", |grey| if grey == 0 { f32::NAN } else { 293.0 + f32::from(grey) / 50.0 }.to_le_bytes().into()),
    ];
    let grey = grey_image();
    for (encoding, write) in forms {
        let luma = luma_of(rewritten(&grey, encoding, false, |grey| vec![write(grey)]));
        let mut levels: Vec<_> = grey.data.iter().zip(luma).collect();
        levels.sort_unstable();
        assert!(levels.is_sorted_by_key(|&(_, luma)| luma), "{encoding}");
        let [(dark, dark_luma), (bright, bright_luma)] = [1, 9].map(|tenth| levels[tenth * levels.len() / 10]);
        assert!(bright_luma - dark_luma >= (bright - dark) / 3, "{encoding}: {dark_luma} to {bright_luma}");
    }
}

#[test]
fn a_compressed_image_is_a_mosaic_if_its_format_says_so() {
    let png = compress(&grey_image(), ImageFormat::Png);
    for (format, encoding) in [
        ("bayer_rggb8; png compressed ", "bayer_rggb8"),
        ("bayer_gbrg8; png compressed bayer_gbrg8", "bayer_gbrg8"),
        ("bayer_bggr16; jpeg compressed", "bayer_bggr8"),
        ("bayer_rggb8; jpeg compressed mono8", "mono8"),
        ("png", "mono8"),
    ] {
        assert_eq!(CompressedImage { format: format.into(), ..png.clone() }.decode().unwrap().encoding, encoding);
    }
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
        (|image| image.encoding = "h264".into(), &["h264", "mono8"]),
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
    let whole = compress(&grey_image(), ImageFormat::Png);
    let problem = |format: &str, data: &[u8]| {
        CompressedImage { format: format.into(), data: data.into(), ..whole.clone() }.decode().unwrap_err().to_string()
    };
    assert!(problem("h264", &[0, 0, 0, 1, 0x67]).contains("(h264) is neither JPEG nor PNG"));
    assert!(problem("png", &whole.data[..500]).contains("cannot be decoded"));
    assert!(problem("jpeg", &[0xFF, 0xD8, 0xFF, 0xE0, 0]).contains("cannot be decoded"));
}
