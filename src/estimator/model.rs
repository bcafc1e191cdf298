//! What the estimator believes now.

use nalgebra::{Isometry3, Vector6};

use super::body_mask::BodyMask;
use super::calibration::{CalibrationSigmas, CalibrationVerdict, Correction};
use super::cameras::{Cameras, camera_index};
use super::depth::DepthNoise;
use super::exposure_time::ExposureTime;
use super::keyframe::UsualShift;
use super::landmarks::Landmarks;
use super::mask::Mask;
use super::noise::MatchNoise;
use super::window::PairRestart;
use crate::frontend::Side;
use crate::frontend::work::MAX_PAIRS;
use crate::{Rig, Settings};

/// Landmarks per pair, by the number of pairs. More views need fewer each, and more landmarks gain little: much of the
/// error is shared by neighbours.
const BUDGETS: [usize; MAX_PAIRS] = [240, 120, 80, 80];

/// The cameras, the landmarks and the pose: all that lasts from frame to frame and that more than one stage needs.
pub struct Model {
    pub cameras: Cameras,
    pub holds_calibration: bool,
    /// One of each for each pair.
    pub sigmas: Vec<CalibrationSigmas>,
    pub verdicts: Vec<CalibrationVerdict>,
    pub noise: Vec<MatchNoise>,
    pub usual_shifts: Vec<UsualShift>,
    pub depth_noise: Vec<DepthNoise>,
    pub exposure_times: Vec<ExposureTime>,
    pub body_masks: Vec<BodyMask>,
    /// One for each camera.
    pub masks: Vec<Mask>,
    /// The window has yet to hear of them.
    pub restarts: Vec<PairRestart>,
    pub landmarks: Landmarks,
    /// The last measured pose.
    pub world_from_base: Isometry3<f64>,
    /// The base's at the current frame set's stamp, which blurs its images. `None` until it is measured.
    pub twist: Option<Vector6<f64>>,
    /// What the poses alone say of it, where the cameras have been given one that also fits their readout.
    pub twist_from_poses: Option<Vector6<f64>>,
    /// Of the current frame set, on a clock that only runs forward.
    pub time_ns: i64,
    /// False if that clock has just moved on by a guess, as the stamps have stepped.
    pub is_timed: bool,
}

impl Model {
    pub fn new(rig: &Rig, settings: &Settings) -> Self {
        let cameras = Cameras::new(rig);
        let pairs = cameras.pairs();
        let budget = if settings.max_features == 0 { BUDGETS[pairs - 1] } else { settings.max_features };
        let holds_calibration = !settings.online_calibration;
        let sigmas = |pair| CalibrationSigmas::at_start(cameras.source, cameras.pair(pair));
        Self {
            sigmas: (0..pairs).map(|pair| if holds_calibration { Default::default() } else { sigmas(pair) }).collect(),
            verdicts: vec![CalibrationVerdict::default(); pairs],
            body_masks: (0..pairs).map(|pair| BodyMask::new(cameras.camera(pair, Side::Left))).collect(),
            cameras,
            holds_calibration,
            noise: vec![MatchNoise::default(); pairs],
            usual_shifts: vec![UsualShift::default(); pairs],
            depth_noise: vec![DepthNoise::default(); pairs],
            masks: vec![Mask::default(); 2 * pairs],
            exposure_times: vec![ExposureTime::default(); pairs],
            restarts: Vec::new(),
            landmarks: Landmarks::new(pairs, budget),
            world_from_base: Isometry3::identity(),
            twist: None,
            twist_from_poses: None,
            time_ns: 0,
            is_timed: false,
        }
    }

    /// Calibrates a pair anew, from these corrections. The window's last result must have been applied.
    /// Unless it `has_new_cameras`, only the rotation of its right camera is in doubt.
    pub fn restart_pair(&mut self, pair: usize, corrections: [Correction; 2], has_new_cameras: bool) {
        self.cameras.set_corrections(camera_index(pair, Side::Left), &corrections);
        if has_new_cameras {
            self.verdicts[pair] = CalibrationVerdict::default();
        }
        if !self.holds_calibration {
            let at_start = CalibrationSigmas::at_start(self.cameras.source, self.cameras.pair(pair));
            let of_rotation = CalibrationSigmas { inverse_distance: at_start.inverse_distance, ..self.sigmas[pair] };
            self.sigmas[pair] = if has_new_cameras { at_start } else { of_rotation };
        }
        let earlier = self.restarts.iter().position(|restart| restart.pair == pair).map(|at| self.restarts.remove(at));
        let has_new_cameras = has_new_cameras || earlier.is_some_and(|earlier| earlier.has_new_cameras);
        let cameras = self.cameras.pair(pair).map(Clone::clone);
        self.restarts.push(PairRestart { pair, cameras, corrections, has_new_cameras });
    }
}
