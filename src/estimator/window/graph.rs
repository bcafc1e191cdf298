//! The window as a factor graph, and how a keyframe enters it.

use std::ops::Range;

use nalgebra::{Matrix3, Vector3};

use super::factors::projection::{Image, ProjectionFactor, find_fields};
use super::factors::twist::TwistFactor;
use super::inertial::InertialLink;
use super::loss::Loss;
use super::prior::Prior;
use super::schedule::CalibrationSchedule;
use super::state::{POSE, States, triples_of};
use super::{Keyframe, KeyframeObservation, NewPoint, PairRestart};
use crate::estimator::calibration::{Correction, FIELD, MOUNT_SIZE, ROTATION, STEREO_ROTATION_RAD, estimated_size};
use crate::estimator::cameras::DepthSource;
use crate::estimator::landmarks::Slot;
use crate::estimator::view::{Exposure, Placement, View};
use crate::frontend::PairSet;
use crate::geometry::point::AnchoredPoint;
use crate::imu::InertialFrame;
use crate::{Camera, Settings};

/// Fewer common points than this do not fix one keyframe against another.
const MIN_TIES: usize = 10;

/// In m/s and rad/s: that of frames over a tenth of a second apart. A hand turns back within a few of those, and the
/// twist between them then gives a readout time the wrong sign.
const MAX_TELLING_TWIST_SIGMA: f64 = 0.3;

/// What an adjustment moves, beside the points.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scope {
    Keyframes,
    /// And the calibration but for the lenses' fields. The prior must not tie those to anything.
    WithoutFields,
    /// And the whole calibration.
    All,
}

pub struct Window {
    /// The most keyframes of a pair that are adjusted together.
    pub length: usize,
    pub holds_calibration: bool,
    pub source: DepthSource,
    /// As given. Their mounts are those at the start, as each keyframe has its own.
    pub cameras: Vec<Camera>,
    pub states: States,
    /// One for each of the states' keyframes.
    pub keyframes: Vec<KeyframeFactors>,
    pub points: Vec<WindowPoint>,
    pub prior: Prior,
    pub has_marginalised: bool,
    pub loss: Loss,
    pub schedule: CalibrationSchedule,
    /// The number of the filter that the chain of inertial factors started from.
    pub imu_filter: u64,
    point_of_slot: Vec<usize>,
    /// The corrections whose fields the projection factors hold.
    fields_of: Vec<Correction>,
}

/// What was measured at a keyframe.
pub struct KeyframeFactors {
    pub time_ns: i64,
    pub pairs: PairSet,
    pub is_provisional: bool,
    /// Whether landmarks tie it to an earlier keyframe.
    pub is_tied: bool,
    exposures: Vec<Exposure>,
    pub twist: TwistFactor,
    /// `None` unless the IMU was fused.
    pub inertial: Option<InertialLink>,
    /// For each pair, the part of its stated noise that its patches do not explain.
    pub noise_floors_px: Vec<f64>,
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
    /// The share of their stated information that those are given.
    pub trust: f64,
}

impl Window {
    pub fn new(settings: &Settings, source: DepthSource, cameras: &[Camera], slots: usize) -> Self {
        let prior = Prior::new(source, cameras, settings.fuse_imu);
        Self {
            length: settings.window_keyframes,
            holds_calibration: !settings.online_calibration,
            source,
            cameras: cameras.to_vec(),
            states: prior.at.clone(),
            keyframes: Vec::new(),
            points: Vec::new(),
            prior,
            has_marginalised: false,
            loss: Loss::default(),
            schedule: CalibrationSchedule::default(),
            imu_filter: 0,
            point_of_slot: vec![0; slots],
            fields_of: Vec::new(),
        }
    }

    /// The first triple that is in scope.
    pub fn first_triple(&self, scope: Scope) -> usize {
        if scope == Scope::Keyframes { self.states.imu_at() / 3 } else { 0 }
    }

    /// How many of each camera's unknowns are estimated.
    pub fn estimated_of_camera(&self, scope: Scope) -> usize {
        match scope {
            Scope::WithoutFields if !self.holds_calibration => FIELD,
            Scope::All if !self.holds_calibration => estimated_size(self.cameras.len() / 2),
            _ => 0,
        }
    }

    /// The unknowns that no image can show: where the world is, and where the base is from the first camera.
    pub fn held_triples(&self) -> impl Iterator<Item = usize> + use<> {
        let calibration = if self.holds_calibration { self.states.imu_at() } else { MOUNT_SIZE };
        triples_of(0, calibration).chain(triples_of(self.states.keyframe_at(0) + POSE, 6))
    }

    fn next_scope(&mut self, is_provisional: bool) -> Scope {
        // The fields of several pairs are most of the work, and their errors average out, so they wait for the prior.
        let leaves_fields = self.cameras.len() > 2 && !self.has_marginalised;
        match self.schedule.count_keyframe(is_provisional, self.is_settled()) {
            false => Scope::Keyframes,
            true if leaves_fields => Scope::WithoutFields,
            true => Scope::All,
        }
    }

    /// Whether the prior knows more about the calibration than the keyframes do.
    pub fn is_settled(&self) -> bool {
        self.schedule.keyframes() >= 2 * self.length && !self.prior.at.keyframes.is_empty()
    }

    /// A keyframe's images at the present states, by camera.
    pub fn images(&self, keyframe: usize) -> Vec<Image<'_>> {
        let state = &self.states.keyframes[keyframe];
        let knows_fields = self.fields_of == self.states.cameras;
        let image = |((camera, correction), exposure)| {
            let placement = Placement::new(exposure, correction, self.source, &state.twist);
            let mut image = Image::new(View::new(camera, correction, &placement, &state.world_from_base));
            image.tells_time = self.source == DepthSource::RightCamera
                || self.keyframes[keyframe].twist.sigma < MAX_TELLING_TWIST_SIGMA;
            image.knows_fields = knows_fields;
            image
        };
        self.cameras.iter().zip(&self.states.cameras).zip(&self.keyframes[keyframe].exposures).map(image).collect()
    }

    /// Returns how much the adjustment with this keyframe should move.
    pub fn add(&mut self, keyframe: Keyframe) -> Scope {
        let Keyframe { time_ns, mut state, mut inertial, twist_sigma, exposures, noise_floors_px, pairs, .. } =
            keyframe;
        if keyframe.is_first {
            self.prior.drop_all_keyframes();
            self.remove_keyframes(0..self.keyframes.len());
            self.points.clear();
        }
        keyframe.restarts.into_iter().for_each(|restart| self.restart_pair(restart));
        keyframe.retired.into_iter().for_each(|slot| self.points[self.point_of_slot[slot]].slot = None);
        let disowned: Vec<usize> = keyframe.disowned.iter().map(|&slot| self.point_of_slot[slot]).collect();
        if !disowned.is_empty() {
            self.drop_projections(|factor| disowned.contains(&factor.point));
        }
        self.add_points(&keyframe.created);
        let projections = self.count_factors(keyframe.observations);
        let is_provisional = self.end_provisional_round(pairs, keyframe.is_provisional, &projections, &mut inertial);
        let inertial = inertial.map(|frame| self.link(frame, time_ns, &mut state));
        let is_tied = self.ties(&projections, 0..self.keyframes.len());
        let twist = TwistFactor { measured: keyframe.twist_from_poses, sigma: twist_sigma };
        self.drop_lone_points(pairs);
        self.keyframes.push(KeyframeFactors {
            time_ns,
            pairs,
            is_provisional,
            is_tied,
            exposures,
            twist,
            inertial,
            noise_floors_px,
            projections,
        });
        self.states.keyframes.push(state);
        self.renew_fields();
        self.next_scope(is_provisional)
    }

    /// For the newest keyframe's factors, and for all if the calibration has moved.
    fn renew_fields(&mut self) {
        let known = if self.fields_of == self.states.cameras { self.keyframes.len() - 1 } else { 0 };
        self.fields_of.clone_from(&self.states.cameras);
        for keyframe in &mut self.keyframes[known..] {
            find_fields(&mut keyframe.projections, &self.cameras, &self.fields_of);
        }
    }

    /// Removes the provisional keyframes, unless a new one with these factors adds other pairs to their round. If only
    /// they tie it to the window, they are kept for good, and so is it. Returns whether it is still provisional.
    fn end_provisional_round(
        &mut self,
        pairs: PairSet,
        is_provisional: bool,
        factors: &[ProjectionFactor],
        inertial: &mut Option<InertialFrame>,
    ) -> bool {
        let Some(first) = self.keyframes.iter().position(|old| old.is_provisional) else { return is_provisional };
        let round = first..self.keyframes.len();
        if is_provisional && !self.keyframes[first..].iter().any(|old| old.pairs.overlaps(pairs)) {
            return true;
        }
        if self.ties(factors, 0..first) || !self.ties(factors, round.clone()) {
            self.pass_readings_on(first, inertial);
            self.remove_keyframes(round);
            return is_provisional;
        }
        self.keyframes[round].iter_mut().for_each(|old| old.is_provisional = false);
        false
    }

    /// Whether some keyframes have observed enough of the points of these factors.
    fn ties(&self, factors: &[ProjectionFactor], keyframes: Range<usize>) -> bool {
        let has = |old: &KeyframeFactors, point| old.projections.binary_search_by_key(&point, |it| it.point).is_ok();
        let points = factors.chunk_by(|a, b| a.point == b.point).map(|of_point| of_point[0].point);
        let mut common = points.filter(|&point| self.keyframes[keyframes.clone()].iter().any(|old| has(old, point)));
        common.nth(MIN_TIES - 1).is_some()
    }

    /// A point that one keyframe has and the next of the same pairs has not ties no poses, and is not worth its cost.
    fn drop_lone_points(&mut self, pairs: PairSet) {
        for keyframe in self.keyframes.iter_mut().filter(|keyframe| keyframe.pairs.overlaps(pairs)) {
            for of_point in keyframe.projections.chunk_by(|a, b| a.point == b.point) {
                let point = &mut self.points[of_point[0].point];
                point.factors *= usize::from(point.factors > of_point.len());
            }
            keyframe.projections.retain(|factor| self.points[factor.point].factors > 0);
        }
    }

    /// Drops the observations of a pair's changed cameras, and what they have said of the change.
    fn restart_pair(&mut self, PairRestart { pair, cameras, corrections, has_new_cameras }: PairRestart) {
        self.drop_projections(|factor| factor.camera == 2 * pair + 1 || (has_new_cameras && factor.camera == 2 * pair));
        self.schedule.restart();
        if has_new_cameras {
            self.prior.start_pair(pair, self.source, cameras.each_ref(), corrections);
        } else {
            let right = 2 * pair + 1;
            self.prior.at.cameras[right].0 += corrections[1].0 - self.states.cameras[right].0;
            self.prior
                .add_noise((States::camera_at(right) + ROTATION) / 3, &Vector3::repeat(STEREO_ROTATION_RAD.powi(2)));
        }
        self.states.cameras[2 * pair..][..2].copy_from_slice(&corrections);
        self.cameras[2 * pair..][..2].clone_from_slice(&cameras);
    }

    /// Drops factors that have proved wrong, and with them perhaps a keyframe's ties.
    fn drop_projections(&mut self, is_wrong: impl Fn(&ProjectionFactor) -> bool) {
        self.retain_projections(|_, factor| !is_wrong(factor));
        for index in 1..self.keyframes.len() {
            self.keyframes[index].is_tied &= self.ties(&self.keyframes[index].projections, 0..index);
        }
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
            let new = WindowPoint { point, covariance: Matrix3::zeros(), slot: Some(slot), factors: 0, trust: 1.0 };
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
        let factor = |KeyframeObservation { slot, camera, measured, shear_factor }| {
            ProjectionFactor::new(self.point_of_slot[slot], camera, measured, shear_factor)
        };
        let mut factors: Vec<_> = observations.into_iter().map(factor).collect();
        factors.sort_by_cached_key(|factor| factor.point);
        factors.iter().for_each(|factor| self.points[factor.point].factors += 1);
        factors
    }
}
