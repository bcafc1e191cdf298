//! What each pair contributes, and the state that follows from it.

use super::{Condition, PairStatus, State};
use crate::Rig;
use crate::estimator::{CalibrationVerdict, Flow, PairTally};
use crate::frontend::PairSet;
use crate::frontend::work::{Batch, MAX_PAIRS};
use crate::rig::plausibility::doubt;

/// A pair with fewer inliers adds next to nothing.
const MIN_PAIR_INLIERS: usize = 8;
/// Fewer matches than this may be chance, and do not show that a pair sees something else.
const MIN_FOUND_TO_DISAGREE: usize = 3 * MIN_PAIR_INLIERS;
/// With fewer inliers over all pairs, the pose is degraded.
pub const MIN_INLIERS: usize = 30;
/// A rig faster than this, in m/s or rad/s, does not stop dead within a frame.
const MOVING: f64 = 0.1;
/// One that is slower, in the same units, may show the same pixels twice if its camera has no noise.
const AT_REST: f64 = 0.01;
/// Tyres do not brake this hard, in m/s² or rad/s², and a collision leaves a camera shaking.
const MAX_BRAKING: f64 = 10.0;
/// A camera whose pixels change for this long at rest has noise, and so never repeats itself.
const NOISY_FRAMES: u32 = 30;
/// A lag shows again whenever the rig speeds up or slows down, which it does within a few seconds.
const SHIFT_MEMORY_KEYFRAMES: u32 = 10;
/// A camera's interval jitters by this share. One that fires with all others is missed that much early, and one that
/// fires apart that much late, as a frame set of the others may come just before its own.
const JITTER_SHARE: f64 = 0.1;

/// Depth images come at least five times a second, so after this long they have stopped.
const MAX_DEPTH_WAIT_NS: i64 = 300_000_000;

#[derive(Debug, Clone, Default)]
pub struct PairHealth {
    /// For a depth camera whose frame set has no depth image, the time since the last one.
    without_depth_ns: Option<i64>,
    fingerprint: Option<u32>,
    /// Frames in which the pixels changed while the rig was at rest, since it last moved, up to `NOISY_FRAMES`.
    noisy_frames: u32,
    pub is_frozen: bool,
    pub is_video: bool,
    /// Whether its calibration is one that hardly any real rig has.
    is_implausible: bool,
    /// Whether it has been looked at for landmarks. A pair that is triggered apart waits for the others' twist.
    pub was_tried: bool,
    /// Of the left and the right image at the last keyframe.
    keyframe_fingerprints: Option<[u32; 2]>,
    pub texture: Texture,
    pub stereo: StereoReport,
    pub shifts: Shifts,
    pub turns: Turns,
    /// Its condition and its inliers in the last frame set in which it was due.
    pub latest: Option<(Condition, usize)>,
}

/// What has been learnt of a pair's view since it last supported the pose.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Texture {
    #[default]
    Unknown,
    /// It has missed frames or still has corners, so only a keyframe can tell why its landmarks are gone.
    Undecided,
    Rich,
    Poor,
}

impl Texture {
    /// Of a view in which a keyframe has found this many landmarks, and its pose had this many inliers.
    pub fn of_keyframe(landmarks: usize, inliers: usize) -> Self {
        match landmarks {
            ..MIN_INLIERS => Self::Poor,
            _ if inliers < MIN_PAIR_INLIERS => Self::Rich,
            _ => Self::Unknown,
        }
    }

    pub fn miss_frames(&mut self) {
        if *self == Self::Unknown {
            *self = Self::Undecided;
        }
    }

    /// Whether a pair with this many inliers has failed, and has not been looked at since.
    pub fn is_in_question(self, inliers: usize) -> bool {
        self == Self::Unknown && inliers < MIN_PAIR_INLIERS
    }

    pub fn note_inliers(&mut self, inliers: usize) {
        if inliers >= MIN_PAIR_INLIERS {
            *self = Self::Unknown;
        }
    }
}

/// What a keyframe found in a pair's right image or depth image.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum StereoReport {
    #[default]
    Nothing,
    Sound,
    /// It was sound before. The next keyframe tells a camera that has frozen from one that has been knocked.
    Doubtful,
    /// Its depths show that the landmarks have the wrong scale.
    OtherScale,
    Faulty(Condition),
}

/// Whether a right image keeps moving against the left one. A knock shifts it once and for good.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shifts {
    /// Whether the last keyframe found a shift that has yet to be confirmed.
    is_open: bool,
    /// For how many more keyframes the last shift, and the last one that was no knock, are remembered.
    of_any: u32,
    of_wavering: u32,
}

impl Shifts {
    /// Takes in whether a keyframe's right image is shifted against a calibration that was sound.
    pub fn note(&mut self, is_shifted: bool) {
        let (has_gone, is_new) = (self.is_open && !is_shifted, !self.is_open && is_shifted);
        let wavers = has_gone || (is_new && self.of_any > 0);
        self.of_wavering = if wavers { SHIFT_MEMORY_KEYFRAMES } else { self.of_wavering.saturating_sub(1) };
        self.of_any = if is_shifted { SHIFT_MEMORY_KEYFRAMES } else { self.of_any.saturating_sub(1) };
        self.is_open = is_new;
    }
}

/// When a pair's images come, as it may be triggered apart from the others, or more slowly.
#[derive(Debug, Clone, Copy, Default)]
pub struct Turns {
    /// Since its last image. `None` before the first.
    waited_ns: Option<i64>,
    /// Between its last three. A lost image lengthens only one of them.
    intervals_ns: [i64; 2],
    /// Whether its last image came without those of some other pair.
    is_apart: bool,
}

impl Turns {
    pub fn advance(&mut self, interval_ns: i64, has_image: bool, all_have_one: bool) {
        self.waited_ns = self.waited_ns.map(|waited_ns| waited_ns.saturating_add(interval_ns));
        if has_image && let Some(waited_ns) = self.waited_ns.replace(0) {
            self.intervals_ns = [self.intervals_ns[1], waited_ns];
            self.is_apart = !all_have_one;
        }
    }

    /// Whether the frame set lacks its image only because that is not yet due.
    pub fn is_waiting(&self) -> bool {
        let due_share = if self.is_apart { 1.0 + JITTER_SHARE } else { 1.0 - JITTER_SHARE };
        let due_ns = due_share * self.intervals_ns[0].min(self.intervals_ns[1]) as f64;
        self.waited_ns.is_some_and(|waited_ns| waited_ns > 0 && (waited_ns as f64) < due_ns)
    }
}

/// How the rig has moved up to a frame set.
pub struct Pace {
    /// The largest part of its last twist, in m/s or rad/s, and whether that was measured in the frame set before.
    pub speed: f64,
    pub is_known: bool,
    /// Since then.
    pub interval_s: f64,
}

/// Those of `searched` that do not repeat their pixels. A noise-free simulator at rest repeats them in all, and is believed.
///
/// Video at rest repeats them in any pair at any time, so it is frozen only if the rig is known to move. And a codec goes
/// on changing a frozen picture, so there the `flow` of a pair's landmarks counts too.
pub fn exclude_frozen(
    pairs: &mut [PairHealth],
    searched: PairSet,
    batches: &[Batch],
    &Pace { speed, is_known, interval_s }: &Pace,
    flow: impl Fn(usize) -> Flow,
) -> PairSet {
    let repeats = |pair: &PairHealth, batch: &Batch| pair.fingerprint == Some(batch.fingerprint);
    let moves = speed > MOVING;
    let any_changes = searched.iter().any(|pair| !repeats(&pairs[pair], &batches[pair]));
    let cannot_stop = moves && is_known && speed / interval_s > MAX_BRAKING;
    let flows: [Flow; MAX_PAIRS] =
        std::array::from_fn(
            |pair| if searched.contains(pair) && pairs[pair].is_video { flow(pair) } else { Flow::default() },
        );
    // A pair that looks along the motion may have too little flow to show it by itself.
    let has_just_frozen =
        cannot_stop && flows.iter().zip(&*pairs).any(|(flow, pair)| flow.has_stopped && !pair.is_frozen);
    for ((pair, batch), flow) in searched.select(pairs.iter_mut().zip(batches).zip(flows)) {
        // A black image repeats too, but it is blind.
        let shows_something = batch.matches.iter().any(|found| found.score > 0.0);
        let is_noisy = pair.noisy_frames == NOISY_FRAMES;
        let should_change = if pair.is_video { moves && is_known } else { moves || any_changes || is_noisy };
        pair.is_frozen = match pair.is_frozen {
            true => repeats(pair, batch) || flow.is_unmoved,
            false => {
                (repeats(pair, batch) && should_change && shows_something) || (has_just_frozen && flow.may_have_stopped)
            }
        };
        if !is_noisy {
            let goes_on = speed < MOVING && !repeats(pair, batch);
            pair.noisy_frames = if goes_on { pair.noisy_frames + u32::from(speed < AT_REST) } else { 0 };
        }
        pair.fingerprint = Some(batch.fingerprint);
    }
    searched.filter(|pair| !pairs[pair].is_frozen)
}

impl PairHealth {
    pub fn new(rig: &Rig, pair: usize) -> Self {
        Self { is_implausible: doubt(rig, pair).is_some(), ..Self::default() }
    }

    /// Forgets what the images have shown.
    pub fn forget(&mut self) {
        *self = Self { is_implausible: self.is_implausible, texture: Texture::Undecided, ..Self::default() };
    }

    /// Takes in whether a depth camera's frame set has a depth image.
    pub fn note_depth(&mut self, has_depth: bool, interval_ns: i64) {
        self.without_depth_ns = (!has_depth).then(|| self.without_depth_ns.unwrap_or(0).saturating_add(interval_ns));
    }

    pub fn lacks_depth(&self) -> bool {
        self.without_depth_ns.is_some()
    }

    /// Whether it lacks a depth image, but the next is still to be expected.
    pub fn awaits_depth(&self) -> bool {
        self.without_depth_ns.is_some_and(|without_ns| without_ns <= MAX_DEPTH_WAIT_NS)
    }

    /// Whether the right image of a keyframe is that of the last one, though the left one has changed.
    pub fn right_repeats(&mut self, of_right: &Batch) -> bool {
        let now = self.fingerprint.map(|left| [left, of_right.fingerprint]);
        let before = std::mem::replace(&mut self.keyframe_fingerprints, now);
        before.zip(now).is_some_and(|(before, now)| before[0] != now[0] && before[1] == now[1])
    }

    pub fn condition(
        &self,
        is_complete: bool,
        PairTally { found, inliers, has_fixed_pattern, is_guessed }: PairTally,
        calibration: CalibrationVerdict,
    ) -> Condition {
        let most_disagree = found >= MIN_FOUND_TO_DISAGREE && 2 * inliers < found;
        match self.stereo {
            _ if is_complete && self.lacks_depth() && !self.awaits_depth() => Condition::NoDepth,
            _ if !is_complete || !self.was_tried => Condition::Absent,
            _ if self.is_frozen => Condition::Frozen,
            StereoReport::Faulty(fault) => fault,
            StereoReport::OtherScale => Condition::MisalignedDepth,
            _ if self.is_implausible && !calibration.is_borne_out => Condition::Implausible,
            _ if is_guessed => Condition::Ambiguous,
            _ if calibration.is_unsynchronised || self.shifts.of_wavering > 0 => Condition::Unsynchronised,
            _ if calibration.is_unexplained => Condition::Unexplained,
            _ if has_fixed_pattern || most_disagree => Condition::Disagrees,
            _ if inliers >= MIN_PAIR_INLIERS => Condition::Healthy,
            _ if matches!(self.texture, Texture::Undecided | Texture::Rich) => Condition::Unmatched,
            _ => Condition::Blind,
        }
    }
}

/// The state of a measured pose.
pub fn measured_state(pairs: &[PairStatus], inliers: usize, is_contested: bool) -> State {
    let is_sound = inliers >= MIN_INLIERS && !is_contested;
    if is_sound && pairs.iter().all(|pair| pair.condition == Condition::Healthy) {
        State::Tracking
    } else {
        State::Degraded
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frontend::work::Match;

    /// Whether the second of two pairs is frozen, when its pixels have changed for a while at rest and then repeat.
    fn is_frozen(is_video: bool, speed_m_s: f64, is_known: bool) -> bool {
        let (mut pairs, both) =
            (vec![PairHealth { is_video, ..PairHealth::default() }; 2], PairSet::from_fn(|pair| pair < 2));
        let batch = |fingerprint| Batch {
            fingerprint,
            matches: vec![Match { score: 1.0, ..Match::default() }],
            ..Batch::default()
        };
        let pace = |speed, is_known| Pace { speed, is_known, interval_s: 0.03 };
        for frame in 0..=50 {
            exclude_frozen(&mut pairs, both, &[batch(frame), batch(frame)], &pace(0.0, true), |_| Flow::default());
        }
        exclude_frozen(&mut pairs, both, &[batch(51), batch(50)], &pace(speed_m_s, is_known), |_| Flow::default());
        pairs[1].is_frozen
    }

    #[test]
    fn video_that_repeats_its_pixels_is_frozen_only_if_the_rig_moves() {
        assert_eq!([0.0, 0.05, 0.2].map(|speed_m_s| is_frozen(true, speed_m_s, true)), [false, false, true]);
        assert_eq!([0.0, 0.05, 0.2].map(|speed_m_s| is_frozen(false, speed_m_s, true)), [true; 3]);
        assert!(!is_frozen(true, 0.2, false), "a bag may loop from its end, at speed, to a start at rest");
    }
}
