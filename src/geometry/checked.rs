//! Rotations and poses from numbers that a user wrote, and that may be none.

use anyhow::{Result, ensure};
use nalgebra::{Isometry3, Matrix3, Matrix3x4, Quaternion, Rotation3, UnitQuaternion, Vector3};

/// A longer translation is in another unit.
const MAX_TRANSLATION_M: f64 = 1e9;
/// Both allow for numbers that were rounded to three decimals.
const MAX_ORTHOGONALITY_ERROR: f64 = 0.01;
const MAX_QUATERNION_LENGTH_ERROR: f64 = 0.02;

/// The transform `[R t]` from its twelve numbers, row by row.
pub fn rigid_from_rows(rows: &[f64]) -> Result<Isometry3<f64>> {
    let matrix = Matrix3x4::from_row_slice(rows);
    let rotation = rotation_from_matrix(matrix.fixed_columns::<3>(0).into())?;
    ensure!(matrix.column(3).norm() < MAX_TRANSLATION_M, "its translation is not in metres");
    Ok(Isometry3::from_parts(matrix.column(3).into_owned().into(), rotation))
}

/// The rotation that a rounded matrix stands for.
pub fn rotation_from_matrix(matrix: Matrix3<f64>) -> Result<UnitQuaternion<f64>> {
    let error = (matrix * matrix.transpose() - Matrix3::identity()).norm();
    ensure!(
        error < MAX_ORTHOGONALITY_ERROR && matrix.determinant() > 0.0,
        "its 3x3 part is not a rotation: check the order of its numbers"
    );
    Ok(UnitQuaternion::new_normalize(*UnitQuaternion::from_rotation_matrix(&Rotation3::from_matrix_unchecked(matrix))))
}

/// A pose from a position and a quaternion whose scalar comes last.
pub fn pose(position: [f64; 3], [x, y, z, w]: [f64; 4]) -> Result<Isometry3<f64>> {
    let quaternion = Quaternion::new(w, x, y, z);
    let length = quaternion.norm();
    ensure!(
        (length - 1.0).abs() < MAX_QUATERNION_LENGTH_ERROR,
        "its quaternion has length {length:.3}, not 1: check the order of the numbers"
    );
    ensure!(
        position.iter().all(|metres| metres.abs() < MAX_TRANSLATION_M),
        "its position {position:?} is not in metres"
    );
    Ok(Isometry3::from_parts(Vector3::from(position).into(), UnitQuaternion::new_normalize(quaternion)))
}
