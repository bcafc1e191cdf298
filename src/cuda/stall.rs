//! Puts off freeing while work in a context is overdue.
//!
//! Overdue work may still use its memory. And to free memory or unload a module waits, with no deadline, for all the
//! work in the context, whoever enqueued it. So a stall holds up every free in its context, and none in any other.
//! It is over once the overdue work has ended, and the next allocation or free there catches up.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::context::Context;
use super::driver::Event;

#[derive(Default)]
struct Stall {
    overdue: Vec<Event>,
    to_drop: Vec<Box<dyn Send>>,
}

/// By the context's id. Its handle would not do, as a new context may get that of one that was destroyed.
type Stalls = BTreeMap<u64, Stall>;

/// Trackers share a context without knowing of each other. No driver object is dropped under this lock.
static STALLS: Mutex<Stalls> = Mutex::new(BTreeMap::new());

fn lock() -> MutexGuard<'static, Stalls> {
    STALLS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The context's id, if it has a stall.
fn find(stalls: &Stalls, context: &Context) -> Option<u64> {
    if stalls.is_empty() { None } else { context.id().ok().filter(|id| stalls.contains_key(id)) }
}

/// Stalls the event's context until the event has ended.
pub fn report(overdue: &Event) {
    // Only a dead context has no id, and nothing runs in that.
    if let Ok(id) = overdue.context().id() {
        lock().entry(id).or_default().overdue.push(overdue.clone());
    }
}

/// Whether the context is stalled. If its stall is over, this frees what was put off.
pub fn poll(context: &Context) -> bool {
    let mut stalls = lock();
    let Some(id) = find(&stalls, context) else { return false };
    if stalls[&id].overdue.iter().any(Event::is_pending) {
        return true;
    }
    let over = stalls.remove(&id);
    drop(stalls);
    drop(over);
    false
}

/// Polls when it is dropped, for an owner that has stopped using the GPU and so would never catch up.
pub struct CatchUp(pub Context);

impl Drop for CatchUp {
    fn drop(&mut self) {
        poll(&self.0);
    }
}

/// Drops an object of the context now, or else when its stall is over.
pub fn drop_when_over(context: &Context, object: impl Send + 'static) {
    poll(context);
    let mut stalls = lock();
    if let Some(id) = find(&stalls, context) {
        return stalls.entry(id).or_default().to_drop.push(Box::new(object));
    }
    drop(stalls);
    drop(object);
}
