//! Runs a plan's stages, each after the waits that [`Order`] derives for it.

use std::sync::Arc;

use super::context::Context;
use super::driver::{Event, Memory, Stream, has_hung};
use super::fault::Fault;
use super::injection::{Injection, Injector};
use super::launch::Launcher;
use super::order::{Order, Wait};
use super::plan::{HOST, HostStage, Plan, Stage};
use super::ports::{Buffers, OnHost, Ports};
use super::release::Release;

pub struct Executor {
    plan: Plan,
    order: Order,
    resources: Resources,
    has_failed: bool,
}

struct Resources {
    on_gpu: OnGpu,
    injector: Option<Injector>,
}

struct OnGpu {
    /// One for each lane but the host's.
    streams: Vec<Stream>,
    /// One for each stage, recorded after each of its runs on a stream.
    events: Vec<Arc<Event>>,
    buffers: Vec<Memory>,
}

impl Executor {
    /// Allocates all that the plan will ever need.
    pub fn new(context: &Context, plan: Plan) -> Result<Self, Fault> {
        let streams: Vec<_> = plan.lanes[1..].iter().map(|_| Stream::new(context)).collect::<Result<_, _>>()?;
        let events = plan.stages.iter().map(|_| Event::new(context).map(Arc::new)).collect::<Result<_, _>>()?;
        let mut buffers = Vec::new();
        for spec in &plan.buffers {
            let memory =
                if spec.is_pinned { Memory::pinned(context, spec.bytes) } else { Memory::device(context, spec.bytes) };
            buffers.push(memory.map_err(|fault| {
                fault.during(format_args!("allocating {} bytes for \"{}\"", spec.bytes, spec.name))
            })?);
        }
        for memory in buffers.iter().filter(|memory| !memory.is_pinned()) {
            // SAFETY: nothing else knows the buffer yet, and the stream is drained below.
            unsafe { streams[0].fill(memory.address(), 0, memory.bytes()) }?;
        }
        let resources = Resources { on_gpu: OnGpu { streams, events, buffers }, injector: None };
        resources.on_gpu.streams[0].drain().map_err(|fault| fault.during("clearing the buffers"))?;
        Ok(Self { order: Order::new(&plan), plan, resources, has_failed: false })
    }

    /// From now on runs as the injection says. Tracking never calls this.
    pub fn inject(&mut self, context: &Context, injection: Injection) -> Result<(), Fault> {
        self.resources.injector = Some(Injector::new(context, injection, &self.resources.on_gpu.streams[0])?);
        Ok(())
    }

    /// Puts a stage's work on its stream.
    pub fn run<P: Ports>(
        &mut self,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.admit(stage.index)?;
        let Resources { on_gpu, injector } = &mut self.resources;
        on_gpu.enqueue(injector, &self.plan, stage, work).map_err(|fault| self.fail(stage.index, fault))
    }

    /// Waits until a stage's buffers are free, and runs it on this thread.
    pub fn run_on_host<P: Ports, T>(
        &mut self,
        HostStage(stage): &HostStage<P>,
        work: impl for<'s> FnOnce(&OnHost, P::Open<'s>) -> T,
    ) -> Result<T, Fault> {
        self.admit(stage.index)?;
        let result = work(&OnHost(()), stage.ports.open(Buffers(&self.resources.on_gpu.buffers)));
        self.end_on_host(stage.index);
        Ok(result)
    }

    /// As [`run`](Self::run) and then [`run_on_host`](Self::run_on_host), for two stages that do not conflict.
    ///
    /// The host's stage gets the other's driver calls as an errand, to make once its helper threads are at work.
    pub fn run_beside<P: Ports, Q: Ports>(
        &mut self,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
        HostStage(host_stage): &HostStage<Q>,
        host_work: impl for<'s> FnOnce(&OnHost, Q::Open<'s>, &mut dyn FnMut()),
    ) -> Result<(), Fault> {
        // Otherwise the host would wait for an event that is not yet recorded, which passes at once.
        assert!(!self.order.conflict(stage.index, host_stage.index), "stages side by side share no written buffer");
        self.admit(stage.index)?;
        self.admit(host_stage.index)?;
        let Resources { on_gpu, injector } = &mut self.resources;
        let (mut work, mut enqueued) = (Some(work), Ok(()));
        let mut errand = || {
            if let Some(work) = work.take() {
                enqueued = on_gpu.enqueue(injector, &self.plan, stage, work);
            }
        };
        host_work(&OnHost(()), host_stage.ports.open(Buffers(&on_gpu.buffers)), &mut errand);
        errand();
        self.end_on_host(host_stage.index);
        enqueued.map_err(|fault| self.fail(stage.index, fault))
    }

    /// Runs a stage that does no work, and hands out its event. That ends once the stage's buffers are written.
    pub fn release<P: Ports>(&mut self, stage: &Stage<P>) -> Result<Release, Fault> {
        self.run(stage, |_, _| Ok(()))?;
        Ok(Release::at(Arc::clone(&self.resources.on_gpu.events[stage.index])))
    }

    /// Makes the stage's lane wait for all that must come before it.
    fn admit(&mut self, stage: usize) -> Result<(), Fault> {
        assert!(!self.has_failed, "an executor is not used after a fault");
        let lane = self.plan.stages[stage].lane;
        let waited = self.order.admit(stage).iter().try_for_each(|wait| self.resources.wait(lane, wait));
        waited.map_err(|fault| self.fail(stage, fault))
    }

    fn end_on_host(&mut self, stage: usize) {
        let Resources { on_gpu, injector } = &mut self.resources;
        injector.iter_mut().for_each(|injector| injector.after_host(&self.plan.stages[stage], &on_gpu.buffers));
    }

    fn fail(&mut self, stage: usize, fault: Fault) -> Fault {
        self.has_failed = true;
        // A kernel's fault shows only at a later call, so the message lists all that may have caused it.
        let name = |stage: usize| self.plan.stages[stage].name.as_str();
        let names: Vec<&str> = self.order.in_flight().filter(|&other| other != stage).map(name).collect();
        fault.during(format_args!("GPU fault at stage \"{}\" (in flight: {names:?})", name(stage)))
    }
}

impl Resources {
    fn wait(&mut self, lane: usize, wait: &Wait) -> Result<(), Fault> {
        if let Some(injector) = &mut self.injector
            && injector.replaces(wait)?
        {
            return Ok(());
        }
        let event = &self.on_gpu.events[wait.stage];
        if lane == HOST { event.wait() } else { self.on_gpu.streams[lane - 1].wait_for(event) }
    }
}

impl OnGpu {
    /// The stage must have been admitted.
    fn enqueue<P: Ports>(
        &self,
        injector: &mut Option<Injector>,
        plan: &Plan,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let spec = &plan.stages[stage.index];
        let gpu = Launcher(&self.streams[spec.lane - 1]);
        injector.iter_mut().try_for_each(|injector| injector.before(&gpu))?;
        work(&gpu, stage.ports.open(Buffers(&self.buffers)))?;
        injector.iter_mut().try_for_each(|injector| injector.after(&gpu, spec, &self.buffers))?;
        gpu.0.record(&self.events[stage.index])
    }
}

impl Drop for Executor {
    /// The buffers are freed after this. By then the GPU is done with them, or dead, or has hung and they are leaked.
    fn drop(&mut self) {
        let Resources { on_gpu: OnGpu { streams, .. }, injector } = &mut self.resources;
        if !has_hung() && streams.iter().all(|stream| stream.drain().is_ok()) {
            injector.iter_mut().for_each(|injector| injector.close(&streams[0]));
        }
    }
}
