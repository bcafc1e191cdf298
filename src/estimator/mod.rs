//! From matches to motion. It sees no grey value and no CUDA: it asks a front end where its landmarks are.
//!
//! [`tracking`] finds each frame's pose, [`keyframe`] adds landmarks, and [`window`] refines them in the background.
//! The first two work on the [`Model`]. `src/odometry/step.rs` has the order of the stages.

mod blur;
mod body_mask;
mod calibration;
mod cameras;
mod depth;
mod exposure_time;
mod keyframe;
mod landmark;
mod landmarks;
mod mask;
mod model;
mod noise;
mod projection;
mod robust;
mod tile;
mod tracking;
mod view;
mod window;

use body_mask::BodyMask;
use calibration::Correction;
pub use calibration::{CalibrationVerdict, MOUNT_ROTATION_RAD, MOUNT_TRANSLATION_M};
pub use cameras::DepthSource;
use cameras::camera_index;
use keyframe::LastKeyframe;
pub use keyframe::{
    DepthImages, DepthVerdict, Draft, Feature, FeatureView, LeftObservation, Sight, StereoVerdict, looks_swapped,
};
use model::Model;
use nalgebra::{Isometry3, Vector3, Vector6};
use tracing::{debug, trace_span};
use tracking::PoseTracker;
pub use tracking::{Flow, ObservedLandmark, PairTally, PoseSolution, Prediction, Step};
use window::{Window, WindowThread};

use crate::frontend::work::{Batch, Corner, Layout, Shape};
use crate::frontend::{PairSet, Side};
use crate::imu::InertialFrame;
use crate::{Camera, Rig, Settings};

/// The window's result is applied at the next keyframe. One that may move the calibration far is worth waiting for,
/// before the first frame this long after its own.
const URGENT_WINDOW_LAG_NS: i64 = 300_000_000;

pub struct Estimator {
    model: Model,
    pose_tracker: PoseTracker,
    /// `None` while there are no landmarks.
    last_keyframe: Option<LastKeyframe>,
    window: WindowThread,
    /// As of the window's last result.
    is_calibration_young: bool,
    /// The IMU at the latest frame set, with its readings since the last keyframe.
    inertial: Option<InertialFrame>,
    /// Whether that frame set became a keyframe.
    is_at_keyframe: bool,
}

impl Estimator {
    pub fn new(rig: &Rig, settings: &Settings) -> Self {
        let model = Model::new(rig, settings);
        let (cameras, slots) = (model.cameras.given(), model.landmarks.capacity());
        let window = Window::new(settings, model.cameras.source, cameras, slots);
        let window = WindowThread::new(window, settings.threads);
        Self {
            model,
            pose_tracker: PoseTracker::default(),
            last_keyframe: None,
            window,
            is_calibration_young: true,
            inertial: None,
            is_at_keyframe: false,
        }
    }

    /// Starts a pair's calibration from what the estimator that this one replaces has learnt of the same cameras.
    pub fn inherit_calibration(&mut self, pair: usize, earlier: &Self, earlier_pair: usize) {
        let corrections = [Side::Left, Side::Right].map(|side| *earlier.model.cameras.correction(earlier_pair, side));
        self.model.restart_pair(pair, corrections, true);
        self.model.depth_noise[pair] = earlier.model.depth_noise[earlier_pair];
        self.model.exposure_times[pair] = earlier.model.exposure_times[earlier_pair].clone();
    }

    /// Gives a pair other cameras of the same size. The window's last result must have been applied.
    pub fn replace_pair(&mut self, pair: usize, cameras: [&Camera; 2]) {
        self.model.cameras.replace_pair(pair, cameras);
        self.model.landmarks.retire_pair(pair);
        self.model.noise[pair] = Default::default();
        self.model.usual_shifts[pair] = Default::default();
        self.model.depth_noise[pair] = Default::default();
        self.model.exposure_times[pair] = Default::default();
        self.model.body_masks[pair] = BodyMask::new(cameras[0]);
        self.model.restart_pair(pair, [Correction::default(); 2], true);
    }

    /// Says where a camera is in the frame sets that follow.
    pub fn set_mount(&mut self, pair: usize, side: Side, base_from_camera: Isometry3<f64>) {
        self.model.cameras.set_mount(pair, side, base_from_camera);
    }

    /// Goes on with the landmark ids of the estimator that this one replaces.
    pub fn continue_ids_of(&mut self, earlier: &Self) {
        self.model.landmarks.continue_ids_of(&earlier.model.landmarks);
    }

    /// What a front end must allocate to serve this estimator.
    pub fn shape(&self) -> Shape {
        let Model { cameras, landmarks, .. } = &self.model;
        let layout = |pair, side| match (cameras.source, side) {
            (DepthSource::DepthImage, Side::Right) => Layout::new(1, 1),
            _ => Layout::new(cameras.camera(pair, side).width, cameras.camera(pair, side).height),
        };
        let pixels = cameras.given().iter().map(|camera| camera.width * camera.height).max().unwrap_or(0);
        let pixel_bytes = if cameras.source == DepthSource::DepthImage { size_of::<f32>() } else { 1 };
        Shape {
            pairs: (0..cameras.pairs()).map(|pair| [Side::Left, Side::Right].map(|side| layout(pair, side))).collect(),
            bank_slots: landmarks.bank_slots(),
            batch_size: keyframe::TRIES_PER_LANDMARK * landmarks.budget() + exposure_time::MAX_PROBES,
            download_bytes: pixels * pixel_bytes,
        }
    }

    pub fn depth_source(&self) -> DepthSource {
        self.model.cameras.source
    }

    /// The last measured pose.
    pub fn world_from_base(&self) -> &Isometry3<f64> {
        &self.model.world_from_base
    }

    /// The pairs that the last known pose is from.
    pub fn last_pairs(&self) -> PairSet {
        self.pose_tracker.last_pairs()
    }

    /// A camera with what has been learnt about it.
    pub fn refined_camera(&self, pair: usize, side: Side) -> Camera {
        let cameras = &self.model.cameras;
        cameras.correction(pair, side).applied_to(cameras.camera(pair, side), cameras.source)
    }

    pub fn calibration_verdict(&self, pair: usize) -> CalibrationVerdict {
        self.model.verdicts[pair]
    }

    pub fn stereo_rotation(&self, pair: usize) -> Vector3<f64> {
        self.model.cameras.stereo_rotation(pair)
    }

    #[cfg(test)]
    pub fn exposure_time_s(&self, pair: usize) -> f64 {
        self.model.exposure_times[pair].seconds
    }

    #[cfg(test)]
    pub fn field_rms_px(&self, pair: usize) -> f64 {
        self.model.cameras.correction(pair, Side::Left).field_rms_px()
    }

    pub fn has_landmarks(&self) -> bool {
        self.last_keyframe.is_some()
    }

    /// The number of landmarks that a pair tracks.
    pub fn tracked_count(&self, pair: usize) -> usize {
        self.model.landmarks.tracked(pair).len()
    }

    /// Gives up all landmarks, and with them the world frame. What was learnt about the cameras stays.
    pub fn clear_landmarks(&mut self) {
        self.apply_window_result(None);
        self.model.landmarks.clear();
        self.model.depth_noise.iter_mut().for_each(|noise| noise.factor = 1.0);
        self.model.world_from_base = Isometry3::identity();
        self.pose_tracker.forget_poses();
        self.last_keyframe = None;
    }

    /// Starts a frame set. `earlier_s` says how long before the set's stamp each image was taken.
    /// Unless it `is_timed`, the interval is a guess.
    pub fn advance(
        &mut self,
        interval_ns: i64,
        is_timed: bool,
        twist: &Vector6<f64>,
        earlier_s: impl Fn(usize, Side) -> f64,
    ) {
        self.model.time_ns += interval_ns;
        (self.model.is_timed, self.model.twist, self.model.twist_from_poses) = (is_timed, None, None);
        self.model.cameras.expose(twist, earlier_s);
        self.model.masks.iter_mut().for_each(|mask| mask.expire(self.model.time_ns));
        self.pose_tracker.advance(self.model.time_ns);
    }

    /// Gives a camera a mask of this size. Returns a step, and what must be filled with the rows that are that far apart.
    pub fn renew_mask(&mut self, pair: usize, side: Side, size: [usize; 2]) -> (usize, &mut Vec<u8>) {
        let Model { masks, cameras, time_ns, .. } = &mut self.model;
        let mask = &mut masks[camera_index(pair, side)];
        (mask.renew(cameras.camera(pair, side), size, *time_ns), &mut mask.kept_rows)
    }

    pub fn forget_masks(&mut self) {
        self.model.masks.iter_mut().for_each(|mask| mask.kept_rows.clear());
    }

    /// Erases the corners of a left image that its mask covers.
    pub fn mask_corners(&self, pair: usize, corners: &mut [Corner]) {
        self.model.masks[camera_index(pair, Side::Left)].apply(self.model.cameras.camera(pair, Side::Left), corners);
    }

    /// Takes what the IMU says of the current frame set, before that may become a keyframe. `None` unless it is fused.
    pub fn add_imu(&mut self, mut frame: Option<InertialFrame>) {
        let earlier = self.inertial.take().and_then(|earlier| earlier.span);
        if let Some(frame) = frame.as_mut().filter(|_| !self.is_at_keyframe) {
            frame.span = window::joined(earlier, frame.span.as_ref());
        }
        (self.inertial, self.is_at_keyframe) = (frame, false);
    }

    /// Fills the batches of `pairs` with a query for each tracked landmark, as it should look from `guess`.
    pub fn predict(&mut self, pairs: PairSet, guess: &Isometry3<f64>, batches: &mut [Batch]) -> Prediction {
        self.pose_tracker.predict(&self.model, pairs, guess, batches)
    }

    /// The last pose, and then `rings` rings of poses rotated ever further from it.
    pub fn guesses_around_last_pose(&self, rings: i32) -> Vec<Isometry3<f64>> {
        tracking::guesses_around(self.model.cameras.camera(0, Side::Left), &self.model.world_from_base, rings)
    }

    /// How a pair's matches to a prediction's queries have moved.
    pub fn flow(&self, prediction: &Prediction, pair: usize, batch: &Batch) -> Flow {
        Flow::of(&self.model.landmarks, prediction, pair, batch)
    }

    /// The pose that the matches to a prediction's queries agree on, if any.
    pub fn solve(&mut self, prediction: Prediction, batches: &[Batch]) -> Option<PoseSolution> {
        self.pose_tracker.solve(&mut self.model, prediction, batches)
    }

    /// Takes a solution as the frame's pose, and learns from it which landmarks to keep.
    pub fn update_landmarks(&mut self, solution: &PoseSolution) {
        self.pose_tracker.accept(&mut self.model, solution);
    }

    /// The landmarks of the latest solution, as they lie from the latest pose.
    pub fn observed_landmarks(&self, solution: &PoseSolution) -> Vec<ObservedLandmark> {
        solution.observed_landmarks(&self.model)
    }

    /// Keeps a solution's memory for the next one.
    pub fn recycle(&mut self, solution: PoseSolution) {
        self.pose_tracker.recycle(solution);
    }

    pub fn keyframe_is_due(&self, solution: &PoseSolution) -> bool {
        self.last_keyframe.as_ref().is_none_or(|last| last.is_outdated(&self.model, solution))
    }

    /// Whether the part of a left image that is in use has enough corners to be worth a keyframe.
    pub fn has_texture(&self, pair: usize, corners: &[Corner]) -> bool {
        keyframe::has_texture(&self.model, pair, corners)
    }

    /// Moves the pose on by a predicted motion, for pairs that get their first landmarks between the frames of others.
    pub fn carry_pose(&mut self, pairs: PairSet, motion: &Isometry3<f64>) {
        pairs.iter().for_each(|pair| self.model.landmarks.retire_pair(pair));
        self.model.world_from_base *= motion;
    }

    /// Measures the next steps from that pose if `pairs` have got landmarks, and else goes back to the last known one.
    pub fn keep_carried_pose(&mut self, pairs: PairSet) -> bool {
        let has_landmarks = pairs.iter().any(|pair| self.tracked_count(pair) > 0);
        if has_landmarks {
            self.pose_tracker.start_from(&self.model, pairs);
        }
        self.model.world_from_base = self.pose_tracker.last_pose();
        has_landmarks
    }

    /// Whether the window's result must be applied before a frame `interval_ns` from now.
    pub fn window_result_is_due(&self, interval_ns: i64) -> bool {
        let lag_ns = |last: &LastKeyframe| self.model.time_ns + interval_ns - last.time_ns();
        self.is_calibration_young
            && self.last_keyframe.as_ref().is_some_and(|last| lag_ns(last) >= URGENT_WINDOW_LAG_NS)
    }

    /// How long the window's results have been waited for, in all.
    #[cfg(feature = "cli")]
    pub fn window_wait(&self) -> std::time::Duration {
        self.window.waited
    }

    /// Applies the window's result, waiting for it if need be, and solves the last pose again. `solution` is that
    /// pose's, if it is still in use. Returns how the pose has moved.
    pub fn apply_window_result(&mut self, solution: Option<&mut PoseSolution>) -> Option<Isometry3<f64>> {
        let result = self.window.collect()?;
        let _span = trace_span!("apply_window").entered();
        self.is_calibration_young = result.is_calibration_young;
        let Self { model, pose_tracker, .. } = self;
        model.landmarks.refine(&result.points);
        model.cameras.set_corrections(0, &result.corrections);
        let correction = pose_tracker.refit(model, &(result.world_from_keyframe * result.as_tracked.inverse()));
        if let Some(uncertainty) = result.uncertainty {
            let base_from_keyframe = model.world_from_base.inv_mul(&uncertainty.world_from_keyframe);
            pose_tracker.set_drift(&base_from_keyframe, &uncertainty.drift_covariance);
            model.sigmas = uncertainty.sigmas;
        }
        for (pair, misfit) in result.misfits.into_iter().enumerate() {
            let camera = |side| (model.cameras.camera(pair, side), model.cameras.correction(pair, side));
            model.verdicts[pair].review(
                misfit,
                model.cameras.source,
                [Side::Left, Side::Right].map(camera),
                &model.sigmas[pair],
            );
        }
        if let Some(solution) = solution {
            let views = model.cameras.left_views(&model.world_from_base);
            solution.observations.iter_mut().for_each(|observation| _ = observation.renew(model, &views));
        }
        debug!(
            "window: {} landmarks refined, the pose moved by {:.3} mm and {:.4} degrees",
            result.points.len(),
            1e3 * correction.translation.vector.norm(),
            correction.rotation.angle().to_degrees()
        );
        Some(correction)
    }
}
