//! From the front end's matches to observations of landmarks.

use multiversion::multiversion;
use nalgebra::{Matrix2, Vector2};

use super::prediction::{Expected, Prediction};
use crate::estimator::landmarks::Slot;
use crate::estimator::model::Model;
use crate::estimator::projection::Measurement;
use crate::estimator::view::View;
use crate::frontend::Side;
use crate::frontend::work::{Batch, Match};
use crate::geometry::point::ScaledPoint;
use crate::geometry::product::times;

/// A landmark found in a left image, and the verdict on it.
#[derive(Clone, Copy)]
pub struct Observation {
    pub slot: Slot,
    /// The landmark's id. The slot of an outlier may pass to another landmark within the frame.
    pub id: u64,
    pub pair: usize,
    /// Its place in the pair's batch.
    pub query: usize,
    pub point: ScaledPoint,
    pub found: Match,
    /// Without the lens's field.
    pub measured: Measurement,
    /// The covariance of the match alone. That of `measured` has the landmark's too.
    pub noise: Matrix2<f64>,
    /// Its error from the pose, in variances.
    pub chi2: f64,
    /// Whether the landmark has been an inlier for long enough to help decide the pose.
    pub is_proven: bool,
    /// Whether it lies on the pixel that its patch was taken from.
    pub is_still: bool,
    /// Whether it helped to fit the pose.
    pub is_used: bool,
    /// Whether it agrees with the pose.
    pub is_inlier: bool,
}

impl Observation {
    /// Takes the model's present point and lens. False if the landmark has been retired. `views` are the left ones.
    pub fn renew(&mut self, model: &Model, views: &[View]) -> bool {
        let landmark = model.landmarks.get(self.slot).filter(|_| model.landmarks.id(self.slot) == self.id);
        let Some(landmark) = landmark else { return false };
        self.point = landmark.point.scaled();
        self.measured.pixel = views[self.pair].without_field(&Vector2::from(self.found.pixel).cast());
        true
    }
}

/// One for each query that found its patch, with no verdict yet. `observations` only lends its memory.
#[multiversion(targets("x86_64+avx2"))]
pub fn collect(
    model: &Model,
    prediction: &Prediction,
    batches: &[Batch],
    mut observations: Vec<Observation>,
) -> Vec<Observation> {
    observations.clear();
    for pair in prediction.pairs().iter() {
        let view = model.cameras.view(pair, Side::Left, &prediction.guess);
        let answered = prediction.expected[pair].iter().zip(&batches[pair].matches);
        for (query, (Expected { slot, expectation, .. }, found)) in answered.enumerate() {
            let Some(landmark) = model.landmarks.get(*slot) else { continue };
            let from_calibration = model.sigmas[pair].inverse_distance * expectation.by_inverse_distance;
            let of_landmark = expectation.covariance + times(&from_calibration, &from_calibration.transpose());
            let Some(noise) = model.noise[pair].covariance(&batches[pair].queries[query], found) else { continue };
            let pixel = view.without_field(&Vector2::from(found.pixel).cast());
            let Some(measured) = Measurement::new(pixel, &(noise + of_landmark)) else { continue };
            observations.push(Observation {
                slot: *slot,
                id: model.landmarks.id(*slot),
                pair,
                query,
                point: landmark.point.scaled(),
                found: *found,
                measured,
                noise,
                chi2: 0.0,
                is_proven: landmark.is_proven(),
                is_still: landmark.is_still(found),
                is_used: false,
                is_inlier: false,
            });
        }
    }
    observations
}
