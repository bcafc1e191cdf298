//! The launches of `kernels/injection.cu`.

use std::time::Duration;

use crate::cuda::{Context, Fault, Grid, Kernel, Launcher, Module, Stream, Value};

const PTX: &str = include_str!("../../../kernels/ptx/injection.ptx");

/// Makes whatever follows it on a stream late.
pub struct Delay(pub(super) Kernel);

impl Delay {
    pub fn load(context: &Context) -> Result<Self, Fault> {
        Module::load(context, PTX)?.kernel(c"delay").map(Self)
    }

    pub fn enqueue(&self, stream: &Stream, duration: Duration) -> Result<(), Fault> {
        let one_thread = Grid { blocks: [1, 1], threads: [1, 1] };
        // SAFETY: the kernel takes one integer and touches no memory.
        unsafe { Launcher::on(stream).launch(&self.0, one_thread, &[&Value(duration.as_nanos() as u64)]) }
    }
}

/// Sums words, each weighted by its place.
pub struct Checksum(Kernel);

impl Checksum {
    pub fn load(context: &Context) -> Result<Self, Fault> {
        Module::load(context, PTX)?.kernel(c"checksum").map(Self)
    }

    /// Adds the sum of the range at `address` to the word at `sum`.
    ///
    /// # Safety
    ///
    /// Both must stay allocated until the kernel has run.
    pub unsafe fn enqueue(&self, stream: &Stream, sum: u64, address: u64, bytes: usize) -> Result<(), Fault> {
        let (grid, words) = (Grid { blocks: [32, 1], threads: [256, 1] }, Value((bytes / 4) as u32));
        // SAFETY: the kernel reads that many words and adds to one.
        unsafe { Launcher::on(stream).launch(&self.0, grid, &[&Value(sum), &Value(address), &words]) }
    }
}
