//! Error against the truth, and the statistics of timings.

use nalgebra::{Isometry3, Matrix3, Point3, Rotation3, Vector3};
use serde::Serialize;

use super::frames::Sample;
use crate::recording::trajectory::Trajectory;

/// A truth that moves less than this shows neither a scale nor a drift.
const MIN_MOTION_M: f64 = 0.001;
/// Drift is measured over this share of the path: long enough to outgrow the truth's noise, at any size of path.
const STRETCH_SHARE: f64 = 0.25;

/// An estimated position, and the true one at its stamp.
#[derive(Debug, Clone)]
pub struct Match {
    pub stamp_ns: i64,
    pub estimated: Point3<f64>,
    pub truth: Point3<f64>,
}

impl Match {
    pub fn error_m(&self) -> f64 {
        (self.estimated - self.truth).norm()
    }
}

/// The poses that have a truth.
pub fn with_truth(samples: &[Sample], truth: &Trajectory) -> Vec<Match> {
    let pair = |sample: &Sample| {
        let truth = truth.at(sample.stamp_ns)?.translation.vector.into();
        Some(Match { stamp_ns: sample.stamp_ns, estimated: sample.position?, truth })
    };
    samples.iter().filter_map(pair).collect()
}

/// Moves the truth rigidly onto the poses. Empty if there are under three.
pub fn align(mut matches: Vec<Match>) -> Vec<Match> {
    let Some(odom_from_world) = best_fit(&matches) else { return Vec::new() };
    matches.iter_mut().for_each(|pair| pair.truth = odom_from_world * pair.truth);
    matches
}

/// The rotation and translation, with no scale, that bring the truth closest to the estimates (Kabsch).
fn best_fit(matches: &[Match]) -> Option<Isometry3<f64>> {
    if matches.len() < 3 {
        return None;
    }
    let mean = |of: fn(&Match) -> Point3<f64>| {
        matches.iter().map(|pair| of(pair).coords).sum::<Vector3<f64>>() / matches.len() as f64
    };
    let (estimated, truth) = (mean(|pair| pair.estimated), mean(|pair| pair.truth));
    let spread: Matrix3<f64> =
        matches.iter().map(|pair| (pair.estimated.coords - estimated) * (pair.truth.coords - truth).transpose()).sum();
    let svd = spread.try_svd(true, true, f64::EPSILON, 1000)?;
    let (u, v_t) = (svd.u?, svd.v_t?);
    let no_mirror = Matrix3::from_diagonal(&Vector3::new(1.0, 1.0, (u * v_t).determinant()));
    let rotation = Rotation3::from_matrix_unchecked(u * no_mirror * v_t);
    Some(Isometry3::from_parts((estimated - rotation * truth).into(), rotation.into()))
}

/// The root of the mean squared position error.
pub fn ate_rmse_m(matches: &[Match]) -> Option<f64> {
    let squares: f64 = matches.iter().map(|pair| pair.error_m().powi(2)).sum();
    (!matches.is_empty()).then(|| (squares / matches.len() as f64).sqrt())
}

/// The factor that fits the aligned truth best to the estimates, less one (Umeyama).
pub fn scale_error(matches: &[Match]) -> Option<f64> {
    let count = matches.len() as f64;
    // The alignment has given both the same mean.
    let mean = matches.iter().map(|pair| pair.truth.coords).sum::<Vector3<f64>>() / count;
    let spread: f64 = matches.iter().map(|pair| (pair.truth.coords - mean).norm_squared()).sum();
    let shared: f64 = matches.iter().map(|pair| (pair.truth.coords - mean).dot(&(pair.estimated.coords - mean))).sum();
    (spread > count * MIN_MOTION_M.powi(2)).then(|| shared / spread - 1.0)
}

/// The mean error of the displacement over each stretch of the aligned path, in percent of the stretch's true length.
pub fn drift_percent(matches: &[Match]) -> Option<f64> {
    let mut along_m = vec![0.0];
    for step in matches.windows(2) {
        along_m.push(along_m[along_m.len() - 1] + (step[1].truth - step[0].truth).norm());
    }
    let stretch_m = Some(STRETCH_SHARE * along_m.last()?).filter(|&stretch_m| stretch_m > MIN_MOTION_M)?;
    let share = |(start, first): (usize, &Match)| {
        let end = along_m.partition_point(|&at_m| at_m < along_m[start] + stretch_m);
        let last = matches.get(end)?;
        Some(((last.estimated - first.estimated) - (last.truth - first.truth)).norm() / (along_m[end] - along_m[start]))
    };
    let shares: Vec<_> = matches.iter().enumerate().map_while(share).collect();
    Some(100.0 * shares.iter().sum::<f64>() / shares.len() as f64)
}

/// The length of the line through these points.
pub fn path_m(points: impl Iterator<Item = Point3<f64>> + Clone) -> f64 {
    points.clone().zip(points.skip(1)).fold(0.0, |length, (from, to)| length + (to - from).norm())
}

/// The median, the 99th percentile and the largest of some values. All are zero if there are none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Percentiles {
    /// Interpolates between ranks, as numpy does.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted: Vec<_> = values.into_iter().collect();
        sorted.sort_by(f64::total_cmp);
        let Some(&max) = sorted.last() else { return Self::default() };
        let at = |share: f64| {
            let rank = share * (sorted.len() - 1) as f64;
            sorted[rank as usize] * (1.0 - rank.fract()) + sorted[rank.ceil() as usize] * rank.fract()
        };
        Self { p50: at(0.5), p99: at(0.99), max }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::State;
    use crate::sim::standard_path;

    fn ate(estimate: impl Fn(Point3<f64>) -> Point3<f64>) -> f64 {
        ate_rmse_m(&aligned(estimate)).unwrap()
    }

    fn aligned(estimate: impl Fn(Point3<f64>) -> Point3<f64>) -> Vec<Match> {
        let poses: Vec<_> =
            (0..190).map(|step| (step * 100_000_000, standard_path(step as f64 / 10.0 + 1.0))).collect();
        let sample = |&(stamp_ns, pose): &(i64, Isometry3<f64>)| {
            let position = Some(estimate(pose.translation.vector.into()));
            Sample {
                stamp_ns,
                state: State::Tracking,
                position,
                speed_m_s: 0.0,
                inliers: 0,
                residual_px: 0.0,
                latency_ms: 0.0,
            }
        };
        let samples: Vec<_> = poses.iter().map(sample).collect();
        align(with_truth(&samples, &Trajectory::new(poses)))
    }

    #[test]
    fn alignment_forgives_a_rigid_move_but_not_scale_or_a_mirror() {
        let moved = Isometry3::new(Vector3::new(5.0, -2.0, 1.0), Vector3::new(0.3, 1.0, -2.0));
        assert!(ate(|point| moved * point) < 1e-9);
        // One lap of a circle of 3 m, 1% too large.
        assert!((ate(|point| point * 1.01) - 0.03).abs() < 1e-3);
        assert!(ate(|point| Point3::new(point.x, point.y, -point.z)) > 0.1);
    }

    #[test]
    fn a_path_that_is_too_small_has_that_scale_error_and_drift_and_a_standstill_has_neither() {
        let matches = aligned(|point| Isometry3::new(Vector3::x(), Vector3::z()) * (point * 0.98));
        assert!((scale_error(&matches).unwrap() + 0.02).abs() < 1e-9);
        // The chord of a quarter circle is 0.9 of its arc.
        assert!((drift_percent(&matches).unwrap() - 1.8).abs() < 0.05);
        for still in [vec![], vec![matches[0].clone(); 5]] {
            assert_eq!((scale_error(&still), drift_percent(&still)), (None, None));
        }
    }

    #[test]
    fn percentiles_interpolate_between_ranks() {
        assert_eq!(Percentiles::of([4.0, 1.0, 3.0, 2.0]).p50, 2.5);
        assert!((Percentiles::of((0..=200).map(f64::from)).p99 - 198.0).abs() < 1e-9);
    }
}
