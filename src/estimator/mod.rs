//! From matches to motion. It sees no pixel and no CUDA: it asks a front end where its landmarks are.
//!
//! [`tracking`] finds each frame's pose, [`keyframe`] adds landmarks, and [`window`] refines them in the background.
//! The first two work on the [`Model`]. `src/odometry/step.rs` has the order of the stages.

mod extrinsics;
mod keyframe;
mod landmark;
mod landmarks;
mod model;
mod noise;
mod projection;
mod robust;
mod stereo_correction;
mod tile;
mod tracking;
mod window;

use keyframe::{Draft, LastKeyframe};
pub use keyframe::{StereoVerdict, looks_swapped};
use model::Model;
use nalgebra::{Isometry3, Vector6};
use stereo_correction::StereoCorrection;
use tracing::{debug, trace_span};
use tracking::PoseTracker;
pub use tracking::{ObservedLandmark, PairTally, PoseSolution, Prediction};
use window::{Window, WindowThread};

use crate::frontend::work::{Batch, Corner, Layout, Shape};
use crate::frontend::{PairSet, Side};
use crate::{Rig, Settings};

/// The window's result is applied at the next keyframe, or before the first frame this long after its own.
const MAX_WINDOW_LAG_NS: i64 = 300_000_000;

pub struct Estimator {
    model: Model,
    pose_tracker: PoseTracker,
    /// `None` while there are no landmarks.
    last_keyframe: Option<LastKeyframe>,
    window: WindowThread,
}

impl Estimator {
    /// `known` gives what an earlier estimator has learnt about a pair's mount.
    pub fn new(rig: &Rig, settings: &Settings, known: impl Fn(usize) -> Option<StereoCorrection>) -> Self {
        let model = Model::new(rig, settings, known);
        let window = Window::new(settings.window_keyframes, model.stereo.clone(), model.landmarks.capacity());
        Self { model, pose_tracker: PoseTracker::default(), last_keyframe: None, window: WindowThread::new(window) }
    }

    /// Goes on with the landmark ids of the estimator that this one replaces.
    pub fn continue_ids_of(&mut self, earlier: &Self) {
        self.model.landmarks.continue_ids_of(&earlier.model.landmarks);
    }

    /// What a front end must allocate to serve this estimator.
    pub fn shape(&self) -> Shape {
        let Model { extrinsics, landmarks, .. } = &self.model;
        let layout =
            |pair, side| Layout::new(extrinsics.camera(pair, side).width, extrinsics.camera(pair, side).height);
        Shape {
            pairs: (0..extrinsics.pairs())
                .map(|pair| [Side::Left, Side::Right].map(|side| layout(pair, side)))
                .collect(),
            bank_slots: landmarks.bank_slots(),
            batch_size: keyframe::TRIES_PER_LANDMARK * landmarks.budget(),
        }
    }

    /// The last measured pose.
    pub fn world_from_base(&self) -> &Isometry3<f64> {
        &self.model.world_from_base
    }

    pub fn stereo_correction(&self, pair: usize) -> StereoCorrection {
        self.model.stereo[pair]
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
        if let Some(result) = self.window.collect() {
            self.model.stereo = result.stereo;
        }
        self.model.landmarks.clear();
        self.model.world_from_base = Isometry3::identity();
        self.pose_tracker.forget_last_pose();
        self.last_keyframe = None;
    }

    /// Starts a frame set. `earlier_s` says how long before the set's stamp each image was taken.
    pub fn advance(&mut self, interval_ns: i64, twist: &Vector6<f64>, earlier_s: impl Fn(usize, Side) -> f64) {
        self.model.time_ns += interval_ns;
        self.model.extrinsics.set_delays(twist, earlier_s);
        self.pose_tracker.advance(self.model.time_ns);
    }

    /// Fills the batches of `pairs` with a query for each tracked landmark, as it should look from `guess`.
    pub fn predict(&mut self, pairs: PairSet, guess: &Isometry3<f64>, batches: &mut [Batch]) -> Prediction {
        self.pose_tracker.predict(&self.model, pairs, guess, batches)
    }

    /// The last pose, and then `rings` rings of poses rotated ever further from it.
    pub fn guesses_around_last_pose(&self, rings: i32) -> Vec<Isometry3<f64>> {
        tracking::guesses_around(self.model.extrinsics.camera(0, Side::Left), &self.model.world_from_base, rings)
    }

    /// The pose that the matches to a prediction's queries agree on, if any.
    pub fn solve(&mut self, prediction: Prediction, batches: &[Batch]) -> Option<PoseSolution> {
        self.pose_tracker.solve(&self.model, prediction, batches)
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
        self.last_keyframe.as_ref().is_none_or(|last| last.is_outdated(&self.model, &solution.observations))
    }

    /// Whether the part of a left image that is in use has enough corners to be worth a keyframe.
    pub fn has_texture(&self, pair: usize, corners: &[Corner]) -> bool {
        keyframe::has_texture(&self.model, pair, corners)
    }

    /// Fills the batches of `pairs`, which hold corners, with captures and with queries for the right images.
    /// The first keyframe of new landmarks has no solution.
    pub fn draft_keyframe(
        &mut self,
        pairs: PairSet,
        solution: Option<&mut PoseSolution>,
        batches: &mut [Batch],
    ) -> Draft {
        let observations = solution.map_or(&[][..], |solution| {
            solution.retire_fixed_patterns(&mut self.model.landmarks);
            &solution.observations
        });
        Draft::new(&mut self.model, pairs, observations, batches)
    }

    /// Takes one pair's matches in its right image into the draft.
    pub fn accept_stereo(&mut self, draft: &mut Draft, pair: usize, batch: &Batch) -> StereoVerdict {
        draft.accept_stereo(&mut self.model, pair, batch)
    }

    /// Replaces a pair's queries by searches the other way, which find matches if its images are swapped.
    pub fn query_mirrored(&self, draft: &Draft, pair: usize, batch: &mut Batch) {
        draft.query_mirrored(&self.model, pair, batch);
    }

    /// Sends the keyframe to the window, unless it holds nothing. The window's last result must have been applied.
    pub fn commit_keyframe(&mut self, draft: Draft) {
        let is_first = !self.has_landmarks();
        let Some(keyframe) = draft.into_keyframe(&mut self.model, is_first) else { return };
        debug!(
            "keyframe: {} observations, {} new landmarks, {} retired, noise floor {:.3} px",
            keyframe.observations.len(),
            keyframe.created.len(),
            keyframe.retired.len(),
            keyframe.noise_floor_px
        );
        self.window.start(keyframe);
        self.last_keyframe = Some(LastKeyframe::new(&self.model));
    }

    /// Whether the window's result must be applied before a frame `interval_ns` from now.
    pub fn window_result_is_due(&self, interval_ns: i64) -> bool {
        let lag_ns = |last: &LastKeyframe| self.model.time_ns + interval_ns - last.time_ns;
        self.last_keyframe.as_ref().is_some_and(|last| lag_ns(last) >= MAX_WINDOW_LAG_NS)
    }

    /// How long the window's results have been waited for, in all.
    #[cfg(feature = "cli")]
    pub fn window_wait(&self) -> std::time::Duration {
        self.window.waited
    }

    /// Applies the window's result, waiting for it if need be, and solves this frame's pose again if it has one.
    /// Returns how that moved the pose.
    pub fn apply_window_result(&mut self, solution: Option<&mut PoseSolution>) -> Option<Isometry3<f64>> {
        let result = self.window.collect()?;
        let _span = trace_span!("apply_window").entered();
        self.model.landmarks.refine(&result.points);
        self.model.stereo = result.stereo;
        let correction = solution.and_then(|solution| self.pose_tracker.refit(&mut self.model, solution));
        debug!(
            "window: {} landmarks refined, the pose moved by {:.3} mm and {:.4} degrees",
            result.points.len(),
            1e3 * correction.unwrap_or_default().translation.vector.norm(),
            correction.unwrap_or_default().rotation.angle().to_degrees()
        );
        correction
    }
}
