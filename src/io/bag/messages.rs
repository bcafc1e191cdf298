//! The ROS messages that bags hold, field for field as CDR has them.

use anyhow::Result;
use byteorder::LittleEndian;
use serde::{Deserialize, Serialize};

/// A message with the four bytes that name its byte order.
pub fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = vec![0, 1, 0, 0];
    cdr_encoding::to_writer::<_, LittleEndian, _>(&mut bytes, message)?;
    Ok(bytes)
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub sec: i32,
    pub nanosec: u32,
    pub frame_id: String,
}

impl Header {
    pub fn new(stamp_ns: i64, frame_id: &str) -> Self {
        let (sec, nanosec) = (stamp_ns.div_euclid(1_000_000_000) as i32, stamp_ns.rem_euclid(1_000_000_000) as u32);
        Self { sec, nanosec, frame_id: frame_id.into() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Image<'a> {
    pub header: Header,
    pub height: u32,
    pub width: u32,
    pub encoding: String,
    pub is_bigendian: u8,
    pub step: u32,
    #[serde(with = "serde_bytes")]
    pub data: &'a [u8],
}

#[derive(Serialize, Deserialize)]
pub struct CameraInfo {
    pub header: Header,
    pub height: u32,
    pub width: u32,
    pub distortion_model: String,
    pub d: Vec<f64>,
    pub k: [f64; 9],
    pub r: [f64; 9],
    pub p: [f64; 12],
    pub binning: [u32; 2],
    pub roi: ([u32; 4], bool),
}

/// `geometry_msgs/Pose` and `Transform`.
#[derive(Serialize, Deserialize)]
pub struct Pose {
    pub position: [f64; 3],
    pub orientation: [f64; 4],
}

impl From<&nalgebra::Isometry3<f64>> for Pose {
    fn from(pose: &nalgebra::Isometry3<f64>) -> Self {
        Self { position: pose.translation.into(), orientation: pose.rotation.coords.into() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct TransformStamped {
    pub header: Header,
    pub child_frame_id: String,
    pub transform: Pose,
}

#[derive(Serialize, Deserialize)]
pub struct Odometry {
    pub header: Header,
    pub child_frame_id: String,
    pub pose: Pose,
    pub pose_covariance: [[f64; 6]; 6],
    pub twist: [f64; 6],
    pub twist_covariance: [[f64; 6]; 6],
}
