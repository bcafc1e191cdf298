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

use nalgebra::{
    ArrayStorage, Isometry3, IsometryMatrix3, Matrix2, Matrix2x3, Matrix2x6, Matrix3, SMatrix, UnitQuaternion, Vector2,
    Vector3,
};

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
        ScaledPoint { in_world: times(&self.axes, &Vector3::new(a, b, 1.0)) + scale * self.origin, scale }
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
        let ray = transform(&self.camera_from_world, &point.in_world, point.scale);
        let (value, by_ray) = self.camera.lens.project_with_jacobian(&ray)?;
        Some(Projection { ray, scale: point.scale, value, by_ray })
    }

    /// The derivative of `p` by `ρ`: the anchor, seen from the camera.
    #[inline(always)]
    pub fn anchor(&self, point: &Point) -> Vector3<f64> {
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
    pub fn by_point(&self, view: &View, point: &Point) -> Matrix2x3<f64> {
        let [a, b, _] = times(&times(&self.by_ray, view.camera_from_world.rotation.matrix()), &point.axes).data.0;
        columns([a, b, times(&self.by_ray, &view.anchor(point)).into()])
    }

    /// By `(v, ω)`.
    #[inline(always)]
    pub fn by_pose(&self, view: &View) -> Matrix2x6<f64> {
        let (rotation, translation) =
            (view.camera_from_base.rotation.matrix(), view.camera_from_base.translation.vector);
        // Turning the derivative into the base's axes last saves turning the point there first.
        let by_turn = cross_rows(&self.by_ray, &(self.ray - self.scale * translation));
        let ([x, y, z], [roll, pitch, yaw]) =
            (times(&(-self.scale * self.by_ray), rotation).data.0, times(&by_turn, rotation).data.0);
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

/// `a b`, spelt out. The library's product is not inlined into the loops over all landmarks, and costs twice as much.
#[inline(always)]
pub fn times<const R: usize, const K: usize, const C: usize>(
    a: &SMatrix<f64, R, K>,
    b: &SMatrix<f64, K, C>,
) -> SMatrix<f64, R, C> {
    let mut product = [[0.0; R]; C];
    for (out, factors) in product.iter_mut().zip(&b.data.0) {
        for (row, out) in out.iter_mut().enumerate() {
            *out = a.data.0[0][row] * factors[0];
            for (column, factor) in a.data.0[1..].iter().zip(&factors[1..]) {
                *out += column[row] * factor;
            }
        }
    }
    SMatrix::from_data(ArrayStorage(product))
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
            let mut point =
                Point::along(&reference.camera_from_world.inverse(), &camera.lens.unproject(&pixel.into()).unwrap());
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
