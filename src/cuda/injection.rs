//! Fault injection: late stages, dropped edges, barriers and failures. No setting reaches it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use super::context::Context;
use super::driver::{Kernel, Memory, Module, Stream};
use super::fault::Fault;
use super::launch::{Grid, Launcher, Value};
use super::order::{EdgeKind, Wait};
use super::plan::StageSpec;

/// Later runs are not summed.
const MAX_CHECKSUMS: usize = 1 << 16;
const ONE_THREAD: Grid = Grid { blocks: [1, 1], threads: [1, 1] };

/// What keeps the stages in order.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Ordering {
    /// The derived events, as in tracking.
    #[default]
    Events,
    /// A device barrier after every stage.
    Serial,
    /// cuVSLAM's three barriers and no events: one on the stream after device memory is written, one on the device
    /// before other streams read that, and one on the device before the host reads results.
    #[cfg_attr(not(any(test, feature = "internals")), allow(dead_code))]
    Barriers,
    /// The derived events, but for one kind.
    Without(EdgeKind),
}

#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(not(test), allow(dead_code))]
pub enum Failure {
    /// A kernel reads an address that is not mapped, which ends CUDA in this process.
    IllegalAddress,
    /// A launch with more threads than a block may have.
    FailedLaunch,
    /// A kernel that runs this long.
    Hang(Duration),
}

#[derive(Debug, Clone, Default)]
pub struct Injection {
    pub ordering: Ordering,
    /// One stage in three starts late by up to this long.
    pub max_delay: Duration,
    pub seed: u64,
    /// Filled in when the executor is dropped.
    pub log: Option<Arc<Mutex<RunLog>>>,
    /// Happens before the run on a stream that has this number.
    pub failure: Option<(u64, Failure)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunLog {
    /// For each run in turn, a sum of all that a stream's stage wrote, or all that a host stage used.
    pub checksums: Vec<u32>,
    /// The kinds of the waits that were derived.
    pub edge_kinds: BTreeSet<EdgeKind>,
}

pub(super) struct Injector {
    injection: Injection,
    context: Context,
    random: Pcg32,
    delay: Kernel,
    checksum: Kernel,
    /// The sums of runs on streams. Each run has its own word, so they need no ordering.
    sums: Memory,
    log: RunLog,
    runs: u64,
    has_new_output: bool,
}

impl Injector {
    pub fn new(context: &Context, injection: Injection, stream: &Stream) -> Result<Self, Fault> {
        let module = Module::load(context, include_str!("../../kernels/ptx/injection.ptx"))?;
        let mut sums = Memory::device(context, 4 * MAX_CHECKSUMS)?;
        sums.write(stream, &vec![0; sums.bytes()])?;
        let (delay, checksum) = (module.kernel(c"delay")?, module.kernel(c"checksum")?);
        let random = Pcg32::seed_from_u64(injection.seed);
        Ok(Self {
            injection,
            context: context.clone(),
            random,
            delay,
            checksum,
            sums,
            log: RunLog::default(),
            runs: 0,
            has_new_output: false,
        })
    }

    /// Whether the injection leaves out a wait, or has done something else in its place.
    pub fn replaces(&mut self, wait: &Wait) -> Result<bool, Fault> {
        self.log.edge_kinds.insert(wait.kind);
        match self.injection.ordering {
            Ordering::Events => Ok(false),
            Ordering::Serial => Ok(true),
            Ordering::Barriers if wait.kind.on_host || std::mem::take(&mut self.has_new_output) => {
                self.context.synchronize().map(|()| true)
            }
            Ordering::Barriers => Ok(true),
            Ordering::Without(kind) => Ok(wait.kind == kind),
        }
    }

    pub fn before(&mut self, gpu: &Launcher) -> Result<(), Fault> {
        self.runs += 1;
        let is_late = self.random.random_ratio(1, 3) && !self.injection.max_delay.is_zero();
        let (grid, duration) = match self.injection.failure.filter(|(run, _)| *run == self.runs) {
            Some((_, Failure::IllegalAddress)) => return self.sum(gpu, 0, 8, 4),
            Some((_, Failure::FailedLaunch)) => (Grid { threads: [4096, 1], ..ONE_THREAD }, Duration::ZERO),
            Some((_, Failure::Hang(duration))) => (ONE_THREAD, duration),
            None if is_late => (ONE_THREAD, self.injection.max_delay.mul_f64(self.random.random())),
            None => return Ok(()),
        };
        // SAFETY: the kernel takes one integer and touches no memory.
        unsafe { gpu.launch(&self.delay, grid, &[&Value(duration.as_nanos() as u64)]) }
    }

    pub fn after(&mut self, gpu: &Launcher, stage: &StageSpec, buffers: &[Memory]) -> Result<(), Fault> {
        if let Some(run) = self.next_checksum() {
            let mut written = stage.writes.iter().map(|&buffer| &buffers[buffer]);
            written.try_for_each(|memory| self.sum(gpu, run, memory.address(), memory.bytes()))?;
        }
        match self.injection.ordering {
            Ordering::Serial => self.context.synchronize(),
            Ordering::Barriers if stage.writes.iter().any(|&buffer| !buffers[buffer].is_pinned()) => {
                self.has_new_output = true;
                gpu.0.synchronize()
            }
            _ => Ok(()),
        }
    }

    pub fn after_host(&mut self, stage: &StageSpec, buffers: &[Memory]) {
        let Some(run) = self.next_checksum() else { return };
        for memory in stage.reads.iter().chain(&stage.writes).map(|&buffer| &buffers[buffer]) {
            for word in 0..memory.bytes() / 4 {
                // SAFETY: a host stage's buffers are pinned. The read is volatile, as a dropped edge races with it.
                let value = unsafe { (memory.address() as *const u32).add(word).read_volatile() };
                self.log.checksums[run] = self.log.checksums[run].wrapping_add(value.wrapping_mul(2 * word as u32 + 1));
            }
        }
    }

    /// Hands over the log. All streams must have drained.
    pub fn close(&mut self, stream: &Stream) {
        let Some(Ok(mut log)) = self.injection.log.as_deref().map(Mutex::lock) else { return };
        let mut sums = vec![0u32; MAX_CHECKSUMS];
        // SAFETY: both ranges have this size. A copy to pageable memory has ended when the call returns.
        if unsafe { stream.copy(self.sums.address(), sums.as_mut_ptr() as u64, self.sums.bytes()) }.is_ok() {
            self.log.checksums.iter_mut().zip(sums).for_each(|(on_host, on_stream)| *on_host ^= on_stream);
            *log = std::mem::take(&mut self.log);
        }
    }

    fn next_checksum(&mut self) -> Option<usize> {
        let run = self.log.checksums.len();
        (self.injection.log.is_some() && run < MAX_CHECKSUMS).then(|| self.log.checksums.push(0)).map(|()| run)
    }

    fn sum(&self, gpu: &Launcher, run: usize, address: u64, bytes: usize) -> Result<(), Fault> {
        let (sum, words) = (Value(self.sums.address() + 4 * run as u64), Value((bytes / 4) as u32));
        // SAFETY: the kernel reads that many words and adds to one. The illegal address faults, as it is meant to.
        unsafe {
            gpu.launch(&self.checksum, Grid { blocks: [32, 1], threads: [256, 1] }, &[&sum, &Value(address), &words])
        }
    }
}
