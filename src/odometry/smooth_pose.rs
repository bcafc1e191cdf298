//! The published pose: a sum of steps, which never jumps, whatever happens to the landmarks behind it.
//!
//! See `docs/maths.md#the-published-pose`.

use nalgebra::{Isometry3, Matrix6, Vector6};
use tracing::debug;

use super::Motion;
use super::clock::{GAP_NS, Interval, MAX_INTERVAL_NS};
use crate::Settings;
use crate::geometry::se3::{adjoint, exp, log, retract, rotate_both};

/// How long a twist remains a better guess than a standstill, if poses are not predicted for longer.
const MEMORY_NS: i64 = 500_000_000;
/// One sigma of the acceleration that a predicted pose does not know, in m/s² and rad/s².
const ACCELERATION: f64 = 2.0;
/// The variance of a twist that is no measurement.
const UNKNOWN_VARIANCE: f64 = 1e6;
/// The variance of the axes that the ground constraint fixes.
const FIXED_VARIANCE: f64 = 1e-6;
/// robot_localization's floor.
const MIN_VARIANCE: f64 = 1e-9;
/// z, roll and pitch.
const OUT_OF_PLANE: [usize; 3] = [2, 3, 4];

pub struct SmoothPose {
    settings: Settings,
    /// `None` until the first pose.
    odom_from_base: Option<Isometry3<f64>>,
    /// In odom axes.
    pose_covariance: Matrix6<f64>,
    twist: Vector6<f64>,
    /// From the published pose to the best one: corrections that have yet to be absorbed.
    pending: Isometry3<f64>,
    /// Since the last measured step.
    unmeasured_ns: i64,
    since_anchor: SinceAnchor,
}

/// The coasting since the anchor, the frame from which the next step will be measured.
#[derive(Clone, Copy, Default)]
struct SinceAnchor {
    ns: i64,
    predicted: Isometry3<f64>,
}

fn seconds(ns: i64) -> f64 {
    ns as f64 * 1e-9
}

impl SmoothPose {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            odom_from_base: None,
            pose_covariance: Matrix6::zeros(),
            twist: Vector6::zeros(),
            pending: Isometry3::identity(),
            unmeasured_ns: 0,
            since_anchor: SinceAnchor::default(),
        }
    }

    pub fn has_started(&self) -> bool {
        self.odom_from_base.is_some()
    }

    /// As last published. A correction waits for the next step, so this holds until then.
    pub fn odom_from_base(&self) -> Isometry3<f64> {
        self.odom_from_base.unwrap_or_default()
    }

    pub fn twist(&self) -> &Vector6<f64> {
        &self.twist
    }

    /// Whether the last measured step is no older than a frame of a slow camera.
    pub fn was_measured_lately(&self) -> bool {
        self.unmeasured_ns < GAP_NS
    }

    /// The likely motion from the anchor frame to the one that is `interval` after the last.
    pub fn predict(&self, interval: Interval) -> Isometry3<f64> {
        exp(&(self.twist * seconds(self.since_anchor.ns + interval.ns)))
    }

    /// Says that the next step will be measured from the latest frame.
    pub fn anchor(&mut self) {
        self.since_anchor = SinceAnchor::default();
    }

    /// The first pose.
    pub fn start(&mut self) -> Motion {
        self.odom_from_base = Some(Isometry3::identity());
        self.motion(None)
    }

    /// Adds a motion that was measured from the anchor frame.
    pub fn add_step(&mut self, interval: Interval, motion: &Isometry3<f64>, covariance: &Matrix6<f64>) -> Motion {
        let SinceAnchor { ns: coasted_ns, predicted } = self.since_anchor;
        let span_s = seconds(coasted_ns + interval.ns);
        let twist = log(motion) / span_s;
        let step = exp(&(twist * seconds(interval.ns)));
        self.advance(&step, covariance);
        // What coasting got wrong is a correction like any other. After a loss, odom simply goes on.
        if coasted_ns > 0 && !self.is_lost() {
            self.pending *= (predicted * step).inv_mul(motion);
        }
        self.absorb(covariance);
        self.anchor();
        self.unmeasured_ns = 0;
        if !interval.is_known {
            return self.motion(None);
        }
        let change = twist - std::mem::replace(&mut self.twist, twist);
        // An odd interval may be a wrong stamp, and then all that the twist has changed by is error.
        let doubt = if interval.is_usual { Matrix6::zeros() } else { change * change.transpose() };
        // A mean over several frames lags the present.
        let lag = Matrix6::identity() * (ACCELERATION * seconds(coasted_ns) / 2.0).powi(2);
        self.motion(Some(covariance / (span_s * span_s) + lag + doubt))
    }

    /// Goes on without a measurement. `None` before the first pose, and once that has lasted too long.
    pub fn coast(&mut self, interval: Interval) -> Option<Motion> {
        self.odom_from_base?;
        let (was_measured, was_lost) = (self.unmeasured_ns == 0, self.is_lost());
        self.unmeasured_ns += interval.ns;
        if self.is_lost() && !was_lost {
            debug!("lost: no pose has been measured for {:.2} s", seconds(self.unmeasured_ns));
        } else if was_measured {
            debug!("coasting: the landmarks were not found, or agree on no pose");
        }
        self.since_anchor.ns += interval.ns;
        // The position's variance grows as (a t² / 2)², and as a random walk once the twist is forgotten.
        let unobserved_ns = if interval.is_known { interval.ns } else { MAX_INTERVAL_NS };
        let blind_s = seconds(self.unmeasured_ns.clamp(unobserved_ns, MAX_INTERVAL_NS));
        let covariance = Matrix6::identity() * ACCELERATION.powi(2) * blind_s.powi(3) * seconds(unobserved_ns);
        let step = if self.is_lost() { Isometry3::identity() } else { exp(&(self.twist * seconds(interval.ns))) };
        self.advance(&step, &covariance);
        self.since_anchor.predicted *= step;
        if self.is_lost() && self.unmeasured_ns > MEMORY_NS {
            self.twist = Vector6::zeros();
        }
        (!self.is_lost()).then(|| self.motion(None))
    }

    /// Notes that the best pose of the latest frame has moved by `correction`.
    pub fn correct(&mut self, correction: &Isometry3<f64>) {
        self.pending *= correction;
    }

    fn is_lost(&self) -> bool {
        seconds(self.unmeasured_ns) > self.settings.max_coast_s
    }

    /// Moves the pose by a step, and its covariance to `F P Fᵀ + R Σ Rᵀ`.
    fn advance(&mut self, step: &Isometry3<f64>, covariance: &Matrix6<f64>) {
        self.pending = exp(&(adjoint(&step.inverse()) * log(&self.pending)));
        let before = self.odom_from_base();
        let after = retract(&before, &self.constrained(log(step)));
        // An error in the heading so far swings the whole step.
        let swing = adjoint(&(before.translation.vector - after.translation.vector).into());
        let into_odom = rotate_both(&after.rotation);
        let grown = swing * self.pose_covariance * swing.transpose() + into_odom * covariance * into_odom.transpose();
        // On the way back the swings cancel, but a filter downstream expects drift only to grow.
        let shortfall = (self.pose_covariance.diagonal() - grown.diagonal()).map(|shrink| shrink.max(0.0));
        self.pose_covariance = grown + Matrix6::from_diagonal(&shortfall);
        self.odom_from_base = Some(after);
    }

    /// Takes in up to one sigma of the pending correction.
    fn absorb(&mut self, step_covariance: &Matrix6<f64>) {
        let pending = log(&self.pending);
        let Some(factor) = step_covariance.cholesky() else { return };
        let share = 1.0 / pending.dot(&factor.solve(&pending)).sqrt().max(1.0);
        self.odom_from_base = self.odom_from_base.map(|pose| retract(&pose, &self.constrained(share * pending)));
        self.pending = exp(&((1.0 - share) * pending));
    }

    fn constrained(&self, mut tangent: Vector6<f64>) -> Vector6<f64> {
        OUT_OF_PLANE.iter().filter(|_| self.settings.planar).for_each(|&axis| tangent[axis] = 0.0);
        tangent
    }

    fn motion(&self, twist_covariance: Option<Matrix6<f64>>) -> Motion {
        let twist_covariance = twist_covariance.unwrap_or(Matrix6::identity() * UNKNOWN_VARIANCE);
        Motion {
            odom_from_base: self.odom_from_base(),
            pose_covariance: self.published(&self.pose_covariance),
            twist: self.constrained(self.twist),
            twist_covariance: self.published(&twist_covariance),
        }
    }

    fn published(&self, covariance: &Matrix6<f64>) -> Matrix6<f64> {
        let mut covariance = covariance.symmetric_part();
        for axis in OUT_OF_PLANE.into_iter().filter(|_| self.settings.planar) {
            covariance.fill_row(axis, 0.0);
            covariance.fill_column(axis, 0.0);
            covariance[(axis, axis)] = FIXED_VARIANCE;
        }
        covariance *= self.settings.covariance_scale;
        covariance.set_diagonal(&covariance.diagonal().map(|variance| variance.max(MIN_VARIANCE)));
        covariance
    }
}
