//! A landmark: a point, the tilt of the surface around it, and how its patch should look from elsewhere.
//!
//! Around the point the inverse distance is `ρ (1 + slope · (a, b))`. So a step in `(a, b)` moves the pixel by
//! `B + e slopeᵀ`, where `B` is the projection's derivative by `(a, b)`, and `e`, the parallax, is `ρ` times its
//! derivative by `ρ`. That matrix, against the reference's, is the warp.

use nalgebra::{Matrix2, Matrix3, Vector2};

use super::view::{Point, View, times};
use crate::frontend::work::{Capture, Match, Query};

/// How far inside its image a landmark must lie for its window to fit.
pub const MARGIN_PX: f64 = 11.0;
/// The range of reference pixels per pixel within which a patch still looks like itself.
const SCALES: std::ops::Range<f64> = 0.42..2.6;
/// The most that a patch may be squeezed one way against the other.
const MAX_SQUEEZE: f64 = 2.5;
/// One sigma of the slope, the tangent of the surface's tilt.
const SLOPE_SIGMA: f64 = 1.5;
/// The largest sigma that the shear is given, however long the parallax: by then the slope is roughly known.
pub const MAX_SHEAR_SIGMA: f64 = 0.1;
/// A floor seen from ten times the camera's height has this slope.
const MAX_SLOPE: f64 = 10.0;
/// At this parallax one measured shear says as much about the slope as the prior does.
const TELLING_PARALLAX_RAD: f64 = 0.012;
/// A match this near its reference pixel has not moved.
const STILL_PX: f32 = 0.3;
/// A patch has changed once its mismatch has grown by this factor, and by more than rounding and interpolation add.
const CHANGED_MISMATCH: f32 = 1.6;
const ROUNDING_MISMATCH: f32 = 1e-4;
const MISMATCH_PER_PX: f32 = 0.05;

#[derive(Debug, Clone)]
pub struct Landmark {
    pub point: Point,
    /// Of the point's parameters.
    pub covariance: Matrix3<f64>,
    pub reference: Capture,
    reference_pixel_by_direction: Matrix2<f64>,
    slope: Vector2<f64>,
    /// The longest parallax at which the slope was measured.
    slope_parallax_rad: f64,
    /// The pair whose left camera follows it. `None` while it waits to come into a view again.
    pub followed_by: Option<usize>,
    /// When it was found or found again, and when it last agreed with the pose.
    pub followed_since_ns: i64,
    pub last_agreed_ns: i64,
    /// Frames in a row in which it was not found or did not agree.
    pub misses: u8,
    /// The better of the scores of its stereo match and of its first track, where only noise differed from the patch.
    pub first_score: f32,
}

/// How a landmark should appear in a view.
#[derive(Debug, Clone, Copy)]
pub struct Expectation {
    pub pixel: Vector2<f64>,
    /// The landmark's own uncertainty, in pixels squared.
    pub spread: Matrix2<f64>,
    pixel_by_direction: Matrix2<f64>,
    parallax_px: Vector2<f64>,
    px_per_rad: f64,
    warp: Matrix2<f64>,
}

impl Landmark {
    /// A landmark at infinity behind a pixel of its reference view.
    pub fn new(view: &View, reference: Capture, pair: usize, time_ns: i64) -> Option<Self> {
        let ray = view.camera.lens.unproject(&reference.pixel.map(f64::from).into())?;
        let point = Point::along(&view.camera_from_world.inverse(), &ray);
        let by_point = view.project(&point.scaled())?.by_point(view, &point);
        Some(Self {
            point,
            covariance: Matrix3::zeros(),
            reference,
            reference_pixel_by_direction: by_point.fixed_columns::<2>(0).into(),
            slope: Vector2::zeros(),
            slope_parallax_rad: TELLING_PARALLAX_RAD,
            followed_by: Some(pair),
            followed_since_ns: time_ns,
            last_agreed_ns: time_ns,
            misses: 0,
            first_score: 0.0,
        })
    }

    /// `None` if the view cannot show it, or would show it too changed.
    #[inline]
    pub fn expect(&self, view: &View, margin_px: f64) -> Option<Expectation> {
        let projection = view.project(&self.point.scaled()).filter(|seen| view.camera.sees(&seen.value, margin_px))?;
        let by_point = projection.by_point(view, &self.point);
        let [by_a, by_b, by_inverse_distance] = by_point.data.0.map(Vector2::from);
        let parallax_px = by_inverse_distance * self.point.inverse_distance();
        let (by_a, by_b) = (by_a + parallax_px * self.slope.x, by_b + parallax_px * self.slope.y);
        let pixel_by_direction = Matrix2::new(by_a.x, by_b.x, by_a.y, by_b.y);
        let warp = times(&self.reference_pixel_by_direction, &pixel_by_direction.try_inverse()?);
        let area = warp.determinant();
        let recognisable = area > SCALES.start.powi(2)
            && area < SCALES.end.powi(2)
            && warp.norm_squared() < area * (MAX_SQUEEZE + 1.0 / MAX_SQUEEZE);
        recognisable.then(|| Expectation {
            pixel: projection.value,
            spread: times(&times(&by_point, &self.covariance), &by_point.transpose()),
            pixel_by_direction,
            parallax_px,
            px_per_rad: pixel_by_direction.determinant().abs().sqrt(),
            warp,
        })
    }

    #[inline]
    pub fn query(&self, expected: &Expectation) -> Query {
        let per_px = (SLOPE_SIGMA / expected.px_per_rad).min(MAX_SHEAR_SIGMA / expected.parallax_px.norm());
        let (warp, area) = (expected.warp.cast::<f32>(), expected.warp.determinant());
        Query {
            reference: self.reference,
            pixel: expected.pixel.cast().into(),
            warp: [warp.m11, warp.m12, warp.m21, warp.m22],
            parallax: (per_px * expected.parallax_px).cast().into(),
            level_shift: i32::from(area > 2.0) - i32::from(area < 0.4),
            ..Query::default()
        }
    }

    /// Whether a match has stayed on its pixel while its surroundings changed, as a projector's dot does on a passing wall.
    pub fn looks_fixed_to_camera(&self, found: &Match) -> bool {
        let shift_px = (Vector2::from(found.pixel) - Vector2::from(self.reference.pixel).cast()).norm();
        let explained = CHANGED_MISMATCH * (1.0 - self.first_score) + ROUNDING_MISMATCH + MISMATCH_PER_PX * shift_px;
        shift_px < STILL_PX && 1.0 - found.score > explained
    }

    /// Moves the slope toward what a match's shear says. A longer parallax says more.
    pub fn learn_slope(&mut self, expected: &Expectation, query: &Query, found: &Match) {
        let (along, shear) = (Vector2::from(query.parallax).cast::<f64>(), Vector2::from(found.shear).cast::<f64>());
        let (parallax, known_px) = (expected.parallax_px, self.slope_parallax_rad * expected.px_per_rad);
        let gain = along.dot(&parallax) / (parallax.norm_squared() + known_px * known_px);
        let change = gain * expected.pixel_by_direction.tr_mul(&shear) / (1.0 - shear.dot(&along)).max(0.5);
        self.slope = (self.slope + change).cap_magnitude(MAX_SLOPE);
        self.slope_parallax_rad = self.slope_parallax_rad.max(parallax.norm() / expected.px_per_rad);
    }
}
