//! The matches in a pair's right image: which to believe, and the landmarks that they make.

use nalgebra::{Matrix2, Vector2};

use super::epipolar::{self, Direction};
use super::{Draft, MIN_TRIES, PairDraft, Target};
use crate::estimator::landmark::{Landmark, MARGIN_PX};
use crate::estimator::model::Model;
use crate::estimator::projection::{Measurement, View};
use crate::estimator::robust::median;
use crate::estimator::window::{KeyframeObservation, NewPoint};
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
/// How far inside the right image's region a match must lie. It need not be tracked there.
const MATCH_MARGIN_PX: f64 = MARGIN_PX / 2.0;

/// How a pair's right image answered.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StereoVerdict {
    Matched,
    TooLittleTexture,
    Mismatched,
}

/// A query that found its patch.
struct StereoMatch {
    /// Its place in the batch.
    query: usize,
    /// For a candidate, as triangulated.
    point: AnchoredPoint,
    measured: Measurement,
    /// From the point's projection.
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
        let views = model.extrinsics.stereo_views(pair, &model.world_from_base, &model.stereo[pair].rotation);
        let matches = without_outliers(self.pairs[pair].triangulate(model, &views[Side::Right as usize], batch));
        let verdict = judge(&matches, batch.queries.len());
        if verdict != StereoVerdict::Matched {
            return verdict;
        }
        let own = &mut self.pairs[pair];
        for stereo @ &StereoMatch { query, point, measured, .. } in &matches {
            let slot = match own.targets[query] {
                Target::Tracked(slot) => slot,
                Target::Candidate(_) if own.wanted == 0 => continue,
                Target::Candidate(place) => {
                    let candidate = &own.candidates[place];
                    let in_left = reference_measurement(candidate, &measured);
                    let Some(landmark) = promote(candidate, &views, &in_left, stereo, batch) else { continue };
                    let slot = model.landmarks.insert(landmark, pair);
                    own.wanted -= 1;
                    self.created.push(NewPoint { slot, reference_pair: pair, point });
                    self.observations.push(KeyframeObservation { slot, pair, side: Side::Left, measured: in_left });
                    slot
                }
            };
            self.observations.push(KeyframeObservation { slot, pair, side: Side::Right, measured });
        }
        verdict
    }

    /// Replaces a pair's queries by searches the other way, which find matches if its images are swapped.
    pub(in crate::estimator) fn query_mirrored(&self, model: &Model, pair: usize, batch: &mut Batch) {
        let [_, right] = model.extrinsics.stereo_views(pair, &model.world_from_base, &model.stereo[pair].rotation);
        let mirrored = |candidate| epipolar::query(candidate, &right, Direction::Mirrored);
        batch.clear_requests();
        batch.queries.extend(self.pairs[pair].candidates.iter().filter_map(mirrored));
    }
}

impl PairDraft {
    /// Each match that lies in the right image, with its point.
    fn triangulate(&self, model: &Model, right: &View, batch: &Batch) -> Vec<StereoMatch> {
        let stereo_match = |query: usize| {
            let measured = model.noise.measure(&batch.matches[query], &Matrix2::zeros())?;
            let point = match self.targets[query] {
                Target::Tracked(slot) => model.landmarks.get(slot)?.point,
                Target::Candidate(place) => {
                    epipolar::triangulate(&self.candidates[place].point, right, &measured.pixel)?
                }
            };
            let miss_px = (right.project(&point.scaled())?.value - measured.pixel).norm();
            right.camera.sees(&measured.pixel, MATCH_MARGIN_PX).then_some(StereoMatch {
                query,
                point,
                measured,
                miss_px,
            })
        };
        let mut matches = Vec::with_capacity(self.targets.len());
        matches.extend((0..self.targets.len()).filter_map(stereo_match));
        matches
    }
}

fn without_outliers(mut matches: Vec<StereoMatch>) -> Vec<StereoMatch> {
    let mut misses_px: Vec<f64> = matches.iter().map(|stereo| stereo.miss_px).collect();
    let gate_px = (GATE_MEDIANS * median(&mut misses_px).unwrap_or(0.0)).clamp(MIN_GATE_PX, MAX_GATE_PX);
    matches.retain(|stereo| stereo.miss_px < gate_px);
    matches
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
) -> Option<Landmark> {
    let covariance = epipolar::covariance(&stereo.point, [left, right], [in_left, &stereo.measured])?;
    let found = &batch.matches[stereo.query];
    let mut landmark = candidate.with_stereo_match(stereo.point, covariance, found);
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
