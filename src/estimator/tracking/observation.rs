//! From the front end's matches to observations of landmarks.

use multiversion::multiversion;
use nalgebra::Matrix2;

use super::prediction::{Expected, Prediction};
use crate::estimator::landmarks::Slot;
use crate::estimator::model::Model;
use crate::estimator::noise::MatchNoise;
use crate::estimator::projection::Measurement;
use crate::estimator::view::View;
use crate::frontend::Side;
use crate::frontend::work::{Batch, Match, Query};
use crate::geometry::point::ScaledPoint;
use crate::geometry::product::widened;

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
    /// The query's `parallax`, along which the match's shear is measured.
    pub shear_axis: [f32; 2],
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
        self.measured.pixel = views[self.pair].without_field(&widened(self.found.pixel));
        true
    }
}

/// Matches are weighed this many at a time, in a loop without branches, which the compiler makes one of vectors.
const CHUNK: usize = 40;

/// The `measured` and the `noise` of an observation.
type Weighed = (Measurement, Matrix2<f64>);

/// One for each query that found its patch, with no verdict yet. `observations` only lends its memory.
#[multiversion(targets("x86_64+avx2"))]
pub fn collect(
    model: &Model,
    prediction: &Prediction,
    batches: &[Batch],
    mut observations: Vec<Observation>,
) -> Vec<Observation> {
    observations.clear();
    let mut weighed = [(Measurement::unchecked(Default::default(), &Matrix2::identity()), Matrix2::zeros()); CHUNK];
    for pair in prediction.pairs().iter() {
        let view = model.cameras.view(pair, Side::Left, &prediction.guess);
        let (Batch { queries, matches, .. }, sigma) = (&batches[pair], model.sigmas[pair].inverse_distance);
        for (first, expected) in (0..).step_by(CHUNK).zip(prediction.expected[pair].chunks(CHUNK)) {
            let matches = &matches[first..];
            weigh(&view, &model.noise[pair], sigma, expected, &queries[first..], matches, &mut weighed);
            for (query, ((&Expected { slot, .. }, found), &(measured, noise))) in
                (first..).zip(expected.iter().zip(matches).zip(&weighed))
            {
                let Some(landmark) = model.landmarks.get(slot) else { continue };
                if found.score == 0.0 || !measured.is_finite() {
                    continue;
                }
                observations.push(Observation {
                    slot,
                    id: model.landmarks.id(slot),
                    pair,
                    query,
                    point: landmark.point.scaled(),
                    found: *found,
                    shear_axis: queries[query].parallax,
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
    }
    observations
}

/// `sigma` is that of all the pair's inverse distances, from its calibration.
#[multiversion(targets("x86_64+avx2"))]
fn weigh(
    view: &View,
    noise: &MatchNoise,
    sigma: f64,
    expected: &[Expected],
    queries: &[Query],
    matches: &[Match],
    weighed: &mut [Weighed],
) {
    let count = expected.len();
    let (queries, matches, weighed) = (&queries[..count], &matches[..count], &mut weighed[..count]);
    for at in 0..count {
        let (expectation, found) = (&expected[at].expectation, &matches[at]);
        let of_match = noise.covariance_of(queries[at].warp, found.covariance);
        let ([x, y], pixel) = (expectation.by_inverse_distance.data.0[0], widened(found.pixel));
        let of_calibration = sigma * sigma * Matrix2::new(x * x, x * y, x * y, y * y);
        let covariance = of_match + expectation.covariance + of_calibration;
        weighed[at] = (Measurement::unchecked(view.without_field(&pixel), &covariance), of_match);
    }
}
