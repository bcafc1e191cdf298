//! The one residual of the estimator: a point's projection less its measured pixel, and its Jacobians.
//!
//! A point is `origin + axes (a, b, 1) / ρ`. Scaled by `ρ` it stays finite at any distance, and projects the same:
//!
//! ```text
//! p = R (axes (a, b, 1) + ρ origin) + ρ t,    with (R, t) = camera_from_world
//! ```
//!
//! The pose moves as `world_from_base · exp(v, ω)`, so the point in the base, `x`, moves by `-ρ v + x × ω`.
//! A right camera turns as `exp(δ) · camera_from_base`, so `p` moves by `δ × p`.

use nalgebra::{Isometry3, IsometryMatrix3, Matrix2, Matrix2x3, Matrix2x6, Matrix3, UnitQuaternion, Vector2, Vector3};

use crate::Camera;

/// A point as a direction and an inverse distance from a fixed anchor.
#[derive(Debug, Clone, Copy)]
pub struct Point {
    /// In the world. The third is the ray on which the point was found.
    pub axes: Matrix3<f64>,
    pub origin: Vector3<f64>,
    /// `(a, b, ρ)`. Noise may take `ρ` a little below zero, and cutting that off would bias the far points.
    pub parameters: Vector3<f64>,
}

impl Point {
    /// The point at infinity along a unit ray of a camera.
    pub fn along(world_from_camera: &IsometryMatrix3<f64>, ray: &Vector3<f64>) -> Self {
        let across = ray.cross(&if ray.y.abs() < 0.9 { -Vector3::y() } else { Vector3::z() }).normalize();
        let axes = world_from_camera.rotation * Matrix3::from_columns(&[across, ray.cross(&across), *ray]);
        Self { axes, origin: world_from_camera.translation.vector, parameters: Vector3::zeros() }
    }

    pub fn inverse_distance(&self) -> f64 {
        self.parameters.z
    }

    #[inline]
    pub fn scaled(&self) -> ScaledPoint {
        let [a, b, scale] = self.parameters.into();
        ScaledPoint { in_world: self.axes * Vector3::new(a, b, 1.0) + scale * self.origin, scale }
    }
}

/// A point in the world times `scale`, its inverse distance.
#[derive(Debug, Clone, Copy)]
pub struct ScaledPoint {
    in_world: Vector3<f64>,
    pub scale: f64,
}

/// A pixel, and the matrix that gives its error unit variance.
#[derive(Debug, Clone, Copy)]
pub struct Measurement {
    pub pixel: Vector2<f64>,
    pub whitening: Matrix2<f64>,
}

impl Measurement {
    /// `None` unless the covariance is positive definite.
    #[inline]
    pub fn new(pixel: Vector2<f64>, covariance: &Matrix2<f64>) -> Option<Self> {
        let first = 1.0 / covariance.m11.sqrt();
        let lean = covariance.m12 * first * first;
        let second = 1.0 / (covariance.m22 - lean * covariance.m12).sqrt();
        let whitening = Matrix2::new(first, 0.0, -lean * second, second);
        (first + second + pixel.sum()).is_finite().then_some(Self { pixel, whitening })
    }

    /// Undoes the whitening of an error.
    pub fn in_pixels(&self, error: &Vector2<f64>) -> Vector2<f64> {
        let x = error.x / self.whitening.m11;
        Vector2::new(x, (error.y - self.whitening.m21 * x) / self.whitening.m22)
    }
}

/// One camera at one pose of the rig.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub camera: &'a Camera,
    pub camera_from_world: IsometryMatrix3<f64>,
    camera_from_base: IsometryMatrix3<f64>,
}

/// A point in a view. `value` and `by_ray` are in pixels, or whitened after [`Projection::against`].
pub struct Projection {
    /// `p`: the point in the camera, times `scale`.
    pub ray: Vector3<f64>,
    scale: f64,
    /// The pixel, or its error.
    pub value: Vector2<f64>,
    pub by_ray: Matrix2x3<f64>,
}

impl<'a> View<'a> {
    pub fn new(camera: &'a Camera, camera_from_base: &Isometry3<f64>, world_from_base: &Isometry3<f64>) -> Self {
        let camera_from_world = camera_from_base * world_from_base.inverse();
        let with_matrix = |pose: &Isometry3<f64>| IsometryMatrix3::from_parts(pose.translation, pose.rotation.into());
        Self {
            camera,
            camera_from_world: with_matrix(&camera_from_world),
            camera_from_base: with_matrix(camera_from_base),
        }
    }

    #[inline(always)]
    pub fn project(&self, point: &ScaledPoint) -> Option<Projection> {
        let ray =
            self.camera_from_world.rotation * point.in_world + point.scale * self.camera_from_world.translation.vector;
        let (value, by_ray) = self.camera.lens.project_with_jacobian(&ray)?;
        Some(Projection { ray, scale: point.scale, value, by_ray })
    }

    /// The derivative of `p` by `ρ`: the anchor, seen from the camera.
    #[inline(always)]
    pub fn anchor(&self, point: &Point) -> Vector3<f64> {
        self.camera_from_world.rotation * point.origin + self.camera_from_world.translation.vector
    }
}

impl Projection {
    /// The whitened error, with derivatives to match.
    #[inline(always)]
    pub fn against(self, measured: &Measurement) -> Self {
        Self {
            value: measured.whitening * (self.value - measured.pixel),
            by_ray: measured.whitening * self.by_ray,
            ..self
        }
    }

    /// By `(a, b, ρ)`.
    #[inline(always)]
    pub fn by_point(&self, view: &View, point: &Point) -> Matrix2x3<f64> {
        let across = self.by_ray * view.camera_from_world.rotation.matrix() * point.axes.fixed_columns::<2>(0);
        Matrix2x3::from_columns(&[across.column(0).into(), across.column(1).into(), self.by_ray * view.anchor(point)])
    }

    /// By `(v, ω)`.
    #[inline(always)]
    pub fn by_pose(&self, view: &View) -> Matrix2x6<f64> {
        let (rotation, translation) =
            (view.camera_from_base.rotation.matrix(), view.camera_from_base.translation.vector);
        let in_base = rotation.tr_mul(&(self.ray - self.scale * translation));
        let by_base = self.by_ray * rotation;
        let mut jacobian = Matrix2x6::zeros();
        jacobian.fixed_columns_mut::<3>(0).copy_from(&(-self.scale * by_base));
        jacobian.fixed_columns_mut::<3>(3).copy_from(&cross_rows(&by_base, &in_base));
        jacobian
    }

    /// By `δ`.
    #[inline(always)]
    pub fn by_stereo_rotation(&self) -> Matrix2x3<f64> {
        -cross_rows(&self.by_ray, &self.ray)
    }
}

#[inline(always)]
fn cross_rows(rows: &Matrix2x3<f64>, vector: &Vector3<f64>) -> Matrix2x3<f64> {
    Matrix2x3::from_rows(&[0, 1].map(|row| rows.row(row).transpose().cross(vector).transpose()))
}

/// A right camera's `camera_from_base`, turned by what has been learnt about its mount.
pub fn turned(camera_from_base: &Isometry3<f64>, stereo_rotation: &Vector3<f64>) -> Isometry3<f64> {
    UnitQuaternion::from_scaled_axis(*stereo_rotation) * camera_from_base
}

/// The weight of an error of `chi2` sigmas squared under a Cauchy loss.
#[inline(always)]
pub fn robust_weight(chi2: f64) -> f64 {
    1.0 / (1.0 + chi2 * (1.0 / 4.0))
}

#[cfg(test)]
mod tests {
    use nalgebra::Vector6;

    use super::*;
    use crate::estimator::se3::{exp, retract};
    use crate::testing::{assert_jacobian, numeric_jacobian};
    use crate::{Distortion, Lens};

    #[test]
    fn each_jacobian_matches_differences_from_the_centre_to_a_corner_and_out_to_infinity() {
        let lens = Lens::new([300.0, 310.0], [320.0, 240.0], Distortion::Equidistant { k: [-0.01, 0.02, 0.0, 0.0] });
        let camera = Camera::new("camera", lens.unwrap(), [640, 480], Isometry3::identity());
        let mount = exp(&Vector6::new(0.2, -0.1, 0.3, 1.2, -1.2, 1.2));
        let pose = exp(&Vector6::new(3.0, 1.0, -2.0, 0.1, 0.2, 0.9));
        let host = View::new(&camera, &mount, &retract(&pose, &Vector6::new(0.2, 0.1, 0.0, 0.0, 0.02, 0.05)));
        let measured = Measurement::new(Vector2::new(300.0, 200.0), &Matrix2::new(0.5, 0.2, 0.2, 0.3)).unwrap();
        for (pixel, inverse_distance) in [([320.0, 240.0], 0.5), ([0.0, 0.0], 0.8), ([639.0, 400.0], 0.0)] {
            let mut point =
                Point::along(&host.camera_from_world.inverse(), &camera.lens.unproject(&pixel.into()).unwrap());
            point.parameters = Vector3::new(0.01, -0.02, inverse_distance);
            let error = |mount: Isometry3<f64>, pose: Isometry3<f64>, point: Point| {
                View::new(&camera, &mount, &pose).project(&point.scaled()).unwrap().against(&measured)
            };
            let (view, at) = (View::new(&camera, &mount, &pose), error(mount, pose, point));
            let moved = |step| Point { parameters: point.parameters + step, ..point };
            assert_jacobian(
                &at.by_point(&view, &point),
                &numeric_jacobian(|step| error(mount, pose, moved(step)).value),
            );
            assert_jacobian(
                &at.by_pose(&view),
                &numeric_jacobian(|step| error(mount, retract(&pose, &step), point).value),
            );
            assert_jacobian(
                &at.by_stereo_rotation(),
                &numeric_jacobian(|step| error(turned(&mount, &step), pose, point).value),
            );
        }
    }

    #[test]
    fn whitening_inverts_the_covariance() {
        let covariance = Matrix2::new(0.5, 0.2, 0.2, 0.3);
        let whitening = Measurement::new(Vector2::zeros(), &covariance).unwrap().whitening;
        assert!((whitening * covariance * whitening.transpose() - Matrix2::identity()).norm() < 1e-12);
        assert!(Measurement::new(Vector2::zeros(), &Matrix2::new(1.0, 2.0, 2.0, 1.0)).is_none());
    }
}
