//! The depth of a new landmark, from the right camera.

use nalgebra::{Matrix3, Vector2};

use super::landmark::{Landmark, MAX_SHEAR_SIGMA};
use super::view::{Measurement, Point, View};
use crate::frontend::work::{MAX_EPIPOLAR_STEPS, Query};

/// The search ends where the baseline subtends this angle: about three baselines away.
const MAX_PARALLAX_RAD: f64 = 0.3;
/// It starts a little beyond infinity, in case the right camera has turned.
const MIN_PARALLAX_RAD: f64 = -0.007;
/// The search runs on level 1, a pixel at a time.
const STEP_PX: f64 = 2.0;

/// The search along the epipolar curve. `mirrored` looks where the match would be if the images were swapped.
pub fn epipolar_query(landmark: &Landmark, right: &View, mirrored: bool) -> Option<Query> {
    let per_rad = if mirrored { -1.0 } else { 1.0 } / right.anchor(&landmark.point).norm();
    let pixel_at = |parallax_rad: f64| {
        let mut point = landmark.point;
        point.parameters.z = parallax_rad * per_rad;
        Some(right.project(&point.scaled())?.value)
    };
    let start = pixel_at(MIN_PARALLAX_RAD)?;
    // Near the rim of a lens the far end may not project, and a long lens has too many pixels to search.
    let (middle, end) = [1.0, 0.5, 0.25, 0.1, 0.03].iter().find_map(|share| {
        let end_rad = share * MAX_PARALLAX_RAD;
        let (middle, end) = (pixel_at((MIN_PARALLAX_RAD + end_rad) / 2.0)? - start, pixel_at(end_rad)? - start);
        (end.norm() < STEP_PX * MAX_EPIPOLAR_STEPS as f64).then_some((middle, end))
    })?;
    // The curve may start outside the image and enter it.
    let query = landmark.query(&landmark.expect(right, -end.norm())?);
    Some(Query {
        pixel: start.cast().into(),
        parallax: (MAX_SHEAR_SIGMA * end.try_normalize(1e-3)?).cast().into(),
        epipolar_curve: [4.0 * middle - end, 2.0 * end - 4.0 * middle].map(|term| term.cast().into()),
        epipolar_steps: (end.norm() / STEP_PX).ceil() as u32,
        ..query
    })
}

/// Gives a point at infinity the inverse distance that brings it nearest to the right camera's ray.
pub fn triangulate(point: &mut Point, right: &View, pixel: &Vector2<f64>) -> Option<()> {
    let ray = right.camera.lens.unproject(pixel)?;
    let (miss, per_unit) = (ray.cross(&right.project(&point.scaled())?.ray), ray.cross(&right.anchor(point)));
    point.parameters.z = -miss.dot(&per_unit) / per_unit.norm_squared();
    point.parameters.z.is_finite().then_some(())
}

/// The covariance of a point that only these measurements know.
pub fn covariance(point: &Point, seen: [(&View, &Measurement); 2]) -> Option<Matrix3<f64>> {
    let mut information = Matrix3::zeros();
    for (view, measured) in seen {
        let jacobian = view.project(&point.scaled())?.against(measured).by_point(view, point);
        information += jacobian.tr_mul(&jacobian);
    }
    information.try_inverse()
}
