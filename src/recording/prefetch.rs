//! Work done ahead of its consumer, on other threads, in order and with bounded memory.

use std::ops::ControlFlow;
use std::sync::mpsc::sync_channel;

use anyhow::{Context, Result};

/// More threads than this decode faster than any backend tracks.
const MAX_WORKERS: usize = 8;

/// Hands `consume` the results of `work` on what `produce` offers, in order. About `ahead` of them wait at a time.
///
/// An offer returns `Break` once `consume` has returned.
pub fn prefetch<In: Send, Out: Send, T>(
    ahead: usize,
    produce: impl FnOnce(&mut dyn FnMut(In) -> ControlFlow<()>) -> Result<()> + Send,
    work: impl Fn(In) -> Result<Out> + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = Result<Out>>) -> Result<T>,
) -> Result<T> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build().context("cannot start threads")?;
    let (queue, queued) = sync_channel(ahead);
    let work = &work;
    // A send fails only if the consumer has stopped early.
    let run_ahead = move || {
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
    std::thread::scope(|threads| {
        std::thread::Builder::new().spawn_scoped(threads, run_ahead).context("cannot start a thread")?;
        consume(&mut queued.into_iter().map(|delivered| delivered?.recv()?))
    })
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn results_keep_their_order_and_an_endless_input_is_read_only_a_little_ahead() {
        let mut offered = 0;
        let endless = |offer: &mut dyn FnMut(usize) -> ControlFlow<()>| {
            while offer(offered).is_continue() {
                offered += 1;
            }
            Ok(())
        };
        let squares: Vec<_> = prefetch(4, endless, |n| Ok(n * n), |results| results.take(100).collect()).unwrap();
        assert_eq!(squares, (0..100).map(|n| n * n).collect::<Vec<_>>());
        assert!(offered <= 104, "{offered}");
    }

    #[test]
    fn the_producers_error_comes_after_what_it_produced() {
        let failing = |offer: &mut dyn FnMut(u8) -> ControlFlow<()>| {
            assert!(offer(7).is_continue());
            bail!("broken")
        };
        let results = prefetch(4, failing, Ok, |results| Ok(results.map(|result| result.ok()).collect::<Vec<_>>()));
        assert_eq!(results.unwrap(), [Some(7), None]);
    }
}
