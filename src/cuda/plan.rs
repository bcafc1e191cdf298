//! A schedule as plain data: streams, buffers, and stages with what each reads and writes. It needs no GPU.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;

use super::ports::{Ports, Read, Write};

/// The lane of the stages that the calling thread runs. Streams are the lanes after it.
pub const HOST: usize = 0;

/// Marks a buffer that only the GPU reaches.
pub enum OnDevice {}
/// Marks a buffer in host memory that the GPU reaches too.
pub enum Pinned {}

/// Tells plans apart, as an index means another buffer, stream or stage in each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PlanId(u64);

/// The name of a buffer of `T`. It gives no access: only a stage that declares it gets that.
pub struct Buffer<T, Place> {
    pub(super) plan: PlanId,
    pub(super) index: usize,
    kind: PhantomData<fn() -> (T, Place)>,
}

impl<T, Place> Clone for Buffer<T, Place> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, Place> Copy for Buffer<T, Place> {}

impl<T, Place> Buffer<T, Place> {
    pub fn read(self) -> Read<T, Place> {
        Read(self)
    }

    /// Reading what it holds is included.
    pub fn write(self) -> Write<T, Place> {
        Write(self)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct StreamId {
    plan: PlanId,
    lane: usize,
}

/// Work on a stream.
pub struct Stage<P> {
    pub(super) plan: PlanId,
    pub(super) index: usize,
    pub(super) ports: P,
}

/// Work that the calling thread does on pinned buffers.
pub struct HostStage<P>(pub(super) Stage<P>);

#[derive(Debug)]
pub struct BufferSpec {
    pub name: String,
    pub bytes: usize,
    pub is_pinned: bool,
}

#[derive(Debug, Default)]
pub struct StageSpec {
    pub name: String,
    pub lane: usize,
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
}

/// It is not `Clone`: two copies could grow apart under one id.
#[derive(Debug)]
pub struct Plan {
    pub(super) id: PlanId,
    pub(super) lanes: Vec<String>,
    pub(super) buffers: Vec<BufferSpec>,
    pub(super) stages: Vec<StageSpec>,
}

impl Default for Plan {
    fn default() -> Self {
        static PLANS: AtomicU64 = AtomicU64::new(0);
        let id = PlanId(PLANS.fetch_add(1, Ordering::Relaxed));
        Self { id, lanes: vec!["host".into()], buffers: Vec::new(), stages: Vec::new() }
    }
}

impl Plan {
    pub fn stream(&mut self, name: impl Into<String>) -> StreamId {
        self.lanes.push(name.into());
        StreamId { plan: self.id, lane: self.lanes.len() - 1 }
    }

    /// It starts as zeros.
    pub fn device<T: Pod>(&mut self, name: impl Into<String>, count: usize) -> Buffer<T, OnDevice> {
        self.buffer(name.into(), count, false)
    }

    /// It starts as zeros.
    pub fn pinned<T: Pod>(&mut self, name: impl Into<String>, count: usize) -> Buffer<T, Pinned> {
        self.buffer(name.into(), count, true)
    }

    pub fn stage<P: Ports>(&mut self, name: impl Into<String>, stream: StreamId, ports: P) -> Stage<P> {
        let mut spec = StageSpec { name: name.into(), lane: stream.lane, ..StageSpec::default() };
        assert!(stream.plan == self.id, "{} is on a stream of another plan", spec.name);
        ports.declare(self.id, &mut spec);
        let uses = |buffer| spec.reads.iter().chain(&spec.writes).filter(|&used| used == buffer).count();
        assert!(spec.writes.iter().all(|buffer| uses(buffer) == 1), "{} aliases a buffer that it writes", spec.name);
        self.stages.push(spec);
        Stage { plan: self.id, index: self.stages.len() - 1, ports }
    }

    pub fn host_stage<P: Ports>(&mut self, name: impl Into<String>, ports: P) -> HostStage<P> {
        let stage = self.stage(name, StreamId { plan: self.id, lane: HOST }, ports);
        let StageSpec { name, reads, writes, .. } = &self.stages[stage.index];
        assert!(reads.iter().chain(writes).all(|&buffer| self.buffers[buffer].is_pinned), "{name} names device memory");
        HostStage(stage)
    }

    fn buffer<T, Place>(&mut self, name: String, count: usize, is_pinned: bool) -> Buffer<T, Place> {
        self.buffers.push(BufferSpec { name, bytes: count * size_of::<T>(), is_pinned });
        Buffer { plan: self.id, index: self.buffers.len() - 1, kind: PhantomData }
    }
}
