//! The covariance of the step from one pose to the next.
//!
//! A pose is where the landmarks' *pulls*, their shares of the gradient, balance. An error that a landmark has in both
//! frames cancels in the step, so the step's noise is measured directly, from how each pull has changed. Changes that
//! a group shares, such as half a view or all newcomers, do not average out, and are added as they are.

use multiversion::multiversion;
use nalgebra::{Matrix6, Vector6};

use super::Estimator;
use super::follow::Seen;
use super::map::Slot;
use super::pose::{Fit, Residual, Sighting};
use super::tile::PoseSystem;
use super::view::times;
use crate::frontend::Side;
use crate::frontend::work::MAX_PAIRS;
use crate::geometry::se3::log;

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

impl Pull {
    /// `None` for a landmark that did not help to fit the pose.
    #[inline]
    pub fn of(Seen { sighting, used, .. }: &Seen, residual: &Residual) -> Option<Self> {
        let half = 2 * sighting.pair + usize::from(residual.is_right_of_centre);
        (*used && residual.error.x.is_finite()).then_some(Self {
            slot: sighting.slot,
            half,
            gradient: residual.gradient,
        })
    }
}

impl Estimator {
    pub(super) fn step_covariance(&self, fit: &Fit, pulls: &[Pull]) -> Option<Matrix6<f64>> {
        let (scatter, groups) = changes(&self.last_pulls, pulls, self.map.capacity());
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

/// The scatter of how the pulls have changed, and the sum of each group's changes.
#[multiversion(targets("x86_64+avx2"))]
fn changes(before: &[Pull], after: &[Pull], slots: usize) -> (Matrix6<f64>, [Vector6<f64>; LEFT + 1]) {
    let (mut scatter, mut groups) = (PoseSystem::default(), [Vector6::zeros(); LEFT + 1]);
    let mut add = |group: usize, change: Vector6<f64>| {
        let [x, y, z, roll, pitch, yaw] = change.into();
        scatter.add(&[[[x, y, z, 0.0]], [[roll, pitch, yaw, 0.0]]], 1.0);
        groups[group] += change;
    };
    let mut place_of_slot = vec![u16::MAX; slots];
    for (pull, place) in before.iter().zip(0..) {
        place_of_slot[pull.slot] = place;
    }
    for pull in after {
        let earlier = before.get(usize::from(std::mem::replace(&mut place_of_slot[pull.slot], u16::MAX)));
        let (group, change) =
            earlier.map_or((JOINED, pull.gradient), |earlier| (earlier.half, pull.gradient - earlier.gradient));
        add(group, change);
    }
    for pull in before.iter().filter(|pull| place_of_slot[pull.slot] != u16::MAX) {
        add(LEFT, -pull.gradient);
    }
    (scatter.information(), groups)
}
