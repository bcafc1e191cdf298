//! What is fixed to the rig, such as a bonnet or an arm: it stays on its pixels while the world moves.
//!
//! A still rig that sees a moving object has the same two motions in view. But whatever moves through the world hides a
//! part of it, so the world is the one that lies behind.

use super::consensus::{self, MIN_INLIERS};
use super::observation::Observation;
use super::pose::{CUTOFF_CHI2, residuals};
use super::prediction::Prediction;
use crate::estimator::cameras::Cameras;
use crate::estimator::robust::{median, quantile};
use crate::geometry::product::widened;

/// Fewer still landmarks than this are outvoted anyway.
const MIN_STILL: usize = MIN_INLIERS / 2;
/// This share of them must lie before most of the world. The rest may be mismatches.
const NEARER_SHARE: f64 = 0.9;
/// Pairs that take turns disagree by less than this on where a landmark should be.
const BETWEEN_PAIRS_PX: f64 = 2.0;

/// Takes the observations out of the vote that have stayed on their pixels before a background that moves, and returns them.
/// `of_others` are those of the last frame set, if that had other pairs. They are the background of a view that has none.
pub fn set_aside(
    cameras: &Cameras,
    observations: &mut Vec<Observation>,
    prediction: &Prediction,
    of_others: &[Observation],
) -> Vec<Observation> {
    let still = observations.iter().filter(|observation| observation.is_still).count();
    let is_fixed = match observations.len() - still {
        _ if still < MIN_STILL => None,
        MIN_INLIERS.. => by_own_background(cameras, observations, prediction),
        _ => by_other_pairs(observations, prediction, of_others),
    };
    let Some(mut is_fixed) = is_fixed.map(Vec::into_iter) else { return Vec::new() };
    observations.extract_if(.., |_| is_fixed.next() == Some(true)).collect()
}

fn by_own_background(cameras: &Cameras, observations: &[Observation], prediction: &Prediction) -> Option<Vec<bool>> {
    let moved: Vec<&Observation> = observations.iter().filter(|observation| !observation.is_still).collect();
    let world_from_base = consensus::find(cameras, &moved, &moved, &prediction.guess)?.fit.world_from_base;
    let residuals = residuals(cameras, &Vec::from_iter(observations), &world_from_base);
    let judged = || {
        observations.iter().zip(&residuals).map(|(one, residual)| (one, residual.error.norm_squared() < CUTOFF_CHI2))
    };
    let group = |is_still: bool| {
        judged().filter(move |(one, agrees)| one.is_still == is_still && *agrees != is_still).map(|(one, _)| one)
    };
    is_before(group(true), group(false))?.then(|| judged().map(|(one, agrees)| one.is_still && !agrees).collect())
}

/// The prediction is from the other pairs' pose.
fn by_other_pairs(
    observations: &[Observation],
    prediction: &Prediction,
    of_others: &[Observation],
) -> Option<Vec<bool>> {
    let miss_px = |one: &Observation| {
        (prediction.expected[one.pair][one.query].expectation.pixel - widened(one.found.pixel)).norm()
    };
    let still = || observations.iter().filter(|one| one.is_still);
    let is_fixed = is_before(still(), of_others.iter().filter(|one| one.is_inlier && !one.is_still))?
        && median(&mut Vec::from_iter(still().map(miss_px)))? > BETWEEN_PAIRS_PX;
    is_fixed.then(|| observations.iter().map(|one| one.is_still).collect())
}

/// Whether enough observations are fixed, and lie before most of the world.
fn is_before<'a>(
    fixed: impl Iterator<Item = &'a Observation>,
    world: impl Iterator<Item = &'a Observation>,
) -> Option<bool> {
    let inverse_distance = |observation: &Observation| observation.point.inverse_distance;
    let of_world = median(&mut Vec::from_iter(world.map(inverse_distance)))?;
    let mut of_fixed = Vec::from_iter(fixed.map(inverse_distance));
    Some(of_fixed.len() >= MIN_STILL && quantile(&mut of_fixed, 1.0 - NEARER_SHARE)? > of_world)
}
