//! Points that may lie at infinity: `docs/maths.md#points`.

use nalgebra::{IsometryMatrix3, Matrix3, Point3, Vector3};

use super::product::times;

/// A ray whose y is larger than this is too near the y axis to be crossed with it.
const MAX_RAY_Y: f64 = 0.9;

/// A point as a direction and an inverse distance from a fixed anchor: `origin + axes (a, b, 1) / ρ`.
#[derive(Debug, Clone, Copy)]
pub struct AnchoredPoint {
    /// In the world. The third is the ray on which the point was found.
    pub axes: Matrix3<f64>,
    pub origin: Vector3<f64>,
    /// `(a, b, ρ)`. Noise may take `ρ` a little below zero, and cutting that off would bias the far points.
    pub parameters: Vector3<f64>,
}

impl AnchoredPoint {
    /// The point at infinity along a unit ray of a camera.
    pub fn along(world_from_camera: &IsometryMatrix3<f64>, ray: &Vector3<f64>) -> Self {
        let across = ray.cross(&if ray.y.abs() < MAX_RAY_Y { -Vector3::y() } else { Vector3::z() }).normalize();
        let axes = world_from_camera.rotation * Matrix3::from_columns(&[across, ray.cross(&across), *ray]);
        Self { axes, origin: world_from_camera.translation.vector, parameters: Vector3::zeros() }
    }

    #[inline]
    pub fn inverse_distance(&self) -> f64 {
        self.parameters.z
    }

    /// The point in the same direction from the anchor.
    #[inline]
    pub fn at_inverse_distance(mut self, inverse_distance: f64) -> Self {
        self.parameters.z = inverse_distance;
        self
    }

    /// `axes (a, b, 1) + ρ origin`.
    #[inline]
    pub fn scaled(&self) -> ScaledPoint {
        let [a, b, inverse_distance] = self.parameters.into();
        let in_world = times(&self.axes, &Vector3::new(a, b, 1.0)) + inverse_distance * self.origin;
        ScaledPoint { in_world, inverse_distance }
    }
}

/// A point times its inverse distance. It stays finite at any distance, and projects the same.
#[derive(Debug, Clone, Copy)]
pub struct ScaledPoint {
    pub in_world: Vector3<f64>,
    /// In 1/m.
    pub inverse_distance: f64,
}

impl ScaledPoint {
    /// The point in the world. `None` at infinity and beyond.
    pub fn unscaled(&self) -> Option<Point3<f64>> {
        (self.inverse_distance > 0.0).then(|| (self.in_world / self.inverse_distance).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_lies_along_its_ray_and_has_no_position_at_infinity_or_beyond() {
        let world_from_camera = IsometryMatrix3::new(Vector3::new(1.0, -2.0, 0.5), Vector3::new(0.3, -0.8, 0.4));
        for ray in [Vector3::new(0.6, 0.0, 0.8), Vector3::y()] {
            let position = |inverse_distance| {
                AnchoredPoint::along(&world_from_camera, &ray).at_inverse_distance(inverse_distance).scaled().unscaled()
            };
            assert!((position(0.25).unwrap() - world_from_camera * Point3::from(4.0 * ray)).norm() < 1e-12);
            assert_eq!([position(0.0), position(-0.01)], [None, None]);
        }
    }
}
