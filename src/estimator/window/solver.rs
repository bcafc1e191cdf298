//! Bundle adjustment of the window, of keyframes, points and calibration together: `docs/maths.md#the-window`.

use multiversion::multiversion;
use nalgebra::{Cholesky, DVector, Dyn};

use super::equations::{NormalEquations, add_keyframe_terms, add_projections};
use super::factors::motion;
use super::factors::projection::ProjectionFactor;
use super::graph::Window;
use super::prior::Drift;
use crate::estimator::robust::{CauchyLoss, WIDENING_CHI2, median};

/// One step is the rule, as every keyframe is adjusted again with each later one. More are for a wrong calibration.
const MAX_STEPS: usize = 10;
/// Another step comes only after one that gained more than this many variances per point.
const CONVERGED_CHI2: f64 = 0.5;
/// The shares of a step that are tried, until one lowers the cost.
const STEP_SHARES: [f64; 3] = [1.0, 0.25, 0.05];
/// Holds a keyframe that has lost its ties to the others, in units of 1 / m² and 1 / rad².
const DAMPING: f64 = 1.0;
/// The newest keyframe's errors are sampled about this often for their median.
const SAMPLES: usize = 128;

/// The Gaussian on all states, as of the last step.
pub struct Posterior {
    /// Of the information. A held unknown has a variance of one there, and no tie to any other.
    pub factor: Cholesky<f64, Dyn>,
    pub drift: Drift,
}

/// `None` if the equations could not be solved. The window is then as it was.
pub fn adjust(window: &mut Window, equations: &mut NormalEquations) -> Option<Posterior> {
    let mut posterior = None;
    for _ in 0..MAX_STEPS {
        let widening = widening(window);
        add_projections(equations, window, widening, &|_, factor| factor.share());
        let Some((step, solved)) = solve(window, equations) else { break };
        posterior = Some(solved);
        let gain_chi2 = descend(window, equations, &step, widening);
        if gain_chi2 < CONVERGED_CHI2 * equations.points() as f64 {
            break;
        }
    }
    posterior
}

/// The factor on all variances that makes the newest keyframe's errors look like noise, so that a keyframe which is far
/// off, as under a wrong calibration, is not taken for outliers.
fn widening(window: &Window) -> f64 {
    let newest = window.keyframes.len() - 1;
    let (images, factors) = (window.images(newest), &window.keyframes[newest].projections);
    let chi2 = |factor: &ProjectionFactor| {
        Some(factor.error(&images[factor.camera].view, &window.points[factor.point].point.scaled())?.norm_squared())
    };
    // An odd stride takes both images of a pair.
    let mut chi2s: Vec<f64> = factors.iter().step_by((factors.len() / SAMPLES) | 1).filter_map(chi2).collect();
    median(&mut chi2s).map_or(1.0, |median| (median / WIDENING_CHI2).max(1.0))
}

/// The Gauss-Newton step of all states.
fn solve(window: &Window, equations: &NormalEquations) -> Option<(DVector<f64>, Posterior)> {
    let mut gaussian = window.prior.centred_on(&window.states);
    equations.add_to(&mut gaussian);
    (0..window.keyframes.len()).for_each(|keyframe| add_keyframe_terms(&mut gaussian, window, keyframe));
    gaussian.condition(window.held());
    for unknown in window.held().chain(window.states.keyframe_at(0)..window.states.size()) {
        gaussian.information[(unknown, unknown)] += DAMPING;
    }
    let factor = gaussian.information.cholesky()?;
    let step = -factor.solve(&gaussian.gradient);
    step.sum().is_finite().then_some((step, Posterior { factor, drift: gaussian.drift }))
}

/// Takes as much of a step as lowers the cost, and returns by how much it did.
fn descend(window: &mut Window, equations: &NormalEquations, step: &DVector<f64>, widening: f64) -> f64 {
    let (cost_before, states) = (cost(window, widening), window.states.clone());
    let point_steps = equations.point_steps(step);
    let starts: Vec<_> = point_steps.iter().map(|&(index, ..)| window.points[index].point.parameters).collect();
    let take = |window: &mut Window, share: f64| {
        window.states = states.moved_by(&(share * step));
        for (&(index, step, covariance), start) in point_steps.iter().zip(&starts) {
            let point = &mut window.points[index];
            (point.point.parameters, point.covariance) = (start + share * step, covariance);
        }
    };
    for share in STEP_SHARES {
        take(window, share);
        let gain_chi2 = cost_before - cost(window, widening);
        if gain_chi2 > 0.0 {
            return gain_chi2;
        }
    }
    take(window, 0.0);
    0.0
}

/// Of all factors and the prior, in variances.
#[multiversion(targets("x86_64+avx2"))]
pub fn cost(window: &Window, widening: f64) -> f64 {
    let points: Vec<_> = window.points.iter().map(|point| point.point.scaled()).collect();
    let (mut whole, mut halved) = (CauchyLoss::default(), CauchyLoss::default());
    let mut cost = window.prior.cost(&window.states);
    for (index, keyframe) in window.keyframes.iter().enumerate() {
        let (images, states) = (window.images(index), &window.states.keyframes[index..]);
        for factor in &keyframe.projections {
            let error = factor.error(&images[factor.camera].view, &points[factor.point]);
            let loss = if factor.is_halved { &mut halved } else { &mut whole };
            loss.add(error.map_or(CauchyLoss::MAX_CHI2, |error| error.norm_squared() / widening));
        }
        cost += keyframe.twist.linearise(&states[0]).error.norm_squared();
        if let Some(interval_s) = window.untied_interval_s(index) {
            cost += motion::linearise([&states[0], &states[1]], interval_s).error.norm_squared();
        }
    }
    cost + whole.total() + halved.total() / 2.0
}
