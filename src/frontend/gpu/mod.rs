//! The front end on the GPU. `stages` declares the work, and `schedule` runs it.

mod crops;
pub mod kernels;
#[cfg(test)]
mod proof;
mod runner;
mod schedule;
mod stages;
mod staging;
pub mod tensor_maps;
#[cfg(all(test, feature = "cli"))]
mod tests;

use kernels::{Kernels, TensorMapPyramid};
use runner::GpuRunner;
use schedule::Schedule;
use stages::Stages;
#[cfg(feature = "recording")]
pub use staging::stage_alone;

use super::work::{Batch, Shape};
use super::{FrontEnd, Images, Meanwhile, PairSet, Side};
use crate::cuda::{Context, Executor, Fault, Plan};
use crate::image::{DeviceRows, ImageRef};
use crate::worker_pool::WorkerPool;
use crate::{Backend, Error, Release, Result, Settings, TensorMaps};

/// One thread cannot keep the memory bus busy, and more than this gain less than they cost to wake.
const USEFUL_THREADS: usize = 3;

pub struct GpuFrontEnd {
    schedule: Schedule<GpuRunner>,
    context: Context,
    /// Whether tensor maps failed their check, and are not used.
    pub has_broken_tensor_maps: bool,
}

/// Loads the kernels that the setting may ask for.
pub fn load_kernels(context: &Context, tensor_maps: TensorMaps) -> Result<Kernels, Fault> {
    let mut kernels = Kernels::load(context)?;
    if tensor_maps != TensorMaps::Off {
        kernels.tensor_map_pyramid = TensorMapPyramid::load(context)?;
    }
    if tensor_maps == TensorMaps::On && kernels.tensor_map_pyramid.is_none() {
        return Err(Fault::new("this GPU has no tensor maps", "set tensor_maps to auto or off"));
    }
    Ok(kernels)
}

impl GpuFrontEnd {
    pub fn new(context: &Context, shape: &Shape, settings: &Settings) -> Result<Self, Fault> {
        Self::with_kernels(context, load_kernels(context, settings.tensor_maps)?, shape, settings)
    }

    /// `kernels` are from [`load_kernels`], with the same setting.
    pub fn with_kernels(
        context: &Context,
        kernels: Kernels,
        shape: &Shape,
        settings: &Settings,
    ) -> Result<Self, Fault> {
        Self::assemble(context, kernels, shape, settings, |plan| Executor::new(context, plan))
    }

    #[cfg(feature = "cli")]
    pub fn with_injection(
        context: &Context,
        shape: &Shape,
        settings: &Settings,
        injection: crate::cuda::injection::Injection,
    ) -> Result<Self, Fault> {
        let kernels = load_kernels(context, settings.tensor_maps)?;
        Self::assemble(context, kernels, shape, settings, |plan| injection.executor(context, plan))
    }

    fn assemble(
        context: &Context,
        mut kernels: Kernels,
        shape: &Shape,
        settings: &Settings,
        executor_of: impl FnOnce(Plan) -> Result<Executor, Fault>,
    ) -> Result<Self, Fault> {
        let mut plan = Plan::default();
        let stages = Stages::declare(&mut plan, shape);
        let has_broken_tensor_maps = settings.tensor_maps == TensorMaps::Auto
            && tensor_maps::keep_if_better(context, &mut kernels, &shape.pairs[0][0]).is_err();
        let runner = GpuRunner { executor: executor_of(plan)?, kernels };
        let schedule =
            Schedule { runner, stages, workers: WorkerPool::new("rigodom-images", settings.threads, USEFUL_THREADS) };
        Ok(Self { schedule, context: context.clone(), has_broken_tensor_maps })
    }
}

impl FrontEnd for GpuFrontEnd {
    fn backend(&self) -> Backend {
        Backend::Gpu
    }

    fn accepts(&self, image: &DeviceRows) -> Result<()> {
        let problem = match self.context.range_of(image.address()) {
            Ok(None) => "is neither device memory nor pinned",
            Ok(Some(range)) if range.is_of_another_context => {
                "belongs to another CUDA context: create the tracker while that context is current"
            }
            Ok(Some(range)) if image.address() + image.bytes() as u64 > range.addresses.end => {
                "reaches past the end of its allocation: check its pitch and size"
            }
            // A failed GPU shows in the next stage, and is handled there.
            Ok(Some(_)) | Err(_) => return Ok(()),
        };
        Err(Error::Image(format!("the device image at {:#x} {problem}", image.address())))
    }

    fn download(&mut self, rows: &DeviceRows, bytes: &mut Vec<u8>) -> Result<()> {
        Ok(self.schedule.download(rows, bytes)?)
    }

    fn load(&mut self, lefts: &Images) -> Result<()> {
        Ok(self.schedule.load(Side::Left, lefts)?)
    }

    fn detect(&mut self, pairs: PairSet, rights: &Images, batches: &mut [Batch]) -> Result<()> {
        Ok(self.schedule.detect(pairs, rights, batches)?)
    }

    fn align(&mut self, pairs: PairSet, side: Side, batches: &mut [Batch]) -> Result<()> {
        Ok(self.schedule.align(pairs, side, batches)?)
    }

    /// One core takes longer to fetch the crops of host images than the pose takes to solve. A third gains little.
    fn expect_crops(&mut self, lefts: &Images) {
        if lefts.iter().any(|left| matches!(left, Some(ImageRef::Host(_)))) {
            self.schedule.workers.summon_one();
        }
    }

    fn align_in_crops(&mut self, lefts: &Images, batches: &mut [Batch], meanwhile: Meanwhile) -> Result<()> {
        Ok(self.schedule.align_in_crops(lefts, batches, meanwhile)?)
    }

    fn describe(&mut self, pairs: PairSet, batches: &mut [Batch]) -> Result<()> {
        Ok(self.schedule.describe(pairs, batches)?)
    }

    fn release(&mut self) -> Result<Release> {
        let Schedule { runner, stages, .. } = &mut self.schedule;
        Ok(runner.executor.release(&stages.release)?)
    }
}
