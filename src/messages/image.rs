//! Image messages, raw and compressed.

use std::io::Cursor;

use image::ImageFormat;
use serde::{Deserialize, Serialize};

use super::Header;
use super::image_file::decode_image;
use crate::image::OwnedImage;
use crate::{Bayer, Encoding, Error, Result};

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

impl<D: AsRef<[u8]> + Send + 'static> RawImage<D> {
    /// Takes over the pixels, or says why the message is malformed.
    pub fn into_image(self) -> Result<OwnedImage<D>> {
        let Self { data, width, height, step, encoding: name, is_bigendian, .. } = self;
        let encoding = encoding_named(&name, is_bigendian != 0).ok_or_else(|| {
            Error::Image(format!("the encoding {name:.40} is not supported: publish one of {ENCODING_NAMES}"))
        })?;
        let image =
            OwnedImage { data, width: width as usize, height: height as usize, stride: step as usize, encoding };
        image.view()?;
        Ok(image)
    }
}

const ENCODING_NAMES: &str = "mono8, mono16, 8UC1, 16UC1, rgb8, bgr8, rgba8, bgra8, uyvy, yuyv, nv12, nv21 and bayer_*";

/// The encoding with this name in `sensor_msgs/image_encodings.hpp`.
fn encoding_named(name: &str, big_endian: bool) -> Option<Encoding> {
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
        let Ok(format @ (ImageFormat::Jpeg | ImageFormat::Png)) = image::guess_format(&self.data) else {
            return Err(Error::Image(format!(
                "the compressed image ({:.40}) is neither JPEG nor PNG: decode it with another node first",
                self.format
            )));
        };
        let broken = |error| Error::Image(format!("the {format:?} image cannot be decoded: {error:#}"));
        decode_image(Cursor::new(&self.data), self.header.clone()).map_err(broken)
    }
}
