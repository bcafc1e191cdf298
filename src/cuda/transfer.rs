//! Blocking copies between a slice and CUDA's memory. They are for setting up, not for frames.
//!
//! CUDA does not say when an asynchronous copy is done with pageable memory, and a wait for it may time out after the
//! slice's borrow has ended. So the driver sees only a pinned buffer, which outlives any copy.

use super::context::Context;
use super::driver::{Memory, Stream};
use super::fault::Fault;

const STAGING_BYTES: usize = 1 << 20;

pub struct Transfer {
    /// First, so that its copies have ended before the buffer is freed.
    stream: Stream,
    staging: Memory,
}

impl Transfer {
    pub fn new(context: &Context) -> Result<Self, Fault> {
        Ok(Self { stream: Stream::new(context)?, staging: Memory::pinned(context, STAGING_BYTES)? })
    }

    /// Writes `bytes` to `to`, from `offset` on.
    ///
    /// # Safety
    ///
    /// Nothing else may use that range until this returns, nor ever again if it fails.
    pub unsafe fn upload(&mut self, bytes: &[u8], to: &Memory, offset: usize) -> Result<(), Fault> {
        assert!(offset <= to.bytes() && bytes.len() <= to.bytes() - offset);
        for (piece, address) in bytes.chunks(STAGING_BYTES).zip((to.address() + offset as u64..).step_by(STAGING_BYTES))
        {
            self.idle_staging()?[..piece.len()].copy_from_slice(piece);
            // SAFETY: both ranges were checked, and the staging buffer is next touched after a drain.
            unsafe { self.stream.copy(self.staging.address(), address, piece.len()) }?;
        }
        self.stream.drain()
    }

    /// Fills `bytes` from the start of `from`.
    ///
    /// # Safety
    ///
    /// All writes to that range must have ended, and none may start until this returns.
    pub unsafe fn download(&mut self, from: &Memory, bytes: &mut [u8]) -> Result<(), Fault> {
        assert!(bytes.len() <= from.bytes());
        for (piece, address) in bytes.chunks_mut(STAGING_BYTES).zip((from.address()..).step_by(STAGING_BYTES)) {
            // SAFETY: as in `upload`.
            unsafe { self.stream.copy(address, self.staging.address(), piece.len()) }?;
            piece.copy_from_slice(&self.idle_staging()?[..piece.len()]);
        }
        Ok(())
    }

    /// The staging buffer, once no copy uses it.
    fn idle_staging(&mut self) -> Result<&mut [u8], Fault> {
        self.stream.drain()?;
        // SAFETY: the memory is pinned and initialised, and only the drained stream knows of it.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.staging.address() as *mut u8, STAGING_BYTES) })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::cuda::injection::Delay;

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn bytes_go_there_and_back_though_the_stream_is_late() {
        let context = Context::current_or_primary().unwrap();
        let (mut sent, offset) = (vec![0; 5 * STAGING_BYTES / 2], 3);
        rand_pcg::Pcg32::seed_from_u64(1).fill_bytes(&mut sent);
        let mut received = vec![0; offset + sent.len()];
        let (memory, delay) = (Memory::device(&context, received.len()).unwrap(), Delay::load(&context).unwrap());
        let mut transfer = Transfer::new(&context).unwrap();
        // SAFETY: nothing else knows the memory.
        unsafe {
            delay.enqueue(&transfer.stream, Duration::from_millis(20)).unwrap();
            transfer.upload(&sent, &memory, offset).unwrap();
            delay.enqueue(&transfer.stream, Duration::from_millis(20)).unwrap();
            transfer.download(&memory, &mut received).unwrap();
        }
        assert!(received[offset..] == sent, "the bytes differ");
    }
}
