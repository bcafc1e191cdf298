//! The samples in an ASL folder's `imu0/data.csv`.

use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::columns::{Column, Quantity};
use super::long_table::visit_rows;
use super::stamps::{StampColumns, Unit};
use super::table::Table;
use crate::ImuSample;
use crate::text::number;
use crate::warning::{Code, Warning};

/// A driver may deliver a sample out of turn, but not one in so many.
const ROWS_PER_STEP_BACK: u64 = 4;

struct Layout {
    stamp: StampColumns,
    /// The gyro's x, y and z, then the accelerometer's.
    readings: [Column; 6],
}

impl Layout {
    fn of(table: &Table) -> Result<Self> {
        use Quantity::{Accel, Gyro, Stamp};
        let named = table.columns([Stamp, Gyro('x'), Gyro('y'), Gyro('z'), Accel('x'), Accel('y'), Accel('z')]);
        let is_as_usual = named.iter().zip(0..).all(|(column, index)| column.is_none_or(|it| it.index == index));
        ensure!(
            is_as_usual || named.iter().all(Option::is_some),
            "its header names only some columns: call them timestamp, w_x, w_y, w_z, a_x, a_y and a_z"
        );
        let [stamp, readings @ ..] = std::array::from_fn::<_, 7, _>(|index| named[index].unwrap_or(Column::at(index)));
        Ok(Self { stamp: StampColumns::new(table, stamp, Unit::Nanoseconds), readings })
    }

    fn sample(&self, cells: &[&str]) -> Result<ImuSample> {
        let mut values = [0.0; 6];
        for (value, column) in values.iter_mut().zip(self.readings) {
            *value = number(column.cell(cells)?)?;
        }
        let [wx, wy, wz, ax, ay, az] = values;
        Ok(ImuSample::new(self.stamp.stamp_ns(cells)?, [wx, wy, wz].into(), [ax, ay, az].into()))
    }
}

/// Hands `visit` each row's sample, or why it has none.
pub fn read(path: &Path, mut visit: impl FnMut(Result<ImuSample>) -> ControlFlow<()>) -> Result<()> {
    let visit =
        |layout: &Layout, cells: &[&str], line| visit(layout.sample(cells).with_context(|| format!("line {line}")));
    visit_rows(path, Layout::of, visit).with_context(|| path.display().to_string())
}

/// Reads the table once, tells what is wrong with it, and says whether it is of use for images with these stamps.
///
/// `images_ns` is on the IMU's clock, as far as that is stated.
pub fn inspect(path: &Path, images_ns: RangeInclusive<i64>, warn: &mut dyn FnMut(Warning)) -> bool {
    let (mut good, mut bad, mut steps_back, mut first_problem, mut span_ns) = (0, 0, 0, None, None);
    let ended = read(path, |row| {
        match row {
            Ok(ImuSample { stamp_ns, .. }) => {
                let [_, last_ns] = span_ns.get_or_insert([stamp_ns; 2]);
                (good, steps_back) =
                    (good + 1, steps_back + u64::from(stamp_ns < std::mem::replace(last_ns, stamp_ns)));
            }
            Err(problem) => (bad, first_problem) = (bad + 1, first_problem.take().or(Some(problem))),
        }
        ControlFlow::Continue(())
    });
    let name = path.display();
    let mut unreadable = |message| warn(Warning::new(Code::ImuUnreadable, message).about(&name));
    if let Err(problem) = ended {
        unreadable(format!("the IMU is left out: {problem:#}"));
        return false;
    }
    if ROWS_PER_STEP_BACK * steps_back > good {
        unreadable(format!(
            "the IMU is left out: the stamps of {name} go back {steps_back} times: sort its rows by time"
        ));
        return false;
    }
    if let Some(problem) = first_problem {
        unreadable(format!("{bad} of the IMU's {} rows in {name} are left out: {problem:#}", good + bad));
    }
    let Some([first_ns, last_ns]) = span_ns else { return false };
    let overlaps = first_ns.min(last_ns) <= *images_ns.end() && *images_ns.start() <= first_ns.max(last_ns);
    if !overlaps {
        let [first_s, last_s, from_s, to_s] =
            [first_ns, last_ns, *images_ns.start(), *images_ns.end()].map(|ns| ns as f64 / 1e9);
        let message = format!(
            "the IMU is left out, as the stamps of {name} run from {first_s:.1} to {last_s:.1} s, and the images' from \
             {from_s:.1} to {to_s:.1} s: give both in nanoseconds of one clock"
        );
        warn(Warning::new(Code::ImuClock, message));
    }
    overlaps
}
