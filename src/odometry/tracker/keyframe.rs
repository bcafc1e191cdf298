//! The stages that make a keyframe: corners, stereo matches or depths, and what is wrong with a pair that has none.

use nalgebra::Isometry3;
use tracing::trace_span;

use super::Tracker;
use crate::estimator::{
    DepthSource, DepthVerdict, Draft, LeftObservation, PoseSolution, Sight, StereoVerdict, looks_swapped,
};
use crate::frontend::{PairSet, Side};
use crate::odometry::health::{PairHealth, StereoReport, Texture};
use crate::{Condition, FrameSet, Result};

/// The pairs whose corners are in their batches, and whose right images are loaded. There is at least one.
pub struct Detected(PairSet);

impl Tracker {
    /// Starts new landmarks at this frame set if it shows anything. The old ones are kept through blindness, which may end.
    pub fn start_landmarks(&mut self, set: &FrameSet) -> Result<bool> {
        let Some(detected) = self.detect_texture(set)? else { return Ok(false) };
        self.clear_landmarks();
        self.add_keyframe(set, detected, None)?;
        Ok(self.estimator.has_landmarks())
    }

    /// Gives pairs new landmarks beside those of the others, a predicted `motion` from the last known pose.
    /// False if they got none.
    pub fn add_pairs(&mut self, set: &FrameSet, Detected(pairs): Detected, motion: &Isometry3<f64>) -> Result<bool> {
        self.estimator.carry_pose(pairs, motion);
        self.add_keyframe(set, Detected(pairs), None)?;
        Ok(self.estimator.keep_carried_pose(pairs))
    }

    /// Like [`detect_corners`](Self::detect_corners), if a pair has enough of them, and a source of depth, to start landmarks.
    pub fn detect_texture(&mut self, set: &FrameSet) -> Result<Option<Detected>> {
        if self.health.iter().all(PairHealth::lacks_depth) {
            return Ok(None);
        }
        let Some(Detected(pairs)) = self.detect_corners(set)? else { return Ok(None) };
        if pairs.iter().any(|pair| self.estimator.has_texture(pair, &self.batches[pair].corners)) {
            return Ok(Some(Detected(pairs)));
        }
        for health in pairs.select(&mut self.health) {
            (health.stereo, health.texture) = (StereoReport::Nothing, Texture::Poor);
        }
        Ok(None)
    }

    /// Loads the images and finds corners, for the pairs that have both images and are not frozen, if any.
    pub fn detect_corners(&mut self, set: &FrameSet) -> Result<Option<Detected>> {
        let complete = PairSet::from_fn(|pair| self.is_usable(set, pair));
        complete.iter().for_each(|pair| self.health[pair].was_tried = true);
        if complete.is_empty() {
            return Ok(None);
        }
        self.load_lefts(set)?;
        let rights = self.images(set, complete, Side::Right);
        trace_span!("detect").in_scope(|| self.frontend.detect(complete, &rights, &mut self.batches))?;
        complete.iter().for_each(|pair| self.estimator.mask_corners(pair, &mut self.batches[pair].corners));
        Ok(Some(Detected(complete)))
    }

    /// Looks for corners in the pairs that have just lost their landmarks, as the next keyframe may be far off.
    pub fn inspect_failed_pairs(&mut self, set: &FrameSet, solution: &PoseSolution) -> Result<()> {
        let failed = PairSet::from_fn(|pair| {
            self.is_usable(set, pair) && self.health[pair].texture.is_in_question(solution.tallies[pair].inliers)
        });
        if !failed.is_empty() {
            self.detect_corners(set)?;
        }
        for pair in failed.iter() {
            let has_corners = self.estimator.has_texture(pair, &self.batches[pair].corners);
            self.health[pair].texture = if has_corners { Texture::Undecided } else { Texture::Poor };
        }
        Ok(())
    }

    /// Makes the frame set a keyframe. The first one of new landmarks has no solution. If its depths refute the
    /// landmarks, those are given up instead, before the window bends the calibration to fit both.
    pub fn add_keyframe(
        &mut self,
        set: &FrameSet,
        Detected(pairs): Detected,
        mut solution: Option<&mut PoseSolution>,
    ) -> Result<()> {
        let _span = trace_span!("keyframe").entered();
        let mut downloaded = std::mem::take(&mut self.downloaded_depths);
        let depths = self.depths_on_host(set, pairs, &mut downloaded)?;
        let mut draft = self.estimator.draft_keyframe(pairs, solution.as_deref_mut(), &depths, &mut self.batches);
        self.downloaded_depths = downloaded;
        let is_stereo = self.estimator.depth_source() == DepthSource::RightCamera;
        self.frontend.align(pairs, if is_stereo { Side::Right } else { Side::Left }, &mut self.batches)?;
        self.estimator.learn_exposure_times(&draft, &mut self.batches);
        for pair in pairs.iter() {
            self.health[pair].stereo =
                if is_stereo { self.accept_stereo(&mut draft, pair)? } else { report_of(draft.depth_verdict(pair)) };
        }
        if solution.is_some() && self.has_wrong_scale() {
            self.health.iter_mut().for_each(|health| health.stereo = StereoReport::Nothing);
            self.clear_landmarks();
            return Ok(());
        }
        for pair in pairs.iter() {
            let inliers = solution.as_ref().map_or(0, |solution| solution.tallies[pair].inliers);
            if self.health[pair].stereo != StereoReport::Doubtful {
                self.health[pair].texture = Texture::of_keyframe(draft.landmarks_seen(pair), inliers);
            }
        }
        self.undescribed = draft.left_observations();
        self.estimator.commit_keyframe(draft, solution.as_deref());
        Ok(())
    }

    /// Whether depth has refuted the scale of the landmarks, and no other camera's bears it out.
    fn has_wrong_scale(&self) -> bool {
        let has = |report| self.health.iter().any(|health| health.stereo == report);
        has(StereoReport::OtherScale) && !has(StereoReport::Sound)
    }

    /// The features of a keyframe's observations, and their landmarks' ids.
    pub fn describe(&mut self, observations: &[LeftObservation]) -> Result<(Sight, Vec<u64>)> {
        let _span = trace_span!("describe").entered();
        let (mut sight, ids) = self.estimator.outline_features(observations, &mut self.batches);
        let pairs = PairSet::from_fn(|pair| self.batches.get(pair).is_some_and(|batch| !batch.footprints.is_empty()));
        self.frontend.describe(pairs, &mut self.batches)?;
        let described = pairs.select(&self.batches).flat_map(|batch| batch.descriptors.as_chunks().0);
        sight.features.iter_mut().zip(described).for_each(|(feature, descriptors)| feature.descriptors = *descriptors);
        Ok((sight, ids))
    }

    /// Takes a pair's matches in its right image into the draft, or else finds out what is wrong with them.
    fn accept_stereo(&mut self, draft: &mut Draft, pair: usize) -> Result<StereoReport> {
        let health = &mut self.health[pair];
        if health.right_repeats(&self.batches[pair]) {
            return Ok(StereoReport::Faulty(Condition::RightFrozen));
        }
        let mut verdict = self.estimator.accept_stereo(draft, pair, &self.batches[pair]);
        if verdict == StereoVerdict::Nudged {
            verdict = self.estimator.follow_knock(draft, pair, &self.batches[pair]);
        }
        if matches!(verdict, StereoVerdict::Matched | StereoVerdict::Shifted) {
            health.shifts.note(verdict == StereoVerdict::Shifted);
        }
        if matches!(verdict, StereoVerdict::Mismatched | StereoVerdict::Shifted) && health.stereo == StereoReport::Sound
        {
            return Ok(StereoReport::Doubtful);
        }
        if verdict == StereoVerdict::Shifted {
            verdict = self.estimator.follow_knock(draft, pair, &self.batches[pair]);
        }
        if matches!(verdict, StereoVerdict::Mismatched | StereoVerdict::Shifted) && self.realign(draft, pair)? {
            verdict = self.estimator.accept_stereo(draft, pair, &self.batches[pair]);
        }
        Ok(match verdict {
            StereoVerdict::Matched => StereoReport::Sound,
            StereoVerdict::TooLittleTexture => StereoReport::Nothing,
            StereoVerdict::NoDisparity => StereoReport::Faulty(Condition::NoDisparity),
            StereoVerdict::Mismatched | StereoVerdict::Shifted | StereoVerdict::Nudged => {
                self.estimator.query_mirrored(draft, pair, &mut self.batches[pair]);
                self.align_right(pair)?;
                let is_swapped = looks_swapped(&self.batches[pair]);
                StereoReport::Faulty(if is_swapped { Condition::Swapped } else { Condition::Misaligned })
            }
        })
    }

    /// Searches for a right camera that has rotated, and if it is found, matches the pair's corners again.
    fn realign(&mut self, draft: &mut Draft, pair: usize) -> Result<bool> {
        let Some(mut alignment) = self.estimator.start_alignment(draft, pair) else { return Ok(false) };
        while self.estimator.advance_alignment(&mut alignment, pair, &mut self.batches[pair]) {
            self.align_right(pair)?;
        }
        let is_found = self.estimator.realign(draft, pair, &alignment, &mut self.batches[pair]);
        if is_found {
            self.align_right(pair)?;
        }
        Ok(is_found)
    }

    fn align_right(&mut self, pair: usize) -> Result<()> {
        self.frontend.align(PairSet::only(pair), Side::Right, &mut self.batches)
    }
}

fn report_of(verdict: DepthVerdict) -> StereoReport {
    match verdict {
        DepthVerdict::Sound => StereoReport::Sound,
        DepthVerdict::Unread => StereoReport::Nothing,
        DepthVerdict::OtherScale => StereoReport::OtherScale,
        DepthVerdict::Holes => StereoReport::Faulty(Condition::NoDepth),
        DepthVerdict::WrongUnit => StereoReport::Faulty(Condition::WrongDepthUnit),
        DepthVerdict::Misaligned => StereoReport::Faulty(Condition::MisalignedDepth),
    }
}
