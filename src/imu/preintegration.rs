//! The readings of a span as one measurement, and the motion of the base that it gives: `docs/maths.md#preintegration`.
//!
//! Nine-vectors hold a position, a rotation and a velocity. A rotation is perturbed on the right.

use nalgebra::{Isometry3, Matrix3, Rotation3, SMatrix, SVector, UnitQuaternion, Vector3};

use super::samples::{Reading, Span};
use super::state::{
    ACCEL_BIAS, ACCEL_SCALE, GRAVITY, GYRO_BIAS, GYRO_SCALE, InertialState, MOUNT, STATE_SIZE, TIME_OFFSET, VELOCITY,
};
use crate::Imu;
use crate::geometry::se3::arc;

/// Below this rate, in rad/s, a gyro's readings are largely its noise, and would pass that off as its scale and its clock.
pub const MIN_TELLING_RATE: f64 = 0.05;

pub type Matrix9 = SMatrix<f64, 9, 9>;
type ByState = SMatrix<f64, 9, STATE_SIZE>;

/// How the IMU would have moved from rest with no gravity, in its axes at the start.
#[derive(Debug, Clone, Copy, Default)]
struct Increments {
    duration_s: f64,
    position: Vector3<f64>,
    rotation: Rotation3<f64>,
    velocity: Vector3<f64>,
}

/// What one reading does. Its force acts in the axes of its middle.
struct Midpoint {
    middle: Rotation3<f64>,
    acceleration: Vector3<f64>,
    turn: Rotation3<f64>,
}

/// The increments of a span, with their Jacobians and their covariance.
#[derive(Debug, Clone)]
pub struct Preintegration {
    imu: Imu,
    /// The state that the readings were corrected by.
    at: InertialState,
    mean: Increments,
    by_state: ByState,
    covariance: Matrix9,
}

/// Where a span takes the base.
pub struct Transition {
    /// From its pose at the start. It is perturbed as any pose.
    pub motion: Isometry3<f64>,
    /// The IMU's, in base axes at the end.
    pub velocity: Vector3<f64>,
    /// Of those two, by the state at the start.
    pub by_state: ByState,
    /// What the noise of the readings gives them.
    pub covariance: Matrix9,
}

fn set<const R: usize, const C: usize>(
    matrix: &mut SMatrix<f64, R, C>,
    row: usize,
    column: usize,
    block: Matrix3<f64>,
) {
    matrix.fixed_view_mut::<3, 3>(row, column).copy_from(&block);
}

fn stacked(position: Vector3<f64>, rotation: Vector3<f64>, velocity: Vector3<f64>) -> SVector<f64, 9> {
    SVector::from_iterator([position, rotation, velocity].iter().flatten().copied())
}

/// The motion of a span's [`Transition`] alone, which is far quicker.
pub fn mean_motion(span: &Span, state: &InertialState, imu: &Imu) -> Isometry3<f64> {
    let mut mean = Increments::default();
    for Reading { duration_s, gyro, accel, .. } in &span.readings {
        let (rate, force) = state.corrected(gyro, accel);
        mean.add(&rate, &force, *duration_s);
    }
    mean.of_base(state, &state.applied_to(imu).base_from_imu).0
}

impl Increments {
    fn add(&mut self, rate: &Vector3<f64>, force: &Vector3<f64>, dt: f64) -> Midpoint {
        let half_turn = Rotation3::new(rate * dt / 2.0);
        let middle = self.rotation * half_turn;
        let (acceleration, turn) = (middle * force, half_turn * half_turn);
        self.position += (self.velocity + acceleration * dt / 2.0) * dt;
        self.velocity += acceleration * dt;
        self.rotation *= turn;
        self.duration_s += dt;
        Midpoint { middle, acceleration, turn }
    }

    /// The base's motion from a state at the start, and its rotation as a matrix.
    fn of_base(&self, state: &InertialState, base_from_imu: &Isometry3<f64>) -> (Isometry3<f64>, Rotation3<f64>) {
        let (mount, lever) = (base_from_imu.rotation.to_rotation_matrix(), base_from_imu.translation.vector);
        let start_from_end = mount * self.rotation * mount.inverse();
        let unforced = (state.triple(VELOCITY) + state.triple(GRAVITY) * self.duration_s / 2.0) * self.duration_s;
        let translation = lever + unforced + mount * self.position - start_from_end * lever;
        let rotation = UnitQuaternion::new_normalize(*UnitQuaternion::from_rotation_matrix(&start_from_end));
        (Isometry3::from_parts(translation.into(), rotation), start_from_end)
    }
}

impl Preintegration {
    /// The span must have been cut at the time offset of `at`.
    pub fn new(span: &Span, at: &InertialState, imu: &Imu) -> Self {
        let mut sum = Self {
            imu: *imu,
            at: *at,
            mean: Increments::default(),
            by_state: ByState::zeros(),
            covariance: Matrix9::zeros(),
        };
        span.readings.iter().for_each(|reading| sum.add(reading));

        let [(first_rate, first_force), (last_rate, last_force)] =
            span.edges.map(|it| at.corrected(&it.gyro, &it.accel));
        let Increments { duration_s, position, rotation, velocity } = sum.mean;
        let by_offset = stacked(
            velocity - first_force * duration_s - first_rate.cross(&position),
            last_rate - rotation.inverse() * first_rate,
            rotation * last_force - first_force - first_rate.cross(&velocity),
        );
        sum.by_state.set_column(TIME_OFFSET, &by_offset);
        if first_rate.norm().max(last_rate.norm()) < MIN_TELLING_RATE {
            sum.by_state.fixed_columns_mut::<2>(GYRO_SCALE).fill(0.0);
        }
        sum
    }

    pub fn duration_s(&self) -> f64 {
        self.mean.duration_s
    }

    fn add(&mut self, &Reading { duration_s: dt, ref gyro, ref accel, doubt }: &Reading) {
        let ((rate, force), earlier_rotation) = (self.at.corrected(gyro, accel), self.mean.rotation);
        let Midpoint { middle, acceleration, turn } = self.mean.add(&rate, &force, dt);

        let (mut carry, mut by_reading) = (Matrix9::identity(), SMatrix::<f64, 9, 6>::zeros());
        let by_rotation = -acceleration.cross_matrix() * earlier_rotation.matrix();
        let by_rate = -acceleration.cross_matrix() * middle.matrix() * dt / 2.0;
        for (row, weight) in [(0, dt * dt / 2.0), (6, dt)] {
            set(&mut carry, row, 3, weight * by_rotation);
            set(&mut by_reading, row, 0, weight * by_rate);
            set(&mut by_reading, row, 3, weight * middle.matrix());
        }
        set(&mut carry, 0, 6, dt * Matrix3::identity());
        set(&mut carry, 3, 3, turn.matrix().transpose());
        set(&mut by_reading, 3, 0, dt * arc(&(rate * dt)).transpose());

        let (by_gyro, by_accel) = (by_reading.fixed_columns::<3>(0), by_reading.fixed_columns::<3>(3));
        let mut added = ByState::zeros();
        for (by_own, value, bias, scale) in
            [(by_gyro, rate, GYRO_BIAS, GYRO_SCALE), (by_accel, force, ACCEL_BIAS, ACCEL_SCALE)]
        {
            let gain = 1.0 + self.at.0[scale];
            added.fixed_columns_mut::<3>(bias).copy_from(&(-gain * by_own));
            added.set_column(scale, &(by_own * value / gain));
        }
        self.by_state = carry * self.by_state + added;

        let of_gyro = self.imu.noise.gyro_noise_density.powi(2) + doubt[0];
        let of_accel = self.imu.noise.accel_noise_density.powi(2) + doubt[1];
        self.covariance = carry * self.covariance * carry.transpose()
            + (of_gyro * by_gyro * by_gyro.transpose() + of_accel * by_accel * by_accel.transpose()) / dt;
        // The noise also changes within the reading, which moves the position and not the velocity.
        (0..3).for_each(|axis| self.covariance[(axis, axis)] += of_accel * dt.powi(3) / 12.0);
    }

    /// From a state at the start. What it has changed by since the readings were summed counts to the first order.
    pub fn transition(&self, state: &InertialState) -> Transition {
        let (change, time_s) = (self.by_state * (state.0 - self.at.0), self.mean.duration_s);
        let turn: Vector3<f64> = change.fixed_rows::<3>(3).into();
        let (position, velocity) = (self.mean.position + change.xyz(), self.mean.velocity + change.fixed_rows::<3>(6));
        let rotation = self.mean.rotation * Rotation3::new(turn);

        let base_from_imu = state.applied_to(&self.imu).base_from_imu;
        let corrected = Increments { duration_s: time_s, position, rotation, velocity };
        let (motion, start_from_end) = corrected.of_base(state, &base_from_imu);
        let end_from_start = start_from_end.inverse().into_inner();
        let mount = base_from_imu.rotation.to_rotation_matrix().into_inner();
        let end_velocity =
            end_from_start * (state.triple(VELOCITY) + state.triple(GRAVITY) * time_s + mount * velocity);

        let (mut by_sum, mut by_state) = (Matrix9::zeros(), ByState::zeros());
        let (end_from_imu, by_mount) = (end_from_start * mount, arc(&state.triple(MOUNT)).transpose());
        set(&mut by_sum, 0, 0, end_from_imu);
        set(&mut by_sum, 3, 3, mount * arc(&turn).transpose());
        set(&mut by_sum, 6, 6, end_from_imu);
        set(&mut by_state, 0, VELOCITY, time_s * end_from_start);
        set(&mut by_state, 0, GRAVITY, time_s * time_s / 2.0 * end_from_start);
        set(&mut by_state, 0, MOUNT, -end_from_imu * position.cross_matrix() * by_mount);
        set(&mut by_state, 3, MOUNT, (end_from_imu - mount) * by_mount);
        set(&mut by_state, 6, VELOCITY, end_from_start);
        set(&mut by_state, 6, GRAVITY, time_s * end_from_start);
        set(&mut by_state, 6, MOUNT, -end_from_imu * velocity.cross_matrix() * by_mount);
        // A rotation at the end swings the base about the IMU, and turns the axes of the velocity.
        let mut swing = Matrix9::identity();
        set(&mut swing, 0, 3, base_from_imu.translation.vector.cross_matrix());
        set(&mut swing, 6, 3, end_velocity.cross_matrix());
        let by_sum = swing * by_sum;

        Transition {
            motion,
            velocity: end_velocity,
            by_state: swing * by_state + by_sum * self.by_state,
            covariance: by_sum * self.covariance * by_sum.transpose(),
        }
    }
}
