//! What runs the stages of a schedule: the GPU, or a test that only notes their order.

use super::kernels::Kernels;
use crate::cuda::{Executor, Fault, HostStage, Launcher, OnHost, Ports, Stage};

/// The methods of [`Executor`], with the kernels at hand.
pub trait Runner {
    fn run<P: Ports>(
        &mut self,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Kernels, &Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
    ) -> Result<(), Fault>;

    fn run_on_host<P: Ports>(
        &mut self,
        stage: &HostStage<P>,
        work: impl for<'s> FnOnce(&OnHost<'s>, P::Open<'s>),
    ) -> Result<(), Fault>;

    fn run_beside<P: Ports, Q: Ports>(
        &mut self,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Kernels, &Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
        host_stage: &HostStage<Q>,
        host_work: impl for<'s> FnOnce(&OnHost<'s>, Q::Open<'s>, &mut dyn FnMut()),
    ) -> Result<(), Fault>;
}

pub struct GpuRunner {
    /// First, so that it has waited for the GPU before the kernels are unloaded.
    pub executor: Executor,
    pub kernels: Kernels,
}

impl Runner for GpuRunner {
    fn run<P: Ports>(
        &mut self,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Kernels, &Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.executor.run(stage, |gpu, ports| work(&self.kernels, gpu, ports))
    }

    fn run_on_host<P: Ports>(
        &mut self,
        stage: &HostStage<P>,
        work: impl for<'s> FnOnce(&OnHost<'s>, P::Open<'s>),
    ) -> Result<(), Fault> {
        self.executor.run_on_host(stage, work)
    }

    fn run_beside<P: Ports, Q: Ports>(
        &mut self,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Kernels, &Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
        host_stage: &HostStage<Q>,
        host_work: impl for<'s> FnOnce(&OnHost<'s>, Q::Open<'s>, &mut dyn FnMut()),
    ) -> Result<(), Fault> {
        self.executor.run_beside(stage, |gpu, ports| work(&self.kernels, gpu, ports), host_stage, host_work)
    }
}
