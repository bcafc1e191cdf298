//! The normal equations of the window's factors, with the points eliminated: `docs/maths.md#the-window`.
//!
//! Each point touches few unknowns but its own, so it is eliminated as soon as its factors are summed. A large sum is split
//! into parts by its size alone, so that it has the same bits on any number of threads.

use std::ops::Range;

use multiversion::multiversion;
use nalgebra::{DVector, Matrix3, Vector3};

use super::factors::KeyframeTerm;
use super::factors::projection::{Image, Linearised, ProjectionFactor};
use super::graph::{Scope, Window, WindowPoint};
use super::state::{States, TWIST};
use super::system::{Elimination, System};
use super::terms::{TermSink, add_terms};
use crate::estimator::tile::{Row, Tile};
use crate::geometry::product::times;
use crate::worker_pool::WorkerPool;

/// Holds the distance of a point that only one image has, in the inverse squares of its parameters' units.
const POINT_DAMPING: f64 = 1e-3;

/// A sum over this many factors takes a good part of a millisecond, which is worth waking threads for.
const MIN_SPLIT_FACTORS: usize = 1000;
const PARTS: usize = 3;

/// How much of a projection factor counts, from the index of its keyframe.
pub type Share<'a> = &'a (dyn Fn(usize, &ProjectionFactor) -> f64 + Sync);

/// They are kept between keyframes for their memory, as fresh pages cost more than the sums.
pub struct NormalEquations {
    /// The first one's system ends up with the sum of all that are in use.
    parts: [Part; PARTS],
    parts_in_use: usize,
    pub workers: WorkerPool,
}

/// The sum over some of the points.
#[derive(Default)]
struct Part {
    system: System,
    cost: f64,
    /// For each triple, its tile of the `W` that is being summed, and whether that has been added to.
    of_point: Vec<Tile>,
    has_tile: Vec<bool>,
    /// The points, and each one's index in the window.
    points: Elimination,
    indices: Vec<usize>,
}

/// A point's part of a step.
pub struct PointStep {
    pub index: usize,
    pub step: Vector3<f64>,
    pub covariance: Matrix3<f64>,
}

/// A keyframe's images, and its factors on the points that are still to come.
struct Cursor<'a> {
    first_triple: usize,
    images: Vec<Image<'a>>,
    pending: &'a [ProjectionFactor],
}

/// Consecutive triples of a factor's Jacobian, and the index of the first.
type Run<'a> = (usize, &'a [[Row; 2]]);

impl NormalEquations {
    /// `threads` is the setting, which counts the caller.
    pub fn new(threads: usize) -> Self {
        let workers = WorkerPool::new("rigodom-window", threads.min(PARTS), PARTS);
        Self { parts: Default::default(), parts_in_use: 1, workers }
    }

    pub fn system(&mut self) -> &mut System {
        &mut self.parts[0].system
    }

    /// Sums the prior, the projection factors, and the other factors of the oldest `keyframes`, by the unknowns that are
    /// in scope. Returns the factors' cost.
    pub fn linearise(&mut self, window: &Window, scope: Scope, keyframes: usize, share: Share) -> f64 {
        window.prior.linearise(&window.states, window.first_triple(scope), self.system());
        let cost = if let Some(ends) = even_ranges(window, share) {
            self.add_in_parts(window, scope, share, ends)
        } else {
            self.parts_in_use = 1;
            add_projections(&mut self.parts[0], window, scope, share, 0..window.points.len())
        };
        let mut terms = Terms { system: self.system(), first_triple: window.first_triple(scope), cost };
        (0..keyframes).for_each(|keyframe| add_terms(window, keyframe, &mut terms));
        terms.cost
    }

    /// Gives each part a range of the points. Returns their cost.
    fn add_in_parts(&mut self, window: &Window, scope: Scope, share: Share, ends: [usize; PARTS + 1]) -> f64 {
        let triples = self.system().triples();
        self.parts_in_use = PARTS;
        let sum = |(index, part): (usize, &mut Part)| {
            if index > 0 {
                part.system.reset(triples);
            }
            part.cost = add_projections(part, window, scope, share, ends[index]..ends[index + 1]);
        };
        self.workers.for_each(self.parts.iter_mut().enumerate(), sum);
        let [first, others @ ..] = &mut self.parts;
        others.iter().for_each(|other| first.system.add(&other.system));
        self.parts.iter().map(|part| part.cost).sum()
    }

    /// Each point's covariance is `L⁻ᵀ L⁻¹`.
    pub fn point_steps(&self, step: &DVector<f64>) -> Vec<PointStep> {
        let mut steps = Vec::new();
        for Part { points, indices, .. } in &self.parts[..self.parts_in_use] {
            steps.extend(points.pivots.iter().zip(indices).map(|(pivot, &index)| PointStep {
                index,
                step: points.step_of(pivot, step),
                covariance: times(&pivot.inverse_factor.transpose(), &pivot.inverse_factor),
            }));
        }
        steps
    }
}

/// A system that starts at a triple of the window's, and the cost of what has been added to it.
struct Terms<'a> {
    system: &'a mut System,
    first_triple: usize,
    cost: f64,
}

impl TermSink for Terms<'_> {
    fn add<const R: usize, const U: usize>(&mut self, term: &KeyframeTerm<R, U>, triples: &[Range<usize>]) {
        let places = || triples.iter().cloned().flatten().map(|triple| triple - self.first_triple).enumerate();
        let columns = |index: usize| term.jacobian.fixed_columns::<3>(3 * index);
        for (index, row) in places() {
            self.system.add_gradient(row, &columns(index).tr_mul(&term.error));
            for (other, column) in places().take(index + 1) {
                self.system.add_block(row, column, &columns(index).tr_mul(&columns(other)));
            }
        }
        self.cost += term.error.norm_squared();
    }
}

/// The ends of ranges of points with about as many factors that count. `None` if they are not worth splitting.
fn even_ranges(window: &Window, share: Share) -> Option<[usize; PARTS + 1]> {
    const STRIDE: usize = 16;
    let mut sampled = Vec::new();
    for (index, keyframe) in window.keyframes.iter().enumerate() {
        let factors = keyframe.projections.iter().step_by(STRIDE).filter(|factor| share(index, factor) > 0.0);
        sampled.extend(factors.map(|factor| factor.point));
    }
    if STRIDE * sampled.len() <= MIN_SPLIT_FACTORS {
        return None;
    }
    sampled.sort_unstable();
    let end = |part: usize| sampled.get(part * sampled.len() / PARTS).copied().unwrap_or(window.points.len());
    Some(std::array::from_fn(|part| if part == 0 { 0 } else { end(part) }))
}

impl Part {
    fn forget_points(&mut self) {
        self.of_point.resize(self.system.triples(), Tile::default());
        self.has_tile.resize(self.system.triples(), false);
        self.points.clear();
        self.indices.clear();
    }

    #[inline(always)]
    fn add_factor(&mut self, by_point: &[Row; 2], camera: Run, (first, by_keyframe): Run) {
        for (index, rows) in camera.1.iter().enumerate() {
            self.add_rows(rows, camera.0 + index, by_point, [(camera.0, &camera.1[..=index])]);
        }
        for (index, rows) in by_keyframe.iter().enumerate() {
            self.add_rows(rows, first + index, by_point, [camera, (first, &by_keyframe[..=index])]);
        }
    }

    /// Adds the products of one triple's rows: with the point's, and with those of the runs up to its own.
    #[inline(always)]
    fn add_rows<const RUNS: usize>(&mut self, rows: &[Row; 2], triple: usize, by_point: &[Row; 2], runs: [Run; RUNS]) {
        self.of_point[triple].add_product(by_point, rows);
        self.has_tile[triple] = true;
        let rows = *rows;
        for (first, run) in runs.into_iter().filter(|(_, run)| !run.is_empty()) {
            for (tile, other) in self.system.row_mut(triple)[first..].iter_mut().zip(run) {
                tile.add_product(&rows, other);
            }
        }
    }

    #[inline(always)]
    fn eliminate(&mut self, index: usize, mut own: Tile) {
        own.add(&Tile::new(&(POINT_DAMPING * Matrix3::identity()), &Vector3::zeros()));
        let triples = (0..self.has_tile.len()).filter(|&triple| std::mem::take(&mut self.has_tile[triple]));
        if self.points.push(&own, triples.map(|triple| (triple, std::mem::take(&mut self.of_point[triple])))) {
            self.points.subtract_last(&mut self.system);
            self.indices.push(index);
        } else {
            self.of_point.fill(Tile::default());
        }
    }
}

/// Adds the factors of some points, and returns their cost.
#[multiversion(targets("x86_64+avx2"))]
fn add_projections(part: &mut Part, window: &Window, scope: Scope, share: Share, points: Range<usize>) -> f64 {
    part.forget_points();
    let cursor = |keyframe: usize| {
        let factors = &window.keyframes[keyframe].projections;
        Cursor {
            first_triple: window.states.keyframe_at(keyframe) / 3 - window.first_triple(scope),
            images: window.images(keyframe),
            pending: &factors[factors.partition_point(|factor| factor.point < points.start)..],
        }
    };
    let mut cursors: Vec<_> = (0..window.keyframes.len()).map(cursor).collect();
    let (camera_triples, mut linearised) = (window.estimated_of_camera(scope) / 3, Linearised::default());
    let mut cost = window.loss.sum();
    for (index, WindowPoint { point, trust, .. }) in
        points.clone().zip(&window.points[points.clone()]).filter(|(_, point)| point.factors > 0)
    {
        let (mut own, mut has_factor) = (Tile::default(), false);
        for (keyframe, Cursor { first_triple, images, pending }) in cursors.iter_mut().enumerate() {
            while let [factor, rest @ ..] = pending
                && factor.point == index
            {
                *pending = rest;
                let (share, image) = (share(keyframe, factor), &images[factor.camera]);
                if share == 0.0 {
                    continue;
                }
                let weight = |chi2| share * trust * window.loss.of(factor).weight(chi2 * trust);
                let chi2 = factor.linearise(image, point, weight, camera_triples > 0, &mut linearised);
                cost.add(factor, chi2.map(|chi2| chi2 * trust));
                if chi2.is_some() {
                    let Linearised { by_point, by_camera, by_keyframe } = &linearised;
                    let by_keyframe =
                        if image.view.depends_on_twist() { by_keyframe } else { &by_keyframe[..TWIST / 3] };
                    let camera = (States::camera_at(factor.camera) / 3, &by_camera[..camera_triples]);
                    own.add_product(by_point, by_point);
                    part.add_factor(by_point, camera, (*first_triple, by_keyframe));
                    has_factor = true;
                }
            }
        }
        if has_factor {
            part.eliminate(index, own);
        }
    }
    cost.total()
}
