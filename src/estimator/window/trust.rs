//! How far each point's track is believed: `docs/maths.md#the-window`.
//!
//! A corner where one surface passes before another is no point of the world. It fits some of its observations by
//! chance, so a loss on each alone keeps them. Its errors as a whole give it away.

use super::graph::WindowPoint;
use crate::estimator::robust::quantile;

/// `ν`: a track is taken to be a good one, with the weight of this many observations.
const PRIOR_OBSERVATIONS: f64 = 3.0;
/// At least this share of the tracks follow a true point.
const GOOD_SHARE: f64 = 0.25;
/// A point's three unknowns use up this many of its observations.
const FITTED_OBSERVATIONS: f64 = 1.5;
/// With no more left than this, as after one keyframe, its errors say nothing.
const MIN_SPARE_OBSERVATIONS: f64 = 2.0;

/// The errors of one point's factors.
#[derive(Clone, Copy, Default)]
pub struct TrackErrors {
    chi2: f64,
    observations: f64,
}

impl TrackErrors {
    #[inline(always)]
    pub fn add(&mut self, chi2: f64) {
        self.chi2 += chi2;
        self.observations += 1.0;
    }

    fn spare_observations(&self) -> Option<f64> {
        Some(self.observations - FITTED_OBSERVATIONS).filter(|&spare| spare > MIN_SPARE_OBSERVATIONS)
    }
}

/// `τ = min(1, (ν + n) / (ν + Σ χ² / m))` for `n` spare observations, where `m` is a good track's `Σ χ² / n`.
pub fn update_trust(points: &mut [WindowPoint], tracks: &[TrackErrors]) {
    let mean_chi2 = |track: &TrackErrors| Some(track.chi2 / track.spare_observations()?);
    let good_chi2 = quantile(&mut Vec::from_iter(tracks.iter().filter_map(mean_chi2)), GOOD_SHARE);
    let Some(good_chi2) = good_chi2.filter(|&chi2| chi2 > 0.0) else { return };
    for (point, track) in points.iter_mut().zip(tracks) {
        if let Some(spare) = track.spare_observations() {
            point.trust = ((PRIOR_OBSERVATIONS + spare) / (PRIOR_OBSERVATIONS + track.chi2 / good_chi2)).min(1.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::{IsometryMatrix3, Matrix3, Vector3};

    use super::*;
    use crate::geometry::point::AnchoredPoint;

    #[test]
    fn a_track_loses_trust_by_its_errors_as_a_whole_once_it_has_enough_of_them() {
        let point = AnchoredPoint::along(&IsometryMatrix3::identity(), &Vector3::z());
        let new = |_| WindowPoint { point, covariance: Matrix3::zeros(), slot: None, factors: 0, trust: 1.0 };
        let mut points: Vec<_> = (0..6).map(new).collect();
        let tracks = [(8.5, 10.0), (8.5, 10.0), (1.0, 10.0), (112.0, 10.0), (22.0, 3.5 + 1.5), (500.0, 2.0)];
        update_trust(&mut points, &tracks.map(|(chi2, observations)| TrackErrors { chi2, observations }));
        assert_eq!(Vec::from_iter(points.iter().map(|point| point.trust)), [1.0, 1.0, 1.0, 0.1, 0.26, 1.0]);
    }
}
