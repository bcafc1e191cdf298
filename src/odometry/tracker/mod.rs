//! One rig's front end and estimator, and the stages of a step that need both.

mod keyframe;
mod masks_and_depths;
mod search;

use nalgebra::{Isometry3, Vector6};
use tracing::trace_span;

use super::clock::Interval;
use super::health::{self, Pace, PairHealth, Texture};
use super::{Condition, PairStatus, Track};
use crate::estimator::{
    DepthSource, Estimator, LeftObservation, ObservedLandmark, PairTally, PoseSolution, Prediction,
};
use crate::frontend::work::{Batch, MAX_PAIRS};
use crate::frontend::{FrontEnd, Images, PairSet, Side};
use crate::image::Frame;
use crate::rig::Pairing;
use crate::{FrameSet, Result, Rig};

/// How far around the last pose a failed search goes on without a twist, in reaches of the coarsest level.
const SEARCH_RINGS: i32 = 2;

pub struct Tracker {
    pub frontend: Box<dyn FrontEnd>,
    pub estimator: Estimator,
    /// For each pair, the indices that frame sets give its cameras. `None` once it has left the rig.
    cameras: Vec<Option<Pairing>>,
    /// For each pair, the stamp of the left image that the front end holds and has not yet searched.
    submitted: [Option<i64>; MAX_PAIRS],
    /// The pairs whose left images of the current frame set the front end has not loaded.
    unloaded: PairSet,
    /// The pairs for whose last frame set crops would have done.
    pub(super) trusts_crops: PairSet,
    /// For each pair, the memory of the front end's requests and answers.
    batches: Vec<Batch>,
    /// For each pair, the memory of a depth image that came from the GPU.
    downloaded_depths: [Vec<u8>; MAX_PAIRS],
    health: Vec<PairHealth>,
    /// Of the latest frame set, once that is finished.
    latest: Option<PoseSolution>,
    /// The left images' landmarks, if the current frame set has become a keyframe.
    pub undescribed: Vec<LeftObservation>,
    /// The pose of the last keyframe that was described, while its landmarks last.
    pub world_from_described: Option<Isometry3<f64>>,
}

impl Tracker {
    pub fn new(rig: &Rig, estimator: Estimator, frontend: Box<dyn FrontEnd>) -> Self {
        let pairs = rig.pairings().count();
        Self {
            frontend,
            estimator,
            cameras: rig.pairings().map(Some).collect(),
            submitted: [None; MAX_PAIRS],
            unloaded: PairSet::default(),
            trusts_crops: PairSet::default(),
            batches: vec![Batch::default(); pairs],
            downloaded_depths: Default::default(),
            health: (0..pairs).map(|pair| PairHealth::new(rig, pair)).collect(),
            latest: None,
            undescribed: Vec::new(),
            world_from_described: None,
        }
    }

    /// Keeps the pairs that `new` has unchanged, under its indices.
    pub fn renumber(&mut self, old: &Rig, new: &Rig) {
        let find = |index: usize| new.cameras().iter().position(|camera| *camera == old.cameras()[index]);
        for cameras in &mut self.cameras {
            *cameras = cameras.and_then(|Pairing { tracked, right }| {
                Some(Pairing {
                    tracked: find(tracked)?,
                    right: right.map_or(Some(None), |right| find(right).map(Some))?,
                })
            });
        }
    }

    /// Gives a pair cameras of the same sizes. Unless it `is_kept`, the window's last result must have been applied.
    pub fn change_pair(&mut self, rig: &Rig, pair: usize, is_kept: bool) {
        let cameras = rig.cameras_of(pair);
        if is_kept {
            for side in [Side::Left, Side::Right] {
                self.estimator.set_mount(pair, side, cameras[side as usize].base_from_camera);
            }
        } else {
            self.estimator.replace_pair(pair, cameras);
            self.health[pair] = PairHealth::new(rig, pair);
        }
    }

    /// The pair that has a camera, and its side.
    pub fn place_of(&self, camera: usize) -> Option<(usize, Side)> {
        let mut places = (0..self.cameras.len()).flat_map(|pair| [(pair, Side::Left), (pair, Side::Right)]);
        places.find(|&(pair, side)| self.camera_at(pair, side) == Some(camera))
    }

    fn camera_at(&self, pair: usize, side: Side) -> Option<usize> {
        (*self.cameras.get(pair)?)?.cameras().nth(side as usize)
    }

    /// The index of the pair that has these cameras.
    pub fn pair_of(&self, pair: Pairing) -> Option<usize> {
        self.cameras.iter().position(|cameras| *cameras == Some(pair))
    }

    /// Gives up the landmarks, the masks, the pairs' health, and any image that was submitted. What was learnt about the cameras stays.
    pub fn forget(&mut self) {
        self.clear_landmarks();
        self.estimator.forget_masks();
        self.estimator.add_imu(None);
        self.latest = None;
        self.submitted = [None; MAX_PAIRS];
        self.health.iter_mut().for_each(PairHealth::forget);
    }

    fn clear_landmarks(&mut self) {
        self.estimator.clear_landmarks();
        self.trusts_crops = PairSet::default();
        (self.undescribed, self.world_from_described) = (Vec::new(), None);
    }

    fn frame<'s, 'a>(&self, set: &'s FrameSet<'a>, pair: usize, side: Side) -> Option<&'s Frame<'a>> {
        set.frame(self.camera_at(pair, side)?)
    }

    fn images<'a>(&self, set: &FrameSet<'a>, pairs: PairSet, side: Side) -> Images<'a> {
        std::array::from_fn(|pair| {
            self.frame(set, pair, side).filter(|_| pairs.contains(pair)).map(|frame| frame.source)
        })
    }

    fn is_complete(&self, set: &FrameSet, pair: usize) -> bool {
        let cameras = self.cameras.get(pair).copied().flatten();
        cameras.is_some_and(|cameras| cameras.cameras().all(|camera| set.frame(camera).is_some()))
    }

    /// Whether a frame set has a pair that has yet to be looked at for landmarks, and can be.
    pub fn has_new_pair(&self, set: &FrameSet) -> bool {
        (0..self.health.len()).any(|pair| !self.health[pair].was_tried && self.is_usable(set, pair))
    }

    /// Whether a pair can be part of a keyframe. One waits for a depth image, unless those have stopped.
    fn is_usable(&self, set: &FrameSet, pair: usize) -> bool {
        self.is_complete(set, pair) && !self.health[pair].is_frozen && !self.health[pair].awaits_depth()
    }

    /// Starts a frame set: takes its masks, and tells the estimator when each image was taken.
    /// Returns the pairs that have a left image.
    pub fn begin(&mut self, set: &FrameSet, interval: Interval, twist: &Vector6<f64>) -> Result<PairSet> {
        if let Some(previous) = self.latest.take() {
            self.estimator.recycle(previous);
        }
        let submitted = std::mem::take(&mut self.submitted);
        let frames: [_; MAX_PAIRS] =
            std::array::from_fn(|pair| [Side::Left, Side::Right].map(|side| self.frame(set, pair, side)));
        self.unloaded =
            PairSet::from_fn(|pair| frames[pair][0].is_some_and(|left| Some(left.stamp_ns) != submitted[pair]));
        let all_have_one = frames[..self.health.len()].iter().all(|[left, _]| left.is_some());
        for (health, [left, _]) in self.health.iter_mut().zip(frames) {
            health.is_video = left.map_or(health.is_video, |frame| frame.is_video);
            health.turns.advance(interval.ns, left.is_some(), all_have_one);
            if interval.is_gap || (left.is_none() && !health.turns.is_waiting()) {
                health.texture.miss_frames();
            }
        }
        let depths_ns: [_; MAX_PAIRS] = std::array::from_fn(|pair| Some(self.depth(set, pair)?.stamp_ns));
        if self.estimator.depth_source() == DepthSource::DepthImage {
            for (health, depth_ns) in self.health.iter_mut().zip(depths_ns) {
                health.note_depth(depth_ns.is_some(), interval.ns);
            }
        }
        let newest_ns = set.stamp_ns().unwrap_or_default();
        self.estimator.advance(interval.ns, interval.is_known, twist, |pair, side| {
            let of_depth_ns = depths_ns[pair].filter(|_| side == Side::Right);
            let stamp_ns = frames[pair][side as usize].map(|frame| frame.stamp_ns).or(of_depth_ns);
            stamp_ns.map_or(0.0, |stamp_ns| (newest_ns - stamp_ns) as f64 * 1e-9)
        });
        self.take_masks(set)?;
        Ok(PairSet::from_fn(|pair| frames[pair][0].is_some()))
    }

    /// Those of the pairs just matched that do not repeat their pictures.
    pub fn exclude_frozen(&mut self, matched: &Prediction, pace: &Pace) -> PairSet {
        let flow = |pair: usize| self.estimator.flow(matched, pair, &self.batches[pair]);
        health::exclude_frozen(&mut self.health, matched.pairs(), &self.batches, pace, flow)
    }

    fn solve(&mut self, matched: Prediction) -> Option<PoseSolution> {
        trace_span!("solve").in_scope(|| self.estimator.solve(matched, &self.batches))
    }

    /// After the prediction has failed, or has given only a weak solution. The rig may have stopped dead, and if its
    /// twist is not known it may have rotated any way. Returns the solution with the most inliers.
    pub fn search_around_last_pose(
        &mut self,
        set: &FrameSet,
        pairs: PairSet,
        is_twist_known: bool,
        mut best: Option<PoseSolution>,
    ) -> Result<Option<PoseSolution>> {
        for guess in self.estimator.guesses_around_last_pose(if is_twist_known { 0 } else { SEARCH_RINGS }) {
            if best.as_ref().is_some_and(|best| !best.is_weak()) {
                break;
            }
            best = self.try_guess(set, pairs, &guess, best)?;
        }
        Ok(best)
    }

    /// Matches and solves from another guess. Returns that solution or the `best` so far, whichever has more inliers.
    pub fn try_guess(
        &mut self,
        set: &FrameSet,
        pairs: PairSet,
        guess: &Isometry3<f64>,
        best: Option<PoseSolution>,
    ) -> Result<Option<PoseSolution>> {
        if !self.estimator.has_landmarks() {
            return Ok(best);
        }
        let matched = self.search_images(set, pairs, guess)?;
        Ok(best.into_iter().chain(self.solve_and_confirm(set, matched)?).max_by_key(PoseSolution::inliers))
    }

    /// Solves, and if the pose is far from its guess and many landmarks were missed, matches and solves again from it.
    pub fn solve_and_confirm(&mut self, set: &FrameSet, matched: Prediction) -> Result<Option<PoseSolution>> {
        match self.solve(matched) {
            Some(rough) if rough.is_surprising() => {
                let (pairs, guess) = (rough.pairs(), rough.world_from_base);
                self.estimator.recycle(rough);
                let matched = self.search_images(set, pairs, &guess)?;
                Ok(self.solve(matched))
            }
            solution => Ok(solution),
        }
    }

    pub fn update_landmarks(&mut self, solution: &PoseSolution) {
        trace_span!("update_landmarks").in_scope(|| self.estimator.update_landmarks(solution));
    }

    /// Ends a frame set. Its solution is what [`tracks`](Self::tracks) reports.
    pub fn keep_as_latest(&mut self, solution: Option<PoseSolution>) {
        self.latest = solution;
    }

    /// Whether the last known pose is from other pairs than these.
    pub fn is_between_turns(&self, pairs: PairSet) -> bool {
        self.estimator.has_landmarks() && !self.estimator.last_pairs().overlaps(pairs)
    }

    pub fn texture(&self, cameras: Pairing) -> Texture {
        self.pair_of(cameras).map_or(Texture::Unknown, |pair| self.health[pair].texture)
    }

    /// The status of the pair with these cameras. One that awaits its turn is as it was in its last frame set.
    pub fn status(
        &mut self,
        set: &FrameSet,
        cameras: Pairing,
        tally: impl Fn(&Self, usize) -> PairTally,
    ) -> PairStatus {
        let Some(pair) = self.pair_of(cameras) else {
            return PairStatus { condition: Condition::Absent, inliers: 0, stereo_rotation: Default::default() };
        };
        if !self.health[pair].turns.is_waiting() {
            let tally = tally(self, pair);
            self.health[pair].texture.note_inliers(tally.inliers);
            let condition = self.health[pair].condition(
                self.is_complete(set, pair),
                tally,
                self.estimator.calibration_verdict(pair),
            );
            self.health[pair].latest = Some((condition, tally.inliers));
        }
        let (condition, inliers) = self.health[pair].latest.unwrap_or((Condition::Absent, 0));
        PairStatus { condition, inliers, stereo_rotation: self.estimator.stereo_rotation(pair) }
    }

    /// The landmarks of the latest frame set, placed by the pose that was published for it.
    pub fn tracks(&self, odom_from_base: &Isometry3<f64>) -> Vec<Track> {
        let track = |landmark: ObservedLandmark| {
            Some(Track {
                id: landmark.id,
                camera: self.cameras[landmark.pair]?.tracked,
                pixel: landmark.pixel,
                distance_m: landmark.distance_m,
                point_in_odom: landmark.point_in_base.map(|point_in_base| odom_from_base * point_in_base),
                inlier: landmark.is_inlier,
            })
        };
        let Some(solution) = &self.latest else { return Vec::new() };
        self.estimator.observed_landmarks(solution).into_iter().filter_map(track).collect()
    }
}
