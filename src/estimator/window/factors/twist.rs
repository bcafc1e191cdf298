//! A keyframe's twist is about what the tracker measured: `e = (ξ̇ - measured) / σ`.

use nalgebra::{SMatrix, Vector6};

use super::KeyframeTerm;
use crate::estimator::window::state::{KEYFRAME_SIZE, KeyframeState, TWIST};

#[derive(Debug, Clone, Copy)]
pub struct TwistFactor {
    pub measured: Vector6<f64>,
    /// In m/s and rad/s.
    pub sigma: f64,
}

impl TwistFactor {
    pub fn linearise(&self, state: &KeyframeState) -> KeyframeTerm<6, KEYFRAME_SIZE> {
        let mut jacobian = SMatrix::<f64, 6, KEYFRAME_SIZE>::zeros();
        jacobian.fixed_columns_mut::<6>(TWIST).fill_diagonal(1.0 / self.sigma);
        KeyframeTerm { error: (state.twist - self.measured) / self.sigma, jacobian }
    }
}
