//! When each frame set is offered, and when its clock starts.
//!
//! Whatever a frame must wait for counts in its latency, though the wait falls before `track` is called.

use std::time::{Duration, Instant};

/// What the previous frame left behind.
#[derive(Clone, Copy)]
pub struct Previous {
    pub ended: Instant,
    /// How long it waited for the window's thread after its pose, on behalf of the next frame.
    pub window_wait: Duration,
}

/// The time that counts against a frame before it is offered.
///
/// `due` is its scheduled time, if the frames are paced, and `offered` when the sleep before it has ended.
pub fn head_start(due: Option<Instant>, previous: Previous, offered: Instant) -> Duration {
    match due {
        None => previous.window_wait,
        Some(due) if previous.ended > due => offered - due,
        // How late a sleep ends is the kernel's doing.
        Some(_) => Duration::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_and_the_wait_for_the_window_count_but_a_long_sleep_does_not() {
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let previous = Previous { ended: at(40), window_wait: Duration::from_millis(3) };
        assert_eq!(head_start(None, previous, at(41)).as_millis(), 3);
        assert_eq!(head_start(Some(at(33)), previous, at(41)).as_millis(), 8);
        assert_eq!(head_start(Some(at(66)), previous, at(67)).as_millis(), 0);
    }
}
