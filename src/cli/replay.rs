//! Plays a recording through the node's pipeline. No frame set is skipped, however slow the tracker is.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use tracing::warn;

use super::terminal::Interrupt;
use crate::Odometry;
use crate::cli::report::frames::Sample;
use crate::cli::report::score::{self, Match};
use crate::cli::report::summary::Summary;
use crate::pipeline::params::Params;
use crate::pipeline::{Pipeline, Step};
use crate::recording::trajectory::Trajectory;
use crate::recording::{Event, Recording};

/// What came of a recording.
pub struct Run {
    pub samples: Vec<Sample>,
    pub matches: Vec<Match>,
    pub summary: Summary,
}

/// Sees each frame set once it is tracked.
pub type Observer<'a> = dyn FnMut(&Step<Vec<u8>>, &Sample, &Odometry) -> Result<()> + 'a;

struct Player<'a> {
    pipeline: Pipeline,
    /// By the recording's clock.
    now: Duration,
    samples: Vec<Sample>,
    bar: ProgressBar,
    observe: &'a mut Observer<'a>,
}

/// Tracks the recording to its end, or until the user interrupts.
pub fn replay<'a>(
    recording: &Recording,
    params: &Params,
    interrupt: &Interrupt,
    bar: ProgressBar,
    observe: &'a mut Observer<'a>,
) -> Result<Run> {
    let (_, inputs) = recording.rig(params)?;
    let mut player =
        Player { pipeline: recording.pipeline(params)?, now: Duration::ZERO, samples: Vec::new(), bar, observe };
    let mut true_poses = Vec::new();
    let partial = recording.play(params.num_cameras, |events| {
        for event in events {
            if interrupt.is_raised() {
                return Ok(true);
            }
            match event? {
                Event::Image { camera, image, at } => {
                    let offered = Instant::now();
                    player.now = at;
                    player.pipeline.on_image(camera, image, at)?;
                    player.track(offered)?;
                    player.pipeline.health(at);
                }
                Event::Info(camera, info) => player.pipeline.on_camera_info(camera, *info),
                Event::Transforms(transforms) => player.pipeline.on_transforms(&transforms),
                Event::Truth(Ok(pose)) => true_poses.push(pose),
                Event::Truth(Err(error)) => warn!("a message is left out of the truth: {error:#}"),
            }
        }
        player.pipeline.flush(player.now);
        player.track(Instant::now())?;
        Ok(false)
    })?;

    let Player { pipeline, samples, .. } = player;
    inputs.iter().for_each(|&camera| warn_of_drops(&pipeline, camera));
    let is_played = inputs.iter().any(|&camera| pipeline.counts(camera).received > 0);
    let fix =
        if is_played { "`rigodom check` shows the cameras' rates and skew" } else { "is --start beyond its end?" };
    ensure!(
        partial || !samples.is_empty(),
        "{}: no frame set has both images of a stereo pair: {fix}",
        recording.path.display()
    );

    let of_topic = (!true_poses.is_empty()).then(|| Trajectory::new(true_poses));
    let truth = recording.truth.as_ref().or(of_topic.as_ref());
    if truth.is_some_and(|truth| samples.iter().all(|sample| truth.at(sample.stamp_ns).is_none())) && !partial {
        warn!("the truth has no pose at the images' stamps: check that both use one clock");
    }
    let with_truth = truth.map(|truth| score::with_truth(&samples, truth)).unwrap_or_default();
    let frames_with_truth = with_truth.len();
    let matches = score::align(with_truth);
    let summary = Summary::new(pipeline.odometry().backend(), partial, &samples, frames_with_truth, &matches);
    Ok(Run { samples, matches, summary })
}

/// For the commands that report an error against the truth.
pub fn warn_of_scant_truth(summary: &Summary) {
    let Some(coverage) = summary.scant_truth() else { return };
    let result = if summary.ate_rmse_m.is_some() { "the ATE is theirs alone" } else { "there is no ATE" };
    warn!("the truth covers only {coverage}, so {result}: check its start, its end and its gaps");
}

impl Player<'_> {
    /// Tracks the sets that are ready. The first one's latency runs from `offered`.
    fn track(&mut self, mut offered: Instant) -> Result<()> {
        let mut latency = Duration::ZERO;
        while let Some(step) = self.pipeline.step(self.now, |_| latency = offered.elapsed())? {
            let sample = Sample::new(&step.estimate, 1e3 * latency.as_secs_f64());
            (self.observe)(&step, &sample, self.pipeline.odometry())?;
            self.bar.set_message(sample.state.name());
            self.bar.inc(1);
            self.samples.push(sample);
            offered = Instant::now();
        }
        Ok(())
    }
}

fn warn_of_drops(pipeline: &Pipeline, camera: usize) {
    let counts = pipeline.counts(camera);
    let drops = counts.drops().into_iter().filter(|&(_, count)| count > 0);
    let drops: Vec<_> = drops.map(|(cause, count)| format!("{count} {}", cause.replace('_', " "))).collect();
    if !drops.is_empty() {
        warn!(
            "{} has unused images among its {}: {}",
            pipeline.topics(camera).image,
            counts.received,
            drops.join(", ")
        );
    }
}
