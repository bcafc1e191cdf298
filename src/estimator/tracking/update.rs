//! What a frame's final pose says about the landmarks.

use super::prediction::Prediction;
use super::solution::PoseSolution;
use crate::estimator::landmarks::Landmarks;

/// Learns from the inliers, retires the landmarks that keep failing, and stops tracking those that left the view.
pub fn update_landmarks(landmarks: &mut Landmarks, solution: &PoseSolution, time_ns: i64) {
    presume_missed(landmarks, &solution.prediction);
    for observation in &solution.observations {
        let Some(landmark) = landmarks.get_mut(observation.slot) else { continue };
        if observation.is_inlier {
            let expected = &solution.prediction.expected[observation.pair][observation.query];
            landmark.note_inlier(&observation.found, time_ns);
            landmark.learn_slope(&expected.expectation, expected.shear_axis, &observation.found);
        } else if !observation.is_proven {
            landmark.give_up();
        }
    }
    landmarks.retire_missed();
    landmarks.prune_tracked();
}

/// Counts a miss for each landmark that was searched for. The others of the same pairs have left the view.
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
