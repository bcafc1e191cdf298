//! `frames.csv`, and the little that is kept of each frame set.

use nalgebra::Point3;

use crate::{Estimate, State};

pub const HEADER: &str = "stamp_ns,state,cameras,inliers,residual_px,latency_ms,vx,vy,vz,wx,wy,wz,\
                          sigma_vx,sigma_vy,sigma_vz,sigma_wx,sigma_wy,sigma_wz";

/// One row of `frames.csv`. The twist's cells are empty where there is no pose.
pub fn row(estimate: &Estimate, latency_ms: f64) -> String {
    let Estimate { stamp_ns, cameras, inliers, residual_px, .. } = estimate;
    let twist = estimate.motion.as_ref().map_or(",".repeat(12), |motion| {
        let sigmas = motion.twist_covariance.diagonal().map(f64::sqrt);
        motion.twist.iter().chain(&sigmas).map(|value| format!(",{value:.6}")).collect()
    });
    format!("{stamp_ns},{},{cameras},{inliers},{residual_px:.4},{latency_ms:.3}{twist}", estimate.state.name())
}

/// What the scores and plots need of one frame set.
#[derive(Debug, Clone)]
pub struct Sample {
    pub stamp_ns: i64,
    pub state: State,
    pub position: Option<Point3<f64>>,
    pub speed_m_s: f64,
    pub inliers: usize,
    pub residual_px: f64,
    pub latency_ms: f64,
}

impl Sample {
    pub fn new(estimate: &Estimate, latency_ms: f64) -> Self {
        let Estimate { stamp_ns, state, inliers, residual_px, .. } = *estimate;
        let position = estimate.motion.as_ref().map(|motion| motion.odom_from_base.translation.vector.into());
        let speed_m_s = estimate.motion.as_ref().map_or(0.0, |motion| motion.twist.xyz().norm());
        Self { stamp_ns, state, position, speed_m_s, inliers, residual_px, latency_ms }
    }
}
