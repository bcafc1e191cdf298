//! The window as a factor graph, and how a keyframe enters it.

use std::ops::Range;

use nalgebra::Matrix3;

use super::factors::projection::{Image, ProjectionFactor};
use super::factors::twist::TwistFactor;
use super::prior::Prior;
use super::state::{POSE, States};
use super::{Keyframe, KeyframeObservation, NewPoint, PairRestart};
use crate::Camera;
use crate::estimator::calibration::{CORRECTION_SIZE, FOCAL};
use crate::estimator::landmarks::Slot;
use crate::estimator::view::{Exposure, Placement, View};
use crate::frontend::PairSet;
use crate::geometry::point::AnchoredPoint;

pub struct Window {
    /// The most keyframes of a pair that are adjusted together.
    pub length: usize,
    pub holds_calibration: bool,
    /// As given. Their mounts are those at the start, as each keyframe has its own.
    pub cameras: Vec<Camera>,
    pub states: States,
    /// One for each of the states' keyframes.
    pub keyframes: Vec<KeyframeFactors>,
    pub points: Vec<WindowPoint>,
    pub prior: Prior,
    point_of_slot: Vec<usize>,
}

/// What was measured at a keyframe.
pub struct KeyframeFactors {
    pub time_ns: i64,
    pub pairs: PairSet,
    pub is_provisional: bool,
    exposures: Vec<Exposure>,
    pub twist: TwistFactor,
    /// By rising index of the point, so that a walk over the points reads each keyframe's memory in order.
    pub projections: Vec<ProjectionFactor>,
}

pub struct WindowPoint {
    pub point: AnchoredPoint,
    /// With all other states taken as exact.
    pub covariance: Matrix3<f64>,
    /// `None` once its landmark is retired.
    pub slot: Option<Slot>,
    /// How many the window holds of it.
    pub factors: usize,
}

impl Window {
    pub fn new(length: usize, holds_calibration: bool, cameras: &[Camera], slots: usize) -> Self {
        let prior = Prior::new(cameras);
        Self {
            length,
            holds_calibration,
            cameras: cameras.to_vec(),
            states: prior.at.clone(),
            keyframes: Vec::new(),
            points: Vec::new(),
            prior,
            point_of_slot: vec![0; slots],
        }
    }

    /// The unknowns that no image can show: where the world is, and where the base is from the first camera.
    pub fn held(&self) -> impl Iterator<Item = usize> + use<> {
        let calibration = if self.holds_calibration { self.cameras.len() * CORRECTION_SIZE } else { FOCAL };
        let oldest_pose = self.states.keyframe_at(0) + POSE;
        (0..calibration).chain(oldest_pose..oldest_pose + 6)
    }

    /// A keyframe's images at the present states, by camera.
    pub fn images(&self, keyframe: usize) -> Vec<Image<'_>> {
        let state = &self.states.keyframes[keyframe];
        let image = |((camera, correction), exposure)| {
            let placement = Placement::new(exposure, correction, &state.twist);
            Image::new(View::new(camera, correction, &placement, &state.world_from_base))
        };
        self.cameras.iter().zip(&self.states.cameras).zip(&self.keyframes[keyframe].exposures).map(image).collect()
    }

    /// The time from a keyframe to the next, if they have no pair in common, so that only the motion ties them.
    pub fn untied_interval_s(&self, keyframe: usize) -> Option<f64> {
        let (first, second) = (&self.keyframes[keyframe], self.keyframes.get(keyframe + 1)?);
        (!first.pairs.overlaps(second.pairs)).then_some((second.time_ns - first.time_ns) as f64 * 1e-9)
    }

    pub fn add(&mut self, keyframe: Keyframe) {
        let Keyframe { time_ns, state, twist_sigma, exposures, pairs, is_provisional, .. } = keyframe;
        if keyframe.is_first {
            self.prior.drop_all_keyframes();
            self.remove_keyframes(0..self.keyframes.len());
            self.points.clear();
        }
        while let Some(replaced) = self.keyframes.iter().position(|old| old.is_provisional && old.pairs.overlaps(pairs))
        {
            self.remove_keyframes(replaced..self.keyframes.len());
        }
        keyframe.restarts.into_iter().for_each(|restart| self.restart_pair(restart));
        keyframe.retired.into_iter().for_each(|slot| self.points[self.point_of_slot[slot]].slot = None);
        let disowned: Vec<usize> = keyframe.disowned.iter().map(|&slot| self.point_of_slot[slot]).collect();
        if !disowned.is_empty() {
            self.retain_projections(|_, factor| !disowned.contains(&factor.point));
        }
        self.add_points(&keyframe.created);
        let projections = self.count_factors(keyframe.observations);
        let twist = TwistFactor { measured: state.twist, sigma: twist_sigma };
        self.keyframes.push(KeyframeFactors { time_ns, pairs, is_provisional, exposures, twist, projections });
        self.states.keyframes.push(state);
    }

    /// Drops a pair's observations and what they have said of its cameras.
    fn restart_pair(&mut self, PairRestart { pair, cameras, corrections, has_new_cameras }: PairRestart) {
        self.retain_projections(|_, factor| {
            factor.camera != 2 * pair + 1 && !(has_new_cameras && factor.camera == 2 * pair)
        });
        self.prior.start_pair(pair, cameras.each_ref(), corrections);
        self.states.cameras[2 * pair..][..2].copy_from_slice(&corrections);
        self.cameras[2 * pair..][..2].clone_from_slice(&cameras);
    }

    /// `keep` gets each factor with the index of its keyframe, and may change it.
    pub fn retain_projections(&mut self, mut keep: impl FnMut(usize, &mut ProjectionFactor) -> bool) {
        for (index, keyframe) in self.keyframes.iter_mut().enumerate() {
            keyframe.projections.retain_mut(|factor| {
                let is_kept = keep(index, factor);
                self.points[factor.point].factors -= usize::from(!is_kept);
                is_kept
            });
        }
    }

    /// The prior must say nothing of them.
    pub fn remove_keyframes(&mut self, keyframes: Range<usize>) {
        self.states.keyframes.drain(keyframes.clone());
        for factor in self.keyframes.drain(keyframes).flat_map(|keyframe| keyframe.projections) {
            self.points[factor.point].factors -= 1;
        }
    }

    /// Each takes the first vacant place.
    fn add_points(&mut self, created: &[NewPoint]) {
        let mut index = 0;
        for &NewPoint { slot, point } in created {
            let new = WindowPoint { point, covariance: Matrix3::zeros(), slot: Some(slot), factors: 0 };
            index += self.points[index..].iter().take_while(|old| old.slot.is_some() || old.factors > 0).count();
            self.point_of_slot[slot] = index;
            match self.points.get_mut(index) {
                Some(vacancy) => *vacancy = new,
                None => self.points.push(new),
            }
        }
    }

    /// Makes factors of a keyframe's observations, and counts them at their points.
    fn count_factors(&mut self, observations: Vec<KeyframeObservation>) -> Vec<ProjectionFactor> {
        let factor = |KeyframeObservation { slot, camera, measured }| ProjectionFactor {
            point: self.point_of_slot[slot],
            camera,
            measured,
            is_halved: false,
        };
        let mut factors: Vec<_> = observations.into_iter().map(factor).collect();
        factors.sort_by_cached_key(|factor| factor.point);
        factors.iter().for_each(|factor| self.points[factor.point].factors += 1);
        factors
    }
}
