//! The pipeline's time: how it passes for inputs that come with none, and what a pause of all inputs means.

use std::time::Duration;

use super::Pipeline;
use super::sync::MAX_GAP;
use crate::warning::{Code, Warning};

impl Pipeline {
    /// Lets time pass in which inputs could have come, as the node does while it waits.
    #[cfg(any(test, feature = "ros"))]
    pub(crate) fn advance_to(&mut self, now: Duration) {
        self.now = self.now.max(now);
    }

    /// Moves on to the time of an input. A long way there is a pause of the whole rig, and no camera's fault.
    pub(super) fn jump_to(&mut self, now: Duration) {
        let before = self.now;
        self.now = before.max(now);
        let pause = self.now - before;
        if pause < self.rig_patience() {
            return;
        }
        self.watch.leave_out(pause, self.now);
        if self.sync.interval_ns().is_some() {
            let message = format!("no camera delivered for {:.1} s", pause.as_secs_f64());
            self.findings.add_between(Warning::new(Code::Pause, message), [before, self.now]);
        }
    }

    /// Notes an image's arrival. If it ends a silence of all cameras, the others have their time to follow.
    pub(super) fn hear(&mut self, camera: usize) {
        if let Some(pause) = self.silence_of_all() {
            let own = self.watch.cameras[camera].heard;
            self.watch.leave_out(pause, self.now);
            self.watch.cameras[camera].heard = own;
        }
        self.watch.cameras[camera].hear(self.now);
    }

    /// Follows the frame sets that have closed since the one stamped `before_ns`, so that a stray stamp moves no time,
    /// and the same inputs give the same findings at any pace.
    pub(super) fn follow_stamps(&mut self, before_ns: Option<i64>) {
        let Some((before_ns, closed_ns)) = before_ns.zip(self.sync.closed_ns()) else { return };
        let Ok(step) = u64::try_from(closed_ns - before_ns).map(Duration::from_nanos) else { return };
        if step <= MAX_GAP {
            return self.jump_to(self.now + step);
        }
        let message =
            format!("the stamps jump ahead by {:.1} s: the cameras paused, or their clock was set", step.as_secs_f64());
        self.findings.add_event(Warning::new(Code::Pause, message), self.now);
    }
}
