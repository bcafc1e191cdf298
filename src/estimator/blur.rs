//! Motion blur: the streaks that make a patch and an image alike, and the exposure time that they follow from.
//!
//! See `docs/maths.md#motion-blur`.

use nalgebra::{Matrix2, Vector2};

use crate::frontend::work::{Batch, Query, Streak};
use crate::geometry::product::times;

/// A shorter streak blurs less than a sharp lens does.
const MIN_STREAK_PX: f64 = 1.5;
/// The exposure times that are tried.
const TRIED_S: [f64; 9] = [0.0, 2e-3, 4e-3, 6e-3, 9e-3, 12e-3, 16e-3, 22e-3, 33e-3];
/// A slower landmark would choose among them by how they smooth its noise, as a usual exposure hardly blurs it.
const TELLING_PX_S: f64 = 400.0;
/// Each is tried on this many of a keyframe's landmarks.
const PROBED_LANDMARKS: usize = 8;
pub const MAX_PROBES: usize = TRIED_S.len() * PROBED_LANDMARKS;
/// A keyframe's probes count this much at the next one that has some, as a camera adapts its exposure within a second.
const MEMORY_SHARE: f64 = 0.75;
/// A patch that is not found counts as a match of this mismatch, and none as less than the noise of a good camera gives.
const MISSED_MISMATCH: f64 = 0.25;
const NOISE_MISMATCH: f64 = 2e-3;
/// Smoothing hides noise, and so fits a little better where there is no blur. This much of the cost is put down to that.
const MIN_GAIN: f64 = 2.0;

/// What a patch and an image each lack of the other's blur, for a second of exposure. Each is in its own pixels.
#[derive(Clone, Copy)]
pub struct BlurRates {
    of_patch: Vector2<f64>,
    of_image: Vector2<f64>,
}

impl BlurRates {
    /// From the landmark's velocity in each, and the warp from the image to the patch. With both velocities in the
    /// patch, the rates are the roots of the positive and of the negative part of `u uᵀ - u₀ u₀ᵀ`.
    #[inline]
    pub fn new(in_reference: &Vector2<f64>, in_image: &Vector2<f64>, warp: &Matrix2<f64>) -> Option<Self> {
        let (now, then) = (times(warp, in_image), in_reference);
        let difference = times(&now, &now.transpose()) - times(then, &then.transpose());
        let (mean, half_gap) = (difference.trace() / 2.0, (difference.m11 - difference.m22) / 2.0);
        let spread = (half_gap * half_gap + difference.m12 * difference.m12).sqrt();
        let axis = match half_gap > 0.0 {
            true => Vector2::new(spread + half_gap, difference.m12),
            false => Vector2::new(difference.m12, spread - half_gap),
        };
        let axis = axis.try_normalize(0.0)?;
        Some(Self {
            of_patch: (spread + mean).max(0.0).sqrt() * axis,
            of_image: (spread - mean).max(0.0).sqrt() * times(&warp.try_inverse()?, &Vector2::new(-axis.y, axis.x)),
        })
    }

    #[inline]
    pub fn applied_to(&self, query: Query, exposure_s: f64) -> Query {
        let streak = |rate: Vector2<f64>| -> Streak {
            let streak = rate * exposure_s;
            let is_seen = streak.norm_squared() >= MIN_STREAK_PX * MIN_STREAK_PX;
            if is_seen { [streak.x, streak.y].map(|length| (length + 0.5f64.copysign(length)) as i8) } else { [0; 2] }
        };
        Query { patch_streak: streak(self.of_patch), image_streak: streak(self.of_image), ..query }
    }
}

/// A pair's exposure time, which no message states. It is the one under which its patches have lately fitted best.
#[derive(Clone, Default)]
pub struct ExposureTime {
    /// For each time that is tried, the sum of the logarithms of its mismatches.
    costs: [f64; TRIED_S.len()],
    pub seconds: f64,
}

/// Asks for a few of these landmarks again with each exposure time, at the end of a batch. Returns how many queries that is.
pub fn add_probes(mut landmarks: Vec<(Query, BlurRates)>, batch: &mut Batch) -> usize {
    landmarks.retain(|(_, rates)| rates.of_patch.norm_squared() + rates.of_image.norm_squared() > TELLING_PX_S.powi(2));
    let before = batch.queries.len();
    for (query, rates) in landmarks.iter().step_by(landmarks.len().div_ceil(PROBED_LANDMARKS).max(1)) {
        batch.queries.extend(TRIED_S.map(|time_s| rates.applied_to(*query, time_s)));
    }
    batch.queries.len() - before
}

impl ExposureTime {
    /// Takes that many probes and their matches off the end of a batch.
    pub fn learn(&mut self, batch: &mut Batch, probes: usize) {
        if probes == 0 {
            return;
        }
        let first = batch.queries.len() - probes;
        batch.queries.truncate(first);
        self.costs.iter_mut().for_each(|cost| *cost *= MEMORY_SHARE);
        for (probe, found) in batch.matches.drain(first..).enumerate() {
            let mismatch = (1.0 - f64::from(found.score)).clamp(0.0, MISSED_MISMATCH);
            self.costs[probe % TRIED_S.len()] += (mismatch + NOISE_MISMATCH).ln();
        }
        self.seconds = self.best_s();
    }

    /// The lowest point of the parabola through the lowest cost and its neighbours, where its slope passes zero.
    fn best_s(&self) -> f64 {
        let costs = &self.costs;
        let best = (1..TRIED_S.len()).fold(0, |best, at| if costs[at] < costs[best] { at } else { best });
        if costs[0] - costs[best] < MIN_GAIN {
            return 0.0;
        }
        if best + 1 == TRIED_S.len() {
            return TRIED_S[best];
        }
        let [(before_s, falling), (after_s, rising)] = [best - 1, best].map(|at| {
            ((TRIED_S[at] + TRIED_S[at + 1]) / 2.0, (costs[at + 1] - costs[at]) / (TRIED_S[at + 1] - TRIED_S[at]))
        });
        before_s + (after_s - before_s) * falling / (falling - rising)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_and_an_image_have_the_same_spread_once_each_has_its_streak() {
        let (warp, then) = (Matrix2::new(1.2, 0.3, -0.2, 0.9), Vector2::new(500.0, -200.0));
        let spread = |velocity: Vector2<f64>| velocity * velocity.transpose();
        for now in [[0.0, 0.0], [900.0, 100.0], [-50.0, 700.0], [0.0, -30.0]].map(Vector2::from) {
            let BlurRates { of_patch, of_image } = BlurRates::new(&then, &now, &warp).unwrap();
            let difference = spread(then) + spread(of_patch) - spread(warp * now) - spread(warp * of_image);
            assert!(difference.norm() < 1e-6, "{now}: {difference}");
        }
        // A steady motion, or its reverse, leaves the same blur in both.
        let rates = BlurRates::new(&then, &(-1.001 * warp.try_inverse().unwrap() * then), &warp).unwrap();
        assert!(!rates.applied_to(Query::default(), 0.02).is_blurred());
    }
}
