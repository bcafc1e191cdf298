//! The normal equations of the window's factors, with the points eliminated: `docs/maths.md#the-window`.
//!
//! Each point touches few unknowns but its own, so it is eliminated at once. With its own block `L Lᵀ`, its gradient
//! `g` and its coupling `W` to the rest, `Y = L⁻¹ W` takes `Yᵀ Y` from the Hessian and `Yᵀ L⁻¹ g` from the gradient.

use std::ops::{AddAssign, Range};

use multiversion::multiversion;
use nalgebra::{DVector, Matrix3, Vector3};

use super::factors::projection::{Image, Linearised, ProjectionFactor};
use super::factors::{KeyframeTerm, motion};
use super::graph::{Window, WindowPoint};
use super::prior::Prior;
use super::state::States;
use crate::estimator::robust::cauchy_weight;
use crate::estimator::tile::{Row, Tile, inverse_factor, scaled};
use crate::geometry::product::times;

/// Holds the distance of a point that only one image has, in the inverse squares of its parameters' units.
const POINT_DAMPING: f64 = 1e-3;

/// They are kept between keyframes for their memory, as fresh pages cost more than the sums.
#[derive(Default)]
pub struct NormalEquations {
    triples: usize,
    /// Row by row. Only the lower triangle is filled.
    tiles: Vec<Tile>,
    /// For each triple, its tile of the `W` that is being summed, if it has one.
    of_point: Vec<Option<Tile>>,
    /// Point after point, each by rising triple.
    couplings: Vec<Coupling>,
    eliminated: Vec<Eliminated>,
}

/// A point's tile of `Y`, with `L⁻¹ g` beside it.
struct Coupling {
    triple: usize,
    tile: Tile,
}

/// What it takes to get a point's step from that of the rest.
struct Eliminated {
    index: usize,
    inverse_factor: Matrix3<f64>,
    /// `L⁻¹ g`.
    gradient: Vector3<f64>,
    couplings: Range<usize>,
}

/// A keyframe's images, and its factors on the points that are still to come.
struct Cursor<'a> {
    first_triple: usize,
    images: Vec<Image<'a>>,
    pending: &'a [ProjectionFactor],
}

/// Sums the projection factors. `share` says how much of one counts, from its keyframe; `widening` multiplies the noise.
#[multiversion(targets("x86_64+avx2"))]
pub fn add_projections(
    equations: &mut NormalEquations,
    window: &Window,
    widening: f64,
    share: &dyn Fn(usize, &ProjectionFactor) -> f64,
) {
    equations.clear(window.states.size() / 3);
    let cursor = |keyframe: usize| Cursor {
        first_triple: window.states.keyframe_at(keyframe) / 3,
        images: window.images(keyframe),
        pending: &window.keyframes[keyframe].projections,
    };
    let mut cursors: Vec<_> = (0..window.keyframes.len()).map(cursor).collect();
    for (index, WindowPoint { point, .. }) in window.points.iter().enumerate().filter(|(_, point)| point.factors > 0) {
        let mut own = None;
        for (keyframe, Cursor { first_triple, images, pending }) in cursors.iter_mut().enumerate() {
            while let [factor, rest @ ..] = pending
                && factor.point == index
            {
                *pending = rest;
                let share = share(keyframe, factor) / widening;
                let weight = |chi2: f64| share * cauchy_weight(chi2 / widening);
                if share > 0.0
                    && let Some(linearised) = factor.linearise(&images[factor.camera], point, weight)
                {
                    let camera_triple = States::camera_at(factor.camera) / 3;
                    equations.add_factor(&linearised, camera_triple, *first_triple, own.get_or_insert_default());
                }
            }
        }
        if let Some(own) = own {
            equations.eliminate(index, &own);
        }
    }
}

/// Adds the factors of one keyframe that have no point: on its twist, and on the motion to the next.
pub fn add_keyframe_terms(gaussian: &mut Prior, window: &Window, keyframe: usize) {
    fn add<const R: usize, const U: usize>(gaussian: &mut Prior, at: usize, term: KeyframeTerm<R, U>) {
        gaussian.information.fixed_view_mut::<U, U>(at, at).add_assign(term.jacobian.tr_mul(&term.jacobian));
        gaussian.gradient.fixed_rows_mut::<U>(at).add_assign(term.jacobian.tr_mul(&term.error));
    }

    let (at, states) = (window.states.keyframe_at(keyframe), &window.states.keyframes[keyframe..]);
    add(gaussian, at, window.keyframes[keyframe].twist.linearise(&states[0]));
    if let Some(interval_s) = window.untied_interval_s(keyframe) {
        add(gaussian, at, motion::linearise([&states[0], &states[1]], interval_s));
    }
}

impl NormalEquations {
    fn clear(&mut self, triples: usize) {
        self.triples = triples;
        self.tiles.clear();
        self.tiles.resize(triples * triples, Tile::default());
        self.of_point.resize(triples, None);
        self.couplings.clear();
        self.eliminated.clear();
    }

    #[inline(always)]
    fn add_factor(&mut self, factor: &Linearised, camera_triple: usize, keyframe_triple: usize, own: &mut Tile) {
        let Linearised { by_point, by_camera, by_keyframe } = factor;
        own.add_product(by_point, by_point);
        for (count, rows) in (1..).zip(by_camera) {
            self.add_rows(rows, camera_triple + count - 1, by_point, [(camera_triple, &by_camera[..count])]);
        }
        for (count, rows) in (1..).zip(by_keyframe) {
            let before = [(camera_triple, &by_camera[..]), (keyframe_triple, &by_keyframe[..count])];
            self.add_rows(rows, keyframe_triple + count - 1, by_point, before);
        }
    }

    /// Adds the products of one triple's rows: with the point's, and with those of runs of triples up to its own.
    #[inline(always)]
    fn add_rows<const RUNS: usize>(
        &mut self,
        rows: &[Row; 2],
        triple: usize,
        by_point: &[Row; 2],
        runs: [(usize, &[[Row; 2]]); RUNS],
    ) {
        self.of_point[triple].get_or_insert_default().add_product(by_point, rows);
        for (first, run) in runs {
            for (tile, other) in self.tiles[triple * self.triples + first..].iter_mut().zip(run) {
                tile.add_product(rows, other);
            }
        }
    }

    #[inline(always)]
    fn eliminate(&mut self, index: usize, own: &Tile) {
        let Some(inverse_factor) = inverse_factor(&(own.block() + POINT_DAMPING * Matrix3::identity())) else {
            return self.of_point.fill(None);
        };
        let gradient = times(&inverse_factor, &own.beside());
        let (transposed, first) = (Tile::new(&inverse_factor.transpose(), &Vector3::zeros()), self.couplings.len());
        for (triple, coupling) in self.of_point.iter_mut().enumerate() {
            let Some(coupling) = coupling.take() else { continue };
            let mut tile = Tile::default();
            tile.add_product(&transposed.0, &coupling.0);
            [tile.0[0][3], tile.0[1][3], tile.0[2][3]] = gradient.into();
            self.couplings.push(Coupling { triple, tile });
        }
        let couplings = &self.couplings[first..];
        for (count, Coupling { triple: row, tile: Tile([x, y, z]) }) in (1..).zip(couplings) {
            let tiles = &mut self.tiles[row * self.triples..];
            let negated = [scaled(-1.0, *x), scaled(-1.0, *y), scaled(-1.0, *z)];
            for other in &couplings[..count] {
                tiles[other.triple].add_product(&negated, &other.tile.0);
            }
        }
        self.eliminated.push(Eliminated { index, inverse_factor, gradient, couplings: first..self.couplings.len() });
    }

    pub fn points(&self) -> usize {
        self.eliminated.len()
    }

    /// Adds the sums to a Gaussian that is centred on the same states.
    pub fn add_to(&self, gaussian: &mut Prior) {
        for (row, tiles) in self.tiles.chunks(self.triples).enumerate() {
            gaussian.gradient.fixed_rows_mut::<3>(3 * row).add_assign(tiles[row].beside());
            gaussian.information.fixed_view_mut::<3, 3>(3 * row, 3 * row).add_assign(tiles[row].block());
            for (column, tile) in tiles[..row].iter().enumerate() {
                gaussian.information.fixed_view_mut::<3, 3>(3 * row, 3 * column).add_assign(tile.block());
                gaussian.information.fixed_view_mut::<3, 3>(3 * column, 3 * row).add_assign(tile.block().transpose());
            }
        }
    }

    /// Each point with its step, `-L⁻ᵀ (L⁻¹ g + Y step)`, and its covariance, `L⁻ᵀ L⁻¹`.
    pub fn point_steps(&self, step: &DVector<f64>) -> Vec<(usize, Vector3<f64>, Matrix3<f64>)> {
        let (steps, _) = step.as_slice().as_chunks::<3>();
        let point_step = |Eliminated { index, inverse_factor, gradient, couplings }: &Eliminated| {
            let mut moved = *gradient;
            for Coupling { triple, tile } in &self.couplings[couplings.clone()] {
                moved += times(&tile.block(), &steps[*triple].into());
            }
            let transposed = inverse_factor.transpose();
            (*index, -times(&transposed, &moved), times(&transposed, inverse_factor))
        };
        self.eliminated.iter().map(point_step).collect()
    }
}
