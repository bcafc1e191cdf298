//! `rigodom run`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;

use super::BackendChoice;
use super::terminal::{self, Interrupt};
use crate::io::output::{self, Staged};
use crate::io::picture::frame_set;
use crate::io::recording::Recording;
use crate::io::trajectory::tum_line;
use crate::report::frames::{self, Sample};
use crate::report::score;
use crate::report::summary::Summary;
use crate::{Odometry, Settings};

#[derive(clap::Args)]
pub struct Arguments {
    /// An ASL folder or a KITTI sequence
    input: PathBuf,
    /// The folder for the results
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Where the image work runs
    #[arg(long, default_value = "auto")]
    backend: BackendChoice,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let recording = Recording::open(&arguments.input)?;
    let settings = Settings { backend: arguments.backend.into(), ..Settings::default() };
    let mut odometry = Odometry::new(recording.rig.clone(), &settings)?;
    let interrupt = Interrupt::catch()?;
    let mut trajectory = Staged::create(&arguments.out, "trajectory.tum")?;
    let mut table = Staged::with_text(&arguments.out, "frames.csv", frames::HEADER)?;
    let mut samples = Vec::new();
    recording.play(|sets| {
        let bar = terminal::progress("tracking", recording.expected_sets());
        for shots in bar.wrap_iter(sets).take_while(|_| !interrupt.is_raised()) {
            let shots = shots?;
            let set = frame_set(&shots)?;
            let offered = Instant::now();
            let tracked = odometry.track(&set)?;
            let latency_ms = 1e3 * offered.elapsed().as_secs_f64();
            let estimate = tracked.estimate();
            if let Some(motion) = &estimate.motion {
                trajectory.line(tum_line(estimate.stamp_ns, &motion.odom_from_base))?;
            }
            table.line(frames::row(estimate, latency_ms))?;
            samples.push(Sample::new(estimate, latency_ms));
            tracked.finish()?;
        }
        Ok(())
    })?;
    let matches = recording.truth.as_ref().map(|truth| score::align(&samples, truth)).unwrap_or_default();
    let summary = Summary::new(odometry.backend(), interrupt.is_raised(), &samples, &matches);
    let json = Staged::with_text(&arguments.out, "summary.json", &serde_json::to_string_pretty(&summary)?)?;
    output::commit([trajectory, table, json])?;
    terminal::print(&summary)?;
    Ok(if summary.partial { terminal::INTERRUPTED.into() } else { ExitCode::SUCCESS })
}
