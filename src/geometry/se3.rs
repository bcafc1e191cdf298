//! Rigid motions and their tangent vectors, which hold translation first, then rotation: `docs/maths.md#conventions`.

use nalgebra::{Isometry3, Matrix3, Matrix6, UnitQuaternion, Vector3, Vector6};

use super::product::times;

/// Below this angle the closed form of `V` loses its digits, and its limit is as good.
const SMALL_ANGLE_RAD: f64 = 1e-4;

/// The motion made by holding `twist` for one unit of time.
pub fn exp(twist: &Vector6<f64>) -> Isometry3<f64> {
    let rotation = twist.fixed_rows::<3>(3).into_owned();
    Isometry3::from_parts((arc(&rotation) * twist.xyz()).into(), UnitQuaternion::from_scaled_axis(rotation))
}

/// The inverse of [`exp`].
pub fn log(motion: &Isometry3<f64>) -> Vector6<f64> {
    let rotation = motion.rotation.scaled_axis();
    // The matrix is singular only at a whole turn, and a scaled axis stays within half a turn.
    let velocity = arc(&rotation).try_inverse().unwrap_or_else(Matrix3::identity) * motion.translation.vector;
    Vector6::new(velocity.x, velocity.y, velocity.z, rotation.x, rotation.y, rotation.z)
}

/// `pose · exp(step)`, kept a unit rotation however often it is applied.
pub fn retract(pose: &Isometry3<f64>, step: &Vector6<f64>) -> Isometry3<f64> {
    let mut moved = pose * exp(step);
    moved.rotation.renormalize();
    moved
}

/// Takes a tangent vector in frame b to frame a.
pub fn adjoint(a_from_b: &Isometry3<f64>) -> Matrix6<f64> {
    let mut adjoint = rotate_both(&a_from_b.rotation);
    let lever = a_from_b.translation.vector.cross_matrix() * adjoint.fixed_view::<3, 3>(0, 0);
    adjoint.fixed_view_mut::<3, 3>(0, 3).copy_from(&lever);
    adjoint
}

/// Takes the covariance of a tangent vector in frame b to frame a.
pub fn carry(a_from_b: &Isometry3<f64>, covariance: &Matrix6<f64>) -> Matrix6<f64> {
    let adjoint = adjoint(a_from_b);
    times(&times(&adjoint, covariance), &adjoint.transpose())
}

/// The derivative of `log(exp(tangent) · exp(step))` by the step: `I + ad / 2 + ad² / 12`, to the third order.
pub fn log_by_step(tangent: &Vector6<f64>) -> Matrix6<f64> {
    let (mut bracket, rotation) = (Matrix6::zeros(), tangent.fixed_rows::<3>(3).cross_matrix());
    bracket.fixed_view_mut::<3, 3>(0, 0).copy_from(&rotation);
    bracket.fixed_view_mut::<3, 3>(3, 3).copy_from(&rotation);
    bracket.fixed_view_mut::<3, 3>(0, 3).copy_from(&tangent.xyz().cross_matrix());
    Matrix6::identity() + bracket / 2.0 + bracket * bracket / 12.0
}

/// Rotates both halves of a tangent vector.
pub fn rotate_both(rotation: &UnitQuaternion<f64>) -> Matrix6<f64> {
    let (mut both, matrix) = (Matrix6::zeros(), rotation.to_rotation_matrix().into_inner());
    both.fixed_view_mut::<3, 3>(0, 0).copy_from(&matrix);
    both.fixed_view_mut::<3, 3>(3, 3).copy_from(&matrix);
    both
}

/// `V = I + (1 - cos θ) / θ² [ω]× + (θ - sin θ) / θ³ [ω]×²` takes a velocity to the chord of the arc that it travels.
/// Its transpose takes a change of the rotation vector to the rotation that this adds on the right.
pub fn arc(rotation: &Vector3<f64>) -> Matrix3<f64> {
    let (angle, cross) = (rotation.norm(), rotation.cross_matrix());
    let (first, second) = if angle < SMALL_ANGLE_RAD {
        (0.5, 1.0 / 6.0)
    } else {
        ((1.0 - angle.cos()) / angle.powi(2), (angle - angle.sin()) / angle.powi(3))
    };
    Matrix3::identity() + first * cross + second * cross * cross
}

#[cfg(test)]
mod tests {
    use std::f64::consts::FRAC_PI_2;

    use super::*;
    use crate::testing::{assert_jacobian, numeric_jacobian};

    #[test]
    fn a_quarter_circle_ends_where_it_should_and_comes_back_as_its_twist() {
        let twist = Vector6::new(FRAC_PI_2, 0.0, 0.0, 0.0, 0.0, FRAC_PI_2);
        assert!((exp(&twist).translation.vector - Vector3::new(1.0, 1.0, 0.0)).norm() < 1e-12);
        for scale in [0.0, 1e-7, 1.0] {
            assert!((log(&exp(&(scale * twist))) - scale * twist).norm() < 1e-12);
        }
    }

    #[test]
    fn the_adjoint_matches_differences() {
        let pose = exp(&Vector6::new(1.0, -2.0, 0.5, 0.3, -0.8, 0.4));
        assert_jacobian(&adjoint(&pose), &numeric_jacobian(|step| log(&(pose * exp(&step) * pose.inverse()))));
    }
}
