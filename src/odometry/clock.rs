//! From the stamps of the frame sets to the time between them, and how far that can be trusted.

use crate::{Error, Result};

/// After a longer gap the stamps say nothing about the motion: the clock may have stepped.
pub const MAX_INTERVAL_NS: i64 = 1_000_000_000;
/// Nor do closer stamps: they were made on arrival, in a burst.
const MIN_INTERVAL_NS: i64 = 1_000_000;
/// No camera that is meant for odometry is this slow.
pub const GAP_NS: i64 = 150_000_000;
/// Assumed until two frame sets have come.
const FIRST_INTERVAL_NS: i64 = 33_333_333;
/// The usual interval is the median of this many, as one wrong stamp spoils two.
const REMEMBERED: usize = 5;
/// A triggered camera keeps its interval far better than this share.
const USUAL_SHARE: f64 = 0.1;

/// The time from one frame set to the next.
#[derive(Debug, Clone, Copy)]
pub struct Interval {
    pub ns: i64,
    /// What the stamps say, which after a gap may be far more.
    pub stamped_ns: i64,
    /// False where the usual interval stands in for a step of the clock.
    pub is_known: bool,
    /// Whether it is like those before it.
    pub is_usual: bool,
    /// Whether frame sets may be missing from it.
    pub is_gap: bool,
}

#[derive(Default)]
pub struct Clock {
    last_stamp_ns: Option<i64>,
    /// The newest comes last.
    intervals_ns: Option<[i64; REMEMBERED]>,
}

impl Clock {
    /// Moves on to a frame set's stamp.
    pub fn tick(&mut self, stamp_ns: i64) -> Result<Interval> {
        let elapsed_ns = self.last_stamp_ns.map(|last_ns| stamp_ns.saturating_sub(last_ns));
        if let Some(elapsed_ns @ ..=0) = elapsed_ns {
            return Err(Error::FrameSet(format!(
                "the stamp {stamp_ns} ns is {} ns before the previous set's, and must be after it: \
                 drop the set, or call `resume` if the clock went back",
                elapsed_ns.unsigned_abs()
            )));
        }
        self.last_stamp_ns = Some(stamp_ns);
        let Some(ns) = elapsed_ns.filter(|ns| (MIN_INTERVAL_NS..=MAX_INTERVAL_NS).contains(ns)) else {
            let ns = self.intervals_ns.map_or(FIRST_INTERVAL_NS, median);
            return Ok(Interval {
                ns,
                stamped_ns: elapsed_ns.unwrap_or(ns).max(ns),
                is_known: false,
                is_usual: false,
                is_gap: true,
            });
        };
        let intervals_ns = self.intervals_ns.get_or_insert([ns; REMEMBERED]);
        let usual_ns = median(*intervals_ns);
        intervals_ns[0] = ns;
        intervals_ns.rotate_left(1);
        let is_usual = (ns as f64 / usual_ns as f64 - 1.0).abs() < USUAL_SHARE;
        Ok(Interval { ns, stamped_ns: ns, is_known: true, is_usual, is_gap: ns > GAP_NS || ns / 2 > usual_ns })
    }

    /// Lets the next stamp be any.
    pub fn forget_stamp(&mut self) {
        self.last_stamp_ns = None;
    }
}

fn median(mut intervals_ns: [i64; REMEMBERED]) -> i64 {
    *intervals_ns.select_nth_unstable(REMEMBERED / 2).1
}
