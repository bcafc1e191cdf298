//! Fault injection: late stages, dropped edges, barriers and failures. No setting reaches it.

#[cfg(any(test, feature = "internals"))]
mod barriers;
#[cfg(test)]
mod failure;
mod injector;
mod kernels;
mod lateness;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[cfg(test)]
pub use failure::Failure;
use injector::Injector;
pub use kernels::Delay;
pub use lateness::Lateness;

#[cfg(any(test, feature = "internals"))]
pub use super::calls::Calls;
pub use super::order::{EdgeKind, Hazard};
use super::{Context, Executor, Fault, Plan};

/// What keeps the stages in order.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Ordering {
    /// The derived events, as in tracking.
    #[default]
    Events,
    /// A device barrier after every stage.
    Serial,
    /// cuVSLAM's three barriers and no events. They are enough for tracking, but not for every plan.
    #[cfg(any(test, feature = "internals"))]
    Barriers(MayRace),
    /// The derived events, but for one kind.
    Without(EdgeKind, MayRace),
}

/// The consent to an ordering that leaves out edges, which safe code cannot give.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MayRace(());

impl MayRace {
    /// # Safety
    ///
    /// The plan's stages must stay within their memory whatever its buffers hold, even if that changes as they run.
    pub unsafe fn accept() -> Self {
        Self(())
    }
}

/// How an executor departs from its usual way.
#[derive(Debug, Clone, Default)]
pub struct Injection {
    pub ordering: Ordering,
    /// One stage in three starts late by up to this long.
    pub max_delay: Duration,
    pub seed: u64,
    /// Filled in when the executor is dropped.
    pub log: Option<Arc<Mutex<RunLog>>>,
    #[cfg(test)]
    pub failure: Option<Failure>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunLog {
    /// For each run in turn, a sum of all that a stream's stage wrote, or all that a host stage used.
    pub checksums: Vec<u32>,
    /// The kinds of the waits that were derived.
    pub edge_kinds: BTreeSet<EdgeKind>,
}

impl Injection {
    /// An executor that runs as this says, from its first stage on.
    pub fn executor(self, context: &Context, plan: Plan) -> Result<Executor, Fault> {
        #[cfg(any(test, feature = "internals"))]
        if let Ordering::Barriers(_) = self.ordering {
            let barriers = barriers::Barriers::around(Injector::new(context, self)?, context);
            return Executor::with_hooks(context, plan, Some(Box::new(barriers)));
        }
        Executor::with_hooks(context, plan, Some(Box::new(Injector::new(context, self)?)))
    }
}
