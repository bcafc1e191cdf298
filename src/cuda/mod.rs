//! CUDA work whose ordering follows from who reads and writes each buffer. It knows nothing of vision.
//!
//! A [`Plan`] lists buffers and stages. An [`Executor`] runs the stages in any order that its owner likes, and puts in
//! the events that this order needs. A stage reaches a buffer only through the handles that its declaration yields:
//!
//! ```
//! # #[cfg(feature = "internals")]
//! # fn run(context: &rigodom::internals::Context) -> Result<(), rigodom::internals::Fault> {
//! # use rigodom::internals::{Executor, Plan};
//! let mut plan = Plan::default();
//! let (stream, from, to) = (plan.stream("copies"), plan.pinned::<u32>("from", 4), plan.device::<u32>("to", 4));
//! let copy = plan.stage("copy", stream, (from.read(), to.write()));
//! Executor::new(context, plan)?.run(&copy, |gpu, (from, mut to)| gpu.copy(&from, &mut to))
//! # }
//! ```
//!
//! A buffer that was not declared has no handle:
//!
//! ```compile_fail,E0308
//! # fn run(context: &rigodom::internals::Context) -> Result<(), rigodom::internals::Fault> {
//! # use rigodom::internals::{Executor, Plan};
//! let mut plan = Plan::default();
//! let (stream, from, to) = (plan.stream("copies"), plan.pinned::<u32>("from", 4), plan.device::<u32>("to", 4));
//! let copy = plan.stage("copy", stream, to.write());
//! Executor::new(context, plan)?.run(&copy, |gpu, mut to| gpu.copy(&from.read(), &mut to))
//! # }
//! ```
//!
//! One that was declared for reading cannot be written:
//!
//! ```compile_fail,E0308
//! # fn run(context: &rigodom::internals::Context) -> Result<(), rigodom::internals::Fault> {
//! # use rigodom::internals::{Executor, Plan};
//! let mut plan = Plan::default();
//! let (stream, from, to) = (plan.stream("copies"), plan.pinned::<u32>("from", 4), plan.device::<u32>("to", 4));
//! let copy = plan.stage("copy", stream, (from.read(), to.read()));
//! Executor::new(context, plan)?.run(&copy, |gpu, (from, mut to)| gpu.copy(&from, &mut to))
//! # }
//! ```
//!
//! And a handle cannot leave its stage for a later one:
//!
//! ```compile_fail,E0521
//! # fn run(context: &rigodom::internals::Context) -> Result<(), rigodom::internals::Fault> {
//! # use rigodom::internals::{Executor, Plan};
//! let mut plan = Plan::default();
//! let (stream, from) = (plan.stream("copies"), plan.pinned::<u32>("from", 4));
//! let peek = plan.stage("peek", stream, from.read());
//! let mut kept = None;
//! Executor::new(context, plan)?.run(&peek, |_, from| Ok(kept = Some(from)))
//! # }
//! ```

#![allow(unsafe_code)]

#[cfg(test)]
pub mod checker;
mod context;
mod driver;
mod executor;
mod fault;
mod injection;
mod launch;
mod order;
mod plan;
mod ports;
mod release;
mod tensor_map;

pub use context::Context;
#[cfg(any(test, feature = "internals"))]
pub use driver::Calls;
pub use driver::{Kernel, Memory, Module, Stream};
pub use executor::Executor;
pub use fault::Fault;
#[cfg(test)]
pub use injection::Failure;
pub use injection::{Injection, Ordering, RunLog};
pub use launch::{Grid, Launcher, Value};
#[cfg(test)]
pub use order::Order;
pub use order::{EdgeKind, Hazard};
pub use plan::{Buffer, HostStage, OnDevice, Pinned, Plan, Stage, StreamId};
pub use ports::{In, Out, Ports, Read, Write};
pub use release::Release;
pub use tensor_map::TileLoad;
