//! The window's unknowns, and the factors and priors on them.

use std::collections::VecDeque;

use nalgebra::{Isometry3, Matrix3, SMatrix, SVector, Vector3, Vector6};

use super::{Keyframe, KeyframeObservation, NewPoint, WindowResult};
use crate::estimator::extrinsics::Extrinsics;
use crate::estimator::landmarks::{RefinedPoint, Slot};
use crate::estimator::projection::{Measurement, View};
use crate::estimator::stereo_correction::{self, StereoCorrection};
use crate::frontend::Side;
use crate::geometry::point::AnchoredPoint;

pub struct Window {
    /// The most keyframes that are adjusted together.
    pub length: usize,
    /// The oldest is held fixed.
    pub keyframes: VecDeque<WindowKeyframe>,
    pub points: Vec<WindowPoint>,
    /// For each pair.
    pub stereo: Vec<StereoCorrection>,
    pub stereo_priors: Vec<Prior<3>>,
    pub noise_floor_px: f64,
    point_of_slot: Vec<usize>,
}

pub struct WindowKeyframe {
    extrinsics: Extrinsics,
    pub world_from_base: Isometry3<f64>,
    /// By rising index of the point, so that a walk over the points reads each keyframe's memory in order.
    pub factors: Vec<ProjectionFactor>,
}

/// An observation of one of the window's points.
pub struct ProjectionFactor {
    /// Its index in the window.
    pub point: usize,
    pub pair: usize,
    pub side: Side,
    pub measured: Measurement,
}

pub struct WindowPoint {
    pub point: AnchoredPoint,
    pub covariance: Matrix3<f64>,
    /// `None` once its landmark is retired.
    slot: Option<Slot>,
    /// The pair that found it.
    pub reference_pair: usize,
    /// How many the window holds of it.
    pub factors: usize,
    /// On the point's parameters, then the reference pair's stereo rotation.
    pub prior: Prior<6>,
}

/// The cost `xᵀ Λ x / 2 - ηᵀ x`.
#[derive(Debug, Clone, Copy)]
pub struct Prior<const N: usize> {
    /// `Λ`.
    pub information: SMatrix<f64, N, N>,
    /// `η`.
    pub information_vector: SVector<f64, N>,
}

impl<const N: usize> Default for Prior<N> {
    fn default() -> Self {
        Self { information: SMatrix::zeros(), information_vector: SVector::zeros() }
    }
}

impl Window {
    pub fn new(length: usize, stereo: Vec<StereoCorrection>, slots: usize) -> Self {
        let information = Matrix3::identity() / stereo_correction::PRIOR_RAD.powi(2);
        let prior = |pair: &StereoCorrection| Prior { information, information_vector: information * pair.rotation };
        Self {
            length,
            keyframes: VecDeque::new(),
            points: Vec::new(),
            stereo_priors: stereo.iter().map(prior).collect(),
            stereo,
            noise_floor_px: 0.0,
            point_of_slot: vec![0; slots],
        }
    }

    pub fn add(&mut self, keyframe: Keyframe) {
        let Keyframe { extrinsics, world_from_base, is_first, noise_floor_px, retired, created, observations } =
            keyframe;
        self.noise_floor_px = noise_floor_px;
        if is_first {
            self.keyframes.clear();
            self.points.clear();
        }
        retired.into_iter().for_each(|slot| self.points[self.point_of_slot[slot]].slot = None);
        self.add_points(&created);
        let factors = self.count_factors(observations);
        self.keyframes.push_back(WindowKeyframe { extrinsics, world_from_base, factors });
    }

    /// Each takes the first vacant place.
    fn add_points(&mut self, created: &[NewPoint]) {
        let mut index = 0;
        for &NewPoint { slot, reference_pair, point } in created {
            let (covariance, prior) = (Matrix3::zeros(), Prior::default());
            let new = WindowPoint { point, covariance, slot: Some(slot), reference_pair, factors: 0, prior };
            index += self.points[index..].iter().take_while(|old| !old.is_vacant()).count();
            self.point_of_slot[slot] = index;
            match self.points.get_mut(index) {
                Some(vacancy) => *vacancy = new,
                None => self.points.push(new),
            }
        }
    }

    /// Makes factors of a keyframe's observations, and counts them at their points.
    fn count_factors(&mut self, observations: Vec<KeyframeObservation>) -> Vec<ProjectionFactor> {
        let factor = |KeyframeObservation { slot, pair, side, measured }| ProjectionFactor {
            point: self.point_of_slot[slot],
            pair,
            side,
            measured,
        };
        let mut factors: Vec<_> = observations.into_iter().map(factor).collect();
        factors.sort_by_cached_key(|factor| factor.point);
        factors.iter().for_each(|factor| self.points[factor.point].factors += 1);
        factors
    }

    pub fn result(&self) -> WindowResult {
        let refined = |&WindowPoint { slot, ref point, covariance, .. }: &WindowPoint| {
            Some(RefinedPoint { slot: slot?, parameters: point.parameters, covariance })
        };
        let observed = self.points.iter().filter(|point| point.factors > 0);
        WindowResult { points: observed.filter_map(refined).collect(), stereo: self.stereo.clone() }
    }
}

impl WindowKeyframe {
    /// By pair, then side.
    pub fn views(&self, stereo: &[StereoCorrection]) -> Vec<[View<'_>; 2]> {
        let views = |pair: usize| self.extrinsics.stereo_views(pair, &self.world_from_base, &stereo[pair].rotation);
        (0..stereo.len()).map(views).collect()
    }
}

impl WindowPoint {
    /// The `x` of its prior.
    #[inline]
    pub fn prior_state(&self, stereo_rotation: &Vector3<f64>) -> Vector6<f64> {
        let point = &self.point.parameters;
        Vector6::new(point.x, point.y, point.z, stereo_rotation.x, stereo_rotation.y, stereo_rotation.z)
    }

    fn is_vacant(&self) -> bool {
        self.slot.is_none() && self.factors == 0
    }
}
