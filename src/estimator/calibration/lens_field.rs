//! What no lens model fits: a smooth shift of the pixels, as a sum of products of Legendre polynomials.

use nalgebra::Vector2;

use crate::Camera;

/// The highest degree of a term. Those of degree 0 and 1 are the centre, the focal lengths and a rotation.
pub const FIELD_DEGREE: usize = 5;
/// For each of x and y.
pub const FIELD_TERMS: usize = (FIELD_DEGREE + 1) * (FIELD_DEGREE + 2) / 2 - 3;

/// The terms at a pixel. Over the image each has a mean square of one, and no two are correlated.
#[inline(always)]
pub fn field_basis(camera: &Camera, pixel: &Vector2<f64>) -> [f64; FIELD_TERMS] {
    let across = legendre(2.0 * (pixel.x + 0.5) / camera.width as f64 - 1.0);
    let down = legendre(2.0 * (pixel.y + 0.5) / camera.height as f64 - 1.0);
    let (mut basis, mut term) = ([0.0; FIELD_TERMS], 0);
    for degree in 2..=FIELD_DEGREE {
        for in_y in 0..=degree {
            basis[term] = across[degree - in_y] * down[in_y];
            term += 1;
        }
    }
    basis
}

/// `√(2n + 1) Pₙ(x)`, by Bonnet's recursion.
#[inline(always)]
fn legendre(x: f64) -> [f64; FIELD_DEGREE + 1] {
    let mut values = [1.0; FIELD_DEGREE + 1];
    values[1] = x;
    for n in 1..FIELD_DEGREE {
        let order = n as f64;
        values[n + 1] = (2.0 * order + 1.0) / (order + 1.0) * x * values[n] - order / (order + 1.0) * values[n - 1];
    }
    for (n, value) in values.iter_mut().enumerate() {
        *value *= (2.0 * n as f64 + 1.0).sqrt();
    }
    values
}

#[cfg(test)]
mod tests {
    use nalgebra::{SMatrix, SVector};

    use super::*;
    use crate::sim::{LensKind, standard_rig};

    #[test]
    fn the_terms_are_orthonormal_over_the_image() {
        let rig = standard_rig(1, [320, 240], LensKind::Pinhole).unwrap();
        let mut gram = SMatrix::<f64, FIELD_TERMS, FIELD_TERMS>::zeros();
        for at in 0..320 * 240 {
            let basis = SVector::from(field_basis(&rig.cameras()[0], &Vector2::new(at % 320, at / 320).cast()));
            gram += basis * basis.transpose() / (320.0 * 240.0);
        }
        assert!((gram - SMatrix::<f64, FIELD_TERMS, FIELD_TERMS>::identity()).amax() < 0.01, "{gram:.3}");
    }
}
