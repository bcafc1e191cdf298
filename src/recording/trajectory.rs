//! Poses over time, and their TUM, ASL and KITTI files.

use std::fmt::Display;
use std::path::Path;

use anyhow::Result;
use nalgebra::Isometry3;

use super::pose_table::poses;
use super::table::read_table;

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

    /// Reads a table of poses. KITTI's rows have no stamps, so they take those of the `frames`.
    pub fn read(path: &Path, frames: impl FnOnce() -> Result<Vec<i64>>) -> Result<Self> {
        read_table(path, |table| poses(table, frames)).map(Self::new)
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
    use crate::recording::table::Table;
    use crate::testing::seeded;

    fn parse(text: &str) -> Result<Trajectory> {
        poses(&Table::new(text)?, || Ok(vec![1_500_000_000_000_000_000, 1_500_000_000_100_000_000]))
            .map(Trajectory::new)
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
    fn columns_are_found_by_their_names_and_read_in_their_units() {
        let expected = parse("1500000000.25 1 2 3 0.1 0.5 0.7 0.5").unwrap();
        for text in [
            "# timestamp tx ty tz qx qy qz qw\n1500000000.25 1 2 3 0.1 0.5 0.7 0.5",
            "# format: time x y z qw qx qy qz\n1500000000.25 1 2 3 0.5 0.1 0.5 0.7",
            "# Columns time [s] x [m] y [m] z [m] qw qx qy qz\n1500000000.25 1 2 3 0.5 0.1 0.5 0.7",
            "Lap 2\nQW;QX;QY;QZ;Z (mm);Y (mm);X (mm);Time (ms)\n0.5;0.1;0.5;0.7;3000;2000;1000;1500000000250",
            "timestamp_ns\tp x\tp y\tp z\tq x\tq y\tq z\tq w\n1500000000250000000\t1\t2\t3\t0.1\t0.5\t0.7\t0.5",
            ",t,vx,vy,vz,x,y,z,q_x,q_y,q_z,q_w\n0,1500000000.25,9,9,9,1,2,3,0.1,0.5,0.7,0.5",
            "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [], \
             v_RS_R_x [m s^-1]\n1500000000250000000,1,2,3,0.5,0.1,0.5,0.7",
            "sec,nanosec,x,y,z,qx,qy,qz,qw\n1500000000,250000000,1,2,3,0.1,0.5,0.7,0.5",
            "%time,field.header.stamp,field.header.frame_id,field.pose.position.x,field.pose.position.y,\
             field.pose.position.z,field.pose.orientation.x,field.pose.orientation.y,field.pose.orientation.z,\
             field.pose.orientation.w\n1500000000290000000,1500000000250000000,map,1,2,3,0.1,0.5,0.7,0.5",
            "time_nsec,time_sec,x,y,z,qx,qy,qz,qw\n250000000,1500000000,1,2,3,0.1,0.5,0.7,0.5",
            "time,usec,x,y,z,qx,qy,qz,qw\n1500000000,250000,1,2,3,0.1,0.5,0.7,0.5",
            "time_s,stamp_ns,x,y,z,qx,qy,qz,qw\n1500000000.25,1500000000250000000,1,2,3,0.1,0.5,0.7,0.5",
            "time,pos_x,pos_y,pos_z,ori_w,ori_x,ori_y,ori_z\n1500000000.25,1,2,3,0.5,0.1,0.5,0.7",
            "t,x [millimeters],y [centimetres],z [meters],qx,qy,qz,qw\n1500000000.25,1000,200,3,0.1,0.5,0.7,0.5",
            "\tt\tx\ty\tz\tqx\tqy\tqz\tqw\n0\t1500000000.25\t1\t2\t3\t0.1\t0.5\t0.7\t0.5",
            "# time stamp x y z qw qx qy qz\n1500000000.25 1 2 3 0.5 0.1 0.5 0.7",
            "time x y z a b c d\n1500000000.25 1 2 3 0.1 0.5 0.7 0.5",
        ] {
            assert_eq!(parse(text).unwrap(), expected, "{text}");
        }
        let row = "1500000000.25 1 2 3 0.1 0.5 0.7 0.5";
        for comment in [
            "TUM format (timestamp tx ty tz qx qy qz qw)",
            "timestamp in seconds x y z qx qy qz qw",
            "t [x y z] [qx qy qz qw]",
            "Format is timestamp tx ty tz qx qy qz qw in metres",
            "The pose of the base at each time",
        ] {
            assert_eq!(parse(&format!("# {comment}\n{row}")).unwrap(), expected, "{comment}");
        }
        for (header, missing) in [
            ("time x y z scalar qx qy qz", "qw"),
            ("time x y z q0 q1 q2 q3", "qx, qy, qz"),
            ("gps_time east north up qw qx qy qz", "time, x, y, z"),
        ] {
            let refusal = parse(&format!("{header}\n{row}")).unwrap_err().to_string();
            assert!(refusal.contains(&format!("no column for {missing}:")), "{refusal}");
        }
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
