//! Runs a plan's stages, each after the waits that [`Order`] derives for it.

use std::sync::Arc;

use super::context::Context;
use super::driver::{Event, Memory, Stream, has_hung};
use super::fault::Fault;
use super::launch::Launcher;
use super::order::{Order, Wait};
use super::plan::{HOST, HostStage, Plan, Stage, StageSpec};
use super::ports::{Buffers, OnHost, Ports};
use super::release::Release;
use super::trial::{Referee, Trial};

pub struct Executor {
    plan: Plan,
    order: Order,
    resources: Resources,
    has_failed: bool,
}

struct Resources {
    /// One for each lane but the host's.
    streams: Vec<Stream>,
    /// One for each stage, recorded after each of its runs on a stream.
    events: Vec<Arc<Event>>,
    buffers: Vec<Memory>,
    referee: Option<Referee>,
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
        let resources = Resources { streams, events, buffers, referee: None };
        resources.streams[0].drain().map_err(|fault| fault.during("clearing the buffers"))?;
        Ok(Self { order: Order::new(&plan), plan, resources, has_failed: false })
    }

    /// From now on runs as the trial says. Tracking never calls this.
    pub fn put_on_trial(&mut self, context: &Context, trial: Trial) -> Result<(), Fault> {
        self.resources.referee = Some(Referee::new(context, trial, &self.resources.streams[0])?);
        Ok(())
    }

    /// Puts a stage's work on its stream.
    pub fn run<P: Ports>(
        &mut self,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.admit(stage.index, |resources, spec| {
            let Resources { streams, events, buffers, referee } = resources;
            let gpu = Launcher(&streams[spec.lane - 1]);
            referee.iter_mut().try_for_each(|referee| referee.before(&gpu))?;
            work(&gpu, stage.ports.open(Buffers(buffers)))?;
            referee.iter_mut().try_for_each(|referee| referee.after(&gpu, spec, buffers))?;
            gpu.0.record(&events[stage.index])
        })
    }

    /// Waits until a stage's buffers are free, and runs it on this thread.
    pub fn run_on_host<P: Ports, T>(
        &mut self,
        stage: &HostStage<P>,
        work: impl for<'s> FnOnce(&OnHost, P::Open<'s>) -> T,
    ) -> Result<T, Fault> {
        self.admit(stage.0.index, |Resources { buffers, referee, .. }, spec| {
            let result = work(&OnHost(()), stage.0.ports.open(Buffers(buffers)));
            referee.iter_mut().for_each(|referee| referee.after_host(spec, buffers));
            Ok(result)
        })
    }

    /// Runs a stage that does no work, and hands out its event. That ends once the stage's buffers are written.
    pub fn release<P: Ports>(&mut self, stage: &Stage<P>) -> Result<Release, Fault> {
        self.run(stage, |_, _| Ok(()))?;
        Ok(Release::at(Arc::clone(&self.resources.events[stage.index])))
    }

    fn admit<T>(
        &mut self,
        stage: usize,
        work: impl FnOnce(&mut Resources, &StageSpec) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        assert!(!self.has_failed, "an executor is not used after a fault");
        let (spec, resources) = (&self.plan.stages[stage], &mut self.resources);
        let waits = self.order.admit(stage);
        let waited = waits.iter().try_for_each(|wait| resources.wait(spec.lane, wait));
        waited.and_then(|()| work(resources, spec)).map_err(|fault| {
            self.has_failed = true;
            // A kernel's fault shows only at a later call, so the message lists all that may have caused it.
            let names: Vec<&str> = self.order.in_flight().map(|stage| self.plan.stages[stage].name.as_str()).collect();
            fault.during(format_args!("GPU fault at stage \"{}\" (in flight: {names:?})", spec.name))
        })
    }
}

impl Resources {
    fn wait(&mut self, lane: usize, wait: &Wait) -> Result<(), Fault> {
        if let Some(referee) = &mut self.referee
            && referee.replaces(wait)?
        {
            return Ok(());
        }
        let event = &self.events[wait.stage];
        if lane == HOST { event.wait() } else { self.streams[lane - 1].wait_for(event) }
    }
}

impl Drop for Executor {
    /// The buffers are freed after this. By then the GPU is done with them, or dead, or has hung and they are leaked.
    fn drop(&mut self) {
        let Resources { referee, streams, .. } = &mut self.resources;
        if !has_hung() && streams.iter().all(|stream| stream.drain().is_ok()) {
            referee.iter_mut().for_each(|referee| referee.close(&streams[0]));
        }
    }
}
