//! What no lens model fits: a smooth shift of the pixels, as a sum of products of Legendre polynomials.

use nalgebra::Vector2;

use crate::Camera;

/// The highest degree of a term. Those of degree 0 and 1 are the centre, the focal lengths and a rotation.
pub const FIELD_DEGREE: usize = 5;
/// For each of x and y.
pub const FIELD_TERMS: usize = (FIELD_DEGREE + 1) * (FIELD_DEGREE + 2) / 2 - 3;

/// The terms at a pixel, by rising degree. Over the image each has a mean square of one, and no two are correlated.
///
/// They are spelt out, as the compiler keeps a loop over them, which costs more than a projection.
#[inline(always)]
#[rustfmt::skip]
pub fn field_basis(camera: &Camera, pixel: &Vector2<f64>) -> [f64; FIELD_TERMS] {
    let [x1, x2, x3, x4, x5] = legendre((pixel.x + 0.5) * (2.0 / camera.width as f64) - 1.0);
    let [y1, y2, y3, y4, y5] = legendre((pixel.y + 0.5) * (2.0 / camera.height as f64) - 1.0);
    [
        x2, x1 * y1, y2,
        x3, x2 * y1, x1 * y2, y3,
        x4, x3 * y1, x2 * y2, x1 * y3, y4,
        x5, x4 * y1, x3 * y2, x2 * y3, x1 * y4, y5,
    ]
}

/// `√(2n + 1) Pₙ(x)`, from `n = 1` on.
#[inline(always)]
fn legendre(x: f64) -> [f64; FIELD_DEGREE] {
    let square = x * x;
    [
        3f64.sqrt() * x,
        5f64.sqrt() / 2.0 * (3.0 * square - 1.0),
        7f64.sqrt() / 2.0 * x * (5.0 * square - 3.0),
        9f64.sqrt() / 8.0 * ((35.0 * square - 30.0) * square + 3.0),
        11f64.sqrt() / 8.0 * x * ((63.0 * square - 70.0) * square + 15.0),
    ]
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
