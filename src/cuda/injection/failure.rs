//! Real failures of a GPU, on cue.

use std::time::Duration;

use super::kernels::{Checksum, Delay};
use crate::cuda::{Fault, Grid, Launcher, Stream, Value};

/// A failure comes before the run on a stream that has this number, when a tracker is past its first frame.
pub const FAILING_RUN: u64 = 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Failure {
    /// A kernel reads an address that is not mapped, which ends CUDA in this process.
    IllegalAddress,
    /// A launch with more threads than a block may have.
    FailedLaunch,
    /// A kernel that runs this long.
    Hang(Duration),
}

impl Failure {
    pub(super) fn enqueue(self, stream: &Stream, delay: &Delay, checksum: &Checksum) -> Result<(), Fault> {
        let too_wide = Grid { blocks: [1, 1], threads: [4096, 1] };
        match self {
            // SAFETY: the first page is never mapped, so the kernel faults and reaches no memory.
            Self::IllegalAddress => unsafe { checksum.enqueue(stream, 8, 8, 4) },
            // SAFETY: the kernel takes one integer and touches no memory.
            Self::FailedLaunch => unsafe { Launcher::on(stream).launch(&delay.0, too_wide, &[&Value(0u64)]) },
            Self::Hang(duration) => delay.enqueue(stream, duration),
        }
    }
}
