//! A frame set between the two halves of its step.

use super::clock::Interval;
use super::step::Outcome;
use super::{Estimate, Odometry};
use crate::{FrameSet, Release, Result};

/// A frame set whose pose is known and whose keyframe work is still to do.
///
/// Dropping it does that work too, and waits until device images are free, but loses any error.
#[must_use = "call `finish` once the pose is published"]
pub struct Tracked<'a> {
    pub(super) odometry: &'a mut Odometry,
    pub(super) set: &'a FrameSet<'a>,
    pub(super) estimate: Estimate,
    pub(super) interval: Interval,
    /// `None` once the work is done.
    pub(super) outcome: Option<Outcome>,
}

impl Tracked<'_> {
    /// The pose and its state.
    pub fn estimate(&self) -> &Estimate {
        &self.estimate
    }

    /// Does the keyframe work, if any is due, and gives the images back.
    pub fn finish(mut self) -> Result<Release> {
        self.finish_once()
    }

    fn finish_once(&mut self) -> Result<Release> {
        let (Some(mut outcome), set, interval) = (self.outcome.take(), self.set, self.interval) else {
            return Ok(Release::default());
        };
        self.odometry.surviving_faults(set, interval, |odometry| {
            // A fault takes the landmarks with it, so a second try has no solution to go on from.
            odometry.maintain_landmarks(set, interval, std::mem::replace(&mut outcome, Outcome::Unmeasured))?;
            if set.has_leases() { odometry.tracker.frontend.release() } else { Ok(Release::default()) }
        })
    }
}

impl Drop for Tracked<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.finish_once().and_then(|release| release.wait()).ok();
        }
    }
}
