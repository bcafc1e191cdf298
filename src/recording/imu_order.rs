//! Leaves out the rows of an IMU's table that are far out of the order of time.

use std::collections::VecDeque;

use crate::ImuSample;
use crate::imu::MAX_REORDER_NS;

/// Stamps that have leapt ahead are believed once more rows than this have stayed there.
const MAX_STRAYS: usize = 100;

/// Whether the second stamp lies far after the first.
pub fn is_leap(earlier_ns: i64, later_ns: i64) -> bool {
    later_ns.saturating_sub(earlier_ns) > MAX_REORDER_NS
}

/// It leaves out nothing of a table that is in order.
#[derive(Default)]
pub(super) struct ImuOrder {
    /// The stamp of the last sample that was let through.
    passed_ns: Option<i64>,
    /// The first ones, and those after a leap.
    held: VecDeque<ImuSample>,
}

impl ImuOrder {
    pub fn push(&mut self, sample: ImuSample) {
        if !self.passed_ns.is_some_and(|passed_ns| is_leap(sample.stamp_ns, passed_ns)) {
            self.held.retain(|held| !is_leap(sample.stamp_ns, held.stamp_ns));
            self.held.push_back(sample);
        }
    }

    pub fn pop(&mut self) -> Option<ImuSample> {
        let next_ns = self.held.front()?.stamp_ns;
        let follows = self.passed_ns.is_some_and(|passed_ns| !is_leap(passed_ns, next_ns));
        (follows || self.held.len() > MAX_STRAYS).then_some(())?;
        self.passed_ns = Some(next_ns);
        self.held.pop_front()
    }

    /// Those that are still held at the end of the table.
    pub fn into_rest(self) -> impl Iterator<Item = ImuSample> {
        self.held.into_iter()
    }
}
