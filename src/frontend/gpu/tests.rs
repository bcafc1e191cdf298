//! The diagram in the docs is drawn from what a real tracker makes the real schedule do. No GPU is needed.

use std::sync::{Arc, Mutex};

use super::proof::{Recorder, schedule_of};
use super::schedule::Schedule;
use crate::cuda::checker::diagram;
use crate::frontend::work::Batch;
use crate::frontend::{CpuFrontEnd, FrontEnd, Images, Meanwhile, Opener, PairSet, Side};
use crate::image::DeviceRows;
use crate::selftest::Clip;
use crate::{Backend, Odometry, Release, Result, Settings};

type Shared = Arc<Mutex<Option<Schedule<Recorder>>>>;

/// Answers on the CPU, and notes the stages that each call would run on the GPU.
struct Noting(CpuFrontEnd, Shared);

impl FrontEnd for Noting {
    fn backend(&self) -> Backend {
        Backend::Gpu
    }

    fn accepts(&self, rows: &DeviceRows) -> Result<()> {
        self.0.accepts(rows)
    }

    fn download(&mut self, rows: &DeviceRows, bytes: &mut Vec<u8>) -> Result<()> {
        self.0.download(rows, bytes)
    }

    fn load(&mut self, lefts: &Images) -> Result<()> {
        self.1.lock().unwrap().as_mut().unwrap().load(Side::Left, lefts)?;
        self.0.load(lefts)
    }

    fn detect(&mut self, pairs: PairSet, rights: &Images, batches: &mut [Batch]) -> Result<()> {
        self.1.lock().unwrap().as_mut().unwrap().detect(pairs, rights, batches)?;
        self.0.detect(pairs, rights, batches)
    }

    fn align(&mut self, pairs: PairSet, side: Side, batches: &mut [Batch]) -> Result<()> {
        self.1.lock().unwrap().as_mut().unwrap().align(pairs, side, batches)?;
        self.0.align(pairs, side, batches)
    }

    fn align_in_crops(&mut self, lefts: &Images, batches: &mut [Batch], meanwhile: Meanwhile) -> Result<()> {
        self.1.lock().unwrap().as_mut().unwrap().align_in_crops(lefts, batches, meanwhile)?;
        self.0.align_in_crops(lefts, batches, meanwhile)
    }

    fn describe(&mut self, pairs: PairSet, batches: &mut [Batch]) -> Result<()> {
        self.1.lock().unwrap().as_mut().unwrap().describe(pairs, batches)?;
        self.0.describe(pairs, batches)
    }

    fn release(&mut self) -> Result<Release> {
        unreachable!("host images have no lease")
    }
}

#[test]
fn the_diagram_in_the_docs_is_that_of_a_trackers_keyframe() {
    let (clip, settings, noted) = (Clip::new(2, [320, 240], 20).unwrap(), Settings::default(), Shared::default());
    let shared = noted.clone();
    let opener = Opener::of_gpu(&settings, move |shape, _| {
        *shared.lock().unwrap() = Some(schedule_of(shape));
        Ok(Box::new(Noting(CpuFrontEnd::new(shape, 1), shared.clone())))
    });
    let mut odometry = Odometry::with_opener(clip.rig.clone(), &settings, opener).unwrap();
    let diagrams = (0..20).map(|frame| {
        odometry.step(&clip.set(frame).unwrap()).unwrap();
        let mut noted = noted.lock().unwrap();
        let Recorder { plan, sequence } = &mut noted.as_mut().unwrap().runner;
        diagram(plan, &std::mem::take(sequence))
    });
    // The first frames have no pose to solve, or no twist to predict it with.
    let keyframe = diagrams.skip(2).find(|diagram| diagram.contains("crops") && diagram.contains("detect")).unwrap();
    let block = format!("```mermaid\n{keyframe}```");
    assert!(include_str!("../../../docs/gpu.md").contains(&block), "put this into docs/gpu.md:\n{block}");
}
