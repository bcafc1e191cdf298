//! `rigodom selftest`.

use std::process::ExitCode;

use anyhow::Result;

use super::terminal;
use crate::selftest::{Report, Verdict};

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

pub fn selftest(arguments: &Arguments) -> Result<ExitCode> {
    let report = Report::of_this_gpu()?;
    if arguments.json {
        terminal::print(serde_json::to_string(&report)?)?;
    } else {
        terminal::print(format_args!("device: {}\ndriver: {}", report.device, report.driver))?;
        for check in &report.checks {
            let verdict = match check.verdict {
                Verdict::Pass => "pass",
                Verdict::Fail => "FAIL",
                Verdict::Skip => "skip",
            };
            terminal::print(format_args!("{verdict}  {:17} {}", check.name, check.detail))?;
        }
    }
    let has_failed = report.checks.iter().any(|check| check.verdict == Verdict::Fail);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
