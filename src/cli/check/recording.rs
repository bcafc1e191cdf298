//! The checks of a recording: the stamps of all of it, and the images of its first seconds.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::epipolar::{self, Offset};
use super::facts::{BagFacts, CameraFacts, Facts, PairFacts};
use super::timing::{Timing, skew_ms};
use crate::cli::input::InputArguments;
use crate::cli::replay::Replay;
use crate::cli::report::score::Percentiles;
use crate::cli::terminal::{self, Interrupt};
use crate::pipeline::Findings;
use crate::pipeline::checks::{pair_condition, stamp_skew};
use crate::pipeline::params::Params;
use crate::recording::bag::Bag;
use crate::warning::{Code, Warning};
use crate::{Backend, Condition, Player};

/// How much is tracked, to let the node's own checks see the images.
const TRACKED_S: f64 = 3.0;
/// The epipolar error is measured in one frame set of this many.
const MEASURED_EVERY: usize = 20;
/// Fewer matches than this measure nothing.
const MIN_MATCHES: usize = 15;
/// A good calibration has half of this.
const MAX_EPIPOLAR_ERROR_PX: f64 = 0.7;
/// A median disparity below this is no noise around points at infinity.
const SWAPPED_DISPARITY_PX: f64 = -1.0;

pub fn examine(input: InputArguments, facts: &mut Facts, findings: &mut Findings) -> Result<()> {
    if Bag::is_at(&input.input) {
        facts.bag = Some(bag_facts(&input.input, findings)?);
    }
    let input = InputArguments { duration: Some(TRACKED_S), ..input };
    let player = input.open(&[], findings)?;
    let Player { recording, params, start: (rig, inputs), .. } = &player;
    let of_camera =
        |(camera, &input)| CameraFacts::of_rig(camera, input, recording.lens_name(input, params.rectified_images));
    facts.cameras = rig.cameras().iter().zip(inputs).map(of_camera).collect();
    facts.pairs = PairFacts::of(rig, &Vec::from_iter(0..inputs.len()));
    check_stamps(&player, facts, findings)?;
    check_images(&input, &player, facts, findings)
}

fn check_stamps(player: &Player, facts: &mut Facts, findings: &mut Findings) -> Result<()> {
    let (stamps, (_, inputs)) = (player.recording.stamps()?, &player.start);
    let start_ns = stamps.iter().filter_map(|stamps| stamps.first()).min().copied().unwrap_or_default();
    let since_start = |stamp_ns: i64| Duration::from_nanos((stamp_ns - start_ns).max(0) as u64);
    // From the first to the last of the stamps at which it was seen, if there are any.
    let mut add = |warning: Warning, stamps_ns: &[i64]| {
        if let (Some(&first_ns), Some(&last_ns)) = (stamps_ns.first(), stamps_ns.last()) {
            findings.add_between(warning, [first_ns, last_ns].map(since_start));
        }
    };
    for (camera, &input) in facts.cameras.iter_mut().zip(inputs) {
        let (name, stamps) = (&player.recording.cameras[input].image, &stamps[input]);
        let (timing, gaps) = Timing::of(stamps);
        camera.timing = Some(timing);
        if let Some(longest_ms) = timing.longest_gap_ms {
            let message = format!(
                "{name} has {} gaps, the longest {longest_ms:.0} ms: record to a faster disk, or with reliable QoS",
                timing.gaps
            );
            add(Warning::new(Code::RecordingGaps, message).of_cameras([input]), gaps.as_flattened());
        }
        let backward: Vec<_> = stamps.windows(2).filter(|step| step[1] <= step[0]).map(|step| step[0]).collect();
        let message = format!("the stamps of {name} stand still or go back {} times: check its clock", backward.len());
        add(Warning::new(Code::OutOfOrder, message).of_cameras([input]), &backward);
    }
    for pair in &mut facts.pairs {
        let (cameras @ [left, right], names) = named(player, pair);
        pair.skew_ms = skew_ms(&stamps[left], &stamps[right]);
        let threshold_ms = player.params.sync_matching_threshold_ms;
        if let Some(skew_ms) = pair.skew_ms.filter(|&skew_ms| skew_ms > threshold_ms) {
            add(stamp_skew(cameras, &names, skew_ms, threshold_ms), &stamps[left]);
        }
    }
    Ok(())
}

/// Tracks the start, and measures the epipolar error on the way.
fn check_images(input: &InputArguments, player: &Player, facts: &mut Facts, findings: &mut Findings) -> Result<()> {
    let (mut offsets, mut sets) = (Vec::from_iter(facts.pairs.iter().map(|_| Vec::new())), 0..);
    let replay = Replay {
        player,
        params: Params { backend: Backend::Cpu, ..player.params.clone() },
        truth: input.truth(player)?,
        interrupt: &Interrupt::catch()?,
        bar: terminal::progress("tracking", player.recording.expected_sets()),
        observe: &mut |step, _, odometry| {
            let is_measured = sets.next().is_some_and(|set: usize| set.is_multiple_of(MEASURED_EVERY));
            for (pair, offsets) in odometry.rig().pairs().iter().zip(&mut offsets).filter(|_| is_measured) {
                if let (Some(left), Some(right)) = (step.image(pair.left), step.image(pair.right)) {
                    let cameras = [pair.left, pair.right].map(|camera| &odometry.rig().cameras()[camera]);
                    offsets.extend(epipolar::offsets(cameras, [left, right]));
                }
            }
            Ok(())
        },
    };
    let run = replay.run(findings)?;
    ensure!(!run.summary.partial, "interrupted");
    let tracked = [0.0, run.summary.duration_s].map(Duration::from_secs_f64);
    for (pair, offsets) in facts.pairs.iter_mut().zip(offsets) {
        let median = |of: fn(&Offset) -> f64| Percentiles::of(offsets.iter().map(of)).p50;
        pair.epipolar_error_px = (offsets.len() >= MIN_MATCHES).then(|| median(|offset| offset.error_px));
        let (cameras, names) = named(player, pair);
        let warning = |code, problem| Some(Warning::new(code, format!("{names} {problem}")).of_cameras(cameras));
        let found = match pair.epipolar_error_px {
            None => warning(
                Code::FewStereoMatches,
                "hardly match: check the light, and that the calibration is theirs".into(),
            ),
            Some(_) if median(|offset| offset.disparity_px) < SWAPPED_DISPARITY_PX => {
                pair_condition(cameras, &names, Condition::Swapped)
            }
            Some(error_px @ MAX_EPIPOLAR_ERROR_PX..) => warning(
                Code::EpipolarError,
                format!("have an epipolar error of {error_px:.1} px: check rectified_images, or calibrate again"),
            ),
            Some(_) => None,
        };
        found.into_iter().for_each(|warning| findings.add_between(warning, tracked));
    }
    Ok(())
}

/// The numbers of a pair's cameras in the recording, and their names.
fn named(player: &Player, pair: &PairFacts) -> ([usize; 2], String) {
    let (_, inputs) = &player.start;
    let cameras = [pair.left, pair.right].map(|camera| inputs[camera]);
    (cameras, cameras.map(|camera| player.recording.cameras[camera].image.as_str()).join(" and "))
}

/// Reads every message, so that the counts are those of the files and not of the metadata.
fn bag_facts(path: &Path, findings: &mut Findings) -> Result<BagFacts> {
    let bag = Bag::open(path, &mut |warning| findings.add(warning))?;
    let mut topics = bag.topics.clone();
    topics.iter_mut().for_each(|topic| topic.messages = 0);
    let cut_off = bag.read(&bag.topics.iter().collect::<Vec<_>>(), |message| {
        topics[message.topic].messages += 1;
        Ok(ControlFlow::Continue(()))
    })?;
    cut_off.into_iter().for_each(|warning| findings.add(warning));
    let messages = topics.iter().map(|topic| topic.messages).sum();
    Ok(BagFacts { version: bag.version, storage: bag.files[0].storage, files: bag.files.len(), messages, topics })
}
