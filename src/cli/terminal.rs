//! The log, the progress bar and Ctrl-C. Results go to standard output, and everything else to standard error.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// The shell's exit status for a process that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Sends the log to standard error, above any progress bar.
pub fn start_log() {
    tracing_subscriber::fmt().event_format(Plain).with_writer(|| AboveBars).init();
}

/// Prints one result. A closed pipe is an error, where `println!` would panic.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    BARS.suspend(|| writeln!(std::io::stdout(), "{text}")).context("cannot write to standard output")
}

/// A bar that is drawn only on a terminal, and cleared when it is dropped.
pub fn progress(action: impl Into<String>, steps: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len} {msg} {eta}").expect("the template is valid");
    let bar = ProgressBar::hidden().with_style(style).with_prefix(action.into()).with_finish(ProgressFinish::AndClear);
    bar.set_length(steps as u64);
    BARS.add(bar)
}

/// Whether the user has asked the command to stop.
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Catches the first SIGINT or SIGTERM. A second one ends the process at once.
    pub fn catch() -> Result<Self> {
        let flag = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(signal, INTERRUPTED.into(), flag.clone())?;
            signal_hook::flag::register(signal, flag.clone())?;
        }
        Ok(Self(flag))
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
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
        writer.write_str(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        })?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
