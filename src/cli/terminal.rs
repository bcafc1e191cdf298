//! The log, the progress bar and signals. Results go to standard output, and everything else to standard error.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::{Context, Result};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXCPU};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// The shell's exit status for a process that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;
/// Lines that are remembered, so as not to repeat them.
const MAX_LOGGED: usize = 200;
const MAX_COLUMN_WIDTH: usize = 80;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Whether a line has not been logged yet. A sweep opens and tracks one recording many times.
fn is_news(line: &str) -> bool {
    let mut logged = LOGGED.lock().unwrap_or_else(PoisonError::into_inner);
    if logged.len() < MAX_LOGGED { logged.insert(line.into()) } else { !logged.contains(line) }
}

/// Sends the log to standard error, above any progress bar.
pub fn start_log() {
    // A failed write would be reported with `eprintln!`, which panics once the terminal has closed.
    tracing_subscriber::fmt().log_internal_errors(false).event_format(Plain).with_writer(|| AboveBars).init();
}

/// Prints one result. A closed pipe is an error, where `println!` would panic.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    BARS.suspend(|| writeln!(std::io::stdout(), "{}", printable(&text.to_string())))
        .context("cannot write to standard output")
}

/// Prints the last words of a command whose files are written, and gives its exit status.
pub fn conclude(text: impl std::fmt::Display, was_interrupted: bool) -> Result<ExitCode> {
    let printed = print(text);
    // The interruption may have been the terminal's closing.
    if was_interrupted { Ok(INTERRUPTED.into()) } else { printed.map(|()| ExitCode::SUCCESS) }
}

/// Prints the error that ends the command.
pub fn print_error(error: &anyhow::Error) {
    // If standard error is closed there is nobody to tell.
    _ = writeln!(AboveBars, "error: {}", printable(&format!("{error:#}")));
}

/// Rows of cells as aligned columns.
pub fn columns(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0);
    let widths: Vec<_> =
        (0..rows.first().map_or(0, Vec::len)).map(|column| width(column).min(MAX_COLUMN_WIDTH)).collect();
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// A bar that is drawn only on a terminal, and cleared when it is dropped.
pub fn progress(action: impl Into<String>, steps: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len} {msg} {eta}").expect("the template is valid");
    let bar = ProgressBar::hidden().with_style(style).with_prefix(action.into()).with_finish(ProgressFinish::AndClear);
    bar.set_length(steps as u64);
    BARS.add(bar)
}

/// Whether the command has been asked to stop.
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Catches Ctrl-C, `kill`, a closed terminal and the end of a CPU quota.
    ///
    /// Only a second Ctrl-C ends the process at once: shells, `timeout` and systemd send the others more than once.
    pub fn catch() -> Result<Self> {
        let [is_raised, was_pressed] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
        signal_hook::flag::register_conditional_shutdown(SIGINT, INTERRUPTED.into(), was_pressed.clone())?;
        signal_hook::flag::register(SIGINT, was_pressed)?;
        for signal in [SIGINT, SIGTERM, SIGXCPU].into_iter().chain((!is_under_nohup()).then_some(SIGHUP)) {
            signal_hook::flag::register(signal, is_raised.clone())?;
        }
        Ok(Self(is_raised))
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Whether SIGHUP is ignored, so that the command is to outlive its terminal.
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|signals| signals & (1 << (SIGHUP - 1)) != 0)
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        BARS.suspend(|| std::io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// `warning: text`, as compilers write it.
struct Plain;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Plain {
    fn format_event(&self, context: &FmtContext<S, N>, mut writer: Writer, event: &Event) -> std::fmt::Result {
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;
        // An error that ends the command does not come through the log, so what does is only a warning.
        let is_warning = *event.metadata().level() <= Level::WARN;
        if is_news(&text) {
            writeln!(writer, "{}{}", if is_warning { "warning: " } else { "" }, printable(&text))?;
        }
        Ok(())
    }
}

/// Text in which no name from a file can steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{FFFD}")
}
