//! What is wrong now, in words that name the cause and what to check.

use std::time::Duration;

use super::Pipeline;
use super::watch::Skew;
use crate::calibration::Topics;
use crate::messages::stamp_unit::other_unit;
use crate::rig::plausibility::{Doubt, doubt};
use crate::warning::{Code, Warning};
use crate::{Condition, Estimate, Severity, State};

/// A camera is silent after this long without an image, or after `SILENCE_FRAMES` frames if that is longer.
const SILENCE: Duration = Duration::from_secs(1);
const SILENCE_FRAMES: u32 = 4;
/// Shares of images are measured over this long, and a passing fault is shown for this long.
const WINDOW: Duration = Duration::from_secs(2);
/// The share of a camera's images that may be lost or dropped without a warning.
const TOLERATED_LOSS: f64 = 0.05;
pub(super) const DDS_FIX: &str = "large images need a larger DDS buffer, so start their publisher with \
                                  FASTRTPS_DEFAULT_PROFILES_FILE set to rigodom's config/fastdds.xml";

/// What one camera is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CameraState {
    Live,
    /// For its first image, its calibration or its partner's.
    Waiting,
    Silent,
    /// Behind the others.
    Dead,
    Refused,
}

impl Pipeline {
    /// Brings the findings up to date.
    pub(crate) fn check(&mut self) {
        self.read_counts();
        self.gather_warnings();
        let mut conditions = self.check_calibration();
        for camera in 0..self.watch.cameras.len() {
            let checked = [self.check_images(camera), self.check_stamp_unit(camera), self.check_delivery(camera)];
            conditions.extend(checked.into_iter().flatten());
        }
        for (index, &pair) in self.inputs.as_chunks().0.iter().enumerate() {
            conditions.extend([self.check_skew(pair), self.check_view(index, pair)].into_iter().flatten());
        }
        conditions.extend(self.check_corrections());
        conditions.extend([self.check_load(), self.check_output()].into_iter().flatten());

        // Inputs that are still on their way at the start are not worth a line in the log.
        let is_starting = !self.is_overdue() && self.state() == State::Waiting;
        self.findings.update(conditions, self.now, |code| !(is_starting && is_a_wait(code)));
    }

    /// Sums up, at the end of a recording, the images of the rig that arrived and were not used.
    pub(crate) fn check_unused_images(&mut self) {
        for &camera in &self.inputs {
            let (counts, (_, Some(between))) = (self.sync.counts(camera), self.watch.cameras[camera].dropped) else {
                continue;
            };
            let drops = counts.drops().into_iter().filter(|&(_, count)| count > 0);
            let drops: Vec<_> = drops.map(|(cause, count)| format!("{count} {}", cause.replace('_', " "))).collect();
            let image = &self.topics(camera).image;
            let message = format!("{image} has unused images among its {}: {}", counts.received, drops.join(", "));
            self.findings.add_between(Warning::new(Code::UnusedImages, message).of_cameras([camera]), between);
        }
    }

    fn read_counts(&mut self) {
        let ends_window = self.now >= self.watch.window_end + WINDOW;
        if ends_window {
            self.watch.window_end = self.now;
        }
        for (camera, watch) in self.watch.cameras.iter_mut().enumerate() {
            let (counts, (dropped_before, between)) = (self.sync.counts(camera), watch.dropped);
            if ends_window {
                watch.window = [watch.window[1], *counts];
            }
            // The count falls when the timeline follows images that were taken for out of order.
            let between = match counts.dropped() {
                0 => None,
                dropped if dropped > dropped_before => Some([between.map_or(self.now, |[first, _]| first), self.now]),
                _ => between,
            };
            watch.dropped = (counts.dropped(), between);
        }
    }

    /// Takes what the synchroniser and the device have had to say.
    pub(super) fn gather_warnings(&mut self) {
        self.tracker.warnings.try_iter().for_each(|warning| self.findings.add_lasting(warning, self.now));
        self.sync.warnings.drain(..).for_each(|warning| self.findings.add_event(warning, self.now));
    }

    pub(super) fn on_estimate(&mut self, estimate: &Estimate) {
        let previous = self.watch.latest.replace((self.now, estimate.clone()));
        let gap_ms = previous.map_or(0.0, |(_, previous)| (estimate.stamp_ns - previous.stamp_ns) as f64 / 1e6);
        let threshold_ms = self.params.image_jitter_threshold_ms;
        if gap_ms > threshold_ms {
            let message = format!("{gap_ms:.1} ms between frame sets, over image_jitter_threshold_ms ({threshold_ms})");
            self.findings.add_event(Warning::new(Code::FrameGap, message), self.now);
        }
    }

    /// That of the latest estimate, while estimates keep coming.
    pub(super) fn state(&self) -> State {
        let stalled = if self.watch.latest.is_some() { State::Lost } else { State::Waiting };
        self.recent_estimate().filter(|_| self.has_live_pair()).map_or(stalled, |estimate| estimate.state)
    }

    pub(super) fn camera_state(&self, camera: usize) -> CameraState {
        match self.watch.cameras[camera].heard {
            _ if self.assembly.refusals.iter().any(|refusal| refusal.cameras.contains(&camera)) => CameraState::Refused,
            None => CameraState::Waiting,
            Some(heard) if !self.is_recent(heard) => CameraState::Silent,
            _ if !self.sync.is_live(camera) => CameraState::Dead,
            _ if !self.inputs.contains(&camera) => CameraState::Waiting,
            _ => CameraState::Live,
        }
    }

    fn has_live_pair(&self) -> bool {
        let is_live = |pair: &[usize; 2]| pair.iter().all(|&camera| self.camera_state(camera) == CameraState::Live);
        self.inputs.as_chunks().0.iter().any(is_live)
    }

    fn recent_estimate(&self) -> Option<&Estimate> {
        self.watch.latest.as_ref().filter(|(at, _)| self.is_recent(*at)).map(|(_, estimate)| estimate)
    }

    pub(super) fn is_recent(&self, at: Duration) -> bool {
        let interval = Duration::from_nanos(self.sync.interval_ns().unwrap_or(0) as u64);
        self.now - at < SILENCE.max(interval * SILENCE_FRAMES)
    }

    fn is_in_window(&self, at: Duration) -> bool {
        self.now - at < WINDOW
    }

    fn is_overdue(&self) -> bool {
        self.now >= self.start_by.unwrap_or_default().max(WINDOW)
    }

    pub(super) fn names(&self, [first, second]: [usize; 2]) -> String {
        format!("{} and {}", self.topics(first).image, self.topics(second).image)
    }

    fn check_calibration(&self) -> Vec<Warning> {
        let missing = self.assembly.missing.iter().map(|missing| {
            let advice = self.watch.cameras[missing.camera].advice.as_ref();
            let advice = advice.filter(|_| missing.code == Code::MissingCameraInfo).map_or("", |it| &it.on_camera_info);
            Warning::new(missing.code, format!("waiting for {}{advice}", missing.what)).of_cameras([missing.camera])
        });
        // Until the rig is in use, the next message may yet end a note.
        let doubts = self.assembly.doubts.iter().filter(|it| it.severity > Severity::Note || !self.inputs.is_empty());
        missing.chain(self.assembly.refusals.iter().chain(doubts).cloned()).collect()
    }

    /// What was wrong with it.
    fn recent_bad_image(&self, camera: usize) -> Option<&str> {
        let (at, problem) = self.watch.cameras[camera].bad.as_ref()?;
        self.is_in_window(*at).then_some(problem)
    }

    fn check_images(&self, camera: usize) -> Option<Warning> {
        let problem = self.recent_bad_image(camera)?;
        let message = format!("{} sent a bad image: {problem}", self.topics(camera).image);
        Some(Warning::new(Code::BadImage, message).of_cameras([camera]))
    }

    fn check_delivery(&self, camera: usize) -> Option<Warning> {
        let (watch, Topics { image, .. }) = (&self.watch.cameras[camera], self.topics(camera));
        let advice = watch.advice.as_ref().map_or("", |advice| &advice.on_images);
        let [before, after] = watch.window;
        let (received, missed) = (after.received - before.received, after.missed.saturating_sub(before.missed));
        let out_of_order = after.out_of_order.saturating_sub(before.out_of_order);
        let too_many = |count: u64| count > 1 && count as f64 > TOLERATED_LOSS * (received + missed) as f64;
        let (code, message) = match (watch.heard, self.sync.offset_ns(camera)) {
            (None, _) => (Code::NoImages, format!("waiting for images on {image}{advice}")),
            (Some(heard), _) if !self.is_recent(heard) => {
                let silence_s = (self.now - heard).as_secs_f64();
                (Code::CameraSilent, format!("{image} has been silent for {silence_s:.0} s{advice}"))
            }
            // Bad images explain all of the rest.
            _ if self.recent_bad_image(camera).is_some() => return None,
            (_, Some(offset_ns)) => {
                let (offset_s, side) =
                    (offset_ns.abs() as f64 / 1e9, if offset_ns > 0 { "ahead of" } else { "behind" });
                let fix = "check its clock and its delay, or raise image_buffer_size";
                (
                    Code::ClockOffset,
                    format!("{image} is {offset_s:.3} s {side} the other cameras and is left out: {fix}"),
                )
            }
            _ if !self.sync.is_live(camera) => {
                (Code::CameraSilent, format!("{image} is silent while other cameras go on{advice}"))
            }
            _ if too_many(out_of_order) => {
                let fix = "check that it has one publisher, whose stamps rise";
                (Code::OutOfOrder, format!("{image} sent {out_of_order} of {received} images out of order: {fix}"))
            }
            _ if too_many(missed) => {
                let sent = received + missed;
                let fix = if watch.advice.is_some() { DDS_FIX } else { "they were not recorded, or not passed on" };
                (Code::ImagesLost, format!("{missed} of the last {sent} images on {image} did not arrive: {fix}"))
            }
            _ => return None,
        };
        Some(Warning::new(code, message).of_cameras([camera]))
    }

    fn check_stamp_unit(&self, camera: usize) -> Option<Warning> {
        let step_ns = self.sync.longest_step_ns(camera)?;
        let unit = other_unit(step_ns as f64, 1e-9)?;
        let message = format!(
            "the stamps of {} are at most {step_ns} ns apart, so they seem to count {unit}: convert them to nanoseconds",
            self.topics(camera).image
        );
        Some(Warning::new(Code::StampUnit, message).of_cameras([camera]))
    }

    fn check_skew(&self, [left, _]: [usize; 2]) -> Option<Warning> {
        let Skew { cameras, ns, .. } = self.watch.cameras[left].skew.filter(|skew| self.is_in_window(skew.at))?;
        Some(stamp_skew(cameras, &self.names(cameras), ns as f64 / 1e6, self.sync.threshold_ns() as f64 / 1e6))
    }

    fn check_view(&self, index: usize, pair: [usize; 2]) -> Option<Warning> {
        let condition = self.recent_estimate()?.pairs.get(index)?.condition;
        if condition == Condition::Implausible
            && let Some(doubt) = doubt(self.odometry()?.rig(), index)
        {
            return Some(implausible_calibration(pair, &doubt));
        }
        pair_condition(pair, &self.names(pair), condition)
    }

    fn check_load(&self) -> Option<Warning> {
        self.watch.last_skip.filter(|&at| self.is_in_window(at))?;
        let message = format!(
            "frame sets come faster than they are tracked, and {} were skipped: lower the frame rate, the image size \
             or max_features",
            self.watch.skipped_sets
        );
        Some(Warning::new(Code::Overload, message))
    }

    fn check_output(&self) -> Option<Warning> {
        let stalled = |code, message| {
            let is_early = !self.is_overdue() && self.watch.latest.is_none();
            Warning {
                severity: if is_early { Severity::Warning } else { Severity::Error },
                ..Warning::new(code, message)
            }
        };
        Some(match self.recent_estimate().map(|estimate| estimate.state) {
            _ if !self.has_live_pair() => stalled(Code::NoLivePair, "no stereo pair is live"),
            None => stalled(Code::NoFrameSets, "images arrive, but no frame set with a whole stereo pair does"),
            Some(State::Tracking) => return None,
            Some(State::Waiting) => Warning::new(Code::NotStarted, "no pair sees enough to start tracking"),
            Some(State::Degraded) => {
                Warning::new(Code::Degraded, "the pose rests on few landmarks, or not on every pair")
            }
            Some(State::Coasting) => Warning::new(Code::Coasting, "tracking is lost, and the pose is predicted"),
            Some(State::Lost) => Warning::new(Code::Lost, "tracking is lost, and resumes when a pair sees enough"),
        })
    }
}

/// Whether a healthy start passes through this.
fn is_a_wait(code: Code) -> bool {
    use Code::*;
    let is_missing = matches!(code, MissingCameraInfo | MissingImageSize | MissingMount | NoImages | CameraSilent);
    is_missing || matches!(code, NoLivePair | NoFrameSets | NotStarted)
}

/// For two cameras of these `names` that are stamped too far apart for one set.
pub(crate) fn stamp_skew(cameras: [usize; 2], names: &str, skew_ms: f64, threshold_ms: f64) -> Warning {
    let message = format!(
        "the stamps of {names} differ by {skew_ms:.1} ms, over the {threshold_ms:.1} ms of sync_matching_threshold_ms: \
         trigger the cameras together, or raise it"
    );
    Warning::new(Code::StampSkew, message).of_cameras(cameras)
}

pub(crate) fn implausible_calibration(cameras: [usize; 2], doubt: &Doubt) -> Warning {
    Warning::new(Code::ImplausibleCalibration, format!("a calibration can hardly be right: {doubt}"))
        .of_cameras(cameras)
}

/// For a pair of these `names`, unless its condition is no fault of its own.
pub(crate) fn pair_condition(cameras: [usize; 2], names: &str, condition: Condition) -> Option<Warning> {
    let (code, problem) = match condition {
        Condition::Healthy | Condition::Absent => return None,
        Condition::Blind => {
            (Code::TooLittleTexture, "see too little texture: check the light, the exposure and the lens caps")
        }
        Condition::Frozen => {
            (Code::FrozenImages, "are frozen, repeating the same pixels, and are left out: restart their driver")
        }
        Condition::Swapped => {
            (Code::SwappedImages, "look swapped: exchange the two image topics, or their calibrations")
        }
        Condition::Misaligned => (
            Code::MisalignedPair,
            "do not line up as their calibration says: check rectified_images, or calibrate again",
        ),
        Condition::RightFrozen => {
            (Code::FrozenImages, "give no distances, as the right camera is frozen on one picture: restart its driver")
        }
        Condition::NoDisparity => {
            (Code::NoDisparity, "show the same picture, with no disparity: check that each topic is its own camera's")
        }
        Condition::Unsynchronised => (
            Code::UnsynchronisedPair,
            "were not taken at the instants that their stamps say, as one lags the other: check their trigger and driver, and that neither is loose",
        ),
        Condition::Implausible => {
            (Code::ImplausibleCalibration, "have a calibration that can hardly be right: calibrate them again")
        }
        Condition::Unexplained => (
            Code::UnexplainedResiduals,
            "leave residuals that no noise explains: check rectified_images, the distortion model and readout_time_ms, \
             or calibrate again",
        ),
        Condition::Ambiguous => {
            (Code::RepeatedPattern, "see a repeating pattern, so distances may be wrong: bring other things into view")
        }
        Condition::Disagrees => (
            Code::DynamicScene,
            "see a moving object or a pattern fixed to the camera: turn off any projector, or mask the robot's body",
        ),
    };
    Some(Warning::new(code, format!("{names} {problem}")).of_cameras(cameras))
}
