//! The covariance of the published pose, and the errors that repeat in every step: `docs/maths.md#the-published-pose`.

use nalgebra::{Isometry3, Matrix3, Matrix6, SMatrix, Vector3, Vector6};

use crate::estimator::{MOUNT_ROTATION_RAD, MOUNT_TRANSLATION_M};
use crate::geometry::se3::{carry, rotate_both};

/// One sigma of the scale, which is that of the baselines: a tenth of a millimetre in ten centimetres.
const SCALE_SHARE: f64 = 1e-3;
/// The roll and the pitch.
const TILT: [usize; 2] = [3, 4];

/// All is in odom axes.
#[derive(Clone, Default)]
pub struct PoseCovariance {
    /// Of the present landmarks, as the estimator knows it.
    drift: Matrix6<f64>,
    /// Of earlier landmarks, and of all motion that was not measured.
    pub rest: Matrix6<f64>,
    /// The variances as last published.
    floor: Vector6<f64>,
    /// That of gravity's direction, while odom follows it. Drift and doubtful steps leave the roll and the pitch no more.
    pub max_tilt_variance: Option<f64>,
}

impl PoseCovariance {
    /// Of a first pose with these variances.
    pub fn starting_with(variances: &Vector6<f64>) -> Self {
        Self { rest: Matrix6::from_diagonal(variances), ..Self::default() }
    }

    /// Follows the pose through a step, of which `unmeasured`, in base axes, is not known.
    pub fn advance(&mut self, before: &Isometry3<f64>, after: &Isometry3<f64>, unmeasured: &Matrix6<f64>) {
        // An error in the heading so far swings the whole step.
        let swing = (before.translation.vector - after.translation.vector).into();
        self.drift = carry(&swing, &self.drift);
        self.rest = carry(&swing, &self.rest) + in_odom(after, unmeasured);
    }

    /// `drift` is in the axes of the base.
    pub fn set_drift(&mut self, odom_from_base: &Isometry3<f64>, drift: &Matrix6<f64>) {
        self.drift = in_odom(odom_from_base, drift);
    }

    /// New landmarks know nothing of the old ones' drift.
    pub fn start_landmarks(&mut self) {
        self.rest += std::mem::take(&mut self.drift);
    }

    /// Says that gravity has shown the roll and the pitch, to within this variance.
    pub fn level(&mut self, variance: f64) {
        for axis in TILT {
            self.rest.fill_row(axis, 0.0);
            self.rest.fill_column(axis, 0.0);
            (self.rest[(axis, axis)], self.floor[axis]) = (variance, 0.0);
        }
    }

    /// `pending` is the step to the best pose, which the published one has yet to take.
    pub fn publish(&mut self, odom_from_base: &Isometry3<f64>, pending: &Vector6<f64>) -> Matrix6<f64> {
        let turned = odom_from_base.rotation.to_rotation_matrix().into_inner() - Matrix3::identity();
        let total = self.with_tilt_bounded(self.drift + self.rest)
            + in_odom(odom_from_base, &(pending * pending.transpose()))
            + unobservable(&odom_from_base.translation.vector, &turned);
        // On the way back errors cancel, but a filter downstream expects drift only to grow.
        self.floor = self.floor.sup(&total.diagonal());
        total + Matrix6::from_diagonal(&(self.floor - total.diagonal()))
    }

    /// It scales their rows and columns, and so keeps their correlations.
    fn with_tilt_bounded(&self, mut covariance: Matrix6<f64>) -> Matrix6<f64> {
        for axis in TILT {
            if let Some(most) = self.max_tilt_variance.filter(|&most| covariance[(axis, axis)] > most) {
                let factor = (most / covariance[(axis, axis)]).sqrt();
                covariance.row_mut(axis).scale_mut(factor);
                covariance.column_mut(axis).scale_mut(factor);
            }
        }
        covariance
    }
}

fn in_odom(odom_from_base: &Isometry3<f64>, covariance: &Matrix6<f64>) -> Matrix6<f64> {
    let into_odom = rotate_both(&odom_from_base.rotation);
    into_odom * covariance * into_odom.transpose()
}

/// What the errors that no image shows add to the covariance of a twist.
pub fn unobservable_in_twist(twist: &Vector6<f64>) -> Matrix6<f64> {
    unobservable(&twist.xyz(), &twist.fixed_rows::<3>(3).cross_matrix())
}

/// No image shows where the cameras as a whole sit on the base, or how large the rig is. `turned` is the motion's `R - I`.
fn unobservable(translation: &Vector3<f64>, turned: &Matrix3<f64>) -> Matrix6<f64> {
    let mut by_errors = SMatrix::<f64, 6, 7>::zeros();
    by_errors.fixed_view_mut::<3, 3>(0, 0).copy_from(&(MOUNT_TRANSLATION_M * turned));
    by_errors.fixed_view_mut::<3, 3>(0, 3).copy_from(&(MOUNT_ROTATION_RAD * translation.cross_matrix()));
    by_errors.fixed_view_mut::<3, 3>(3, 3).copy_from(&(MOUNT_ROTATION_RAD * turned));
    by_errors.fixed_view_mut::<3, 1>(0, 6).copy_from(&(SCALE_SHARE * translation));
    by_errors * by_errors.transpose()
}
