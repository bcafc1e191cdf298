//! Every frame: ask where the landmarks are, solve the pose, and judge the landmarks by it.

use nalgebra::{Isometry3, Matrix6, Vector2, Vector6};

use super::landmark::MARGIN_PX;
use super::pose::{self, Fit, INLIER_CHI2, MEDIAN_CHI2, Sighting, Tolerance, median};
use super::se3::log;
use super::{Estimator, MAX_MISSES, consensus, knob};
use crate::Track;
use crate::frontend::work::{Batch, MAX_PAIRS, Match};

/// A new landmark may lie on a moving object. It votes once it has agreed with the others for this long.
const PROBATION_NS: i64 = 60_000_000;
/// With fewer proven landmarks than this, all vote.
const MIN_VOTERS: usize = 20;
/// With fewer than this, the unproven ones that agree are worth more than their risk.
const AMPLE_VOTERS: usize = 100;
/// A frame may be this many times noisier, in variance, than the ones before without losing its landmarks.
const MAX_NOISE_STEP: f64 = 4.0;
/// A pose this far from its guess, in metres or radians, may be why landmarks were missed.
const SURPRISING_STEP: f64 = 0.01;
/// The robust loss makes the pose follow the errors more than its weights say.
const ROBUST_INFLATION: f64 = 2.0;
/// One sigma of the scale that calibration and patch bias leave, as a share of each step.
const SCALE_SIGMA: f64 = 3e-4;

/// A sighting and the verdict on it.
pub struct Seen {
    pub sighting: Sighting,
    pub found: Match,
    pub agrees: bool,
    /// Whether it helped to fit the pose.
    used: bool,
    /// Whitened.
    error: Vector2<f64>,
}

impl Seen {
    /// Its share in the pose's gradient.
    fn pull(&self) -> Vector2<f64> {
        if self.used && self.agrees { pose::weight(self.error.norm_squared()) * self.error } else { Vector2::zeros() }
    }
}

/// A measured pose.
pub struct Fix {
    pub world_from_base: Isometry3<f64>,
    /// Of the step from the previous pose.
    pub step_covariance: Matrix6<f64>,
    /// Whether another motion had as much support.
    pub is_contested: bool,
    /// Whether so many landmarks were missed that a search from this pose should find more.
    pub is_surprising: bool,
    /// For each pair, the landmarks that were found, and those of them that agree.
    pub found: [usize; MAX_PAIRS],
    pub inliers: [usize; MAX_PAIRS],
    pub residual_px: f64,
    median_chi2: f64,
}

impl Estimator {
    /// Fills the active batches with a query for each followed landmark, as seen from `guess`.
    pub fn ask(&mut self, guess: &Isometry3<f64>, batches: &mut [Batch]) {
        for (pair, batch) in batches.iter_mut().enumerate() {
            let view = self.eyes.left_view(pair, guess);
            batch.captures.clear();
            batch.queries.clear();
            self.asked[pair].clear();
            for &slot in self.followed[pair].iter().filter(|_| batch.active) {
                let Some(landmark) = self.map.get(slot) else { continue };
                let Some(expected) = landmark.expect(&view, MARGIN_PX) else { continue };
                batch.queries.push(landmark.query(&expected));
                self.asked[pair].push((slot, expected));
            }
        }
    }

    /// The pose that the answers agree on, if any.
    pub fn solve(&mut self, guess: &Isometry3<f64>, batches: &[Batch]) -> Option<Fix> {
        self.collect(batches);
        let mut voters: Vec<&Sighting> =
            self.seen.iter().map(|seen| &seen.sighting).filter(|sighting| sighting.votes).collect();
        let all_vote = voters.len() < MIN_VOTERS;
        if all_vote {
            voters = self.seen.iter().map(|seen| &seen.sighting).collect();
        }
        let Some(consensus) = consensus::find(&self.eyes, &voters, guess) else {
            self.seen.clear();
            return None;
        };
        let (mut fit, use_all) =
            (consensus.fit, voters.len() < knob("ample", AMPLE_VOTERS as f64) as usize && consensus.rival.is_none());
        if use_all && !all_vote {
            let all: Vec<&Sighting> = self.seen.iter().map(|seen| &seen.sighting).collect();
            fit = pose::fit(&self.eyes, &all, &fit.world_from_base, Tolerance::Noise).unwrap_or(fit);
        }
        self.seen.iter_mut().for_each(|seen| seen.used = use_all || all_vote || seen.sighting.votes);
        self.measure_errors(&fit.world_from_base);
        let median_chi2 = self.median_chi2();
        let noise_step = (median_chi2 / MEDIAN_CHI2).clamp(1.0, MAX_NOISE_STEP);
        let (mut found, mut inliers, mut squares_px) = ([0; MAX_PAIRS], [0; MAX_PAIRS], 0.0);
        for seen in &mut self.seen {
            seen.agrees = seen.error.norm_squared() < noise_step * knob("gate", INLIER_CHI2);
            found[seen.sighting.pair] += 1;
            if seen.agrees {
                inliers[seen.sighting.pair] += 1;
                squares_px += seen.sighting.measured.in_pixels(&seen.error).norm_squared();
            }
        }
        let (total, asked) = (inliers.iter().sum::<usize>(), self.asked.iter().map(Vec::len).sum::<usize>());
        let doubt = consensus.rival.map_or_else(Matrix6::zeros, |step| step * step.transpose());
        Some(Fix {
            world_from_base: fit.world_from_base,
            step_covariance: self.step_covariance(&fit)? + doubt,
            is_contested: consensus.rival.is_some(),
            is_surprising: 2 * total < asked && log(&guess.inv_mul(&fit.world_from_base)).amax() > SURPRISING_STEP,
            found,
            inliers,
            median_chi2,
            residual_px: (squares_px / total.max(1) as f64).sqrt(),
        })
    }

    /// Takes a frame's pose as final, and learns from it which landmarks to keep.
    pub fn settle(&mut self, fix: &Fix, batches: &[Batch]) {
        self.world_from_base = fix.world_from_base;
        self.noise.learn(fix.median_chi2);
        for (pair, batch) in batches.iter().enumerate() {
            let mut asked = self.asked[pair].iter().map(|(slot, _)| *slot).peekable();
            for &slot in &self.followed[pair] {
                let Some(landmark) = self.map.get_mut(slot) else { continue };
                landmark.last_pull = Vector2::zeros();
                match asked.next_if_eq(&slot) {
                    _ if !batch.active => {}
                    Some(_) => landmark.misses += 1,
                    None => landmark.followed_by = None,
                }
            }
        }
        for seen in &self.seen {
            let Sighting { slot, pair, query, votes, .. } = seen.sighting;
            let Some(landmark) = self.map.get_mut(slot) else { continue };
            if seen.agrees {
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
        self.remember_pulls();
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
        self.measure_errors(&refitted);
        self.remember_pulls();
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

    fn collect(&mut self, batches: &[Batch]) {
        self.seen.clear();
        for (pair, batch) in batches.iter().enumerate().filter(|(_, batch)| batch.active) {
            for (query, ((slot, expected), found)) in self.asked[pair].iter().zip(&batch.matches).enumerate() {
                let (Some(landmark), Some(measured)) =
                    (self.map.get(*slot), self.noise.measure(found, &expected.spread))
                else {
                    continue;
                };
                let votes = landmark.last_agreed_ns - landmark.followed_since_ns >= PROBATION_NS;
                let sighting = Sighting { slot: *slot, pair, query, point: landmark.point.scaled(), measured, votes };
                self.seen.push(Seen { sighting, found: *found, agrees: false, used: false, error: Vector2::zeros() });
            }
        }
    }

    fn measure_errors(&mut self, pose: &Isometry3<f64>) {
        let errors = pose::errors(&self.eyes, self.seen.iter().map(|seen| &seen.sighting), pose);
        self.seen.iter_mut().zip(errors).for_each(|(seen, error)| seen.error = error);
    }

    fn median_chi2(&self) -> f64 {
        let chi2s = self.seen.iter().filter(|seen| seen.used).map(|seen| seen.error.norm_squared());
        median(&mut chi2s.filter(|&chi2| chi2 < MAX_NOISE_STEP * INLIER_CHI2).collect::<Vec<_>>())
            .unwrap_or(MEDIAN_CHI2)
    }

    fn remember_pulls(&mut self) {
        self.last_pulls = 0.0;
        for seen in self.seen.iter().filter(|seen| seen.agrees) {
            let Some(landmark) = self.map.get_mut(seen.sighting.slot) else { continue };
            landmark.last_pull = seen.pull();
            self.last_pulls += landmark.last_pull.norm_squared();
        }
    }

    /// An error that a landmark has in both frames cancels in the step. So the step's noise is measured directly, as
    /// how much the landmarks' pulls on the pose have changed.
    fn step_covariance(&self, fit: &Fit) -> Option<Matrix6<f64>> {
        let (mut change, mut weights) = (self.last_pulls, 0.0);
        for seen in self.seen.iter().filter(|seen| seen.used && seen.agrees) {
            let (pull, last_pull) = (seen.pull(), self.map.get(seen.sighting.slot)?.last_pull);
            change += pull.norm_squared() - 2.0 * pull.dot(&last_pull);
            weights += 2.0 * pose::weight(seen.error.norm_squared());
        }
        // Six degrees of freedom went into the fit.
        let variance = knob("robust", ROBUST_INFLATION) * change.max(0.0) / (weights - 6.0).max(1.0);
        let mut covariance = fit.information.cholesky()?.inverse() * variance;
        let depth_sigmas: Vec<f64> = self.stereo.iter().map(|bend| bend.depth_sigma(self.noise.floor_px())).collect();
        let doubtful: f64 = self.seen.iter().map(|seen| depth_sigmas[seen.sighting.pair]).sum();
        let nearness: f64 = self.seen.iter().map(|seen| seen.sighting.point.scale.abs()).sum();
        let travel = self.world_from_base.inv_mul(&fit.world_from_base).translation.vector;
        covariance.fixed_view_mut::<3, 3>(0, 0).ger(knob("scale", SCALE_SIGMA).powi(2), &travel, &travel, 1.0);
        // Pairs that are off in depth by different amounts also turn the pose.
        let [shift, turn] =
            [nearness.max(doubtful).max(1e-9), self.seen.len() as f64].map(|total| travel.norm() * doubtful / total);
        covariance +=
            Matrix6::from_diagonal(&Vector6::new(shift, shift, shift, turn, turn, turn).map(|sigma| sigma * sigma));
        Some(covariance)
    }
}
