//! The truth beside a run.

use nalgebra::{Isometry3, Point3};

use super::samples::{Sample, Samples};
use super::score::{self, Match};
use crate::recording::trajectory::Trajectory;

/// Through a pause of the images, the truth is drawn at this interval, in at most this many steps.
const PAUSE_STEP_NS: i64 = 250_000_000;
const MAX_PAUSE_STEPS: i64 = 16;
/// A truth from a topic is not thinned until it has this many poses.
const MIN_THINNED: usize = 1 << 12;
/// Over an hour at 200 Hz. A truth that is further ahead of the images is on another clock.
const MAX_AHEAD: usize = 1 << 20;

/// A run's poses beside the true ones.
#[derive(Default)]
pub struct Comparison {
    /// Empty if under three poses have a truth.
    pub matches: Vec<Match>,
    pub frames_with_truth: usize,
    /// The truth in the odom frame, and whether the run has a pose there. `None` in the truth's gaps.
    pub true_path: Vec<Option<(Point3<f64>, bool)>>,
}

impl Comparison {
    /// Moves the truth rigidly onto the poses or, with too few of those, its start onto the origin.
    pub fn new(samples: &Samples, truth: &Trajectory) -> Self {
        let mut matches =
            Vec::from_iter(samples.kept().filter_map(|sample| Match::new(sample, &truth.at(sample.stamp_ns)?)));
        let kept_poses = samples.kept().filter_map(Sample::position).count();
        let frames_with_truth = (matches.len() * (samples.count - samples.without_pose)).div_ceil(kept_poses.max(1));

        let start = || Some(stamps_to_draw(samples).find_map(|(stamp_ns, _)| truth.at(stamp_ns))?.inverse());
        let odom_from_world = score::align(&mut matches).or_else(start).unwrap_or_default();
        let place = |(stamp_ns, has_pose)| Some((odom_from_world * truth.at(stamp_ns)? * Point3::origin(), has_pose));
        Self { matches, frames_with_truth, true_path: stamps_to_draw(samples).map(place).collect() }
    }
}

/// Those of the kept frame sets and of the pauses before them, and whether each has a pose.
fn stamps_to_draw(samples: &Samples) -> impl Iterator<Item = (i64, bool)> {
    samples.kept().flat_map(|&Sample { stamp_ns, interval_ns, odom_from_base, .. }| {
        let steps = (interval_ns / PAUSE_STEP_NS).clamp(1, MAX_PAUSE_STEPS);
        // A slow camera's every interval is that long, and is no pause.
        let steps = if interval_ns > 2 * samples.duration_ns / samples.count as i64 { steps } else { 1 };
        (0..steps)
            .rev()
            .map(move |back| (stamp_ns - back * (interval_ns / steps), back == 0 && odom_from_base.is_some()))
    })
}

/// The poses of a truth that comes with the images. It forgets those that no kept frame set needs.
#[derive(Default)]
pub struct TruePoses {
    poses: Vec<(i64, Isometry3<f64>)>,
    left_by_thinning: usize,
}

impl TruePoses {
    pub fn push(&mut self, stamp_ns: i64, pose: Isometry3<f64>, samples: &Samples) {
        self.poses.push((stamp_ns, pose));
        if self.poses.len() >= MIN_THINNED.max(2 * self.left_by_thinning) {
            self.thin(samples);
        }
    }

    pub fn into_trajectory(self) -> Option<Trajectory> {
        (!self.poses.is_empty()).then(|| Trajectory::new(self.poses))
    }

    fn thin(&mut self, samples: &Samples) {
        self.poses.sort_by_key(|&(stamp_ns, _)| stamp_ns);
        let mut is_needed = vec![false; self.poses.len()];
        let mut keep_from = |stamp_ns: i64, count: usize| {
            let before = self.poses.partition_point(|&(at_ns, _)| at_ns < stamp_ns).saturating_sub(1);
            is_needed[before..].iter_mut().take(count).for_each(|is_needed| *is_needed = true);
        };
        stamps_to_draw(samples).for_each(|(stamp_ns, _)| keep_from(stamp_ns, 2));
        keep_from(samples.last_stamp_ns.unwrap_or(i64::MIN), MAX_AHEAD);
        let mut is_needed = is_needed.into_iter();
        self.poses.retain(|_| is_needed.next() == Some(true));
        self.left_by_thinning = self.poses.len();
    }
}

#[cfg(test)]
mod tests {
    use super::super::samples::MAX_SAMPLES;
    use super::*;
    use crate::State;
    use crate::sim::standard_path;

    #[test]
    fn a_long_truth_is_thinned_and_gives_the_scores_of_the_whole() {
        let (mut samples, mut poses, count) = (Samples::default(), TruePoses::default(), 8 * MAX_SAMPLES);
        for frame in 0..count {
            // At 50 Hz, off the images' stamps and a little ahead of them.
            for stamp_ns in (0..5).map(|step| frame as i64 * 100_000_000 + step * 20_000_000 - 3_000_000) {
                poses.push(stamp_ns, standard_path(2.0 + stamp_ns as f64 / 1e9), &samples);
                assert!(poses.poses.len() <= 5 * MAX_SAMPLES);
            }
            let mut pose = standard_path(2.0 + frame as f64 / 10.0);
            pose.translation.vector *= 1.01;
            samples.push(Sample::at(frame, State::Tracking, pose));
        }
        let Comparison { matches, frames_with_truth, .. } =
            Comparison::new(&samples, &poses.into_trajectory().unwrap());
        assert_eq!(frames_with_truth, count);
        assert!((score::ate_rmse_m(&matches).unwrap() - 0.03).abs() < 2e-4);
        assert!((score::scale_error(&matches).unwrap() - 0.01).abs() < 1e-4);
    }

    #[test]
    fn the_true_path_goes_on_through_a_loss_and_a_pause_and_needs_no_pose_at_all() {
        let along = |frame: usize| Isometry3::translation(frame as f64, 0.0, 0.0);
        let truth = Trajectory::new((0..40).map(|frame| (frame as i64 * 100_000_000, along(frame + 7))).collect());
        let without_pose = |is_lost: fn(usize) -> bool| {
            let state = |frame| if is_lost(frame) { State::Lost } else { State::Tracking };
            let samples = (0..6).chain([15]).map(|frame| Sample::at(frame, state(frame), along(frame))).collect();
            let path = Comparison::new(&samples, &truth).true_path.into_iter().flatten();
            Vec::from_iter(path.filter(|(_, has_pose)| !has_pose).map(|(point, _)| (point.x * 1e3).round() / 1e3))
        };
        assert_eq!(without_pose(|frame| frame == 2), [2.0, 7.5, 10.0, 12.5]);
        assert_eq!(without_pose(|_| true), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 7.5, 10.0, 12.5, 15.0]);
    }
}
