//! Carries out an [`Injection`] around each stage, and keeps its log.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use super::kernels::{Checksum, Delay};
use super::{Injection, Ordering, RunLog};
use crate::cuda::executor::Hooks;
use crate::cuda::order::Wait;
use crate::cuda::plan::StageSpec;
use crate::cuda::{Context, Fault, Memory, Stream, Transfer, stall};

/// Later runs are not summed.
const MAX_CHECKSUMS: usize = 1 << 16;

pub struct Injector {
    injection: Injection,
    context: Context,
    random: Pcg32,
    delay: Delay,
    checksum: Checksum,
    transfer: Transfer,
    /// The sums of runs on streams. Each run has its own word, so they need no ordering.
    sums: Memory,
    log: RunLog,
    runs: u64,
}

impl Injector {
    pub fn new(context: &Context, injection: Injection) -> Result<Self, Fault> {
        let (sums, mut transfer) = (Memory::device(context, 4 * MAX_CHECKSUMS)?, Transfer::new(context)?);
        // SAFETY: nothing else knows the memory yet.
        unsafe { transfer.upload(&vec![0; sums.bytes()], &sums, 0) }?;
        Ok(Self {
            random: Pcg32::seed_from_u64(injection.seed),
            injection,
            context: context.clone(),
            delay: Delay::load(context)?,
            checksum: Checksum::load(context)?,
            transfer,
            sums,
            log: RunLog::default(),
            runs: 0,
        })
    }

    /// The place of this run's checksum, if it gets one.
    fn next_checksum(&mut self) -> Option<usize> {
        let run = self.log.checksums.len();
        (self.injection.log.is_some() && run < MAX_CHECKSUMS).then(|| self.log.checksums.push(0)).map(|()| run)
    }
}

impl Hooks for Injector {
    fn replaces(&mut self, wait: &Wait) -> Result<bool, Fault> {
        self.log.edge_kinds.insert(wait.kind);
        let ordering = self.injection.ordering;
        Ok(ordering == Ordering::Serial || matches!(ordering, Ordering::Without(kind, _) if kind == wait.kind))
    }

    fn before(&mut self, stream: &Stream) -> Result<(), Fault> {
        self.runs += 1;
        #[cfg(test)]
        if let Some(failure) = self.injection.failure.filter(|_| self.runs == super::failure::FAILING_RUN) {
            return failure.enqueue(stream, &self.delay, &self.checksum);
        }
        if self.random.random_ratio(1, 3) && !self.injection.max_delay.is_zero() {
            self.delay.enqueue(stream, self.injection.max_delay.mul_f64(self.random.random()))?;
        }
        Ok(())
    }

    fn after(&mut self, stream: &Stream, stage: &StageSpec, buffers: &[Memory]) -> Result<(), Fault> {
        if let Some(run) = self.next_checksum() {
            let sum = self.sums.address() + 4 * run as u64;
            for memory in stage.writes.iter().map(|&buffer| &buffers[buffer]) {
                // SAFETY: the executor drops its streams before its buffers and its hooks.
                unsafe { self.checksum.enqueue(stream, sum, memory.address(), memory.bytes()) }?;
            }
        }
        if self.injection.ordering == Ordering::Serial { self.context.synchronize() } else { Ok(()) }
    }

    fn after_host(&mut self, stage: &StageSpec, buffers: &[Memory]) {
        let Some(run) = self.next_checksum() else { return };
        for memory in stage.reads.iter().chain(&stage.writes).map(|&buffer| &buffers[buffer]) {
            for word in 0..memory.bytes() / 4 {
                // SAFETY: a host stage's buffers are pinned. The read is volatile, as a dropped edge races with it.
                let value = unsafe { (memory.address() as *const u32).add(word).read_volatile() };
                self.log.checksums[run] = self.log.checksums[run].wrapping_add(value.wrapping_mul(2 * word as u32 + 1));
            }
        }
    }
}

impl Drop for Injector {
    /// Hands over the log, unless the GPU has failed.
    fn drop(&mut self) {
        let Some(Ok(mut log)) = self.injection.log.as_deref().map(std::sync::Mutex::lock) else { return };
        if stall::poll(&self.context) {
            return;
        }
        let mut sums = vec![0u32; self.log.checksums.len()];
        // SAFETY: the executor's streams were dropped, and left no stall, so their work has ended.
        if unsafe { self.transfer.download(&self.sums, bytemuck::cast_slice_mut(&mut sums)) }.is_ok() {
            self.log.checksums.iter_mut().zip(sums).for_each(|(on_host, on_stream)| *on_host ^= on_stream);
            *log = std::mem::take(&mut self.log);
        }
    }
}
