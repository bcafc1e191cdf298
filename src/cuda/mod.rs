//! CUDA work whose ordering follows from who reads and writes each buffer. It knows nothing of vision.
//!
//! A [`Plan`] lists buffers and stages. An [`Executor`] runs the stages in any order that its owner likes, and puts in
//! the events that this order needs. A stage reaches a buffer only through the handles that its declaration yields.
//!
//! So safe code outside this module cannot write a race. `tests/no_race/attempts.rs` shows a correct use and the
//! attempts that do not compile, and `misuse.rs` those that are stopped at run time.

#![allow(unsafe_code)]

mod calls;
#[cfg(test)]
pub mod checker;
mod context;
mod driver;
mod executor;
mod fault;
#[cfg(feature = "cli")]
pub mod injection;
mod launch;
mod library;
#[cfg(test)]
mod misuse;
#[cfg(feature = "recording")]
mod nvdec;
mod order;
mod plan;
mod ports;
mod release;
mod stall;
#[cfg(feature = "recording")]
mod surface;
mod tensor_map;
#[cfg(feature = "cli")]
mod transfer;

pub use context::Context;
pub use driver::{Kernel, Module};
pub use executor::Executor;
pub use fault::Fault;
pub use launch::{Grid, Launcher, Value};
pub use plan::{Buffer, HostStage, OnDevice, Pinned, Plan, Stage, StreamId};
pub use ports::{In, OnHost, Out, Ports, Read, Write};
pub use release::Release;
pub use stall::CatchUp;
pub use tensor_map::TileLoad;
#[cfg(feature = "cli")]
pub use {
    driver::{Event, Memory, Stream},
    transfer::Transfer,
};
#[cfg(feature = "recording")]
pub use {
    nvdec::{Nvdec, NvdecError, VideoCodec},
    surface::{Lease, Surface, SurfacePool},
};
