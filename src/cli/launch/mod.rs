//! What the node must be told to track as `rigodom run` does: for the launch files, and as the line that `check` prints.

mod argument;
mod line;
mod replay;
mod setup;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
pub(super) use line::launch_line;
use serde::{Deserialize, Serialize};

use super::terminal;
use crate::Parameters;
use crate::calibration::Calibration;

/// What a launch file asks, in `launch/rigodom_launch/plan.py`. The two are installed together, so it may change.
#[derive(Deserialize)]
struct Question {
    /// The node's full name.
    node: String,
    params_file: Option<PathBuf>,
    /// The launch arguments that are not the launch file's own.
    arguments: BTreeMap<String, String>,
    replay: Option<replay::Question>,
}

#[derive(Default, Serialize)]
struct Plan {
    /// As YAML. They go over the parameter file.
    parameters: BTreeMap<String, String>,
    /// What to say of each argument that is no parameter.
    unknown: BTreeMap<String, String>,
    replay: Option<replay::Plan>,
}

/// Reads a question from standard input and prints the plan, both as JSON.
pub(super) fn plan() -> Result<ExitCode> {
    let question: Question =
        serde_json::from_reader(std::io::stdin()).context("this command is for rigodom's launch files")?;
    let (mut plan, mut parameters) = (Plan::default(), Parameters::for_node(&question.node));
    if let Some(path) = &question.params_file {
        parameters.read_file(path)?;
    }
    for (name, text) in question.arguments {
        if let Err(problem) = Parameters::check_name(&name) {
            plan.unknown.insert(name, problem.to_string());
            continue;
        }
        let yaml = argument::to_yaml(&name, &text);
        parameters.set(&name, &yaml)?;
        plan.parameters.insert(name, yaml);
    }
    let asked = parameters.load()?.params;
    if !asked.rig_file.is_empty() {
        Calibration::read(&[asked.rig_file.clone().into()]).context("rig_file")?;
    }
    for (name, yaml) in &mut plan.parameters {
        if let Some(exact) = argument::in_its_own_type(name, &asked) {
            *yaml = exact;
        }
    }
    if let Some(question) = question.replay {
        let (replay, chosen) = replay::plan(&question, &parameters)?;
        plan.parameters.extend(chosen.into_iter().map(|(name, value)| (name.into(), value.to_string())));
        plan.replay = Some(replay);
    }
    terminal::print(serde_json::to_string(&plan)?).map(|()| ExitCode::SUCCESS)
}
