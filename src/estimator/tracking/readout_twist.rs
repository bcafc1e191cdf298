//! The twist while a rolling shutter reads, from how it has bent the image: `docs/maths.md#the-time-of-an-observation`.
//!
//! A hand trembles within a frame, which no difference of poses shows. What that bends would go into the pose.

use nalgebra::{Isometry3, Matrix6, SMatrix, SVector, Vector6};

use super::observation::Observation;
use crate::estimator::model::Model;
use crate::estimator::robust::{MEDIAN_CHI2, cauchy_weight, rough_median};
use crate::geometry::se3::retract;

/// One sigma of the twist around that from the poses, in m/s and rad/s.
const TWIST_SIGMAS: Vector6<f64> = Vector6::new(0.1, 0.1, 0.1, 0.2, 0.2, 0.2);
/// The error is all but linear in the twist. The second round is for the weights.
const ROUNDS: usize = 2;

/// By the pose, and then by the twist.
struct NormalEquations {
    information: SMatrix<f64, 12, 12>,
    gradient: SVector<f64, 12>,
    /// How the gradient by the pose changes with the twist, if the readout time is a sigma off.
    by_unknown_readout: Matrix6<f64>,
}

/// Fits the pose and the cameras' twist together, from a pose that fits with their present one. Returns what the twist
/// and the readout time add to the covariance of a pose that is fitted with both held.
pub fn refine(model: &mut Model, observations: &[Observation], mut pose: Isometry3<f64>) -> Option<Matrix6<f64>> {
    let (from_poses, mut added) = (*model.cameras.twist(), Matrix6::zeros());
    model.twist_from_poses = Some(from_poses);
    for _ in 0..ROUNDS {
        let NormalEquations { mut information, mut gradient, by_unknown_readout } =
            linearise(model, observations, &pose)?;
        let twist = *model.cameras.twist();
        for (axis, sigma) in TWIST_SIGMAS.iter().enumerate() {
            information[(6 + axis, 6 + axis)] += sigma.powi(-2);
            gradient[6 + axis] += sigma.powi(-2) * (twist[axis] - from_poses[axis]);
        }
        let (covariance, if_held) =
            (information.cholesky()?.inverse(), information.fixed_view::<6, 6>(0, 0).cholesky()?.inverse());
        let unmodelled = if_held * by_unknown_readout * Matrix6::from_diagonal(&TWIST_SIGMAS);
        added = covariance.fixed_view::<6, 6>(0, 0) - if_held + unmodelled * unmodelled.transpose();

        let step = -covariance * gradient;
        pose = retract(&pose, &step.fixed_rows::<6>(0).into());
        model.cameras.set_twist(&(twist + step.fixed_rows::<6>(6)));
    }
    Some(added)
}

/// The loss is as wide as the errors are.
fn linearise(model: &Model, observations: &[Observation], pose: &Isometry3<f64>) -> Option<NormalEquations> {
    let views = model.cameras.left_views(pose);
    let term = |&Observation { pair, ref point, ref measured, .. }: &Observation| {
        let view = views[pair].at_row(measured.pixel.y);
        let error = view.project(point)?.against(measured);
        let unknown_s = view.time_by_correction(measured.pixel.y) * model.sigmas[pair].time_s;
        Some((error.value, error.by_pose(&view), view.after_stamp_s, unknown_s))
    };
    let terms: Vec<_> = observations.iter().filter_map(term).collect();
    let scale = (rough_median(terms.len(), |place| terms[place].0.norm_squared())? / MEDIAN_CHI2).max(1.0);

    let mut sums = NormalEquations {
        information: SMatrix::zeros(),
        gradient: SVector::zeros(),
        by_unknown_readout: Matrix6::zeros(),
    };
    for (error, by_pose, after_stamp_s, unknown_s) in terms {
        let weight = cauchy_weight(error.norm_squared() / scale);
        let by = |row, column| by_pose[(row, column % 6)] * if column < 6 { 1.0 } else { after_stamp_s };
        let jacobian = SMatrix::<f64, 2, 12>::from_fn(by);
        sums.information += weight * jacobian.tr_mul(&jacobian);
        sums.gradient += weight * jacobian.tr_mul(&error);
        sums.by_unknown_readout += weight * unknown_s * by_pose.tr_mul(&by_pose);
    }
    Some(sums)
}
