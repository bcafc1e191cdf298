//! An error-state Kalman filter that carries the base from frame to frame: `docs/maths.md#the-filter`.
//!
//! Its pose is from the anchor, the frame that the images measure their next step from, and all else is in the base's or
//! the IMU's axes. So it needs no world frame, and lives through the loss of all landmarks.

use nalgebra::{Isometry3, Matrix3, Matrix6, SMatrix, SVector, Vector3, Vector6};

use super::preintegration::{Preintegration, Transition};
use super::samples::{ImuSample, Span};
use super::state::{
    ACCEL_BIAS, Belief, GRAVITY, GYRO_BIAS, GYRO_SCALE, InertialState, MOUNT, STATE_SIZE, TIME_OFFSET, VELOCITY,
};
use crate::Imu;
use crate::geometry::se3::{adjoint, carry, log, retract};

/// The pose comes first in the filter's errors, and then the state.
const STATE: usize = 6;
const SIZE: usize = STATE + STATE_SIZE;
/// Two clocks drift apart, in s/√s. In an hour that is a millisecond.
const TIME_OFFSET_WALK: f64 = 2e-5;
/// The IMU's mount flexes as a camera's does, in rad/√s.
const MOUNT_WALK: f64 = 5e-6;

type Covariance = SMatrix<f64, SIZE, SIZE>;

#[derive(Clone)]
pub struct Filter {
    pub anchor_from_base: Isometry3<f64>,
    pub state: InertialState,
    covariance: Covariance,
    holds_calibration: bool,
}

/// What a filter knows of its last `N` unknowns, whatever the others are.
pub struct Marginal<const N: usize> {
    mean: SVector<f64, N>,
    covariance: SMatrix<f64, N, N>,
}

/// How the IMU alone has moved the base since the last frame set. All is in the axes of the new pose.
#[derive(Debug, Clone)]
pub struct InertialStep {
    pub motion: Isometry3<f64>,
    pub duration_s: f64,
    pub covariance: Matrix6<f64>,
    /// What the covariance of the pose has gained. It is more, as the errors of steps follow each other.
    pub drift_covariance: Matrix6<f64>,
}

impl InertialStep {
    pub fn twist(&self) -> Vector6<f64> {
        log(&self.motion) / self.duration_s
    }
}

/// How a measured pose differs from the filter's, and the covariance of that.
pub struct Innovation {
    pub error: Vector6<f64>,
    pub covariance: Matrix6<f64>,
}

impl Innovation {
    pub fn chi2(&self) -> f64 {
        self.covariance.cholesky().map_or(f64::INFINITY, |factor| self.error.dot(&factor.solve(&self.error)))
    }
}

impl Filter {
    /// At the anchor.
    pub fn new(&Belief { state, ref sigmas, holds_calibration }: &Belief) -> Self {
        let variances = SVector::from_fn(|row, _| row.checked_sub(STATE).map_or(0.0, |row| sigmas.0[row].powi(2)));
        Self {
            anchor_from_base: Isometry3::identity(),
            state,
            covariance: Covariance::from_diagonal(&variances),
            holds_calibration,
        }
    }

    pub fn belief(&self) -> Belief {
        let sigmas = InertialState(SVector::from_fn(|row, _| self.covariance[(STATE + row, STATE + row)].sqrt()));
        Belief { state: self.state, sigmas, holds_calibration: self.holds_calibration }
    }

    /// The angle by which it has turned the stated mount, and one sigma of that.
    pub fn mount_correction_rad(&self) -> (f64, f64) {
        let rotation = self.state.triple(MOUNT);
        let axis = rotation.try_normalize(0.0).unwrap_or_default();
        (rotation.norm(), axis.dot(&(self.covariance.fixed_view::<3, 3>(STATE + MOUNT, STATE + MOUNT) * axis)).sqrt())
    }

    pub fn marginal<const N: usize>(&self) -> Marginal<N> {
        Marginal {
            mean: self.state.0.fixed_rows::<N>(STATE_SIZE - N).into(),
            covariance: self.covariance.fixed_view::<N, N>(SIZE - N, SIZE - N).into(),
        }
    }

    /// Forgets what it has learnt of those unknowns since then, and keeps what it knows of the rest for any value of them.
    pub fn restore<const N: usize>(&mut self, earlier: &Marginal<N>) {
        let own = self.marginal::<N>();
        let Some(factor) = own.covariance.cholesky() else { return };
        let by_those = factor.solve(&self.covariance.fixed_rows::<N>(SIZE - N)).transpose();
        self.add(&(by_those * (earlier.mean - own.mean)));
        let forgotten = by_those * (earlier.covariance - own.covariance) * by_those.transpose();
        self.covariance = (self.covariance + forgotten).symmetric_part();
    }

    /// The variance of gravity, summed over its axes, if the accelerometer's bias and the calibration were known. It is
    /// what the images have yet to show of the acceleration, and falls in any motion.
    pub fn acceleration_variance(&self) -> f64 {
        let mut covariance = self.covariance;
        for known in (STATE + ACCEL_BIAS..STATE + GRAVITY).chain(STATE + MOUNT..SIZE) {
            let with_known = covariance.column(known).into_owned();
            covariance -= with_known * with_known.transpose() / with_known[known];
        }
        covariance.fixed_view::<3, 3>(STATE + GRAVITY, STATE + GRAVITY).trace()
    }

    pub fn pose_covariance(&self) -> Matrix6<f64> {
        self.covariance.fixed_view::<6, 6>(0, 0).into()
    }

    pub fn propagate(&mut self, span: &Span, imu: &Imu) -> InertialStep {
        let sum = Preintegration::new(span, &self.state, imu);
        let Transition { motion, velocity, by_state, covariance: noise } = sum.transition(&self.state);
        let end_from_start = motion.rotation.inverse().to_rotation_matrix();
        let gravity = end_from_start * self.state.triple(GRAVITY);

        let mut by_transition = SMatrix::<f64, SIZE, 9>::identity();
        by_transition.fixed_view_mut::<3, 3>(STATE + GRAVITY, 3).copy_from(&gravity.cross_matrix());
        let mut by_errors = Covariance::identity();
        by_errors.fixed_view_mut::<6, 6>(0, 0).copy_from(&adjoint(&motion.inverse()));
        by_errors.fixed_view_mut::<3, 3>(STATE + VELOCITY, STATE + VELOCITY).fill(0.0);
        by_errors.fixed_view_mut::<3, 3>(STATE + GRAVITY, STATE + GRAVITY).copy_from(end_from_start.matrix());
        let mut by_earlier_state = by_errors.fixed_columns_mut::<STATE_SIZE>(STATE);
        by_earlier_state += by_transition * by_state;

        let (of_state, motion_by_state) =
            (self.covariance.fixed_view::<STATE_SIZE, STATE_SIZE>(STATE, STATE), by_state.fixed_rows::<6>(0));
        let covariance = motion_by_state * of_state * motion_by_state.transpose() + noise.fixed_view::<6, 6>(0, 0);
        let carried = carry(&motion.inverse(), &self.pose_covariance());
        self.covariance =
            by_errors * self.covariance * by_errors.transpose() + by_transition * noise * by_transition.transpose();
        let is_free = f64::from(!self.holds_calibration);
        let walks = [
            (GYRO_BIAS..ACCEL_BIAS, imu.noise.gyro_random_walk),
            (ACCEL_BIAS..GRAVITY, imu.noise.accel_random_walk),
            (MOUNT..MOUNT + 3, is_free * MOUNT_WALK),
            (TIME_OFFSET..STATE_SIZE, is_free * TIME_OFFSET_WALK),
        ];
        for (unknowns, walk) in walks {
            unknowns.for_each(|at| self.covariance[(STATE + at, STATE + at)] += walk * walk * sum.duration_s());
        }

        self.anchor_from_base *= motion;
        self.state.set_triple(VELOCITY, &velocity);
        self.state.set_triple(GRAVITY, &gravity);
        InertialStep {
            motion,
            duration_s: sum.duration_s(),
            covariance,
            drift_covariance: self.pose_covariance() - carried,
        }
    }

    /// Says that the images' idea of the pose has wandered off by this much.
    pub fn doubt_pose(&mut self, covariance: &Matrix6<f64>) {
        let mut own = self.covariance.fixed_view_mut::<6, 6>(0, 0);
        own += covariance;
    }

    /// Says that one triple of the state may be off by this much more, on each axis.
    pub fn doubt(&mut self, first: usize, sigma: f64) {
        (STATE + first..).take(3).for_each(|at| self.covariance[(at, at)] += sigma * sigma);
    }

    /// Multiplies the sigmas of what the gyro has shown, up to those of a start, as it was noisier than it was taken to be.
    pub fn doubt_gyro(&mut self, factor: f64) {
        let most = Belief::at_start(self.holds_calibration).sigmas;
        for unknown in (GYRO_BIAS..ACCEL_BIAS).chain(MOUNT..MOUNT + 3).chain([GYRO_SCALE, TIME_OFFSET]) {
            let at = STATE + unknown;
            let factor = (most.0[unknown] / self.covariance[(at, at)].sqrt()).clamp(1.0, factor);
            self.covariance.row_mut(at).scale_mut(factor);
            self.covariance.column_mut(at).scale_mut(factor);
        }
    }

    /// `noise` is the covariance of the measured pose.
    pub fn innovation(&self, anchor_from_base: &Isometry3<f64>, noise: &Matrix6<f64>) -> Innovation {
        Innovation {
            error: log(&self.anchor_from_base.inv_mul(anchor_from_base)),
            covariance: self.pose_covariance() + noise,
        }
    }

    pub fn update(&mut self, Innovation { error, covariance }: &Innovation) {
        let Some(factor) = covariance.cholesky() else { return };
        let with_pose: SMatrix<f64, SIZE, 6> = self.covariance.fixed_columns::<6>(0).into();
        let gain = with_pose * factor.inverse();
        self.add(&(gain * error));
        self.covariance = (self.covariance - gain * with_pose.transpose()).symmetric_part();
    }

    fn add(&mut self, step: &SVector<f64, SIZE>) {
        self.anchor_from_base = retract(&self.anchor_from_base, &step.fixed_rows::<6>(0).into());
        self.state.0 += step.fixed_rows::<STATE_SIZE>(STATE);
    }

    /// Takes the present pose for the anchor, exactly.
    pub fn anchor(&mut self) {
        self.anchor_from_base = Isometry3::identity();
        self.covariance.fixed_rows_mut::<6>(0).fill(0.0);
        self.covariance.fixed_columns_mut::<6>(0).fill(0.0);
    }

    /// The base's twist at the instant of a sample, and its covariance. `interval_s` is the time between samples.
    pub fn twist(&self, sample: &ImuSample, imu: &Imu, interval_s: f64) -> (Vector6<f64>, Matrix6<f64>) {
        let base_from_imu = self.state.applied_to(imu).base_from_imu;
        let rate = base_from_imu.rotation * self.state.corrected(&sample.gyro, &sample.accel).0;
        let block = |first: usize| Matrix3::from(self.covariance.fixed_view::<3, 3>(STATE + first, STATE + first));
        let (velocity, lever): (Vector3<f64>, _) = (self.state.triple(VELOCITY), base_from_imu.translation.into());

        let mut covariance = Matrix6::zeros();
        covariance.fixed_view_mut::<3, 3>(0, 0).copy_from(&block(VELOCITY));
        let of_rate = imu.noise.gyro_noise_density.powi(2) / interval_s + block(GYRO_BIAS).trace();
        covariance.fixed_view_mut::<3, 3>(3, 3).fill_diagonal(of_rate);
        let at_imu = Vector6::new(velocity.x, velocity.y, velocity.z, rate.x, rate.y, rate.z);
        (adjoint(&lever) * at_imu, carry(&lever, &covariance))
    }
}
