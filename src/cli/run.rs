//! `rigodom run`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::input::{InputArguments, Setting, setting};
use super::replay::{Replay, Run, warn_of_scant_truth};
use super::terminal::{self, Interrupt};
use crate::cli::output::{self, Staged};
use crate::cli::report::frames;
use crate::cli::report::page::Page;
use crate::cli::report::views::Views;
use crate::pipeline::Findings;
use crate::recording::trajectory::tum_line;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for the results
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    input: InputArguments,
    /// One parameter. It wins over --params
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<Setting>,
}

pub fn run(Arguments { out, input, set }: &Arguments) -> Result<ExitCode> {
    let mut findings = Findings::default();
    let player = input.open(set, &mut findings)?;
    let truth = input.truth(&player)?;
    let interrupt = Interrupt::catch()?;
    let mut trajectory = Staged::create(out, "trajectory.tum")?;
    let columns = frames::Table(player.rig());
    let mut table = Staged::with_text(out, "frames.csv", &columns.header())?;
    let mut views = Views::default();
    let replay = Replay {
        player: &player,
        params: input.on_backend(&player.params),
        truth,
        interrupt: &interrupt,
        bar: terminal::progress("tracking", player.recording.expected_sets()),
        observe: &mut |step, sample, odometry| {
            if let Some(motion) = &step.estimate.motion {
                trajectory.line(tum_line(sample.stamp_ns, &motion.odom_from_base))?;
            }
            views.consider(step, odometry);
            table.line(columns.row(&step.estimate, odometry.rig(), sample.latency_ms))
        },
    };
    let Run { samples, matches, mut summary, pipeline } = replay.run(&mut findings)?;

    warn_of_scant_truth(&summary, &mut findings);
    summary.findings = findings.list();
    let page = Page {
        title: &input.input.display().to_string(),
        summary: &summary,
        samples: &samples,
        matches: &matches,
        views: &views,
        params: &player.params.to_yaml(),
    };
    let json = Staged::with_text(out, "summary.json", &serde_json::to_string_pretty(&summary)?)?;
    let camchain = pipeline.refined_camchain(player.recording.bag().is_some());
    let calibration = Staged::with_text(out, "calibration.yaml", &camchain)?;
    output::commit([trajectory, table, calibration, Staged::with_text(out, "report.html", &page.to_html()?)?, json])?;
    let interrupted = if summary.partial { "interrupted after " } else { "" };
    terminal::print(format!("{interrupted}{summary}\nreport: {}", out.join("report.html").display()))?;
    Ok(if summary.partial { terminal::INTERRUPTED.into() } else { ExitCode::SUCCESS })
}
