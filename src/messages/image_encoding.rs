//! The names of `sensor_msgs/image_encodings.hpp`.

use crate::image::samples::{Number, Order, Samples};
use crate::{Bayer, Encoding, Error, Result};

/// What an image's bytes are to the tracker.
pub(super) enum Layout {
    /// It reads them where they are.
    Tracked(Encoding),
    /// They must be converted first.
    Converted(Samples),
}

/// The layout of the encoding with this name.
pub(super) fn named(name: &str, big_endian: bool) -> Result<Layout> {
    let generic = match name {
        "mono8" => "8UC1",
        "mono16" => "16UC1",
        "bgr8" => "8UC3",
        "bgra8" => "8UC4",
        "rgb16" | "bgr16" => "16UC3",
        "rgba16" | "bgra16" => "16UC4",
        other => other,
    };
    let tracked = match (generic, mosaic(name)) {
        (_, Some((pattern, "8"))) => Encoding::Bayer8(pattern),
        (_, Some((pattern, "16"))) => Encoding::Bayer16 { pattern, big_endian },
        ("8UC1" | "8UC", _) => Encoding::Mono8,
        ("16UC1" | "16UC", _) => Encoding::Mono16 { big_endian },
        ("8UC3", _) => Encoding::Bgr8,
        ("8UC4", _) => Encoding::Bgra8,
        ("rgb8", _) => Encoding::Rgb8,
        ("rgba8", _) => Encoding::Rgba8,
        ("yuv422" | "uyvy", _) => Encoding::Uyvy,
        ("yuv422_yuy2" | "yuyv", _) => Encoding::Yuyv,
        ("nv12" | "nv21" | "nv24", _) => Encoding::Nv12,
        _ => {
            // Colour that does not say otherwise is in OpenCV's order.
            let order = if name.starts_with("rgb") { Order::Rgb } else { Order::Bgr };
            return samples(generic, order, big_endian).map(Layout::Converted).ok_or_else(|| unsupported(name));
        }
    };
    Ok(Layout::Tracked(tracked))
}

/// The pattern of a name such as `bayer_rggb8`, and what follows it.
pub(super) fn mosaic(name: &str) -> Option<(Bayer, &str)> {
    let (colours, bits) = name.strip_prefix("bayer_")?.split_at_checked(4)?;
    let patterns = [("rggb", Bayer::Rggb), ("bggr", Bayer::Bggr), ("gbrg", Bayer::Gbrg), ("grbg", Bayer::Grbg)];
    patterns.into_iter().find(|&(name, _)| name == colours).map(|(_, pattern)| (pattern, bits))
}

/// One of OpenCV's types, such as `32FC1`.
fn samples(name: &str, order: Order, big_endian: bool) -> Option<Samples> {
    let (number, channels) = name.split_once('C')?;
    let number = match number {
        "8S" => Number::I8,
        "16U" => Number::U16,
        "16S" => Number::I16,
        "32S" => Number::I32,
        "32F" => Number::F32,
        "64F" => Number::F64,
        _ => return None,
    };
    let channels = match channels {
        "" | "1" => 1,
        "3" => 3,
        "4" => 4,
        _ => return None,
    };
    Some(Samples { number, channels, order, big_endian })
}

fn unsupported(name: &str) -> Error {
    Error::Image(match name {
        "8UC2" => "the encoding 8UC2 does not say which byte is the luma: publish it as uyvy or yuyv".into(),
        _ => format!("the encoding {name:.40} is not supported: publish mono8, rgb8 or another of docs/inputs.md"),
    })
}
