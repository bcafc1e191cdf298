//! What each pair contributes, and the state that follows from it.

use nalgebra::Vector6;

use super::{Condition, PairStatus, State};
use crate::estimator::PairTally;
use crate::frontend::PairSet;
use crate::frontend::work::Batch;

/// A pair with fewer inliers adds next to nothing.
const MIN_PAIR_INLIERS: usize = 8;
/// Fewer matches than this may be chance, and do not show that a pair sees something else.
const MIN_FOUND_TO_DISAGREE: usize = 3 * MIN_PAIR_INLIERS;
/// With fewer inliers over all pairs, the pose is degraded.
const MIN_INLIERS: usize = 30;
/// A rig faster than this, in m/s or rad/s, does not stop dead within a frame.
const MOVING: f64 = 0.1;
/// One that is slower, in the same units, may show the same pixels twice if its camera has no noise.
const AT_REST: f64 = 0.01;
/// A camera whose pixels change for this long at rest has noise, and so never repeats itself.
const NOISY_FRAMES: u32 = 30;

#[derive(Debug, Clone, Default)]
pub struct PairHealth {
    fingerprint: Option<u32>,
    /// Frames in a row in which the pixels changed while the rig was at rest, up to `NOISY_FRAMES`.
    noisy_frames: u32,
    pub is_frozen: bool,
    /// What the last keyframe found wrong with its stereo matches.
    pub stereo_fault: Option<Condition>,
}

/// Those of `searched` that do not repeat their pixels. A noise-free simulator at rest repeats them in all, and is believed.
pub fn exclude_frozen(pairs: &mut [PairHealth], searched: PairSet, batches: &[Batch], twist: &Vector6<f64>) -> PairSet {
    let repeats = |pair: &PairHealth, batch: &Batch| pair.fingerprint == Some(batch.fingerprint);
    let should_change = twist.amax() > MOVING || searched.iter().any(|pair| !repeats(&pairs[pair], &batches[pair]));
    for (pair, batch) in searched.select(pairs.iter_mut().zip(batches)) {
        // A black image repeats too, but it is blind.
        let shows_something = batch.matches.iter().any(|found| found.score > 0.0);
        let is_noisy = pair.noisy_frames == NOISY_FRAMES;
        pair.is_frozen = repeats(pair, batch) && (pair.is_frozen || ((should_change || is_noisy) && shows_something));
        if !is_noisy {
            pair.noisy_frames = if twist.amax() < AT_REST && !repeats(pair, batch) { pair.noisy_frames + 1 } else { 0 };
        }
        pair.fingerprint = Some(batch.fingerprint);
    }
    searched.filter(|pair| !pairs[pair].is_frozen)
}

impl PairHealth {
    pub fn condition(
        &self,
        is_complete: bool,
        PairTally { found, inliers, has_fixed_pattern }: PairTally,
    ) -> Condition {
        let most_disagree = found >= MIN_FOUND_TO_DISAGREE && 2 * inliers < found;
        match self.stereo_fault {
            _ if !is_complete => Condition::Absent,
            _ if self.is_frozen => Condition::Frozen,
            Some(fault) => fault,
            None if has_fixed_pattern || most_disagree => Condition::Disagrees,
            None if inliers < MIN_PAIR_INLIERS => Condition::Blind,
            None => Condition::Healthy,
        }
    }
}

/// The state of a measured pose.
pub fn measured_state(pairs: &[PairStatus], inliers: usize, is_contested: bool) -> State {
    let is_sound = inliers >= MIN_INLIERS && !is_contested;
    if is_sound && pairs.iter().all(|pair| pair.condition == Condition::Healthy) {
        State::Tracking
    } else {
        State::Degraded
    }
}
