//! What the estimator believes now.

use nalgebra::Isometry3;

use super::extrinsics::Extrinsics;
use super::landmarks::Landmarks;
use super::noise::MatchNoise;
use super::stereo_correction::StereoCorrection;
use crate::frontend::work::MAX_PAIRS;
use crate::{Rig, Settings};

/// Landmarks per pair, by the number of pairs. More views need fewer each.
const BUDGETS: [usize; MAX_PAIRS] = [240, 160, 120, 100];

/// The cameras, the landmarks and the pose: all that lasts from frame to frame and that more than one stage needs.
pub struct Model {
    pub extrinsics: Extrinsics,
    /// One for each pair.
    pub stereo: Vec<StereoCorrection>,
    pub noise: MatchNoise,
    pub landmarks: Landmarks,
    /// The last measured pose.
    pub world_from_base: Isometry3<f64>,
    /// Of the current frame set, on a clock that only runs forward.
    pub time_ns: i64,
}

impl Model {
    /// `known` gives what an earlier estimator has learnt about a pair's mount.
    pub fn new(rig: &Rig, settings: &Settings, known: impl Fn(usize) -> Option<StereoCorrection>) -> Self {
        let extrinsics = Extrinsics::new(rig);
        let pairs = extrinsics.pairs();
        let budget = if settings.max_features == 0 { BUDGETS[pairs - 1] } else { settings.max_features };
        let correction = |pair| known(pair).unwrap_or_else(|| StereoCorrection::new(&extrinsics, pair));
        Self {
            stereo: (0..pairs).map(correction).collect(),
            extrinsics,
            noise: MatchNoise::default(),
            landmarks: Landmarks::new(pairs, budget),
            world_from_base: Isometry3::identity(),
            time_ns: 0,
        }
    }
}
