//! New landmarks whose depth needs no search: it is read from a depth image, or guessed until parallax tells.

use nalgebra::{Matrix2, Vector2};

use super::{Draft, PairView};
use crate::estimator::cameras::camera_index;
use crate::estimator::landmark::Landmark;
use crate::estimator::landmarks::Landmarks;
use crate::estimator::projection::Measurement;
use crate::estimator::robust::median;
use crate::estimator::window::{DepthMeasurement, KeyframeObservation, Measured, NewPoint};
use crate::frontend::Side;
use crate::frontend::work::Capture;
use crate::geometry::point::AnchoredPoint;

/// A corner with its depth, and the gradient of that by the pixel.
pub(super) struct DeepCorner {
    pub pixel: [u16; 2],
    pub depth: DepthMeasurement,
    pub gradient: Vector2<f64>,
}

impl DeepCorner {
    /// As deep as is usual in its view, and unsure by all of that.
    pub fn guessed(pixel: [u16; 2], usual_inverse_depth: f64) -> Self {
        let depth =
            DepthMeasurement { inverse_depth: usual_inverse_depth, sigma: usual_inverse_depth, row: pixel[1].into() };
        Self { pixel, depth, gradient: Vector2::zeros() }
    }
}

impl Draft {
    /// The median of the landmarks that it has in a left image so far.
    pub(super) fn usual_inverse_depth(&self, landmarks: &Landmarks, view: &PairView) -> Option<f64> {
        let own =
            self.observations.iter().filter(|observation| observation.camera == camera_index(view.pair, Side::Left));
        let points = own.filter_map(|observation| Some(landmarks.get(observation.slot)?.point.scaled()));
        median(&mut Vec::from_iter(points.map(|point| view.left.inverse_depth(&point)))).filter(|&usual| usual > 0.0)
    }

    /// Makes landmarks of corners, and asks for their patches.
    pub(super) fn place(&mut self, landmarks: &mut Landmarks, view: &mut PairView, corners: &[DeepCorner]) {
        let left = camera_index(view.pair, Side::Left);
        for (patch, corner) in landmarks.vacancies(view.pair, corners.len(), view.time_ns).into_iter().zip(corners) {
            let reference = Capture { patch, pixel: corner.pixel };
            let Some((landmark, in_left)) = landmark_of(corner, reference, view) else { continue };
            let (point, slot) = (landmark.point, landmarks.insert(landmark, view.pair));
            view.batch.captures.push(reference);
            self.created.push(NewPoint { slot, point });
            self.observations.push(KeyframeObservation::new(slot, left, Measured::Pixel(in_left)));
            self.observations.push(KeyframeObservation::new(slot, left + 1, Measured::Depth(corner.depth)));
        }
    }
}

fn landmark_of(corner: &DeepCorner, reference: Capture, view: &PairView) -> Option<(Landmark, Measurement)> {
    // The patch's noise moves every later match alike, just as if this pixel were as noisy as a match.
    let in_left = Measurement::new(Vector2::from(corner.pixel).cast(), &(view.floor_px.powi(2) * Matrix2::identity()))?;
    let at_infinity = Landmark::new(&view.left, reference, view.time_ns)?;
    let point = at_depth(&at_infinity.point, view, &corner.depth)?;
    let mut landmark = at_infinity.with_depth(point, &corner.depth, &corner.gradient, &view.left, view.floor_px);
    landmark.reference_velocity = view.twist.and_then(|twist| view.left.pixel_velocity(&point.scaled(), twist));
    Some((landmark, in_left))
}

/// The point along a ray that has the inverse depth `w` in the depth image: `ρ = w (p + ρ anchor)_z`.
fn at_depth(at_infinity: &AnchoredPoint, view: &PairView, depth: &DepthMeasurement) -> Option<AnchoredPoint> {
    let at_row = view.right.at_row(depth.row);
    let inverse_depth = depth.inverse_depth - at_row.depth_offset();
    let (ahead, anchor) = (at_row.ray_to(&at_infinity.scaled()).z, at_row.anchor(at_infinity).z);
    let rest = 1.0 - inverse_depth * anchor;
    (ahead > 0.0 && rest > 0.0).then(|| at_infinity.at_inverse_distance(inverse_depth * ahead / rest))
}
