//! Poses over time, and their TUM, ASL and KITTI files.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nalgebra::Isometry3;

use super::table::{MAX_TABLE_MIB, parse_table, stamp_from_nanoseconds, stamp_from_seconds};
use crate::geometry::checked::{pose, rigid_from_rows};
use crate::text::{numbers, read_text};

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

    /// Reads a TUM, ASL or KITTI file. KITTI's rows have no stamps, so they take those of the `frames`.
    pub fn read(path: &Path, frames: impl FnOnce() -> Result<Vec<i64>>) -> Result<Self> {
        let text = read_text(path, MAX_TABLE_MIB);
        text.and_then(|text| Self::parse(&text, frames)).with_context(|| path.display().to_string())
    }

    fn parse(text: &str, frames: impl FnOnce() -> Result<Vec<i64>>) -> Result<Self> {
        let mut layout = None;
        let rows = parse_table(text, |cells| layout.get_or_insert_with(|| Layout::of(text, cells)).row(cells))?;
        if layout != Some(Layout::Kitti) {
            return Ok(Self::new(rows));
        }
        let stamps = frames()?;
        ensure!(
            rows.len() == stamps.len(),
            "it has {} poses for {} frames: a KITTI file needs one for each",
            rows.len(),
            stamps.len()
        );
        Ok(Self::new(stamps.into_iter().zip(rows).map(|(stamp_ns, (_, pose))| (stamp_ns, pose)).collect()))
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

/// What the columns of a file mean.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// Seconds, x, y, z, qx, qy, qz, qw.
    Tum,
    /// Nanoseconds, x, y, z, qw, qx, qy, qz, and any further columns.
    Asl,
    /// A 3x4 matrix.
    Kitti,
}

impl Layout {
    /// Whole nanoseconds tell ASL from TUM. A recording that starts at zero has only its header or its width to tell.
    fn of(text: &str, first_row: &[&str]) -> Self {
        let header = text.split(first_row[0]).next().unwrap_or_default().to_lowercase();
        let says_asl = first_row.len() > 8 && first_row.len() != 12
            || ["[ns]", "q_w", "q_rs_w"].iter().any(|mark| header.contains(mark));
        match stamp_from_nanoseconds(first_row[0]) {
            _ if Self::Kitti.row(first_row).is_ok() => Self::Kitti,
            Ok(stamp) if says_asl || stamp > 10_000_000_000 => Self::Asl,
            _ if first_row.len() == 12 => Self::Kitti,
            _ => Self::Tum,
        }
    }

    fn row(self, cells: &[&str]) -> Result<(i64, Isometry3<f64>)> {
        let count = cells.len();
        match self {
            Self::Kitti => Ok((0, rigid_from_rows(&numbers::<12>(cells)?)?)),
            Self::Asl if count >= 8 => {
                let [x, y, z, qw, qx, qy, qz] = numbers(&cells[1..8])?;
                Ok((stamp_from_nanoseconds(cells[0])?, pose([x, y, z], [qx, qy, qz, qw])?))
            }
            Self::Tum if count == 8 => {
                let [x, y, z, qx, qy, qz, qw] = numbers(&cells[1..])?;
                Ok((stamp_from_seconds(cells[0])?, pose([x, y, z], [qx, qy, qz, qw])?))
            }
            _ => bail!(
                "it has {count} columns: TUM has 8, KITTI 12, and ASL 8 or more that start with whole nanoseconds"
            ),
        }
    }
}

/// One line of a TUM file: `stamp x y z qx qy qz qw`.
pub fn tum_line(stamp_ns: i64, pose: &Isometry3<f64>) -> impl Display {
    let sign = if stamp_ns < 0 { "-" } else { "" };
    let (seconds, nanoseconds) = (stamp_ns.unsigned_abs() / 1_000_000_000, stamp_ns.unsigned_abs() % 1_000_000_000);
    let ([x, y, z], [qx, qy, qz, qw]): ([f64; 3], [f64; 4]) = (pose.translation.into(), pose.rotation.coords.into());
    format!("{sign}{seconds}.{nanoseconds:09} {x:.9} {y:.9} {z:.9} {qx:.9} {qy:.9} {qz:.9} {qw:.9}")
}

#[cfg(test)]
mod tests {
    use nalgebra::Vector3;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn parse(text: &str) -> Result<Trajectory> {
        Trajectory::parse(text, || Ok(vec![1_500_000_000_000_000_000, 1_500_000_000_100_000_000]))
    }

    #[test]
    fn the_three_formats_give_the_same_poses() {
        let tum = "1500000000.1 1 2 3 0 0 1 0\n1500000000 0 0 0 0 0 0 1\n";
        let asl = "#timestamp,p_x\n1500000000000000000,0,0,0,1,0,0,0,9\n1500000000100000000,1,2,3,0,0,0,1,9\n";
        let kitti = "1 0 0 0 0 1 0 0 0 0 1 0\n-1 0 0 1 0 -1 0 2 0 0 1 3\n";
        assert_eq!(parse(tum).unwrap(), parse(asl).unwrap());
        assert_eq!(parse(tum).unwrap(), parse(kitti).unwrap());
        assert!(format!("{:#}", parse(&kitti.repeat(2)).unwrap_err()).contains("4 poses for 2 frames"));
    }

    #[test]
    fn a_pose_is_interpolated_but_not_across_a_gap_or_beyond_the_ends() {
        let trajectory = parse("0.0 0 0 0 0 0 0 1\n0.2 4 0 0 0 0 0 1\n5.0 9 0 0 0 0 0 1\n").unwrap();
        let x_at = |ms: i64| trajectory.at(ms * 1_000_000).map(|pose| pose.translation.x);
        assert_eq!([-10, 0, 50, 2000, 5000, 5010].map(x_at), [None, Some(0.0), Some(1.0), None, Some(9.0), None]);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_tum_line_reads_back(stamp_ns in -(1i64 << 61)..1 << 61, twist in prop::array::uniform6(-3.0..3.0)) {
            let [x, y, z, rx, ry, rz] = twist;
            let pose = Isometry3::new(Vector3::new(x, y, z), Vector3::new(rx, ry, rz));
            let (read_ns, read) = parse(&tum_line(stamp_ns, &pose).to_string()).unwrap().poses[0];
            prop_assert_eq!(read_ns, stamp_ns);
            prop_assert!((read.to_matrix() - pose.to_matrix()).norm() < 1e-8);
        }

        #[test]
        fn any_table_is_refused_or_gives_finite_poses(text in r"(((0|0|0|1|-1|0\.5|1e308|nan|99999999999) ){7,11}[01][\n\r,;#]){1,2}") {
            for (_, pose) in parse(&text).unwrap_or_default().poses {
                prop_assert!(pose.to_matrix().iter().all(|value| value.is_finite()));
            }
        }
    }
}
