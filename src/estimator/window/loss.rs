//! The robust loss of the projection factors, whose scale follows their errors: `docs/maths.md#the-window`.

use super::factors::projection::{Measured, ProjectionFactor};
use super::graph::Window;
use crate::estimator::robust::{CauchyLoss, MEDIAN_CHI2, cauchy_weight, median};

/// The errors of a track follow each other, as its patch changes slowly. So an observation says this share of what it
/// would alone.
const INDEPENDENT_SHARE: f64 = 0.3;
/// Errors of real matches have long tails, so the loss is this much narrower, in variance, than for normal ones.
const SHARPNESS: f64 = 0.5;
/// Errors are never taken to have less than this share of their stated variance.
const MIN_SCALE: f64 = 0.02;
/// A keyframe's errors are sampled about this often for their median.
const SAMPLES: usize = 128;

#[derive(Debug, Clone, Copy)]
pub struct Loss {
    /// The variance of the errors, over the stated one.
    scale: f64,
    per_scale: f64,
    /// Of an observation with no error.
    weight: f64,
}

impl Default for Loss {
    fn default() -> Self {
        Self::with_scale(1.0)
    }
}

impl Loss {
    /// Errors that are smaller than stated sharpen the loss, but earn no more trust.
    fn with_scale(scale: f64) -> Self {
        Self { scale, per_scale: 1.0 / scale, weight: INDEPENDENT_SHARE / scale.max(1.0) }
    }

    /// The loss under which the newest keyframe's errors look like noise. So a keyframe that is far off, as under a
    /// wrong calibration, is not taken for outliers. Points that only it has observed have no errors to tell by.
    pub fn fitted_to(window: &Window) -> Self {
        let newest = window.keyframes.len() - 1;
        let (images, factors) = (window.images(newest), &window.keyframes[newest].projections);
        let chi2 = |factor: &ProjectionFactor| {
            factor.measured.pixel()?;
            let point = Some(&window.points[factor.point]).filter(|point| point.factors > 2)?;
            Some(factor.error(&images[factor.camera], &point.point.scaled())?.norm_squared())
        };
        // An odd stride takes both images of a pair.
        let mut chi2s: Vec<f64> = factors.iter().step_by((factors.len() / SAMPLES) | 1).filter_map(chi2).collect();
        median(&mut chi2s)
            .map_or_else(Self::default, |median| Self::with_scale((SHARPNESS * median / MEDIAN_CHI2).max(MIN_SCALE)))
    }

    /// The loss of a factor. This one's scale is that of the pixels, and depths have their noise learnt elsewhere.
    #[inline(always)]
    pub fn of(self, factor: &ProjectionFactor) -> Self {
        if let Measured::Pixel(_) = factor.measured { self } else { Self::default() }
    }

    #[inline(always)]
    pub fn weight(&self, chi2: f64) -> f64 {
        self.weight * cauchy_weight(chi2 * self.per_scale)
    }

    /// How much less information the observations are given than this loss's scale would earn them.
    pub fn variance_share(&self) -> f64 {
        self.scale.min(1.0)
    }

    /// An empty sum of this loss.
    pub fn sum(self) -> LossSum {
        LossSum { of_pixels: PartSum::of(self), of_depths: PartSum::of(Self::default()) }
    }

    /// What one error of the usual size costs.
    pub fn unit(&self) -> f64 {
        self.weight * self.scale
    }
}

pub struct LossSum {
    of_pixels: PartSum,
    of_depths: PartSum,
}

/// Of the factors that share a loss.
struct PartSum {
    loss: Loss,
    whole: CauchyLoss,
    halved: CauchyLoss,
}

impl LossSum {
    /// Adds a factor's error, or one that could not be computed.
    #[inline(always)]
    pub fn add(&mut self, factor: &ProjectionFactor, chi2: Option<f64>) {
        let part = if let Measured::Pixel(_) = factor.measured { &mut self.of_pixels } else { &mut self.of_depths };
        let sum = if factor.is_halved { &mut part.halved } else { &mut part.whole };
        sum.add(chi2.map_or(CauchyLoss::MAX_CHI2, |chi2| chi2 * part.loss.per_scale));
    }

    pub fn total(&self) -> f64 {
        self.of_pixels.total() + self.of_depths.total()
    }
}

impl PartSum {
    fn of(loss: Loss) -> Self {
        Self { loss, whole: CauchyLoss::default(), halved: CauchyLoss::default() }
    }

    fn total(&self) -> f64 {
        self.loss.unit() * (self.whole.total() + self.halved.total() / 2.0)
    }
}
