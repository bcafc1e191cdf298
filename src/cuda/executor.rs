//! Runs a plan's stages, each after the waits that [`Order`] derives for it.

use super::context::Context;
use super::driver::{Event, Memory, Stream};
use super::fault::Fault;
use super::launch::Launcher;
use super::order::{Order, Wait};
use super::plan::{BufferSpec, HOST, HostStage, Plan, Stage, StageSpec};
use super::ports::{Brand, Buffers, OnHost, Ports};
use super::release::Release;

pub struct Executor {
    plan: Plan,
    order: Order,
    resources: Resources,
    /// After the streams, which drain when they are dropped.
    hooks: Option<Box<dyn Hooks>>,
    /// Stays set after an error or a panic. The stage's event then stands for an earlier run, and orders nothing.
    is_in_stage: bool,
}

struct Resources {
    /// One for each lane but the host's. First, so that they drain before the buffers are freed.
    streams: Vec<Stream>,
    /// One for each stage, recorded after each of its runs on a stream.
    events: Vec<Event>,
    buffers: Vec<Memory>,
}

/// Where fault injection steps in. Tracking has none.
pub(super) trait Hooks: Send {
    /// Whether a wait is left out, or something else was done in its place.
    fn replaces(&mut self, wait: &Wait) -> Result<bool, Fault>;

    fn before(&mut self, stream: &Stream) -> Result<(), Fault>;

    fn after(&mut self, stream: &Stream, stage: &StageSpec, buffers: &[Memory]) -> Result<(), Fault>;

    fn after_host(&mut self, stage: &StageSpec, buffers: &[Memory]);
}

impl Executor {
    /// Allocates all that the plan will ever need. It must have a stream.
    pub fn new(context: &Context, plan: Plan) -> Result<Self, Fault> {
        Self::with_hooks(context, plan, None)
    }

    pub(super) fn with_hooks(context: &Context, plan: Plan, hooks: Option<Box<dyn Hooks>>) -> Result<Self, Fault> {
        let resources = Resources::new(context, &plan)?;
        Ok(Self { order: Order::new(&plan), plan, resources, hooks, is_in_stage: false })
    }

    /// Puts a stage's work on its stream.
    pub fn run<P: Ports>(
        &mut self,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.begin()?;
        self.admit(stage)?;
        let enqueued = self.resources.enqueue(&mut self.hooks, &self.plan, stage, work);
        self.end(stage.index, enqueued)
    }

    /// Waits until a stage's buffers are free, and runs it on this thread.
    pub fn run_on_host<P: Ports, T>(
        &mut self,
        HostStage(stage): &HostStage<P>,
        work: impl for<'s> FnOnce(&OnHost<'s>, P::Open<'s>) -> T,
    ) -> Result<T, Fault> {
        self.begin()?;
        self.admit(stage)?;
        let result = work(&OnHost(Brand::default()), self.resources.open(stage));
        self.after_host(stage.index);
        self.end(stage.index, Ok(result))
    }

    /// As [`run`](Self::run) and then [`run_on_host`](Self::run_on_host), for two stages that do not conflict.
    ///
    /// The host's stage gets the other's driver calls as an errand, to make once its helper threads are at work.
    pub fn run_beside<P: Ports, Q: Ports>(
        &mut self,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
        HostStage(host_stage): &HostStage<Q>,
        host_work: impl for<'s> FnOnce(&OnHost<'s>, Q::Open<'s>, &mut dyn FnMut()),
    ) -> Result<(), Fault> {
        self.begin()?;
        self.admit(stage)?;
        // Otherwise the host would wait for an event that is not yet recorded, which passes at once.
        assert!(!self.order.conflict(stage.index, host_stage.index), "stages side by side share no written buffer");
        self.admit(host_stage)?;
        let (mut work, mut enqueued) = (Some(work), None);
        let mut errand = || {
            if let Some(work) = work.take() {
                enqueued = Some(self.resources.enqueue(&mut self.hooks, &self.plan, stage, work));
            }
        };
        host_work(&OnHost(Brand::default()), self.resources.open(host_stage), &mut errand);
        errand();
        self.after_host(host_stage.index);
        // There is no result if the errand panicked and the host's stage caught that.
        self.end(stage.index, enqueued.unwrap_or_else(|| Err(Fault::unfinished_stage())))
    }

    /// Runs a stage that does no work, and hands out its event. That ends once the stage's buffers are written.
    pub fn release<P: Ports>(&mut self, stage: &Stage<P>) -> Result<Release, Fault> {
        self.run(stage, |_, _| Ok(()))?;
        Ok(Release::at(self.resources.events[stage.index].clone()))
    }

    fn begin(&mut self) -> Result<(), Fault> {
        if std::mem::replace(&mut self.is_in_stage, true) { Err(Fault::unfinished_stage()) } else { Ok(()) }
    }

    /// Makes the stage's lane wait for all that must come before it.
    fn admit<P>(&mut self, stage: &Stage<P>) -> Result<(), Fault> {
        assert!(stage.plan == self.plan.id, "the stage is of another plan");
        let lane = self.plan.stages[stage.index].lane;
        let mut waits = self.order.admit(stage.index).iter();
        let waited = waits.try_for_each(|wait| self.resources.wait(&mut self.hooks, lane, wait));
        waited.map_err(|fault| self.locate(stage.index, fault))
    }

    fn after_host(&mut self, stage: usize) {
        if let Some(hooks) = &mut self.hooks {
            hooks.after_host(&self.plan.stages[stage], &self.resources.buffers);
        }
    }

    fn end<T>(&mut self, stage: usize, result: Result<T, Fault>) -> Result<T, Fault> {
        self.is_in_stage = result.is_err();
        result.map_err(|fault| self.locate(stage, fault))
    }

    /// A kernel's fault shows only at a later call, so the message lists all that may have caused it.
    fn locate(&self, stage: usize, fault: Fault) -> Fault {
        let name = |stage: usize| self.plan.stages[stage].name.as_str();
        let names: Vec<&str> = self.order.in_flight().filter(|&other| other != stage).map(name).collect();
        fault.during(format_args!("GPU fault at stage \"{}\" (in flight: {names:?})", name(stage)))
    }
}

impl Resources {
    fn new(context: &Context, plan: &Plan) -> Result<Self, Fault> {
        let allocate = |BufferSpec { name, bytes, is_pinned }: &BufferSpec| {
            let memory = if *is_pinned { Memory::pinned(context, *bytes) } else { Memory::device(context, *bytes) };
            memory.map_err(|fault| fault.during(format_args!("allocating {bytes} bytes for \"{name}\"")))
        };
        let resources = Self {
            streams: plan.lanes[1..].iter().map(|_| Stream::new(context)).collect::<Result<_, _>>()?,
            events: plan.stages.iter().map(|_| Event::new(context)).collect::<Result<_, _>>()?,
            buffers: plan.buffers.iter().map(allocate).collect::<Result<_, _>>()?,
        };
        resources.clear().map_err(|fault| fault.during("clearing the buffers"))?;
        Ok(resources)
    }

    fn clear(&self) -> Result<(), Fault> {
        for memory in self.buffers.iter().filter(|memory| !memory.is_pinned()) {
            // SAFETY: nothing else knows the buffer yet, and the stream is drained below or when it is dropped.
            unsafe { self.streams[0].fill(memory.address(), 0, memory.bytes()) }?;
        }
        self.streams[0].drain()
    }

    fn wait(&self, hooks: &mut Option<Box<dyn Hooks>>, lane: usize, wait: &Wait) -> Result<(), Fault> {
        if let Some(hooks) = hooks
            && hooks.replaces(wait)?
        {
            return Ok(());
        }
        let event = &self.events[wait.stage];
        if lane == HOST { event.wait() } else { self.streams[lane - 1].wait_for(event) }
    }

    /// The stage must have been admitted.
    fn open<P: Ports>(&self, stage: &Stage<P>) -> P::Open<'_> {
        stage.ports.open(Buffers(&self.buffers))
    }

    /// The stage must have been admitted.
    fn enqueue<P: Ports>(
        &self,
        hooks: &mut Option<Box<dyn Hooks>>,
        plan: &Plan,
        stage: &Stage<P>,
        work: impl for<'s> FnOnce(&Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let spec = &plan.stages[stage.index];
        let stream = &self.streams[spec.lane - 1];
        hooks.iter_mut().try_for_each(|hooks| hooks.before(stream))?;
        work(&Launcher::on(stream), self.open(stage))?;
        hooks.iter_mut().try_for_each(|hooks| hooks.after(stream, spec, &self.buffers))?;
        stream.record(&self.events[stage.index])
    }
}
