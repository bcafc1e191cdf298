//! Tables of poses: by the names in their header, or else laid out as TUM, ASL or KITTI.

use anyhow::{Result, bail, ensure};
use nalgebra::Isometry3;

use super::columns::Column;
use super::columns::Quantity::{self, Position, Quaternion, Stamp};
use super::stamps::{StampColumns, Unit};
use super::table::Table;
use crate::geometry::checked::{pose, rigid_from_rows};
use crate::text::{number, numbers};

/// What a pose needs, in the order of TUM's columns.
const POSE: [Quantity; 8] = [
    Stamp,
    Position('x'),
    Position('y'),
    Position('z'),
    Quaternion('x'),
    Quaternion('y'),
    Quaternion('z'),
    Quaternion('w'),
];
const NAMES: [&str; 8] = ["time", "x", "y", "z", "qx", "qy", "qz", "qw"];
/// Where each of them is without a header.
const TUM: [usize; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
const ASL: [usize; 8] = [0, 1, 2, 3, 5, 6, 7, 4];
const KITTI_WIDTH: usize = 12;
/// A larger whole number is no stamp in seconds. It is the year 2286.
const MAX_SECONDS: i64 = 10_000_000_000;

/// The stamp and the pose of each row. KITTI's rows have no stamps, so they take those of the `frames`.
pub(super) fn poses(table: &Table, frames: impl FnOnce() -> Result<Vec<i64>>) -> Result<Vec<(i64, Isometry3<f64>)>> {
    let (named, counts_ns) = (table.columns(POSE), counts_nanoseconds(table));
    let is_named = named.iter().all(Option::is_some);
    if !is_named && (matrix(&table.first_row).is_ok() || !counts_ns && table.first_row.len() == KITTI_WIDTH) {
        let (poses, stamps) = (table.rows(matrix)?, frames()?);
        let (count, frames) = (poses.len(), stamps.len());
        ensure!(count == frames, "it has {count} poses for {frames} frames: a KITTI file needs one for each");
        return Ok(stamps.into_iter().zip(poses).collect());
    }
    let usual = if counts_ns { ASL } else { TUM };
    let columns: [_; 8] = std::array::from_fn(|at| named[at].unwrap_or(Column::at(usual[at])));
    if !is_named && columns.map(|column| column.index) != usual {
        let missing: Vec<_> =
            NAMES.into_iter().zip(named).filter(|(_, it)| it.is_none()).map(|(name, _)| name).collect();
        bail!("its header has no column for {}: name them {}", missing.join(", "), NAMES.join(", "));
    }
    let [stamp, components @ ..] = columns;
    let unit = if is_in_nanoseconds(table, stamp) { Unit::Nanoseconds } else { Unit::Seconds };
    let stamp = StampColumns::new(table, stamp, unit);
    table.rows(|cells| {
        let count = cells.len();
        ensure!(
            is_named || count == TUM.len() || counts_ns && count > ASL.len(),
            "it has {count} columns: TUM has 8, KITTI 12, and ASL 8 or more that start with whole nanoseconds"
        );
        let mut values = [0.0; 7];
        for (value, column) in values.iter_mut().zip(components) {
            *value = number(column.cell(cells)?)? / column.per_metre;
        }
        let [x, y, z, quaternion @ ..] = values;
        Ok((stamp.stamp_ns(cells)?, pose([x, y, z], quaternion)?))
    })
}

fn matrix(cells: &[&str]) -> Result<Isometry3<f64>> {
    rigid_from_rows(&numbers::<KITTI_WIDTH>(cells)?)
}

/// Whole nanoseconds in the first column tell ASL from TUM.
fn counts_nanoseconds(table: &Table) -> bool {
    is_in_nanoseconds(table, Column::at(0))
}

/// A recording that starts at zero has only its header or its width to tell.
fn is_in_nanoseconds(table: &Table, stamp: Column) -> bool {
    let whole = |row: &[&str]| stamp.cell(row).and_then(|cell| Unit::Nanoseconds.stamp_ns(cell));
    let has_mark = |line: &str| ["[ns]", "q_w", "q_rs_w"].iter().any(|mark| line.to_lowercase().contains(mark));
    let width = table.first_row.len();
    let looks_like_asl = width > ASL.len() && width != KITTI_WIDTH || table.above().any(has_mark);
    whole(&table.first_row)
        .is_ok_and(|first| first > MAX_SECONDS || looks_like_asl && whole(&table.typical_row).is_ok())
}
