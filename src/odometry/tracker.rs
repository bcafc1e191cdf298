//! One rig's front end and estimator, and the conversation between them.

use nalgebra::{Isometry3, Vector6};
use tracing::trace_span;

use super::clock::Interval;
use super::health::{PairHealth, Tally, exclude_frozen};
use crate::estimator::{Estimator, Fix, Stereo, looks_swapped};
use crate::frontend::work::{Batch, MAX_PAIRS};
use crate::frontend::{FrontEnd, Images, PairSet, Side};
use crate::image::{Frame, ImageRef};
use crate::{Condition, FrameSet, Pair, PairStatus, Result, Rig, Track};

/// How far around the last pose a failed search goes on after a gap, in reaches of the coarsest level.
const GAP_RINGS: i32 = 2;

pub struct Tracker {
    pub frontend: Box<dyn FrontEnd>,
    pub estimator: Estimator,
    /// For each pair, the index that frame sets give its left and its right camera. `None` once it has left the rig.
    cameras: Vec<Option<[usize; 2]>>,
    /// For each pair, the stamp of the left image that the front end holds and has not yet searched.
    submitted: [Option<i64>; MAX_PAIRS],
    batches: Vec<Batch>,
    health: Vec<PairHealth>,
}

impl Tracker {
    pub fn new(rig: &Rig, estimator: Estimator, frontend: Box<dyn FrontEnd>) -> Self {
        let pairs = rig.pairs().len();
        Self {
            frontend,
            estimator,
            cameras: rig.pairs().iter().map(|pair| Some([pair.left, pair.right])).collect(),
            submitted: [None; MAX_PAIRS],
            batches: vec![Batch::default(); pairs],
            health: vec![PairHealth::default(); pairs],
        }
    }

    /// Keeps the pairs that `new` has unchanged, under its indices.
    pub fn renumber(&mut self, old: &Rig, new: &Rig) {
        let find = |index: usize| new.cameras().iter().position(|camera| *camera == old.cameras()[index]);
        for cameras in &mut self.cameras {
            *cameras = cameras.and_then(|[left, right]| Some([find(left)?, find(right)?]));
        }
    }

    /// The index of the pair that has these cameras.
    pub fn pair_of(&self, pair: &Pair) -> Option<usize> {
        self.cameras.iter().position(|cameras| *cameras == Some([pair.left, pair.right]))
    }

    /// Gives up the map, the verdicts on the pairs, and any image that was submitted.
    pub fn forget(&mut self) {
        self.estimator.forget_map();
        self.submitted = [None; MAX_PAIRS];
        self.health.fill(PairHealth::default());
    }

    fn frame<'s, 'a>(&self, set: &'s FrameSet<'a>, pair: usize, side: Side) -> Option<&'s Frame<'a>> {
        set.frame((*self.cameras.get(pair)?)?[side as usize])
    }

    fn is_complete(&self, set: &FrameSet, pair: usize) -> bool {
        [Side::Left, Side::Right].iter().all(|&side| self.frame(set, pair, side).is_some())
    }

    /// Starts on an image, if it is one that the pose needs.
    pub fn submit(&mut self, camera: usize, stamp_ns: i64, source: ImageRef) -> Result<()> {
        let Some(pair) = self.cameras.iter().position(|cameras| cameras.is_some_and(|[left, _]| left == camera)) else {
            return Ok(());
        };
        self.submitted[pair] = Some(stamp_ns);
        self.frontend.load(&std::array::from_fn(|index| (index == pair).then_some(source)))
    }

    /// Starts a frame set: loads its left images, and tells the estimator when each image was taken.
    /// Returns the pairs that have a left image.
    pub fn begin(&mut self, set: &FrameSet, interval: Interval, twist: &Vector6<f64>) -> Result<PairSet> {
        let submitted = std::mem::take(&mut self.submitted);
        let frames: [_; MAX_PAIRS] =
            std::array::from_fn(|pair| [Side::Left, Side::Right].map(|side| self.frame(set, pair, side)));
        let lefts: Images = std::array::from_fn(|pair| {
            frames[pair][0].filter(|frame| Some(frame.stamp_ns) != submitted[pair]).map(|frame| frame.source)
        });
        let loading = trace_span!("load").in_scope(|| self.frontend.load(&lefts));
        let newest_ns = set.stamp_ns().unwrap_or_default();
        self.estimator.begin(interval.ns, twist, |pair, side| {
            frames[pair][side as usize].map_or(0.0, |frame| newest_ns.abs_diff(frame.stamp_ns) as f64 * 1e-9)
        });
        loading.map(|()| PairSet::from_fn(|pair| frames[pair][0].is_some()))
    }

    /// Finds the pose, given the predicted motion from the last one.
    pub fn locate(
        &mut self,
        loaded: PairSet,
        predicted: &Isometry3<f64>,
        interval: Interval,
        twist: &Vector6<f64>,
    ) -> Result<Option<Fix>> {
        let last = *self.estimator.world_from_base();
        let guess = last * predicted;
        self.search(loaded, &guess)?;
        let live = exclude_frozen(&mut self.health, loaded, &self.batches, twist);
        let mut fix = trace_span!("solve").in_scope(|| self.estimator.solve(live, &guess, &self.batches));
        if fix.is_none() && self.estimator.has_map() {
            // The rig may have stopped dead. During a gap it may have turned any way.
            let rings = if interval.is_gap { GAP_RINGS } else { 0 };
            for guess in self.estimator.guesses_around(&last, rings) {
                self.search(live, &guess)?;
                fix = self.estimator.solve(live, &guess, &self.batches);
                if fix.is_some() {
                    break;
                }
            }
        }
        let Some(better) = fix.as_ref().filter(|fix| fix.is_surprising).map(|fix| fix.world_from_base) else {
            return Ok(fix);
        };
        self.search(live, &better)?;
        Ok(self.estimator.solve(live, &better, &self.batches))
    }

    fn search(&mut self, pairs: PairSet, guess: &Isometry3<f64>) -> Result<()> {
        trace_span!("predict").in_scope(|| self.estimator.ask(pairs, guess, &mut self.batches));
        trace_span!("align").in_scope(|| self.frontend.align(pairs, Side::Left, &mut self.batches))
    }

    pub fn settle(&mut self, fix: &Fix) {
        trace_span!("settle").in_scope(|| self.estimator.settle(fix, &self.batches));
    }

    /// Whether the set lacks every pair that follows a landmark, and so says nothing about the map.
    pub fn misses_the_map(&self, set: &FrameSet) -> bool {
        let is_followed =
            |pair: usize| self.estimator.followed(pair) > 0 && self.frame(set, pair, Side::Left).is_some();
        self.estimator.has_map() && !(0..self.cameras.len()).any(is_followed)
    }

    /// Starts a new map at this frame set if it shows anything. The old map is kept through blindness, which may end.
    pub fn start_map(&mut self, set: &FrameSet) -> Result<bool> {
        let complete = self.detect(set)?;
        if complete.is_empty() {
            return Ok(false);
        }
        if !complete.iter().any(|pair| self.estimator.has_texture(pair, &self.batches[pair].corners)) {
            self.health.iter_mut().for_each(|pair| pair.stereo_fault = None);
            return Ok(false);
        }
        self.estimator.forget_map();
        self.add_keyframe(complete)?;
        Ok(self.estimator.has_map())
    }

    /// Loads the right images and finds corners. Returns the pairs that have both images and are not frozen.
    pub fn detect(&mut self, set: &FrameSet) -> Result<PairSet> {
        let complete = PairSet::from_fn(|pair| self.is_complete(set, pair) && !self.health[pair].is_frozen);
        let rights: Images = std::array::from_fn(|pair| {
            self.frame(set, pair, Side::Right).filter(|_| complete.contains(pair)).map(|frame| frame.source)
        });
        trace_span!("detect").in_scope(|| self.frontend.detect(complete, &rights, &mut self.batches))?;
        Ok(complete)
    }

    /// Makes a keyframe of the pairs whose corners were detected.
    pub fn add_keyframe(&mut self, complete: PairSet) -> Result<()> {
        let _span = trace_span!("keyframe").entered();
        let mut draft = self.estimator.draft_keyframe(complete, &mut self.batches);
        self.frontend.align(complete, Side::Right, &mut self.batches)?;
        let mismatched = complete.filter(|pair| {
            self.health[pair].stereo_fault = None;
            self.estimator.accept_stereo(&mut draft, pair, &self.batches[pair]) == Stereo::Mismatched
        });
        mismatched.iter().for_each(|pair| self.estimator.ask_mirrored(&draft, pair, &mut self.batches[pair]));
        self.estimator.commit(draft);
        if !mismatched.is_empty() {
            self.frontend.align(mismatched, Side::Right, &mut self.batches)?;
        }
        for (pair, batch) in mismatched.select(self.health.iter_mut().zip(&self.batches)) {
            pair.stereo_fault = Some(if looks_swapped(batch) { Condition::Swapped } else { Condition::Misaligned });
        }
        Ok(())
    }

    /// The status of the pair with these cameras.
    pub fn status(&self, set: &FrameSet, cameras: &Pair, tally: impl Fn(usize) -> Tally) -> PairStatus {
        let Some(pair) = self.pair_of(cameras) else {
            return PairStatus { condition: Condition::Absent, inliers: 0, stereo_rotation: Default::default() };
        };
        let tally @ Tally { inliers, .. } = tally(pair);
        let condition = self.health[pair].condition(self.is_complete(set, pair), tally);
        PairStatus { condition, inliers, stereo_rotation: self.estimator.bend(pair).rotation }
    }

    pub fn tracks(&self) -> Vec<Track> {
        self.estimator.tracks(|pair| self.cameras[pair].map(|[left, _]| left))
    }
}
