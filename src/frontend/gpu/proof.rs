//! The real schedule has no race and no wait to spare. No GPU is needed.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::kernels::Kernels;
use super::runner::Runner;
use super::schedule::Schedule;
use super::stages::Stages;
use crate::cuda::checker::{assert_sound_and_minimal, conflict, stage_count};
use crate::cuda::{Fault, HostStage, Launcher, OnHost, Plan, Ports, Stage};
use crate::frontend::work::{Batch, Capture, Layout, MAX_PAIRS, Shape};
use crate::frontend::{Images, PairSet, Side};
use crate::image::ImageRef;
use crate::worker_pool::WorkerPool;
use crate::{DeviceImage, Encoding, Image};

const SIDE: usize = 64;

/// Notes the stages that it is asked to run, and does none of their work.
pub(super) struct Recorder {
    pub plan: Plan,
    pub sequence: Vec<usize>,
}

impl Runner for Recorder {
    fn run<P: Ports>(
        &mut self,
        stage: &Stage<P>,
        _: impl for<'s> FnOnce(&Kernels, &Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.sequence.push(stage.index());
        Ok(())
    }

    fn run_on_host<P: Ports>(
        &mut self,
        stage: &HostStage<P>,
        _: impl for<'s> FnOnce(&OnHost<'s>, P::Open<'s>),
    ) -> Result<(), Fault> {
        self.sequence.push(stage.index());
        Ok(())
    }

    fn run_beside<P: Ports, Q: Ports>(
        &mut self,
        stage: &Stage<P>,
        _: impl for<'s> FnOnce(&Kernels, &Launcher<'s>, P::Open<'s>) -> Result<(), Fault>,
        host_stage: &HostStage<Q>,
        _: impl for<'s> FnOnce(&OnHost<'s>, Q::Open<'s>, &mut dyn FnMut()),
    ) -> Result<(), Fault> {
        assert!(!conflict(&self.plan, stage.index(), host_stage.index()), "the executor would refuse these");
        self.sequence.extend([stage.index(), host_stage.index()]);
        Ok(())
    }
}

/// What happens in one frame set.
#[derive(Debug, Clone)]
struct Scenario {
    /// The pairs whose left images are submitted ahead, in order. A pair that is named twice had an image replaced.
    submitted: Vec<usize>,
    /// The pairs whose left images come with the set.
    lefts: PairSet,
    /// At a keyframe, the pairs that have a right image too.
    rights: Option<PairSet>,
    on_device: bool,
    /// Whether crops are searched, and whether the whole left images are.
    searches: [bool; 2],
}

fn schedule(pairs: usize) -> Schedule<Recorder> {
    schedule_of(&Shape {
        pairs: vec![[Layout::new(SIDE, SIDE); 2]; pairs],
        bank_slots: 8,
        batch_size: 8,
        download_bytes: 8,
    })
}

pub(super) fn schedule_of(shape: &Shape) -> Schedule<Recorder> {
    let mut plan = Plan::default();
    let stages = Stages::declare(&mut plan, shape);
    Schedule {
        runner: Recorder { plan, sequence: Vec::new() },
        stages,
        workers: WorkerPool::new("rigodom-images", 1, 1),
    }
}

/// Makes the calls that a tracker makes for a frame set.
#[allow(unsafe_code)]
fn play(schedule: &mut Schedule<Recorder>, scenario: &Scenario) -> Result<(), Fault> {
    let image = if scenario.on_device {
        // SAFETY: the recorder reads no image.
        ImageRef::Device(unsafe { DeviceImage::new(0x1000, SIDE, SIDE, SIDE, Encoding::Mono8) }.unwrap())
    } else {
        ImageRef::Host(Image::mono8(&[0; SIDE * SIDE], SIDE, SIDE).unwrap())
    };
    let images = |pairs: PairSet| -> Images { std::array::from_fn(|pair| pairs.contains(pair).then_some(image)) };
    let mut batches = vec![Batch::default(); schedule.stages.pairs.len()];

    for &pair in &scenario.submitted {
        schedule.load(Side::Left, &images(PairSet::only(pair)))?;
    }
    image.on_device().map_or(Ok(()), |mask| schedule.download(mask, &mut Vec::new()))?;
    let tracked = PairSet::from_fn(|pair| scenario.lefts.contains(pair) || scenario.submitted.contains(&pair));
    let [in_crops, in_whole] = scenario.searches;
    if in_crops {
        schedule.align_in_crops(&images(tracked), &mut batches, &mut || ())?;
    }
    if in_whole || scenario.rights.is_some() {
        schedule.load(Side::Left, &images(scenario.lefts))?;
    }
    if in_whole {
        schedule.align(tracked, Side::Left, &mut batches)?;
    }
    if let Some(rights) = scenario.rights {
        schedule.detect(rights, &images(rights), &mut batches)?;
        batches.iter_mut().for_each(|batch| batch.captures.push(Capture::default()));
        schedule.align(rights, Side::Right, &mut batches)?;
        batches.iter_mut().for_each(|batch| batch.footprints.push(Default::default()));
        schedule.describe(tracked, &mut batches)?;
    }
    schedule.runner.sequence.extend(scenario.on_device.then_some(schedule.stages.release.index()));
    Ok(())
}

fn scenario() -> impl Strategy<Value = Scenario> {
    let pairs = || any::<[bool; MAX_PAIRS]>().prop_map(|members| PairSet::from_fn(|pair| members[pair]));
    (prop::collection::vec(0..MAX_PAIRS, 0..5), pairs(), prop::option::of(pairs()), any::<(bool, [bool; 2])>())
        .prop_map(|(submitted, lefts, rights, (on_device, searches))| Scenario {
            submitted,
            lefts,
            rights,
            on_device,
            searches,
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn frames_in_any_order_with_any_cameras_missing_have_just_the_waits_they_need(pairs in 1..=MAX_PAIRS, scenarios in prop::collection::vec(scenario(), 1..6)) {
        let mut schedule = schedule(pairs);
        scenarios.iter().try_for_each(|scenario| play(&mut schedule, scenario))?;
        assert_sound_and_minimal(&schedule.runner.plan, &schedule.runner.sequence);
    }

    /// So no change to the order in which the front end runs its stages can bring in a race.
    #[test]
    fn so_has_any_sequence_of_stages_at_all(pairs in 1..=MAX_PAIRS, picks in prop::collection::vec(any::<prop::sample::Index>(), 0..120)) {
        let plan = schedule(pairs).runner.plan;
        let sequence: Vec<_> = picks.iter().map(|pick| pick.index(stage_count(&plan))).collect();
        assert_sound_and_minimal(&plan, &sequence);
    }
}

#[test]
fn an_image_may_be_staged_beside_any_upload_but_its_own() {
    let Schedule { runner: Recorder { plan, .. }, stages, .. } = schedule(MAX_PAIRS);
    let cameras = || stages.pairs.iter().flat_map(|pair| &pair.cameras);
    for (staged, uploaded) in cameras().flat_map(|staged| cameras().map(move |uploaded| (staged, uploaded))) {
        assert_eq!(conflict(&plan, uploaded.upload.index(), staged.stage.index()), std::ptr::eq(staged, uploaded));
    }
}
