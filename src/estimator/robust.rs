//! The robust loss, and medians.

/// The median of the squared length of two unit normals, 2 ln 2.
pub const MEDIAN_CHI2: f64 = 1.386;
/// An error of this many variances, two sigmas, has half its weight.
const HALF_WEIGHT_CHI2: f64 = 4.0;

/// The weight of an error of `chi2` variances under a Cauchy loss: `1 / (1 + χ² / 4)`.
#[inline(always)]
pub fn cauchy_weight(chi2: f64) -> f64 {
    1.0 / (1.0 + chi2 * (1.0 / HALF_WEIGHT_CHI2))
}

/// The median of a few values spread over the list, which is enough to set a scale.
pub fn rough_median(values: &[f64]) -> Option<f64> {
    const SAMPLES: usize = 64;
    let mut samples = [0.0; SAMPLES];
    let count = values.len().min(SAMPLES);
    samples[..count].iter_mut().enumerate().for_each(|(index, sample)| *sample = values[index * values.len() / count]);
    median(&mut samples[..count])
}

pub fn median(values: &mut [f64]) -> Option<f64> {
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1)
}
