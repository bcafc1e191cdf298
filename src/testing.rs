//! Helpers that the unit tests share.

#[path = "../tests/cli/shared.rs"]
mod shared;

use nalgebra::{SMatrix, SVector};
pub use shared::shared;

/// Central differences of `function` around a zero perturbation.
pub fn numeric_jacobian<const M: usize, const N: usize>(
    function: impl Fn(SVector<f64, N>) -> SVector<f64, M>,
) -> SMatrix<f64, M, N> {
    const STEP: f64 = 1e-6;
    let along = |axis| SVector::from_fn(|row, _| if row == axis { STEP } else { 0.0 });
    SMatrix::from_fn(|row, column| (function(along(column)) - function(-along(column)))[row] / (2.0 * STEP))
}

/// Asserts that two Jacobians agree to 1e-6 of their size.
#[track_caller]
pub fn assert_jacobian<const M: usize, const N: usize>(analytic: &SMatrix<f64, M, N>, numeric: &SMatrix<f64, M, N>) {
    assert!((analytic - numeric).norm() <= 1e-6 * numeric.norm().max(1.0), "analytic {analytic} numeric {numeric}");
}

/// Property tests that try the same cases on every run, and write no files.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
