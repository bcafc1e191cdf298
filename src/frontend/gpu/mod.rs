//! The front end on the GPU. `stages` declares the work, and this file runs it.
//!
//! Queries and results stay in pinned memory, where the kernels read and write them directly. A frame then takes three
//! launches for each pair and one wait, which is too little for a graph to gain anything.

pub mod kernels;
#[cfg(test)]
mod proof;
mod stages;
pub mod tensor_maps;

use kernels::Kernels;
use stages::Stages;

use super::crew::Crew;
use super::work::{Batch, Shape};
use super::{FrontEnd, Images, Side};
use crate::cuda::{Context, Executor, Fault, Plan, Trial};
use crate::frame_set::Source;
use crate::image::Luma;
use crate::{Backend, Error, Image, Release, Result, Settings};

/// One thread cannot keep the memory bus busy, and more than this gain less than they cost to wake.
const USEFUL_THREADS: usize = 3;
/// About how much of an image a thread stages at a time.
const PIECE_BYTES: usize = 32 * 1024;

pub struct GpuFrontEnd {
    /// First, so that it has waited for the GPU before the kernels are unloaded.
    executor: Executor,
    stages: Stages,
    kernels: Kernels,
    crew: Crew,
    context: Context,
}

impl GpuFrontEnd {
    pub fn new(context: &Context, shape: &Shape, settings: &Settings) -> Result<Self, Fault> {
        let mut plan = Plan::default();
        let stages = Stages::declare(&mut plan, shape);
        let mut kernels = Kernels::load(context)?;
        tensor_maps::choose(context, &mut kernels, settings.tensor_maps, &shape.pairs[0][0])?;
        let (executor, crew) = (Executor::new(context, plan)?, Crew::new(settings.threads, USEFUL_THREADS));
        Ok(Self { executor, stages, kernels, crew, context: context.clone() })
    }

    pub fn on_trial(mut self, trial: Trial) -> Result<Self, Fault> {
        self.executor.put_on_trial(&self.context, trial)?;
        Ok(self)
    }

    /// Each image's upload runs while the next one is staged.
    fn build(&mut self, side: Side, images: &Images) -> Result<(), Fault> {
        let Self { executor, kernels, crew, .. } = self;
        for (index, (pair, source)) in self.stages.pairs.iter().zip(images).enumerate() {
            crew.announce(images[index + 1..].iter().any(Option::is_some));
            let camera = &pair.cameras[side as usize];
            match source {
                None => {}
                Some(Source::Host(image)) => {
                    let pitch = camera.layout.0[0].pitch as usize;
                    executor.run_on_host(&camera.stage, |host, mut staging| {
                        stage(crew, image, staging.slice_mut(host), pitch)
                    })?;
                    executor.run(&camera.upload, |gpu, (staging, mut pyramid)| {
                        gpu.copy(&staging, &mut pyramid)?;
                        kernels.pyramid(gpu, &mut pyramid, &camera.layout)
                    })?;
                }
                Some(Source::Device(image)) => executor.run(&camera.ingest, |gpu, mut pyramid| {
                    kernels.luma(gpu, image, &mut pyramid, &camera.layout)?;
                    kernels.pyramid(gpu, &mut pyramid, &camera.layout)
                })?,
            }
        }
        Ok(())
    }
}

/// Writes an image as luma, in rows `pitch` apart.
fn stage(crew: &mut Crew, image: &Image, staging: &mut [u8], pitch: usize) {
    let (luma, rows) = (Luma::new(*image), PIECE_BYTES.div_ceil(pitch));
    crew.for_each(staging.chunks_mut(rows * pitch).zip((0..).step_by(rows)), |(piece, first_row)| {
        // One long copy is a fifth faster than its rows one by one.
        if let Some(packed) = image.packed_luma(first_row, piece.len(), pitch) {
            return piece.copy_from_slice(packed);
        }
        piece.chunks_mut(pitch).zip(first_row..).for_each(|(row, y)| luma.write_row(y, &mut row[..image.width()]));
    });
}

impl FrontEnd for GpuFrontEnd {
    fn backend(&self) -> Backend {
        Backend::Gpu
    }

    fn sibling(&self, shape: &Shape, settings: &Settings) -> Result<Box<dyn FrontEnd>> {
        Ok(Box::new(Self::new(&self.context, shape, settings)?))
    }

    fn accepts(&self, source: &Source) -> Result<()> {
        let Source::Device(image) = source else { return Ok(()) };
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

    fn survey(&mut self, rights: &Images, batches: &mut [Batch]) -> Result<()> {
        for (pair, _) in self.stages.pairs.iter().zip(&*batches).filter(|(_, batch)| batch.active) {
            let layout = &pair.cameras[0].layout;
            self.executor
                .run(&pair.detect, |gpu, (left, mut corners)| self.kernels.corners(gpu, &left, layout, &mut corners))?;
        }
        self.executor.run(&self.stages.corners.join, |_, _| Ok(()))?;
        self.build(Side::Right, rights)?;
        Ok(self.executor.run_on_host(&self.stages.corners.collect, |host, (results, _)| {
            for (batch, corners) in batches.iter_mut().zip(results.iter().flatten()).filter(|(batch, _)| batch.active) {
                corners.slice(host).clone_into(&mut batch.corners);
            }
        })?)
    }

    fn align(&mut self, side: Side, batches: &mut [Batch]) -> Result<()> {
        let Self { executor, stages, kernels, .. } = self;
        let active = || stages.pairs.iter().zip(&*batches).filter(|(_, batch)| batch.active);
        for (pair, batch) in active() {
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
        for (pair, batch) in active() {
            let camera = &pair.cameras[side as usize];
            executor.run(&camera.align, |gpu, (search, answers)| {
                kernels.align(gpu, search, answers, &camera.layout, batch.queries.len())
            })?;
        }
        executor.run(&stages.matches.join, |_, _| Ok(()))?;

        Ok(executor.run_on_host(&stages.matches.collect, |host, (results, _)| {
            for (batch, (matches, fingerprint)) in
                batches.iter_mut().zip(results.iter().flatten()).filter(|(batch, _)| batch.active)
            {
                matches.slice(host)[..batch.queries.len()].clone_into(&mut batch.matches);
                batch.fingerprint = fingerprint.slice(host)[0];
            }
        })?)
    }

    fn release(&mut self) -> Result<Release> {
        Ok(self.executor.release(&self.stages.release)?)
    }
}
