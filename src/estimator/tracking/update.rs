//! What a frame's final pose says about the landmarks, and about the noise of their matches.

use super::gate::MISMATCH_CHI2;
use super::observation::Observation;
use super::pose::CUTOFF_CHI2;
use super::prediction::Prediction;
use super::solution::PoseSolution;
use crate::estimator::landmarks::Landmarks;
use crate::estimator::model::Model;
use crate::estimator::noise::MatchNoise;
use crate::estimator::robust::median;
use crate::frontend::Side;

/// Fewer errors than this say too little about a camera's noise.
const MIN_NOISE_SAMPLES: usize = 10;

/// Learns each pair's noise from the observations that were used.
pub fn update_noise(noise: &mut [MatchNoise], observations: &[Observation]) {
    let mut lowest_px = f64::INFINITY;
    for of_pair in observations.chunk_by(|a, b| a.pair == b.pair) {
        let used = of_pair.iter().filter(|observation| observation.is_used && observation.chi2 < MISMATCH_CHI2);
        let mut chi2s: Vec<f64> = used.map(|observation| observation.chi2).collect();
        if chi2s.len() >= MIN_NOISE_SAMPLES
            && let Some(median_chi2) = median(&mut chi2s)
        {
            noise[of_pair[0].pair].learn(median_chi2);
            lowest_px = lowest_px.min(noise[of_pair[0].pair].floor_px());
        }
    }
    observations.chunk_by(|a, b| a.pair == b.pair).for_each(|of_pair| noise[of_pair[0].pair].stay_near(lowest_px));
}

/// Disowns the landmarks that have stayed on their pixels when they should have moved, and masks their places.
pub fn mask_rig_fixed<'a>(model: &mut Model, observations: impl IntoIterator<Item = &'a Observation>) {
    for fixed in observations {
        model.landmarks.disown(fixed.slot);
        model.body_masks[fixed.pair].add(fixed.found.pixel, model.time_ns);
    }
}

/// Learns from the inliers, retires the landmarks that keep failing, and stops tracking those that left the view.
pub fn update_landmarks(model: &mut Model, solution: &PoseSolution) {
    presume_missed(&mut model.landmarks, &solution.prediction);
    let stragglers =
        solution.observations.iter().filter(|one| one.is_still && one.chi2 > CUTOFF_CHI2 && !solution.is_contested);
    mask_rig_fixed(model, solution.rig_fixed.iter().chain(stragglers));
    let (landmarks, time_ns) = (&mut model.landmarks, model.time_ns);
    for observation in &solution.observations {
        let Some(landmark) = landmarks.get_mut(observation.slot) else { continue };
        if observation.is_inlier {
            let expected = &solution.prediction.expected[observation.pair][observation.query];
            // A patch from before the first twist is taken to have been blurred as its first image with one is.
            if let (None, Some(twist)) = (landmark.reference_velocity, &model.twist) {
                let view = model.cameras.view(observation.pair, Side::Left, &model.world_from_base);
                landmark.reference_velocity = view.pixel_velocity(&observation.point, twist);
            }
            landmark.note_inlier(&observation.found, time_ns);
            landmark.learn_slope(&expected.expectation, observation.shear_axis, &observation.found);
        } else if !observation.is_proven {
            landmark.give_up();
        }
    }
    landmarks.retire_missed();
    landmarks.prune_tracked();
}

/// Counts a miss for each landmark that was searched for. The others of the same pairs have left the view, or are masked.
fn presume_missed(landmarks: &mut Landmarks, prediction: &Prediction) {
    for pair in prediction.pairs().iter() {
        // The queries are in the order of the tracked landmarks.
        let mut searched = prediction.expected[pair].iter().map(|expected| expected.slot).peekable();
        landmarks.for_each_tracked(pair, |slot, landmark| match searched.next_if_eq(&slot) {
            Some(_) => landmark.note_miss(),
            None => landmark.is_tracked = false,
        });
    }
}
