//! `frames.csv`, and the little that is kept of each frame set.

use nalgebra::Point3;

use crate::{Estimate, Motion, Rig, State};

const FIRST_COLUMNS: &str = "stamp_ns,state,cameras,inliers,residual_px,latency_ms,vx,vy,vz,wx,wy,wz,\
                             sigma_vx,sigma_vy,sigma_vz,sigma_wx,sigma_wy,sigma_wz,\
                             sigma_x,sigma_y,sigma_z,sigma_rx,sigma_ry,sigma_rz";
/// The twist, its deviations and those of the pose.
const MOTION_COLUMNS: usize = 18;

/// The columns of `frames.csv` for the rig that a recording starts with.
pub struct Table<'a>(pub &'a Rig);

impl Table<'_> {
    pub fn header(&self) -> String {
        (0..self.0.pairs().len()).fold(FIRST_COLUMNS.into(), |header, pair| format!("{header},inliers_{pair}"))
    }

    /// `rig` is the estimate's, and may have lost a pair since the start. Without a pose the motion's cells are empty.
    pub fn row(&self, estimate: &Estimate, rig: &Rig, latency_ms: f64) -> String {
        let Estimate { stamp_ns, cameras, inliers, residual_px, .. } = estimate;
        let cells = |Motion { twist, twist_covariance, pose_covariance, .. }: &Motion| {
            let sigmas = [twist_covariance, pose_covariance].map(|covariance| covariance.diagonal().map(f64::sqrt));
            twist.iter().chain(sigmas.iter().flatten()).map(|value| format!(",{value:.6}")).collect()
        };
        let motion = estimate.motion.as_ref().map_or(",".repeat(MOTION_COLUMNS), cells);
        let inliers_of =
            |name| left_names(rig).zip(&estimate.pairs).find(|(left, _)| *left == name).map(|(_, it)| it.inliers);
        let pairs: String = left_names(self.0).map(|name| format!(",{}", inliers_of(name).unwrap_or(0))).collect();
        let state = estimate.state.name();
        format!("{stamp_ns},{state},{cameras},{inliers},{residual_px:.4},{latency_ms:.3}{motion}{pairs}")
    }
}

fn left_names(rig: &Rig) -> impl Iterator<Item = &str> {
    rig.pairs().iter().map(|pair| rig.cameras()[pair.left].name.as_str())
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
