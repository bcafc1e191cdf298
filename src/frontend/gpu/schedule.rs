//! The order in which the stages run, and the work of each.
//!
//! Queries and results stay in pinned memory, where the kernels read and write them directly. Most frames then take one
//! launch and one wait, which leaves a graph nothing to gain.

use super::crops::{self, Cutter};
use super::kernels::{Kernels, PyramidOut, download};
use super::runner::Runner;
use super::stages::{CameraStages, Stages};
use super::staging::stage;
use crate::cuda::{Fault, In, Launcher, Pinned};
use crate::frontend::work::Batch;
use crate::frontend::{Images, Meanwhile, PairSet, Side};
use crate::image::{DeviceRows, ImageRef};
use crate::worker_pool::WorkerPool;

/// Its methods do those of [`FrontEnd`](crate::frontend::FrontEnd).
pub struct Schedule<R> {
    pub runner: R,
    pub stages: Stages,
    pub workers: WorkerPool,
}

fn upload<'s>(
    camera: &CameraStages,
    kernels: &Kernels,
    gpu: &Launcher<'s>,
    (staging, mut pyramid): (In<'s, u8, Pinned>, PyramidOut<'s>),
) -> Result<(), Fault> {
    gpu.copy(&staging, &mut pyramid)?;
    kernels.pyramid(gpu, &mut pyramid, &camera.layout)
}

impl<R: Runner> Schedule<R> {
    /// While the workers stage one image, this thread puts the upload of the one before on its stream.
    pub fn load(&mut self, side: Side, images: &Images) -> Result<(), Fault> {
        let Self { runner, stages, workers } = self;
        let mut staged: Option<&CameraStages> = None;
        for (index, (pair, source)) in stages.pairs.iter().zip(images).enumerate() {
            workers.announce(images[index + 1..].iter().any(|image| matches!(image, Some(ImageRef::Host(_)))));
            let camera = &pair.cameras[side as usize];
            match source {
                None => {}
                Some(ImageRef::Host(image)) => {
                    let pitch = camera.layout.0[0].pitch as usize;
                    match staged.replace(camera) {
                        None => runner.run_on_host(&camera.stage, |host, mut staging| {
                            stage(workers, image, staging.slice_mut(host), pitch, || {})
                        })?,
                        Some(before) => runner.run_beside(
                            &before.upload,
                            |kernels, gpu, ports| upload(before, kernels, gpu, ports),
                            &camera.stage,
                            |host, mut staging, enqueue| stage(workers, image, staging.slice_mut(host), pitch, enqueue),
                        )?,
                    }
                }
                Some(ImageRef::Device(image) | ImageRef::Staged { device: image, .. }) => {
                    runner.run(&camera.ingest, |kernels, gpu, mut pyramid| {
                        kernels.luma(gpu, image, &mut pyramid, &camera.layout)?;
                        kernels.pyramid(gpu, &mut pyramid, &camera.layout)
                    })?
                }
            }
        }
        let Some(last) = staged else { return Ok(()) };
        runner.run(&last.upload, |kernels, gpu, ports| upload(last, kernels, gpu, ports))
    }

    /// The host waits for the copy, so the lease needs no event of it.
    pub fn download(&mut self, rows: &DeviceRows, bytes: &mut Vec<u8>) -> Result<(), Fault> {
        self.runner.run(&self.stages.download, |_, gpu, mut downloaded| download(gpu, rows, &mut downloaded))?;
        self.runner.run_on_host(&self.stages.collect_download, |host, downloaded| {
            downloaded.slice(host)[..rows.size().iter().product()].clone_into(bytes)
        })
    }

    pub fn detect(&mut self, pairs: PairSet, rights: &Images, batches: &mut [Batch]) -> Result<(), Fault> {
        for pair in pairs.select(&self.stages.pairs) {
            self.runner.run(&pair.detect, |kernels, gpu, (left, mut corners)| {
                kernels.corners(gpu, &left, &pair.cameras[0].layout, &mut corners)
            })?;
        }
        self.runner.run(&self.stages.corners.join, |_, _, _| Ok(()))?;
        self.load(Side::Right, rights)?;
        self.runner.run_on_host(&self.stages.corners.collect, |host, (results, _)| {
            for (batch, corners) in pairs.select(batches.iter_mut().zip(results.iter().flatten())) {
                corners.slice(host).clone_into(&mut batch.corners);
            }
        })
    }

    pub fn align(&mut self, pairs: PairSet, side: Side, batches: &mut [Batch]) -> Result<(), Fault> {
        let Self { runner, stages, .. } = self;
        let selected = || pairs.select(stages.pairs.iter().zip(&*batches));
        for (pair, batch) in selected() {
            runner.run_on_host(&pair.ask, |host, (mut queries, mut captures)| {
                queries.slice_mut(host)[..batch.queries.len()].copy_from_slice(&batch.queries);
                captures.slice_mut(host)[..batch.captures.len()].copy_from_slice(&batch.captures);
            })?;
            if !batch.captures.is_empty() {
                runner.run(&pair.capture, |kernels, gpu, ports| {
                    kernels.capture(gpu, ports, &pair.cameras[0].layout, batch.captures.len())
                })?;
            }
        }
        // Searches read every bank, so a capture after one of them would have to wait for it.
        for (pair, batch) in selected() {
            let camera = &pair.cameras[side as usize];
            runner.run(&camera.align, |kernels, gpu, (search, answers)| {
                kernels.align(gpu, search, answers, &camera.layout, batch.queries.len())
            })?;
        }
        runner.run(&stages.matches.join, |_, _, _| Ok(()))?;

        runner.run_on_host(&stages.matches.collect, |host, (results, _)| {
            for (batch, (matches, fingerprint)) in pairs.select(batches.iter_mut().zip(results.iter().flatten())) {
                matches.slice(host)[..batch.queries.len()].clone_into(&mut batch.matches);
                batch.fingerprint = fingerprint.slice(host)[0];
            }
        })
    }

    pub fn align_in_crops(&mut self, lefts: &Images, batches: &mut [Batch], meanwhile: Meanwhile) -> Result<(), Fault> {
        let (runner, stages, cutters) = (&mut self.runner, &self.stages.crops, lefts.map(|left| left.map(Cutter::of)));
        runner.run_on_host(&stages.cut, |host, (mut queries, mut crops)| {
            crops::ask(&mut self.workers, &cutters, batches, queries.slice_mut(host), crops.slice_mut(host))
        })?;
        runner.run(&stages.align, |kernels, gpu, (search, answers)| {
            kernels.align_in_crops(gpu, search, answers, &cutters, crops::query_count(&cutters, batches))
        })?;
        // While the GPU works.
        crops::take_fingerprints(&cutters, batches);
        meanwhile();
        runner.run_on_host(&stages.collect, |host, (matches, fingerprints)| {
            crops::collect(&cutters, matches.slice(host), fingerprints.slice(host), batches)
        })
    }

    pub fn describe(&mut self, pairs: PairSet, batches: &mut [Batch]) -> Result<(), Fault> {
        let Self { runner, stages, .. } = self;
        for (pair, batch) in pairs.select(stages.pairs.iter().zip(&*batches)) {
            let count = batch.footprints.len();
            runner.run_on_host(&pair.outline, |host, mut footprints| {
                footprints.slice_mut(host)[..count].copy_from_slice(&batch.footprints)
            })?;
            if count > 0 {
                runner.run(&pair.describe, |kernels, gpu, ports| {
                    kernels.describe(gpu, ports, &pair.cameras[0].layout, count)
                })?;
            }
        }
        runner.run(&stages.descriptors.join, |_, _, _| Ok(()))?;
        runner.run_on_host(&stages.descriptors.collect, |host, (results, _)| {
            for (batch, descriptors) in pairs.select(batches.iter_mut().zip(results.iter().flatten())) {
                descriptors.slice(host)[..batch.footprints.len()].clone_into(&mut batch.descriptors);
            }
        })
    }
}
