//! The product of small matrices.

use nalgebra::{ArrayStorage, SMatrix};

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
