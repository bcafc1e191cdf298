//! Where the tracked landmarks should appear, from a guess of the pose.

use multiversion::multiversion;
use nalgebra::{Isometry3, Vector3, Vector6};

use crate::Camera;
use crate::estimator::cameras::camera_index;
use crate::estimator::landmark::{Expectation, MARGIN_PX};
use crate::estimator::landmarks::Slot;
use crate::estimator::model::Model;
use crate::frontend::work::{Batch, MAX_PAIRS};
use crate::frontend::{PairSet, Side};
use crate::geometry::se3::log;

/// The width of the area in which the coarsest level still finds a patch.
const REACH_PX: f64 = 64.0;
/// A pose this far from its guess, in metres or radians, may be why landmarks were missed.
const SURPRISING_STEP: f64 = 0.01;

/// A landmark that the front end is asked to find.
pub struct Expected {
    pub slot: Slot,
    pub expectation: Expectation,
}

/// For each pair, one entry for each query of its batch.
pub type ExpectedByPair = [Vec<Expected>; MAX_PAIRS];

/// What one search of the left images asks for.
pub struct Prediction {
    /// The pairs whose matches count.
    pairs: PairSet,
    pub(super) guess: Isometry3<f64>,
    pub(super) expected: ExpectedByPair,
}

/// Writes the queries into the batches. `twist` goes with the guess, and `expected` only lends its memory.
#[multiversion(targets("x86_64+avx2"))]
pub fn predict(
    model: &Model,
    pairs: PairSet,
    guess: &Isometry3<f64>,
    twist: Option<&Vector6<f64>>,
    batches: &mut [Batch],
    mut expected: ExpectedByPair,
) -> Prediction {
    model.landmarks.prefetch(pairs);
    expected.iter_mut().for_each(Vec::clear);
    for (pair, batch) in pairs.select(batches.iter_mut().enumerate()) {
        let (view, exposure_s) = (model.cameras.view(pair, Side::Left, guess), model.exposure_times[pair].seconds);
        let mask = &model.masks[camera_index(pair, Side::Left)];
        batch.clear_requests();
        for &slot in model.landmarks.tracked(pair) {
            let Some(landmark) = model.landmarks.get(slot) else { continue };
            let Some(expectation) = landmark.expect(&view, MARGIN_PX) else { continue };
            if mask.covers(&expectation.pixel) {
                continue;
            }
            let mut query = landmark.query(&expectation);
            if exposure_s > 0.0
                && let Some(rates) = landmark.blur_rates(&expectation, &view, twist)
            {
                query = rates.applied_to(query, exposure_s);
            }
            expected[pair].push(Expected { slot, expectation });
            batch.queries.push(query);
        }
    }
    Prediction { pairs, guess: *guess, expected }
}

impl Prediction {
    pub fn pairs(&self) -> PairSet {
        self.pairs
    }

    /// Ignores the matches of all other pairs.
    pub fn restricted_to(self, pairs: PairSet) -> Self {
        Self { pairs: self.pairs.filter(|pair| pairs.contains(pair)), ..self }
    }

    pub(super) fn queries(&self) -> usize {
        self.pairs.select(&self.expected).map(Vec::len).sum()
    }

    pub(super) fn is_far_from(&self, world_from_base: &Isometry3<f64>) -> bool {
        log(&self.guess.inv_mul(world_from_base)).amax() > SURPRISING_STEP
    }
}

/// A pose, and then rings of poses rotated ever further from it, each a search's reach from the next in `camera`.
pub fn guesses_around(camera: &Camera, pose: &Isometry3<f64>, rings: i32) -> Vec<Isometry3<f64>> {
    let step_rad = REACH_PX / camera.lens.focal()[0];
    let mut steps: Vec<_> = (-rings..=rings).flat_map(|tilt| (-rings..=rings).map(move |pan| [tilt, pan, 0])).collect();
    steps.sort_by_key(|[tilt, pan, _]| tilt * tilt + pan * pan);
    let rotation = |steps: [i32; 3]| {
        Isometry3::rotation(camera.base_from_camera.rotation * Vector3::from(steps).cast() * step_rad)
    };
    steps.into_iter().map(|steps| pose * rotation(steps)).collect()
}
