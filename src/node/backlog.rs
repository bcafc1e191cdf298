//! The compressed images that wait for a camera's decoder, and which of them to give up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::pipeline::live::BACKLOG_PATIENCE;

/// For this long after packets were given up the overload is taken to go on. A keyframe may take half of it to come.
const OVERLOAD_MEMORY: Duration = Duration::from_secs(2);
/// How long a packet may wait meanwhile. What is given up is a gap that the tracker must bridge, so it is kept short.
const OVERLOAD_PATIENCE: Duration = Duration::from_millis(100);

/// Up to what time of arrival, in nanoseconds, packets are given up. It is 0 until any are.
///
/// The cameras share it. Each resumes at a keyframe, and a pose needs two that decode the same stretch.
pub(super) type Cutoff = Arc<AtomicU64>;

pub(super) struct Backlog<T> {
    /// With the time at which each left the middleware, oldest first.
    waiting: VecDeque<(Duration, T)>,
    depth: usize,
    cutoff: Cutoff,
}

pub(super) struct Packet<T> {
    pub arrived: Duration,
    pub message: T,
    pub is_given_up: bool,
}

impl<T> Backlog<T> {
    pub fn new(depth: usize, cutoff: Cutoff) -> Self {
        Self { waiting: VecDeque::new(), depth, cutoff }
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() > self.depth
    }

    pub fn push(&mut self, now: Duration, message: T) {
        self.waiting.push_back((now, message));
    }

    /// The oldest. Once that has waited too long, all but the newest are given up.
    pub fn pop(&mut self, now: Duration) -> Option<Packet<T>> {
        let was_full = self.is_full();
        let (arrived, message) = self.waiting.pop_front()?;
        let is_behind = !self.waiting.is_empty();
        let is_overloaded = !self.cutoff().is_zero() && now < self.cutoff() + OVERLOAD_MEMORY;
        let patience = if is_overloaded { OVERLOAD_PATIENCE } else { BACKLOG_PATIENCE };
        if is_behind && (was_full || now >= arrived + patience) {
            self.cutoff.fetch_max(now.as_nanos() as u64, Ordering::Relaxed);
        }
        let is_given_up = is_behind && arrived <= self.cutoff();
        Some(Packet { arrived, message, is_given_up })
    }

    fn cutoff(&self) -> Duration {
        Duration::from_nanos(self.cutoff.load(Ordering::Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(depth: usize, cutoff: &Cutoff, arrivals_ms: &[u64]) -> Backlog<u64> {
        let mut backlog = Backlog::new(depth, cutoff.clone());
        arrivals_ms.iter().for_each(|&ms| backlog.push(Duration::from_millis(ms), ms));
        backlog
    }

    fn decoded(mut backlog: Backlog<u64>, at_ms: u64) -> Vec<u64> {
        let packets = std::iter::from_fn(|| backlog.pop(Duration::from_millis(at_ms)));
        packets.filter(|packet| !packet.is_given_up).map(|packet| packet.message).collect()
    }

    #[test]
    fn a_burst_is_decoded_and_a_backlog_that_lasts_is_given_up_by_every_camera_that_has_one() {
        let cutoff = Cutoff::default();
        assert_eq!(decoded(filled(9, &cutoff, &[10, 20, 30]), 509), [10, 20, 30]);
        assert_eq!(decoded(filled(9, &cutoff, &[10, 20, 30]), 510), [30]);
        assert_eq!(decoded(filled(9, &cutoff, &[450, 500, 520, 530]), 530), [520, 530]);
        assert_eq!(decoded(filled(2, &cutoff, &[600, 601, 602]), 602), [602]);
    }

    #[test]
    fn less_may_wait_while_an_overload_goes_on() {
        let cutoff = Cutoff::default();
        assert_eq!(decoded(filled(9, &cutoff, &[10, 20]), 1000), [20]);
        assert_eq!(decoded(filled(9, &cutoff, &[1900, 1950]), 2000), [1950]);
        assert_eq!(decoded(filled(9, &cutoff, &[3900, 3950]), 4000), [3900, 3950]);
    }
}
