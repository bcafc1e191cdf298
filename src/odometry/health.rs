//! What each pair contributes, and the state that follows from it.

use nalgebra::Vector6;

use crate::estimator::Fix;
use crate::frontend::work::Batch;
use crate::{Condition, State};

/// A pair with fewer inliers adds next to nothing.
const MIN_PAIR_INLIERS: usize = 8;
/// With fewer inliers over all pairs, the pose is degraded.
const MIN_INLIERS: usize = 30;
/// A rig faster than this, in m/s or rad/s, does not stop dead within a frame.
const MOVING: f64 = 0.1;

#[derive(Debug, Clone, Default)]
pub struct PairHealth {
    fingerprint: Option<u32>,
    pub is_frozen: bool,
    /// What the last keyframe found wrong with its stereo matches.
    pub stereo_fault: Option<Condition>,
}

/// Leaves out the pairs that repeat their pixels. A noise-free simulator at rest repeats them in all, and is believed.
pub fn exclude_frozen(pairs: &mut [PairHealth], batches: &mut [Batch], twist: &Vector6<f64>) {
    let repeats = |pair: &PairHealth, batch: &Batch| pair.fingerprint == Some(batch.fingerprint);
    let should_change =
        twist.amax() > MOVING || pairs.iter().zip(&*batches).any(|(pair, batch)| batch.active && !repeats(pair, batch));
    for (pair, batch) in pairs.iter_mut().zip(batches).filter(|(_, batch)| batch.active) {
        // A black image repeats too, but it is blind.
        let shows_something = batch.matches.iter().any(|found| found.score > 0.0);
        pair.is_frozen = repeats(pair, batch) && (pair.is_frozen || (should_change && shows_something));
        pair.fingerprint = Some(batch.fingerprint);
        batch.active = !pair.is_frozen;
    }
}

impl PairHealth {
    /// `found` of the pair's landmarks were found, and `inliers` of those agree with the pose.
    pub fn condition(&self, is_complete: bool, found: usize, inliers: usize) -> Condition {
        match self.stereo_fault {
            _ if !is_complete => Condition::Absent,
            _ if self.is_frozen => Condition::Frozen,
            Some(fault) => fault,
            None if found >= 3 * MIN_PAIR_INLIERS && 2 * inliers < found => Condition::Disagrees,
            None if inliers < MIN_PAIR_INLIERS => Condition::Blind,
            None => Condition::Healthy,
        }
    }
}

/// The state of a measured pose.
pub fn state(fix: Option<&Fix>, inliers: usize, mut conditions: impl Iterator<Item = Condition>) -> State {
    let is_sound = inliers >= MIN_INLIERS && !fix.is_some_and(|fix| fix.is_contested);
    if is_sound && conditions.all(|condition| condition == Condition::Healthy) {
        State::Tracking
    } else {
        State::Degraded
    }
}
