//! The published pose: a sum of steps, which does not jump, whatever happens to the landmarks behind it.
//!
//! See `docs/maths.md#the-published-pose`.

use nalgebra::{Isometry3, Matrix6, UnitQuaternion, Vector3, Vector6};
use tracing::debug;

use super::Motion;
use super::clock::{GAP_NS, Interval, MAX_INTERVAL_NS};
use super::keyframe::SinceKeyframe;
use super::pose_covariance::{PoseCovariance, unobservable_in_twist};
use crate::Settings;
use crate::estimator::Step;
use crate::geometry::se3::{adjoint, exp, log, retract};
use crate::imu::InertialStep;

/// How long a twist remains a better guess than a standstill, if poses are not predicted for longer.
const MEMORY_NS: i64 = 500_000_000;
/// One sigma of the acceleration that a predicted pose does not know, in m/s² and rad/s².
const ACCELERATION: f64 = 2.0;
/// How long that acceleration may last.
const SPEEDING_UP_S: f64 = 1.0;
/// A longer gap in the stamps is a step of the clock, or else the pose is of no use anyway.
const MAX_SKIPPED_S: f64 = 60.0;
/// The variance of a twist that is no measurement.
const UNKNOWN_VARIANCE: f64 = 1e6;
/// The variance of the axes that the ground constraint fixes.
const FIXED_VARIANCE: f64 = 1e-6;
/// robot_localization's floor.
const MIN_VARIANCE: f64 = 1e-9;
/// One sigma of the roll and pitch of an odom that starts at gravity: what an accelerometer's bias may hide.
const FIRST_TILT_RAD: f64 = 0.01;
/// z, roll and pitch.
const OUT_OF_PLANE: [usize; 3] = [2, 3, 4];

#[derive(Clone)]
pub struct SmoothPose {
    settings: Settings,
    /// `None` until the first pose.
    odom_from_base: Option<Isometry3<f64>>,
    pose_covariance: PoseCovariance,
    twist: Vector6<f64>,
    /// `None` unless the last twist was measured.
    twist_covariance: Option<Matrix6<f64>>,
    /// From the published pose to the best one: corrections that have yet to be absorbed.
    pending: Isometry3<f64>,
    /// Since the last measured step.
    unmeasured_ns: i64,
    /// The part of that time for which the IMU has carried the pose.
    carried_ns: i64,
    /// The speed then, in m/s, and the time since for which the pose has not been moved on.
    last_speed: f64,
    skipped_s: f64,
    since_anchor: SinceAnchor,
    pub since_keyframe: SinceKeyframe,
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
            pose_covariance: PoseCovariance::default(),
            twist_covariance: None,
            last_speed: 0.0,
            skipped_s: 0.0,
            twist: Vector6::zeros(),
            pending: Isometry3::identity(),
            unmeasured_ns: 0,
            carried_ns: 0,
            since_anchor: SinceAnchor::default(),
            since_keyframe: SinceKeyframe::default(),
        }
    }

    pub fn has_started(&self) -> bool {
        self.odom_from_base.is_some()
    }

    /// As last published. A correction waits for the next step, so this holds until then.
    pub fn odom_from_base(&self) -> Isometry3<f64> {
        self.odom_from_base.unwrap_or_default()
    }

    /// The part of the pose's covariance that coasting has added.
    #[cfg(test)]
    pub fn unmeasured_covariance(&self) -> Matrix6<f64> {
        self.pose_covariance.rest
    }

    pub fn twist(&self) -> &Vector6<f64> {
        &self.twist
    }

    /// Whether the last pose was measured or bridged, and the anchor is no older than a frame of a slow camera.
    pub fn may_bridge(&self, interval: Interval) -> bool {
        self.unmeasured_ns == 0 && interval.is_known && self.since_anchor.ns + interval.ns < GAP_NS
    }

    /// Whether no step has been measured or missed yet.
    pub fn is_at_start(&self) -> bool {
        self.unmeasured_ns == 0 && !self.has_measured_twist()
    }

    pub fn has_measured_twist(&self) -> bool {
        self.twist_covariance.is_some()
    }

    /// The likely motion from the anchor frame to the latest.
    pub fn since_anchor(&self) -> &Isometry3<f64> {
        &self.since_anchor.predicted
    }

    /// The likely motion from the anchor frame to the one that is `interval` after the last.
    pub fn predict(&self, interval: Interval) -> Isometry3<f64> {
        exp(&(self.twist * seconds(self.since_anchor.ns + interval.ns)))
    }

    /// Says that the next step will be measured from the latest frame.
    pub fn anchor(&mut self) {
        self.since_anchor = SinceAnchor::default();
    }

    /// Says so too, and that the landmarks are new.
    pub fn start_landmarks(&mut self) {
        self.anchor();
        self.pose_covariance.start_landmarks();
    }

    /// The published pose with the corrections that it has yet to absorb.
    pub fn best(&self) -> Isometry3<f64> {
        self.odom_from_base() * self.pending
    }

    /// The first pose.
    pub fn start(&mut self) -> Motion {
        self.odom_from_base = Some(Isometry3::identity());
        self.motion(None)
    }

    /// Makes the latest pose the first: at the origin, and with `up` along z if that is given.
    pub fn start_again(&mut self, up: Option<&Vector3<f64>>, latest: Motion) -> Motion {
        let rotation = up.map_or_else(UnitQuaternion::identity, |up| {
            UnitQuaternion::from_euler_angles(up.y.atan2(up.z), (-up.x).atan2(up.yz().norm()), 0.0)
        });
        (self.odom_from_base, self.pending) = (Some(nalgebra::convert(rotation)), Isometry3::identity());
        let mut variances = Vector6::repeat(FIXED_VARIANCE);
        variances.fixed_rows_mut::<2>(3).add_scalar_mut(up.map_or(0.0, |_| FIRST_TILT_RAD.powi(2)));
        self.pose_covariance = PoseCovariance::starting_with(&variances);
        Motion { twist_covariance: latest.twist_covariance, ..self.motion(None) }
    }

    /// Notes that the best pose has this direction, in base axes, along odom's z. A lost pose takes it at once, as the
    /// rig may have tilted far since the last one was published.
    pub fn level(&mut self, up: &Vector3<f64>, sigma_rad: f64) {
        let levelling = |odom_from_base: Isometry3<f64>| {
            UnitQuaternion::rotation_between(up, &(odom_from_base.rotation.inverse() * Vector3::z()))
                .unwrap_or_default()
        };
        let variance = FIRST_TILT_RAD.powi(2) + sigma_rad.powi(2);
        if self.is_lost() {
            self.odom_from_base = self.odom_from_base.map(|pose| pose * levelling(pose));
            self.pose_covariance.level(variance);
        }
        self.pose_covariance.max_tilt_variance = Some(variance);
        self.pending *= levelling(self.odom_from_base() * self.pending);
    }

    /// Notes that gravity does not hold the roll and the pitch.
    pub fn let_tilt_drift(&mut self) {
        self.pose_covariance.max_tilt_variance = None;
    }

    /// Adds a motion that was measured from the anchor frame.
    pub fn add_step(&mut self, interval: Interval, measured: &Step) -> Motion {
        let (Step { motion, twist, duration_s, .. }, interval_s) = (measured, seconds(interval.ns));
        let predicted = self.since_anchor.predicted;
        // The frames that were bridged before the first twist only stood in for this step.
        let step = if self.is_at_start() { predicted.inv_mul(motion) } else { exp(&(twist * interval_s)) };
        self.advance(&step, &measured.ambiguity);
        self.since_keyframe.covariance += measured.covariance;
        self.pose_covariance.set_drift(&self.odom_from_base(), &measured.drift_covariance);
        // What coasting got wrong is a correction like any other. After a loss, odom simply goes on.
        if !self.is_lost() {
            self.pending *= (predicted * step).inv_mul(motion);
        }
        // A mean over several frames lags the present.
        let lag = Matrix6::identity() * (ACCELERATION * (duration_s - interval_s) / 2.0).powi(2);
        let covariance = measured.covariance + measured.ambiguity;
        self.absorb(&(covariance + lag * interval_s.powi(2)));
        self.anchor();
        (self.unmeasured_ns, self.carried_ns, self.skipped_s) = (0, 0, 0.0);
        if !interval.is_known {
            return self.motion(None);
        }
        let change = twist - std::mem::replace(&mut self.twist, *twist);
        // An odd interval may be a wrong stamp, and then all that the twist has changed by is error.
        let doubt = if interval.is_usual { Matrix6::zeros() } else { change * change.transpose() };
        self.twist_covariance = Some(covariance / duration_s.powi(2) + lag + doubt);
        self.last_speed = twist.xyz().norm();
        self.motion(self.twist_covariance)
    }

    /// Says that the step through a gap rests on so few landmarks that the rig may as well have kept its speed.
    pub fn doubt_gap(&mut self, interval: Interval, measured: &Step) {
        let kept_m = self.last_speed * seconds(interval.stamped_ns).min(MAX_SKIPPED_S);
        let variance = (kept_m - measured.motion.translation.vector.norm()).powi(2);
        let covariance = Matrix6::from_partial_diagonal(&[variance; 3]);
        self.pose_covariance.advance(&self.odom_from_base(), &self.odom_from_base(), &covariance);
        self.since_keyframe.covariance += covariance;
    }

    /// Goes on through a frame set whose pairs measure nothing, between those of pairs that do.
    pub fn bridge(&mut self, interval: Interval, inertial: Option<&InertialStep>) -> Motion {
        let step = inertial.map_or_else(|| exp(&(self.twist * seconds(interval.ns))), |inertial| inertial.motion);
        self.advance(&step, &Matrix6::zeros());
        self.since_anchor.ns += interval.ns;
        self.since_anchor.predicted *= step;
        let lag = Matrix6::identity() * (ACCELERATION * seconds(self.since_anchor.ns)).powi(2);
        self.motion(self.twist_covariance.map(|covariance| covariance + lag))
    }

    /// Goes on without a measurement. `None` before the first pose, and once that has lasted too long.
    pub fn coast(&mut self, interval: Interval, inertial: Option<&InertialStep>) -> Option<Motion> {
        self.odom_from_base?;
        self.twist_covariance = None;
        match inertial.filter(|inertial| self.may_carry(inertial, self.settings.max_imu_alone_s())) {
            Some(inertial) => Some(self.coast_by_imu(interval, inertial)),
            None => self.coast_by_twist(interval),
        }
    }

    fn may_carry(&self, inertial: &InertialStep, max_s: f64) -> bool {
        !self.is_lost() && seconds(self.unmeasured_ns) + inertial.duration_s <= max_s
    }

    /// Where there must be no coasting, the IMU still fills the time until the next frame set is overdue.
    pub fn max_look_ahead_s(&self) -> f64 {
        self.settings.max_imu_alone_s().max(self.settings.max_inertial_coast_s.min(seconds(GAP_NS)))
    }

    fn coast_by_imu(&mut self, interval: Interval, inertial: &InertialStep) -> Motion {
        let InertialStep { motion, duration_s, covariance, drift_covariance } = inertial;
        self.unmeasured_ns += interval.stamped_ns;
        self.carried_ns = self.unmeasured_ns;
        self.since_anchor.ns += interval.ns;
        self.since_anchor.predicted *= motion;
        self.advance(motion, drift_covariance);
        self.twist = inertial.twist();
        self.last_speed = self.twist.xyz().norm();
        self.motion(Some(covariance / duration_s.powi(2)))
    }

    /// The latest pose after a step of the IMU's, with the twist at its end. `None` once it has been alone for too long.
    pub fn look_ahead(&self, step: &InertialStep, twist: &Vector6<f64>, covariance: &Matrix6<f64>) -> Option<Motion> {
        let mut later =
            Some(self).filter(|_| self.has_started() && self.may_carry(step, self.max_look_ahead_s()))?.clone();
        later.advance(&step.motion, &step.drift_covariance);
        later.twist = *twist;
        Some(later.motion(Some(*covariance)))
    }

    fn coast_by_twist(&mut self, interval: Interval) -> Option<Motion> {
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
        let mut covariance = Matrix6::identity() * ACCELERATION.powi(2) * blind_s.powi(3) * seconds(unobserved_ns);
        let predicted_ns = if self.is_lost() { 0 } else { interval.ns };
        // While the pose stands still, the rig may drive on at its last speed, and speed up.
        let reach_m = |time_s: f64| (self.last_speed + ACCELERATION * time_s.min(SPEEDING_UP_S) / 2.0) * time_s;
        let skipped_s = (self.skipped_s + seconds(interval.stamped_ns - predicted_ns)).min(MAX_SKIPPED_S);
        (0..3)
            .for_each(|axis| covariance[(axis, axis)] += reach_m(skipped_s).powi(2) - reach_m(self.skipped_s).powi(2));
        self.skipped_s = skipped_s;
        let step = exp(&(self.twist * seconds(predicted_ns)));
        self.advance(&step, &covariance);
        self.since_anchor.predicted *= step;
        self.since_keyframe.coast(self.is_lost());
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
        seconds(self.unmeasured_ns) > self.settings.max_coast_s && self.unmeasured_ns > self.carried_ns
    }

    /// Moves the pose by a step. `unmeasured` is what the estimator's drift does not cover of it.
    fn advance(&mut self, step: &Isometry3<f64>, unmeasured: &Matrix6<f64>) {
        self.pending = exp(&(adjoint(&step.inverse()) * log(&self.pending)));
        let before = self.odom_from_base();
        let after = retract(&before, &self.constrained(log(step)));
        self.pose_covariance.advance(&before, &after, unmeasured);
        self.since_keyframe.advance(step, unmeasured);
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

    fn motion(&mut self, twist_covariance: Option<Matrix6<f64>>) -> Motion {
        let twist_covariance = twist_covariance
            .map_or(Matrix6::identity() * UNKNOWN_VARIANCE, |measured| measured + unobservable_in_twist(&self.twist));
        let pose_covariance = self.pose_covariance.publish(&self.odom_from_base(), &log(&self.pending));
        Motion {
            odom_from_base: self.odom_from_base(),
            pose_covariance: self.published(&pose_covariance),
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
