//! Finds a right camera that has rotated too far for its matches to lie on their epipolar curves.
//!
//! A few corners are searched for on curves that are tilted ever further about the baseline. A match with the unit ray
//! `d`, whose epipolar plane has the normal `n`, then asks of the camera's rotation `r` that `d · n + r · (d × n) = 0`.

use nalgebra::{Matrix3, Rotation3, Unit, Vector2, Vector3};

use super::epipolar::{self, Search};
use crate::estimator::landmark::Landmark;
use crate::estimator::robust::{cauchy_weight, median};
use crate::estimator::view::View;
use crate::frontend::work::Batch;

/// A rig that is further off has been taken apart, or its calibration is another rig's.
pub const MAX_ROTATION_RAD: f64 = 1.5f64.to_radians();
/// A search finds a match within half of this from its curve.
const CURVE_SPACING_PX: f64 = 4.0;
/// The most corners that are tried, the share of them that must be found, and the least number.
const CORNERS: usize = 64;
const MIN_FOUND_SHARE: f64 = 0.3;
const MIN_FOUND: usize = 12;
/// The loss of the fit narrows through these widths. A match within the last is found.
const WIDTHS_PX: [f64; 8] = [8.0, 4.0, 4.0, 2.0, 2.0, 1.0, 1.0, 1.0];

/// The search for one pair, between its calls to the front end.
pub struct Alignment {
    /// Landmarks at infinity.
    corners: Vec<Landmark>,
    /// The tilts that are still to be searched.
    tilts_rad: Vec<f64>,
    /// For each query of the batch, its corner.
    asked: Vec<usize>,
    matches: Vec<RayMatch>,
}

/// In the right camera, as it is believed to be.
struct RayMatch {
    corner: usize,
    ray: Vector3<f64>,
    at_infinity: Vector3<f64>,
    normal: Vector3<f64>,
}

impl Alignment {
    pub(super) fn new(candidates: &[Landmark], right: &View) -> Self {
        let spacing_rad = CURVE_SPACING_PX / right.camera.lens.focal()[1];
        let steps = (MAX_ROTATION_RAD / spacing_rad).round() as i32;
        Self {
            corners: candidates.iter().take(CORNERS).cloned().collect(),
            tilts_rad: (-steps..=steps).map(|step| f64::from(step) * spacing_rad).collect(),
            asked: Vec::new(),
            matches: Vec::new(),
        }
    }

    /// Takes the batch's answers to the last queries, and writes the next. False once there are no more.
    pub(in crate::estimator) fn advance(&mut self, right: &View, batch: &mut Batch) -> bool {
        for (corner, found) in self.asked.drain(..).zip(&batch.matches).filter(|(_, found)| found.score > 0.0) {
            self.matches.extend(RayMatch::new(
                corner,
                &self.corners[corner],
                right,
                &Vector2::from(found.pixel).cast(),
            ));
        }
        batch.clear_requests();
        let (Some(tilt_rad), Some(first)) = (self.tilts_rad.pop(), self.corners.first()) else { return false };
        let mut tilted = right.clone();
        let tilt = Rotation3::from_axis_angle(&Unit::new_normalize(right.anchor(&first.point)), tilt_rad);
        tilted.camera_from_world = tilt * right.camera_from_world;
        for (corner, landmark) in self.corners.iter().enumerate() {
            if let Some(query) = epipolar::query(landmark, &tilted, Search::Wide) {
                batch.queries.push(query);
                self.asked.push(corner);
            }
        }
        true
    }

    /// The right camera's rotation in its own axes, if enough corners agree on one and lie in front.
    pub(super) fn rotation(&self, right: &View) -> Option<Vector3<f64>> {
        let focal_px = right.camera.lens.focal()[1];
        let baseline = right.anchor(&self.corners.first()?.point).normalize();
        let tilt = |found: &RayMatch| -found.miss_rad(&Vector3::zeros()) / found.by_rotation().dot(&baseline);
        let mut rotation = baseline * median(&mut Vec::from_iter(self.matches.iter().map(tilt)))?;
        for width_rad in WIDTHS_PX.map(|width_px| width_px / focal_px) {
            // The vergence hardly shows in one pair of images, so the rotation has a prior.
            let (mut information, mut gradient) = (Matrix3::identity(), rotation);
            for found in &self.matches {
                let (miss_rad, row) = (found.miss_rad(&rotation), found.by_rotation());
                let weight =
                    cauchy_weight((2.0 * miss_rad / width_rad).powi(2)) * (MAX_ROTATION_RAD / width_rad).powi(2);
                information += weight * row * row.transpose();
                gradient += weight * miss_rad * row;
            }
            rotation -= information.cholesky()?.solve(&gradient);
        }
        let mut is_found = vec![false; self.corners.len()];
        for found in &self.matches {
            let is_in_front = (found.ray + rotation.cross(&found.ray) - found.at_infinity).dot(&baseline) > 0.0;
            is_found[found.corner] |= is_in_front && found.miss_rad(&rotation).abs() * focal_px < WIDTHS_PX[7];
        }
        let found = is_found.iter().filter(|is_found| **is_found).count();
        let is_enough = found >= MIN_FOUND && found as f64 >= MIN_FOUND_SHARE * self.corners.len() as f64;
        (is_enough && rotation.amax() < MAX_ROTATION_RAD).then_some(rotation)
    }
}

impl RayMatch {
    fn new(corner: usize, landmark: &Landmark, right: &View, pixel: &Vector2<f64>) -> Option<Self> {
        let at_infinity = right.project(&landmark.point.scaled())?.ray.normalize();
        let normal = at_infinity.cross(&right.anchor(&landmark.point)).try_normalize(0.0)?;
        Some(Self { corner, ray: right.unproject(&right.without_field(pixel))?, at_infinity, normal })
    }

    fn by_rotation(&self) -> Vector3<f64> {
        self.ray.cross(&self.normal)
    }

    fn miss_rad(&self, rotation: &Vector3<f64>) -> f64 {
        self.ray.dot(&self.normal) + rotation.dot(&self.by_rotation())
    }
}
