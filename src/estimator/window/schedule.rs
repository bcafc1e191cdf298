//! When the calibration is adjusted: `docs/maths.md#the-window`.
//!
//! It takes most of the work and changes slowly, so most adjustments hold it. The prior loses nothing of what their
//! keyframes say about it.

use std::ops::RangeInclusive;

/// Between two adjustments, the count of keyframes grows by one part in so many.
const GROWTH_PARTS: usize = 3;
/// A settled calibration is moved by the prior alone, which costs less, so its count grows by less.
const SETTLED_GROWTH_PARTS: usize = 8;
/// The keyframes between two such moves. The most keeps a creeping camera, and the pose's covariance, up to date.
const SETTLED_INTERVAL: RangeInclusive<usize> = 3..=6;

#[derive(Default)]
pub struct CalibrationSchedule {
    /// Those that are not provisional, since the calibration was last in doubt.
    keyframes: usize,
    due_at: usize,
}

impl CalibrationSchedule {
    pub fn keyframes(&self) -> usize {
        self.keyframes
    }

    /// Whether each keyframe still adjusts the calibration.
    pub fn is_young(&self) -> bool {
        self.keyframes < GROWTH_PARTS
    }

    /// Starts the count again after the calibration has moved far, so that nothing is marginalised at a wrong one.
    pub fn restart(&mut self) {
        *self = Self::default();
    }

    /// Returns whether the adjustment with this keyframe should move the calibration.
    pub fn count_keyframe(&mut self, is_provisional: bool, is_settled: bool) -> bool {
        let is_due = self.keyframes >= self.due_at && !is_settled;
        self.keyframes += usize::from(!is_provisional);
        if is_due && !is_provisional {
            self.due_at = self.keyframes + self.keyframes / GROWTH_PARTS;
        }
        is_due
    }

    /// Whether it is time to move a settled calibration by the prior alone. It says so once.
    pub fn take_settled_turn(&mut self) -> bool {
        let is_due = self.keyframes >= self.due_at;
        if is_due {
            let (least, most) = SETTLED_INTERVAL.into_inner();
            self.due_at = self.keyframes + (self.keyframes / SETTLED_GROWTH_PARTS).clamp(least, most);
        }
        is_due
    }
}
