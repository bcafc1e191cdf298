//! Bundle adjustment of the window: poses, points and stereo rotations together.
//!
//! Each point touches few unknowns but its own, so it is eliminated at once. With its own block `L Lᵀ`, its gradient
//! `g` and its coupling `W` to the rest, `Y = W L⁻ᵀ` takes `Y Yᵀ` from the Hessian and `Y L⁻¹ g` from the gradient.

use std::ops::Range;

use multiversion::multiversion;
use nalgebra::{DMatrix, DVector, Matrix3, SMatrix, Vector3};

use super::se3::retract;
use super::view::{View, robust_weight, times};
use super::window::{Tracked, Window};
use crate::frontend::Side;

/// One step is the rule, as every keyframe is adjusted again with each later one.
const MAX_STEPS: usize = 5;
/// Another step follows only one that gained more than this many variances per point.
const SETTLED_CHI2: f64 = 0.5;
/// Holds a keyframe that has lost its ties to the others, in units of 1 / m² and 1 / rad².
const POSE_DAMPING: f64 = 1.0;
const POINT_DAMPING: f64 = 1e-3;
/// The information, in 1 / rad², that holds a stereo rotation still.
const HOLD: f64 = 1e16;

/// The normal equations in the poses but the oldest, then the stereo rotations. Only the lower triangle is filled.
struct System {
    hessian: DMatrix<f64>,
    gradient: DVector<f64>,
    first_rotation: usize,
    /// The three columns of each point's `Y`, one after another, from its first pose on.
    couplings: Vec<f64>,
    eliminated: Vec<Eliminated>,
}

/// What it takes to get a point's step from that of the rest.
struct Eliminated {
    index: usize,
    inverse_factor: Matrix3<f64>,
    /// `L⁻¹ g`.
    gradient: Vector3<f64>,
    coupling: Range<usize>,
}

pub fn adjust(window: &mut Window) {
    for _ in 0..MAX_STEPS {
        let mut system = linearise(window);
        let Some(step) = system.solve(window) else { return };
        let gain = -step.dot(&system.gradient);
        if !gain.is_finite() {
            return;
        }
        system.apply(window, &step);
        if gain < SETTLED_CHI2 * system.eliminated.len() as f64 {
            return;
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn linearise(window: &Window) -> System {
    let first_rotation = 6 * (window.frames.len() - 1);
    let size = first_rotation + 3 * window.stereo.len();
    let mut system = System {
        hessian: DMatrix::from_diagonal_element(size, size, POSE_DAMPING),
        gradient: DVector::zeros(size),
        first_rotation,
        couplings: Vec::with_capacity(3 * size * window.points.len()),
        eliminated: Vec::with_capacity(window.points.len()),
    };
    for (pair, (prior, stereo)) in window.stereo_priors.iter().zip(&window.stereo).enumerate() {
        let at = first_rotation + 3 * pair;
        system.add_block(at, at, &prior.information);
        system.add_gradient(at, &(prior.information * stereo.rotation - prior.pull));
    }
    let views: Vec<_> = window.frames.iter().map(|frame| frame.views(&window.stereo)).collect();
    let mut coupling = vec![Vector3::zeros(); size];
    for (index, tracked) in window.points.iter().enumerate() {
        let Some((first_number, _)) = tracked.observations.front() else { continue };
        let first = 6 * (first_number - window.first_number).saturating_sub(1);
        coupling[first..].fill(Vector3::zeros());
        let (own, gradient) = system.add_point(window, &views, tracked, &mut coupling);
        system.eliminate(index, own, gradient, &coupling[first..]);
    }
    system
}

impl System {
    #[inline(always)]
    fn add_block<const R: usize, const C: usize>(&mut self, row: usize, column: usize, block: &SMatrix<f64, R, C>) {
        let size = self.gradient.len();
        for (offset, values) in block.data.0.iter().enumerate() {
            let entries = &mut self.hessian.as_mut_slice()[(column + offset) * size + row..][..R];
            add(entries, values);
        }
    }

    #[inline(always)]
    fn add_gradient<const R: usize>(&mut self, row: usize, block: &SMatrix<f64, R, 1>) {
        add(&mut self.gradient.as_mut_slice()[row..], &block.data.0[0]);
    }

    /// Adds a point's prior and observations, fills in its `W`, and returns its own block and gradient.
    #[inline(always)]
    fn add_point(
        &mut self,
        window: &Window,
        views: &[Vec<[View; 2]>],
        tracked: &Tracked,
        coupling: &mut [Vector3<f64>],
    ) -> (Matrix3<f64>, Vector3<f64>) {
        let prior = &tracked.prior.information;
        let prior_gradient =
            times(prior, &tracked.prior_state(&window.stereo[tracked.host_pair].rotation)) - tracked.prior.pull;
        let mut own = prior.fixed_view::<3, 3>(0, 0) + POINT_DAMPING * Matrix3::identity();
        let mut gradient = prior_gradient.xyz();
        let host_rotation = self.first_rotation + 3 * tracked.host_pair;
        self.add_block(host_rotation, host_rotation, &prior.fixed_view::<3, 3>(3, 3).into_owned());
        self.add_gradient(host_rotation, &prior_gradient.fixed_rows::<3>(3).into_owned());
        couple(&mut coupling[host_rotation..], &prior.fixed_view::<3, 3>(0, 3).into_owned());

        let scaled = tracked.point.scaled();
        for (number, observation) in &tracked.observations {
            let frame = number - window.first_number;
            let view = &views[frame][observation.pair][observation.side as usize];
            let Some(projection) = view.project(&scaled) else { continue };
            let mut error = projection.against(&observation.measured);
            let weight = robust_weight(error.value.norm_squared()).sqrt();
            (error.value, error.by_ray) = (weight * error.value, weight * error.by_ray);

            let by_point = error.by_point(view, &tracked.point);
            own += inner(&by_point, &by_point);
            gradient += inner(&by_point, &error.value);
            let pose = frame.checked_sub(1).map(|free| (6 * free, error.by_pose(view)));
            if let Some((at, by_pose)) = &pose {
                self.add_block(*at, *at, &inner(by_pose, by_pose));
                self.add_gradient(*at, &inner(by_pose, &error.value));
                couple(&mut coupling[*at..], &inner(&by_point, by_pose));
            }
            if observation.side == Side::Right {
                let (at, by_rotation) = (self.first_rotation + 3 * observation.pair, error.by_stereo_rotation());
                self.add_block(at, at, &inner(&by_rotation, &by_rotation));
                self.add_gradient(at, &inner(&by_rotation, &error.value));
                couple(&mut coupling[at..], &inner(&by_point, &by_rotation));
                if let Some((pose_at, by_pose)) = &pose {
                    self.add_block(at, *pose_at, &inner(&by_rotation, by_pose));
                }
            }
        }
        (own, gradient)
    }

    /// `coupling` holds the last rows of `W`. The rows before are zero.
    #[inline(always)]
    fn eliminate(&mut self, index: usize, own: Matrix3<f64>, gradient: Vector3<f64>, coupling: &[Vector3<f64>]) {
        let Some(inverse_factor) = own.cholesky().and_then(|factor| factor.l().try_inverse()) else { return };
        let (gradient, size, start) = (inverse_factor * gradient, self.gradient.len(), self.couplings.len());
        for along in inverse_factor.transpose().column_iter() {
            self.couplings.extend(coupling.iter().map(|row| row.x * along.x + row.y * along.y + row.z * along.z));
        }
        let [x, y, z] = columns(&self.couplings[start..]);
        for (offset, unknown) in (size - coupling.len()..size).enumerate() {
            let row = Vector3::new(x[offset], y[offset], z[offset]);
            if row == Vector3::zeros() {
                continue;
            }
            self.gradient[unknown] -= row.dot(&gradient);
            let below = &mut self.hessian.as_mut_slice()[unknown * size + unknown..(unknown + 1) * size];
            for (((entry, x), y), z) in below.iter_mut().zip(&x[offset..]).zip(&y[offset..]).zip(&z[offset..]) {
                *entry -= x * row.x + y * row.y + z * row.z;
            }
        }
        self.eliminated.push(Eliminated { index, inverse_factor, gradient, coupling: start..self.couplings.len() });
    }

    /// Solves once with every rotation free, to judge the mounts, and then with the trusted ones held.
    fn solve(&mut self, window: &mut Window) -> Option<DVector<f64>> {
        let factor = self.hessian.clone().cholesky()?;
        let free_step = -factor.solve(&self.gradient);
        // The rotations come last, so the factor's last block alone gives their marginal covariance.
        let (first, count) = (self.first_rotation, 3 * window.stereo.len());
        let last = factor.l_dirty().view((first, first), (count, count)).lower_triangle();
        let covariance = (&last * last.transpose()).try_inverse()?;
        for (pair, bend) in window.stereo.iter_mut().enumerate() {
            let (at, covariance) = (first + 3 * pair, covariance.fixed_view::<3, 3>(3 * pair, 3 * pair).into());
            bend.judge(&(bend.rotation + free_step.fixed_rows::<3>(at)), &covariance, window.noise_floor_px);
            self.add_block(at, at, &(HOLD * bend.held()));
        }
        Some(-self.hessian.clone().cholesky()?.solve(&self.gradient))
    }

    fn apply(&self, window: &mut Window, step: &DVector<f64>) {
        for (free, frame) in window.frames.iter_mut().skip(1).enumerate() {
            frame.world_from_base = retract(&frame.world_from_base, &step.fixed_rows::<6>(6 * free).into());
        }
        for (pair, stereo) in window.stereo.iter_mut().enumerate() {
            stereo.rotation += step.fixed_rows::<3>(self.first_rotation + 3 * pair);
        }
        for Eliminated { index, inverse_factor, gradient, coupling } in &self.eliminated {
            let moved = columns(&self.couplings[coupling.clone()])
                .map(|column| column.iter().rev().zip(step.as_slice().iter().rev()).map(|(y, step)| y * step).sum());
            let tracked = &mut window.points[*index];
            tracked.point.parameters -= inverse_factor.tr_mul(&(gradient + Vector3::from(moved)));
            tracked.covariance = inverse_factor.tr_mul(inverse_factor);
        }
    }
}

#[inline(always)]
fn add<const N: usize>(entries: &mut [f64], values: &[f64; N]) {
    for (entry, value) in entries[..N].iter_mut().zip(values) {
        *entry += value;
    }
}

#[inline(always)]
fn columns(coupling: &[f64]) -> [&[f64]; 3] {
    let (x, rest) = coupling.split_at(coupling.len() / 3);
    let (y, z) = rest.split_at(x.len());
    [x, y, z]
}

#[inline(always)]
fn couple<const C: usize>(coupling: &mut [Vector3<f64>], block: &SMatrix<f64, 3, C>) {
    for (row, column) in coupling[..C].iter_mut().zip(&block.data.0) {
        add(row.as_mut_slice(), column);
    }
}

/// `aᵀ b`, spelt out so that it is inlined into the vectorised caller.
#[inline(always)]
fn inner<const R: usize, const C: usize>(a: &SMatrix<f64, 2, R>, b: &SMatrix<f64, 2, C>) -> SMatrix<f64, R, C> {
    let mut product = SMatrix::<f64, R, C>::zeros();
    for (column, b) in product.data.0.iter_mut().zip(&b.data.0) {
        for (entry, a) in column.iter_mut().zip(&a.data.0) {
            *entry = a[0] * b[0] + a[1] * b[1];
        }
    }
    product
}
