//! What is fixed to the rig, such as a bonnet or an arm: it stays on its pixels while the world moves.
//!
//! A still rig that sees a moving object has the same two motions in view. But whatever moves through the world hides a
//! part of it, so the world is the one that lies behind.

use nalgebra::Isometry3;

use super::consensus::{self, MIN_INLIERS};
use super::observation::Observation;
use super::pose::{CUTOFF_CHI2, residuals};
use crate::estimator::cameras::Cameras;
use crate::estimator::robust::{median, quantile};

/// Fewer still landmarks than this are outvoted anyway.
const MIN_STILL: usize = MIN_INLIERS / 2;
/// This share of them must lie before most of the world. The rest may be mismatches.
const NEARER_SHARE: f64 = 0.9;

/// Takes the observations out of the vote that have stayed on their pixels before a background that moves, and returns them.
pub fn set_aside(cameras: &Cameras, observations: &mut Vec<Observation>, guess: &Isometry3<f64>) -> Vec<Observation> {
    let still = observations.iter().filter(|observation| observation.is_still).count();
    if still < MIN_STILL || observations.len() - still < MIN_INLIERS {
        return Vec::new();
    }
    let Some(is_fixed) = find(cameras, observations, guess) else { return Vec::new() };
    let mut is_fixed = is_fixed.into_iter();
    observations.extract_if(.., |_| is_fixed.next() == Some(true)).collect()
}

fn find(cameras: &Cameras, observations: &[Observation], guess: &Isometry3<f64>) -> Option<Vec<bool>> {
    let moved: Vec<&Observation> = observations.iter().filter(|observation| !observation.is_still).collect();
    let world_from_base = consensus::find(cameras, &moved, &moved, guess)?.fit.world_from_base;
    let residuals = residuals(cameras, &Vec::from_iter(observations), &world_from_base);
    let judged = || {
        observations.iter().zip(&residuals).map(|(one, residual)| (one, residual.error.norm_squared() < CUTOFF_CHI2))
    };
    let inverse_distances = |is_still: bool| -> Vec<f64> {
        let group = judged().filter(|(one, agrees)| one.is_still == is_still && *agrees != is_still);
        group.map(|(one, _)| one.point.inverse_distance).collect()
    };
    let (mut of_fixed, mut of_world) = (inverse_distances(true), inverse_distances(false));
    let is_before_world = quantile(&mut of_fixed, 1.0 - NEARER_SHARE)? > median(&mut of_world)?;
    (of_fixed.len() >= MIN_STILL && is_before_world)
        .then(|| judged().map(|(one, agrees)| one.is_still && !agrees).collect())
}
