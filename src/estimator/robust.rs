//! The robust loss, and medians.

/// The median of the squared length of two unit normals, 2 ln 2.
pub const MEDIAN_CHI2: f64 = 1.386;
/// A loss widens once the median error has more variances than this, twice what noise alone gives.
pub const WIDENING_CHI2: f64 = 2.0 * MEDIAN_CHI2;
/// An error of this many variances, two sigmas, has half its weight.
const HALF_WEIGHT_CHI2: f64 = 4.0;

/// The weight of an error of `chi2` variances under a Cauchy loss: `1 / (1 + χ² / 4)`.
#[inline(always)]
pub fn cauchy_weight(chi2: f64) -> f64 {
    1.0 / (1.0 + chi2 * (1.0 / HALF_WEIGHT_CHI2))
}

/// The loss that has this weight, `4 ln(1 + χ² / 4)`, summed over errors.
pub struct CauchyLoss {
    sum: f64,
    /// Of the arguments whose logarithm has yet to be taken, as one for each error would cost more than its projection.
    product: f64,
}

impl Default for CauchyLoss {
    fn default() -> Self {
        Self { sum: 0.0, product: 1.0 }
    }
}

impl CauchyLoss {
    /// Larger errors all cost the same, as does a point that cannot be projected.
    pub const MAX_CHI2: f64 = 1e8;
    const MAX_PRODUCT: f64 = 1e200;

    #[inline(always)]
    pub fn add(&mut self, chi2: f64) {
        self.product *= 1.0 + chi2.min(Self::MAX_CHI2) * (1.0 / HALF_WEIGHT_CHI2);
        if self.product > Self::MAX_PRODUCT {
            self.sum += std::mem::replace(&mut self.product, 1.0).ln();
        }
    }

    pub fn total(&self) -> f64 {
        HALF_WEIGHT_CHI2 * (self.sum + self.product.ln())
    }
}

/// The median of a few of `length` values, each of which is given by its place. That is enough to set a scale.
pub fn rough_median(length: usize, value: impl Fn(usize) -> f64) -> Option<f64> {
    const SAMPLES: usize = 64;
    let (mut samples, count) = ([0.0; SAMPLES], length.min(SAMPLES));
    for (index, sample) in samples[..count].iter_mut().enumerate() {
        *sample = value(index * length.max(SAMPLES) / SAMPLES);
    }
    median(&mut samples[..count])
}

pub fn median(values: &mut [f64]) -> Option<f64> {
    quantile(values, 0.5)
}

/// The value that has this share, under one, of all below it.
pub fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    (!values.is_empty())
        .then(|| *values.select_nth_unstable_by((share * values.len() as f64) as usize, f64::total_cmp).1)
}
