//! Lenses and image sizes from the names and number lists of calibration files.

use anyhow::{Result, bail, ensure};

use crate::{Distortion, MAX_IMAGE_SIDE};

/// The distortion of a pinhole camera, by any of its usual names, with coefficients in OpenCV's order.
pub fn distortion(model: &str, coefficients: &[f64]) -> Result<Distortion> {
    let is_zero = coefficients.iter().all(|&coefficient| coefficient == 0.0);
    Ok(match (model, coefficients) {
        ("equidistant" | "equi", &[k1, k2, k3, k4]) => Distortion::Equidistant { k: [k1, k2, k3, k4] },
        ("none" | "radtan" | "radial-tangential", _) if is_zero => Distortion::None,
        ("radtan" | "radial-tangential", [_, _, _, _] | [_, _, _, _, _] | [_, _, _, _, _, _, _, _]) => {
            let term = |index| coefficients.get(index).copied().unwrap_or(0.0);
            Distortion::RadialTangential { k: [0, 1, 4, 5, 6, 7].map(term), p: [2, 3].map(term) }
        }
        _ => bail!("the distortion model {model:?} with {} coefficients is not supported", coefficients.len()),
    })
}

/// A width and a height.
pub fn size(sides: [f64; 2]) -> Result<[usize; 2]> {
    ensure!(
        sides.iter().all(|side| side.fract() == 0.0 && (1.0..=MAX_IMAGE_SIDE as f64).contains(side)),
        "the image size is {}x{}: each side must be a whole number from 1 to {MAX_IMAGE_SIDE}",
        sides[0],
        sides[1]
    );
    Ok(sides.map(|side| side as usize))
}
