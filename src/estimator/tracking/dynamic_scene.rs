//! Reasons to doubt that the landmarks which agree with each other are the still world.

use super::observation::Observation;
use crate::estimator::landmarks::Landmarks;
use crate::frontend::PairSet;
use crate::frontend::work::MAX_PAIRS;

/// How long a sign is remembered: long enough for the landmarks of the next keyframes to show it again.
const MEMORY_NS: i64 = 1_000_000_000;
/// A sign needs this many landmarks, and more than one in so many of those that could show it. Fewer are mismatches.
const MIN_WITNESSES: usize = 12;
const CANDIDATES_PER_WITNESS: usize = 3;
/// Once the proven landmarks are outnumbered, the outliers may be the world, and this few keep the doubt alive.
const MIN_WITNESSES_IF_OUTNUMBERED: usize = MIN_WITNESSES / 2;

#[derive(Debug, Clone, Default)]
pub struct DynamicSceneDetector {
    now_ns: i64,
    mover_until_ns: i64,
    /// Whether unproven landmarks decided a pose while a moving object was about. It may have carried the pose since.
    was_outnumbered: bool,
    fixed_pattern_until_ns: [i64; MAX_PAIRS],
    /// The landmarks that have agreed with a guessed pose are no better for having been unique.
    guessed_until_ns: [i64; MAX_PAIRS],
}

/// What the detector makes of a frame and those before it.
pub struct SceneVerdict {
    /// The pairs that have lately tracked something that is fixed to them, such as a projector's dots.
    pub has_fixed_pattern: PairSet,
    /// The pairs many of whose distances have lately been guesses.
    pub is_guessed: PairSet,
    /// Whether all that supports the pose may be moving, with the rig or by itself.
    pub may_all_be_moving: bool,
    pub all_is_guessed: bool,
}

impl DynamicSceneDetector {
    pub fn advance(&mut self, now_ns: i64) {
        self.now_ns = now_ns;
        self.was_outnumbered &= self.sees_mover();
    }

    /// Whether many new landmarks have lately moved against the proven ones.
    pub fn sees_mover(&self) -> bool {
        self.now_ns < self.mover_until_ns
    }

    /// Looks at a frame's inliers and outliers. `all_voted` says that too few proven landmarks were left to decide it.
    pub fn review(&mut self, observations: &[Observation], landmarks: &Landmarks, all_voted: bool) -> SceneVerdict {
        let Witnesses { unproven, unproven_outliers, inliers, still, changed, guessed } =
            Witnesses::count(observations, landmarks);
        self.was_outnumbered |= all_voted && self.sees_mover();
        if (!all_voted && is_sign(unproven_outliers, unproven))
            || (self.was_outnumbered && unproven_outliers >= MIN_WITNESSES_IF_OUTNUMBERED)
        {
            self.mover_until_ns = self.now_ns + MEMORY_NS;
        }
        for pair in (0..MAX_PAIRS)
            .filter(|&pair| is_sign(still[pair], inliers[pair]) && is_majority(changed[pair], still[pair]))
        {
            self.fixed_pattern_until_ns[pair] = self.now_ns + MEMORY_NS;
        }
        let has_fixed_pattern = PairSet::from_fn(|pair| self.now_ns < self.fixed_pattern_until_ns[pair]);
        let all_is_fixed = (0..MAX_PAIRS).all(|pair| inliers[pair] == 0 || has_fixed_pattern.contains(pair));
        for pair in (0..MAX_PAIRS).filter(|&pair| CANDIDATES_PER_WITNESS * guessed[pair] > inliers[pair]) {
            self.guessed_until_ns[pair] = self.now_ns + MEMORY_NS;
        }
        let is_guessed = PairSet::from_fn(|pair| self.now_ns < self.guessed_until_ns[pair]);
        SceneVerdict {
            has_fixed_pattern,
            is_guessed,
            may_all_be_moving: self.was_outnumbered || all_is_fixed,
            all_is_guessed: (0..MAX_PAIRS).all(|pair| inliers[pair] == 0 || is_guessed.contains(pair)),
        }
    }
}

fn is_sign(witnesses: usize, candidates: usize) -> bool {
    witnesses >= MIN_WITNESSES && CANDIDATES_PER_WITNESS * witnesses > candidates
}

/// The sign test: noise makes fewer than half of the patches fit worse than usual. This is two sigmas over half.
fn is_majority(count: usize, of: usize) -> bool {
    count as f64 > of as f64 / 2.0 + (of as f64).sqrt()
}

/// Counts of a frame's observations.
#[derive(Default)]
struct Witnesses {
    unproven: usize,
    unproven_outliers: usize,
    /// For each pair, its inliers, those of them that are still, and those of these that have changed.
    inliers: [usize; MAX_PAIRS],
    still: [usize; MAX_PAIRS],
    changed: [usize; MAX_PAIRS],
    /// Its inliers whose distance is a guess.
    guessed: [usize; MAX_PAIRS],
}

impl Witnesses {
    fn count(observations: &[Observation], landmarks: &Landmarks) -> Self {
        let mut counts = Self::default();
        for &Observation { slot, pair, ref found, is_proven, is_still, is_inlier, .. } in observations {
            counts.unproven += usize::from(!is_proven);
            counts.unproven_outliers += usize::from(!is_proven && !is_inlier);
            let Some(landmark) = landmarks.get(slot).filter(|_| is_inlier) else { continue };
            counts.inliers[pair] += 1;
            counts.still[pair] += usize::from(is_still);
            counts.changed[pair] += usize::from(is_still && landmark.has_changed(found));
            counts.guessed[pair] += usize::from(landmark.is_guessed);
        }
        counts
    }
}
