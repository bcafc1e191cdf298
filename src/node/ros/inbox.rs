//! Messages that have left the middleware before the node wants them.

use std::collections::VecDeque;
use std::time::Duration;

use futures::stream::LocalBoxStream;
use futures::{FutureExt, StreamExt};

pub(super) type Messages<T> = LocalBoxStream<'static, T>;

pub(super) fn take<T>(stream: &mut Messages<T>) -> Option<T> {
    stream.next().now_or_never().flatten()
}

/// Keeps a topic's newest messages, as the middleware would have.
///
/// A spin takes one message of every topic, so the spins that fetch the IMU's samples fetch images too. Those wait here,
/// since decoding one for each sample would let a slow decoder starve the IMU.
pub(super) struct Inbox<T> {
    stream: Messages<T>,
    /// With the time at which each left the middleware, oldest first.
    waiting: VecDeque<(Duration, T)>,
    depth: usize,
}

impl<T> Inbox<T> {
    pub fn new(stream: Messages<T>, depth: usize) -> Self {
        Self { stream, waiting: VecDeque::new(), depth }
    }

    /// Call it after every spin.
    pub fn fill(&mut self, now: Duration) {
        self.waiting.extend(take(&mut self.stream).map(|message| (now, message)));
        if self.waiting.len() > self.depth {
            self.waiting.pop_front();
        }
    }

    pub fn pop(&mut self) -> Option<(Duration, T)> {
        self.waiting.pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_messages_wait_in_order_with_their_times() {
        let mut inbox = Inbox::new(futures::stream::iter("abc".chars()).boxed_local(), 2);
        (0..5).for_each(|spin| inbox.fill(Duration::from_secs(spin)));
        let waiting = Vec::from_iter(std::iter::from_fn(|| inbox.pop()).map(|(at, message)| (at.as_secs(), message)));
        assert_eq!(waiting, [(1, 'b'), (2, 'c')]);
    }
}
