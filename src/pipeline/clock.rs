//! The time since the start, for inputs that come with no time of arrival.

use std::time::Duration;

use crate::MAX_CAMERAS;

/// A longer step between a camera's stamps may be a wrong stamp, and moves no time.
const MAX_STEP_NS: u64 = 10_000_000_000;

/// Follows the images' stamps as they rise, so that the same inputs give the same findings at any pace.
#[derive(Default)]
pub(super) struct StampClock {
    /// For each camera, its last stamp and the time that it stood for.
    last: [Option<(i64, Duration)>; MAX_CAMERAS],
}

impl StampClock {
    /// The time of an image. A camera that starts, or whose stamps jump, goes on from `now`.
    pub fn time_of(&mut self, camera: usize, stamp_ns: i64, now: Duration) -> Duration {
        let stepped = self.last[camera].and_then(|(last_ns, last)| {
            let step_ns = u64::try_from(stamp_ns - last_ns).ok().filter(|&step_ns| step_ns <= MAX_STEP_NS)?;
            Some(last + Duration::from_nanos(step_ns))
        });
        self.last[camera].insert((stamp_ns, stepped.unwrap_or(now))).1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_follows_the_stamps_through_bursts_other_clocks_and_jumps() {
        let (mut clock, mut now) = (StampClock::default(), Duration::ZERO);
        let images = [(0, 50), (1, 900), (0, 51), (0, 52), (1, 901), (1, 902), (0, 7), (0, 8), (0, 5000), (0, 9)];
        let seconds = images.map(|(camera, stamp_s)| {
            now = now.max(clock.time_of(camera, stamp_s * 1_000_000_000, now));
            now.as_secs()
        });
        assert_eq!(seconds, [0, 0, 1, 2, 2, 2, 2, 3, 3, 3]);
    }
}
