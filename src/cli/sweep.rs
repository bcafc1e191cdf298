//! `rigodom sweep`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use tracing::warn;

use super::input::{Input, Setting, setting};
use super::replay::{replay, warn_of_scant_truth};
use super::terminal::{self, Interrupt};
use crate::State;
use crate::cli::output::{self, Staged};
use crate::cli::report::summary::Summary;
use crate::pipeline::params::Params;
use crate::text::document::parse_document;

const MAX_COMBINATIONS: usize = 1000;
const FIGURES: [&str; 6] =
    ["ate_rmse_m", "unmeasured_frames", "median_residual_px", "median_inliers", "latency_p50_ms", "latency_p99_ms"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for sweep.csv and best.yaml
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    input: Input,
    /// A parameter and the values to try. Repeat it to try every combination
    #[arg(long, value_name = "NAME=V1,V2,...", required = true, value_parser = axis)]
    set: Vec<Axis>,
}

/// One parameter, and its values as YAML.
#[derive(Clone)]
struct Axis {
    name: String,
    values: Vec<String>,
}

fn axis(text: &str) -> Result<Axis, String> {
    let (name, list) = setting(text)?;
    match parse_document(&format!("[{list}]")) {
        Ok(serde_json::Value::Array(values)) if !values.is_empty() => {
            Ok(Axis { name, values: values.iter().map(ToString::to_string).collect() })
        }
        _ => Err("give values with commas between them, such as 100,200 or [0,1],[2,3]".into()),
    }
}

struct Trial {
    settings: Vec<Setting>,
    params: Params,
    summary: Summary,
}

pub fn sweep(Arguments { out, input, set }: &Arguments) -> Result<ExitCode> {
    let combinations = combinations(set)?;
    ensure!(
        input.rig.is_empty() || set.iter().all(|axis| axis.name != "rig_file"),
        "--rig would win over each rig_file in --set: leave it out"
    );
    // A bad value is refused now, not after an hour of good ones.
    for settings in &combinations {
        let (recording, params) = input.open(settings)?;
        recording.rig(&params)?;
    }
    let mut table = Staged::create(out, "sweep.csv")?;

    let (interrupt, total, mut trials) = (Interrupt::catch()?, combinations.len(), Vec::new());
    for settings in combinations {
        // The settings may choose the calibration and the topics.
        let (recording, params) = input.open(&settings)?;
        let bar = terminal::progress(format!("run {} of {total}", trials.len() + 1), recording.expected_sets());
        let summary = replay(&recording, &input.on_backend(&params), &interrupt, bar, &mut |_, _, _| Ok(()))?.summary;
        if summary.partial {
            warn!("interrupted after {} of {total} combinations", trials.len());
            break;
        }
        warn_of_scant_truth(&summary);
        trials.push(Trial { settings, params, summary });
    }
    let status = if trials.len() < total { terminal::INTERRUPTED.into() } else { ExitCode::SUCCESS };
    rank(&mut trials);
    let Some(best) = trials.first() else { return Ok(status) };
    ensure!(best.summary.lost_frames < best.summary.frames, "no combination gave a pose: `rigodom check` may tell why");

    let header = set.iter().map(|axis| axis.name.as_str()).chain(FIGURES).map(String::from).collect();
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(trials.iter().map(Trial::cells)).collect();
    table.line(to_csv(&rows)?.trim_end())?;
    let mut params = best.params.clone();
    match &input.rig[..] {
        [] => {}
        [file] => params.rig_file = std::path::absolute(file)?.to_string_lossy().into(),
        _ => warn!("best.yaml names no rig_file: put the --rig files in one folder, and name that"),
    }
    output::commit([table, Staged::with_text(out, "best.yaml", &params.to_yaml())?])?;
    terminal::print(format!("{}\nbest: {}", terminal::columns(&rows), out.join("best.yaml").display()))?;
    Ok(status)
}

fn combinations(axes: &[Axis]) -> Result<Vec<Vec<Setting>>> {
    let mut combinations = vec![Vec::new()];
    for (index, Axis { name, values }) in axes.iter().enumerate() {
        ensure!(
            axes[..index].iter().all(|axis| axis.name != *name),
            "--set names {name} twice: give all its values at once"
        );
        ensure!(
            combinations.len() * values.len() <= MAX_COMBINATIONS,
            "there are over {MAX_COMBINATIONS} combinations: try fewer values"
        );
        let extended = |settings: Vec<Setting>| {
            values.iter().map(move |value| [&settings[..], &[(name.clone(), value.clone())]].concat())
        };
        combinations = combinations.into_iter().flat_map(extended).collect();
    }
    Ok(combinations)
}

/// Best first: the most measured poses, then the least error, or without truth the least residual.
fn rank(trials: &mut [Trial]) {
    let has_truth = trials.iter().any(|trial| trial.summary.ate_rmse_m.is_some());
    let error = |trial: &Trial| {
        if has_truth { trial.summary.ate_rmse_m.unwrap_or(f64::INFINITY) } else { trial.summary.median_residual_px }
    };
    trials
        .sort_by(|first, second| second.measured().cmp(&first.measured()).then(error(first).total_cmp(&error(second))));
}

impl Trial {
    fn measured(&self) -> usize {
        self.summary.count(State::Tracking) + self.summary.count(State::Degraded)
    }

    fn cells(&self) -> Vec<String> {
        let Summary { ate_rmse_m, frames, median_residual_px, median_inliers, latency_ms, .. } = self.summary;
        let figures = [
            ate_rmse_m.map(|ate_m| format!("{ate_m:.6}")).unwrap_or_default(),
            (frames - self.measured()).to_string(),
            format!("{median_residual_px:.4}"),
            format!("{median_inliers:.0}"),
            format!("{:.3}", latency_ms.p50),
            format!("{:.3}", latency_ms.p99),
        ];
        self.settings.iter().map(|(_, value)| value.trim_matches('"').into()).chain(figures).collect()
    }
}

/// A cell that a spreadsheet would take for a formula gets an apostrophe before it.
fn to_csv(rows: &[Vec<String>]) -> Result<String> {
    let as_text =
        |cell: &String| match cell.trim_start().starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err() {
            true => format!("'{cell}"),
            false => cell.clone(),
        };
    let mut csv = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| csv.write_record(row.iter().map(as_text)))?;
    Ok(String::from_utf8(csv.into_inner()?)?)
}
