//! The ROS messages that rigodom only writes. Their fields are in CDR order.

use nalgebra::{Isometry3, Matrix6, Vector6};
use serde::Serialize;

use super::{Header, Transform};

/// `nav_msgs/Odometry`.
#[derive(Serialize)]
pub(crate) struct Odometry {
    header: Header,
    child_frame_id: String,
    pose: Transform,
    pose_covariance: [[f64; 6]; 6],
    twist: [f64; 6],
    twist_covariance: [[f64; 6]; 6],
}

impl Odometry {
    /// With the covariances of the pose and of the twist.
    pub fn new(
        header: Header,
        child_frame: &str,
        pose: Isometry3<f64>,
        twist: Vector6<f64>,
        covariances: [Matrix6<f64>; 2],
    ) -> Self {
        let [pose_covariance, twist_covariance] = covariances.map(|matrix| matrix.transpose().into());
        let child_frame_id = child_frame.into();
        Self { header, child_frame_id, pose: pose.into(), pose_covariance, twist: twist.into(), twist_covariance }
    }
}

/// `sensor_msgs/PointField`.
#[derive(Serialize)]
pub(crate) struct PointField {
    pub name: &'static str,
    pub offset: u32,
    pub datatype: u8,
    pub count: u32,
}

impl PointField {
    pub const UINT32: u8 = 6;
    pub const FLOAT32: u8 = 7;
}

/// `sensor_msgs/PointCloud2`.
#[derive(Serialize)]
pub(crate) struct PointCloud {
    pub header: Header,
    pub height: u32,
    pub width: u32,
    pub fields: Vec<PointField>,
    pub is_bigendian: bool,
    pub point_step: u32,
    pub row_step: u32,
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
    pub is_dense: bool,
}
