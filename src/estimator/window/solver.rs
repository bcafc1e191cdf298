//! Bundle adjustment of the window, of poses, points and stereo rotations together: `docs/maths.md#the-window`.
//!
//! Each point touches few unknowns but its own, so it is eliminated at once. With its own block `L Lᵀ`, its gradient
//! `g` and its coupling `W` to the rest, `Y = L⁻¹ W` takes `Yᵀ Y` from the Hessian and `Yᵀ L⁻¹ g` from the gradient.
//!
//! The unknowns come in triples: the translation and the rotation of each pose but the oldest, then the stereo rotations.

use std::ops::Range;

use multiversion::multiversion;
use nalgebra::{DMatrix, DVector, Matrix3, Vector3};

use super::state::{ProjectionFactor, Window, WindowPoint};
use crate::estimator::projection::{Projection, View};
use crate::estimator::robust::cauchy_weight;
use crate::estimator::tile::{PoseRows, Row, Tile, pose_rows, rows, scaled};
use crate::frontend::Side;
use crate::frontend::work::MAX_PAIRS;
use crate::geometry::product::times;
use crate::geometry::se3::retract;

/// One step is the rule, as every keyframe is adjusted again with each later one.
const MAX_STEPS: usize = 5;
/// Another step comes only after one that gained more than this many variances per point.
const CONVERGED_CHI2: f64 = 0.5;
/// Holds a keyframe that has lost its ties to the others, in units of 1 / m² and 1 / rad².
const POSE_DAMPING: f64 = 1.0;
/// Holds the distance of a point that only one image has, in the inverse squares of its parameters' units.
const POINT_DAMPING: f64 = 1e-3;
/// The information, in 1 / rad², that holds a stereo rotation still.
const HOLDING_INFORMATION: f64 = 1e16;

/// With the points eliminated. They are kept between keyframes for their memory, as fresh pages cost more than the sums.
#[derive(Default)]
pub struct NormalEquations {
    triples: usize,
    first_stereo_triple: usize,
    /// Row by row. Only the lower triangle is filled.
    tiles: Vec<Tile>,
    /// Point after point, each by rising triple.
    couplings: Vec<Coupling>,
    eliminated: Vec<Eliminated>,
}

/// A point's tile of `W`, and once the point is eliminated that of `Y`, with `L⁻¹ g` beside it.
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

/// A point's rows of the Hessian, while its factors are summed.
struct PointTiles {
    own: Tile,
    with_stereo: [Option<Tile>; MAX_PAIRS],
}

/// Those of its tiles that belong to one keyframe's pose.
#[derive(Default)]
struct PoseCoupling {
    with_translation: Tile,
    with_rotation: Tile,
}

/// A keyframe's views, and its factors on the points that are still to come.
struct Cursor<'a> {
    views: Vec<[View<'a>; 2]>,
    pending: &'a [ProjectionFactor],
}

/// The solution for all unknowns but the points.
struct Step {
    change: DVector<f64>,
    /// By how many variances it lowers the linearised cost.
    gain_chi2: f64,
}

#[multiversion(targets("x86_64+avx2"))]
pub fn adjust(window: &mut Window, equations: &mut NormalEquations) {
    for _ in 0..MAX_STEPS {
        equations.linearise(window);
        let Some(step) = equations.solve(window).filter(|step| step.gain_chi2.is_finite()) else { return };
        equations.move_poses_and_stereo(window, &step.change);
        equations.move_points(window, &step.change);
        if step.gain_chi2 < CONVERGED_CHI2 * equations.eliminated.len() as f64 {
            return;
        }
    }
}

impl NormalEquations {
    #[inline(always)]
    fn tile(&mut self, row: usize, column: usize) -> &mut Tile {
        &mut self.tiles[row * self.triples + column]
    }

    #[inline(always)]
    fn linearise(&mut self, window: &Window) {
        self.start_from_stereo_priors(window);
        let mut cursors: Vec<_> = window
            .keyframes
            .iter()
            .map(|keyframe| Cursor { views: keyframe.views(&window.stereo), pending: &keyframe.factors })
            .collect();
        for (index, point) in window.points.iter().enumerate().filter(|(_, point)| point.factors > 0) {
            let first_coupling = self.couplings.len();
            let mut tiles = self.add_prior(point, &window.stereo[point.reference_pair].rotation);
            self.add_factors(index, point, &mut cursors, &mut tiles);
            self.eliminate(index, &tiles.own, first_coupling);
        }
    }

    #[inline(always)]
    fn start_from_stereo_priors(&mut self, window: &Window) {
        self.first_stereo_triple = 2 * (window.keyframes.len() - 1);
        self.triples = self.first_stereo_triple + window.stereo.len();
        self.tiles.clear();
        self.tiles.resize(self.triples * self.triples, Tile::default());
        self.couplings.clear();
        self.eliminated.clear();
        for (at, (prior, stereo)) in (self.first_stereo_triple..).zip(window.stereo_priors.iter().zip(&window.stereo)) {
            let gradient = prior.information * stereo.rotation - prior.information_vector;
            *self.tile(at, at) = Tile::new(&prior.information, &gradient);
        }
    }

    /// Adds `Λ`, and the gradient `Λ x - η`, of a point's prior.
    #[inline(always)]
    fn add_prior(&mut self, point: &WindowPoint, stereo_rotation: &Vector3<f64>) -> PointTiles {
        let information = &point.prior.information;
        let gradient = times(information, &point.prior_state(stereo_rotation)) - point.prior.information_vector;
        let tile = |row, column| {
            Tile::new(&information.fixed_view::<3, 3>(row, column).into(), &gradient.fixed_rows::<3>(row).into())
        };
        let mut tiles = PointTiles { own: tile(0, 0), with_stereo: [None; MAX_PAIRS] };
        tiles.with_stereo[point.reference_pair] = Some(tile(0, 3));
        let stereo_at = self.first_stereo_triple + point.reference_pair;
        self.tile(stereo_at, stereo_at).add(&tile(3, 3));
        tiles
    }

    /// Adds a point's factors from every keyframe, and appends its `W` to the couplings.
    #[inline(always)]
    fn add_factors(&mut self, index: usize, point: &WindowPoint, cursors: &mut [Cursor], tiles: &mut PointTiles) {
        let scaled = point.point.scaled();
        for (keyframe, Cursor { views, pending }) in cursors.iter_mut().enumerate() {
            if pending.first().is_none_or(|factor| factor.point != index) {
                continue;
            }
            let pose_at = keyframe.checked_sub(1).map(|free| 2 * free);
            let mut with_pose = PoseCoupling::default();
            while let [factor, rest @ ..] = pending
                && factor.point == index
            {
                *pending = rest;
                let view = &views[factor.pair][factor.side as usize];
                let Some(projection) = view.project(&scaled) else { continue };
                let error = weighted(projection.against(&factor.measured));
                let linearised = LinearisedFactor::new(&error, view, point);
                self.add_by_pose(&linearised, pose_at, &mut tiles.own, &mut with_pose);
                if factor.side == Side::Right {
                    self.add_by_stereo_rotation(&linearised, &error, factor.pair, pose_at, tiles);
                }
            }
            if let Some(at) = pose_at {
                self.couplings.push(Coupling { triple: at, tile: with_pose.with_translation });
                self.couplings.push(Coupling { triple: at + 1, tile: with_pose.with_rotation });
            }
        }
        for (triple, tile) in (self.first_stereo_triple..).zip(&tiles.with_stereo) {
            if let Some(tile) = *tile {
                self.couplings.push(Coupling { triple, tile });
            }
        }
    }

    /// The products among a factor's rows by the point and by the pose. The oldest pose has no triple.
    #[inline(always)]
    fn add_by_pose(
        &mut self,
        factor: &LinearisedFactor,
        pose_at: Option<usize>,
        own: &mut Tile,
        with_pose: &mut PoseCoupling,
    ) {
        let LinearisedFactor { by_point, by_pose: PoseRows { by_translation, by_rotation } } = factor;
        own.add_product(by_point, by_point);
        if let Some(at) = pose_at {
            self.tile(at, at).add_product(by_translation, by_translation);
            self.tile(at + 1, at).add_product(by_rotation, by_translation);
            self.tile(at + 1, at + 1).add_product(by_rotation, by_rotation);
            with_pose.with_translation.add_product(by_point, by_translation);
            with_pose.with_rotation.add_product(by_point, by_rotation);
        }
    }

    /// The products that a factor of a right image has besides.
    #[inline(always)]
    fn add_by_stereo_rotation(
        &mut self,
        LinearisedFactor { by_point, by_pose }: &LinearisedFactor,
        error: &Projection,
        pair: usize,
        pose_at: Option<usize>,
        tiles: &mut PointTiles,
    ) {
        let (stereo_at, by_stereo) = (self.first_stereo_triple + pair, rows(&error.by_stereo_rotation(), &error.value));
        self.tile(stereo_at, stereo_at).add_product(&by_stereo, &by_stereo);
        tiles.with_stereo[pair].get_or_insert_default().add_product(by_point, &by_stereo);
        if let Some(at) = pose_at {
            self.tile(stereo_at, at).add_product(&by_stereo, &by_pose.by_translation);
            self.tile(stereo_at, at + 1).add_product(&by_stereo, &by_pose.by_rotation);
        }
    }

    /// The Schur complement of one point, whose couplings are the last ones.
    #[inline(always)]
    fn eliminate(&mut self, index: usize, own: &Tile, first_coupling: usize) {
        let Some(inverse_factor) = inverse_factor(&(own.block() + POINT_DAMPING * Matrix3::identity())) else { return };
        let gradient = times(&inverse_factor, &own.beside());
        let transposed = Tile::new(&inverse_factor.transpose(), &Vector3::zeros());
        let couplings = &mut self.couplings[first_coupling..];
        for Coupling { tile, .. } in couplings.iter_mut() {
            let mut solved = Tile::default();
            solved.add_product(&transposed.0, &tile.0);
            [solved.0[0][3], solved.0[1][3], solved.0[2][3]] = gradient.into();
            *tile = solved;
        }
        for (count, Coupling { triple: row, tile: Tile([x, y, z]) }) in (1..).zip(&*couplings) {
            let tiles = &mut self.tiles[row * self.triples..];
            let negated = [scaled(-1.0, *x), scaled(-1.0, *y), scaled(-1.0, *z)];
            for other in &couplings[..count] {
                tiles[other.triple].add_product(&negated, &other.tile.0);
            }
        }
        let couplings = first_coupling..self.couplings.len();
        self.eliminated.push(Eliminated { index, inverse_factor, gradient, couplings });
    }

    /// Solves once with every stereo rotation free, to judge the mounts, and then with the trusted ones held.
    fn solve(&self, window: &mut Window) -> Option<Step> {
        let entry = |row: usize, column: usize, within: usize| {
            self.tiles[row / 3 * self.triples + column / 3].0[row % 3][within]
        };
        let size = 3 * self.triples;
        let mut hessian = DMatrix::from_fn(size, size, |row, column| entry(row, column, column % 3));
        (0..size).for_each(|unknown| hessian[(unknown, unknown)] += POSE_DAMPING);
        let gradient = DVector::from_fn(size, |row, _| entry(row, row, 3));

        self.judge_mounts(window, &hessian, &gradient)?;
        for (triple, stereo) in (self.first_stereo_triple..).zip(&window.stereo) {
            let mut block = hessian.fixed_view_mut::<3, 3>(3 * triple, 3 * triple);
            block += HOLDING_INFORMATION * stereo.held();
        }
        let change = -hessian.cholesky()?.solve(&gradient);
        Some(Step { gain_chi2: -change.dot(&gradient), change })
    }

    /// Shows each pair what its rotation would be if none were held, and how well that is known.
    fn judge_mounts(&self, window: &mut Window, hessian: &DMatrix<f64>, gradient: &DVector<f64>) -> Option<()> {
        let (factor, first) = (hessian.clone().cholesky()?, 3 * self.first_stereo_triple);
        let free_step = -factor.solve(gradient);
        // The rotations come last, so the factor's last block alone gives their marginal covariance.
        let last = factor.l_dirty().view_range(first.., first..).lower_triangle();
        let covariance = (&last * last.transpose()).try_inverse()?;
        for (pair, stereo) in window.stereo.iter_mut().enumerate() {
            let rotation = stereo.rotation + free_step.fixed_rows::<3>(first + 3 * pair);
            stereo.judge(&rotation, &covariance.fixed_view::<3, 3>(3 * pair, 3 * pair).into(), window.noise_floor_px);
        }
        Some(())
    }

    #[inline(always)]
    fn move_poses_and_stereo(&self, window: &mut Window, change: &DVector<f64>) {
        for (free, keyframe) in window.keyframes.iter_mut().skip(1).enumerate() {
            keyframe.world_from_base = retract(&keyframe.world_from_base, &change.fixed_rows::<6>(6 * free).into());
        }
        for (triple, stereo) in (self.first_stereo_triple..).zip(&mut window.stereo) {
            stereo.rotation += change.fixed_rows::<3>(3 * triple);
        }
    }

    /// Each point moves by `-L⁻ᵀ (L⁻¹ g + Y change)`, and gets the covariance `L⁻ᵀ L⁻¹`.
    #[inline(always)]
    fn move_points(&self, window: &mut Window, change: &DVector<f64>) {
        let (changes, _) = change.as_slice().as_chunks::<3>();
        for Eliminated { index, inverse_factor, gradient, couplings } in &self.eliminated {
            let mut moved = *gradient;
            for Coupling { triple, tile } in &self.couplings[couplings.clone()] {
                moved += times(&tile.block(), &changes[*triple].into());
            }
            let (point, transposed) = (&mut window.points[*index], inverse_factor.transpose());
            point.point.parameters -= times(&transposed, &moved);
            point.covariance = times(&transposed, inverse_factor);
        }
    }
}

/// The rows that every factor has, each with the error beside it.
struct LinearisedFactor {
    by_point: [Row; 2],
    by_pose: PoseRows,
}

impl LinearisedFactor {
    #[inline(always)]
    fn new(error: &Projection, view: &View, point: &WindowPoint) -> Self {
        Self {
            by_point: rows(&error.by_point(view, &point.point), &error.value),
            by_pose: pose_rows(&error.by_pose(view), &error.value),
        }
    }
}

/// An error and its derivatives times `√w`, so that their products have the robust weight `w`.
#[inline(always)]
fn weighted(mut error: Projection) -> Projection {
    let root = cauchy_weight(error.value.norm_squared()).sqrt();
    (error.value, error.by_ray) = (root * error.value, root * error.by_ray);
    error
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
    use super::*;

    #[test]
    fn the_inverse_factor_whitens_and_refuses_what_is_not_positive_definite() {
        let matrix = Matrix3::new(4.0, 1.0, -2.0, 1.0, 3.0, 0.5, -2.0, 0.5, 6.0);
        let inverse = inverse_factor(&matrix).unwrap();
        assert!((inverse * matrix * inverse.transpose() - Matrix3::identity()).amax() < 1e-14);
        assert_eq!(inverse_factor(&(matrix - 3.0 * Matrix3::identity())), None);
        assert_eq!(inverse_factor(&Matrix3::zeros()), None);
    }
}
