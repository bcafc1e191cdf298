//! Plays a recording through the node's pipeline. No frame set is skipped, however slow the tracker is.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use nalgebra::Isometry3;

use super::report::frames::Sample;
use super::report::score::{self, Match};
use super::report::summary::Summary;
use super::terminal::Interrupt;
use crate::pipeline::Findings;
use crate::pipeline::params::Params;
use crate::pipeline::stepwise::Step;
use crate::player::input_of;
use crate::recording::Event;
use crate::recording::trajectory::Trajectory;
use crate::recording::truth::Truth;
use crate::warning::{Code, Warning};
use crate::{Odometry, Pipeline, Player};

/// What came of a recording.
pub struct Run {
    pub samples: Vec<Sample>,
    pub matches: Vec<Match>,
    pub summary: Summary,
    /// As the recording has left it.
    pub pipeline: Pipeline,
}

/// Sees each frame set once it is tracked.
pub type Observer<'a> = dyn FnMut(&Step, &Sample, &Odometry) -> Result<()> + 'a;

/// One pass over a recording.
pub struct Replay<'a> {
    pub player: &'a Player,
    /// The player's, on the backend to use.
    pub params: Params,
    pub truth: Option<Truth>,
    pub interrupt: &'a Interrupt,
    pub bar: ProgressBar,
    pub observe: &'a mut Observer<'a>,
}

#[derive(Default)]
struct Played {
    samples: Vec<Sample>,
    true_poses: Vec<(i64, Isometry3<f64>)>,
    is_partial: bool,
}

impl Replay<'_> {
    /// Tracks the recording to its end, or until the user interrupts. `findings` grows even if that fails.
    pub fn run(mut self, findings: &mut Findings) -> Result<Run> {
        let mut pipeline = self.player.pipeline_with(self.params.clone(), findings.clone())?;
        let played = self.play(&mut pipeline);
        pipeline.check_unused_images();
        *findings = std::mem::take(pipeline.findings_mut());
        let Played { samples, true_poses, is_partial } = played?;

        let (_, inputs) = &self.player.start;
        let has_images = inputs.iter().any(|&camera| pipeline.counts(camera).received > 0);
        let fix =
            if has_images { "`rigodom check` shows the cameras' rates and skew" } else { "is --start beyond its end?" };
        ensure!(
            is_partial || !samples.is_empty(),
            "{}: no frame set has both images of a stereo pair: {fix}",
            self.player.recording.path.display()
        );

        let truth = match self.truth {
            Some(Truth::File(trajectory)) => Some(trajectory),
            _ => (!true_poses.is_empty()).then(|| Trajectory::new(true_poses)),
        };
        let misses_the_images = |truth: &Trajectory| samples.iter().all(|sample| truth.at(sample.stamp_ns).is_none());
        if truth.as_ref().is_some_and(misses_the_images) && !is_partial {
            let message = "the truth has no pose at the images' stamps: check that both use one clock";
            findings.add_overall(Warning::new(Code::NoTruthAtStamps, message));
        }
        let with_truth = truth.map(|truth| score::with_truth(&samples, &truth)).unwrap_or_default();
        let frames_with_truth = with_truth.len();
        let matches = score::align(with_truth);
        let summary = Summary::new(pipeline.backend(), is_partial, &samples, frames_with_truth, &matches);
        Ok(Run { samples, matches, summary, pipeline })
    }

    fn play(&mut self, pipeline: &mut Pipeline) -> Result<Played> {
        let (recording, cameras, mut played) = (&self.player.recording, self.params.num_cameras, Played::default());
        let events = match &self.truth {
            Some(Truth::Topic(topic)) => recording.play_with_truth(cameras, topic)?,
            _ => recording.play(cameras)?,
        };
        for event in events {
            if self.interrupt.is_raised() {
                return Ok(Played { is_partial: true, ..played });
            }
            let (event, offered) = (event?, Instant::now());
            if let Event::Truth(stamp_ns, pose) = event {
                played.true_poses.push((stamp_ns, pose));
            } else if let Some(input) = input_of(event)
                && pipeline.take(input)?
            {
                self.track(pipeline, offered, &mut played.samples)?;
            }
        }
        pipeline.close_sets();
        self.track(pipeline, Instant::now(), &mut played.samples)?;
        Ok(played)
    }

    /// Tracks the sets that are ready. The first one's latency runs from `offered`.
    fn track(&mut self, pipeline: &mut Pipeline, mut offered: Instant, samples: &mut Vec<Sample>) -> Result<()> {
        let mut latency = Duration::ZERO;
        while let (Some(step), Some(odometry)) = (pipeline.step(|_| latency = offered.elapsed())?, pipeline.odometry())
        {
            let sample = Sample::new(&step.estimate, 1e3 * latency.as_secs_f64());
            (self.observe)(&step, &sample, odometry)?;
            self.bar.set_message(sample.state.name());
            self.bar.inc(1);
            samples.push(sample);
            offered = Instant::now();
        }
        pipeline.check();
        Ok(())
    }
}

/// For the commands that report an error against the truth.
pub fn warn_of_scant_truth(summary: &Summary, findings: &mut Findings) {
    let Some(coverage) = summary.scant_truth() else { return };
    let result = if summary.ate_rmse_m.is_some() { "the ATE is theirs alone" } else { "there is no ATE" };
    let message = format!("the truth covers only {coverage}, so {result}: check its start, its end and its gaps");
    findings.add_overall(Warning::new(Code::ScantTruth, message));
}
