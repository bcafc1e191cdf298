//! Whether an IMU may be fused, from the check's verdicts and from how its filters have fared.

use super::ImuCondition;
use super::check::{Check, Turn, Verdict};
use super::samples::Samples;
use crate::Imu;

/// At a walking pace a filter's gravity is good to about a degree after this time.
pub const START_NS: i64 = 500_000_000;
/// After a filter has failed, the next must last this long.
pub const PROBATION_NS: i64 = 3_000_000_000;
/// One failure may be a knock, or a wrong gyro that the check has yet to find.
const BLAMING_FAILURES: u32 = 2;

#[derive(Default)]
pub struct Trust {
    check: Check,
    is_verdict_due: bool,
    /// `None` before the check has seen enough. A fault stands until a motion that would show it does not.
    soundness: Option<Result<(), ImuCondition>>,
    /// Whether the last verdict was for the IMU.
    is_confirmed: bool,
    /// Whether a motion has ever shown that its axes are right.
    pub is_proven: bool,
    /// Filters that have failed in a row, and what is to blame.
    failures: u32,
    blamed: Option<ImuCondition>,
}

impl Trust {
    pub fn add_turn(&mut self, turn: Turn) {
        self.is_verdict_due = self.check.add(turn);
    }

    pub fn forget_turns(&mut self) {
        (self.check, self.is_verdict_due) = (Check::default(), false);
    }

    /// Gets a verdict, if one is due. If what was learnt of the IMU is void, returns what to add to its time offset.
    pub fn review(&mut self, samples: &Samples, imu: &Imu, may_shift: bool) -> Option<f64> {
        let verdict = std::mem::take(&mut self.is_verdict_due).then(|| self.check.verdict(samples, imu, may_shift))?;
        let was_faulty = matches!(self.soundness, Some(Err(_)));
        let needs_motion = !matches!(self.soundness, Some(Err(ImuCondition::AccelerometerUnit { .. })));
        self.is_proven |= matches!(verdict, Verdict::Proven);
        self.is_confirmed = matches!(verdict, Verdict::Proven | Verdict::Plausible);
        match verdict {
            Verdict::Open => {}
            Verdict::Plausible if was_faulty && needs_motion => {}
            Verdict::Proven | Verdict::Plausible if was_faulty => return Some(self.begin_again(0.0)),
            Verdict::Proven | Verdict::Plausible => self.soundness = Some(Ok(())),
            Verdict::Shifted(by_s) => return Some(self.begin_again(by_s)),
            Verdict::Faulty(condition) => self.soundness = Some(Err(condition)),
        }
        None
    }

    fn begin_again(&mut self, shift_s: f64) -> f64 {
        (self.soundness, self.failures, self.blamed) = (Some(Ok(())), 0, None);
        shift_s
    }

    pub fn note_failure(&mut self, suspect: ImuCondition) {
        self.failures = self.failures.saturating_add(1);
        if self.failures >= BLAMING_FAILURES && self.is_confirmed {
            self.blamed = self.blamed.or(Some(suspect));
        }
    }

    /// Says that the present filter has lasted this long.
    pub fn note_agreement(&mut self, lasted_ns: i64) {
        if lasted_ns >= PROBATION_NS {
            (self.failures, self.blamed) = (0, None);
        }
    }

    /// Whether a filter that has lasted this long may be used.
    pub fn accepts(&self, lasted_ns: i64) -> bool {
        self.soundness == Some(Ok(())) && self.failures == 0 && lasted_ns >= START_NS
    }

    pub fn fault(&self) -> Option<ImuCondition> {
        self.soundness.and_then(Result::err).or(self.blamed)
    }
}
