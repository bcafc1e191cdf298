//! All that the window has marginalised, as one Gaussian on the states that are left: `docs/maths.md#the-prior`.
//!
//! It knows the poses only from the oldest keyframe, which the window holds still. So it can gain no false knowledge of
//! where the world is. How far that keyframe has drifted is kept beside it, as a covariance, which may grow for ever.

use std::ops::AddAssign;

use nalgebra::{DMatrix, DVector, Isometry3, Matrix6, Matrix6xX, Vector6};

use super::state::{KEYFRAME_SIZE, POSE, States, TWIST};
use crate::Camera;
use crate::estimator::calibration::{CORRECTION_SIZE, Correction, pair_information};
use crate::geometry::se3::adjoint;

/// Lets a state be marginalised that nothing has measured, in the inverse squares of its units.
const LEAST_INFORMATION: f64 = 1e-6;

/// The cost `δᵀ H δ + 2 gᵀ δ`, with `δ` the step from `at` to the states.
#[derive(Clone)]
pub struct Prior {
    pub at: States,
    pub information: DMatrix<f64>,
    pub gradient: DVector<f64>,
    pub drift: Drift,
}

/// The step from the oldest keyframe's pose to the true one: `mean + by_states δ`, and noise of this covariance.
#[derive(Clone)]
pub struct Drift {
    pub mean: Vector6<f64>,
    pub by_states: Matrix6xX<f64>,
    pub covariance: Matrix6<f64>,
}

impl Drift {
    fn none(size: usize) -> Self {
        Self { mean: Vector6::zeros(), by_states: Matrix6xX::zeros(size), covariance: Matrix6::zeros() }
    }

    /// The drift of another keyframe, whose pose is the unknown at `pose_at`.
    pub fn of_keyframe(&self, keyframe_from_oldest: &Isometry3<f64>, pose_at: usize) -> Self {
        let carry = adjoint(keyframe_from_oldest);
        let mut by_states = carry * &self.by_states;
        (0..6).for_each(|axis| by_states[(axis, pose_at + axis)] += 1.0);
        Self { mean: carry * self.mean, by_states, covariance: carry * self.covariance * carry.transpose() }
    }
}

impl Prior {
    /// What is known of the cameras before any image.
    pub fn new(cameras: &[Camera]) -> Self {
        let at = States { cameras: vec![Correction::default(); cameras.len()], keyframes: Vec::new() };
        let size = at.size();
        let mut prior = Self {
            at,
            information: DMatrix::zeros(size, size),
            gradient: DVector::zeros(size),
            drift: Drift::none(size),
        };
        for (pair, [left, right]) in cameras.as_chunks().0.iter().enumerate() {
            prior.start_pair(pair, [left, right], [Correction::default(); 2]);
        }
        prior
    }

    /// Forgets what was learnt about a pair, and takes its calibration to be as good as a given one, around `mean`.
    pub fn start_pair(&mut self, pair: usize, cameras: [&Camera; 2], mean: [Correction; 2]) {
        let (first, size) = (States::camera_at(2 * pair), 2 * CORRECTION_SIZE);
        self.forget(first..first + size);
        self.information.view_mut((first, first), (size, size)).copy_from(&pair_information(cameras));
        self.at.cameras[2 * pair..][..2].copy_from_slice(&mean);
    }

    /// The same Gaussian around other states, which may have further keyframes.
    pub fn centred_on(&self, states: &States) -> Self {
        let (step, size) = (self.at.step_to(states), states.size());
        let Drift { mean, by_states, covariance } = &self.drift;
        Self {
            at: states.clone(),
            information: self.information.clone().resize(size, size, 0.0),
            gradient: (&self.gradient + &self.information * &step).resize_vertically(size, 0.0),
            drift: Drift {
                mean: mean + by_states * step,
                by_states: by_states.clone().resize_horizontally(size, 0.0),
                covariance: *covariance,
            },
        }
    }

    pub fn cost(&self, states: &States) -> f64 {
        let step = self.at.step_to(states);
        step.dot(&(&self.information * &step + 2.0 * &self.gradient))
    }

    /// Takes some unknowns as exact, where the prior is centred.
    pub fn condition(&mut self, unknowns: impl IntoIterator<Item = usize>) {
        for unknown in unknowns {
            self.information.fill_row(unknown, 0.0);
            self.information.fill_column(unknown, 0.0);
            self.gradient[unknown] = 0.0;
            self.drift.by_states.fill_column(unknown, 0.0);
        }
    }

    /// Marginalises some unknowns, and leaves their places empty.
    pub fn forget(&mut self, unknowns: impl Iterator<Item = usize> + Clone) {
        self.add_noise(&Vec::from_iter(unknowns.clone().map(|unknown| (unknown, 1.0 / LEAST_INFORMATION))));
        self.condition(unknowns);
    }

    /// Lets each of some unknowns take a random step of a variance, which is then marginalised.
    ///
    /// With `B` their columns of `H`, and `M` their block of it plus the inverse variances, `H` loses `B M⁻¹ Bᵀ`.
    pub fn add_noise(&mut self, variances: &[(usize, f64)]) {
        let unknowns: Vec<usize> = variances.iter().map(|&(unknown, _)| unknown).collect();
        let rows = self.information.select_columns(&unknowns).transpose();
        let mut own = rows.select_columns(&unknowns);
        variances.iter().enumerate().for_each(|(index, (_, variance))| own[(index, index)] += 1.0 / variance);
        let Some(factor) = own.cholesky() else { return };
        let whiten = |rows: &DMatrix<f64>| factor.l_dirty().solve_lower_triangular_unchecked(rows);
        let gradient = factor.l_dirty().solve_lower_triangular_unchecked(&self.gradient.select_rows(&unknowns));
        let of_drift = self.drift.by_states.select_columns(&unknowns).transpose();
        let of_drift = factor.l_dirty().solve_lower_triangular_unchecked(&of_drift);
        let rows = whiten(&rows);

        self.information.gemm(-1.0, &rows.transpose(), &rows, 1.0);
        self.gradient -= rows.tr_mul(&gradient);
        self.drift.mean -= of_drift.tr_mul(&gradient);
        self.drift.by_states -= of_drift.tr_mul(&rows);
        self.drift.covariance += of_drift.tr_mul(&of_drift);
    }

    /// Marginalises the oldest keyframe, whose pose must have been conditioned on. The next one is held from now on.
    pub fn drop_oldest(&mut self) {
        let (oldest_at, next_at) = (self.at.keyframe_at(0), self.at.keyframe_at(1));
        let pose = |keyframe: usize| self.at.keyframes[keyframe].world_from_base;
        self.drift = self.drift.of_keyframe(&pose(1).inv_mul(&pose(0)), next_at + POSE);
        // Each later pose becomes its step from the next one: `ξₖ = ξₖ' + Ad(Tₖ⁻¹ T₁) ξ₁`.
        for keyframe in 2..self.at.keyframes.len() {
            let (at, carry) = (self.at.keyframe_at(keyframe) + POSE, adjoint(&pose(keyframe).inv_mul(&pose(1))));
            let next = next_at + POSE;
            let columns = self.information.fixed_columns::<6>(at) * carry;
            self.information.fixed_columns_mut::<6>(next).add_assign(columns);
            let rows = carry.tr_mul(&self.information.fixed_rows::<6>(at));
            self.information.fixed_rows_mut::<6>(next).add_assign(rows);
            let gradient = carry.tr_mul(&self.gradient.fixed_rows::<6>(at));
            self.gradient.fixed_rows_mut::<6>(next).add_assign(gradient);
            let of_drift = self.drift.by_states.fixed_columns::<6>(at) * carry;
            self.drift.by_states.fixed_columns_mut::<6>(next).add_assign(of_drift);
        }
        self.forget((oldest_at + TWIST..oldest_at + KEYFRAME_SIZE).chain(next_at + POSE..next_at + POSE + 6));
        self.remove_keyframes(1);
    }

    /// Keeps only what is known about the cameras, for keyframes in a new world frame.
    pub fn drop_all_keyframes(&mut self) {
        self.forget(self.at.keyframe_at(0)..self.at.size());
        self.remove_keyframes(self.at.keyframes.len());
        self.drift = Drift::none(self.at.size());
    }

    /// Closes the empty places of the oldest keyframes.
    fn remove_keyframes(&mut self, count: usize) {
        let (first, size) = (self.at.keyframe_at(0), count * KEYFRAME_SIZE);
        self.at.keyframes.drain(..count);
        self.information = std::mem::take(&mut self.information).remove_columns(first, size).remove_rows(first, size);
        self.gradient = std::mem::take(&mut self.gradient).remove_rows(first, size);
        self.drift.by_states = std::mem::take(&mut self.drift.by_states).remove_columns(first, size);
    }
}
