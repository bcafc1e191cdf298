//! From the front end's matches to observations of landmarks.

use super::prediction::{Expected, Prediction};
use crate::estimator::landmarks::Slot;
use crate::estimator::model::Model;
use crate::estimator::projection::Measurement;
use crate::frontend::work::{Batch, Match};
use crate::geometry::point::ScaledPoint;

/// A landmark found in a left image, and the verdict on it.
pub struct Observation {
    pub slot: Slot,
    /// The landmark's id. The slot of an outlier may pass to another landmark within the frame.
    pub id: u64,
    pub pair: usize,
    /// Its place in the pair's batch.
    pub query: usize,
    pub point: ScaledPoint,
    pub found: Match,
    pub measured: Measurement,
    /// Whether the landmark has been an inlier for long enough to help decide the pose.
    pub is_proven: bool,
    /// Whether it helped to fit the pose.
    pub is_used: bool,
    /// Whether it agrees with the pose.
    pub is_inlier: bool,
}

/// One for each query that found its patch, with no verdict yet. `observations` only lends its memory.
pub fn collect(
    model: &Model,
    prediction: &Prediction,
    batches: &[Batch],
    mut observations: Vec<Observation>,
) -> Vec<Observation> {
    observations.clear();
    for pair in prediction.pairs().iter() {
        let answered = prediction.expected[pair].iter().zip(&batches[pair].matches);
        for (query, (Expected { slot, expectation, .. }, found)) in answered.enumerate() {
            let Some(landmark) = model.landmarks.get(*slot) else { continue };
            let Some(measured) = model.noise.measure(found, &expectation.covariance) else { continue };
            observations.push(Observation {
                slot: *slot,
                id: model.landmarks.id(*slot),
                pair,
                query,
                point: landmark.point.scaled(),
                found: *found,
                measured,
                is_proven: landmark.is_proven(),
                is_used: false,
                is_inlier: false,
            });
        }
    }
    observations
}
