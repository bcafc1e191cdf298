//! The front end on the GPU. `stages` declares the work, and this file runs it.
//!
//! Queries and results stay in pinned memory, where the kernels read and write them directly. A frame then takes three
//! launches for each pair and one wait, which is too little for a graph to gain anything.

pub mod kernels;
#[cfg(test)]
mod proof;
mod stages;
mod staging;
pub mod tensor_maps;

use kernels::{Kernels, TensorMapPyramid};
use stages::{CameraStages, Stages};
use staging::stage;

use super::work::{Batch, Shape};
use super::worker_pool::WorkerPool;
use super::{FrontEnd, Images, PairSet, Side};
use crate::cuda::{Context, Executor, Fault, In, Injection, Launcher, Out, Plan};
use crate::image::ImageRef;
use crate::{Backend, Error, Release, Result, Settings, TensorMaps};

/// One thread cannot keep the memory bus busy, and more than this gain less than they cost to wake.
const USEFUL_THREADS: usize = 3;

pub struct GpuFrontEnd {
    /// First, so that it has waited for the GPU before the kernels are unloaded.
    executor: Executor,
    stages: Stages,
    kernels: Kernels,
    workers: WorkerPool,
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
        mut kernels: Kernels,
        shape: &Shape,
        settings: &Settings,
    ) -> Result<Self, Fault> {
        let mut plan = Plan::default();
        let stages = Stages::declare(&mut plan, shape);
        let has_broken_tensor_maps = settings.tensor_maps == TensorMaps::Auto
            && tensor_maps::keep_if_better(context, &mut kernels, &shape.pairs[0][0]).is_err();
        let (executor, workers) = (Executor::new(context, plan)?, WorkerPool::new(settings.threads, USEFUL_THREADS));
        Ok(Self { executor, stages, kernels, workers, context: context.clone(), has_broken_tensor_maps })
    }

    pub fn with_injection(mut self, injection: Injection) -> Result<Self, Fault> {
        self.executor.inject(&self.context, injection)?;
        Ok(self)
    }

    /// While the workers stage one image, this thread puts the upload of the one before on its stream.
    fn build(&mut self, side: Side, images: &Images) -> Result<(), Fault> {
        let Self { executor, kernels, workers, .. } = self;
        let upload = |camera: &CameraStages, gpu: &Launcher, (staging, mut pyramid): (In<_, _>, Out<_, _>)| {
            gpu.copy(&staging, &mut pyramid)?;
            kernels.pyramid(gpu, &mut pyramid, &camera.layout)
        };
        let mut staged: Option<&CameraStages> = None;
        for (index, (pair, source)) in self.stages.pairs.iter().zip(images).enumerate() {
            workers.announce(images[index + 1..].iter().any(|image| matches!(image, Some(ImageRef::Host(_)))));
            let camera = &pair.cameras[side as usize];
            match source {
                None => {}
                Some(ImageRef::Host(image)) => {
                    let pitch = camera.layout.0[0].pitch as usize;
                    match staged.replace(camera) {
                        None => executor.run_on_host(&camera.stage, |host, mut staging| {
                            stage(workers, image, staging.slice_mut(host), pitch, || {})
                        })?,
                        Some(before) => executor.run_beside(
                            &before.upload,
                            |gpu, ports| upload(before, gpu, ports),
                            &camera.stage,
                            |host, mut staging, enqueue| stage(workers, image, staging.slice_mut(host), pitch, enqueue),
                        )?,
                    }
                }
                Some(ImageRef::Device(image)) => executor.run(&camera.ingest, |gpu, mut pyramid| {
                    kernels.luma(gpu, image, &mut pyramid, &camera.layout)?;
                    kernels.pyramid(gpu, &mut pyramid, &camera.layout)
                })?,
            }
        }
        staged.map_or(Ok(()), |last| executor.run(&last.upload, |gpu, ports| upload(last, gpu, ports)))
    }
}

impl FrontEnd for GpuFrontEnd {
    fn backend(&self) -> Backend {
        Backend::Gpu
    }

    fn accepts(&self, source: &ImageRef) -> Result<()> {
        let ImageRef::Device(image) = source else { return Ok(()) };
        let problem = match self.context.range_of(image.address) {
            Ok(None) => "is neither device memory nor pinned",
            Ok(Some(range)) if range.is_of_another_context => {
                "belongs to another CUDA context: create the tracker while that context is current"
            }
            Ok(Some(range)) if image.address + image.bytes() as u64 > range.addresses.end => {
                "reaches past the end of its allocation: check its pitch and size"
            }
            // A failed GPU shows in the next stage, and is handled there.
            Ok(Some(_)) | Err(_) => return Ok(()),
        };
        Err(Error::Image(format!("the device image at {:#x} {problem}", image.address)))
    }

    fn load(&mut self, lefts: &Images) -> Result<()> {
        Ok(self.build(Side::Left, lefts)?)
    }

    fn detect(&mut self, pairs: PairSet, rights: &Images, batches: &mut [Batch]) -> Result<()> {
        for pair in pairs.select(&self.stages.pairs) {
            let layout = &pair.cameras[0].layout;
            self.executor
                .run(&pair.detect, |gpu, (left, mut corners)| self.kernels.corners(gpu, &left, layout, &mut corners))?;
        }
        self.executor.run(&self.stages.corners.join, |_, _| Ok(()))?;
        self.build(Side::Right, rights)?;
        Ok(self.executor.run_on_host(&self.stages.corners.collect, |host, (results, _)| {
            for (batch, corners) in pairs.select(batches.iter_mut().zip(results.iter().flatten())) {
                corners.slice(host).clone_into(&mut batch.corners);
            }
        })?)
    }

    fn align(&mut self, pairs: PairSet, side: Side, batches: &mut [Batch]) -> Result<()> {
        let Self { executor, stages, kernels, .. } = self;
        let selected = || pairs.select(stages.pairs.iter().zip(&*batches));
        for (pair, batch) in selected() {
            executor.run_on_host(&pair.ask, |host, (mut queries, mut captures)| {
                queries.slice_mut(host)[..batch.queries.len()].copy_from_slice(&batch.queries);
                captures.slice_mut(host)[..batch.captures.len()].copy_from_slice(&batch.captures);
            })?;
            if !batch.captures.is_empty() {
                executor.run(&pair.capture, |gpu, ports| {
                    kernels.capture(gpu, ports, &pair.cameras[0].layout, batch.captures.len())
                })?;
            }
        }
        // Searches read every bank, so a capture after one of them would have to wait for it.
        for (pair, batch) in selected() {
            let camera = &pair.cameras[side as usize];
            executor.run(&camera.align, |gpu, (search, answers)| {
                kernels.align(gpu, search, answers, &camera.layout, batch.queries.len())
            })?;
        }
        executor.run(&stages.matches.join, |_, _| Ok(()))?;

        Ok(executor.run_on_host(&stages.matches.collect, |host, (results, _)| {
            for (batch, (matches, fingerprint)) in pairs.select(batches.iter_mut().zip(results.iter().flatten())) {
                matches.slice(host)[..batch.queries.len()].clone_into(&mut batch.matches);
                batch.fingerprint = fingerprint.slice(host)[0];
            }
        })?)
    }

    fn release(&mut self) -> Result<Release> {
        Ok(self.executor.release(&self.stages.release)?)
    }
}
