//! What the window does with a keyframe, in two halves: up to its result, and what the result need not wait for.

use super::Keyframe;
use super::graph::Window;
use super::marginalisation::make_room;
use super::result::{Uncertainty, WindowResult};
use super::solver::Solver;

pub struct Adjuster {
    window: Window,
    solver: Solver,
    /// From the last second half, for the next result.
    uncertainty: Option<Uncertainty>,
}

impl Adjuster {
    pub fn new(window: Window) -> Self {
        Self { window, solver: Solver::default(), uncertainty: None }
    }

    pub fn adjust(&mut self, keyframe: Keyframe) -> WindowResult {
        let Self { window, solver, uncertainty } = self;
        let (as_tracked, starts_anew) =
            (keyframe.state.world_from_base, keyframe.is_first || !keyframe.restarts.is_empty());
        let earlier = uncertainty.take().filter(|_| !starts_anew);
        let scope = window.add(keyframe);
        let posterior = solver.adjust(window, scope);
        let newest =
            posterior.map(|posterior| Uncertainty::of_keyframe(window, &posterior, window.keyframes.len() - 1));
        WindowResult::new(window, as_tracked, newest.or(earlier))
    }

    pub fn prepare_for_next(&mut self) {
        let Self { window, solver, uncertainty } = self;
        make_room(window, &mut solver.equations);
        if window.take_calibration_turn() {
            *uncertainty = solver.calibrate(window).map(|posterior| Uncertainty::of_keyframe(window, &posterior, 0));
        }
    }
}
