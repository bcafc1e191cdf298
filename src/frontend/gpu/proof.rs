//! The real schedule has no race and no wait to spare, and the diagram in the docs shows it. No GPU is needed.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::stages::{CameraStages, Stages};
use crate::cuda::checker::{Run, derive, find_race};
use crate::cuda::{Order, Plan};
use crate::frontend::work::{Layout, Shape};

/// What happens in one frame set.
#[derive(Debug, Clone)]
struct Scenario {
    /// The pairs whose left images are loaded, in order. A pair that is named twice had an image replaced.
    arrivals: Vec<usize>,
    /// At a keyframe, the pairs that have a right image too.
    rights: Option<Vec<usize>>,
    on_device: bool,
}

fn schedule(pairs: usize) -> (Plan, Stages) {
    let mut plan = Plan::default();
    let stages = Stages::declare(
        &mut plan,
        &Shape { pairs: vec![[Layout::new(640, 480); 2]; pairs], bank_slots: 8, batch_size: 8 },
    );
    (plan, stages)
}

/// The stages that the front end runs for a frame.
fn sequence(stages: &Stages, frame: &Scenario) -> Vec<usize> {
    let load = |camera: &CameraStages| {
        if frame.on_device { vec![camera.ingest.index] } else { vec![camera.stage.0.index, camera.upload.index] }
    };
    let among = |named: &[usize]| -> Vec<_> {
        stages.pairs.iter().enumerate().filter(|(pair, _)| named.contains(pair)).map(|(_, pair)| pair).collect()
    };
    let gather_matches = [stages.matches.join.index, stages.matches.collect.0.index];
    let mut sequence: Vec<usize> = frame
        .arrivals
        .iter()
        .filter_map(|&pair| stages.pairs.get(pair))
        .flat_map(|pair| load(&pair.cameras[0]))
        .collect();
    sequence.extend(among(&frame.arrivals).iter().map(|pair| pair.ask.0.index));
    sequence.extend(among(&frame.arrivals).iter().map(|pair| pair.cameras[0].align.index).chain(gather_matches));
    if let Some(rights) = &frame.rights {
        let pairs = among(rights);
        sequence.extend(pairs.iter().map(|pair| pair.detect.index).chain([stages.corners.join.index]));
        sequence.extend(pairs.iter().flat_map(|pair| load(&pair.cameras[1])).chain([stages.corners.collect.0.index]));
        sequence.extend(pairs.iter().flat_map(|pair| [pair.ask.0.index, pair.capture.index]));
        sequence.extend(pairs.iter().map(|pair| pair.cameras[1].align.index).chain(gather_matches));
    }
    sequence.extend(frame.on_device.then_some(stages.release.index));
    sequence
}

fn frame() -> impl Strategy<Value = Scenario> {
    let pairs = || prop::collection::vec(0..4usize, 0..7);
    (pairs(), prop::option::of(pairs()), any::<bool>()).prop_map(|(arrivals, rights, on_device)| Scenario {
        arrivals,
        rights,
        on_device,
    })
}

/// No race, and a race without any one of the waits.
fn assert_sound_and_minimal(plan: &Plan, runs: &[Run]) {
    assert_eq!(find_race(plan, runs), None);
    for (index, run) in runs.iter().enumerate() {
        for wait in 0..run.waits.len() {
            let mut broken = runs[..=index].to_vec();
            let dropped = broken[index].waits.remove(wait);
            assert!(
                find_race(plan, &broken).is_some(),
                "{} need not wait for {}",
                plan.stages[run.stage].name,
                plan.stages[dropped].name
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn frames_in_any_order_with_any_cameras_missing_have_just_the_waits_they_need(pairs in 1..=4usize, frames in prop::collection::vec(frame(), 1..6)) {
        let (plan, stages) = schedule(pairs);
        assert_sound_and_minimal(&plan, &derive(&plan, frames.iter().flat_map(|frame| sequence(&stages, frame))));
    }

    /// So no change to the order in which the front end runs its stages can bring in a race.
    #[test]
    fn so_has_any_sequence_of_stages_at_all(pairs in 1..=4usize, picks in prop::collection::vec(any::<prop::sample::Index>(), 0..120)) {
        let (plan, _) = schedule(pairs);
        assert_sound_and_minimal(&plan, &derive(&plan, picks.iter().map(|pick| pick.index(plan.stages.len()))));
    }
}

#[test]
fn an_image_may_be_staged_beside_any_upload_but_its_own() {
    let (plan, stages) = schedule(4);
    let (order, cameras) = (Order::new(&plan), || stages.pairs.iter().flat_map(|pair| &pair.cameras));
    for (staged, uploaded) in cameras().flat_map(|staged| cameras().map(move |uploaded| (staged, uploaded))) {
        assert_eq!(order.conflict(uploaded.upload.index, staged.stage.0.index), std::ptr::eq(staged, uploaded));
    }
}

/// A Mermaid sequence diagram: a note for each stage, and an arrow for each wait.
fn diagram(plan: &Plan, runs: &[Run]) -> String {
    let mut text = String::from("sequenceDiagram\n");
    plan.lanes.iter().enumerate().for_each(|(lane, name)| writeln!(text, "  participant L{lane} as {name}").unwrap());
    for run in runs {
        let stage = &plan.stages[run.stage];
        for producer in run.waits.iter().map(|&producer| &plan.stages[producer]) {
            writeln!(text, "  L{}->>L{}: {}", producer.lane, stage.lane, producer.name).unwrap();
        }
        writeln!(text, "  Note over L{}: {}", stage.lane, stage.name).unwrap();
    }
    text
}

#[test]
fn the_diagram_in_the_docs_is_that_of_the_schedule() {
    let (plan, stages) = schedule(2);
    let keyframe = Scenario { arrivals: vec![0, 1], rights: Some(vec![0, 1]), on_device: false };
    let diagram = diagram(&plan, &derive(&plan, sequence(&stages, &keyframe)));
    let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/gpu.md")).unwrap_or_default();
    assert!(docs.contains(&diagram), "put this into docs/gpu.md:\n{diagram}");
}
