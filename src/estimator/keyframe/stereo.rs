//! The matches in a pair's right image: which to believe, and the landmarks that they make.

use std::ops::AddAssign;

use nalgebra::{Matrix2, Vector2, Vector3};

use super::epipolar::{self, Search};
use super::knock::{self, Miss};
use super::{Alignment, Draft, MIN_TRIES, PairDraft, Target};
use crate::estimator::calibration::ROTATION;
use crate::estimator::cameras::camera_index;
use crate::estimator::landmark::{Landmark, MARGIN_PX};
use crate::estimator::model::Model;
use crate::estimator::noise::{MatchNoise, between_keyframes};
use crate::estimator::projection::Measurement;
use crate::estimator::robust::median;
use crate::estimator::view::View;
use crate::estimator::window::{KeyframeObservation, Measured, NewPoint};
use crate::frontend::Side;
use crate::frontend::work::Batch;
use crate::geometry::point::AnchoredPoint;

/// A pair that matches less than this share is wrongly calibrated, and its matches are chance.
const MIN_MATCHED_SHARE: f64 = 0.2;
/// To be called swapped, it must match clearly more than chance the other way.
const MIN_MIRRORED_SHARE: f64 = 2.0 * MIN_MATCHED_SHARE;
/// A match may miss its projection by this many median misses, as a rotated camera moves them all.
const GATE_MEDIANS: f64 = 3.0;
/// The gate is no tighter than a good match needs, and no wider than the alignment reaches.
const MIN_GATE_PX: f64 = 1.0;
const MAX_GATE_PX: f64 = 4.0;
/// With fewer matches than this that fit in one place alone, a few wrong ones can take the pose along.
const MIN_UNIQUE: usize = 30;
/// A distance that is less sure than this would put the landmark out of reach of its next search.
const MAX_DISPARITY_SIGMA_PX: f64 = 2.0;
/// A smaller disparity is within the noise of a match, and gives no distance.
const MIN_DISPARITY_PX: f32 = 0.3;
/// How far inside the right image's region a match must lie. It need not be tracked there.
const MATCH_MARGIN_PX: f64 = MARGIN_PX / 2.0;

/// How a pair's right image answered.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StereoVerdict {
    Matched,
    TooLittleTexture,
    /// Too few match.
    Mismatched,
    /// The tracked landmarks all miss their places alike, by more than the calibration is unsure.
    Shifted,
    /// By less, but by far more than they do as a rule. The pair has not just been calibrated anew.
    Nudged,
    /// Each patch lies on the same pixel in both images.
    NoDisparity,
}

/// A query that found its patch.
struct StereoMatch {
    /// Its place in the batch.
    query: usize,
    /// For a candidate, as triangulated.
    point: AnchoredPoint,
    measured: Measurement,
    covariance: Matrix2<f64>,
    /// From the point's projection, and its length with a miss along a line left out.
    miss: Vector2<f64>,
    miss_px: f64,
}

impl Draft {
    /// Takes one pair's matches into the keyframe, unless there are too few to be more than chance.
    pub(in crate::estimator) fn accept_stereo(
        &mut self,
        model: &mut Model,
        pair: usize,
        batch: &Batch,
    ) -> StereoVerdict {
        let mut matches = self.pairs[pair].triangulate(model, pair, batch);
        let unique = matches.iter().filter(|stereo| batch.matches[stereo.query].score > 0.0).count();
        let repeated = batch.matches.iter().filter(|found| found.score < 0.0).count();
        // A guess among the repeats of a pattern is better than no landmark, and the pose says that it is one.
        let takes_guesses = unique < MIN_UNIQUE && repeated > unique;
        matches.retain(|stereo| takes_guesses || batch.matches[stereo.query].score > 0.0);
        // Before the gate, which the candidates would keep tight: a wrong vergence leaves them no miss.
        let miss = |stereo: &StereoMatch| Miss { pixel: stereo.measured.pixel, by: stereo.miss };
        let misses = Vec::from_iter(self.pairs[pair].of_tracked(&matches).map(miss));
        let median_miss_px = median(&mut Vec::from_iter(matches.iter().map(|stereo| stereo.miss_px))).unwrap_or(0.0);
        matches.retain(|stereo| stereo.miss_px < (GATE_MEDIANS * median_miss_px).clamp(MIN_GATE_PX, MAX_GATE_PX));
        let verdict = if self.pairs[pair].has_no_disparity(batch) {
            StereoVerdict::NoDisparity
        } else if let Some(knocked) = knock::judge(model, pair, &misses) {
            knocked
        } else {
            judge(&matches, batch.queries.len() - if takes_guesses { 0 } else { repeated })
        };
        if verdict != StereoVerdict::Matched {
            return verdict;
        }
        let (own, views) = (&mut self.pairs[pair], model.cameras.stereo_views(pair, &model.world_from_base));
        if let Some(ratio) = own.left_over_right(model, &matches, batch) {
            model.noise[pair].left_over_right = ratio;
        }
        let mask = &model.masks[camera_index(pair, Side::Right)];
        matches.retain(|stereo| !mask.covers(&stereo.measured.pixel));
        for stereo @ &StereoMatch { query, point, measured, ref covariance, .. } in &matches {
            if own.wanted == 0 && matches!(own.targets[query], Target::Candidate(_)) {
                continue;
            }
            let weighed = between_keyframes(&batch.matches[query], covariance, batch.queries[query].parallax);
            let Some((for_window, shear_factor)) = weighed else { continue };
            let slot = match own.targets[query] {
                Target::Tracked(slot) => slot,
                Target::Candidate(place) => {
                    let candidate = &own.candidates[place];
                    let in_left = reference_measurement(candidate, &measured);
                    let Some(mut landmark) = promote(candidate, &views, &in_left, stereo, batch, &model.noise[pair])
                    else {
                        continue;
                    };
                    landmark.reference_velocity = model
                        .twist
                        .and_then(|twist| views[Side::Left as usize].pixel_velocity(&point.scaled(), &twist));
                    let slot = model.landmarks.insert(landmark, pair);
                    own.wanted -= 1;
                    self.created.push(NewPoint { slot, point });
                    self.observations.push(KeyframeObservation {
                        slot,
                        camera: camera_index(pair, Side::Left),
                        measured: Measured::Pixel(reference_measurement(candidate, &for_window)),
                        shear_factor,
                    });
                    slot
                }
            };
            let measured = Measured::Pixel(for_window);
            self.observations.push(KeyframeObservation {
                slot,
                camera: camera_index(pair, Side::Right),
                measured,
                shear_factor,
            });
        }
        verdict
    }

    /// Calibrates a shifted pair anew, from the rotation that puts its tracked landmarks where they were found.
    pub(in crate::estimator) fn follow_knock(&self, model: &mut Model, pair: usize, batch: &Batch) {
        let (own, right) = (&self.pairs[pair], model.cameras.view(pair, Side::Right, &model.world_from_base));
        let rays = |StereoMatch { measured, point, .. }: &StereoMatch| {
            let right = right.at_row(measured.pixel.y);
            Some([right.unproject(&right.without_field(&measured.pixel))?, right.ray_to(&point.scaled()).normalize()])
        };
        let rays = Vec::from_iter(own.of_tracked(&own.triangulate(model, pair, batch)).filter_map(rays));
        let rotation = knock::rotation(&rays, right.camera.lens.focal()[0]);
        restart_from(model, pair, &rotation.unwrap_or_default());
    }

    /// Starts to search for the right camera of a pair that is mismatched.
    pub(in crate::estimator) fn start_alignment(&self, model: &Model, pair: usize) -> Alignment {
        Alignment::new(&self.pairs[pair].candidates, &model.cameras.view(pair, Side::Right, &model.world_from_base))
    }

    /// If that search has found it, calibrates the pair anew from there, and asks for its candidates again.
    pub(in crate::estimator) fn realign(
        &mut self,
        model: &mut Model,
        pair: usize,
        alignment: &Alignment,
        batch: &mut Batch,
    ) -> bool {
        let right = model.cameras.view(pair, Side::Right, &model.world_from_base);
        let Some(rotation) = alignment.rotation(&right) else { return false };
        restart_from(model, pair, &rotation);

        let (own, right) = (&mut self.pairs[pair], model.cameras.view(pair, Side::Right, &model.world_from_base));
        batch.clear_requests();
        own.targets.clear();
        for (place, candidate) in own.candidates.iter().enumerate() {
            if let Some(query) = epipolar::query(candidate, &right, Search::Calibrated) {
                batch.queries.push(query);
                own.targets.push(Target::Candidate(place));
            }
        }
        true
    }

    /// Replaces a pair's queries by searches the other way, which find matches if its images are swapped.
    pub(in crate::estimator) fn query_mirrored(&self, model: &Model, pair: usize, batch: &mut Batch) {
        let [_, right] = model.cameras.stereo_views(pair, &model.world_from_base);
        let mirrored = |candidate| epipolar::query(candidate, &right, Search::Mirrored);
        batch.clear_requests();
        batch.queries.extend(self.pairs[pair].candidates.iter().filter_map(mirrored));
    }
}

impl PairDraft {
    /// Those of the matches that are of tracked landmarks.
    fn of_tracked<'a>(&self, matches: &'a [StereoMatch]) -> impl Iterator<Item = &'a StereoMatch> {
        matches.iter().filter(|stereo| matches!(self.targets[stereo.query], Target::Tracked(_)))
    }

    /// From the tracked landmarks, whose patches are equally old in both images. `None` with too few of them.
    fn left_over_right(&self, model: &Model, matches: &[StereoMatch], batch: &Batch) -> Option<f64> {
        let ratio = |stereo: &StereoMatch| match self.targets[stereo.query] {
            Target::Tracked(slot) => Some(model.landmarks.get(slot)?.mismatch_over(&batch.matches[stereo.query])),
            Target::Candidate(_) => None,
        };
        let mut ratios: Vec<f64> = matches.iter().filter_map(ratio).collect();
        median(&mut ratios).filter(|_| ratios.len() >= MIN_TRIES).map(|ratio| ratio.max(1.0))
    }

    /// Whether nearly all candidates that were found lie on their own pixels.
    fn has_no_disparity(&self, batch: &Batch) -> bool {
        let (mut found, mut unmoved) = (0, 0);
        for ((target, query), answer) in self.targets.iter().zip(&batch.queries).zip(&batch.matches) {
            if matches!(target, Target::Candidate(_)) && answer.score > 0.0 {
                let disparity = Vector2::from(answer.pixel) - Vector2::from(query.reference.pixel).cast();
                (found, unmoved) = (found + 1, unmoved + usize::from(disparity.norm() < MIN_DISPARITY_PX));
            }
        }
        found >= MIN_TRIES && (found - unmoved) < MIN_TRIES.min(found / 4)
    }

    /// Each match that lies in the right image, with its point.
    fn triangulate(&self, model: &Model, pair: usize, batch: &Batch) -> Vec<StereoMatch> {
        let right = model.cameras.view(pair, Side::Right, &model.world_from_base);
        let stereo_match = |query: usize| {
            let found = &batch.matches[query];
            let covariance = model.noise[pair].covariance(&batch.queries[query], found)?;
            let measured = Measurement::new(Vector2::from(found.pixel).cast(), &covariance)?;
            let right = &*right.at_row(measured.pixel.y);
            let modelled = Measurement { pixel: right.without_field(&measured.pixel), ..measured };
            let point = match self.targets[query] {
                Target::Tracked(slot) => model.landmarks.get(slot)?.point,
                Target::Candidate(place) => epipolar::triangulate(&self.candidates[place].point, right, &modelled)?,
            };
            let projected = right.project(&point.scaled())?.value;
            let (miss, miss_px) = (modelled.pixel - projected, modelled.across_px(&projected));
            right.camera.sees(&measured.pixel, MATCH_MARGIN_PX).then_some(StereoMatch {
                query,
                point,
                measured,
                covariance,
                miss,
                miss_px,
            })
        };
        let mut matches = Vec::with_capacity(self.targets.len());
        matches.extend((0..self.targets.len()).filter_map(stereo_match));
        matches
    }
}

/// Turns a pair's right camera, and takes its rotation to be unknown again.
fn restart_from(model: &mut Model, pair: usize, rotation: &Vector3<f64>) {
    let mut corrections = [Side::Left, Side::Right].map(|side| *model.cameras.correction(pair, side));
    corrections[Side::Right as usize].0.fixed_rows_mut::<3>(ROTATION).add_assign(rotation);
    model.restart_pair(pair, corrections, false);
}

fn judge(matches: &[StereoMatch], queries: usize) -> StereoVerdict {
    // Swapped images match too, where the parallax is small, but behind the cameras.
    let in_front = matches.iter().filter(|stereo| stereo.point.inverse_distance() > 0.0).count();
    if queries < MIN_TRIES {
        StereoVerdict::TooLittleTexture
    } else if (in_front as f64) < MIN_MATCHED_SHARE * queries as f64 {
        StereoVerdict::Mismatched
    } else {
        StereoVerdict::Matched
    }
}

/// A candidate's own pixel. The patch's noise moves every later match alike, just as if this pixel were as noisy as a match.
fn reference_measurement(candidate: &Landmark, in_right: &Measurement) -> Measurement {
    Measurement { pixel: Vector2::from(candidate.reference.pixel).cast(), ..*in_right }
}

/// The landmark that a candidate becomes with its stereo match. `None` if the two views do not fix its point.
fn promote(
    candidate: &Landmark,
    [left, right]: &[View; 2],
    in_left: &Measurement,
    stereo: &StereoMatch,
    batch: &Batch,
    noise: &MatchNoise,
) -> Option<Landmark> {
    let covariance = epipolar::covariance(&stereo.point, [left, right], [in_left, &stereo.measured])?;
    // A line along the epipolar curve has no disparity of its own.
    let px_per_inverse_distance = right.anchor(&stereo.point).norm() * right.camera.lens.focal()[0];
    if covariance.m33.sqrt() * px_per_inverse_distance > MAX_DISPARITY_SIGMA_PX {
        return None;
    }
    let found = &batch.matches[stereo.query];
    let mut landmark = candidate.with_stereo_match(stereo.point, covariance, found, noise.left_over_right);
    if let Some(expectation) = landmark.expect(right, 0.0) {
        landmark.learn_slope(&expectation, batch.queries[stereo.query].parallax, found);
    }
    Some(landmark)
}

/// Whether the matches to [`Draft::query_mirrored`] show swapped images.
pub fn looks_swapped(batch: &Batch) -> bool {
    let found = batch.matches.iter().filter(|found| found.score > 0.0).count();
    found >= MIN_TRIES && found as f64 > MIN_MIRRORED_SHARE * batch.queries.len() as f64
}
