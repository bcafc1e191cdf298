//! Reasons to doubt that the landmarks which agree with each other are the still world.

use super::follow::Seen;
use super::map::Map;
use crate::frontend::work::MAX_PAIRS;

/// How long a sign is remembered: long enough for the landmarks of the next keyframes to show it again.
const MEMORY_NS: i64 = 1_000_000_000;
/// A sign needs this many landmarks, and a third of those that could show it.
const MIN_WITNESSES: usize = 12;

fn is_sign(witnesses: usize, candidates: usize) -> bool {
    witnesses >= MIN_WITNESSES && 3 * witnesses > candidates
}

#[derive(Debug, Clone, Default)]
pub struct Suspicion {
    now_ns: i64,
    mover_until_ns: i64,
    /// Whether unproven landmarks decided a pose while a moving object was about. It may have carried the pose since.
    was_outnumbered: bool,
    fixed_pattern_until_ns: [i64; MAX_PAIRS],
}

impl Suspicion {
    pub fn advance(&mut self, now_ns: i64) {
        self.now_ns = now_ns;
        self.was_outnumbered &= self.sees_mover();
    }

    /// Whether many new landmarks have lately moved against the proven ones.
    pub fn sees_mover(&self) -> bool {
        self.now_ns < self.mover_until_ns
    }

    /// Whether a pair has lately followed something that is fixed to it, such as a projector's dots.
    pub fn has_fixed_pattern(&self, pair: usize) -> bool {
        self.now_ns < self.fixed_pattern_until_ns[pair]
    }

    /// Whether all that supports the pose may be moving, with the rig or by itself.
    pub fn doubts_all(&self, inliers: &[usize; MAX_PAIRS]) -> bool {
        self.was_outnumbered || (0..MAX_PAIRS).all(|pair| inliers[pair] == 0 || self.has_fixed_pattern(pair))
    }

    /// Looks at a frame's verdicts. `all_voted` says that too few proven landmarks were left to decide it.
    pub fn review(&mut self, seen: &[Seen], map: &Map, all_voted: bool) {
        let (mut unproven, mut failed) = (0, 0);
        let (mut inliers, mut fixed) = ([0; MAX_PAIRS], [0; MAX_PAIRS]);
        for Seen { sighting, found, agrees, .. } in seen {
            unproven += usize::from(!sighting.votes);
            failed += usize::from(!sighting.votes && !agrees);
            inliers[sighting.pair] += usize::from(*agrees);
            let looks_fixed =
                *agrees && map.get(sighting.slot).is_some_and(|landmark| landmark.looks_fixed_to_camera(found));
            fixed[sighting.pair] += usize::from(looks_fixed);
        }
        self.was_outnumbered |= all_voted && self.sees_mover();
        // Once outnumbered, the dissenters may be the world, and then even a few of them keep the doubt alive.
        if (!all_voted && is_sign(failed, unproven)) || (self.was_outnumbered && failed >= MIN_WITNESSES / 2) {
            self.mover_until_ns = self.now_ns + MEMORY_NS;
        }
        for pair in (0..MAX_PAIRS).filter(|&pair| is_sign(fixed[pair], inliers[pair])) {
            self.fixed_pattern_until_ns[pair] = self.now_ns + MEMORY_NS;
        }
    }
}
