//! A keyframe: look for the tracked landmarks in the right images or the depth images, re-associate old ones, and add new ones.

mod alignment;
mod coverage;
mod depth;
mod epipolar;
mod features;
mod knock;
mod placement;
mod reassociation;
mod selection;
mod stages;
mod stereo;

pub use alignment::Alignment;
use coverage::Coverage;
pub use depth::{DepthImages, DepthVerdict};
use epipolar::Search;
pub use features::{Feature, FeatureView, LeftObservation, Sight};
pub use knock::UsualShift;
use nalgebra::Vector6;
pub use selection::LastKeyframe;
pub use stereo::{StereoVerdict, looks_swapped};

use super::cameras::{DepthSource, camera_index};
use super::exposure_time::{self, Probe};
use super::landmark::{Landmark, MARGIN_PX};
use super::landmarks::{Landmarks, Slot};
use super::mask::Mask;
use super::model::Model;
use super::noise::between_keyframes;
use super::tracking::Observation;
use super::view::View;
use super::window::{KeyframeObservation, Measured, NewPoint};
use crate::frontend::work::{Batch, Capture, Corner};
use crate::frontend::{PairSet, Side};

/// Corners tried per landmark wanted, as some have no stereo match.
pub const TRIES_PER_LANDMARK: usize = 2;
/// With fewer things to look for in the right image, a pair is blind.
const MIN_TRIES: usize = 10;

/// Even a pair with a full budget tries this many corners, by which a right camera that has been knocked is found again.
const MIN_CANDIDATES: usize = 24;

/// A keyframe between its queries to the right images and their matches.
pub struct Draft {
    pairs: Vec<PairDraft>,
    pub(super) created: Vec<NewPoint>,
    pub(super) observations: Vec<KeyframeObservation>,
}

#[derive(Default)]
struct PairDraft {
    /// What each query is for.
    targets: Vec<Target>,
    /// Landmarks at infinity, which a stereo match may give a distance.
    candidates: Vec<Landmark>,
    /// How many of them the pair's budget has room for.
    wanted: usize,
    /// Their queries are at the end of the batch, and have no target.
    probes: Vec<Probe>,
    depth_verdict: DepthVerdict,
}

#[derive(Clone, Copy)]
enum Target {
    Tracked(Slot),
    /// Its place among the pair's candidates.
    Candidate(usize),
}

/// One pair while its queries are written.
struct PairView<'a> {
    pair: usize,
    time_ns: i64,
    /// Of its matches.
    floor_px: f64,
    left: View<'a>,
    right: View<'a>,
    /// These two are of the left image.
    mask: &'a Mask,
    coverage: Coverage<'a>,
    batch: &'a mut Batch,
    /// As measured from steady frames, which blur needs, and as the views are placed with.
    twist: Option<&'a Vector6<f64>>,
    mean_twist: &'a Vector6<f64>,
    exposure_s: f64,
    probes: Vec<Probe>,
}

impl Draft {
    /// Writes the captures and the queries of `pairs`. The other pairs only add their inliers.
    pub(super) fn new(
        model: &mut Model,
        pairs: PairSet,
        observations: &[Observation],
        depths: &DepthImages,
        batches: &mut [Batch],
    ) -> Self {
        let Model { cameras, masks, landmarks, world_from_base, time_ns, .. } = model;
        let mut draft = Self::empty(batches.len(), landmarks.budget());
        let mut views = Vec::with_capacity(batches.len());
        for (pair, batch) in batches.iter_mut().enumerate() {
            let [left, right] = cameras.stereo_views(pair, world_from_base);
            let mask = &masks[camera_index(pair, Side::Left)];
            batch.clear_requests();
            model.body_masks[pair].apply(&mut batch.corners, *time_ns);
            views.push(PairView {
                pair,
                time_ns: *time_ns,
                floor_px: model.noise[pair].floor_px(),
                coverage: Coverage::new(left.camera, mask, landmarks.budget()),
                left,
                right,
                mask,
                batch,
                twist: model.twist.as_ref(),
                mean_twist: cameras.twist(),
                exposure_s: model.exposure_times[pair].seconds,
                probes: Vec::new(),
            });
        }

        for inlier in observations.iter().filter(|observation| observation.is_inlier) {
            let source = pairs.contains(inlier.pair).then_some(cameras.source);
            draft.add_inlier(landmarks, inlier, &mut views[inlier.pair], source);
        }
        landmarks.prune_tracked();
        reassociation::reassociate(landmarks, pairs, &mut views, *time_ns);
        for pair in pairs.iter() {
            let view = &mut views[pair];
            match cameras.source {
                DepthSource::RightCamera => draft.pairs[pair].add_candidates(landmarks, view),
                DepthSource::DepthImage => {
                    draft.add_depths(depths[pair], &mut model.depth_noise[pair], landmarks, view)
                }
            }
            draft.pairs[pair].probes = exposure_time::add_probes(std::mem::take(&mut view.probes), view.batch);
        }
        draft
    }

    fn empty(pairs: usize, budget: usize) -> Self {
        let pair = |_| PairDraft { targets: Vec::with_capacity(TRIES_PER_LANDMARK * budget), ..PairDraft::default() };
        let images = 2 * pairs;
        Self {
            pairs: (0..pairs).map(pair).collect(),
            created: Vec::new(),
            observations: Vec::with_capacity(images * budget),
        }
    }

    /// Records an inlier, and asks for it in the right image, if the keyframe has one. One that is all but on top of
    /// another is no longer tracked.
    fn add_inlier(
        &mut self,
        landmarks: &mut Landmarks,
        &Observation { slot, pair, ref found, ref noise, shear_axis, .. }: &Observation,
        view: &mut PairView,
        source: Option<DepthSource>,
    ) {
        let Some(landmark) = landmarks.get_mut(slot) else { return };
        // The window estimates the point and the lens, so it gets the match without what is known of them.
        let Some((measured, shear_factor)) = between_keyframes(found, noise, shear_axis) else { return };
        let (camera, measured) = (camera_index(pair, Side::Left), Measured::Pixel(measured));
        self.observations.push(KeyframeObservation { slot, camera, measured, shear_factor });
        if !view.coverage.keep(found.pixel.into()) {
            landmark.is_tracked = false;
            return;
        }
        // A depth camera has only its left image to try exposure times on.
        let searched = source.map(|source| if source == DepthSource::RightCamera { &view.right } else { &view.left });
        let Some((searched, expectation)) = searched.and_then(|it| Some((it, landmark.expect(it, MARGIN_PX)?))) else {
            return;
        };
        let mut query = landmark.query(&expectation);
        if let Some(rates) = landmark.blur_rates(&expectation, searched, view.twist) {
            let noise_mismatch = landmark.first_mismatch.unwrap_or_default().into();
            view.probes.push(Probe { sharp: query, rates, noise_mismatch });
            query = rates.applied_to(query, view.exposure_s);
        }
        if source == Some(DepthSource::RightCamera) {
            view.batch.queries.push(query);
            self.pairs[pair].targets.push(Target::Tracked(slot));
        }
    }

    pub fn depth_verdict(&self, pair: usize) -> DepthVerdict {
        self.pairs[pair].depth_verdict
    }

    /// How many landmarks it has found in a pair's left image, old and new.
    pub fn landmarks_seen(&self, pair: usize) -> usize {
        self.observations.iter().filter(|observation| observation.camera == camera_index(pair, Side::Left)).count()
    }

    /// The landmarks of all its left images.
    pub fn left_observations(&self) -> Vec<LeftObservation> {
        let lefts = self.observations.iter().filter(|observation| observation.camera % 2 == Side::Left as usize);
        let observed = |left: &KeyframeObservation| {
            Some(LeftObservation { slot: left.slot, pair: left.camera / 2, pixel: left.measured.pixel()?.pixel })
        };
        lefts.filter_map(observed).collect()
    }

    /// Those that it has observations of.
    pub(super) fn observing_pairs(&self) -> PairSet {
        PairSet::from_fn(|pair| self.observations.iter().any(|observation| observation.camera / 2 == pair))
    }
}

impl PairDraft {
    /// Chooses corners in the free cells, and asks for each along its epipolar curve.
    fn add_candidates(&mut self, landmarks: &mut Landmarks, view: &mut PairView) {
        let (pair, time_ns) = (view.pair, view.time_ns);
        self.wanted = landmarks.budget().saturating_sub(landmarks.tracked(pair).len());
        let tries = (TRIES_PER_LANDMARK * self.wanted).max(MIN_CANDIDATES);
        let pixels = view.coverage.choose(&view.batch.corners, tries, |_| true);
        self.candidates.reserve_exact(pixels.len());
        for (patch, pixel) in landmarks.vacancies(pair, pixels.len(), time_ns).into_iter().zip(pixels) {
            let Some(candidate) = Landmark::new(&view.left, Capture { patch, pixel }, time_ns) else { continue };
            let Some(query) = epipolar::query(&candidate, &view.right, Search::Calibrated) else { continue };
            view.batch.captures.push(candidate.reference);
            view.batch.queries.push(query);
            self.targets.push(Target::Candidate(self.candidates.len()));
            self.candidates.push(candidate);
        }
    }
}

/// Whether the part of a pair's left image that is in use has enough corners to be worth a keyframe.
pub fn has_texture(model: &Model, pair: usize, corners: &[Corner]) -> bool {
    let (camera, mask) = (model.cameras.camera(pair, Side::Left), &model.masks[camera_index(pair, Side::Left)]);
    Coverage::new(camera, mask, model.landmarks.budget()).choose(corners, MIN_TRIES, |_| true).len() == MIN_TRIES
}
