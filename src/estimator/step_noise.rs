//! The covariance of the step from one pose to the next.
//!
//! A pose is where the landmarks' *pulls*, their shares of the gradient, balance. An error that a landmark has in both
//! frames cancels in the step, so the step's noise is measured directly, from how each pull has changed. Changes that
//! a group shares, such as half a view or all newcomers, do not average out, and are added as they are.

use nalgebra::{Isometry3, Matrix6, Vector6};

use super::Estimator;
use super::map::Slot;
use super::pose::{self, Fit, Sighting};
use super::se3::log;
use super::view::times;
use crate::frontend::Side;
use crate::frontend::work::MAX_PAIRS;

/// The groups of the landmarks that only one of the two frames has. They follow the halves of the views.
const JOINED: usize = 2 * MAX_PAIRS;
const LEFT: usize = JOINED + 1;
/// This share of the mean also makes up for the robust loss, under which the pose follows errors more than it weighs them.
const EVEN_SHARE: f64 = 0.7;
/// While the image creeps by less than this in a frame, interpolation biases all patches alike, by this share of it.
const CREEP_PX: f64 = 0.3;
const CREEP_SIGMA: f64 = 0.05;
/// One sigma of the scale that calibration and patch bias leave, as a share of each step.
const SCALE_SIGMA: f64 = 3e-4;

#[derive(Debug, Clone, Copy)]
pub struct Pull {
    slot: Slot,
    /// Two for each pair.
    half: usize,
    gradient: Vector6<f64>,
}

impl Estimator {
    /// The pulls of the landmarks that fitted this frame's pose.
    pub(super) fn pulls(&self, world_from_base: &Isometry3<f64>) -> Vec<Pull> {
        let (views, mut pulls) = (self.eyes.left_views(world_from_base), Vec::with_capacity(self.seen.len()));
        for sighting in self.seen.iter().filter(|seen| seen.used).map(|seen| &seen.sighting) {
            let view = &views[sighting.pair];
            let Some(projection) = view.project(&sighting.point) else { continue };
            let error = projection.against(&sighting.measured);
            let weighted = pose::weight(error.value.norm_squared()) * error.value.transpose();
            let half = 2 * sighting.pair + usize::from(error.ray.x > 0.0);
            pulls.push(Pull {
                slot: sighting.slot,
                half,
                gradient: times(&weighted, &error.by_pose(view)).transpose(),
            });
        }
        pulls
    }

    pub(super) fn step_covariance(&self, fit: &Fit, pulls: &[Pull]) -> Option<Matrix6<f64>> {
        let mut place_of_slot = vec![u16::MAX; self.map.capacity()];
        pulls.iter().zip(0..).for_each(|(pull, place)| place_of_slot[pull.slot] = place);
        let mut changes: Vec<_> = pulls.iter().map(|pull| (JOINED, pull.gradient)).collect();
        for last in &self.last_pulls {
            match changes.get_mut(usize::from(place_of_slot[last.slot])) {
                Some(change) => *change = (last.half, change.1 - last.gradient),
                None => changes.push((LEFT, -last.gradient)),
            }
        }
        let (mut scatter, mut groups) = (Matrix6::zeros(), [Vector6::zeros(); LEFT + 1]);
        for (group, change) in &changes {
            scatter += times(change, &change.transpose());
            groups[*group] += change;
        }
        let inverse = fit.information.cholesky()?.inverse();
        // A few near landmarks decide some axes, and may be calm by chance. So each axis also gets the mean of all.
        let even = EVEN_SHARE * inverse.dot(&scatter) / 6.0 * inverse;
        let shared: Matrix6<f64> = groups.iter().map(|group| times(group, &group.transpose())).sum();
        let step = log(&self.world_from_base.inv_mul(&fit.world_from_base));
        Some(inverse * (scatter + shared) * inverse + even + self.bias_covariance(&step))
    }

    /// What all landmarks get wrong alike, so that no residual shows it.
    fn bias_covariance(&self, step: &Vector6<f64>) -> Matrix6<f64> {
        let mean = |figure: &dyn Fn(&Sighting) -> f64| {
            self.seen.iter().map(|seen| figure(&seen.sighting)).sum::<f64>() / self.seen.len() as f64
        };
        let depth_sigmas: Vec<f64> = self.stereo.iter().map(|bend| bend.depth_sigma(self.noise.floor_px())).collect();
        let (depth_sigma, nearness) =
            (mean(&|sighting| depth_sigmas[sighting.pair]), mean(&|sighting| sighting.point.scale.abs()));
        let (travel_m, turn_rad) = (step.xyz().norm(), step.fixed_rows::<3>(3).norm());
        // Pairs that are off in depth by different amounts also turn the pose.
        let [shift, turn] =
            [nearness.max(depth_sigma).max(1e-9), 1.0].map(|per| (travel_m * depth_sigma / per).powi(2));
        let flow_px = self.eyes.camera(0, Side::Left).lens.focal()[0] * (nearness * travel_m + turn_rad);
        let share = SCALE_SIGMA.hypot(CREEP_SIGMA / (1.0 + (flow_px / CREEP_PX).powi(2)));
        Matrix6::from_diagonal(&Vector6::new(shift, shift, shift, turn, turn, turn))
            + share * share * step * step.transpose()
    }
}
