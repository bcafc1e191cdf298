//! Sends `tracing` events to the ROS log: the console, the log file and `/rosout`.

use std::fmt::{Debug, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use r2r::rcl_interfaces::msg::Log;
use r2r::{LogSeverity, Publisher, QosProfile};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::convert;

/// As in rcl, a late subscriber gets this many lines, up to this old.
const ROSOUT_DEPTH: usize = 1000;
const ROSOUT_LIFESPAN: Duration = Duration::from_secs(10);

struct RosLog {
    logger: String,
    rosout: Option<Mutex<Publisher<Log>>>,
}

pub(super) fn start(ros: &mut r2r::Node, verbosity: usize, logs_to_rosout: bool) -> r2r::Result<()> {
    let rosout = if logs_to_rosout { advertise_rosout(ros)? } else { None };
    let log = RosLog { logger: ros.logger().into(), rosout: rosout.map(Mutex::new) };
    let tracker = [Level::WARN, Level::INFO].get(verbosity).copied().unwrap_or(Level::DEBUG);
    // The start and the calibration are always logged.
    let always = ["rigodom::node", "rigodom::pipeline"].map(|target| (target, tracker.max(Level::INFO)));
    let filter = Targets::new().with_default(tracker).with_targets(always);
    tracing_subscriber::registry().with(log.with_filter(filter)).init();
    Ok(())
}

/// `None` if rcl publishes the log itself, as it does before Jazzy.
fn advertise_rosout(ros: &mut r2r::Node) -> r2r::Result<Option<Publisher<Log>>> {
    let own = (ros.name()?, ros.namespace()?);
    if ros
        .get_publishers_info_by_topic("/rosout", false)?
        .into_iter()
        .any(|it| (it.node_name, it.node_namespace) == own)
    {
        return Ok(None);
    }
    let qos = QosProfile::default().transient_local().keep_last(ROSOUT_DEPTH).lifespan(ROSOUT_LIFESPAN);
    ros.create_publisher("/rosout", qos).map(Some)
}

impl<S: Subscriber> Layer<S> for RosLog {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let (mut text, metadata) = (String::new(), event.metadata());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ =
                if field.name() == "message" { write!(text, "{value:?}") } else { write!(text, " {field}={value:?}") };
        });
        let (severity, level) = match *metadata.level() {
            Level::ERROR => (LogSeverity::Error, Log::ERROR as u8),
            Level::WARN => (LogSeverity::Warn, Log::WARN as u8),
            _ => (LogSeverity::Info, Log::INFO as u8),
        };
        // r2r panics on a NUL byte, which a name in a file can hold.
        let (msg, file, line) = (text.replace('\0', " "), metadata.file().unwrap_or(""), metadata.line().unwrap_or(0));
        r2r::log(&msg, &self.logger, file, line, severity);

        let Some(rosout) = &self.rosout else { return };
        let stamp = convert::header(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64, "").stamp;
        let entry =
            Log { stamp, level, name: self.logger.clone(), msg, file: file.into(), function: String::new(), line };
        // It fails once the node has gone, and there is nowhere left to say so.
        rosout.lock().unwrap_or_else(PoisonError::into_inner).publish(&entry).ok();
    }
}
