//! The algorithm, in the two halves of a frame set: up to the pose, and what the pose need not wait for.
//!
//! `docs/algorithm.md` describes the stages.

use tracing::trace_span;

use super::clock::Interval;
use super::health::{MIN_INLIERS, Pace};
use super::inertial::{fuse, propagate};
use super::{Motion, Odometry};
use crate::estimator::PoseSolution;
use crate::imu::Fusion;
use crate::{FrameSet, Result};

/// What the first half found, for the second to go on from.
pub enum Outcome {
    /// There has been nothing to track yet.
    Waiting,
    /// The frame set gave the first landmarks, and is the origin.
    Started,
    Measured(Box<PoseSolution>),
    /// Its pairs measured nothing, but others that are triggered apart from them have just done so.
    Bridged,
    /// The landmarks were not found, or there are none.
    Unmeasured,
}

/// The result of the first half.
pub struct FramePose {
    pub motion: Option<Motion>,
    pub outcome: Outcome,
}

impl Odometry {
    /// From the left images to the pose.
    pub(super) fn find_pose(&mut self, set: &FrameSet, interval: Interval) -> Result<FramePose> {
        if !self.tracker.estimator.has_landmarks() {
            self.switch_to_new_rig();
        }
        let Self { tracker, output, fusion, settings, .. } = self;
        let pairs = tracker.begin(set, interval, output.twist())?;
        if !output.has_started() {
            propagate(fusion);
            return self.start(set);
        }

        let (anchor, by_imu) = (*tracker.estimator.world_from_base(), fusion.as_ref().and_then(Fusion::guess));
        let guess = anchor * by_imu.unwrap_or_else(|| output.predict(interval));
        let matched = tracker.search(set, pairs, &guess, &mut || propagate(fusion))?;
        propagate(fusion);
        let is_twist_known = output.has_measured_twist() && !interval.is_gap;
        let pace =
            Pace { speed: output.twist().amax(), is_known: is_twist_known, interval_s: interval.ns as f64 * 1e-9 };
        let live = tracker.exclude_frozen(&matched, &pace);
        let mut solution = tracker.solve_and_confirm(set, matched.restricted_to(live))?;
        // The IMU may have failed just now.
        if by_imu.is_some() && solution.as_ref().is_none_or(PoseSolution::is_weak) {
            solution = tracker.try_guess(set, live, &(anchor * output.predict(interval)), solution)?;
        }
        let solution = match solution {
            Some(solution) if is_twist_known => Some(solution),
            None if output.may_bridge(interval) && tracker.is_between_turns(pairs) => {
                let motion = output.bridge(interval, fusion.as_ref().and_then(Fusion::step));
                return Ok(FramePose { motion: Some(motion), outcome: Outcome::Bridged });
            }
            None => tracker.search_around_last_pose(set, live, !interval.is_gap && !output.is_at_start(), None)?,
            unsure => tracker.search_around_last_pose(set, live, false, unsure)?,
        };
        if let Some(solution) = solution.as_ref().filter(|solution| interval.is_gap && solution.inliers() < MIN_INLIERS)
        {
            output.doubt_gap(interval, &solution.step);
        }
        Ok(match solution {
            Some(mut solution) => {
                if let Some(fusion) = fusion {
                    let _span = trace_span!("fuse").entered();
                    fuse(fusion, &mut solution, tracker.is_between_turns(live), interval, settings);
                }
                let motion = output.add_step(interval, &solution.step);
                FramePose { motion: Some(motion), outcome: Outcome::Measured(Box::new(solution)) }
            }
            None => {
                let motion = output.coast(interval, fusion.as_ref().and_then(Fusion::step));
                FramePose { motion, outcome: Outcome::Unmeasured }
            }
        })
    }

    /// From the pose to the landmarks that the next frame set will need.
    pub(super) fn maintain_landmarks(
        &mut self,
        set: &FrameSet,
        interval: Interval,
        mut outcome: Outcome,
    ) -> Result<()> {
        if self.switch_to_new_rig() {
            self.tracker.begin(set, interval, self.output.twist())?;
            outcome = Outcome::Unmeasured;
        }

        if let Some(fusion) = &mut self.fusion {
            fusion.review();
            self.tracker.estimator.add_imu(fusion.frame());
        }
        let mut solution = match outcome {
            Outcome::Measured(mut solution) => {
                self.tracker.update_landmarks(&solution);
                if (self.tracker.estimator.keyframe_is_due(&solution) || self.tracker.has_new_pair(set))
                    && let Some(detected) = self.tracker.detect_corners(set)?
                {
                    self.apply_window_result(Some(&mut solution));
                    self.tracker.add_keyframe(set, detected, Some(&mut solution))?;
                } else {
                    self.tracker.inspect_failed_pairs(set, &solution)?;
                }
                if self.tracker.estimator.has_landmarks() {
                    Some(*solution)
                } else {
                    self.restart(set)?;
                    None
                }
            }
            Outcome::Bridged => {
                self.join(set)?;
                None
            }
            Outcome::Unmeasured => {
                self.restart(set)?;
                None
            }
            Outcome::Waiting | Outcome::Started => None,
        };
        if self.tracker.estimator.window_result_is_due(interval.ns) {
            self.apply_window_result(solution.as_mut());
        }
        self.tracker.keep_as_latest(solution);
        if self.settings.describe_keyframes {
            self.describe_keyframe()?;
        }
        Ok(())
    }

    /// Only landmarks show that there is something to track, so the first pose waits for them.
    fn start(&mut self, set: &FrameSet) -> Result<FramePose> {
        Ok(if self.tracker.start_landmarks(set)? {
            self.anchor_imu();
            FramePose { motion: Some(self.output.start()), outcome: Outcome::Started }
        } else {
            FramePose { motion: None, outcome: Outcome::Waiting }
        })
    }

    /// Replaces the landmarks, which were not found or have been refuted, if the frame set has new ones to offer.
    fn restart(&mut self, set: &FrameSet) -> Result<()> {
        // New landmarks would take the last correction of the old ones with them.
        self.apply_window_result(None);
        if self.output.has_started() && self.tracker.start_landmarks(set)? {
            tracing::debug!("the landmarks were started again, and the next step is measured from here");
            self.output.start_landmarks();
            self.anchor_imu();
        }
        Ok(())
    }

    /// Gives the pairs of a bridged frame set landmarks, at the pose that the other pairs' twist predicts.
    fn join(&mut self, set: &FrameSet) -> Result<()> {
        if self.output.has_measured_twist()
            && let Some(detected) = self.tracker.detect_texture(set)?
        {
            self.apply_window_result(None);
            if self.tracker.add_pairs(set, detected, self.output.since_anchor())? {
                self.output.anchor();
                self.anchor_imu();
            }
        }
        Ok(())
    }

    pub(super) fn apply_window_result(&mut self, solution: Option<&mut PoseSolution>) {
        if let Some(correction) = self.tracker.estimator.apply_window_result(solution) {
            self.output.correct(&correction);
            self.fusion.iter_mut().for_each(|fusion| fusion.note_correction(&correction));
        }
    }

    /// Lets the tracker of a new rig take over. False if there is none.
    fn switch_to_new_rig(&mut self) -> bool {
        let Some(mut successor) = self.successor.take() else { return false };
        successor.estimator.continue_ids_of(&self.tracker.estimator);
        self.tracker = successor;
        true
    }
}
