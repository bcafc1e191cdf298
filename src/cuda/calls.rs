//! Counts of the driver calls that a frame should avoid.

use std::cell::Cell;

/// How often this thread has made them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Calls {
    /// Stream and device synchronisations.
    pub barriers: u64,
    /// Waits of the host for an event.
    pub host_waits: u64,
    /// Of memory, streams, events and modules.
    pub allocations: u64,
    pub frees: u64,
}

thread_local!(static CALLS: Cell<Calls> = Cell::default());

impl Calls {
    /// The calls that `work` makes.
    #[cfg(any(test, feature = "internals"))]
    pub fn during<T>(work: impl FnOnce() -> T) -> (T, Self) {
        CALLS.take();
        (work(), CALLS.take())
    }

    pub(super) fn count(add: impl FnOnce(&mut Self)) {
        let mut calls = CALLS.get();
        add(&mut calls);
        CALLS.set(calls);
    }
}
