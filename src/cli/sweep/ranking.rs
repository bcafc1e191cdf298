//! Which run of a sweep is the best.

use crate::State;
use crate::cli::report::summary::Summary;

/// Two good runs differ by up to this share of the frame sets in how many are measured, or `tracking`.
const CHANCE_SHARE: f64 = 0.02;

/// The frame sets whose pose was measured.
pub fn measured(summary: &Summary) -> usize {
    summary.count(State::Tracking) + summary.count(State::Degraded)
}

/// How well the landmarks together fix the pose. The residual alone falls with the budget, which keeps the best corners.
pub fn standard_error_px(summary: &Summary) -> Option<f64> {
    (summary.median_inliers > 0.0).then(|| summary.median_residual_px / summary.median_inliers.sqrt())
}

/// Sorts the best first: a run that is lost or degraded markedly more often than another loses, whatever its error.
pub fn rank<T>(runs: &mut [T], summary_of: impl Fn(&T) -> &Summary) {
    let tracking = |summary: &Summary| summary.count(State::Tracking);
    let most = |count: &dyn Fn(&Summary) -> usize| runs.iter().map(|run| count(summary_of(run))).max().unwrap_or(0);
    let (most_measured, most_tracking) = (most(&measured), most(&tracking));
    let chance = (CHANCE_SHARE * most_measured as f64).ceil() as usize;
    let shortfall = |count: usize, most: usize| (most - count).saturating_sub(chance);
    let health = |summary: &Summary| {
        let unmeasured = most_measured - measured(summary);
        (shortfall(measured(summary), most_measured), shortfall(tracking(summary), most_tracking), unmeasured)
    };
    let has_truth = runs.iter().any(|run| summary_of(run).ate_rmse_m.is_some());
    let error = |summary: &Summary| {
        if has_truth { summary.ate_rmse_m } else { standard_error_px(summary) }.unwrap_or(f64::INFINITY)
    };
    runs.sort_by(|first, second| {
        let (first, second) = (summary_of(first), summary_of(second));
        health(first).cmp(&health(second)).then(error(first).total_cmp(&error(second)))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 200 frame sets, the rest of which are lost.
    fn run(tracking: usize, degraded: usize, ate_rmse_m: Option<f64>, [residual_px, inliers]: [f64; 2]) -> Summary {
        let states =
            [(State::Tracking, tracking), (State::Degraded, degraded), (State::Lost, 200 - tracking - degraded)];
        Summary { ate_rmse_m, median_residual_px: residual_px, median_inliers: inliers, ..Summary::of_states(&states) }
    }

    #[track_caller]
    fn assert_wins(better: Summary, worse: Summary) {
        let mut runs = [("worse", worse), ("better", better)];
        rank(&mut runs, |(_, summary)| summary);
        assert_eq!(runs[0].0, "better");
    }

    #[test]
    fn a_run_that_hardly_reaches_tracking_loses_with_or_without_truth() {
        let (rich, poor) = ([0.3, 200.0], [0.01, 25.0]);
        assert_wins(run(200, 0, None, rich), run(20, 180, None, poor));
        assert_wins(run(200, 0, Some(0.02), rich), run(20, 180, Some(0.01), poor));
        assert_wins(run(199, 0, None, rich), run(20, 180, None, poor));
        assert_wins(run(20, 180, None, poor), run(150, 0, None, rich));
    }

    #[test]
    fn among_healthy_runs_the_error_decides_and_few_landmarks_gain_nothing_by_fitting_well() {
        assert_wins(run(198, 2, Some(0.01), [0.3, 50.0]), run(200, 0, Some(0.02), [0.1, 200.0]));
        assert_wins(run(200, 0, None, [0.12, 200.0]), run(200, 0, None, [0.1, 50.0]));
        assert_wins(run(200, 0, None, [0.1, 190.0]), run(200, 0, None, [0.2, 200.0]));
    }
}
