//! Which sightings belong to the still world, when some belong to a moving object or the prediction has failed.

use nalgebra::{Isometry3, Vector2, Vector6};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg32;

use super::eyes::Eyes;
use super::pose::{CUTOFF_CHI2, Fit, Residual, Sighting, Tolerance, fit, residuals};
use crate::frontend::work::MAX_PAIRS;
use crate::geometry::se3::log;

/// Fewer inliers than this could agree by chance.
pub const MIN_INLIERS: usize = 10;
/// With this much support no other pose can compete.
const UNANIMOUS: f64 = 0.8;
/// With less support than this, a pose is no answer.
const MIN_SUPPORT: f64 = 0.15;
/// A pair has a whole vote once it has this many sightings, and gains nothing from more.
const WHOLE_VOTE: usize = 30;
const SAMPLES: usize = 40;
const SAMPLE_SIZE: usize = 4;

/// The pose that the cameras agree on.
pub struct Consensus {
    pub fit: Fit,
    /// The step to another pose that as many pairs support, which only the prediction has ruled out.
    pub rival: Option<Vector6<f64>>,
    /// Of all sightings, voters or not.
    pub residuals: Vec<Residual>,
}

/// A pose and who agrees with it.
struct Candidate {
    fit: Fit,
    agrees: Vec<bool>,
    inliers: usize,
    /// The mean over the pairs of the share that agrees, so that one rich object cannot outvote the other pairs.
    support: f64,
    /// Pairs of which most agrees.
    pairs: usize,
}

struct Ballot<'a> {
    eyes: &'a Eyes,
    voters: &'a [&'a Sighting],
    predicted: &'a Isometry3<f64>,
}

/// `None` if no pose has enough support. The `voters` are those of `all` that may vote, or all of them.
pub fn find(eyes: &Eyes, all: &[&Sighting], voters: &[&Sighting], predicted: &Isometry3<f64>) -> Option<Consensus> {
    let (ballot, mut majority) = (Ballot { eyes, voters, predicted }, None);
    if let Some(fit) = fit(eyes, voters, predicted, Tolerance::Majority) {
        let residuals = residuals(eyes, all, &fit.world_from_base);
        let of_voters = all.iter().zip(&residuals).filter(|(sighting, _)| sighting.votes || voters.len() == all.len());
        let candidate = ballot.tally(fit, voters, of_voters.map(|(_, residual)| residual.error));
        if candidate.is_credible() && candidate.support >= UNANIMOUS {
            return Some(Consensus { fit, rival: None, residuals });
        }
        majority = Some(candidate);
    }
    let (fit, rival) = ballot.decide(majority)?;
    let rival = rival.map(|other| log(&fit.world_from_base.inv_mul(&other.world_from_base)));
    Some(Consensus { fit, rival, residuals: residuals(eyes, all, &fit.world_from_base) })
}

fn best(candidates: impl IntoIterator<Item = Candidate>) -> Option<Candidate> {
    candidates.into_iter().filter(Candidate::is_credible).max_by(|a, b| a.support.total_cmp(&b.support))
}

impl Candidate {
    fn is_credible(&self) -> bool {
        self.inliers >= MIN_INLIERS && self.support >= MIN_SUPPORT
    }
}

impl Ballot<'_> {
    /// The winner of a split vote, and its rival.
    fn decide(&self, majority: Option<Candidate>) -> Option<(Fit, Option<Fit>)> {
        let winner = best(majority.into_iter().chain(self.nominate(self.voters)))?;
        let dissenters: Vec<&Sighting> =
            self.voters.iter().zip(&winner.agrees).filter(|(_, agrees)| !**agrees).map(|(voter, _)| *voter).collect();
        let Some(rival) =
            best(self.nominate(&dissenters)).filter(|rival| winner.pairs < 2 || winner.pairs <= rival.pairs)
        else {
            return Some((winner.fit, None));
        };
        let surprise = |candidate: &Candidate| {
            let step = log(&self.predicted.inv_mul(&candidate.fit.world_from_base));
            step.dot(&(winner.fit.information * step))
        };
        // Two static surfaces under a slightly wrong calibration also split the vote, so the rival must be clearly nearer.
        let is_upset = 4.0 * surprise(&rival) < surprise(&winner);
        Some(if is_upset { (rival.fit, Some(winner.fit)) } else { (winner.fit, Some(rival.fit)) })
    }

    fn count(&self, fit: Fit, group: &[&Sighting]) -> Candidate {
        let views = self.eyes.left_views(&fit.world_from_base);
        self.tally(fit, group, group.iter().map(|voter| voter.residual(&views).error))
    }

    /// The agreement of `group` with a pose, as a share of all voters.
    fn tally(&self, fit: Fit, group: &[&Sighting], errors: impl Iterator<Item = Vector2<f64>>) -> Candidate {
        // The wide gate, as a pose from a few points, or a blurred frame, is rough.
        let mut agrees = Vec::with_capacity(group.len());
        agrees.extend(errors.map(|error| error.norm_squared() < CUTOFF_CHI2));
        let (mut seen, mut agreeing) = ([0usize; MAX_PAIRS], [0usize; MAX_PAIRS]);
        self.voters.iter().for_each(|voter| seen[voter.pair] += 1);
        group.iter().zip(&agrees).for_each(|(voter, &agrees)| agreeing[voter.pair] += usize::from(agrees));
        let votes = |counts: &[usize]| -> f64 {
            counts.iter().zip(seen).map(|(&count, seen)| count as f64 / seen.max(WHOLE_VOTE) as f64).sum()
        };
        let pairs =
            agreeing.iter().zip(seen).filter(|&(&count, seen)| count >= MIN_INLIERS && 2 * count > seen).count();
        Candidate { fit, agrees, inliers: agreeing.iter().sum(), support: votes(&agreeing) / votes(&seen), pairs }
    }

    /// The poses that `group` offers: the one at the prediction, and the best of a RANSAC.
    fn nominate(&self, group: &[&Sighting]) -> Vec<Candidate> {
        if group.len() < MIN_INLIERS {
            return Vec::new();
        }
        let mut random = Pcg32::seed_from_u64(group.len() as u64);
        let samples = (0..SAMPLES).filter_map(|_| {
            let sample: Vec<&Sighting> = group.sample(&mut random, SAMPLE_SIZE).copied().collect();
            Some(self.count(fit(self.eyes, &sample, self.predicted, Tolerance::Majority)?, group))
        });
        let sampled = samples.max_by(|a, b| a.support.total_cmp(&b.support)).map(|best| best.fit.world_from_base);
        let starts = [*self.predicted].into_iter().chain(sampled);
        starts.filter_map(|start| Some(self.count(fit(self.eyes, group, &start, Tolerance::Noise)?, group))).collect()
    }
}
