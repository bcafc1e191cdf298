//! The recent values of one transform on `/tf`.

use std::collections::VecDeque;

use nalgebra::Isometry3;

/// How far back values are kept, as in tf2, and the most that are: four seconds of a joint at 1 kHz.
const SPAN_NS: i64 = 10_000_000_000;
const MAX_SAMPLES: usize = 4096;
/// A joint's state comes at least once a second. Stamps further apart than this are not of one motion, or one clock.
const MAX_GAP_NS: i64 = 1_500_000_000;
/// How far the images may go on while a transform that moves is waited for.
const PATIENCE_NS: i64 = 500_000_000;

/// Never empty. Its stamps rise.
pub(super) struct History {
    samples: VecDeque<(i64, Isometry3<f64>)>,
    /// The stamp of the last value that differed from the one before.
    moved_ns: Option<i64>,
}

impl History {
    pub fn new(stamp_ns: i64, value: Isometry3<f64>) -> Self {
        Self { samples: [(stamp_ns, value)].into(), moved_ns: None }
    }

    pub fn latest(&self) -> (i64, Isometry3<f64>) {
        self.samples[self.samples.len() - 1]
    }

    pub fn has_moved(&self) -> bool {
        self.moved_ns.is_some()
    }

    /// Adds a value, and returns whether it differs from the latest. Unless `keeps_past`, it replaces all others.
    pub fn add(&mut self, stamp_ns: i64, value: Isometry3<f64>, keeps_past: bool) -> bool {
        let (latest_ns, latest) = self.latest();
        if value != latest {
            self.moved_ns = Some(stamp_ns);
        }
        if !keeps_past || stamp_ns < latest_ns - MAX_GAP_NS {
            self.samples.clear();
        }
        match self.samples.binary_search_by_key(&stamp_ns, |&(known_ns, _)| known_ns) {
            Ok(same) => self.samples[same].1 = value,
            Err(next) => self.samples.insert(next, (stamp_ns, value)),
        }
        while self.samples.len() > MAX_SAMPLES || self.samples.get(1).is_some_and(|next| next.0 < stamp_ns - SPAN_NS) {
            self.samples.pop_front();
        }
        value != latest
    }

    /// The value at a stamp: interpolated, or else the nearest that is known. It is never extrapolated.
    pub fn at(&self, stamp_ns: i64) -> Isometry3<f64> {
        let next = self.samples.partition_point(|&(known_ns, _)| known_ns <= stamp_ns);
        match (next.checked_sub(1).map(|last| self.samples[last]), self.samples.get(next)) {
            (Some((before_ns, before)), Some((after_ns, after))) if after_ns - before_ns <= MAX_GAP_NS => {
                let share = (stamp_ns - before_ns) as f64 / (after_ns - before_ns) as f64;
                before.try_lerp_slerp(after, share, f64::EPSILON).unwrap_or(before)
            }
            (Some((_, before)), _) => before,
            (None, Some(&(first_ns, first))) if first_ns - stamp_ns <= MAX_GAP_NS => first,
            // It is on another clock than the images.
            (None, _) => self.latest().1,
        }
    }

    /// Whether a value for this stamp may yet come, and would matter, when the newest image is stamped `now_ns`.
    pub fn is_awaited(&self, stamp_ns: i64, now_ns: i64) -> bool {
        let (latest_ns, _) = self.latest();
        let is_in_motion = self.moved_ns.is_some_and(|moved_ns| latest_ns - moved_ns <= MAX_GAP_NS);
        is_in_motion && latest_ns < stamp_ns && now_ns - latest_ns <= PATIENCE_NS
    }

    /// How far a stamp lies outside the known values, if the last two of them show a motion.
    pub fn unknown_for_ns(&self, stamp_ns: i64) -> Option<i64> {
        let ((latest_ns, latest), (before_ns, before)) = (self.latest(), *self.samples.iter().nth_back(1)?);
        let outside_ns = (stamp_ns - latest_ns).max(self.samples[0].0 - stamp_ns);
        (latest != before && latest_ns - before_ns <= MAX_GAP_NS && outside_ns > 0).then_some(outside_ns)
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::Vector3;

    use super::*;

    const MS: i64 = 1_000_000;

    fn joint(ms: i64) -> Isometry3<f64> {
        Isometry3::new(Vector3::x() * 1e-3 * ms as f64, Vector3::z() * 1e-4 * ms as f64)
    }

    #[track_caller]
    fn assert_at(history: &History, ms: i64, expected_ms: i64) {
        assert!((history.at(ms * MS).to_matrix() - joint(expected_ms).to_matrix()).norm() < 1e-9);
    }

    #[test]
    fn values_are_interpolated_in_any_order_of_arrival_and_held_beyond_their_ends() {
        let mut history = History::new(0, joint(0));
        [200, 100, 5000].into_iter().for_each(|ms| _ = history.add(ms * MS, joint(ms), true));
        for (ms, expected_ms) in [(-50, 0), (30, 30), (170, 170), (4000, 200), (9000, 5000), (-60_000, 5000)] {
            assert_at(&history, ms, expected_ms);
        }
    }

    #[test]
    fn the_past_is_bounded_and_a_clock_that_goes_back_ends_it() {
        for (step_ms, kept) in [(1, MAX_SAMPLES), (100, 102)] {
            let mut history = History::new(0, joint(0));
            (0..20_000).step_by(step_ms).for_each(|ms| _ = history.add(ms * MS, joint(ms), true));
            assert_eq!(history.samples.len(), kept);
            history.add(0, joint(7), true);
            assert_at(&history, 19_000, 7);
        }
    }
}
