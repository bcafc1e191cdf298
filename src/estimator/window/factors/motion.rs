//! Between two keyframes the acceleration is white noise: `docs/maths.md#pairs-that-take-turns`.
//!
//! It ties keyframes that have no landmark in common, as those of pairs that are not triggered together.
//!
//! ```text
//! e₁ = (log(T₁⁻¹ T₂) - Δt (ξ̇₁ + ξ̇₂) / 2) / √(q Δt³ / 12)          e₂ = (ξ̇₂ - ξ̇₁) / √(q Δt)
//! ```

use nalgebra::{SMatrix, SVector};

use super::KeyframeTerm;
use crate::estimator::window::state::{KEYFRAME_SIZE, KeyframeState, POSE, TWIST};
use crate::geometry::se3::{adjoint, log, log_by_step};

/// `q`: a carried rig changes its twist by about 0.3 m/s and 0.3 rad/s in a tenth of a second.
const ACCELERATION_DENSITY: f64 = 1.0;

pub type Term = KeyframeTerm<12, { 2 * KEYFRAME_SIZE }>;

pub fn linearise([first, second]: [&KeyframeState; 2], interval_s: f64) -> Term {
    let per_change = 1.0 / (ACCELERATION_DENSITY * interval_s).sqrt();
    let per_miss = per_change * 12f64.sqrt() / interval_s;
    let step = first.world_from_base.inv_mul(&second.world_from_base);
    let tangent = log(&step);

    let mut error = SVector::<f64, 12>::zeros();
    error.fixed_rows_mut::<6>(0).copy_from(&(per_miss * (tangent - interval_s * (first.twist + second.twist) / 2.0)));
    error.fixed_rows_mut::<6>(6).copy_from(&(per_change * (second.twist - first.twist)));

    let (mut jacobian, by_second) = (SMatrix::<f64, 12, _>::zeros(), per_miss * log_by_step(&tangent));
    jacobian.fixed_view_mut::<6, 6>(0, POSE).copy_from(&(-by_second * adjoint(&step.inverse())));
    jacobian.fixed_view_mut::<6, 6>(0, KEYFRAME_SIZE + POSE).copy_from(&by_second);
    for (twist, sign) in [(TWIST, -1.0), (KEYFRAME_SIZE + TWIST, 1.0)] {
        jacobian.fixed_view_mut::<6, 6>(0, twist).fill_diagonal(-per_miss * interval_s / 2.0);
        jacobian.fixed_view_mut::<6, 6>(6, twist).fill_diagonal(sign * per_change);
    }
    KeyframeTerm { error, jacobian }
}
