//! The compressed images that wait for a camera's decoder, and which of them to give up.
//!
//! A pose needs two cameras that decode the same frames, so they share their decisions.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::pipeline::live::BACKLOG_PATIENCE;

/// For this long after packets were given up the overload is taken to go on. A keyframe may take half of it to come.
const OVERLOAD_MEMORY: Duration = Duration::from_secs(2);
/// How long a packet may wait meanwhile. What is given up is a gap that the tracker must bridge, so it is kept short.
const OVERLOAD_PATIENCE: Duration = Duration::from_millis(100);
/// How long a JPEG or PNG may wait, or twice that if another camera has decoded its frame.
const STILL_PATIENCE: Duration = Duration::from_millis(250);
/// More frames than come in that time.
const REMEMBERED_FRAMES: usize = 128;

/// What the cameras have decided.
#[derive(Default)]
pub(super) struct Decisions {
    /// Packets of video that had arrived by then are given up. Each camera resumes at its next keyframe.
    cutoff: Option<Duration>,
    /// The stamps of the latest frames of stills, and whether the first camera to reach each gave it up.
    stills: VecDeque<(i64, bool)>,
}

pub(super) struct Backlog<T> {
    /// With the time at which each left the middleware, oldest first.
    waiting: VecDeque<(Duration, Kind, T)>,
    depth: usize,
    /// The most that the stamps of one frame differ.
    threshold_ns: u64,
    decisions: Arc<Mutex<Decisions>>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Video,
    Still {
        stamp_ns: i64,
    },
    /// It takes no time, and is for the pipeline to report.
    Broken,
}

pub(super) struct Packet<T> {
    pub arrived: Duration,
    pub message: T,
    pub is_given_up: bool,
}

impl<T> Backlog<T> {
    pub fn new(depth: usize, threshold_ns: u64, decisions: Arc<Mutex<Decisions>>) -> Self {
        Self { waiting: VecDeque::new(), depth, threshold_ns, decisions }
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() > self.depth
    }

    pub fn push(&mut self, now: Duration, kind: Kind, message: T) {
        self.waiting.push_back((now, kind, message));
    }

    /// The oldest. The newest is never given up.
    pub fn pop(&mut self, now: Duration) -> Option<Packet<T>> {
        let was_full = self.is_full();
        let (arrived, kind, message) = self.waiting.pop_front()?;
        let is_behind = !self.waiting.is_empty();
        let is_overdue = |patience| is_behind && (was_full || now >= arrived + patience);
        let mut decisions = self.decisions.lock().unwrap_or_else(PoisonError::into_inner);
        let is_given_up = match kind {
            Kind::Video => decisions.on_video(now, arrived, is_overdue),
            Kind::Still { stamp_ns } => decisions.on_still(stamp_ns, self.threshold_ns, is_overdue),
            Kind::Broken => false,
        };
        Some(Packet { arrived, message, is_given_up: is_given_up && is_behind })
    }
}

impl Decisions {
    /// One packet costs all up to a keyframe, so once one is overdue all that wait are given up.
    fn on_video(&mut self, now: Duration, arrived: Duration, is_overdue: impl Fn(Duration) -> bool) -> bool {
        let is_overloaded = self.cutoff.is_some_and(|cutoff| now < cutoff + OVERLOAD_MEMORY);
        if is_overdue(if is_overloaded { OVERLOAD_PATIENCE } else { BACKLOG_PATIENCE }) {
            self.cutoff = self.cutoff.max(Some(now));
        }
        Some(arrived) <= self.cutoff
    }

    /// Stills are given up one by one, which keeps the gaps short.
    fn on_still(&mut self, stamp_ns: i64, threshold_ns: u64, is_overdue: impl Fn(Duration) -> bool) -> bool {
        if let Some(&(_, is_given_up)) =
            self.stills.iter().find(|(known_ns, _)| known_ns.abs_diff(stamp_ns) <= threshold_ns)
        {
            return is_given_up || is_overdue(2 * STILL_PATIENCE);
        }
        let is_given_up = is_overdue(STILL_PATIENCE);
        self.stills.push_front((stamp_ns, is_given_up));
        self.stills.truncate(REMEMBERED_FRAMES);
        is_given_up
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Shared = Arc<Mutex<Decisions>>;

    fn filled(depth: usize, decisions: &Shared, arrivals_ms: &[u64], kind: impl Fn(u64) -> Kind) -> Backlog<u64> {
        let mut backlog = Backlog::new(depth, 5, decisions.clone());
        arrivals_ms.iter().for_each(|&ms| backlog.push(Duration::from_millis(ms), kind(ms), ms));
        backlog
    }

    fn video(depth: usize, decisions: &Shared, arrivals_ms: &[u64]) -> Backlog<u64> {
        filled(depth, decisions, arrivals_ms, |_| Kind::Video)
    }

    fn decoded(mut backlog: Backlog<u64>, at_ms: u64) -> Vec<u64> {
        let packets = std::iter::from_fn(|| backlog.pop(Duration::from_millis(at_ms)));
        packets.filter(|packet| !packet.is_given_up).map(|packet| packet.message).collect()
    }

    #[test]
    fn a_burst_is_decoded_and_a_backlog_that_lasts_is_given_up_by_every_camera_that_has_one() {
        let shared = Shared::default();
        assert_eq!(decoded(video(9, &shared, &[10, 20, 30]), 509), [10, 20, 30]);
        assert_eq!(decoded(video(9, &shared, &[10, 20, 30]), 510), [30]);
        assert_eq!(decoded(video(9, &shared, &[450, 500, 520, 530]), 530), [520, 530]);
        assert_eq!(decoded(video(2, &shared, &[600, 601, 602]), 602), [602]);
    }

    #[test]
    fn less_may_wait_while_an_overload_goes_on() {
        let shared = Shared::default();
        assert_eq!(decoded(video(9, &shared, &[10, 20]), 1000), [20]);
        assert_eq!(decoded(video(9, &shared, &[1900, 1950]), 2000), [1950]);
        assert_eq!(decoded(video(9, &shared, &[3900, 3950]), 4000), [3900, 3950]);
    }

    #[test]
    fn only_the_stills_that_are_overdue_are_given_up_and_the_same_in_each_camera() {
        let shared = Shared::default();
        let stills = |skew| filled(9, &shared, &[100, 200, 300, 400], |ms| Kind::Still { stamp_ns: ms as i64 + skew });
        assert_eq!(decoded(stills(0), 400), [200, 300, 400]);
        assert_eq!(decoded(stills(3), 340), [200, 300, 400]);
        assert_eq!(decoded(stills(-3), 690), [200, 300, 400]);
        assert_eq!(decoded(stills(0), 700), [300, 400]);
    }
}
