//! Keeps work that is done for each sample of the IMU from holding up the images.

use std::ops::Range;
use std::time::Duration;

/// The work gets one part in this many of the time that the samples span.
const TIME_SHARES: u32 = 5;

/// Leaves samples out while they come faster than that allows.
///
/// With a fast IMU on a slow core, a node that has fallen behind would otherwise fall further.
#[derive(Default)]
pub(super) struct Pacing {
    last_cost: Duration,
    /// The stamps to leave out. An earlier one is due, as time has gone back.
    resting_ns: Range<i64>,
}

impl Pacing {
    pub fn is_due(&self, stamp_ns: i64) -> bool {
        !self.resting_ns.contains(&stamp_ns)
    }

    /// Notes how long the work for a sample took.
    pub fn add(&mut self, stamp_ns: i64, cost: Duration) {
        // One long time alone is the scheduler's doing.
        let usual_cost = cost.min(std::mem::replace(&mut self.last_cost, cost));
        self.resting_ns = stamp_ns..stamp_ns.saturating_add((usual_cost * TIME_SHARES).as_nanos() as i64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_left_out_only_while_the_work_stays_slow() {
        let (mut pacing, mut costs_us) = (Pacing::default(), [100, 9000, 100, 600, 600, 100, 100].into_iter());
        let mut stamps_ms = Vec::from_iter(0..9);
        stamps_ms.retain(|ms| {
            let is_due = pacing.is_due(ms * 1_000_000);
            if is_due {
                pacing.add(ms * 1_000_000, Duration::from_micros(costs_us.next().unwrap()));
            }
            is_due
        });
        assert_eq!(stamps_ms, [0, 1, 2, 3, 4, 7, 8]);
        assert!(pacing.is_due(0));
    }
}
