//! Work done ahead of its consumer, on other threads, in order and with bounded memory.

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;

use anyhow::{Context, Result};

/// More threads than this decode faster than any backend tracks.
const MAX_WORKERS: usize = 8;

/// The results, in order. Dropping it stops the work, and waits for its threads.
pub struct Prefetched<Out> {
    /// For each result, where it will arrive. `None` once dropped.
    queued: Option<Receiver<Result<Receiver<Result<Out>>>>>,
    producer: Option<JoinHandle<()>>,
}

/// Gives the results of `work` on what `produce` offers. About `ahead` of them wait at a time.
///
/// An offer returns `Break` once the results are no longer wanted.
pub fn prefetch<In: Send, Out: Send + 'static>(
    ahead: usize,
    produce: impl FnOnce(&mut dyn FnMut(In) -> ControlFlow<()>) -> Result<()> + Send + 'static,
    work: impl Fn(In) -> Result<Out> + Send + Sync + 'static,
) -> Result<Prefetched<Out>> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build().context("cannot start threads")?;
    let (queue, queued) = sync_channel(ahead);
    // A send fails only if the consumer has stopped early.
    let run_ahead = move || {
        let work = &work;
        let produced = pool.in_place_scope_fifo(|tasks| {
            produce(&mut |input| {
                let (deliver, delivered) = sync_channel(1);
                if queue.send(Ok(delivered)).is_err() {
                    return ControlFlow::Break(());
                }
                tasks.spawn_fifo(move |_| drop(deliver.send(work(input))));
                ControlFlow::Continue(())
            })
        });
        produced.unwrap_or_else(|error| drop(queue.send(Err(error))));
    };
    let producer = std::thread::Builder::new().spawn(run_ahead).context("cannot start a thread")?;
    Ok(Prefetched { queued: Some(queued), producer: Some(producer) })
}

impl<Out> Iterator for Prefetched<Out> {
    type Item = Result<Out>;

    fn next(&mut self) -> Option<Result<Out>> {
        match self.queued.as_ref()?.recv() {
            Ok(delivered) => Some(delivered.and_then(|delivered| delivered.recv()?)),
            // A producer that panicked must not pass for one that has finished.
            Err(_) => std::panic::resume_unwind(self.producer.take()?.join().err()?),
        }
    }
}

impl<Out> Drop for Prefetched<Out> {
    fn drop(&mut self) {
        self.queued = None;
        self.producer.take().map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn results_keep_their_order_and_an_endless_input_is_read_only_a_little_ahead() {
        let (report, offered) = sync_channel(1);
        let endless = move |offer: &mut dyn FnMut(usize) -> ControlFlow<()>| {
            Ok(report.send((0..).take_while(|&number| offer(number).is_continue()).count())?)
        };
        let squares: Vec<_> = prefetch(4, endless, |n| Ok(n * n)).unwrap().take(100).map(Result::unwrap).collect();
        assert_eq!(squares, (0..100).map(|n| n * n).collect::<Vec<_>>());
        assert!(offered.try_recv().unwrap() <= 104);
    }

    #[test]
    #[should_panic(expected = "bug")]
    fn a_panic_of_the_producer_is_not_taken_for_the_end() {
        prefetch(4, |_: &mut dyn FnMut(u8) -> ControlFlow<()>| panic!("bug"), Ok).unwrap().count();
    }

    #[test]
    fn the_producers_error_comes_after_what_it_produced() {
        let failing = |offer: &mut dyn FnMut(u8) -> ControlFlow<()>| {
            assert!(offer(7).is_continue());
            bail!("broken")
        };
        let results: Vec<_> = prefetch(4, failing, Ok).unwrap().map(Result::ok).collect();
        assert_eq!(results, [Some(7), None]);
    }
}
