//! The IMU in the public tracker: its samples, the fused step, and an odom frame that is aligned with gravity.

use super::clock::Interval;
use super::{Motion, Odometry};
use crate::estimator::{PoseSolution, Step};
use crate::geometry::se3::{exp, log};
use crate::imu::{Fused, Fusion, VisualStep};
use crate::{ImuMotion, ImuSample, Settings};

/// The first pose waits this long for gravity, and then starts unaligned.
const MAX_GRAVITY_WAIT_NS: i64 = 2_000_000_000;
/// While the IMU overrules the images, the errors of its steps add up for about this long.
const OVERRULED_ERROR_S: f64 = 2.0;

/// Where odom's z axis points.
#[derive(Clone, Copy, PartialEq)]
pub enum Alignment {
    /// Along the first pose's.
    FirstPose,
    /// No pose has been published yet, for this long since there was one.
    Waiting {
        waited_ns: i64,
    },
    Gravity,
}

impl Odometry {
    /// Takes a sample of the IMU. Without [`Settings::fuse_imu`](crate::Settings::fuse_imu) it does nothing.
    ///
    /// Samples may come ahead of the frame set that needs them, by up to 16,000, and a little out of order. One that is of no
    /// use is no error: it is counted in [`ImuStatus`](crate::ImuStatus).
    pub fn push_imu(&mut self, sample: ImuSample) {
        self.fusion.iter_mut().for_each(|fusion| fusion.push(sample));
    }

    /// Whether the IMU's samples have reached the instant of a frame set's stamp, or none are wanted.
    ///
    /// [`track`](Self::track) never waits for them. If each set is tracked once this holds, the poses do not depend on
    /// how far ahead the samples were.
    pub fn has_imu_for(&self, stamp_ns: i64) -> bool {
        self.fusion.as_ref().is_none_or(|fusion| fusion.has_samples_for(stamp_ns))
    }

    /// The latest frame set's pose, carried forward to the stamp of a sample that was pushed.
    ///
    /// `None` unless that set has a pose, the IMU is fused, and the sample is later by at most
    /// [`max_inertial_coast_s`](crate::Settings::max_inertial_coast_s), or 0.15 s if `max_coast_s` is zero.
    /// It changes no later pose.
    pub fn imu_motion(&mut self, sample_stamp_ns: i64) -> Option<ImuMotion> {
        let fusion = self.fusion.as_mut().filter(|_| !matches!(self.alignment, Alignment::Waiting { .. }))?;
        let (step, twist, covariance) = fusion.look_ahead(sample_stamp_ns, self.output.max_look_ahead_s())?;
        let motion = self.output.look_ahead(&step, &twist, &covariance)?;
        Some(ImuMotion { stamp_ns: fusion.on_cameras_clock(sample_stamp_ns), motion })
    }

    /// How far the IMU is turned against its stated mount, once it is beyond doubt that this is over `min_rad`.
    pub(crate) fn imu_mount_correction_rad(&self, min_rad: f64) -> Option<f64> {
        self.fusion.as_ref()?.mount_correction_rad(min_rad)
    }

    /// Holds the first pose back until gravity is known, and from then on keeps odom's z against it.
    pub(super) fn align(&mut self, motion: Option<Motion>, interval: Interval) -> Option<Motion> {
        let up = self.fusion.as_ref().and_then(Fusion::up);
        if let (Alignment::Gravity, Some(up)) = (self.alignment, &up) {
            self.output.level(up, self.fusion.as_ref().map_or(0.0, Fusion::up_sigma_rad));
        } else {
            self.output.let_tilt_drift();
        }
        let motion = motion?;
        match (self.alignment, up) {
            (Alignment::Waiting { .. }, Some(up)) => {
                self.alignment = Alignment::Gravity;
                Some(self.output.start_again(Some(&up), motion))
            }
            (Alignment::Waiting { waited_ns }, None) if waited_ns < MAX_GRAVITY_WAIT_NS => {
                self.alignment = Alignment::Waiting { waited_ns: waited_ns + interval.ns };
                None
            }
            (Alignment::Waiting { .. }, None) => {
                self.alignment = Alignment::FirstPose;
                Some(self.output.start_again(None, motion))
            }
            _ => Some(motion),
        }
    }

    /// Says that the next step will be measured from the latest frame set, whose pose was only predicted.
    pub(super) fn anchor_imu(&mut self) {
        self.fusion.iter_mut().for_each(Fusion::anchor);
    }
}

impl Alignment {
    pub fn at_start(settings: &Settings) -> Self {
        let waits = settings.align_odom_to_gravity && settings.fuse_imu && !settings.planar;
        if waits { Self::Waiting { waited_ns: 0 } } else { Self::FirstPose }
    }
}

/// Carries the filter to the current frame set, unless that is done.
pub fn propagate(fusion: &mut Option<Fusion>) {
    fusion.iter_mut().for_each(Fusion::propagate);
}

/// Gives the filter a solution's step, and puts that step under the IMU's prior. A step `is_between_turns` if it starts
/// at a frame set of other pairs: `docs/maths.md#pairs-that-take-turns`.
pub fn fuse(
    fusion: &mut Fusion,
    solution: &mut PoseSolution,
    is_between_turns: bool,
    interval: Interval,
    settings: &Settings,
) {
    let (is_contested, step) = (solution.is_contested || solution.is_weak(), &mut solution.step);
    let since_anchor_s = fusion.since_anchor_s();
    // Pairs that take turns disagree a little on where the base is. That is in the motion, and not in the twist.
    let own_twist = if is_between_turns { fusion.twist_since_anchor(&step.twist, step.duration_s) } else { None };
    let (motion, covariance) = &match own_twist {
        Some(twist) => (exp(&(twist * since_anchor_s)), step.covariance),
        None => {
            let between_pairs = log(&step.motion) - step.twist * step.duration_s.min(since_anchor_s);
            (step.motion, step.covariance + between_pairs * between_pairs.transpose())
        }
    };
    let visual = VisualStep { motion, covariance, is_contested, duration_s: since_anchor_s };
    let fused = fusion.measure(&visual, settings.max_imu_alone_s());
    let Some(inertial) = fusion.step() else { return };
    // Across a gap the usual interval stands in for the true one, and no twist is published.
    let duration_s = interval.ns as f64 * 1e-9;
    let twist = log(&inertial.motion) / duration_s;
    let intervals = step.duration_s / duration_s;
    *step = match fused {
        Fused::Images => return,
        Fused::Both(motion) if intervals.round() <= 1.0 && own_twist.is_none() => {
            Step { motion, twist: step.twist + (log(&motion) - log(&step.motion)) / step.duration_s, ..*step }
        }
        // The images give only the mean over several frames.
        Fused::Both(motion) => Step {
            motion: if own_twist.is_some() { step.motion } else { motion },
            twist,
            duration_s,
            covariance: step.covariance / intervals.powi(2) + inertial.covariance,
            ..*step
        },
        Fused::Imu(motion) => {
            solution.is_contested = true;
            let ambiguity = inertial.covariance * OVERRULED_ERROR_S / duration_s;
            Step { motion, twist, duration_s, covariance: inertial.covariance, ambiguity, ..*step }
        }
    };
}
