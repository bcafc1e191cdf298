//! Lenses and image sizes from the names and number lists of calibration files.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::text::document::Fields;
use crate::{Distortion, Lens, MAX_IMAGE_SIDE};

/// The distortion of a pinhole camera, by any of its usual names, with the coefficients in OpenCV's order.
pub fn distortion(model: &str, coefficients: &[f64]) -> Result<Distortion> {
    let count = coefficients.len();
    let is_zero_from = |first| coefficients.iter().skip(first).all(|&coefficient| coefficient == 0.0);
    Ok(match (model, coefficients) {
        ("equidistant" | "equi" | "fisheye", &[k1, k2, k3, k4, ..]) if is_zero_from(4) => {
            Distortion::Equidistant { k: [k1, k2, k3, k4] }
        }
        ("fov", &[w]) => Distortion::FieldOfView { w },
        ("none" | "pinhole" | "", _) if is_zero_from(0) => Distortion::None,
        ("radtan" | "radial-tangential" | "plumb_bob" | "rational_polynomial" | "rational", _) => {
            if is_zero_from(0) {
                return Ok(Distortion::None);
            }
            ensure!(count >= 4, "{model} has {count} coefficients: it needs k1, k2, p1 and p2");
            ensure!(is_zero_from(8), "{model} has thin-prism or tilt coefficients: calibrate with at most 8");
            let term = |index| coefficients.get(index).copied().unwrap_or(0.0);
            Distortion::RadialTangential { k: [0, 1, 4, 5, 6, 7].map(term), p: [2, 3].map(term) }
        }
        _ => bail!(
            "the distortion model {model:?} with {count} coefficients is not supported: use radtan, plumb_bob, \
             rational_polynomial, equidistant (4), fov (1) or none"
        ),
    })
}

/// A lens as Kalibr and EuRoC give it: the projection's own parameters come before fx, fy, cx and cy.
pub fn kalibr_lens(projection: &str, intrinsics: &[f64], model: &str, coefficients: &[f64]) -> Result<Lens> {
    let count = intrinsics.len();
    let Some((own, &[fx, fy, cx, cy])) = intrinsics.split_last_chunk() else {
        bail!("`intrinsics` has {count} numbers: it needs fx, fy, cx and cy");
    };
    let distortion = match (projection, own, distortion(model, coefficients)?) {
        ("pinhole", [], distortion) => distortion,
        ("ds", &[xi, alpha], Distortion::None) => Distortion::DoubleSphere { xi, alpha },
        ("eucm", &[alpha, beta], Distortion::None) => Distortion::ExtendedUnified { alpha, beta },
        ("omni", &[xi], Distortion::None) => Distortion::Omni { xi, k: [0.0; 2], p: [0.0; 2] },
        ("omni", &[xi], Distortion::RadialTangential { k: [k1, k2, 0.0, 0.0, 0.0, 0.0], p }) => {
            Distortion::Omni { xi, k: [k1, k2], p }
        }
        _ => bail!(
            "the camera model {projection:?} with {count} intrinsics and {model} distortion is not supported: use pinhole (4), \
             omni (5), ds (6) or eucm (6)"
        ),
    };
    Ok(Lens::new([fx, fy], [cx, cy], distortion)?)
}

/// The lens of the 3x3 camera matrix under `key`.
pub fn matrix_lens(tree: &Value, key: &str, distortion: Distortion) -> Result<Lens> {
    let [fx, _, cx, _, fy, cy, x, y, _] = tree.array(key)?;
    ensure!(x == 0.0 && y == 0.0, "the last row of `{key}` is not 0, 0, 1: is it transposed?");
    Ok(Lens::new([fx, fy], [cx, cy], distortion)?)
}

/// A width and a height.
pub fn size([width, height]: [f64; 2]) -> Result<[usize; 2]> {
    ensure!(
        [width, height].iter().all(|side| side.fract() == 0.0 && (1.0..=MAX_IMAGE_SIDE as f64).contains(side)),
        "the image size is {width}x{height}: each side must be a whole number from 1 to {MAX_IMAGE_SIDE}"
    );
    Ok([width as usize, height as usize])
}
