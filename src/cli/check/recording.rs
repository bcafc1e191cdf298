//! The checks of a recording: the stamps of all of it, and the images of its first seconds.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use tracing::warn;

use super::epipolar::{self, Offset};
use super::findings::{BagFacts, CameraFacts, Findings, PairFacts};
use super::timing::{Timing, skew_ms};
use crate::Backend;
use crate::cli::input::Input;
use crate::cli::replay::replay;
use crate::cli::report::score::Percentiles;
use crate::cli::terminal::{self, Interrupt};
use crate::pipeline::params::Params;
use crate::recording::bag::Bag;

/// How much is tracked, to let the node's own checks see the images.
const TRACKED_S: f64 = 3.0;
/// The epipolar error is measured in one frame set of this many.
const MEASURED_EVERY: usize = 20;
/// Fewer matches than this measure nothing.
const MIN_MATCHES: usize = 15;
/// A good calibration has half of this.
const MAX_EPIPOLAR_ERROR_PX: f64 = 0.7;

pub fn examine(input: Input, findings: &mut Findings) -> Result<()> {
    if Bag::is_at(&input.input) {
        findings.bag = Some(bag_facts(&Bag::open(&input.input)?)?);
    }
    let input = Input { duration: Some(TRACKED_S), ..input };
    let (recording, params) = input.open(&[])?;
    let (rig, inputs) = recording.rig(&params)?;
    let facts = |(camera, &input)| CameraFacts::of_rig(camera, recording.model(input, &params));
    findings.cameras = rig.cameras().iter().zip(&inputs).map(facts).collect();
    findings.pairs = PairFacts::of(&rig, &(0..inputs.len()).collect::<Vec<_>>());

    let stamps = recording.stamps()?;
    for ((facts, camera), &input) in findings.cameras.iter_mut().zip(rig.cameras()).zip(&inputs) {
        let timing = facts.timing.insert(Timing::of(&stamps[input]));
        if let Some(longest_ms) = timing.longest_gap_ms {
            warn!(
                "{} has {} gaps, the longest {longest_ms:.0} ms: record to a faster disk, or with reliable QoS",
                camera.name, timing.gaps
            );
        }
        let backward = stamps[input].windows(2).filter(|step| step[1] <= step[0]).count();
        if backward > 0 {
            warn!("the stamps of {} stand still or go back {backward} times: check its clock", camera.name);
        }
    }
    let names = |pair: &PairFacts| format!("{} and {}", rig.cameras()[pair.left].name, rig.cameras()[pair.right].name);
    for pair in &mut findings.pairs {
        pair.skew_ms = skew_ms(&stamps[inputs[pair.left]], &stamps[inputs[pair.right]]);
        let threshold_ms = params.sync_matching_threshold_ms;
        if let Some(skew_ms) = pair.skew_ms.filter(|&skew_ms| skew_ms > threshold_ms) {
            warn!(
                "the stamps of {} differ by {skew_ms:.1} ms, over the {threshold_ms:.1} ms of sync_matching_threshold_ms: \
                 trigger the cameras together, or raise it",
                names(pair)
            );
        }
    }

    let (mut offsets, mut sets) = (Vec::from_iter(rig.pairs().iter().map(|_| Vec::new())), 0..);
    let (params, bar) =
        (Params { backend: Backend::Cpu, ..params }, terminal::progress("tracking", recording.expected_sets()));
    let run = replay(&recording, &params, &Interrupt::catch()?, bar, &mut |step, _, odometry| {
        let is_measured = sets.next().is_some_and(|set: usize| set.is_multiple_of(MEASURED_EVERY));
        for (pair, offsets) in odometry.rig().pairs().iter().zip(&mut offsets).filter(|_| is_measured) {
            if let (Some(left), Some(right)) = (&step.images[pair.left], &step.images[pair.right]) {
                let cameras = [pair.left, pair.right].map(|camera| &odometry.rig().cameras()[camera]);
                offsets.extend(epipolar::offsets(cameras, [left.view()?, right.view()?]));
            }
        }
        Ok(())
    })?;
    ensure!(!run.summary.partial, "interrupted");
    for (pair, offsets) in findings.pairs.iter_mut().zip(offsets) {
        let median = |of: fn(&Offset) -> f64| Percentiles::of(offsets.iter().map(of)).p50;
        pair.epipolar_error_px = (offsets.len() >= MIN_MATCHES).then(|| median(|offset| offset.error_px));
        match pair.epipolar_error_px {
            None => warn!("{} hardly match: check the light, and that the calibration is theirs", names(pair)),
            Some(_) if median(|offset| offset.disparity_px) < -1.0 => {
                warn!("{} look swapped: exchange the two, or their calibrations", names(pair))
            }
            Some(error_px @ MAX_EPIPOLAR_ERROR_PX..) => {
                warn!(
                    "{} have an epipolar error of {error_px:.1} px: check rectified_images, or calibrate again",
                    names(pair)
                )
            }
            Some(_) => {}
        }
    }
    Ok(())
}

/// Reads every message, so that the counts are those of the files and not of the metadata.
fn bag_facts(bag: &Bag) -> Result<BagFacts> {
    let mut topics = bag.topics.clone();
    topics.iter_mut().for_each(|topic| topic.messages = 0);
    bag.read(&bag.topics.iter().collect::<Vec<_>>(), |message| {
        topics[message.topic].messages += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    let messages = topics.iter().map(|topic| topic.messages).sum();
    Ok(BagFacts { version: bag.version, storage: bag.files[0].storage, files: bag.files.len(), messages, topics })
}
