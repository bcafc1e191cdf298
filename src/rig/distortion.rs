//! The lens models, each as a map from a point to the image plane at unit focal length.

use nalgebra::{Matrix2, Matrix2x3, Vector2, Vector3};

use crate::{Error, Result};

/// How a lens bends rays. The coefficients mean what they do in OpenCV and ROS.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Distortion {
    /// A pinhole, or a rectified image.
    None,
    /// `plumb_bob` and `rational_polynomial`.
    RadialTangential {
        /// k1 to k6. The last three are the denominator's.
        k: [f64; 6],
        /// p1 and p2.
        p: [f64; 2],
    },
    /// The Kannala-Brandt fisheye.
    Equidistant {
        /// k1 to k4.
        k: [f64; 4],
    },
}

impl Distortion {
    pub(super) fn check(&self) -> Result<()> {
        let finite = |values: &[f64]| values.iter().all(|value| value.is_finite());
        let valid = match self {
            Self::None => true,
            Self::RadialTangential { k, p } => finite(k) && finite(p),
            Self::Equidistant { k } => finite(k),
        };
        valid.then_some(()).ok_or_else(|| Error::Calibration(format!("{self:?} has a coefficient that is not finite")))
    }

    /// The angle from the axis beyond which the model means nothing, whatever its coefficients.
    pub(super) fn max_angle(&self) -> f64 {
        match self {
            Self::None | Self::RadialTangential { .. } => 85f64.to_radians(),
            Self::Equidistant { .. } => 135f64.to_radians(),
        }
    }

    /// The point on the image plane, and its derivative by `point`.
    #[inline]
    pub(super) fn apply(&self, point: &Vector3<f64>) -> (Vector2<f64>, Matrix2x3<f64>) {
        match self {
            Self::None => perspective(point),
            Self::RadialTangential { k, p } => radial_tangential(k, p, point),
            Self::Equidistant { k } => equidistant(k, point),
        }
    }
}

#[inline]
fn perspective(point: &Vector3<f64>) -> (Vector2<f64>, Matrix2x3<f64>) {
    let inverse_z = 1.0 / point.z;
    let plane = point.xy() * inverse_z;
    (plane, Matrix2x3::new(1.0, 0.0, -plane.x, 0.0, 1.0, -plane.y) * inverse_z)
}

fn radial_tangential(k: &[f64; 6], &[p1, p2]: &[f64; 2], point: &Vector3<f64>) -> (Vector2<f64>, Matrix2x3<f64>) {
    let (plane, by_point) = perspective(point);
    let (x, y, r2) = (plane.x, plane.y, plane.norm_squared());
    let cubic = |k: &[f64]| (1.0 + r2 * (k[0] + r2 * (k[1] + r2 * k[2])), k[0] + r2 * (2.0 * k[1] + r2 * 3.0 * k[2]));
    let ((above, above_by_r2), (below, below_by_r2)) = (cubic(&k[..3]), cubic(&k[3..]));
    let gain = above / below;
    let gain_by_r2 = (above_by_r2 - gain * below_by_r2) / below;
    let tangential =
        Vector2::new(2.0 * p1 * x * y + p2 * (r2 + 2.0 * x * x), p1 * (r2 + 2.0 * y * y) + 2.0 * p2 * x * y);
    let cross = 2.0 * (p1 * x + p2 * y);
    let by_plane = Matrix2::new(gain + 2.0 * p1 * y + 6.0 * p2 * x, cross, cross, gain + 6.0 * p1 * y + 2.0 * p2 * x)
        + 2.0 * gain_by_r2 * plane * plane.transpose();
    (gain * plane + tangential, by_plane * by_point)
}

fn equidistant(k: &[f64; 4], point: &Vector3<f64>) -> (Vector2<f64>, Matrix2x3<f64>) {
    let off_axis = point.xy().norm();
    if off_axis < 1e-8 * point.z {
        return perspective(point);
    }
    let angle = off_axis.atan2(point.z);
    let a2 = angle * angle;
    let radius = angle * (1.0 + a2 * (k[0] + a2 * (k[1] + a2 * (k[2] + a2 * k[3]))));
    let radius_by_angle = 1.0 + a2 * (3.0 * k[0] + a2 * (5.0 * k[1] + a2 * (7.0 * k[2] + a2 * 9.0 * k[3])));
    let outward = point.xy() / off_axis;
    let angle_by_point = (outward * point.z).push(-off_axis) / point.norm_squared();
    let around = Vector2::new(-outward.y, outward.x);
    let jacobian = radius_by_angle * outward * angle_by_point.transpose()
        + radius / off_axis * around * around.push(0.0).transpose();
    (radius * outward, jacobian)
}
