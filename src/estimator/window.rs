//! The latest keyframes and their points, and what remains of older keyframes.
//!
//! When a keyframe leaves, its pose is taken as settled, and each of its observations becomes a Gaussian prior on its
//! point and on the stereo rotation. When a point's last observation leaves, what it knew about that rotation passes to
//! the pair. So nothing is counted twice, and the cost of a keyframe does not grow with the run.

use std::collections::VecDeque;

use nalgebra::{Isometry3, Matrix2x6, Matrix3, Matrix6, Vector3, Vector6};

use super::bend::{self, Bend};
use super::eyes::Eyes;
use super::map::Slot;
use super::view::{Measurement, Point, View, robust_weight, times};
use crate::frontend::Side;

/// A point measured in one image of a keyframe.
#[derive(Debug, Clone, Copy)]
pub struct Observation {
    pub pair: usize,
    pub side: Side,
    pub measured: Measurement,
}

/// What the tracker hands over at a keyframe.
pub struct Keyframe {
    pub eyes: Eyes,
    pub world_from_base: Isometry3<f64>,
    /// Whether the map was cleared since the previous keyframe.
    pub starts_anew: bool,
    pub noise_floor_px: f64,
    pub retired: Vec<Slot>,
    /// Each with the pair that found it.
    pub created: Vec<(Slot, usize, Point)>,
    pub observations: Vec<(Slot, Observation)>,
}

/// What the window hands back.
pub struct Refinement {
    /// Parameters and their covariance.
    pub points: Vec<(Slot, Vector3<f64>, Matrix3<f64>)>,
    pub stereo: Vec<Bend>,
}

pub struct Frame {
    pub eyes: Eyes,
    pub world_from_base: Isometry3<f64>,
    /// By rising index of the point, so that a walk over the points reads each frame's memory in order.
    pub observations: Vec<(usize, Observation)>,
}

/// The cost `xᵀ information x / 2 - pullᵀ x`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Prior<M, V> {
    pub information: M,
    pub pull: V,
}

pub struct Tracked {
    pub point: Point,
    pub covariance: Matrix3<f64>,
    /// `None` once the tracker has given it up.
    slot: Option<Slot>,
    pub reference_pair: usize,
    /// How many the window holds.
    pub observations: usize,
    /// On the point's parameters, then the reference pair's stereo rotation.
    pub prior: Prior<Matrix6<f64>, Vector6<f64>>,
}

pub struct Window {
    length: usize,
    /// The oldest is held fixed.
    pub frames: VecDeque<Frame>,
    /// An entry with no slot and no observation is free for a new point.
    pub points: Vec<Tracked>,
    pub stereo: Vec<Bend>,
    pub stereo_priors: Vec<Prior<Matrix3<f64>, Vector3<f64>>>,
    pub noise_floor_px: f64,
    index_of_slot: Vec<usize>,
}

impl Window {
    pub fn new(length: usize, stereo: Vec<Bend>, slots: usize) -> Self {
        let information = Matrix3::identity() / bend::PRIOR_RAD.powi(2);
        Self {
            length,
            frames: VecDeque::new(),
            points: Vec::new(),
            stereo_priors: stereo.iter().map(|bend| Prior { information, pull: information * bend.rotation }).collect(),
            stereo,
            noise_floor_px: 0.0,
            index_of_slot: vec![0; slots],
        }
    }

    pub fn add(&mut self, keyframe: Keyframe) {
        let Keyframe { eyes, world_from_base, starts_anew, noise_floor_px, retired, created, observations } = keyframe;
        self.noise_floor_px = noise_floor_px;
        if starts_anew {
            self.frames.clear();
            self.points.clear();
        }
        retired.into_iter().for_each(|slot| self.points[self.index_of_slot[slot]].slot = None);
        let mut index = 0;
        for (slot, reference_pair, point) in created {
            let (covariance, prior) = (Matrix3::zeros(), Prior::default());
            let tracked = Tracked { point, covariance, slot: Some(slot), reference_pair, observations: 0, prior };
            index += self.points[index..].iter().take_while(|old| old.slot.is_some() || old.observations > 0).count();
            self.index_of_slot[slot] = index;
            match self.points.get_mut(index) {
                Some(vacancy) => *vacancy = tracked,
                None => self.points.push(tracked),
            }
        }
        let mut observations: Vec<_> =
            observations.into_iter().map(|(slot, observation)| (self.index_of_slot[slot], observation)).collect();
        observations.sort_by_cached_key(|(index, _)| *index);
        observations.iter().for_each(|(index, _)| self.points[*index].observations += 1);
        self.frames.push_back(Frame { eyes, world_from_base, observations });
    }

    pub fn refinement(&self) -> Refinement {
        let observed = self.points.iter().filter(|tracked| tracked.observations > 0);
        let points = observed.filter_map(|tracked| Some((tracked.slot?, tracked.point.parameters, tracked.covariance)));
        Refinement { points: points.collect(), stereo: self.stereo.clone() }
    }

    /// Makes room for the next keyframe.
    pub fn slide(&mut self) {
        if self.frames.len() < self.length {
            return;
        }
        let Some(oldest) = self.frames.pop_front() else { return };
        let views = oldest.views(&self.stereo);
        for (index, observation) in &oldest.observations {
            let tracked = &mut self.points[*index];
            let rotation = self.stereo[tracked.reference_pair].rotation;
            tracked.fold(&views[observation.pair][observation.side as usize], observation, &rotation);
            tracked.observations -= 1;
            if tracked.observations == 0 {
                tracked.hand_over(&mut self.stereo_priors[tracked.reference_pair], &rotation);
            }
        }
        for prior in &mut self.stereo_priors {
            let fading = Matrix3::identity() + bend::WALK_RAD.powi(2) * prior.information;
            let kept = fading.try_inverse().unwrap_or_else(Matrix3::identity);
            *prior = Prior { information: kept * prior.information, pull: kept * prior.pull };
        }
    }
}

impl Frame {
    /// By pair, then side.
    pub fn views(&self, stereo: &[Bend]) -> Vec<[View<'_>; 2]> {
        let (eyes, pose) = (&self.eyes, &self.world_from_base);
        stereo
            .iter()
            .enumerate()
            .map(|(pair, stereo)| [eyes.left_view(pair, pose), eyes.right_view(pair, pose, &stereo.rotation)])
            .collect()
    }
}

impl Tracked {
    /// Where the prior is evaluated.
    #[inline]
    pub fn prior_state(&self, rotation: &Vector3<f64>) -> Vector6<f64> {
        let point = &self.point.parameters;
        Vector6::new(point.x, point.y, point.z, rotation.x, rotation.y, rotation.z)
    }

    fn fold(&mut self, view: &View, observation: &Observation, stereo_rotation: &Vector3<f64>) {
        let Some(projection) = view.project(&self.point.scaled()) else { return };
        let error = projection.against(&observation.measured);
        let mut jacobian = Matrix2x6::zeros();
        jacobian.fixed_columns_mut::<3>(0).copy_from(&error.by_point(view, &self.point));
        match observation.side {
            Side::Left => {}
            Side::Right if observation.pair == self.reference_pair => {
                jacobian.fixed_columns_mut::<3>(3).copy_from(&error.by_stereo_rotation())
            }
            // The prior has no place for another pair's rotation.
            Side::Right => return,
        }
        let weighted = robust_weight(error.value.norm_squared()) * jacobian.transpose();
        self.prior.information += times(&weighted, &jacobian);
        self.prior.pull += times(&weighted, &(times(&jacobian, &self.prior_state(stereo_rotation)) - error.value));
    }

    /// Gives the pair what the prior says of its rotation, and keeps what it says of the point at that rotation.
    fn hand_over(&mut self, pair: &mut Prior<Matrix3<f64>, Vector3<f64>>, stereo_rotation: &Vector3<f64>) {
        let Prior { information, pull } = std::mem::take(&mut self.prior);
        let (own, cross) = (information.fixed_view::<3, 3>(0, 0).into_owned(), information.fixed_view::<3, 3>(0, 3));
        if let Some(own) = own.cholesky() {
            let through_point = own.solve(&cross).transpose();
            pair.information += information.fixed_view::<3, 3>(3, 3) - through_point * cross;
            pair.pull += pull.fixed_rows::<3>(3) - through_point * pull.xyz();
        }
        self.prior.information.fixed_view_mut::<3, 3>(0, 0).copy_from(&own);
        self.prior.pull.fixed_rows_mut::<3>(0).copy_from(&(pull.xyz() - cross * stereo_rotation));
    }
}
