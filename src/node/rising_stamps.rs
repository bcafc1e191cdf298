//! Keeps a topic's stamps in order, which a filter or an autopilot behind it relies on.

/// A stamp that is further behind the last has not been overtaken: time has gone back, as when a bag loops.
const MAX_OVERTAKING_NS: i64 = 500_000_000;

/// Samples may repeat or overtake each other, and a new estimate of the IMU's time offset moves their instants.
#[derive(Default)]
pub(super) struct RisingStamps {
    last_ns: Option<i64>,
}

impl RisingStamps {
    /// Whether to publish a message with this stamp.
    pub fn admit(&mut self, stamp_ns: i64) -> bool {
        let is_overtaken = |last_ns: i64| (0..=MAX_OVERTAKING_NS).contains(&last_ns.saturating_sub(stamp_ns));
        let is_admitted = !self.last_ns.is_some_and(is_overtaken);
        if is_admitted {
            self.last_ns = Some(stamp_ns);
        }
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_rise_unless_time_has_gone_back() {
        let (mut stamps, mut stamps_ms) = (RisingStamps::default(), vec![1000, 1010, 1005, 1010, 1015, 0, 5]);
        stamps_ms.retain(|ms| stamps.admit(ms * 1_000_000));
        assert_eq!(stamps_ms, [1000, 1010, 1015, 0, 5]);
    }
}
