//! A keyframe: look for the followed landmarks in the right images, bring old ones back, and add new ones.

use nalgebra::{Matrix2, Vector2};

use super::coverage::Coverage;
use super::landmark::{Landmark, MARGIN_PX};
use super::map::Slot;
use super::pose::median;
use super::view::Measurement;
use super::window::{Keyframe, Observation};
use super::{Estimator, MAX_MISSES, stereo};
use crate::frontend::work::{Batch, Capture, Corner};
use crate::frontend::{PairSet, Side};

/// Corners tried per landmark wanted, as some have no stereo match.
pub const TRIES_PER_LANDMARK: usize = 2;
/// Old landmarks may fill this share of the budget. The rest is kept for what has newly come into view.
const RECALLED_SHARE: f64 = 0.85;
/// With fewer things to look for in the right image, a pair is blind.
const MIN_TRIES: usize = 10;
/// A pair that matches less than this share is wrongly calibrated, and its matches are chance.
const MIN_MATCHED_SHARE: f64 = 0.2;
/// A stereo match may miss its projection by three times the median miss, within these bounds.
const GATE_PX: (f64, f64) = (1.0, 4.0);

/// What each of a pair's queries to its right image is for.
#[derive(Clone, Copy)]
enum Target {
    Followed(Slot),
    /// Its place among the draft's candidates.
    New(usize),
}

/// A keyframe between its questions to the front end and their answers.
pub struct Draft {
    keyframe: Keyframe,
    targets: Vec<Vec<Target>>,
    candidates: Vec<Landmark>,
    wanted: Vec<usize>,
}

/// How a pair's right image answered.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stereo {
    Matched,
    TooLittleTexture,
    Mismatched,
}

impl Estimator {
    /// Whether the part of a left image that is in use has enough corners to be worth a keyframe.
    pub fn has_texture(&self, pair: usize, corners: &[Corner]) -> bool {
        Coverage::new(self.eyes.camera(pair, Side::Left), self.budget).choose(corners, MIN_TRIES).len() == MIN_TRIES
    }

    /// Fills the batches of `pairs`, which hold corners, with captures and with queries for the right images.
    pub fn draft_keyframe(&mut self, pairs: PairSet, batches: &mut [Batch]) -> Draft {
        let eyes = self.eyes.clone();
        let mut keyframe = Keyframe {
            eyes: eyes.clone(),
            world_from_base: self.world_from_base,
            starts_anew: self.last_keyframe.is_none(),
            noise_floor_px: self.noise.floor_px(),
            retired: Vec::new(),
            created: Vec::new(),
            observations: Vec::with_capacity(2 * self.budget * batches.len()),
        };
        let mut coverages: Vec<_> =
            (0..eyes.pairs()).map(|pair| Coverage::new(eyes.camera(pair, Side::Left), self.budget)).collect();
        let mut targets: Vec<Vec<Target>> =
            batches.iter().map(|_| Vec::with_capacity(TRIES_PER_LANDMARK * self.budget)).collect();
        let rights: Vec<_> = (0..eyes.pairs())
            .map(|pair| eyes.right_view(pair, &self.world_from_base, &self.stereo[pair].rotation))
            .collect();
        for batch in batches.iter_mut() {
            batch.captures.clear();
            batch.queries.clear();
        }

        self.retire_fixed_pattern();
        for seen in self.seen.iter().filter(|seen| seen.agrees) {
            let (slot, pair) = (seen.sighting.slot, seen.sighting.pair);
            let (Some(landmark), Some(measured)) =
                (self.map.get_mut(slot), self.noise.measure(&seen.found, &Matrix2::zeros()))
            else {
                continue;
            };
            keyframe.observations.push((slot, Observation { pair, side: Side::Left, measured }));
            if !coverages[pair].keep(seen.found.pixel.into()) {
                landmark.followed_by = None;
            } else if let Some(expected) = landmark.expect(&rights[pair], MARGIN_PX).filter(|_| pairs.contains(pair)) {
                batches[pair].queries.push(landmark.query(&expected));
                targets[pair].push(Target::Followed(slot));
            }
        }
        self.recall(pairs, &mut coverages);

        let wanted: Vec<usize> = self.followed.iter().map(|slots| self.budget.saturating_sub(slots.len())).collect();
        let mut candidates = Vec::with_capacity(TRIES_PER_LANDMARK * wanted.iter().sum::<usize>());
        for (pair, batch) in pairs.select(batches.iter_mut().enumerate()) {
            let pixels = coverages[pair].choose(&batch.corners, TRIES_PER_LANDMARK * wanted[pair]);
            let left = eyes.left_view(pair, &self.world_from_base);
            for (patch, pixel) in self.map.vacancies(pair, pixels.len(), self.time_ns).into_iter().zip(pixels) {
                let Some(landmark) = Landmark::new(&left, Capture { patch, pixel }, pair, self.time_ns) else {
                    continue;
                };
                let Some(query) = stereo::epipolar_query(&landmark, &rights[pair], false) else { continue };
                batch.captures.push(landmark.reference);
                batch.queries.push(query);
                targets[pair].push(Target::New(candidates.len()));
                candidates.push(landmark);
            }
        }
        Draft { keyframe, targets, candidates, wanted }
    }

    /// A change of light at a standstill looks like a fixed pattern too. New patches tell the two apart.
    fn retire_fixed_pattern(&mut self) {
        for seen in self.seen.iter_mut().filter(|seen| self.suspicion.has_fixed_pattern(seen.sighting.pair)) {
            if self.map.get(seen.sighting.slot).is_some_and(|landmark| landmark.looks_fixed_to_camera(&seen.found)) {
                seen.agrees = false;
                self.map.retire(seen.sighting.slot);
            }
        }
    }

    /// Follows again each landmark that has come into a free cell of any camera.
    fn recall(&mut self, pairs: PairSet, coverages: &mut [Coverage]) {
        self.drop_unfollowed();
        let views = self.eyes.left_views(&self.world_from_base);
        let most = (RECALLED_SHARE * self.budget as f64) as usize;
        for (slot, landmark) in self.map.iter_mut().filter(|(_, landmark)| landmark.followed_by.is_none()) {
            let point = landmark.point.scaled();
            let mut with_room =
                (0..views.len()).filter(|&pair| pairs.contains(pair) && self.followed[pair].len() < most);
            landmark.followed_by = with_room.find(|&pair| {
                let view = &views[pair];
                let seen = view.project(&point).filter(|seen| view.camera.sees(&seen.value, 2.0 * MARGIN_PX));
                seen.is_some_and(|seen| {
                    coverages[pair].claim(seen.value.cast(), || landmark.expect(view, 0.0).is_some())
                })
            });
            if let Some(pair) = landmark.followed_by {
                // It may be hidden by now, so it gets one try.
                (landmark.followed_since_ns, landmark.misses) = (self.time_ns, MAX_MISSES - 1);
                self.followed[pair].push(slot);
            }
        }
    }

    /// Takes one pair's answers into the keyframe.
    pub fn accept_stereo(&mut self, draft: &mut Draft, pair: usize, batch: &Batch) -> Stereo {
        let left = self.eyes.left_view(pair, &self.world_from_base);
        let right = self.eyes.right_view(pair, &self.world_from_base, &self.stereo[pair].rotation);
        let mut answers = Vec::with_capacity(batch.matches.len());
        for (index, (target, found)) in draft.targets[pair].iter().zip(&batch.matches).enumerate() {
            answers.extend(self.noise.measure(found, &Matrix2::zeros()).and_then(|measured| {
                let point = match target {
                    Target::Followed(slot) => self.map.get(*slot)?.point,
                    Target::New(candidate) => {
                        let mut point = draft.candidates[*candidate].point;
                        stereo::triangulate(&mut point, &right, &measured.pixel).map(|()| point)?
                    }
                };
                let miss_px = (right.project(&point.scaled())?.value - measured.pixel).norm();
                right.camera.sees(&measured.pixel, MARGIN_PX / 2.0).then_some((index, point, measured, miss_px))
            }));
        }
        let typical_px = median(&mut answers.iter().map(|answer| answer.3).collect::<Vec<_>>()).unwrap_or(0.0);
        answers.retain(|answer| answer.3 < (3.0 * typical_px).clamp(GATE_PX.0, GATE_PX.1));
        // Swapped images match too, where the parallax is small, but behind the cameras.
        let in_front = answers.iter().filter(|answer| answer.1.inverse_distance() > 0.0).count();
        if batch.queries.len() < MIN_TRIES {
            return Stereo::TooLittleTexture;
        } else if (in_front as f64) < MIN_MATCHED_SHARE * batch.queries.len() as f64 {
            return Stereo::Mismatched;
        }

        for (index, point, measured, _) in answers {
            let slot = match &draft.targets[pair][index] {
                Target::Followed(slot) => *slot,
                Target::New(_) if draft.wanted[pair] == 0 => continue,
                Target::New(candidate) => {
                    let mut landmark = draft.candidates[*candidate].clone();
                    // The patch's own noise shifts every later match alike, just as if this pixel were noisy.
                    let reference = Measurement { pixel: Vector2::from(landmark.reference.pixel).cast(), ..measured };
                    let Some(covariance) = stereo::covariance(&point, [(&left, &reference), (&right, &measured)])
                    else {
                        continue;
                    };
                    (landmark.point, landmark.covariance, landmark.first_score) =
                        (point, covariance, batch.matches[index].score);
                    if let Some(expected) = landmark.expect(&right, 0.0) {
                        landmark.learn_slope(&expected, &batch.queries[index], &batch.matches[index]);
                    }
                    let slot = self.map.insert(landmark);
                    self.followed[pair].push(slot);
                    draft.wanted[pair] -= 1;
                    draft.keyframe.created.push((slot, pair, point));
                    draft
                        .keyframe
                        .observations
                        .push((slot, Observation { pair, side: Side::Left, measured: reference }));
                    slot
                }
            };
            draft.keyframe.observations.push((slot, Observation { pair, side: Side::Right, measured }));
        }
        Stereo::Matched
    }

    /// Replaces a pair's queries by searches the other way, which find matches if its images are swapped.
    pub fn ask_mirrored(&self, draft: &Draft, pair: usize, batch: &mut Batch) {
        let right = self.eyes.right_view(pair, &self.world_from_base, &self.stereo[pair].rotation);
        batch.captures.clear();
        batch.queries.clear();
        batch.queries.extend(draft.targets[pair].iter().filter_map(|target| match target {
            Target::New(candidate) => stereo::epipolar_query(&draft.candidates[*candidate], &right, true),
            Target::Followed(_) => None,
        }));
    }

    /// Hands the keyframe to the window, unless it holds nothing.
    pub fn commit(&mut self, Draft { mut keyframe, .. }: Draft) {
        if keyframe.observations.is_empty() {
            return;
        }
        keyframe.retired = self.map.take_retired();
        self.mapper.start(keyframe);
        self.mark_keyframe();
    }
}

/// Whether the answers to [`Estimator::ask_mirrored`] show swapped images.
pub fn looks_swapped(batch: &Batch) -> bool {
    let found = batch.matches.iter().filter(|found| found.score > 0.0).count();
    found >= MIN_TRIES && found as f64 > 2.0 * MIN_MATCHED_SHARE * batch.queries.len() as f64
}
