//! When a camera counts as silent. That goes by its own rate, which may be anything.

use std::time::Duration;

use crate::pipeline::Pipeline;
use crate::pipeline::sync::MAX_GAP;

/// A camera is silent after this long without an image, or after `SILENCE_FRAMES` frames if that is longer.
pub(in crate::pipeline) const SILENCE: Duration = Duration::from_secs(1);
const SILENCE_FRAMES: u32 = 4;
/// One image shows no rate, and the next may take this long.
const FIRST_SILENCE: Duration = Duration::from_secs(5);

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
    pub(in crate::pipeline) fn camera_state(&self, camera: usize) -> CameraState {
        match self.watch.cameras[camera].heard {
            _ if self.assembly.refusals.iter().any(|refusal| refusal.cameras.contains(&camera)) => CameraState::Refused,
            None => CameraState::Waiting,
            _ if !self.delivers(camera) => CameraState::Silent,
            _ if !self.sync.is_live(camera) => CameraState::Dead,
            _ if !self.inputs.contains(&camera) => CameraState::Waiting,
            _ => CameraState::Live,
        }
    }

    /// How long a camera may go without an image. A bag that is played slowly takes longer than its stamps say.
    pub(super) fn patience(&self, camera: usize) -> Duration {
        let by_stamps = self.sync.usual_step_ns(camera).map(|step_ns| Duration::from_nanos(step_ns as u64));
        let interval = by_stamps.max(self.watch.cameras[camera].arrival_interval());
        interval.map_or(FIRST_SILENCE, |interval| SILENCE.max(interval.min(MAX_GAP) * SILENCE_FRAMES))
    }

    /// How long the cameras may all go without an image.
    pub(in crate::pipeline) fn rig_patience(&self) -> Duration {
        self.heard_cameras().map(|(camera, _)| self.patience(camera)).min().unwrap_or(SILENCE)
    }

    /// Those that have sent an image, each with the time of its last one.
    pub(super) fn heard_cameras(&self) -> impl Iterator<Item = (usize, Duration)> {
        self.watch.cameras.iter().enumerate().filter_map(|(camera, watch)| Some((camera, watch.heard?)))
    }

    pub(super) fn delivers(&self, camera: usize) -> bool {
        self.watch.cameras[camera].heard.is_some_and(|heard| self.now - heard < self.patience(camera))
    }

    /// For how long no image has come, if every camera is silent by now.
    pub(in crate::pipeline) fn silence_of_all(&self) -> Option<Duration> {
        let last_heard = self.heard_cameras().map(|(_, heard)| heard).max()?;
        self.heard_cameras().all(|(camera, _)| !self.delivers(camera)).then(|| self.now - last_heard)
    }

    /// Whether some camera is not even half way to silent at this time. Cameras that stop together fall silent one by
    /// one, and this is false before the first does.
    pub(super) fn is_any_heard_after(&self, at: Duration) -> bool {
        self.heard_cameras().any(|(camera, heard)| at < heard + self.patience(camera) / 2)
    }
}
