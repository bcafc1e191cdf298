//! Poses over time, and their TUM, ASL and KITTI files.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Result, ensure};
use nalgebra::{Isometry3, Quaternion, UnitQuaternion, Vector3};

use super::document::rigid_from_rows;
use super::text::{numbers, read_table, stamp_from_nanoseconds};

/// No pose is interpolated between samples further apart than this.
const MAX_GAP_NS: i64 = 500_000_000;
/// A sample this close stands for a stamp just beyond it, such as one that a file has rounded.
const NEAR_NS: i64 = 1_000_000;

/// Poses in the order of their stamps.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trajectory {
    poses: Vec<(i64, Isometry3<f64>)>,
}

impl Trajectory {
    /// Sorts the poses by stamp.
    pub fn new(mut poses: Vec<(i64, Isometry3<f64>)>) -> Self {
        poses.sort_by_key(|&(stamp_ns, _)| stamp_ns);
        Self { poses }
    }

    /// Reads ASL ground truth: nanoseconds, x, y, z, qw, qx, qy, qz and any further columns.
    pub fn read_asl(path: &Path) -> Result<Self> {
        read_table(path, asl_row).map(Self::new)
    }

    /// The pose at a stamp, interpolated. `None` outside the trajectory and in its gaps.
    pub fn at(&self, stamp_ns: i64) -> Option<Isometry3<f64>> {
        let next = self.poses.partition_point(|&(at_ns, _)| at_ns < stamp_ns);
        let (before, after) = (self.poses[..next].last(), self.poses.get(next));
        if let (Some((from_ns, from)), Some((to_ns, to))) = (before, after)
            && to_ns - from_ns <= MAX_GAP_NS
        {
            return from
                .try_lerp_slerp(to, (stamp_ns - from_ns) as f64 / (to_ns - from_ns) as f64, 1e-12)
                .or(Some(*to));
        }
        before.into_iter().chain(after).find(|(at_ns, _)| (at_ns - stamp_ns).abs() <= NEAR_NS).map(|&(_, pose)| pose)
    }
}

fn asl_row(cells: &[&str]) -> Result<(i64, Isometry3<f64>)> {
    ensure!(cells.len() >= 8, "it has {} columns, but a stamp, a position and a quaternion need 8", cells.len());
    let [x, y, z, qw, qx, qy, qz] = numbers(&cells[1..8])?;
    Ok((stamp_from_nanoseconds(cells[0])?, pose([x, y, z], [qx, qy, qz, qw])?))
}

/// Reads KITTI poses: a 3x4 matrix for each frame, with no stamps.
pub fn read_kitti_poses(path: &Path) -> Result<Vec<Isometry3<f64>>> {
    read_table(path, |cells| rigid_from_rows(&numbers::<12>(cells)?))
}

/// A pose from a position and a quaternion whose scalar comes last.
pub fn pose(position: [f64; 3], [x, y, z, w]: [f64; 4]) -> Result<Isometry3<f64>> {
    let quaternion = Quaternion::new(w, x, y, z);
    let length = quaternion.norm();
    ensure!(
        (length - 1.0).abs() < 0.02,
        "its quaternion has length {length:.3}, not 1: check the order of the numbers"
    );
    ensure!(position.iter().all(|metres| metres.abs() < 1e9), "its position {position:?} is not in metres");
    Ok(Isometry3::from_parts(Vector3::from(position).into(), UnitQuaternion::new_normalize(quaternion)))
}

/// One line of a TUM file: `stamp x y z qx qy qz qw`.
pub fn tum_line(stamp_ns: i64, pose: &Isometry3<f64>) -> impl Display {
    let sign = if stamp_ns < 0 { "-" } else { "" };
    let (seconds, nanoseconds) = (stamp_ns.unsigned_abs() / 1_000_000_000, stamp_ns.unsigned_abs() % 1_000_000_000);
    let ([x, y, z], [qx, qy, qz, qw]): ([f64; 3], [f64; 4]) = (pose.translation.into(), pose.rotation.coords.into());
    format!("{sign}{seconds}.{nanoseconds:09} {x:.9} {y:.9} {z:.9} {qx:.9} {qy:.9} {qz:.9} {qw:.9}")
}
