//! The estimator's side of a keyframe, stage by stage, from its draft to the window.

use tracing::debug;

use super::{Alignment, DepthImages, Draft, LastKeyframe, StereoVerdict};
use crate::estimator::noise::MatchNoise;
use crate::estimator::window::{Keyframe, KeyframeState};
use crate::estimator::{Estimator, PoseSolution};
use crate::frontend::work::Batch;
use crate::frontend::{PairSet, Side};

/// One sigma of the acceleration, in m/s² and rad/s², by which a twist differs from the mean over the last step.
const ACCELERATION: f64 = 5.0;
/// One sigma of a twist before the first step, in m/s and rad/s.
const UNKNOWN_TWIST: f64 = 10.0;

impl Estimator {
    /// Fills the batches of `pairs`, which hold corners, with captures and with queries for the right images.
    /// Depth images are read at once. The first keyframe of new landmarks has no solution.
    pub fn draft_keyframe(
        &mut self,
        pairs: PairSet,
        solution: Option<&mut PoseSolution>,
        depths: &DepthImages,
        batches: &mut [Batch],
    ) -> Draft {
        let observations = solution.zip(self.last_keyframe.as_ref()).map_or(&[][..], |(solution, last)| {
            solution.retire_fixed_patterns(&mut self.model.landmarks, last.time_ns());
            &solution.observations
        });
        Draft::new(&mut self.model, pairs, observations, depths, batches)
    }

    /// Takes the draft's probes of the exposure times out of the batches. It comes before all other use of their matches.
    pub fn learn_exposure_times(&mut self, draft: &Draft, batches: &mut [Batch]) {
        for (pair, (exposure_time, batch)) in self.model.exposure_times.iter_mut().zip(batches).enumerate() {
            exposure_time.learn(batch, &draft.pairs[pair].probes);
        }
    }

    /// Takes one pair's matches in its right image into the draft.
    pub fn accept_stereo(&mut self, draft: &mut Draft, pair: usize, batch: &Batch) -> StereoVerdict {
        draft.accept_stereo(&mut self.model, pair, batch)
    }

    /// The same, after correcting a right camera that has been knocked.
    pub fn follow_knock(&mut self, draft: &mut Draft, pair: usize, batch: &Batch) -> StereoVerdict {
        draft.follow_knock(&mut self.model, pair, batch);
        self.accept_stereo(draft, pair, batch)
    }

    /// Starts to search for the right camera of a mismatched pair, unless the calibration is held.
    pub fn start_alignment(&self, draft: &Draft, pair: usize) -> Option<Alignment> {
        (!self.model.holds_calibration).then(|| draft.start_alignment(&self.model, pair))
    }

    /// Takes the batch's answers into that search, and writes its next queries. False once there are no more.
    pub fn advance_alignment(&self, alignment: &mut Alignment, pair: usize, batch: &mut Batch) -> bool {
        alignment.advance(&self.model.cameras.view(pair, Side::Right, &self.model.world_from_base), batch)
    }

    /// If the search has found the camera, corrects it and writes the pair's queries again.
    pub fn realign(&mut self, draft: &mut Draft, pair: usize, alignment: &Alignment, batch: &mut Batch) -> bool {
        draft.realign(&mut self.model, pair, alignment, batch)
    }

    /// Replaces a pair's queries by searches the other way, which find matches if its images are swapped.
    pub fn query_mirrored(&self, draft: &Draft, pair: usize, batch: &mut Batch) {
        draft.query_mirrored(&self.model, pair, batch);
    }

    /// Sends the keyframe to the window, unless it holds nothing. The window's last result must have been applied.
    pub fn commit_keyframe(&mut self, draft: Draft, solution: Option<&PoseSolution>) {
        let (model, pose_tracker, pairs) = (&mut self.model, &mut self.pose_tracker, draft.observing_pairs());
        if pairs.is_empty() {
            return;
        }
        let is_first = self.last_keyframe.is_none();
        if is_first {
            pose_tracker.start_from(model, pairs);
        }
        let observations = solution.map_or(&[][..], |solution| &solution.observations);
        let last = LastKeyframe::new(self.last_keyframe.take(), model, pairs, observations);
        self.is_calibration_young |= !model.restarts.is_empty();
        debug!("keyframe: {} observations, {} new landmarks", draft.observations.len(), draft.created.len());
        self.window.start(Keyframe {
            time_ns: model.time_ns,
            state: KeyframeState::new(model.world_from_base, *model.cameras.twist()),
            inertial: self.inertial.take(),
            twist_from_poses: model.twist_from_poses.unwrap_or(*model.cameras.twist()),
            twist_sigma: pose_tracker.last_step_s().map_or(UNKNOWN_TWIST, |step_s| ACCELERATION * step_s / 2.0),
            exposures: model.cameras.exposures().to_vec(),
            noise_floors_px: model.noise.iter().map(MatchNoise::floor_px).collect(),
            pairs,
            is_first,
            is_provisional: last.is_provisional(),
            restarts: std::mem::take(&mut model.restarts),
            retired: model.landmarks.take_retired(),
            disowned: model.landmarks.take_disowned(),
            created: draft.created,
            observations: draft.observations,
        });
        (self.last_keyframe, self.is_at_keyframe) = (Some(last), true);
    }
}
