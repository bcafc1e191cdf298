//! The distance of a new landmark, from the right camera: `docs/maths.md#stereo`.

use nalgebra::Matrix3;

use super::alignment::MAX_ROTATION_RAD;
use crate::estimator::landmark::{Landmark, MAX_SHEAR_SIGMA};
use crate::estimator::projection::Measurement;
use crate::estimator::view::View;
use crate::frontend::work::{MAX_EPIPOLAR_STEPS, Query};
use crate::geometry::point::AnchoredPoint;

/// The search ends where the baseline subtends this angle: about three baselines away.
const MAX_PARALLAX_RAD: f64 = 0.3;
/// It starts a little beyond infinity, in case the right camera has rotated.
const MIN_PARALLAX_RAD: f64 = -0.007;
/// The shares of the largest parallax that are tried in turn. Near the rim of a lens the far end may not project, and
/// a long lens has too many pixels to search.
const PARALLAX_SHARES: [f64; 5] = [1.0, 0.5, 0.25, 0.1, 0.03];
/// The search runs on level 1, a pixel at a time.
const STEP_PX: f64 = 2.0;
/// A shorter curve has no direction: the landmark lies on the baseline.
const MIN_LENGTH_PX: f64 = 1e-3;

/// Which part of the epipolar curve to search.
#[derive(Clone, Copy)]
pub enum Search {
    Calibrated,
    /// From further beyond infinity, for a right camera whose rotation is unknown.
    Wide,
    /// Where the match would be if the images were swapped.
    Mirrored,
}

/// The search for a landmark at infinity along its epipolar curve, taken as a parabola through three of its pixels.
pub fn query(landmark: &Landmark, right: &View, search: Search) -> Option<Query> {
    let (sign, start_rad) = match search {
        Search::Calibrated => (1.0, MIN_PARALLAX_RAD),
        Search::Wide => (1.0, -MAX_ROTATION_RAD),
        Search::Mirrored => (-1.0, MIN_PARALLAX_RAD),
    };
    let right = &*right.at_point(&landmark.point.scaled())?;
    let inverse_distance_per_rad = sign / right.anchor(&landmark.point).norm();
    let pixel_at = |parallax_rad: f64| {
        let point = landmark.point.at_inverse_distance(parallax_rad * inverse_distance_per_rad);
        Some(right.project(&point.scaled())?.value)
    };
    let start = pixel_at(start_rad)?;
    let [middle, end] = PARALLAX_SHARES.iter().find_map(|share| {
        let end_rad = share * MAX_PARALLAX_RAD;
        let (middle, end) = (pixel_at((start_rad + end_rad) / 2.0)? - start, pixel_at(end_rad)? - start);
        (end.norm() < STEP_PX * MAX_EPIPOLAR_STEPS as f64).then_some([middle, end])
    })?;
    // The curve may start outside the image and enter it.
    let query = landmark.query(&landmark.expect(right, -end.norm())?);
    Some(Query {
        pixel: start.cast().into(),
        parallax: (MAX_SHEAR_SIGMA * end.try_normalize(MIN_LENGTH_PX)?).cast().into(),
        // `t c₀ + t² c₁` is `middle` at t = 1/2, and `end` at t = 1.
        epipolar_curve: [4.0 * middle - end, 2.0 * end - 4.0 * middle].map(|term| term.cast().into()),
        epipolar_steps: (end.norm() / STEP_PX).ceil() as u16,
        ..query
    })
}

/// Gives a point at infinity the `ρ` that minimises `|ray × (p + ρ anchor)|`, for the right camera's measured ray. One
/// Gauss-Newton step then weighs the match, so that one on a line goes to where that crosses the epipolar curve.
pub fn triangulate(at_infinity: &AnchoredPoint, right: &View, measured: &Measurement) -> Option<AnchoredPoint> {
    let ray = right.unproject(&measured.pixel)?;
    let miss = ray.cross(&right.project(&at_infinity.scaled())?.ray);
    let miss_by_inverse_distance = ray.cross(&right.anchor(at_infinity));
    let nearest = -miss.dot(&miss_by_inverse_distance) / miss_by_inverse_distance.norm_squared();
    let error = right.project(&at_infinity.at_inverse_distance(nearest).scaled())?.against(measured);
    let by_inverse_distance = error.by_ray * right.anchor(at_infinity);
    let inverse_distance = nearest - error.value.dot(&by_inverse_distance) / by_inverse_distance.norm_squared();
    inverse_distance.is_finite().then(|| at_infinity.at_inverse_distance(inverse_distance))
}

/// `(Σ JᵀJ)⁻¹`: the covariance of a point that only these two measurements know.
pub fn covariance(point: &AnchoredPoint, views: [&View; 2], measurements: [&Measurement; 2]) -> Option<Matrix3<f64>> {
    let mut information = Matrix3::zeros();
    for (view, measured) in views.into_iter().zip(measurements) {
        let jacobian = view.project(&point.scaled())?.against(measured).by_point(view, point);
        information += jacobian.tr_mul(&jacobian);
    }
    information.try_inverse()
}
