//! The IMU's latest steps, which say how the motion of a longer step was spread over its time.

use std::collections::VecDeque;

use nalgebra::Vector6;

use super::filter::InertialStep;

/// As many frame sets as three pairs at 60 Hz have between two of a pair at 6 Hz.
const MAX_STEPS: usize = 32;
/// The steps' durations are on the IMU's clock, whose estimated offset moves.
const SLACK_S: f64 = 1e-3;

/// The twist and the duration of each, newest first.
#[derive(Default)]
pub struct RecentSteps(VecDeque<(Vector6<f64>, f64)>);

impl RecentSteps {
    pub fn add(&mut self, step: &InertialStep) {
        self.0.truncate(MAX_STEPS - 1);
        self.0.push_front((step.twist(), step.duration_s));
    }

    /// That of the step before the newest, or else rest.
    pub fn earlier_twist(&self) -> Vector6<f64> {
        self.0.get(1).map_or_else(Vector6::zeros, |(twist, _)| *twist)
    }

    /// The mean twist of the last `duration_s`. `None` if the steps do not go back so far.
    pub fn mean_twist(&self, duration_s: f64) -> Option<Vector6<f64>> {
        let (mut sum, mut left_s) = (Vector6::zeros(), duration_s);
        for (twist, step_s) in &self.0 {
            let used_s = step_s.min(left_s);
            (sum, left_s) = (sum + used_s * twist, left_s - used_s);
        }
        (left_s < SLACK_S && left_s < duration_s).then(|| sum / (duration_s - left_s))
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{Isometry3, Matrix6};

    use super::*;

    #[test]
    fn the_mean_twist_is_that_of_the_newest_steps_as_far_as_they_go() {
        let mut recent = RecentSteps::default();
        for (metres, duration_s) in [(0.02, 0.02), (0.04, 0.01)] {
            let (motion, covariance) = (Isometry3::translation(metres, 0.0, 0.0), Matrix6::zeros());
            recent.add(&InertialStep { motion, duration_s, covariance, drift_covariance: covariance });
        }
        for (duration_s, speed) in [(0.005, 4.0), (0.02, 2.5), (0.03, 2.0)] {
            assert!((recent.mean_twist(duration_s).unwrap().x - speed).abs() < 1e-9, "{duration_s}");
        }
        assert_eq!([0.0, 0.04].map(|duration_s| recent.mean_twist(duration_s)), [None; 2]);
    }
}
