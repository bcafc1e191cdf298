//! Gaps between stamps that may hide a loss.
//!
//! Pictures' numbers start again at each keyframe, and after each cycle. So the picture after a gap has the number that was
//! due if a keyframe was lost with just enough pictures behind it. But a gap may also be frames that were never encoded.

use std::collections::VecDeque;

use super::headers::Picture;

/// The usual step between stamps is the median of this many, and unknown below the second number.
const STEPS: usize = 7;
const MIN_STEPS: usize = 3;
/// A busy encoder skips a frame or two. Such a gap is doubted only where a keyframe was due.
const SHORTEST_DOUBTED_GAP: u32 = 3;

#[derive(Default)]
pub struct Cadence {
    steps_ns: VecDeque<i64>,
    /// How many pictures have come since the last keyframe, that one included.
    age: u32,
    /// How many came before that keyframe, since the one before.
    last_group: u32,
}

impl Cadence {
    /// Takes a picture and the step from the last one's stamp. Returns whether it may only seem to follow that one.
    pub fn advance(&mut self, step_ns: Option<i64>, &Picture { is_keyframe, number_cycle, .. }: &Picture) -> bool {
        let missing = step_ns.filter(|&step_ns| step_ns > 0).map_or(0, |step_ns| self.missing_in(step_ns));
        let age = self.age;
        if is_keyframe {
            (self.last_group, self.age) = (age, 1);
            return false;
        }
        self.age = age.saturating_add(1);
        let from_keyframe = age.saturating_sub(1) % number_cycle + 1;
        let with_due_keyframe = self.last_group.checked_sub(age).map(|before| before.saturating_add(from_keyframe));
        missing >= from_keyframe.max(SHORTEST_DOUBTED_GAP).min(with_due_keyframe.unwrap_or(u32::MAX))
    }

    /// How many pictures would fit in a step, at the usual rate.
    fn missing_in(&mut self, step_ns: i64) -> u32 {
        let mut known_ns = Vec::from(self.steps_ns.clone());
        known_ns.sort_unstable();
        self.steps_ns.push_front(step_ns);
        self.steps_ns.truncate(STEPS);
        match known_ns.len() {
            ..MIN_STEPS => 0,
            count => (step_ns as f64 / known_ns[count / 2] as f64 - 1.0).round() as u32,
        }
    }
}
