//! What the window does with a keyframe, in two halves: up to its result, and what the result need not wait for.

use super::Keyframe;
use super::beliefs::Beliefs;
use super::graph::Window;
use super::marginalisation::make_room;
use super::result::{Uncertainty, WindowResult};
use super::solver::Solver;

pub struct Adjuster {
    window: Window,
    solver: Solver,
    /// For each pair.
    beliefs: Vec<Beliefs>,
    /// From the last second half, for the next result.
    uncertainty: Option<Uncertainty>,
}

impl Adjuster {
    pub fn new(window: Window, threads: usize) -> Self {
        let beliefs = (0..window.cameras.len() / 2).map(|pair| Beliefs::new(&window, pair)).collect();
        Self { window, solver: Solver::new(threads), beliefs, uncertainty: None }
    }

    /// Says whether time counts for more than CPU time. The results are the same.
    pub fn hurry(&mut self, is_hurried: bool) {
        self.solver.equations.workers.is_hurried = is_hurried;
    }

    pub fn adjust(&mut self, keyframe: Keyframe) -> WindowResult {
        let Self { window, solver, beliefs, uncertainty } = self;
        let restarted: Vec<_> =
            keyframe.restarts.iter().map(|restart| (restart.pair, restart.has_new_cameras)).collect();
        let as_tracked = keyframe.state.world_from_base;
        let earlier = uncertainty.take().filter(|_| !keyframe.is_first && restarted.is_empty());
        let scope = window.add(keyframe);
        for (pair, has_new_cameras) in restarted {
            if has_new_cameras {
                beliefs[pair] = Beliefs::new(window, pair);
            } else {
                beliefs[pair].restart_rotation(window);
            }
        }
        let posterior = solver.adjust(window, scope);
        let mut newest =
            posterior.map(|posterior| Uncertainty::of_keyframe(window, &posterior, window.keyframes.len() - 1));
        review(beliefs, window, &mut newest);
        WindowResult::new(window, as_tracked, newest.or(earlier))
    }

    pub fn prepare_for_next(&mut self) {
        let Self { window, solver, beliefs, uncertainty } = self;
        solver.update_trust(window);
        make_room(window, &mut solver.equations);
        if window.is_settled() && window.schedule.take_settled_turn() {
            *uncertainty = solver.calibrate(window).map(|posterior| Uncertainty::of_keyframe(window, &posterior, 0));
            review(beliefs, window, uncertainty);
        }
    }
}

fn review(beliefs: &mut [Beliefs], window: &mut Window, uncertainty: &mut Option<Uncertainty>) {
    let Some(Uncertainty { sigmas, .. }) = uncertainty.as_mut().filter(|_| !window.holds_calibration) else { return };
    beliefs.iter_mut().zip(sigmas).for_each(|(beliefs, sigmas)| beliefs.review(window, sigmas));
}
