//! Every frame: ask where the landmarks are, solve the pose, and judge the landmarks by it.

use nalgebra::{Isometry3, Matrix6, Vector3};

use super::consensus::{self, Consensus};
use super::landmark::MARGIN_PX;
use super::pose::{self, CUTOFF_CHI2, INLIER_CHI2, MEDIAN_CHI2, Residual, Sighting, Tolerance, median};
use super::step_noise::Pull;
use super::{Estimator, MAX_MISSES};
use crate::Track;
use crate::frontend::work::{Batch, MAX_PAIRS, Match};
use crate::frontend::{PairSet, Side};
use crate::geometry::se3::log;

/// A new landmark may lie on a moving object. It votes once it has agreed with the others for this long.
const PROBATION_NS: i64 = 60_000_000;
/// With fewer proven landmarks than this, all vote, unless a moving object is about.
const MIN_VOTERS: usize = 20;
/// With fewer than this, the unproven ones that agree are worth more than their risk.
const AMPLE_VOTERS: usize = 100;
/// A frame may be this many times noisier, in variance, than the ones before without losing its landmarks.
const MAX_NOISE_STEP: f64 = 4.0;
/// The width of the area in which the coarsest level still finds a patch.
const REACH_PX: f64 = 64.0;
/// A pose this far from its guess, in metres or radians, may be why landmarks were missed.
const SURPRISING_STEP: f64 = 0.01;
/// One sigma of a step, in metres and radians, when all that is followed may be moving. It is wide, as such errors
/// do not cancel from step to step.
const UNSEEN_STEP: f64 = 0.2;

/// A sighting and the verdict on it.
pub struct Seen {
    pub sighting: Sighting,
    pub found: Match,
    pub agrees: bool,
    /// Whether it helped to fit the pose.
    pub used: bool,
}

/// A measured pose.
pub struct Fix {
    pub world_from_base: Isometry3<f64>,
    /// Of the step from the previous pose.
    pub step_covariance: Matrix6<f64>,
    /// Whether another motion had as much support, or the landmarks may all be moving.
    pub is_contested: bool,
    /// Whether so many landmarks were missed that a search from this pose should find more.
    pub is_surprising: bool,
    /// For each pair, the landmarks that were found, and those of them that agree.
    pub found: [usize; MAX_PAIRS],
    pub inliers: [usize; MAX_PAIRS],
    pub has_fixed_pattern: [bool; MAX_PAIRS],
    pub residual_px: f64,
    /// The pairs whose matches it was solved from.
    pairs: PairSet,
    median_chi2: f64,
    pulls: Vec<Pull>,
}

impl Estimator {
    /// Fills the batches of `pairs` with a query for each followed landmark, as seen from `guess`.
    pub fn ask(&mut self, pairs: PairSet, guess: &Isometry3<f64>, batches: &mut [Batch]) {
        for (pair, batch) in batches.iter_mut().enumerate() {
            let view = self.eyes.left_view(pair, guess);
            batch.captures.clear();
            batch.queries.clear();
            self.asked[pair].clear();
            for &slot in self.followed[pair].iter().filter(|_| pairs.contains(pair)) {
                let Some(landmark) = self.map.get(slot) else { continue };
                let Some(expected) = landmark.expect(&view, MARGIN_PX) else { continue };
                batch.queries.push(landmark.query(&expected));
                self.asked[pair].push((slot, expected));
            }
        }
    }

    /// A pose, and then rings of poses turned ever further from it, each a search's reach from the next.
    pub fn guesses_around(&self, pose: &Isometry3<f64>, rings: i32) -> Vec<Isometry3<f64>> {
        let camera = self.eyes.camera(0, Side::Left);
        let step_rad = REACH_PX / camera.lens.focal()[0];
        let mut steps: Vec<_> =
            (-rings..=rings).flat_map(|tilt| (-rings..=rings).map(move |pan| [tilt, pan, 0])).collect();
        steps.sort_by_key(|[tilt, pan, _]| tilt * tilt + pan * pan);
        let turned = |steps: [i32; 3]| {
            Isometry3::rotation(camera.base_from_camera.rotation * Vector3::from(steps).cast() * step_rad)
        };
        steps.into_iter().map(|steps| pose * turned(steps)).collect()
    }

    /// The pose that the answers agree on, if any.
    pub fn solve(&mut self, pairs: PairSet, guess: &Isometry3<f64>, batches: &[Batch]) -> Option<Fix> {
        self.collect(pairs, batches);
        let all: Vec<&Sighting> = self.seen.iter().map(|seen| &seen.sighting).collect();
        let mut proven = all.clone();
        proven.retain(|sighting| sighting.votes);
        let all_vote = proven.len() < if self.suspicion.sees_mover() { consensus::MIN_INLIERS } else { MIN_VOTERS };
        let voters = if all_vote { &all } else { &proven };
        let Some(Consensus { mut fit, rival, mut residuals }) = consensus::find(&self.eyes, &all, voters, guess) else {
            self.seen.clear();
            return None;
        };
        let use_all = voters.len() < AMPLE_VOTERS && rival.is_none() && !self.suspicion.sees_mover();
        if use_all && !all_vote {
            fit = pose::fit(&self.eyes, &all, &fit.world_from_base, Tolerance::Noise).unwrap_or(fit);
            residuals = pose::residuals(&self.eyes, &all, &fit.world_from_base);
        }
        let (mut chi2s, mut pulls) = (Vec::with_capacity(residuals.len()), Vec::with_capacity(residuals.len()));
        for (seen, residual) in self.seen.iter_mut().zip(&residuals) {
            seen.used = use_all || all_vote || seen.sighting.votes;
            let chi2 = residual.error.norm_squared();
            chi2s.extend((seen.used && chi2 < 2.0 * CUTOFF_CHI2).then_some(chi2));
            pulls.extend(Pull::of(seen, residual));
        }
        let median_chi2 = median(&mut chi2s).unwrap_or(MEDIAN_CHI2);
        let noise_step = (median_chi2 / MEDIAN_CHI2).clamp(1.0, MAX_NOISE_STEP);
        let (mut found, mut inliers, mut squares_px) = ([0; MAX_PAIRS], [0; MAX_PAIRS], 0.0);
        for (seen, Residual { error, .. }) in self.seen.iter_mut().zip(&residuals) {
            seen.agrees = error.norm_squared() < noise_step * INLIER_CHI2;
            found[seen.sighting.pair] += 1;
            if seen.agrees {
                inliers[seen.sighting.pair] += 1;
                squares_px += seen.sighting.measured.in_pixels(error).norm_squared();
            }
        }
        let (total, asked) = (inliers.iter().sum::<usize>(), self.asked.iter().map(Vec::len).sum::<usize>());
        let mut doubt = rival.map_or_else(Matrix6::zeros, |step| step * step.transpose());
        self.suspicion.review(&self.seen, &self.map, all_vote);
        let doubts_all = self.suspicion.doubts_all(&inliers);
        if doubts_all {
            doubt += Matrix6::identity() * UNSEEN_STEP.powi(2);
        }
        Some(Fix {
            world_from_base: fit.world_from_base,
            step_covariance: self.step_covariance(&fit, &pulls)? + doubt,
            pairs,
            pulls,
            is_contested: rival.is_some() || doubts_all,
            is_surprising: 2 * total < asked && log(&guess.inv_mul(&fit.world_from_base)).amax() > SURPRISING_STEP,
            found,
            inliers,
            has_fixed_pattern: std::array::from_fn(|pair| self.suspicion.has_fixed_pattern(pair)),
            median_chi2,
            residual_px: (squares_px / total.max(1) as f64).sqrt(),
        })
    }

    /// Takes a frame's pose as final, and learns from it which landmarks to keep.
    pub fn settle(&mut self, fix: &Fix, batches: &[Batch]) {
        self.world_from_base = fix.world_from_base;
        self.noise.learn(fix.median_chi2);
        for pair in fix.pairs.iter() {
            let mut asked = self.asked[pair].iter().map(|(slot, _)| *slot).peekable();
            for &slot in &self.followed[pair] {
                let Some(landmark) = self.map.get_mut(slot) else { continue };
                match asked.next_if_eq(&slot) {
                    Some(_) => landmark.misses += 1,
                    None => landmark.followed_by = None,
                }
            }
        }
        for seen in &self.seen {
            let Sighting { slot, pair, query, votes, .. } = seen.sighting;
            let Some(landmark) = self.map.get_mut(slot) else { continue };
            if seen.agrees {
                if landmark.last_agreed_ns == landmark.followed_since_ns {
                    landmark.first_score = landmark.first_score.max(seen.found.score);
                }
                (landmark.misses, landmark.last_agreed_ns) = (0, self.time_ns);
                landmark.learn_slope(&self.asked[pair][query].1, &batches[pair].queries[query], &seen.found);
            } else if !votes {
                landmark.misses = MAX_MISSES;
            }
        }
        for &slot in self.followed.iter().flatten() {
            if self.map.get(slot).is_some_and(|landmark| landmark.misses >= MAX_MISSES) {
                self.map.retire(slot);
            }
        }
        self.drop_unfollowed();
        self.last_pulls.clone_from(&fix.pulls);
    }

    /// Solves this frame again in the refined map, so that the next step is measured within one version of it.
    pub(super) fn refit(&mut self) -> Option<Isometry3<f64>> {
        for seen in &mut self.seen {
            let landmark = self.map.get(seen.sighting.slot).filter(|_| seen.agrees);
            seen.sighting.point = landmark.map_or(seen.sighting.point, |landmark| landmark.point.scaled());
        }
        let used: Vec<&Sighting> =
            self.seen.iter().filter(|seen| seen.used && seen.agrees).map(|seen| &seen.sighting).collect();
        let refitted = pose::fit(&self.eyes, &used, &self.world_from_base, Tolerance::Majority)?.world_from_base;
        let views = self.eyes.left_views(&refitted);
        self.last_pulls.clear();
        self.last_pulls.extend(self.seen.iter().filter_map(|seen| Pull::of(seen, &seen.sighting.residual(&views))));
        Some(std::mem::replace(&mut self.world_from_base, refitted).inv_mul(&refitted))
    }

    /// What this frame found. `camera_of_pair` gives the index of a pair's left camera.
    pub fn tracks(&self, camera_of_pair: impl Fn(usize) -> Option<usize>) -> Vec<Track> {
        let views = self.eyes.left_views(&self.world_from_base);
        let track = |Seen { sighting, agrees, .. }: &Seen| {
            let distance_m = views[sighting.pair].project(&sighting.point)?.ray.norm() / sighting.point.scale.max(0.0);
            Some(Track {
                camera: camera_of_pair(sighting.pair)?,
                pixel: sighting.measured.pixel,
                distance_m,
                inlier: *agrees,
            })
        };
        self.seen.iter().filter_map(track).collect()
    }

    fn collect(&mut self, pairs: PairSet, batches: &[Batch]) {
        self.seen.clear();
        for (pair, batch) in pairs.select(batches.iter().enumerate()) {
            for (query, ((slot, expected), found)) in self.asked[pair].iter().zip(&batch.matches).enumerate() {
                let (Some(landmark), Some(measured)) =
                    (self.map.get(*slot), self.noise.measure(found, &expected.spread))
                else {
                    continue;
                };
                let votes = landmark.last_agreed_ns - landmark.followed_since_ns >= PROBATION_NS;
                let sighting = Sighting { slot: *slot, pair, query, point: landmark.point.scaled(), measured, votes };
                self.seen.push(Seen { sighting, found: *found, agrees: false, used: false });
            }
        }
    }
}
