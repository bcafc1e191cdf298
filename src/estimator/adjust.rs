//! Bundle adjustment of the window: poses, points and stereo rotations together.
//!
//! Each point touches few unknowns but its own, so it is eliminated at once. With its own block `L Lᵀ`, its gradient
//! `g` and its coupling `W` to the rest, `Y = L⁻¹ W` takes `Yᵀ Y` from the Hessian and `Yᵀ L⁻¹ g` from the gradient.
//!
//! The unknowns come in triples: the shift and the turn of each pose but the oldest, then the stereo rotations.

use std::ops::Range;

use multiversion::multiversion;
use nalgebra::{DMatrix, DVector, Matrix3, Vector3};

use super::tile::{Tile, pose_rows, rows, scaled};
use super::view::{View, robust_weight, times};
use super::window::{Observation, Tracked, Window};
use crate::frontend::Side;
use crate::frontend::work::MAX_PAIRS;
use crate::geometry::se3::retract;

/// One step is the rule, as every keyframe is adjusted again with each later one.
const MAX_STEPS: usize = 5;
/// Another step follows only one that gained more than this many variances per point.
const SETTLED_CHI2: f64 = 0.5;
/// Holds a keyframe that has lost its ties to the others, in units of 1 / m² and 1 / rad².
const POSE_DAMPING: f64 = 1.0;
const POINT_DAMPING: f64 = 1e-3;
/// The information, in 1 / rad², that holds a stereo rotation still.
const HOLD: f64 = 1e16;

/// The normal equations. They are kept between keyframes for their memory, as fresh pages cost more than the sums.
#[derive(Default)]
pub struct System {
    triples: usize,
    first_rotation: usize,
    /// Row by row. Only the lower triangle is filled.
    tiles: Vec<Tile>,
    /// Each point's `Y` by rising triple, with `L⁻¹ g` beside it.
    couplings: Vec<(usize, Tile)>,
    eliminated: Vec<Eliminated>,
}

/// What it takes to get a point's step from that of the rest.
struct Eliminated {
    index: usize,
    inverse_factor: Matrix3<f64>,
    /// `L⁻¹ g`.
    gradient: Vector3<f64>,
    couplings: Range<usize>,
}

/// A keyframe's views, and its observations of the points that are still to come.
struct Cursor<'a> {
    views: Vec<[View<'a>; 2]>,
    pending: &'a [(usize, Observation)],
}

#[multiversion(targets("x86_64+avx2"))]
pub fn adjust(window: &mut Window, system: &mut System) {
    for _ in 0..MAX_STEPS {
        system.linearise(window);
        let Some((step, gain)) = system.solve(window).filter(|(_, gain)| gain.is_finite()) else { return };
        system.apply(window, &step);
        if gain < SETTLED_CHI2 * system.eliminated.len() as f64 {
            return;
        }
    }
}

impl System {
    #[inline(always)]
    fn tile(&mut self, row: usize, column: usize) -> &mut Tile {
        &mut self.tiles[row * self.triples + column]
    }

    #[inline(always)]
    fn linearise(&mut self, window: &Window) {
        self.first_rotation = 2 * (window.frames.len() - 1);
        self.triples = self.first_rotation + window.stereo.len();
        self.tiles.clear();
        self.tiles.resize(self.triples * self.triples, Tile::default());
        self.couplings.clear();
        self.eliminated.clear();
        for (at, (prior, stereo)) in (self.first_rotation..).zip(window.stereo_priors.iter().zip(&window.stereo)) {
            *self.tile(at, at) = Tile::new(&prior.information, &(prior.information * stereo.rotation - prior.pull));
        }
        let mut cursors: Vec<_> = window
            .frames
            .iter()
            .map(|frame| Cursor { views: frame.views(&window.stereo), pending: &frame.observations })
            .collect();
        for (index, tracked) in window.points.iter().enumerate().filter(|(_, tracked)| tracked.observations > 0) {
            let start = self.couplings.len();
            let own = self.add_point(window, index, tracked, &mut cursors);
            self.eliminate(index, &own, start);
        }
    }

    /// Adds a point's prior and observations, appends its `W` to the couplings, and returns its own tile.
    #[inline(always)]
    fn add_point(&mut self, window: &Window, index: usize, tracked: &Tracked, cursors: &mut [Cursor]) -> Tile {
        let prior = &tracked.prior.information;
        let gradient =
            times(prior, &tracked.prior_state(&window.stereo[tracked.reference_pair].rotation)) - tracked.prior.pull;
        let of_prior = |row, column| {
            Tile::new(&prior.fixed_view::<3, 3>(row, column).into(), &gradient.fixed_rows::<3>(row).into())
        };
        let (mut own, mut with_rotations) = (of_prior(0, 0), [None; MAX_PAIRS]);
        with_rotations[tracked.reference_pair] = Some(of_prior(0, 3));
        let reference_rotation = self.first_rotation + tracked.reference_pair;
        self.tile(reference_rotation, reference_rotation).add(&of_prior(3, 3));

        let scaled = tracked.point.scaled();
        for (frame, Cursor { views, pending }) in cursors.iter_mut().enumerate() {
            if pending.first().is_none_or(|(point, _)| *point != index) {
                continue;
            }
            let pose_at = frame.checked_sub(1).map(|free| 2 * free);
            let (mut with_shift, mut with_turn) = (Tile::default(), Tile::default());
            while let [(point, observation), rest @ ..] = pending
                && *point == index
            {
                *pending = rest;
                let view = &views[observation.pair][observation.side as usize];
                let Some(projection) = view.project(&scaled) else { continue };
                let mut error = projection.against(&observation.measured);
                let weight = robust_weight(error.value.norm_squared()).sqrt();
                (error.value, error.by_ray) = (weight * error.value, weight * error.by_ray);

                let by_point = rows(&error.by_point(view, &tracked.point), &error.value);
                let [by_shift, by_turn] = pose_rows(&error.by_pose(view), &error.value);
                own.add_product(&by_point, &by_point);
                if let Some(at) = pose_at {
                    self.tile(at, at).add_product(&by_shift, &by_shift);
                    self.tile(at + 1, at).add_product(&by_turn, &by_shift);
                    self.tile(at + 1, at + 1).add_product(&by_turn, &by_turn);
                    with_shift.add_product(&by_point, &by_shift);
                    with_turn.add_product(&by_point, &by_turn);
                }
                if observation.side == Side::Right {
                    let row = self.first_rotation + observation.pair;
                    let by_rotation = rows(&error.by_stereo_rotation(), &error.value);
                    self.tile(row, row).add_product(&by_rotation, &by_rotation);
                    with_rotations[observation.pair].get_or_insert_default().add_product(&by_point, &by_rotation);
                    if let Some(at) = pose_at {
                        self.tile(row, at).add_product(&by_rotation, &by_shift);
                        self.tile(row, at + 1).add_product(&by_rotation, &by_turn);
                    }
                }
            }
            if let Some(at) = pose_at {
                self.couplings.push((at, with_shift));
                self.couplings.push((at + 1, with_turn));
            }
        }
        for (at, coupling) in (self.first_rotation..).zip(&with_rotations) {
            if let Some(coupling) = coupling {
                self.couplings.push((at, *coupling));
            }
        }
        own
    }

    /// The point's couplings are those from `start` on.
    #[inline(always)]
    fn eliminate(&mut self, index: usize, own: &Tile, start: usize) {
        let Some(inverse_factor) = inverse_factor(&(own.block() + POINT_DAMPING * Matrix3::identity())) else { return };
        let gradient = times(&inverse_factor, &own.beside());
        let transposed = Tile::new(&inverse_factor.transpose(), &Vector3::zeros());
        let couplings = &mut self.couplings[start..];
        for (_, coupling) in couplings.iter_mut() {
            let mut solved = Tile::default();
            solved.add_product(&transposed.0, &coupling.0);
            [solved.0[0][3], solved.0[1][3], solved.0[2][3]] = gradient.into();
            *coupling = solved;
        }
        for (count, (row, Tile([x, y, z]))) in (1..).zip(&*couplings) {
            let (tiles, negated) =
                (&mut self.tiles[row * self.triples..], [scaled(-1.0, *x), scaled(-1.0, *y), scaled(-1.0, *z)]);
            for (column, other) in &couplings[..count] {
                tiles[*column].add_product(&negated, &other.0);
            }
        }
        self.eliminated.push(Eliminated { index, inverse_factor, gradient, couplings: start..self.couplings.len() });
    }

    /// The step and its gain. Solves once with every rotation free, to judge the mounts, then with the trusted ones held.
    fn solve(&self, window: &mut Window) -> Option<(DVector<f64>, f64)> {
        let entry = |row: usize, column: usize, within: usize| {
            self.tiles[row / 3 * self.triples + column / 3].0[row % 3][within]
        };
        let (size, first) = (3 * self.triples, 3 * self.first_rotation);
        let mut hessian = DMatrix::from_fn(size, size, |row, column| entry(row, column, column % 3));
        (0..size).for_each(|unknown| hessian[(unknown, unknown)] += POSE_DAMPING);
        let gradient = DVector::from_fn(size, |row, _| entry(row, row, 3));
        let factor = hessian.clone().cholesky()?;
        let free_step = -factor.solve(&gradient);
        // The rotations come last, so the factor's last block alone gives their marginal covariance.
        let last = factor.l_dirty().view_range(first.., first..).lower_triangle();
        let covariance = (&last * last.transpose()).try_inverse()?;
        for (pair, bend) in window.stereo.iter_mut().enumerate() {
            let (at, covariance) = (first + 3 * pair, covariance.fixed_view::<3, 3>(3 * pair, 3 * pair).into());
            bend.judge(&(bend.rotation + free_step.fixed_rows::<3>(at)), &covariance, window.noise_floor_px);
            let mut block = hessian.fixed_view_mut::<3, 3>(at, at);
            block += HOLD * bend.held();
        }
        let step = -hessian.cholesky()?.solve(&gradient);
        let gain = -step.dot(&gradient);
        Some((step, gain))
    }

    #[inline(always)]
    fn apply(&self, window: &mut Window, step: &DVector<f64>) {
        for (free, frame) in window.frames.iter_mut().skip(1).enumerate() {
            frame.world_from_base = retract(&frame.world_from_base, &step.fixed_rows::<6>(6 * free).into());
        }
        for (at, stereo) in (self.first_rotation..).zip(&mut window.stereo) {
            stereo.rotation += step.fixed_rows::<3>(3 * at);
        }
        let (steps, _) = step.as_slice().as_chunks::<3>();
        for Eliminated { index, inverse_factor, gradient, couplings } in &self.eliminated {
            let mut moved = *gradient;
            for (at, coupling) in &self.couplings[couplings.clone()] {
                moved += times(&coupling.block(), &steps[*at].into());
            }
            let (tracked, transposed) = (&mut window.points[*index], inverse_factor.transpose());
            tracked.point.parameters -= times(&transposed, &moved);
            tracked.covariance = times(&transposed, inverse_factor);
        }
    }
}

/// `L⁻¹` of `L Lᵀ`, if that is positive definite. Spelt out, so that it is inlined.
#[inline(always)]
fn inverse_factor(matrix: &Matrix3<f64>) -> Option<Matrix3<f64>> {
    let x = 1.0 / matrix.m11.sqrt();
    let (yx, zx) = (matrix.m21 * x, matrix.m31 * x);
    let y = 1.0 / (matrix.m22 - yx * yx).sqrt();
    let zy = (matrix.m32 - zx * yx) * y;
    let z = 1.0 / (matrix.m33 - zx * zx - zy * zy).sqrt();
    let inverse = Matrix3::new(x, 0.0, 0.0, -yx * x * y, y, 0.0, (zy * yx * y - zx) * x * z, -zy * y * z, z);
    (x + y + z).is_finite().then_some(inverse)
}

#[cfg(test)]
mod tests {
    use nalgebra::{Isometry3, Matrix2, Vector2, Vector6};

    use super::*;
    use crate::estimator::bend::Bend;
    use crate::estimator::eyes::Eyes;
    use crate::estimator::view::{Measurement, Point};
    use crate::estimator::window::Keyframe;
    use crate::geometry::se3::{exp, log};
    use crate::sim::{LensKind, standard_rig};

    #[test]
    fn the_inverse_factor_whitens_and_refuses_what_is_not_positive_definite() {
        let matrix = Matrix3::new(4.0, 1.0, -2.0, 1.0, 3.0, 0.5, -2.0, 0.5, 6.0);
        let inverse = inverse_factor(&matrix).unwrap();
        assert!((inverse * matrix * inverse.transpose() - Matrix3::identity()).amax() < 1e-14);
        assert_eq!(inverse_factor(&(matrix - 3.0 * Matrix3::identity())), None);
        assert_eq!(inverse_factor(&Matrix3::zeros()), None);
    }

    #[test]
    fn a_sliding_window_finds_exact_poses_and_reuses_the_places_of_retired_points() {
        const NEW: usize = 40;
        const LIFE: usize = 3;
        let eyes = Eyes::new(&standard_rig(2, [640, 480], LensKind::Radtan).unwrap());
        let mut window = Window::new(4, (0..2).map(|pair| Bend::new(&eyes, pair)).collect(), LIFE * NEW);
        let (mut system, mut points) = (System::default(), Vec::new());
        for number in 0..20 {
            let truth: Isometry3<f64> = exp(&(number as f64 * Vector6::new(0.1, 0.01, 0.0, 0.0, 0.01, 0.02)));
            let nudge = Vector6::repeat(if number == 0 { 0.0 } else { 1e-3 });
            let slots = (0..NEW).map(|index| number % LIFE * NEW + index);
            let (retired, mut created) = (slots.clone().filter(|_| number >= LIFE).collect(), Vec::new());
            points.retain(|(slot, _, _)| slot / NEW != number % LIFE);
            for slot in slots {
                let (pair, phase) = (slot % 2, (slot + number) as f64);
                let ray = Vector3::new(0.5 * phase.sin(), 0.4 * (1.7 * phase).cos(), 1.0).normalize();
                let mut point = Point::along(&eyes.left_view(pair, &truth).camera_from_world.inverse(), &ray);
                point.parameters.z = 0.25 + 0.15 * (2.3 * phase).sin();
                points.push((slot, pair, point));
                point.parameters.z *= 1.02;
                created.push((slot, pair, point));
            }
            let mut observations = Vec::new();
            for &(slot, pair, point) in &points {
                let views = [eyes.left_view(pair, &truth), eyes.right_view(pair, &truth, &Vector3::zeros())];
                for (view, side) in views.iter().zip([Side::Left, Side::Right]) {
                    let pixel: Vector2<f64> = view.project(&point.scaled()).unwrap().value;
                    let measured = Measurement::new(pixel, &(0.01 * Matrix2::identity())).unwrap();
                    observations.push((slot, Observation { pair, side, measured }));
                }
            }
            window.add(Keyframe {
                eyes: eyes.clone(),
                world_from_base: retract(&truth, &nudge),
                starts_anew: number == 0,
                noise_floor_px: 0.1,
                retired,
                created,
                observations,
            });
            (0..3).for_each(|_| adjust(&mut window, &mut system));
            let error = log(&truth.inv_mul(&window.frames.back().unwrap().world_from_base)).amax();
            assert!(error < 1e-7, "keyframe {number} is off by {error}");
            assert_eq!(window.refinement().points.len(), points.len());
            assert!(window.points.len() <= (LIFE + 3) * NEW, "{} places at keyframe {number}", window.points.len());
            window.slide();
        }
    }
}
