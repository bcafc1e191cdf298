//! Lenses: from a point in the optical frame to a pixel, and back.
//!
//! The optical frame has z forward, x right and y down. Pixel centres are at integers.

use nalgebra::{Matrix2x3, Matrix3x2, Vector2, Vector3};

use super::distortion::{Distortion, perspective};
use crate::{Error, Result};

/// Steps in which a half turn is searched for the angle at which the model folds back on itself.
const FOLD_SEARCH_STEPS: usize = 720;
const NEWTON_ITERATIONS: usize = 30;

/// Focal lengths and principal point in pixels, and a distortion model.
#[derive(Debug, Clone, PartialEq)]
pub struct Lens {
    focal: Vector2<f64>,
    centre: Vector2<f64>,
    distortion: Distortion,
    /// Further from the axis the model folds back, and would put points from outside the view into the image.
    max_angle: f64,
    min_cosine: f64,
}

impl Lens {
    /// Fails unless all numbers are finite and the focal lengths are positive.
    pub fn new([fx, fy]: [f64; 2], [cx, cy]: [f64; 2], distortion: Distortion) -> Result<Self> {
        if !(fx > 0.0 && fy > 0.0 && [fx, fy, cx, cy].iter().all(|value| value.is_finite())) {
            return Err(Error::Calibration(format!(
                "the lens has fx {fx}, fy {fy}, cx {cx}, cy {cy}: focal lengths must be positive and all four finite"
            )));
        }
        distortion.check()?;
        let max_angle = fold_angle(&distortion);
        if max_angle == 0.0 {
            return Err(Error::Calibration(format!("{distortion:?} folds at the optical axis: calibrate again")));
        }
        let (focal, centre) = (Vector2::new(fx, fy), Vector2::new(cx, cy));
        Ok(Self { focal, centre, distortion, max_angle, min_cosine: max_angle.cos() })
    }

    /// `[fx, fy]`.
    #[inline]
    pub fn focal(&self) -> [f64; 2] {
        self.focal.into()
    }

    /// `[cx, cy]`.
    pub fn centre(&self) -> [f64; 2] {
        self.centre.into()
    }

    /// The distortion model.
    pub fn distortion(&self) -> &Distortion {
        &self.distortion
    }

    /// This lens with its focal lengths multiplied and its principal point moved.
    pub(crate) fn adjusted(&self, focal_factors: &Vector2<f64>, centre_shift_px: &Vector2<f64>) -> Self {
        Self { focal: self.focal.component_mul(focal_factors), centre: self.centre + centre_shift_px, ..self.clone() }
    }

    /// The pixel that sees a point, which may lie outside the image. `None` where the model does not hold.
    pub fn project(&self, point_in_camera: &Vector3<f64>) -> Option<Vector2<f64>> {
        self.project_with_jacobian(point_in_camera).map(|(pixel, _)| pixel)
    }

    /// The pixel, and its derivative by the point.
    #[inline(always)]
    pub(crate) fn project_with_jacobian(&self, point: &Vector3<f64>) -> Option<(Vector2<f64>, Matrix2x3<f64>)> {
        // Signed squares, which compare as the cosines do and need no root.
        let is_in_view = point.z * point.z.abs() > self.min_cosine * self.min_cosine.abs() * point.norm_squared();
        if !is_in_view {
            return None;
        }
        // Rectified images are the usual case, and worth inlining into the estimator's loops.
        let (plane, j) =
            if let Distortion::None = self.distortion { perspective(point) } else { self.distortion.apply(point) };
        let [fx, fy] = self.focal();
        let jacobian = Matrix2x3::new(fx * j.m11, fx * j.m12, fx * j.m13, fy * j.m21, fy * j.m22, fy * j.m23);
        Some((Vector2::new(fx * plane.x, fy * plane.y) + self.centre, jacobian))
    }

    /// The unit ray that a pixel sees. `None` where the model does not hold.
    pub fn unproject(&self, pixel: &Vector2<f64>) -> Option<Vector3<f64>> {
        let target = (pixel - self.centre).component_div(&self.focal);
        let radius = target.norm();
        if self.distortion == Distortion::None || radius < 1e-12 {
            let ray = target.push(1.0).normalize();
            return (ray.z > self.min_cosine).then_some(ray);
        }
        // Newton's method on the sphere, which serves every model and views beyond 180 degrees.
        let (sine, cosine) = radius.atan().min(0.95 * self.max_angle).sin_cos();
        let mut ray = (target * (sine / radius)).push(cosine);
        for _ in 0..NEWTON_ITERATIONS {
            let (plane, jacobian) = self.distortion.apply(&ray);
            let error = target - plane;
            if error.norm_squared() < 1e-22 {
                return (ray.z > self.min_cosine).then_some(ray);
            }
            let step = right_inverse(&jacobian)? * error;
            ray = (ray + step.cap_magnitude(0.3)).normalize();
        }
        None
    }
}

/// For a projection's Jacobian: the smallest move of the point, across its ray, per move of the pixel.
fn right_inverse(jacobian: &Matrix2x3<f64>) -> Option<Matrix3x2<f64>> {
    Some(jacobian.transpose() * (jacobian * jacobian.transpose()).try_inverse()?)
}

/// The largest angle from the axis up to which the image radius keeps growing.
fn fold_angle(distortion: &Distortion) -> f64 {
    let angles = (1..FOLD_SEARCH_STEPS).map(|step| step as f64 * std::f64::consts::PI / FOLD_SEARCH_STEPS as f64);
    let (mut last_angle, mut last_radius) = (0.0, 0.0);
    for angle in angles.take_while(|&angle| angle < distortion.max_angle()) {
        let radius = distortion.apply(&Vector3::new(angle.sin(), 0.0, angle.cos())).0.x;
        if !(radius.is_finite() && radius > last_radius) {
            break;
        }
        (last_angle, last_radius) = (angle, radius);
    }
    last_angle
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_jacobian, numeric_jacobian};

    fn tilted() -> Distortion {
        let (k, p) = ([-0.1, 0.03, 0.002, 0.05, -0.01, 0.001], [1e-3, -2e-3]);
        Distortion::ThinPrismTilted { k, p, s: [4e-3, -1e-3, -3e-3, 2e-3], tau: [0.08, -0.05] }
    }

    fn lenses() -> Vec<Lens> {
        let rational = Distortion::RadialTangential { k: [0.5, -2.6, 1.5, 0.4, -2.4, 1.45], p: [7e-4, -3e-4] };
        [
            (320.0, Distortion::None),
            (400.0, Distortion::RadialTangential { k: [-0.28, 0.074, 0.0, 0.0, 0.0, 0.0], p: [2e-4, 2e-5] }),
            (500.0, rational),
            (400.0, tilted()),
            (200.0, Distortion::Equidistant { k: [-0.012, 0.02, -0.008, 0.001] }),
        ]
        .map(|(focal, distortion)| Lens::new([focal, 1.01 * focal], [319.5, 239.5], distortion).unwrap())
        .into()
    }

    /// A grid that includes the corners and the principal point.
    fn pixels() -> impl Iterator<Item = Vector2<f64>> {
        (0..=8).flat_map(|x| (0..=6).map(move |y| Vector2::new(x as f64 * 639.0 / 8.0, y as f64 * 479.0 / 6.0)))
    }

    #[test]
    fn a_pixel_comes_back_from_its_ray_within_a_micropixel() {
        for lens in lenses() {
            for pixel in pixels() {
                let ray = lens.unproject(&pixel).unwrap_or_else(|| panic!("{lens:?} at {pixel}"));
                assert!((lens.project(&(3.0 * ray)).unwrap() - pixel).norm() < 1e-6);
            }
        }
    }

    #[test]
    fn the_jacobian_matches_differences() {
        for lens in lenses() {
            for pixel in pixels() {
                let point = 2.5 * lens.unproject(&pixel).unwrap();
                let numeric = numeric_jacobian(|step| lens.project(&(point + step)).unwrap());
                assert_jacobian(&lens.project_with_jacobian(&point).unwrap().1, &numeric);
            }
        }
    }

    #[test]
    fn a_thin_prism_and_a_tilted_sensor_give_the_pixel_of_opencv() {
        let lens = Lens::new([400.0, 404.0], [319.5, 239.5], tilted()).unwrap();
        let by_project_points = Vector2::new(541.3370974, 72.0737286);
        assert!((lens.project(&Vector3::new(1.2, -0.9, 2.0)).unwrap() - by_project_points).norm() < 1e-6);
    }

    #[test]
    fn a_point_beyond_the_fold_is_not_put_into_the_image() {
        let barrel = Distortion::RadialTangential { k: [-0.3, 0.0, 0.0, 0.0, 0.0, 0.0], p: [0.0; 2] };
        let lens = Lens::new([400.0; 2], [320.0, 240.0], barrel).unwrap();
        assert_eq!(lens.project(&Vector3::new(1.8, 0.0, 1.0)), None);
        assert_eq!(lens.project(&Vector3::new(0.0, 0.0, -1.0)), None);
        assert_eq!(lens.unproject(&Vector2::new(2000.0, 240.0)), None);
    }

    #[test]
    fn impossible_numbers_are_refused() {
        assert!(Lens::new([0.0, 400.0], [1.0, 1.0], Distortion::None).is_err());
        assert!(Lens::new([400.0; 2], [f64::NAN, 1.0], Distortion::None).is_err());
        assert!(Lens::new([400.0; 2], [1.0; 2], Distortion::Equidistant { k: [f64::INFINITY; 4] }).is_err());
    }
}
