//! The samples in an ASL folder's `imu0/data.csv`.

use std::ops::{ControlFlow, RangeInclusive};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::columns::{Column, Quantity};
use super::folder::Folder;
use super::imu_order::is_leap;
use super::long_table::visit_rows;
use super::stamps::{StampColumns, Unit};
use super::table::Table;
use crate::ImuSample;
use crate::calibration::advice_on_time_offset;
use crate::text::number;
use crate::warning::{Code, Warning};

/// A driver may deliver a sample out of turn, but not one in so many.
const ROWS_PER_STEP_BACK: u64 = 4;
/// What an accelerometer reads most of the time, in m/s². In rad/s no camera turns so fast for long.
const NEAR_GRAVITY: RangeInclusive<f64> = 7.8..=11.8;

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

/// Hands `visit` each row's line number, and its sample or why it has none.
pub fn read(path: &Path, mut visit: impl FnMut(usize, Result<ImuSample>) -> ControlFlow<()>) -> Result<()> {
    let visit = |layout: &Layout, cells: &[&str], line| {
        visit(line, layout.sample(cells).with_context(|| format!("line {line}")))
    };
    visit_rows(path, Layout::of, visit).with_context(|| path.display().to_string())
}

/// What one pass over a table has seen.
#[derive(Default)]
struct Tally {
    good: u64,
    bad: u64,
    first_problem: Option<anyhow::Error>,
    /// Rows in which the gyro reads gravity, and the accelerometer does not.
    exchanged: u64,
    steps_back: u64,
    /// The line and the stamp of the last good row.
    previous: Option<(usize, i64)>,
    /// The lines between which the stamps first leap back, and by how many seconds.
    first_leap_back: Option<([usize; 2], f64)>,
    /// The least and the greatest stamp.
    span_ns: Option<[i64; 2]>,
}

impl Tally {
    fn add(&mut self, line: usize, ImuSample { stamp_ns, gyro, accel }: ImuSample) {
        self.good += 1;
        self.exchanged += u64::from(NEAR_GRAVITY.contains(&gyro.norm()) && !NEAR_GRAVITY.contains(&accel.norm()));
        let [least_ns, greatest_ns] = self.span_ns.unwrap_or([stamp_ns; 2]);
        self.span_ns = Some([least_ns.min(stamp_ns), greatest_ns.max(stamp_ns)]);
        let Some((previous_line, previous_ns)) = self.previous.replace((line, stamp_ns)) else { return };
        self.steps_back += u64::from(stamp_ns < previous_ns);
        if is_leap(stamp_ns, previous_ns) {
            self.first_leap_back.get_or_insert(([previous_line, line], previous_ns.abs_diff(stamp_ns) as f64 / 1e9));
        }
    }
}

/// Reads the table once, tells what is wrong with it, and says whether it is of use for the folder's images.
pub fn inspect(path: &Path, folder: &Folder, warn: &mut dyn FnMut(Warning)) -> bool {
    let mut tally = Tally::default();
    let ended = read(path, |line, row| {
        match row {
            Ok(sample) => tally.add(line, sample),
            Err(problem) => {
                tally.bad += 1;
                tally.first_problem.get_or_insert(problem);
            }
        }
        ControlFlow::Continue(())
    });
    let (name, Tally { good, bad, steps_back, .. }) = (path.display(), &tally);
    let unreadable = |message| Warning::new(Code::ImuUnreadable, message).about(&name);
    let refusal = match ended {
        Err(problem) => Some(format!("{problem:#}")),
        _ if ROWS_PER_STEP_BACK * steps_back > *good => {
            Some(format!("the stamps of {name} go back {steps_back} times: sort its rows by time"))
        }
        _ if 2 * tally.exchanged > *good => Some(format!(
            "in {name} the gyro's columns read about 9.8 and the accelerometer's do not, so they are exchanged: call \
             the gyro's w_x, w_y and w_z in a header, and the accelerometer's a_x, a_y and a_z"
        )),
        _ => None,
    };
    if let Some(cause) = refusal {
        warn(unreadable(format!("the IMU is left out: {cause}")));
        return false;
    }
    if let Some(problem) = &tally.first_problem {
        warn(unreadable(format!("{bad} of the IMU's {} rows in {name} are left out: {problem:#}", good + bad)));
    }
    if let Some(([from, to], by_s)) = tally.first_leap_back {
        let message = format!(
            "the stamps of {name} go back by {by_s:.1} s from line {from} to line {to}, and rows that are out of place \
             are left out: sort them by time, and remove any with a stray stamp"
        );
        warn(unreadable(message).about("the order of the rows"));
    }
    tally.span_ns.is_some_and(|span_ns| check_clock(path, span_ns, folder).map_err(warn).is_ok())
}

/// Whether stamps with this span overlap the images'.
fn check_clock(path: &Path, [first_ns, last_ns]: [i64; 2], folder: &Folder) -> Result<(), Warning> {
    let images_ns = [folder.images.first(), folder.images.last()].map(|image| image.map_or(0, |image| image.stamp_ns));
    let overlaps = |[from_ns, to_ns]: [i64; 2]| first_ns <= to_ns && from_ns <= last_ns;
    if overlaps(images_ns.map(|ns| folder.on_imu_clock(ns))) {
        return Ok(());
    }
    let advice = folder.calibration.imu.time_offset_s.filter(|_| overlaps(images_ns)).and_then(advice_on_time_offset);
    let [first_s, last_s, from_s, to_s] = [first_ns, last_ns, images_ns[0], images_ns[1]].map(|ns| ns as f64 / 1e9);
    let message = format!(
        "the IMU is left out, as the stamps of {} run from {first_s:.1} to {last_s:.1} s, and the images' from \
         {from_s:.1} to {to_s:.1} s: {}",
        path.display(),
        advice.as_deref().unwrap_or("give both in nanoseconds of one clock")
    );
    Err(Warning::new(Code::ImuClock, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_names_find_their_columns_in_any_order() {
        for [accel, gyro] in
            [["?acc", "?gyro"], ["lin_?", "ang_?"], ["lin_acc_?", "ang_vel_?"], ["alpha_?", "omega_?"], ["a?", "g?"]]
        {
            let [other, accel, gyro] =
                ["lin_vel_?", accel, gyro].map(|name| ["x", "y", "z"].map(|axis| name.replace('?', axis)).join(","));
            let text = format!(",timestamp,{accel},{gyro},{other}\n0,1,2,3,4,5,6,7,8,9,10\n");
            let layout = Layout::of(&Table::new(&text).unwrap()).unwrap();
            assert_eq!(layout.readings.map(|column| column.index), [5, 6, 7, 2, 3, 4], "{text}");
        }
    }
}
