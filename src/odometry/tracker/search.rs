//! Where the landmarks are looked for: `docs/algorithm.md#the-search`.
//!
//! To read whole images takes longer than all else before the pose. So while the predictions are good, only a crop around
//! each is read. Whole images are loaded when too many landmarks are missed there, and for a keyframe, after its pose.

use nalgebra::Isometry3;
use tracing::trace_span;

use super::Tracker;
use crate::estimator::Prediction;
use crate::frontend::work::Batch;
use crate::frontend::{Crop, Meanwhile, PairSet, Side};
use crate::image::ImageRef;
use crate::{FrameSet, Result};

/// A pair loses up to one landmark in so many in a frame, as they are hidden or change. More may have been found
/// further away, on something that moves.
const QUERIES_PER_MISS: usize = 10;
/// So few in one view are too few to show a motion of their own, however small the batch.
const HARMLESS_MISSES: usize = 8;

impl Tracker {
    /// Starts on an image, if it is one that the pose will need as a whole.
    pub fn submit(&mut self, camera: usize, stamp_ns: i64, source: ImageRef) -> Result<()> {
        let place = self.place_of(camera).filter(|&(pair, _)| !self.trusts_crops.contains(pair));
        let Some((pair, Side::Left)) = place else { return Ok(()) };
        self.submitted[pair] = Some(stamp_ns);
        self.frontend.load(&std::array::from_fn(|index| (index == pair).then_some(source)))
    }

    /// The first search of a frame set: in crops if they will do, and else as [`search_images`](Self::search_images).
    pub fn search(
        &mut self,
        set: &FrameSet,
        pairs: PairSet,
        guess: &Isometry3<f64>,
        meanwhile: Meanwhile,
    ) -> Result<Prediction> {
        let prediction = match pairs.iter().all(|pair| self.trusts_crops.contains(pair)) {
            true => self.search_crops_first(set, pairs, guess, meanwhile)?,
            false => self.search_images(set, pairs, guess)?,
        };
        let would_do = self.nearly_all(pairs, |Batch { queries, matches, .. }, index| {
            let (query, found) = (&queries[index], &matches[index]);
            found.score > 0.0 && Crop::reaches(query, found.pixel) && Crop::holds_blur_of(query)
        });
        // Pairs that are triggered apart each have their own verdict.
        self.trusts_crops =
            PairSet::from_fn(|pair| if pairs.contains(pair) { would_do } else { self.trusts_crops.contains(pair) });
        Ok(prediction)
    }

    fn search_crops_first(
        &mut self,
        set: &FrameSet,
        pairs: PairSet,
        guess: &Isometry3<f64>,
        meanwhile: Meanwhile,
    ) -> Result<Prediction> {
        let lefts = self.images(set, pairs, Side::Left);
        self.frontend.expect_crops(&lefts);
        let prediction = self.predict(pairs, guess);
        if self.nearly_all(pairs, |batch, query| Crop::holds_blur_of(&batch.queries[query])) {
            trace_span!("align_in_crops")
                .in_scope(|| self.frontend.align_in_crops(&lefts, &mut self.batches, meanwhile))?;
            if self.nearly_all(pairs, |batch, query| batch.matches[query].score > 0.0) {
                return Ok(prediction);
            }
        }
        self.load_lefts(set)?;
        self.align_lefts(pairs)?;
        Ok(prediction)
    }

    /// Predicts the landmarks of `pairs` from a guess of the pose, and aligns their patches in the whole left images.
    pub fn search_images(&mut self, set: &FrameSet, pairs: PairSet, guess: &Isometry3<f64>) -> Result<Prediction> {
        self.load_lefts(set)?;
        let prediction = self.predict(pairs, guess);
        self.align_lefts(pairs)?;
        Ok(prediction)
    }

    /// Those of the frame set that the front end does not hold yet.
    pub(super) fn load_lefts(&mut self, set: &FrameSet) -> Result<()> {
        let unloaded = std::mem::take(&mut self.unloaded);
        if unloaded.is_empty() {
            return Ok(());
        }
        let lefts = self.images(set, unloaded, Side::Left);
        trace_span!("load").in_scope(|| self.frontend.load(&lefts))
    }

    fn predict(&mut self, pairs: PairSet, guess: &Isometry3<f64>) -> Prediction {
        trace_span!("predict").in_scope(|| self.estimator.predict(pairs, guess, &mut self.batches))
    }

    /// Whether each of the pairs' batches has no more than a few queries that are not good.
    fn nearly_all(&self, pairs: PairSet, is_good: impl Fn(&Batch, usize) -> bool) -> bool {
        pairs.select(&self.batches).all(|batch| {
            let bad = (0..batch.queries.len()).filter(|&query| !is_good(batch, query)).count();
            bad <= HARMLESS_MISSES.max(batch.queries.len() / QUERIES_PER_MISS)
        })
    }

    fn align_lefts(&mut self, pairs: PairSet) -> Result<()> {
        trace_span!("align").in_scope(|| self.frontend.align(pairs, Side::Left, &mut self.batches))
    }
}
