//! A thread that shares the tracker's context and does all that a tracker must not: it synchronises and allocates.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use crate::cuda::{Context, Fault};
use crate::frontend::gpu::kernels::Kernels;
use crate::frontend::gpu::tensor_maps::Probe;
use crate::frontend::work::Layout;

pub struct Neighbour {
    should_stop: Arc<AtomicBool>,
    thread: JoinHandle<Result<u64, Fault>>,
}

impl Neighbour {
    pub fn start(context: &Context) -> Self {
        let should_stop = Arc::new(AtomicBool::new(false));
        let (context, is_stopped) = (context.clone(), Arc::clone(&should_stop));
        let thread = std::thread::spawn(move || {
            let (kernels, mut rounds) = (Kernels::load(&context)?, 0);
            while !is_stopped.load(Ordering::Relaxed) {
                Probe::new(&context, &Layout::new(320, 240))?.build(&kernels, 20)?;
                context.synchronize()?;
                rounds += 1;
            }
            Ok(rounds)
        });
        Self { should_stop, thread }
    }

    /// How many times it allocated, launched, synchronised and freed.
    pub fn stop(self) -> Result<u64, Fault> {
        self.should_stop.store(true, Ordering::Relaxed);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
