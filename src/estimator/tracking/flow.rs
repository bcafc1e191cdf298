//! Whether a picture has moved, by its landmarks. A codec changes the pixels of one that has not.

use nalgebra::Vector2;

use super::consensus::MIN_INLIERS;
use super::prediction::Prediction;
use crate::estimator::landmarks::Landmarks;
use crate::frontend::work::Batch;

/// A codec that refines a picture moves its matches by less than this, and by a third of it as a rule.
const UNMOVED_PX: f32 = 0.3;
const CODEC_SIGMA_PX: f32 = UNMOVED_PX / 3.0;
/// The rest may be mismatches.
const NEARLY_ALL: f64 = 0.8;
/// A rig that brakes at under 1 g, from a speed that 1 g takes a frame to lose, goes on by more than this share of a step.
const STOPPED_SHARE: f32 = 0.1;

/// How a pair's landmarks have moved since each last agreed with the pose.
#[derive(Debug, Clone, Copy, Default)]
pub struct Flow {
    /// Nearly all that were found are where they were.
    pub is_unmoved: bool,
    /// And those that were on the move have gone under half of the way that they should have, however short that was.
    pub may_have_stopped: bool,
    /// And it was long enough to show that they have gone next to none of it.
    pub has_stopped: bool,
}

impl Flow {
    /// The share of the way is `Σ flow · expected / Σ |expected|²`.
    pub fn of(landmarks: &Landmarks, prediction: &Prediction, pair: usize, batch: &Batch) -> Self {
        let (mut matched, mut unmoved, mut gone, mut way) = (0, 0, 0.0, 0.0);
        for ((expected, query), found) in prediction.expected[pair].iter().zip(&batch.queries).zip(&batch.matches) {
            let Some(landmark) = landmarks.get(expected.slot).filter(|_| found.score > 0.0) else { continue };
            let [flow, expected] =
                [found.pixel, query.pixel].map(|pixel| Vector2::from(pixel) - Vector2::from(landmark.last_pixel));
            let is_unmoved = flow.norm() < UNMOVED_PX;
            (matched, unmoved) = (matched + 1, unmoved + usize::from(is_unmoved));
            // What is fixed to the rig never was on the move.
            if is_unmoved && !landmark.is_still(found) {
                (gone, way) = (gone + flow.dot(&expected), way + expected.norm_squared());
            }
        }
        let is_unmoved = unmoved >= MIN_INLIERS && unmoved as f64 >= NEARLY_ALL * f64::from(matched);
        let share_sigma = CODEC_SIGMA_PX / way.sqrt();
        Self {
            is_unmoved,
            may_have_stopped: is_unmoved && gone < way / 2.0,
            has_stopped: is_unmoved && gone < STOPPED_SHARE * way && share_sigma < STOPPED_SHARE / 2.0,
        }
    }
}
