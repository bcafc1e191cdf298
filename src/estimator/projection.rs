//! The one residual of the estimator, a point's projection less its measured pixel, and its Jacobians:
//! `docs/maths.md#the-projection-residual`.
//!
//! ```text
//! p = R (axes (a, b, 1) + ρ origin) + ρ t,    with (R, t) = camera_from_world
//! ```
//!
//! The pose moves as `world_from_base · exp(v, ω)`, so the scaled point in the base, `x`, moves by `-ρ v + x × ω`.
//! A right camera rotates as `exp(δ) · camera_from_base`, so `p` moves by `δ × p`.

use nalgebra::{
    ArrayStorage, Isometry3, IsometryMatrix3, Matrix2, Matrix2x3, Matrix2x6, SMatrix, UnitQuaternion, Vector2, Vector3,
};

use crate::Camera;
use crate::geometry::point::{AnchoredPoint, ScaledPoint};
use crate::geometry::product::times;

/// A pixel, and the matrix that gives its error unit variance.
#[derive(Debug, Clone, Copy)]
pub struct Measurement {
    pub pixel: Vector2<f64>,
    pub whitening: Matrix2<f64>,
}

impl Measurement {
    /// The whitening is `L⁻¹` of the covariance `L Lᵀ`. `None` unless that is positive definite.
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
    /// `p`: the point in the camera, times its inverse distance.
    pub ray: Vector3<f64>,
    inverse_distance: f64,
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
        let ray = transform(&self.camera_from_world, &point.in_world, point.inverse_distance);
        let (value, by_ray) = self.camera.lens.project_with_jacobian(&ray)?;
        Some(Projection { ray, inverse_distance: point.inverse_distance, value, by_ray })
    }

    /// The derivative of `p` by `ρ`: the anchor, in the camera.
    #[inline(always)]
    pub fn anchor(&self, point: &AnchoredPoint) -> Vector3<f64> {
        transform(&self.camera_from_world, &point.origin, 1.0)
    }
}

impl Projection {
    /// The whitened error, with derivatives to match.
    #[inline(always)]
    pub fn against(self, measured: &Measurement) -> Self {
        let value = times(&measured.whitening, &(self.value - measured.pixel));
        Self { value, by_ray: times(&measured.whitening, &self.by_ray), ..self }
    }

    /// By `(a, b, ρ)`.
    #[inline(always)]
    pub fn by_point(&self, view: &View, point: &AnchoredPoint) -> Matrix2x3<f64> {
        let [a, b, _] = times(&times(&self.by_ray, view.camera_from_world.rotation.matrix()), &point.axes).data.0;
        columns([a, b, times(&self.by_ray, &view.anchor(point)).into()])
    }

    /// By `(v, ω)`.
    #[inline(always)]
    pub fn by_pose(&self, view: &View) -> Matrix2x6<f64> {
        let (rotation, translation) =
            (view.camera_from_base.rotation.matrix(), view.camera_from_base.translation.vector);
        // Rotating the derivative into the base's axes last saves rotating the point there first.
        let by_rotation = cross_rows(&self.by_ray, &(self.ray - self.inverse_distance * translation));
        let ([x, y, z], [roll, pitch, yaw]) =
            (times(&(-self.inverse_distance * self.by_ray), rotation).data.0, times(&by_rotation, rotation).data.0);
        columns([x, y, z, roll, pitch, yaw])
    }

    /// By `δ`.
    #[inline(always)]
    pub fn by_stereo_rotation(&self) -> Matrix2x3<f64> {
        cross_rows(&self.by_ray, &-self.ray)
    }
}

#[inline(always)]
fn columns<const C: usize>(columns: [[f64; 2]; C]) -> SMatrix<f64, 2, C> {
    SMatrix::from_data(ArrayStorage(columns))
}

#[inline(always)]
fn cross_rows(rows: &Matrix2x3<f64>, vector: &Vector3<f64>) -> Matrix2x3<f64> {
    let [x, y, z] = rows.data.0;
    let minor = |a: [f64; 2], by_a: f64, b: [f64; 2], by_b: f64| [a[0] * by_a - b[0] * by_b, a[1] * by_a - b[1] * by_b];
    columns([minor(y, vector.z, z, vector.y), minor(z, vector.x, x, vector.z), minor(x, vector.y, y, vector.x)])
}

#[inline(always)]
fn transform(a_from_b: &IsometryMatrix3<f64>, scaled: &Vector3<f64>, scale: f64) -> Vector3<f64> {
    times(a_from_b.rotation.matrix(), scaled) + scale * a_from_b.translation.vector
}

/// A right camera's `camera_from_base`, rotated by what has been learnt about its mount.
pub fn with_stereo_rotation(camera_from_base: &Isometry3<f64>, stereo_rotation: &Vector3<f64>) -> Isometry3<f64> {
    UnitQuaternion::from_scaled_axis(*stereo_rotation) * camera_from_base
}

#[cfg(test)]
mod tests {
    use nalgebra::Vector6;

    use super::*;
    use crate::geometry::se3::{exp, retract};
    use crate::testing::{assert_jacobian, numeric_jacobian};
    use crate::{Distortion, Lens};

    #[test]
    fn each_jacobian_matches_differences_from_the_centre_to_a_corner_and_out_to_infinity() {
        let lens = Lens::new([300.0, 310.0], [320.0, 240.0], Distortion::Equidistant { k: [-0.01, 0.02, 0.0, 0.0] });
        let camera = Camera::new("camera", lens.unwrap(), [640, 480], Isometry3::identity());
        let mount = exp(&Vector6::new(0.2, -0.1, 0.3, 1.2, -1.2, 1.2));
        let pose = exp(&Vector6::new(3.0, 1.0, -2.0, 0.1, 0.2, 0.9));
        let reference = View::new(&camera, &mount, &retract(&pose, &Vector6::new(0.2, 0.1, 0.0, 0.0, 0.02, 0.05)));
        let measured = Measurement::new(Vector2::new(300.0, 200.0), &Matrix2::new(0.5, 0.2, 0.2, 0.3)).unwrap();
        for (pixel, inverse_distance) in [([320.0, 240.0], 0.5), ([0.0, 0.0], 0.8), ([639.0, 400.0], 0.0)] {
            let mut point = AnchoredPoint::along(
                &reference.camera_from_world.inverse(),
                &camera.lens.unproject(&pixel.into()).unwrap(),
            );
            point.parameters = Vector3::new(0.01, -0.02, inverse_distance);
            let error = |mount: Isometry3<f64>, pose: Isometry3<f64>, point: AnchoredPoint| {
                View::new(&camera, &mount, &pose).project(&point.scaled()).unwrap().against(&measured)
            };
            let (view, at) = (View::new(&camera, &mount, &pose), error(mount, pose, point));
            let moved = |step| AnchoredPoint { parameters: point.parameters + step, ..point };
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
                &numeric_jacobian(|step| error(with_stereo_rotation(&mount, &step), pose, point).value),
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
