//! Messages to and from their bytes, and the message types that only a bag needs.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};
use byteorder::{BigEndian, LittleEndian};
use nalgebra::Isometry3;
use serde::{Deserialize, Serialize};

use super::{Header, Transform};
use crate::text::read_at_most;

/// The largest message, and the largest chunk of them in a bag: 64 megapixels of RGBA.
pub const MAX_MESSAGE_MIB: usize = 256;
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];

/// A message, after the four bytes that name its byte order.
pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = vec![0, 1, 0, 0];
    cdr_encoding::to_writer::<_, LittleEndian, _>(&mut bytes, message)?;
    Ok(bytes)
}

/// Decodes a message, or as many of its first fields as `T` has. A bag may have compressed it.
pub fn decode<T: for<'de> Deserialize<'de>>(bytes: &[u8]) -> Result<T> {
    let decoded = match expand(bytes)?.split_first_chunk() {
        Some(([0, 0, _, _], fields)) => cdr_encoding::from_bytes::<T, BigEndian>(fields),
        Some(([0, 1, _, _], fields)) => cdr_encoding::from_bytes::<T, LittleEndian>(fields),
        _ => bail!("the message is not plain CDR"),
    };
    Ok(decoded.context("the message is broken, or not of its topic's type")?.0)
}

fn expand(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !bytes.starts_with(&ZSTD_MAGIC) {
        return Ok(bytes.into());
    }
    let expanded = read_at_most(zstd::Decoder::with_buffer(bytes)?, MAX_MESSAGE_MIB as u64);
    Ok(expanded.context("a compressed message cannot be expanded")?.into())
}

/// `nav_msgs/Odometry`.
#[derive(Serialize)]
pub struct Odometry {
    pub header: Header,
    pub child_frame_id: String,
    pub pose: Transform,
    pub pose_covariance: [[f64; 6]; 6],
    pub twist: [f64; 6],
    pub twist_covariance: [[f64; 6]; 6],
}

/// The message types that can hold the truth.
pub const POSE_KINDS: [&str; 5] = [
    "nav_msgs/Odometry",
    "geometry_msgs/TransformStamped",
    "geometry_msgs/PoseStamped",
    "geometry_msgs/PoseWithCovarianceStamped",
    "geometry_msgs/PointStamped",
];

/// The stamp and the pose in a message of one of the [`POSE_KINDS`].
pub fn decode_pose(kind: &str, bytes: &[u8]) -> Result<(i64, Isometry3<f64>)> {
    let (header, pose): (Header, Transform) = match kind {
        "nav_msgs/Odometry" | "geometry_msgs/TransformStamped" => {
            decode(bytes).map(|(header, _, pose): (_, String, _)| (header, pose))?
        }
        "geometry_msgs/PointStamped" => decode(bytes)
            .map(|(header, translation)| (header, Transform { translation, rotation: [0.0, 0.0, 0.0, 1.0] }))?,
        _ => decode(bytes)?,
    };
    Ok((header.stamp.ns(), pose.isometry().context("its pose is not finite, or its quaternion is not of unit length")?))
}
