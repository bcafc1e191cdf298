//! A depth camera's part of a keyframe: the depths of its tracked landmarks, and the new ones that they make.

use nalgebra::Vector2;

use super::placement::DeepCorner;
use super::{Draft, MIN_TRIES, PairView};
use crate::DepthImage;
use crate::estimator::calibration::MAX_DEPTH_OFFSET_PER_M;
use crate::estimator::cameras::camera_index;
use crate::estimator::depth::{Agreement, Comparison, DepthNoise, DepthPatch, fingerprint};
use crate::estimator::landmarks::{Landmarks, Slot};
use crate::estimator::robust::median;
use crate::estimator::window::{DepthMeasurement, KeyframeObservation, Measured};
use crate::frontend::Side;
use crate::frontend::work::MAX_PAIRS;
use crate::geometry::point::AnchoredPoint;

/// No depth camera measures what is nearer or further, in metres. A wrong unit is off by a hundred or a thousand.
const PLAUSIBLE_DEPTHS_M: std::ops::Range<f64> = 0.04..80.0;
/// About this many corners tell what is usual in a depth image.
const SURVEYED_CORNERS: usize = 100;
/// Corners without a depth fill the budget up to this share, so that the images carry on.
const MAX_GUESSED_SHARE: f64 = 0.6;
/// A landmark whose inverse depth is unsure by a larger share predicts nothing.
const MAX_TELLING_SHARE: f64 = 0.25;

/// For each pair, its depth image in this frame set, if there is one.
pub type DepthImages<'a> = [Option<DepthImage<'a>>; MAX_PAIRS];

/// What a keyframe made of a camera's depth image.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum DepthVerdict {
    Sound,
    /// There is none, or there are too few corners to tell.
    #[default]
    Unread,
    /// It has them at nearly all corners.
    Holes,
    /// It is sound, and shows that the landmarks have the wrong scale.
    OtherScale,
    WrongUnit,
    /// It does not agree with the landmarks' tracks, or is frozen.
    Misaligned,
}

/// A depth image that is worth reading.
#[derive(Clone, Copy)]
struct Surveyed<'a> {
    image: DepthImage<'a>,
    usual_roughness: f64,
}

/// What it has at a landmark.
enum Reading {
    Surface(DepthPatch),
    Edge,
    Hole,
}

/// A tracked landmark, and what the depth image says of it.
struct Tracked {
    slot: Slot,
    row: f64,
    /// The inverse depth that the image should have, and one sigma of it.
    predicted: f64,
    sigma: f64,
    patch: Option<DepthPatch>,
}

impl Reading {
    fn surface(self) -> Option<DepthPatch> {
        if let Self::Surface(patch) = self { Some(patch) } else { None }
    }
}

impl Draft {
    /// The pair's inliers must have been added.
    pub(super) fn add_depths(
        &mut self,
        image: Option<DepthImage>,
        noise: &mut DepthNoise,
        landmarks: &mut Landmarks,
        view: &mut PairView,
    ) {
        let mut surveyed = survey(image, view);
        let mut tracked = self.read_tracked(surveyed.ok(), landmarks, view);
        let comparisons: Vec<_> = tracked.iter().filter_map(Tracked::comparison).collect();
        let learn = |depth: Surveyed| noise.learn(&comparisons, fingerprint(&depth.image), view.time_ns as f64 * 1e-9);
        let agreement = surveyed.ok().map(learn);
        match agreement {
            None => noise.note_gap(),
            Some(Agreement::Frozen) => {
                surveyed = Err(DepthVerdict::Misaligned);
                tracked.iter_mut().for_each(|tracked| tracked.patch = None);
            }
            Some(Agreement::Usual | Agreement::OtherScale) => {}
        }
        let (depth, usual) = (surveyed.ok(), self.usual_inverse_depth(landmarks, view));
        self.observations.extend(tracked.iter().filter_map(|tracked| tracked.observation(view.pair, noise, usual)));

        let wanted = landmarks.budget().saturating_sub(landmarks.tracked(view.pair).len());
        let chosen = choose(view, wanted, |view, pixel| read(depth, view, pixel, None).surface().is_some());
        let measure = |pixel: [u16; 2]| {
            let patch = read(depth, view, &Vector2::from(pixel).cast(), None).surface()?;
            Some(DeepCorner { pixel, depth: measurement(&patch, noise, pixel[1].into()), gradient: patch.gradient })
        };
        let mut corners: Vec<_> = chosen.into_iter().filter_map(measure).collect();
        let measured = corners.len() + tracked.iter().filter(|tracked| tracked.patch.is_some()).count();
        if let Some(usual) = usual {
            let most = (MAX_GUESSED_SHARE * landmarks.budget() as f64) as usize;
            let wanted = most.saturating_sub(landmarks.tracked(view.pair).len() + corners.len());
            let chosen = choose(view, wanted, |view, pixel| matches!(read(depth, view, pixel, None), Reading::Hole));
            corners.extend(chosen.into_iter().map(|pixel| DeepCorner::guessed(pixel, usual)));
        }
        self.place(landmarks, view, &corners);

        let is_refuted = !noise.is_sound() || view.right.depth_offset().abs() > MAX_DEPTH_OFFSET_PER_M;
        self.pairs[view.pair].depth_verdict = match surveyed {
            Err(verdict) => verdict,
            Ok(_) if measured < MIN_TRIES => DepthVerdict::Holes,
            Ok(_) if agreement == Some(Agreement::OtherScale) => DepthVerdict::OtherScale,
            Ok(_) if is_refuted => DepthVerdict::Misaligned,
            Ok(_) => DepthVerdict::Sound,
        };
    }

    fn read_tracked(&self, depth: Option<Surveyed>, landmarks: &Landmarks, view: &PairView) -> Vec<Tracked> {
        let tracked = |&KeyframeObservation { slot, ref measured, .. }: &KeyframeObservation| {
            let (pixel, landmark) = (measured.pixel()?.pixel, landmarks.get(slot)?);
            Some(Tracked {
                slot,
                row: pixel.y,
                predicted: view.right.at_row(pixel.y).inverse_depth(&landmark.point.scaled())
                    + view.right.depth_offset(),
                sigma: landmark.covariance.m33.sqrt(),
                patch: read(depth, view, &pixel, Some(&landmark.point)).surface(),
            })
        };
        let left = camera_index(view.pair, Side::Left);
        self.observations.iter().filter(|observation| observation.camera == left).filter_map(tracked).collect()
    }
}

impl Tracked {
    fn comparison(&self) -> Option<Comparison> {
        let patch = self.patch.filter(|_| self.sigma < MAX_TELLING_SHARE * self.predicted)?;
        Some(Comparison {
            measured: patch.inverse_depth,
            predicted: self.predicted,
            sigma: patch.sigma().hypot(self.sigma),
        })
    }

    /// One that has no depth is held where it is, as loosely as a guess, since a view from the same place does not.
    fn observation(
        &self,
        pair: usize,
        noise: &DepthNoise,
        usual_inverse_depth: Option<f64>,
    ) -> Option<KeyframeObservation> {
        let depth = match &self.patch {
            Some(patch) => measurement(patch, noise, self.row),
            None => DepthMeasurement { inverse_depth: self.predicted, sigma: usual_inverse_depth?, row: self.row },
        };
        Some(KeyframeObservation::new(self.slot, camera_index(pair, Side::Right), Measured::Depth(depth)))
    }
}

/// Reads a depth image at corners all over the view, and says why it is of no use.
fn survey<'a>(image: Option<DepthImage<'a>>, view: &PairView) -> Result<Surveyed<'a>, DepthVerdict> {
    let image = image.ok_or(DepthVerdict::Unread)?;
    let corners = view.coverage.strong_corners(&view.batch.corners);
    if corners.len() < MIN_TRIES {
        return Err(DepthVerdict::Unread);
    }
    let spread = corners.iter().step_by(corners.len().div_ceil(SURVEYED_CORNERS));
    let patches: Vec<_> = spread.filter_map(|pixel| DepthPatch::around(&image, pixel)).collect();
    let usual = |of: fn(&DepthPatch) -> f64| median(&mut Vec::from_iter(patches.iter().map(of)));
    let (inverse_depth, usual_roughness) =
        usual(|patch| patch.inverse_depth).zip(usual(|patch| patch.roughness)).ok_or(DepthVerdict::Holes)?;
    if !PLAUSIBLE_DEPTHS_M.contains(&inverse_depth.recip()) {
        return Err(DepthVerdict::WrongUnit);
    }
    Ok(Surveyed { image, usual_roughness })
}

/// Up to `count` corners of the free cells that are wanted.
fn choose(view: &mut PairView, count: usize, is_wanted: impl Fn(&PairView, &Vector2<f64>) -> bool) -> Vec<[u16; 2]> {
    let mut coverage = view.coverage.clone();
    let corners = coverage.choose(&view.batch.corners, count, |pixel| is_wanted(view, &pixel.cast()));
    view.coverage = coverage;
    corners
}

/// What the depth image has where the left one has a pixel, as far as that has moved between their two stamps. Without
/// its `point`, the depth at the pixel itself says how far that is.
fn read(depth: Option<Surveyed>, view: &PairView, pixel: &Vector2<f64>, point: Option<&AnchoredPoint>) -> Reading {
    let Some(Surveyed { image, usual_roughness }) = depth else { return Reading::Hole };
    let (left, later_s) = (&view.left, view.right.after_stamp_s - view.left.after_stamp_s);
    let rough_point = || {
        let (ray, patch) = (left.unproject(pixel)?, DepthPatch::around(&image, pixel)?);
        let at_infinity = AnchoredPoint::along(&left.camera_from_world.inverse(), &ray);
        Some(at_infinity.at_inverse_distance(patch.inverse_depth * ray.z))
    };
    let velocity = || left.pixel_velocity(&point.copied().or_else(rough_point)?.scaled(), view.mean_twist);
    let moved_px = if later_s == 0.0 { Vector2::zeros() } else { later_s * velocity().unwrap_or_default() };
    match DepthPatch::around(&image, &(pixel + moved_px))
        .filter(|patch| PLAUSIBLE_DEPTHS_M.contains(&patch.inverse_depth.recip()))
    {
        None => Reading::Hole,
        Some(patch) if patch.is_edge(usual_roughness, left.camera.lens.focal()[0]) => Reading::Edge,
        Some(patch) => Reading::Surface(patch),
    }
}

fn measurement(patch: &DepthPatch, noise: &DepthNoise, row: f64) -> DepthMeasurement {
    DepthMeasurement { inverse_depth: patch.inverse_depth, sigma: noise.factor * patch.sigma(), row }
}
