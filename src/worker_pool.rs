//! A few threads that help the caller through a short burst of work.
//!
//! A general pool makes the caller sleep until every worker has woken and reported back, which takes longer than
//! staging an image. Here the caller works too, and waits only for items that a worker has already taken.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, TryLockError};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

/// How long a worker stays awake for a job that was announced. It bridges the gap between two images.
const LINGER: Duration = Duration::from_micros(200);

/// Waking a thread takes about 6 µs, and it runs 60 µs later. So the caller wakes only this many, and each of them one more.
const WOKEN_BY_CALLER: usize = 2;

/// How often the caller tries for the lock before it sleeps on it. A running worker ends its last item sooner.
const MAX_SPINS: u32 = 2000;

type Job<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
struct Board {
    /// A worker holds the read lock for as long as it runs the job.
    job: RwLock<Option<Job<'static>>>,
    posted: AtomicU64,
    more_follows: AtomicBool,
    /// Whether the latest post is for all workers, so that each wakes the next.
    is_for_all: AtomicBool,
    panicked: AtomicBool,
    dismissed: AtomicBool,
}

impl Board {
    fn replace(&self, job: Option<Job<'static>>) {
        for attempt in 0u32.. {
            match self.job.try_write() {
                Ok(mut slot) => return *slot = job,
                Err(TryLockError::Poisoned(slot)) => return *slot.into_inner() = job,
                Err(TryLockError::WouldBlock) if attempt < MAX_SPINS => std::hint::spin_loop(),
                Err(TryLockError::WouldBlock) => break,
            }
        }
        // The worker has lost its core, and may need this one.
        *self.job.write().unwrap_or_else(PoisonError::into_inner) = job;
    }

    /// `next` is the worker that this one wakes.
    fn help(&self, next: Option<&Thread>) {
        let (mut last_posted, mut idle_since) = (0, Instant::now());
        while !self.dismissed.load(Ordering::Acquire) {
            let posted = self.posted.load(Ordering::Acquire);
            if posted != last_posted {
                last_posted = posted;
                next.filter(|_| self.is_for_all.load(Ordering::Relaxed)).into_iter().for_each(Thread::unpark);
                if let Ok(Some(job)) = self.job.read().as_deref()
                    && catch_unwind(AssertUnwindSafe(job)).is_err()
                {
                    self.panicked.store(true, Ordering::Release);
                }
                idle_since = Instant::now();
            } else if self.more_follows.load(Ordering::Relaxed) && idle_since.elapsed() < LINGER {
                std::hint::spin_loop();
            } else {
                thread::park();
            }
        }
    }
}

/// Takes the job off the board, also when the caller unwinds.
struct Posted<'a>(&'a Board);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        self.0.replace(None);
    }
}

/// The caller and its workers.
pub struct WorkerPool {
    board: Arc<Board>,
    workers: Vec<JoinHandle<()>>,
    /// Whether a job wakes the workers. They shorten it, but add to its CPU time.
    pub is_hurried: bool,
}

impl WorkerPool {
    /// `threads` counts the caller. Zero means one per free core, up to `useful`.
    pub fn new(name: &str, threads: usize, useful: usize) -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = if threads == 0 { cores.min(useful) } else { threads };
        let board = Arc::new(Board::default());
        let mut workers: Vec<JoinHandle<()>> = Vec::new();
        for _ in 1..threads {
            let next = workers.iter().nth_back(WOKEN_BY_CALLER - 1).map(|worker| worker.thread().clone());
            let board = Arc::clone(&board);
            // A worker that cannot start only makes the work slower.
            workers.extend(thread::Builder::new().name(name.into()).spawn(move || board.help(next.as_ref())));
        }
        Self { board, workers, is_hurried: true }
    }

    /// Says whether the next job has another close behind it, for which the workers should stay awake.
    pub fn announce(&self, more_follows: bool) {
        self.board.more_follows.store(more_follows, Ordering::Relaxed);
    }

    /// Calls `work` on every item, in any order and on any thread.
    pub fn for_each<I: Iterator + Send>(&mut self, items: I, work: impl Fn(I::Item) + Sync) {
        self.for_each_after(|| {}, items, work);
    }

    /// The same, but the caller does `errand` while the workers start on the items.
    pub fn for_each_after<I: Iterator + Send>(
        &mut self,
        errand: impl FnOnce(),
        items: I,
        work: impl Fn(I::Item) + Sync,
    ) {
        self.share(if self.is_hurried { WOKEN_BY_CALLER } else { 0 }, |_| errand(), items, work);
    }

    /// Wakes a worker for a job that is about to come, and that would be over before one could be woken for it.
    pub fn summon_one(&self) {
        self.announce(true);
        self.post(1);
    }

    /// As [`for_each`](Self::for_each), with only the worker that was [summoned](Self::summon_one), if any.
    pub fn for_each_summoned<I: Iterator + Send>(&mut self, items: I, work: impl Fn(I::Item) + Sync) {
        // It may have gone back to sleep.
        let summoned = usize::from(self.board.more_follows.load(Ordering::Relaxed));
        self.share(summoned, |pool| pool.announce(false), items, work);
    }

    /// Tells the workers to look at the board, and wakes so many of them.
    fn post(&self, woken: usize) {
        self.board.is_for_all.store(woken == WOKEN_BY_CALLER, Ordering::Relaxed);
        self.board.posted.fetch_add(1, Ordering::Release);
        self.workers.iter().rev().take(woken).for_each(|worker| worker.thread().unpark());
    }

    fn share<I: Iterator + Send>(
        &mut self,
        woken: usize,
        errand: impl FnOnce(&Self),
        items: I,
        work: impl Fn(I::Item) + Sync,
    ) {
        let items = Mutex::new(items);
        let next = || items.lock().ok()?.next();
        let job: Job = &|| std::iter::from_fn(next).for_each(&work);
        let posted = Posted(&self.board);
        // SAFETY: workers use the job only under the read lock, and dropping `posted` removes it under the write
        // lock before this function returns or unwinds. So no worker sees it outside its real lifetime.
        self.board.replace(Some(unsafe { std::mem::transmute::<Job, Job<'static>>(job) }));
        self.post(woken);
        errand(self);
        job();
        drop(posted);
        assert!(!self.board.panicked.swap(false, Ordering::AcqRel), "a worker panicked");
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.board.dismissed.store(true, Ordering::Release);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            worker.join().ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_done_once_before_the_call_returns() {
        let mut pool = WorkerPool::new("test", 4, 4);
        let mut counts = vec![0u32; 257];
        for round in 1..=500 {
            pool.for_each(counts.chunks_mut(3), |chunk| chunk.iter_mut().for_each(|count| *count += 1));
            assert!(counts.iter().all(|&count| count == round));
        }
    }

    #[test]
    fn a_panic_in_any_item_reaches_the_caller() {
        let mut pool = WorkerPool::new("test", 3, 3);
        assert!(catch_unwind(AssertUnwindSafe(|| pool.for_each(0..64, |item| assert_ne!(item, 40)))).is_err());
    }
}
