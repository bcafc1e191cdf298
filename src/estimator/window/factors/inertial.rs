//! The IMU between two keyframes: `docs/maths.md#the-inertial-factor`.
//!
//! ```text
//! e₁ = log(M⁻¹ T₁⁻¹ T₂)          e₂ = v₂ - v          e₃ = b₂ - b₁
//! ```
//!
//! `M` and `v` are the motion and the velocity that the preintegrated readings give from the first keyframe's state.

use nalgebra::{SMatrix, SVector};

use super::KeyframeTerm;
use crate::ImuNoise;
use crate::estimator::window::state::{IMU_SIZE, INERTIAL_SIZE, KeyframeState, SharedInertial};
use crate::geometry::se3::{adjoint, log, log_by_step};
use crate::imu::state::{GRAVITY, GYRO_BIAS, InertialState, VELOCITY};
use crate::imu::{Preintegration, Transition};

/// Where each part of a term's unknowns starts: those that all keyframes share, and each one's pose and inertial state.
const FIRST_POSE: usize = IMU_SIZE;
const FIRST_INERTIAL: usize = FIRST_POSE + 6;
const SECOND_POSE: usize = FIRST_INERTIAL + INERTIAL_SIZE;
const SECOND_INERTIAL: usize = SECOND_POSE + 6;
pub const UNKNOWNS: usize = SECOND_INERTIAL + INERTIAL_SIZE;
/// The rows of the motion and the velocity, which those of the biases follow.
const MOTION_ROWS: usize = 9;

/// The window counts less than its observations say of one step. The IMU would outweigh them if it counted in full.
const SHARE: f64 = 0.15;

pub type Term = KeyframeTerm<{ MOTION_ROWS + 6 }, UNKNOWNS>;

/// What ties a keyframe's inertial state to the one before.
pub struct InertialFactor {
    /// With the matrix that whitens its error. `None` where only the biases are tied.
    motion: Option<(Preintegration, SMatrix<f64, 9, 9>)>,
    /// One over the sigma of each bias's walk.
    per_walk: [f64; 2],
}

impl InertialFactor {
    /// `at` is about the first keyframe's state. `image_variance_share` is the [`Loss`](super::super::loss::Loss)'s: what the
    /// observations are denied of their information, the IMU is denied too.
    pub fn new(
        readings: Option<Preintegration>,
        at: &InertialState,
        noise: &ImuNoise,
        interval_s: f64,
        image_variance_share: f64,
    ) -> Self {
        let share = SHARE * image_variance_share;
        let motion = readings.and_then(|readings| {
            let whitening = readings.transition(at).covariance.cholesky()?.unpack().try_inverse()?;
            Some((readings, share.sqrt() * whitening))
        });
        let per_walk = [noise.gyro_random_walk, noise.accel_random_walk].map(|walk| (share / interval_s).sqrt() / walk);
        Self { motion, per_walk }
    }

    pub fn linearise(&self, shared: &SharedInertial, [first, second]: [&KeyframeState; 2]) -> Term {
        let mut term = Term { error: SVector::zeros(), jacobian: SMatrix::zeros() };
        for axis in 0..6 {
            let (row, bias, per_walk) = (MOTION_ROWS + axis, GYRO_BIAS + axis, self.per_walk[axis / 3]);
            term.error[row] = per_walk * (second.inertial[bias] - first.inertial[bias]);
            term.jacobian[(row, FIRST_INERTIAL + bias)] = -per_walk;
            term.jacobian[(row, SECOND_INERTIAL + bias)] = per_walk;
        }
        let Some((readings, whitening)) = &self.motion else { return term };

        let state = first.inertial_state(shared);
        let Transition { motion, velocity, by_state, .. } = readings.transition(&state);
        let step = first.world_from_base.inv_mul(&second.world_from_base);
        let miss = log(&motion.inv_mul(&step));
        let mut error = SVector::<f64, MOTION_ROWS>::zeros();
        error.fixed_rows_mut::<6>(0).copy_from(&miss);
        error.fixed_rows_mut::<3>(6).copy_from(&(second.inertial.fixed_rows::<3>(VELOCITY) - velocity));

        let mut by_state = -by_state;
        let miss_by_state = log_by_step(&-miss) * by_state.fixed_rows::<6>(0);
        by_state.fixed_rows_mut::<6>(0).copy_from(&miss_by_state);
        let (mut jacobian, by_second) = (SMatrix::<f64, MOTION_ROWS, UNKNOWNS>::zeros(), log_by_step(&miss));
        jacobian.fixed_columns_mut::<IMU_SIZE>(0).copy_from(&by_state.columns_range(GRAVITY..));
        jacobian.fixed_columns_mut::<INERTIAL_SIZE>(FIRST_INERTIAL).copy_from(&by_state.columns_range(..GRAVITY));
        jacobian.fixed_view_mut::<6, 6>(0, FIRST_POSE).copy_from(&(-by_second * adjoint(&step.inverse())));
        jacobian.fixed_view_mut::<6, 6>(0, SECOND_POSE).copy_from(&by_second);
        jacobian.fixed_view_mut::<3, 3>(6, SECOND_INERTIAL + VELOCITY).fill_with_identity();
        // The window has gravity in the world, and the readings need it in the first keyframe's axes.
        let (by_gravity, world_from_base) = (by_state.fixed_columns::<3>(GRAVITY), first.world_from_base.rotation);
        jacobian.fixed_columns_mut::<3>(0).copy_from(&(by_gravity * world_from_base.inverse().to_rotation_matrix()));
        let mut by_rotation = jacobian.fixed_columns_mut::<3>(FIRST_POSE + 3);
        by_rotation += by_gravity * state.triple(GRAVITY).cross_matrix();

        term.error.fixed_rows_mut::<MOTION_ROWS>(0).copy_from(&(whitening * error));
        term.jacobian.fixed_rows_mut::<MOTION_ROWS>(0).copy_from(&(whitening * jacobian));
        term
    }
}

/// Where a chain of inertial factors starts, the velocity and the biases are about the filter's: `e = (x - mean) / σ`.
pub struct InertialStart {
    pub mean: SVector<f64, INERTIAL_SIZE>,
    pub sigmas: SVector<f64, INERTIAL_SIZE>,
}

impl InertialStart {
    pub fn linearise(&self, state: &KeyframeState) -> KeyframeTerm<INERTIAL_SIZE, INERTIAL_SIZE> {
        KeyframeTerm {
            error: (state.inertial - self.mean).component_div(&self.sigmas),
            jacobian: SMatrix::from_diagonal(&self.sigmas.map(f64::recip)),
        }
    }
}
