//! Whether a picture has moved, by its landmarks. A codec changes the pixels of one that has not.

use nalgebra::Vector2;

use super::consensus::MIN_INLIERS;
use super::prediction::Prediction;
use crate::estimator::landmarks::Landmarks;
use crate::frontend::work::Batch;

/// A codec that refines a picture moves its matches by less than this.
const UNMOVED_PX: f32 = 0.3;
/// A landmark has stopped if it has gone under this share of the way that it should have.
const STOPPED_SHARE: f32 = 0.3;
/// The rest may be mismatches.
const NEARLY_ALL: f64 = 0.8;

/// How a pair's landmarks have moved since each last agreed with the pose.
#[derive(Debug, Clone, Copy, Default)]
pub struct Flow {
    /// Nearly all that were found are where they were.
    pub is_unmoved: bool,
    /// So are those that were on the move, and should have gone on. What is fixed to the rig never was.
    pub has_stopped: bool,
}

impl Flow {
    pub fn of(landmarks: &Landmarks, prediction: &Prediction, pair: usize, batch: &Batch) -> Self {
        let (mut unmoved, mut stopped) = (Count::default(), Count::default());
        for ((expected, query), found) in prediction.expected[pair].iter().zip(&batch.queries).zip(&batch.matches) {
            let Some(landmark) = landmarks.get(expected.slot).filter(|_| found.score > 0.0) else { continue };
            let [flow_px, expected_px] = [found.pixel, query.pixel]
                .map(|pixel| Vector2::from(pixel).metric_distance(&Vector2::from(landmark.last_pixel)));
            unmoved.add(flow_px < UNMOVED_PX);
            if expected_px > UNMOVED_PX && !landmark.is_still(found) {
                stopped.add(flow_px < STOPPED_SHARE * expected_px);
            }
        }
        Self { is_unmoved: unmoved.is_nearly_all(), has_stopped: unmoved.is_nearly_all() && stopped.is_nearly_all() }
    }
}

#[derive(Default)]
struct Count {
    those: usize,
    all: usize,
}

impl Count {
    fn add(&mut self, is_one: bool) {
        (self.those, self.all) = (self.those + usize::from(is_one), self.all + 1);
    }

    fn is_nearly_all(&self) -> bool {
        self.those >= MIN_INLIERS && self.those as f64 >= NEARLY_ALL * self.all as f64
    }
}
