//! What a stage declares, and the handles that it gets for that while it runs.
//!
//! Each run has a lifetime `'stage` of its own, which can be neither shortened nor lengthened. So a handle cannot leave
//! its run, nor be used with the launcher or the [`OnHost`] of another executor's run around it.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::driver::Memory;
use super::plan::{Buffer, Pinned, PlanId, StageSpec};
use sealed::Declaration;

/// Makes a type invariant in `'stage`.
pub type Brand<'stage> = PhantomData<fn(&'stage ()) -> &'stage ()>;

pub struct Read<T, Place>(pub(super) Buffer<T, Place>);
pub struct Write<T, Place>(pub(super) Buffer<T, Place>);

/// A buffer that the running stage may read.
pub struct In<'stage, T, Place> {
    pub(super) address: u64,
    pub(super) bytes: usize,
    kind: PhantomData<(Brand<'stage>, T, Place)>,
}

/// A buffer that the running stage may write.
pub struct Out<'stage, T, Place>(pub(super) In<'stage, T, Place>);

/// The executor's buffers. Only it can make one, so only it can open ports.
#[derive(Clone, Copy)]
pub struct Buffers<'stage>(pub(super) &'stage [Memory]);

/// Proof that a host stage is running, so that no GPU work conflicts with its buffers.
pub struct OnHost<'stage>(pub(super) Brand<'stage>);

/// A declaration: a [`Read`], a [`Write`], or a tuple, array or option of declarations.
pub trait Ports: Declaration {}

impl<P: Declaration> Ports for P {}

/// No other file can name the trait, and so none can open more than it declared.
mod sealed {
    use super::{Buffers, PlanId, StageSpec};

    pub trait Declaration {
        type Open<'stage>;

        fn declare(&self, plan: PlanId, stage: &mut StageSpec);

        fn open<'stage>(&self, buffers: Buffers<'stage>) -> Self::Open<'stage>;
    }
}

impl<T, Place> In<'_, T, Place> {
    /// How many `T` it holds.
    pub fn count(&self) -> usize {
        self.bytes / size_of::<T>()
    }
}

/// What may be written may be read.
impl<'stage, T, Place> std::ops::Deref for Out<'stage, T, Place> {
    type Target = In<'stage, T, Place>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'stage, T: Pod> In<'stage, T, Pinned> {
    pub fn slice(&self, _: &OnHost<'stage>) -> &[T] {
        // SAFETY: the memory is pinned, aligned by the driver and initialised, any bits are a `T`, and the executor
        // has waited for every stage that writes it.
        unsafe { std::slice::from_raw_parts(self.address as *const T, self.count()) }
    }
}

impl<'stage, T: Pod> Out<'stage, T, Pinned> {
    pub fn slice_mut(&mut self, _: &OnHost<'stage>) -> &mut [T] {
        // SAFETY: as for `In`. The executor has waited for its readers too, and a stage names it only once.
        unsafe { std::slice::from_raw_parts_mut(self.0.address as *mut T, self.count()) }
    }
}

fn index_in<T, Place>(plan: PlanId, buffer: Buffer<T, Place>, stage: &StageSpec) -> usize {
    assert!(buffer.plan == plan, "{} names a buffer of another plan", stage.name);
    buffer.index
}

impl<T: Pod, Place: 'static> Declaration for Read<T, Place> {
    type Open<'stage> = In<'stage, T, Place>;

    fn declare(&self, plan: PlanId, stage: &mut StageSpec) {
        stage.reads.push(index_in(plan, self.0, stage));
    }

    fn open<'stage>(&self, buffers: Buffers<'stage>) -> Self::Open<'stage> {
        let memory = &buffers.0[self.0.index];
        In { address: memory.address(), bytes: memory.bytes(), kind: PhantomData }
    }
}

impl<T: Pod, Place: 'static> Declaration for Write<T, Place> {
    type Open<'stage> = Out<'stage, T, Place>;

    fn declare(&self, plan: PlanId, stage: &mut StageSpec) {
        stage.writes.push(index_in(plan, self.0, stage));
    }

    fn open<'stage>(&self, buffers: Buffers<'stage>) -> Self::Open<'stage> {
        Out(Read(self.0).open(buffers))
    }
}

impl<P: Ports> Declaration for Option<P> {
    type Open<'stage> = Option<P::Open<'stage>>;

    fn declare(&self, plan: PlanId, stage: &mut StageSpec) {
        self.iter().for_each(|ports| ports.declare(plan, stage));
    }

    fn open<'stage>(&self, buffers: Buffers<'stage>) -> Self::Open<'stage> {
        self.as_ref().map(|ports| ports.open(buffers))
    }
}

impl<P: Ports, const N: usize> Declaration for [P; N] {
    type Open<'stage> = [P::Open<'stage>; N];

    fn declare(&self, plan: PlanId, stage: &mut StageSpec) {
        self.iter().for_each(|ports| ports.declare(plan, stage));
    }

    fn open<'stage>(&self, buffers: Buffers<'stage>) -> Self::Open<'stage> {
        self.each_ref().map(|ports| ports.open(buffers))
    }
}

macro_rules! tuple_ports {
    ($($name:ident $field:tt),+) => {
        impl<$($name: Ports),+> Declaration for ($($name,)+) {
            type Open<'stage> = ($($name::Open<'stage>,)+);

            fn declare(&self, plan: PlanId, stage: &mut StageSpec) {
                $(self.$field.declare(plan, stage);)+
            }

            fn open<'stage>(&self, buffers: Buffers<'stage>) -> Self::Open<'stage> {
                ($(self.$field.open(buffers),)+)
            }
        }
    };
}
tuple_ports!(A 0, B 1);
tuple_ports!(A 0, B 1, C 2);
tuple_ports!(A 0, B 1, C 2, D 3);
