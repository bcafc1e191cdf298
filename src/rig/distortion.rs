//! The lens models, each as a map from a point to the image plane at unit focal length.

use nalgebra::{Matrix2, Matrix2x3, Matrix3, Vector2, Vector3};

use crate::{Error, Result};

/// A point on the image plane, and its derivative by the point in space.
type Projection = (Vector2<f64>, Matrix2x3<f64>);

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
    /// The double sphere of Kalibr (`ds`) and Basalt.
    DoubleSphere {
        /// The distance between the two spheres, -1 to 1.
        xi: f64,
        /// 0 to 1.
        alpha: f64,
    },
    /// The extended unified model of Kalibr and Basalt (`eucm`).
    ExtendedUnified {
        /// 0 to 1.
        alpha: f64,
        /// Positive. At 1 the surface is a sphere.
        beta: f64,
    },
    /// Mei's unified model, as Kalibr's `omni` and OpenCV's `omnidir` have it.
    Omni {
        /// The distance from the sphere's centre to the projection's, 0 or more.
        xi: f64,
        /// The radial k1 and k2.
        k: [f64; 2],
        /// The tangential p1 and p2.
        p: [f64; 2],
    },
    /// The field-of-view model of Devernay and Faugeras, as Kalibr's `fov` has it.
    FieldOfView {
        /// In radians, between 0 and pi.
        w: f64,
    },
    /// `rational_polynomial` with all of OpenCV's 14 coefficients: a thin prism, and a sensor that is tilted.
    ThinPrismTilted {
        /// k1 to k6. The last three are the denominator's.
        k: [f64; 6],
        /// p1 and p2.
        p: [f64; 2],
        /// s1 to s4.
        s: [f64; 4],
        /// The sensor's rotations about x and y, in radians. Each is within an eighth of a turn.
        tau: [f64; 2],
    },
}

impl Distortion {
    pub(super) fn check(&self) -> Result<()> {
        let finite = |values: &[f64]| values.iter().all(|value| value.is_finite());
        let valid = match self {
            Self::None => true,
            Self::RadialTangential { k, p } => finite(k) && finite(p),
            Self::Equidistant { k } => finite(k),
            Self::DoubleSphere { xi, alpha } => xi.abs() <= 1.0 && (0.0..=1.0).contains(alpha),
            Self::ExtendedUnified { alpha, beta } => (0.0..=1.0).contains(alpha) && *beta > 0.0 && beta.is_finite(),
            Self::Omni { xi, k, p } => *xi >= 0.0 && xi.is_finite() && finite(k) && finite(p),
            Self::FieldOfView { w } => *w > 0.0 && *w < std::f64::consts::PI,
            Self::ThinPrismTilted { k, p, s, tau } => {
                finite(k) && finite(p) && finite(s) && tau.iter().all(|tau| tau.abs() < std::f64::consts::FRAC_PI_4)
            }
        };
        let problem = || format!("{self:?} has a coefficient that is not finite or out of range: check their order");
        valid.then_some(()).ok_or_else(|| Error::Calibration(problem()))
    }

    /// The angle from the axis beyond which the model means nothing, whatever its coefficients.
    pub(super) fn max_angle(&self) -> f64 {
        match self {
            Self::None | Self::RadialTangential { .. } | Self::ThinPrismTilted { .. } => 85f64.to_radians(),
            _ => 135f64.to_radians(),
        }
    }

    #[inline]
    pub(super) fn apply(&self, point: &Vector3<f64>) -> Projection {
        match self {
            Self::None => perspective(point),
            Self::RadialTangential { k, p } => radial_tangential(k, p, perspective(point)),
            Self::Equidistant { k } => equidistant(k, point),
            Self::DoubleSphere { xi, alpha } => double_sphere(*xi, *alpha, point),
            Self::ExtendedUnified { alpha, beta } => extended_unified(*alpha, *beta, point),
            Self::Omni { xi, k: [k1, k2], p } => {
                let (depth, depth_by_point) = shifted_z(*xi, point);
                radial_tangential(&[*k1, *k2, 0.0, 0.0, 0.0, 0.0], p, divide(point, depth, depth_by_point))
            }
            Self::FieldOfView { w } => field_of_view(*w, point),
            Self::ThinPrismTilted { k, p, s, tau } => {
                let ideal = perspective(point);
                let ((plane, by_point), (shift, shift_by_point)) =
                    (radial_tangential(k, p, ideal), thin_prism(s, ideal));
                tilted(tau, (plane + shift, by_point + shift_by_point))
            }
        }
    }
}

#[inline(always)]
pub(super) fn perspective(point: &Vector3<f64>) -> Projection {
    let inverse_z = 1.0 / point.z;
    let (x, y) = (point.x * inverse_z, point.y * inverse_z);
    (Vector2::new(x, y), Matrix2x3::new(inverse_z, 0.0, -x * inverse_z, 0.0, inverse_z, -y * inverse_z))
}

fn radial_tangential(k: &[f64; 6], &[p1, p2]: &[f64; 2], (plane, by_point): Projection) -> Projection {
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

/// The shift `(s1 r^2 + s2 r^4, s3 r^2 + s4 r^4)`.
fn thin_prism(&[s1, s2, s3, s4]: &[f64; 4], (plane, by_point): Projection) -> Projection {
    let (second, fourth, r2) = (Vector2::new(s1, s3), Vector2::new(s2, s4), plane.norm_squared());
    (r2 * (second + r2 * fourth), (second + 2.0 * r2 * fourth) * (2.0 * plane.transpose() * by_point))
}

/// Where the ray `(x, y, 1)` meets a sensor that is rotated by `Ry(tau_y) Rx(tau_x)`, from where the axis meets it.
///
/// That is the homography `[[cx, 0, 0], [-sx sy, cy, 0], [sy, -sx cy, cx cy]]`, of the sines and cosines of both angles.
fn tilted(&[tau_x, tau_y]: &[f64; 2], (plane, by_point): Projection) -> Projection {
    let ((sx, cx), (sy, cy)) = (tau_x.sin_cos(), tau_y.sin_cos());
    let homography = Matrix3::new(cx, 0.0, 0.0, -sx * sy, cy, 0.0, sy, -sx * cy, cx * cy);
    let (on_sensor, by_ray) = perspective(&(homography * plane.push(1.0)));
    (on_sensor, by_ray * homography.fixed_columns::<2>(0) * by_point)
}

fn equidistant(k: &[f64; 4], point: &Vector3<f64>) -> Projection {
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

/// `(x, y) / depth`. The sphere models differ only in what they take for the depth.
fn divide(point: &Vector3<f64>, depth: f64, depth_by_point: Vector3<f64>) -> Projection {
    let plane = point.xy() / depth;
    (plane, (Matrix2x3::identity() - plane * depth_by_point.transpose()) / depth)
}

/// `z + xi |point|`: the point's z once it is put on a sphere and seen from `xi` behind the centre. With its gradient.
fn shifted_z(xi: f64, point: &Vector3<f64>) -> (f64, Vector3<f64>) {
    let distance = point.norm();
    (point.z + xi * distance, Vector3::z() + point * (xi / distance))
}

/// The depth is `alpha |(x, y, s)| + (1 - alpha) s`, where `s` is the shifted z.
fn double_sphere(xi: f64, alpha: f64, point: &Vector3<f64>) -> Projection {
    let (shifted, shifted_by_point) = shifted_z(xi, point);
    let distance = point.xy().push(shifted).norm();
    let distance_by_point = (point.xy().push(0.0) + shifted * shifted_by_point) / distance;
    let depth = alpha * distance + (1.0 - alpha) * shifted;
    divide(point, depth, alpha * distance_by_point + (1.0 - alpha) * shifted_by_point)
}

/// The depth is `alpha sqrt(beta (x^2 + y^2) + z^2) + (1 - alpha) z`.
fn extended_unified(alpha: f64, beta: f64, point: &Vector3<f64>) -> Projection {
    let weighted = (point.xy() * beta).push(point.z);
    let distance = weighted.dot(point).sqrt();
    let depth = alpha * distance + (1.0 - alpha) * point.z;
    divide(point, depth, weighted * (alpha / distance) + Vector3::z() * (1.0 - alpha))
}

/// The radius is `atan2(2 tan(w / 2) r, z) / w`: an ideal fisheye, after x and y are stretched.
fn field_of_view(w: f64, point: &Vector3<f64>) -> Projection {
    let stretch = Vector2::repeat(2.0 * (w / 2.0).tan()).push(1.0);
    let (plane, by_stretched) = equidistant(&[0.0; 4], &point.component_mul(&stretch));
    (plane / w, by_stretched * Matrix3::from_diagonal(&stretch) / w)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::frame_set;
    use crate::sim::{LensKind, Simulator, standard_path, standard_rig};
    use crate::testing::{assert_jacobian, numeric_jacobian};
    use crate::{Backend, Lens, Odometry, Rig, Settings};

    fn wide_lenses() -> [Lens; 5] {
        [
            Distortion::DoubleSphere { xi: -0.22, alpha: 0.58 },
            Distortion::ExtendedUnified { alpha: 0.62, beta: 1.05 },
            Distortion::Omni { xi: 2.1, k: [-0.08, 0.4], p: [1e-3, -2e-3] },
            Distortion::Omni { xi: 0.9, k: [0.0; 2], p: [0.0; 2] },
            Distortion::FieldOfView { w: 0.93 },
        ]
        .map(|distortion| Lens::new([200.0, 201.0], [320.0, 240.0], distortion).unwrap())
    }

    /// Rays from the axis to 110 degrees off it.
    fn rays() -> impl Iterator<Item = Vector3<f64>> {
        (0..=22).map(|step| {
            let (angle, around) = (f64::to_radians(5.0 * step as f64), step as f64);
            Vector3::new(angle.sin() * around.cos(), angle.sin() * around.sin(), angle.cos())
        })
    }

    #[test]
    fn wide_lenses_give_back_their_rays_over_a_view_of_220_degrees() {
        for (lens, ray) in wide_lenses().iter().flat_map(|lens| rays().map(move |ray| (lens, ray))) {
            let back = lens.project(&ray).and_then(|pixel| lens.unproject(&pixel));
            assert!(back.is_some_and(|back| (back - ray).norm() < 1e-8), "{lens:?} at {ray}");
        }
    }

    #[test]
    fn the_jacobians_of_wide_lenses_match_differences() {
        for (lens, point) in wide_lenses().iter().flat_map(|lens| rays().map(move |ray| (lens, 2.0 * ray))) {
            let numeric = numeric_jacobian(|step| lens.project(&(point + step)).unwrap());
            assert_jacobian(&lens.project_with_jacobian(&point).unwrap().1, &numeric);
        }
    }

    #[test]
    fn each_wide_model_has_the_radius_of_its_formula() {
        // The point (3, 0, 4) is 5 from the centre.
        let cases = [
            (Distortion::DoubleSphere { xi: -0.2, alpha: 0.6 }, 3.0 / (0.6 * 18f64.sqrt() + 0.4 * 3.0)),
            (Distortion::ExtendedUnified { alpha: 0.6, beta: 2.0 }, 3.0 / (0.6 * 34f64.sqrt() + 0.4 * 4.0)),
            (Distortion::Omni { xi: 1.6, k: [0.8, 0.0], p: [0.0; 2] }, 0.25 * (1.0 + 0.8 / 16.0)),
            (Distortion::FieldOfView { w: 0.9 }, (2.0 * 0.75 * 0.45f64.tan()).atan() / 0.9),
        ];
        for (distortion, radius) in cases {
            assert!((distortion.apply(&Vector3::new(3.0, 0.0, 4.0)).0.x - radius).abs() < 1e-12, "{distortion:?}");
        }
    }

    #[test]
    fn a_rig_is_tracked_through_each_wide_lens_at_190_degrees() {
        const SIDE: usize = 400;
        for wide in wide_lenses() {
            let edge = Vector3::new(95f64.to_radians().sin(), 0.0, 95f64.to_radians().cos());
            let focal = SIDE as f64 / 2.0 / wide.distortion().apply(&edge).0.x;
            let lens = Lens::new([focal; 2], [SIDE as f64 / 2.0; 2], wide.distortion().clone()).unwrap();
            let mut cameras = standard_rig(1, [SIDE; 2], LensKind::Pinhole).unwrap().cameras().to_vec();
            cameras.iter_mut().for_each(|camera| camera.lens = lens.clone());
            let rig = Rig::from_consecutive_pairs(cameras).unwrap();
            let simulator = Simulator::new(&rig, 1);
            let mut odometry = Odometry::new(rig, &Settings { backend: Backend::Cpu, ..Settings::default() }).unwrap();
            for frame in 0..20 {
                let truth = standard_path(frame as f64 / 10.0);
                let shots = simulator.shots(frame * 100_000_000, &truth);
                let motion = odometry.step(&frame_set(&shots).unwrap()).unwrap().motion.unwrap();
                let error_m = truth.inv_mul(&motion.odom_from_base).translation.vector.norm();
                assert!(error_m < 0.02, "{lens:?} is {error_m} m off in frame {frame}");
            }
        }
    }

    #[test]
    fn focal_lengths_taken_for_coefficients_are_refused() {
        assert!(Distortion::DoubleSphere { xi: 186.0, alpha: 186.0 }.check().is_err());
        assert!(Distortion::ExtendedUnified { alpha: 287.0, beta: 288.0 }.check().is_err());
    }
}
