//! A landmark: a point, the tilt of the surface around it, and how its patch should look from elsewhere.
//!
//! Around the point the inverse distance is `ρ (1 + slope · (a, b))`. So a step in `(a, b)` moves the pixel by
//! `B + m slopeᵀ`, where `B` is the projection's derivative by `(a, b)`, and `m`, the parallax, is `ρ` times its
//! derivative by `ρ`. That matrix, against the reference's, is the warp: `docs/maths.md#the-warp`.

use nalgebra::{Matrix2, Matrix3, Vector2, Vector3, Vector6};

use super::blur::BlurRates;
use super::view::View;
use super::window::DepthMeasurement;
use crate::frontend::work::{Capture, Match, Query};
use crate::geometry::point::AnchoredPoint;
use crate::geometry::product::{times, widened};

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
/// A patch is taken from the next coarser or finer level once the warp changes areas by more than these factors.
const COARSER_AREA: f64 = 2.0;
const FINER_AREA: f64 = 0.4;
/// A shear that more than halves the patch is not believed in full.
const MIN_SHEARED_AREA: f64 = 0.5;
/// A new landmark may lie on a moving object. It is proven once it has agreed with the others for this long.
const PROBATION_NS: i64 = 60_000_000;
/// A landmark that fails in this many frames in a row is given up.
const MAX_MISSES: u8 = 2;
/// A match this near its reference pixel has not moved.
const STILL_PX: f32 = 0.3;
/// A patch has changed once its mismatch is over the usual one by this factor, and by more than rounding adds, or
/// interpolation at a squared pixel from where it was taken.
const CHANGED_MISMATCH: f32 = 1.04;
const ROUNDING_MISMATCH: f32 = 1e-4;
const MISMATCH_PER_SQUARED_PX: f32 = 0.2;
/// Each inlier takes the usual mismatch this share of the way to its own, so that it follows a slow change of light.
const USUAL_MISMATCH_SHARE: f32 = 0.5;

#[derive(Debug, Clone)]
pub struct Landmark {
    pub point: AnchoredPoint,
    /// Of the point's parameters.
    pub covariance: Matrix3<f64>,
    /// Its patch, and its pixel in the image that the patch is from.
    pub reference: Capture,
    reference_pixel_by_direction: Matrix2<f64>,
    /// How fast it moved through that image, in pixels a second, if that is known.
    pub reference_velocity: Option<Vector2<f64>>,
    slope: Vector2<f64>,
    /// The square of the longest parallax at which the slope was measured, in radians.
    slope_parallax_squared: f64,
    /// False while it waits to come into a view again.
    pub is_tracked: bool,
    /// When it was found or found again, and when it last agreed with the pose.
    pub tracked_since_ns: i64,
    pub last_inlier_ns: i64,
    /// Where it did so.
    pub last_pixel: [f32; 2],
    /// Frames in a row in which it was not found or did not agree.
    misses: u8,
    /// One less the score of its recent matches. It starts from the better of its stereo match and its first track.
    usual_mismatch: f32,
    /// That of its first match, which had about the same blur. With a stereo pair that is in the right image.
    pub first_mismatch: Option<f32>,
    /// Whether its distance is a guess among several, as on repeated texture.
    pub is_guessed: bool,
}

/// How a landmark should appear in a view.
#[derive(Debug, Clone, Copy)]
pub struct Expectation {
    pub pixel: Vector2<f64>,
    /// The landmark's own uncertainty, in pixels squared.
    pub covariance: Matrix2<f64>,
    pixel_by_direction: Matrix2<f64>,
    /// The derivative of the pixel by `ρ`, and that times `ρ`.
    pub by_inverse_distance: Vector2<f64>,
    parallax_px: Vector2<f64>,
    /// Squared pixels per squared radian.
    magnification: f64,
    warp: Matrix2<f64>,
}

impl Landmark {
    /// A landmark at infinity behind a pixel of its reference view.
    pub fn new(view: &View, reference: Capture, time_ns: i64) -> Option<Self> {
        let view = &*view.at_row(reference.pixel[1].into());
        let ray = view.unproject(&view.without_field(&reference.pixel.map(f64::from).into()))?;
        let point = AnchoredPoint::along(&view.camera_from_world.inverse(), &ray);
        let by_point = view.project(&point.scaled())?.by_point(view, &point);
        Some(Self {
            point,
            covariance: Matrix3::zeros(),
            reference,
            reference_pixel_by_direction: by_point.fixed_columns::<2>(0).into(),
            reference_velocity: None,
            slope: Vector2::zeros(),
            slope_parallax_squared: TELLING_PARALLAX_RAD.powi(2),
            is_tracked: true,
            tracked_since_ns: time_ns,
            last_inlier_ns: time_ns,
            last_pixel: reference.pixel.map(f32::from),
            misses: 0,
            usual_mismatch: 1.0,
            first_mismatch: None,
            is_guessed: false,
        })
    }

    /// This landmark with the point that its first match, in the right image, gives it.
    /// `left_over_right` is how many times worse the pair's patches fit in the left image, for its noise.
    pub fn with_stereo_match(
        &self,
        point: AnchoredPoint,
        covariance: Matrix3<f64>,
        found: &Match,
        left_over_right: f64,
    ) -> Self {
        let stereo_mismatch = 1.0 - found.score.abs();
        let usual_mismatch = left_over_right as f32 * stereo_mismatch;
        Self {
            point,
            covariance,
            usual_mismatch,
            first_mismatch: Some(stereo_mismatch),
            is_guessed: found.score < 0.0,
            ..*self
        }
    }

    /// This landmark with the point that a depth image gives it, whose inverse depth has this `gradient` by the pixel.
    pub fn with_depth(
        &self,
        point: AnchoredPoint,
        depth: &DepthMeasurement,
        gradient: &Vector2<f64>,
        view: &View,
        sigma_px: f64,
    ) -> Self {
        let direction_sigma = sigma_px / self.reference_pixel_by_direction.determinant().abs().sqrt();
        let sigmas = Vector3::new(direction_sigma, direction_sigma, depth.sigma);
        // `ρ` is the inverse depth times `axis · (a, b, 1)`, for the optical axis in the point's own axes.
        let axis = point.axes.tr_mul(&view.camera_from_world.rotation.matrix().row(2).transpose());
        let slope = self.reference_pixel_by_direction.tr_mul(gradient) / depth.inverse_depth + axis.xy() / axis.z;
        Self {
            point,
            covariance: Matrix3::from_diagonal(&sigmas).map(|sigma| sigma * sigma),
            slope: slope.cap_magnitude(MAX_SLOPE),
            ..*self
        }
    }

    /// How many times worse its patch fits in the left images than at this match in the right one.
    pub fn mismatch_over(&self, in_right: &Match) -> f64 {
        ((self.usual_mismatch + ROUNDING_MISMATCH) / (1.0 - in_right.score.abs() + ROUNDING_MISMATCH)).into()
    }

    /// Whether it has been an inlier for long enough to help decide the pose.
    #[inline]
    pub fn is_proven(&self) -> bool {
        self.last_inlier_ns - self.tracked_since_ns >= PROBATION_NS
    }

    #[inline]
    pub fn note_inlier(&mut self, found: &Match, time_ns: i64) {
        let change = 1.0 - found.score - self.usual_mismatch;
        let is_first = self.last_inlier_ns == self.tracked_since_ns;
        self.usual_mismatch += if is_first { change.min(0.0) } else { USUAL_MISMATCH_SHARE * change };
        self.first_mismatch.get_or_insert(1.0 - found.score);
        (self.misses, self.last_inlier_ns, self.last_pixel) = (0, time_ns, found.pixel);
    }

    #[inline]
    pub fn note_miss(&mut self) {
        self.misses += 1;
    }

    /// Leaves it no further try.
    pub fn give_up(&mut self) {
        self.misses = MAX_MISSES;
    }

    #[inline]
    pub fn is_missed_too_often(&self) -> bool {
        self.misses >= MAX_MISSES
    }

    /// Tracks it again. It may be hidden by now, so it gets one try.
    pub fn reassociate(&mut self, time_ns: i64) {
        (self.is_tracked, self.tracked_since_ns, self.misses) = (true, time_ns, MAX_MISSES - 1);
    }

    /// `None` if the view cannot show it, or would show it too changed.
    #[inline(always)]
    pub fn expect(&self, view: &View, margin_px: f64) -> Option<Expectation> {
        let view = &*view.at_point(&self.point.scaled())?;
        let projection = view.project(&self.point.scaled())?;
        if !view.camera.sees(&projection.value, margin_px) {
            return None;
        }
        let by_point = projection.by_point(view, &self.point);
        let [by_a, by_b, by_inverse_distance] = by_point.data.0;
        let parallax_px = Vector2::from(by_inverse_distance) * self.point.inverse_distance();
        let by_a = Vector2::from(by_a) + parallax_px * self.slope.x;
        let by_b = Vector2::from(by_b) + parallax_px * self.slope.y;
        let pixel_by_direction = Matrix2::new(by_a.x, by_b.x, by_a.y, by_b.y);
        let px_area = by_a.x * by_b.y - by_b.x * by_a.y;
        let direction_by_pixel = (1.0 / px_area) * Matrix2::new(by_b.y, -by_b.x, -by_a.y, by_a.x);
        let warp = times(&self.reference_pixel_by_direction, &direction_by_pixel);
        let area = warp.determinant();
        let recognisable = area > SCALES.start.powi(2)
            && area < SCALES.end.powi(2)
            && warp.norm_squared() < area * (MAX_SQUEEZE + 1.0 / MAX_SQUEEZE);
        if !recognisable {
            return None;
        }
        Some(Expectation {
            pixel: projection.value,
            covariance: times(&times(&by_point, &self.covariance), &by_point.transpose()),
            pixel_by_direction,
            by_inverse_distance: by_inverse_distance.into(),
            parallax_px,
            magnification: px_area.abs(),
            warp,
        })
    }

    #[inline(always)]
    pub fn query(&self, expectation: &Expectation) -> Query {
        let Expectation { pixel, warp, parallax_px, magnification, .. } = expectation;
        // The shear's sigma is the slope's times the parallax in radians, up to its limit.
        let by_slope = magnification * SLOPE_SIGMA.powi(-2);
        let per_px = 1.0 / (by_slope.max(parallax_px.norm_squared() * MAX_SHEAR_SIGMA.powi(-2)) as f32).sqrt();
        let area = warp.determinant();
        Query {
            reference: self.reference,
            pixel: [pixel.x as f32, pixel.y as f32],
            warp: [warp.m11 as f32, warp.m12 as f32, warp.m21 as f32, warp.m22 as f32],
            parallax: [per_px * parallax_px.x as f32, per_px * parallax_px.y as f32],
            level_shift: i16::from(area > COARSER_AREA) - i16::from(area < FINER_AREA),
            ..Query::default()
        }
    }

    /// For the view of that expectation, while the base has this twist. `None` unless both motions are known.
    #[inline]
    pub fn blur_rates(
        &self,
        expectation: &Expectation,
        view: &View,
        twist: Option<&Vector6<f64>>,
    ) -> Option<BlurRates> {
        BlurRates::new(
            &self.reference_velocity?,
            &view.pixel_velocity(&self.point.scaled(), twist?)?,
            &expectation.warp,
        )
    }

    /// Whether a match lies on the pixel that its patch was taken from.
    #[inline]
    pub fn is_still(&self, found: &Match) -> bool {
        self.moved_squared_px(found) < STILL_PX * STILL_PX
    }

    /// Whether a still match fits worse than usual, as a projector's dot does while a wall passes behind it.
    pub fn has_changed(&self, found: &Match) -> bool {
        let interpolation = ROUNDING_MISMATCH + MISMATCH_PER_SQUARED_PX * self.moved_squared_px(found);
        1.0 - found.score > CHANGED_MISMATCH * self.usual_mismatch + interpolation
    }

    #[inline]
    fn moved_squared_px(&self, found: &Match) -> f32 {
        let moved = |axis: usize| found.pixel[axis] - f32::from(self.reference.pixel[axis]);
        moved(0).powi(2) + moved(1).powi(2)
    }

    /// Moves the slope toward what a match's shear says. A longer parallax says more. `shear_axis` is the query's `parallax`.
    #[inline]
    pub fn learn_slope(&mut self, expectation: &Expectation, shear_axis: [f32; 2], found: &Match) {
        let (along, shear) = (widened(shear_axis), widened(found.shear));
        let Expectation { parallax_px, magnification, pixel_by_direction, .. } = expectation;
        let information = parallax_px.norm_squared() + self.slope_parallax_squared * magnification;
        let gain = along.dot(parallax_px) / (information * (1.0 - shear.dot(&along)).max(MIN_SHEARED_AREA));
        self.slope += gain * times(&shear.transpose(), pixel_by_direction).transpose();
        if self.slope.norm_squared() > MAX_SLOPE.powi(2) {
            self.slope.set_magnitude(MAX_SLOPE);
        }
        self.slope_parallax_squared = self.slope_parallax_squared.max(parallax_px.norm_squared() / magnification);
    }
}
