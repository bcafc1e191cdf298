//! What is wrong now, in words that name the cause and what to check.

use std::time::Duration;

use tracing::{error, warn};

use super::Pipeline;
use crate::calibration::{Bearing, Topics};
use crate::{Condition, State};

/// A camera is silent after this long without an image, or after `SILENCE_FRAMES` frames if that is longer.
const SILENCE: Duration = Duration::from_secs(1);
const SILENCE_FRAMES: u32 = 4;
/// Shares of images are measured over this long, and a passing fault is shown for this long.
const WINDOW: Duration = Duration::from_secs(2);
/// The share of a camera's images that may be lost or dropped without a warning.
const TOLERATED_LOSS: f64 = 0.05;
/// A pair that has turned this far since its calibration needs a new one.
const MAX_STEREO_TURN_DEG: f64 = 0.5;
const DDS_FIX: &str = "large images need a larger DDS buffer, so start their publisher with \
                       FASTRTPS_DEFAULT_PROFILES_FILE set to rigodom's config/fastdds.xml";

/// The levels of `diagnostic_msgs/DiagnosticStatus`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Ok,
    Warn,
    Error,
}

/// What the ROS graph says about a topic.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Publishers {
    /// There is no graph to ask, as for a recording.
    #[default]
    Unknown,
    None,
    /// All are best effort, and the subscription is reliable.
    Unreliable,
    Matched,
}

/// Tells faults apart, so that each has its own throttle. A number is a camera.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Fault {
    Calibration(Bearing, usize),
    BadImage(usize),
    Silent(usize),
    Clock(usize),
    Loss(usize),
    Skew(usize),
    View(usize),
    Turned(usize),
    NoPair,
    Overload,
    State(State),
    Gap,
}

/// One thing that is wrong.
#[derive(Debug, Clone)]
pub(crate) struct Finding {
    pub level: Level,
    pub text: String,
    fault: Fault,
}

/// The state of the pipeline at one moment.
#[derive(Debug, Clone)]
pub(crate) struct Health {
    pub state: State,
    /// Causes before their effects.
    pub findings: Vec<Finding>,
    /// One word for each camera: `live`, `waiting`, `silent`, `dead` or `refused`.
    pub cameras: Vec<&'static str>,
}

impl Health {
    pub fn level(&self) -> Level {
        self.findings.iter().map(|finding| finding.level).max().unwrap_or(Level::Ok)
    }

    /// The state, then every finding.
    pub fn message(&self) -> String {
        let findings = self.findings.iter().map(|finding| finding.text.as_str());
        std::iter::once(self.state.name()).chain(findings).collect::<Vec<_>>().join("; ")
    }

    fn add(&mut self, level: Level, fault: Fault, text: String) {
        if self.findings.iter().all(|finding| finding.text != text) {
            self.findings.push(Finding { level, text, fault });
        }
    }
}

impl<D: AsRef<[u8]>> Pipeline<D> {
    /// Takes what the ROS graph says about a camera's image topic and its CameraInfo topic.
    pub fn on_publishers(&mut self, camera: usize, publishers: [Publishers; 2]) {
        self.watch.cameras[camera].publishers = publishers;
    }

    /// Finds what is wrong, and logs each fault at most every five seconds.
    pub fn health(&mut self, now: Duration) -> Health {
        if now >= self.watch.window_end + WINDOW {
            self.watch.window_end = now;
            for (camera, watch) in self.watch.cameras.iter_mut().enumerate() {
                watch.window = [watch.window[1], *self.sync.counts(camera)];
            }
        }
        let cameras = (0..self.watch.cameras.len()).map(|camera| self.camera_state(camera, now)).collect();
        let mut health = Health { state: State::Waiting, findings: Vec::new(), cameras };
        self.check_calibration(&mut health);
        for camera in 0..self.watch.cameras.len() {
            self.check_delivery(camera, now, &mut health);
        }
        self.check_pairs(now, &mut health);
        self.check_output(now, &mut health);

        // Inputs that are still on their way at the start are not worth a line in the log.
        let starting = now < self.start_by.unwrap_or_default().max(WINDOW) && health.state == State::Waiting;
        for Finding { level, text, fault } in &health.findings {
            let is_wait = matches!(
                fault,
                Fault::Calibration(Bearing::Missing, _) | Fault::Silent(_) | Fault::State(_) | Fault::NoPair
            );
            match level {
                _ if (starting && is_wait) || !self.watch.is_due(*fault, now) => {}
                Level::Error => error!("{text}"),
                _ => warn!("{text}"),
            }
        }
        health
    }

    fn is_recent(&self, at: Duration, now: Duration) -> bool {
        let interval = Duration::from_nanos(self.sync.interval_ns().unwrap_or(0) as u64);
        now.saturating_sub(at) < SILENCE.max(interval * SILENCE_FRAMES)
    }

    fn camera_state(&self, camera: usize, now: Duration) -> &'static str {
        let refused =
            self.calibration.remarks.iter().any(|remark| (remark.bearing, remark.camera) == (Bearing::Refused, camera));
        match self.watch.cameras[camera].heard {
            _ if refused => "refused",
            None => "waiting",
            Some(heard) if !self.is_recent(heard, now) => "silent",
            _ if !self.sync.is_live(camera) => "dead",
            _ if !self.inputs.contains(&camera) => "waiting",
            _ => "live",
        }
    }

    fn check_calibration(&self, health: &mut Health) {
        for remark in &self.calibration.remarks {
            let mut text = remark.text.clone();
            if remark.bearing == Bearing::Missing && text.ends_with(&self.topics(remark.camera).info) {
                text += publisher_advice(self.watch.cameras[remark.camera].publishers[1], "");
            }
            if matches!(remark.bearing, Bearing::Doubt | Bearing::Missing | Bearing::Refused) {
                health.add(Level::Warn, Fault::Calibration(remark.bearing, remark.camera), text);
            }
        }
    }

    fn check_delivery(&self, camera: usize, now: Duration, health: &mut Health) {
        let (watch, Topics { image, .. }) = (&self.watch.cameras[camera], self.topics(camera));
        let bad = watch.bad.as_ref().filter(|(at, _)| now.saturating_sub(*at) < WINDOW);
        if let Some((_, problem)) = bad {
            health.add(Level::Warn, Fault::BadImage(camera), format!("{image} sent a bad image: {problem}"));
        }
        let matched = format!(", though it has a publisher: check that it sends. If so, {DDS_FIX}");
        let advice = publisher_advice(watch.publishers[0], &matched);
        let [before, after] = watch.window;
        let (received, missed) = (after.received - before.received, after.missed.saturating_sub(before.missed));
        let out_of_order = after.out_of_order.saturating_sub(before.out_of_order);
        let too_many = |count: u64| count > 1 && count as f64 > TOLERATED_LOSS * (received + missed) as f64;
        let (fault, text) = match (watch.heard, self.sync.offset_ns(camera)) {
            (None, _) => (Fault::Silent(camera), format!("waiting for images on {image}{advice}")),
            (Some(heard), _) if !self.is_recent(heard, now) => {
                let silence_s = (now - heard).as_secs_f64();
                (Fault::Silent(camera), format!("{image} has been silent for {silence_s:.0} s{advice}"))
            }
            _ if bad.is_some() => return,
            (_, Some(offset_ns)) => {
                let (offset_s, side) =
                    (offset_ns.abs() as f64 / 1e9, if offset_ns > 0 { "ahead of" } else { "behind" });
                let fix = "check its clock and its delay, or raise camera_timeout_frames";
                (
                    Fault::Clock(camera),
                    format!("{image} is {offset_s:.3} s {side} the other cameras and is left out: {fix}"),
                )
            }
            _ if !self.sync.is_live(camera) => {
                (Fault::Silent(camera), format!("{image} is silent while other cameras go on{advice}"))
            }
            _ if too_many(out_of_order) => {
                let fix = "check that it has one publisher, whose stamps rise";
                (Fault::Clock(camera), format!("{image} sent {out_of_order} of {received} images out of order: {fix}"))
            }
            _ if too_many(missed) => {
                let sent = received + missed;
                let fix = if watch.publishers[0] == Publishers::Unknown { "they were not recorded" } else { DDS_FIX };
                (Fault::Loss(camera), format!("{missed} of the last {sent} images on {image} did not arrive: {fix}"))
            }
            _ => return,
        };
        health.add(Level::Warn, fault, text);
    }

    fn check_pairs(&self, now: Duration, health: &mut Health) {
        let latest = self.watch.latest.as_ref().filter(|(at, _)| self.is_recent(*at, now));
        let skew_of = |left: usize| self.watch.cameras[left].skew.filter(|skew| now.saturating_sub(skew.at) < WINDOW);
        for (index, &[camera, partner]) in self.inputs.as_chunks::<2>().0.iter().enumerate() {
            let names = |[a, b]: [usize; 2]| format!("{} and {}", self.topics(a).image, self.topics(b).image);
            if let Some(skew) = skew_of(camera) {
                let [skew_ms, threshold_ms] = [skew.ns, self.sync.threshold_ns()].map(|ns| ns as f64 / 1e6);
                let text = format!(
                    "the stamps of {} differ by {skew_ms:.1} ms, over the {threshold_ms:.1} ms of \
                     sync_matching_threshold_ms: trigger the cameras together, or raise it",
                    names(skew.cameras)
                );
                health.add(Level::Warn, Fault::Skew(camera), text);
            }
            let Some(status) = latest.and_then(|(_, estimate)| estimate.pairs.get(index)) else { continue };
            // A pair that fires apart from the others gets no landmarks, however much it sees.
            let is_left_out = status.condition == Condition::Blind
                && self.inputs.iter().filter_map(|&left| skew_of(left)).any(|skew| skew.cameras.contains(&camera));
            if let Some(problem) = view_problem(status.condition).filter(|_| !is_left_out) {
                health.add(Level::Warn, Fault::View(camera), format!("{} {problem}", names([camera, partner])));
            }
            let turn_deg = status.stereo_rotation.norm().to_degrees();
            if turn_deg > MAX_STEREO_TURN_DEG {
                let text = format!(
                    "{} have turned {turn_deg:.2} degrees against each other: calibrate them again",
                    names([camera, partner])
                );
                health.add(Level::Warn, Fault::Turned(camera), text);
            }
        }
    }

    fn check_output(&self, now: Duration, health: &mut Health) {
        if self.watch.last_skip.is_some_and(|at| now.saturating_sub(at) < WINDOW) {
            let text = format!(
                "frame sets come faster than they are tracked, and {} were skipped: lower the frame rate, the image \
                 size or max_features",
                self.watch.skipped_sets
            );
            health.add(Level::Warn, Fault::Overload, text);
        }
        let is_live = |pair: &[usize; 2]| pair.iter().all(|&camera| health.cameras[camera] == "live");
        let live_pair = self.inputs.as_chunks().0.iter().any(is_live);
        let current = self.watch.latest.as_ref().filter(|(at, _)| live_pair && self.is_recent(*at, now));
        let stalled = if self.watch.latest.is_some() { State::Lost } else { State::Waiting };
        health.state = current.map_or(stalled, |(_, estimate)| estimate.state);
        let overdue = now >= self.start_by.unwrap_or_default().max(WINDOW) || stalled == State::Lost;
        let level = if overdue { Level::Error } else { Level::Warn };
        let (level, fault, text) = match (current.is_some(), health.state) {
            (false, _) if !live_pair => (level, Fault::NoPair, "no stereo pair is live"),
            (false, _) => (level, Fault::NoPair, "images arrive, but no frame set with a whole stereo pair does"),
            (_, State::Tracking) => return,
            (_, state @ State::Degraded) => {
                (Level::Warn, Fault::State(state), "the pose rests on few landmarks, or not on every pair")
            }
            (_, state @ State::Coasting) => {
                (Level::Warn, Fault::State(state), "tracking is lost, and the pose is predicted")
            }
            (_, state @ State::Waiting) => (Level::Warn, Fault::State(state), "no pair sees enough to start tracking"),
            (_, state) => (Level::Error, Fault::State(state), "tracking is lost, and resumes when a pair sees enough"),
        };
        health.add(level, fault, text.into());
    }
}

/// What to add to the news that nothing arrives on a topic.
fn publisher_advice(publishers: Publishers, if_matched: &str) -> &str {
    match publishers {
        Publishers::Unknown => "",
        Publishers::None => ", which has no publisher: check the driver and the remapping",
        Publishers::Unreliable => ", whose publisher's reliability is best effort: set image_qos: SENSOR_DATA",
        Publishers::Matched => if_matched,
    }
}

/// What follows the names of a pair in this condition.
fn view_problem(condition: Condition) -> Option<&'static str> {
    Some(match condition {
        Condition::Healthy | Condition::Absent => return None,
        Condition::Blind => "see too little texture: check the light, the exposure and the lens caps",
        Condition::Frozen => "are frozen, repeating the same pixels, and are left out: restart their driver",
        Condition::Swapped => "look swapped: exchange the two image topics, or their calibrations",
        Condition::Misaligned => "do not line up as their calibration says: check rectified_images, or calibrate again",
        Condition::Disagrees => {
            "see a moving object or a pattern fixed to the camera: turn off any projector, or mask the robot's body"
        }
    })
}
