//! Work done ahead of its consumer, on other threads, in order and with bounded memory.

use std::sync::mpsc::sync_channel;

use anyhow::{Context, Result};

/// More threads than this decode faster than any backend tracks.
const MAX_WORKERS: usize = 8;

/// Hands `consume` the results of `work` on each of `inputs`, in order. Only a few inputs are held at a time.
pub fn prefetch<In: Send, Out: Send, T>(
    inputs: impl Iterator<Item = In> + Send,
    work: impl Fn(In) -> Out + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = Out>) -> Result<T>,
) -> Result<T> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build().context("cannot start threads")?;
    let (queue, queued) = sync_channel(workers + 1);
    let work = &work;
    std::thread::scope(|threads| {
        threads.spawn(move || {
            pool.in_place_scope_fifo(|tasks| {
                for input in inputs {
                    let (deliver, delivered) = sync_channel(1);
                    if queue.send(delivered).is_err() {
                        break;
                    }
                    // The delivery fails only if the consumer has stopped early.
                    tasks.spawn_fifo(move |_| drop(deliver.send(work(input))));
                }
            })
        });
        consume(&mut queued.into_iter().map_while(|delivered| delivered.recv().ok()))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn results_keep_their_order_and_an_endless_input_is_read_only_a_little_ahead() {
        let read = AtomicUsize::new(0);
        let endless = std::iter::repeat_with(|| read.fetch_add(1, Ordering::Relaxed));
        let squares: Vec<_> = prefetch(endless, |n| n * n, |results| Ok(results.take(100).collect())).unwrap();
        assert_eq!(squares, (0..100).map(|n| n * n).collect::<Vec<_>>());
        assert!(read.into_inner() <= 100 + MAX_WORKERS + 2);
    }
}
