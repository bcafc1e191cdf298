//! cuVSLAM's three barriers in place of the events, to measure what they cost: one on the stream after device memory is
//! written, one on the device before other streams read that, and one on the device before the host reads results.

use super::injector::Injector;
use crate::cuda::calls::Calls;
use crate::cuda::driver::call;
use crate::cuda::executor::Hooks;
use crate::cuda::order::Wait;
use crate::cuda::plan::StageSpec;
use crate::cuda::{Context, Fault, Memory, Stream};

pub struct Barriers {
    injector: Injector,
    context: Context,
    has_new_output: bool,
}

impl Barriers {
    pub fn around(injector: Injector, context: &Context) -> Self {
        Self { injector, context: context.clone(), has_new_output: false }
    }
}

impl Hooks for Barriers {
    fn replaces(&mut self, wait: &Wait) -> Result<bool, Fault> {
        self.injector.replaces(wait)?;
        if wait.kind.on_host || std::mem::take(&mut self.has_new_output) {
            self.context.synchronize()?;
        }
        Ok(true)
    }

    fn before(&mut self, stream: &Stream) -> Result<(), Fault> {
        self.injector.before(stream)
    }

    fn after(&mut self, stream: &Stream, stage: &StageSpec, buffers: &[Memory]) -> Result<(), Fault> {
        self.injector.after(stream, stage, buffers)?;
        if stage.writes.iter().all(|&buffer| buffers[buffer].is_pinned()) {
            return Ok(());
        }
        self.has_new_output = true;
        Calls::count(|calls| calls.barriers += 1);
        // SAFETY: the stream is alive.
        self.context.enter(|| unsafe { call!(cuStreamSynchronize(stream.raw())) })
    }

    fn after_host(&mut self, stage: &StageSpec, buffers: &[Memory]) {
        self.injector.after_host(stage, buffers);
    }
}
