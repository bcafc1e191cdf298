//! The ROS messages that rigodom reads, as plain structs. Their fields are in CDR order.

pub(crate) mod cdr;
pub(crate) mod image_file;

use std::io::Cursor;

use ::image::ImageFormat;
use nalgebra::{Isometry3, Quaternion, UnitQuaternion, Vector3};
use serde::{Deserialize, Serialize};

use self::image_file::decode_image;
use crate::image::OwnedImage;
use crate::{Bayer, Encoding, Error, Image, Result};

const NS_PER_S: i64 = 1_000_000_000;
/// As in tf2: a quaternion whose squared length is further from one is no rotation.
const QUATERNION_TOLERANCE: f64 = 0.01;
/// Beyond this a translation is no place on Earth.
const MAX_TRANSLATION_M: f64 = 1e8;

/// `builtin_interfaces/Time`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Time {
    pub sec: i32,
    pub nanosec: u32,
}

impl Time {
    pub fn from_ns(stamp_ns: i64) -> Self {
        let sec = stamp_ns.div_euclid(NS_PER_S).clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        Self { sec, nanosec: stamp_ns.rem_euclid(NS_PER_S) as u32 }
    }

    pub fn ns(self) -> i64 {
        i64::from(self.sec) * NS_PER_S + i64::from(self.nanosec)
    }
}

/// `std_msgs/Header`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    pub stamp: Time,
    pub frame_id: String,
}

/// `sensor_msgs/RegionOfInterest`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RegionOfInterest {
    pub x_offset: u32,
    pub y_offset: u32,
    pub height: u32,
    pub width: u32,
    pub do_rectify: bool,
}

/// `sensor_msgs/CameraInfo`. Matrices are row-major.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CameraInfo {
    pub header: Header,
    pub height: u32,
    pub width: u32,
    pub distortion_model: String,
    pub d: Vec<f64>,
    pub k: [f64; 9],
    pub r: [f64; 9],
    pub p: [f64; 12],
    pub binning_x: u32,
    pub binning_y: u32,
    pub roi: RegionOfInterest,
}

/// `geometry_msgs/Transform`, and `geometry_msgs/Pose`, which has the same layout.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Transform {
    pub translation: [f64; 3],
    /// x, y, z, w.
    pub rotation: [f64; 4],
}

impl Transform {
    /// `None` unless it is finite and its quaternion has unit length.
    pub fn isometry(&self) -> Option<Isometry3<f64>> {
        let (translation, rotation) = (Vector3::from(self.translation), Quaternion::from(self.rotation));
        (translation.norm() < MAX_TRANSLATION_M && (rotation.norm_squared() - 1.0).abs() < QUATERNION_TOLERANCE)
            .then(|| Isometry3::from_parts(translation.into(), UnitQuaternion::new_normalize(rotation)))
    }
}

impl From<Isometry3<f64>> for Transform {
    fn from(isometry: Isometry3<f64>) -> Self {
        Self { translation: isometry.translation.vector.into(), rotation: isometry.rotation.coords.into() }
    }
}

/// `geometry_msgs/TransformStamped`: the pose of the child frame in the header's frame.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TransformStamped {
    pub header: Header,
    pub child_frame_id: String,
    pub transform: Transform,
}

/// `tf2_msgs/TFMessage`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TfMessage {
    pub transforms: Vec<TransformStamped>,
}

/// `sensor_msgs/Image`. `D` owns the bytes, so that they can stay where the middleware put them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound(serialize = "D: serde_bytes::Serialize", deserialize = "D: serde_bytes::Deserialize<'de>"))]
pub(crate) struct RawImage<D = Vec<u8>> {
    pub header: Header,
    pub height: u32,
    pub width: u32,
    pub encoding: String,
    pub is_bigendian: u8,
    pub step: u32,
    #[serde(with = "serde_bytes")]
    pub data: D,
}

impl<D: AsRef<[u8]>> RawImage<D> {
    /// The pixels, or why the message is malformed.
    pub fn view(&self) -> Result<Image<'_>> {
        let name = &self.encoding;
        let encoding = encoding_named(name, self.is_bigendian != 0).ok_or_else(|| {
            Error::Image(format!("the encoding {name:.40} is not supported: publish one of {}", ENCODING_NAMES))
        })?;
        Image::new(self.data.as_ref(), self.width as usize, self.height as usize, self.step as usize, encoding)
    }
}

impl RawImage {
    /// Takes over the bytes.
    pub fn into_image(self) -> Result<OwnedImage> {
        let RawImage { data, width, height, step, encoding: name, is_bigendian, .. } = self;
        let encoding = encoding_named(&name, is_bigendian != 0)
            .ok_or_else(|| Error::Image(format!("the encoding {name:.40} is not supported")))?;
        Ok(OwnedImage { data, width: width as usize, height: height as usize, stride: step as usize, encoding })
    }
}

const ENCODING_NAMES: &str = "mono8, mono16, 8UC1, 16UC1, rgb8, bgr8, rgba8, bgra8, uyvy, yuyv, nv12, nv21 and bayer_*";

/// The encoding with this name in `sensor_msgs/image_encodings.hpp`.
pub(crate) fn encoding_named(name: &str, big_endian: bool) -> Option<Encoding> {
    if let Some(mosaic) = name.strip_prefix("bayer_") {
        let (colours, bits) = mosaic.split_at_checked(4)?;
        let patterns = [("rggb", Bayer::Rggb), ("bggr", Bayer::Bggr), ("gbrg", Bayer::Gbrg), ("grbg", Bayer::Grbg)];
        let (_, pattern) = patterns.into_iter().find(|&(name, _)| name == colours)?;
        return match bits {
            "8" => Some(Encoding::Bayer8(pattern)),
            "16" => Some(Encoding::Bayer16 { pattern, big_endian }),
            _ => None,
        };
    }
    Some(match name {
        "mono8" | "8UC1" => Encoding::Mono8,
        "mono16" | "16UC1" => Encoding::Mono16 { big_endian },
        "rgb8" => Encoding::Rgb8,
        "bgr8" => Encoding::Bgr8,
        "rgba8" => Encoding::Rgba8,
        "bgra8" => Encoding::Bgra8,
        "yuv422" | "uyvy" => Encoding::Uyvy,
        "yuv422_yuy2" | "yuyv" => Encoding::Yuyv,
        "nv12" | "nv21" => Encoding::Nv12,
        _ => return None,
    })
}

/// `sensor_msgs/CompressedImage`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CompressedImage {
    pub header: Header,
    pub format: String,
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

impl CompressedImage {
    /// Decodes JPEG or PNG, going by the bytes: drivers spell `format` in many ways.
    pub fn decode(&self) -> Result<RawImage> {
        let Ok(format @ (ImageFormat::Jpeg | ImageFormat::Png)) = ::image::guess_format(&self.data) else {
            return Err(Error::Image(format!(
                "the compressed image ({:.40}) is neither JPEG nor PNG: decode it with another node first",
                self.format
            )));
        };
        let broken = |error| Error::Image(format!("the {format:?} image cannot be decoded: {error:#}"));
        decode_image(Cursor::new(&self.data), self.header.clone()).map_err(broken)
    }
}
