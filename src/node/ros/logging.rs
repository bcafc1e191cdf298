//! Sends `tracing` events to the ROS log.

use std::fmt::{Debug, Write};

use r2r::LogSeverity;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

struct RosLog {
    logger: String,
}

pub(super) fn start(logger: &str, verbosity: usize) {
    let tracker = [Level::WARN, Level::INFO].get(verbosity).copied().unwrap_or(Level::DEBUG);
    // The start and the calibration are always logged.
    let always = ["rigodom::node", "rigodom::pipeline"].map(|target| (target, tracker.max(Level::INFO)));
    let filter = Targets::new().with_default(tracker).with_targets(always);
    tracing_subscriber::registry().with(RosLog { logger: logger.into() }.with_filter(filter)).init();
}

impl<S: Subscriber> Layer<S> for RosLog {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let (mut text, metadata) = (String::new(), event.metadata());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ =
                if field.name() == "message" { write!(text, "{value:?}") } else { write!(text, " {field}={value:?}") };
        });
        let severity = match *metadata.level() {
            Level::ERROR => LogSeverity::Error,
            Level::WARN => LogSeverity::Warn,
            _ => LogSeverity::Info,
        };
        // r2r panics on a NUL byte, which a name in a file can hold.
        r2r::log(
            &text.replace('\0', " "),
            &self.logger,
            metadata.file().unwrap_or(""),
            metadata.line().unwrap_or(0),
            severity,
        );
    }
}
