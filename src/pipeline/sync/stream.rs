//! One camera's images on their way into sets.

use std::collections::VecDeque;

use super::gaps::{GapCounter, Missed};
use super::{BACKWARD_FRAMES, Limits, MAX_GAP, Stamped};
use crate::MAX_CAMERAS;

/// The frame interval is the median of this many steps between stamps, and unknown below the second number.
pub(super) const INTERVAL_STEPS: usize = 15;
const MIN_INTERVAL_STEPS: usize = 3;
/// A camera's next stamp may come this share of its shortest step early.
const EARLY_SHARE: f64 = 0.1;
/// A camera that was late is waited for until this many of its images in a row have been less so: ten seconds at 30 Hz.
const LAG_MEMORY_FRAMES: usize = 300;
const MAX_GAP_NS: i64 = MAX_GAP.as_nanos() as i64;

/// What became of one camera's images.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    /// All that arrived.
    pub received: u64,
    /// Never arrived, going by the gaps between stamps.
    pub missed: Missed,
    /// Malformed, or of another size than the calibration.
    pub bad: u64,
    /// Packets of video that gave no picture, as after a lost one, and images that there was no time to decode.
    pub undecoded: u64,
    /// No newer than the previous one, or stamped far from the other cameras.
    pub out_of_order: u64,
    /// Arrived after their set had closed.
    pub late: u64,
    /// In a set with no whole pair, or with too few images.
    pub unpaired: u64,
    /// Arrived while the camera had no usable calibration.
    pub uncalibrated: u64,
    /// Passed over for newer ones under overload.
    pub skipped: u64,
}

impl Counts {
    /// The images that arrived and were not used.
    pub fn dropped(&self) -> u64 {
        self.drops().iter().map(|(_, count)| count).sum()
    }

    /// The same, by cause.
    pub fn drops(&self) -> [(&'static str, u64); 7] {
        [
            ("bad", self.bad),
            ("out_of_order", self.out_of_order),
            ("late", self.late),
            ("unpaired", self.unpaired),
            ("uncalibrated", self.uncalibrated),
            ("skipped", self.skipped),
            ("undecoded", self.undecoded),
        ]
    }
}

pub(super) struct Stream<T> {
    /// Images on the timeline that are in no closed set yet, oldest first.
    pub queue: VecDeque<Stamped<T>>,
    /// Sets do not wait for it.
    pub dead: bool,
    /// Its last image did not bring it back to life.
    pub dead_on_arrival: bool,
    /// The stamp of the last image that arrived, on the timeline or not.
    pub heard_ns: Option<i64>,
    /// How many images each camera has delivered since then.
    pub heard_since: [usize; MAX_CAMERAS],
    pub interval_ns: Option<i64>,
    /// The length of the current run of rising stamps off the timeline.
    pub detour_frames: usize,
    pub counts: Counts,
    /// The end of that run. Its images count as out of order until the timeline follows them.
    detour: VecDeque<Stamped<T>>,
    /// The last stamps on the timeline, one more than the capacity.
    recent_ns: VecDeque<i64>,
    /// Before and after its last image, which may yet be taken back.
    gaps: [GapCounter; 2],
    steps_ns: VecDeque<i64>,
    /// The shortest and the longest of those steps.
    step_range_ns: Option<[i64; 2]>,
    /// The most frames that it has lately been behind the others, and how many images ago that was.
    lag: (usize, usize),
    limits: Limits,
}

impl<T> Stream<T> {
    pub fn new(limits: Limits) -> Self {
        Self {
            queue: VecDeque::new(),
            dead: false,
            dead_on_arrival: false,
            heard_ns: None,
            heard_since: [0; MAX_CAMERAS],
            interval_ns: None,
            detour_frames: 0,
            counts: Counts::default(),
            detour: VecDeque::new(),
            recent_ns: VecDeque::new(),
            gaps: Default::default(),
            steps_ns: VecDeque::new(),
            step_range_ns: None,
            lag: (0, 0),
            limits,
        }
    }

    /// The newest stamp on the timeline.
    pub fn newest_ns(&self) -> Option<i64> {
        self.recent_ns.back().copied()
    }

    /// The earliest stamp that its next image can be expected to have.
    pub fn due_ns(&self) -> Option<i64> {
        let step_ns = self.step_range_ns.map_or(0.0, |[shortest_ns, _]| (1.0 - EARLY_SHARE) * shortest_ns as f64);
        Some(self.newest_ns()?.saturating_add(step_ns as i64))
    }

    /// The longest of its last steps, once there are enough of them to rule out a burst.
    pub fn longest_step_ns(&self) -> Option<i64> {
        self.step_range_ns.filter(|_| self.steps_ns.len() == INTERVAL_STEPS).map(|[_, longest_ns]| longest_ns)
    }

    pub fn usual_step_ns(&self) -> Option<i64> {
        self.interval_ns.or(self.step_range_ns.map(|[shortest_ns, _]| shortest_ns))
    }

    /// The same once it has made two steps, as one may be that to a stray stamp.
    pub fn repeated_step_ns(&self) -> Option<i64> {
        self.usual_step_ns().filter(|_| self.steps_ns.len() > 1)
    }

    pub fn undecided_images(&self) -> u64 {
        self.detour.len() as u64
    }

    /// Whether it takes an image within `threshold_ns` of this stamp, going by its rate and its phase.
    pub fn fires_at(&self, stamp_ns: i64, threshold_ns: i64) -> bool {
        self.newest_ns().zip(self.interval_ns).is_some_and(|(newest_ns, interval_ns)| {
            let phase_ns = (stamp_ns - newest_ns).rem_euclid(interval_ns);
            phase_ns.min(interval_ns - phase_ns) <= threshold_ns
        })
    }

    /// How many images it has delivered that are newer than this.
    pub fn frames_after(&self, stamp_ns: Option<i64>) -> usize {
        self.recent_ns.iter().rev().take_while(|&&own_ns| Some(own_ns) > stamp_ns).count()
    }

    /// Notes how far the others had gone on when its image came. A lag that the buffer cannot hold is not worth a wait.
    pub fn note_lag(&mut self, frames: usize) {
        let (frames, (worst, age)) = (if frames < self.limits.capacity { frames } else { 0 }, self.lag);
        self.lag = if frames >= worst || age >= LAG_MEMORY_FRAMES { (frames, 0) } else { (worst, age + 1) };
    }

    /// How many frames another camera must go on before this one is dead. `None` until it has shown its rate.
    pub fn patience_frames(&self) -> Option<usize> {
        // The others deliver once more before its next image, and it may then be the last of its set.
        self.step_range_ns.map(|_| self.limits.timeout_frames.max(self.lag.0 + 2 * usize::from(self.lag.0 > 0)))
    }

    /// Notes an arrival, whatever becomes of the image.
    pub fn hear(&mut self, stamp_ns: i64) {
        self.counts.received += 1;
        self.heard_since = [0; MAX_CAMERAS];
        let Some(last_ns) = self.heard_ns.replace(stamp_ns).filter(|&last_ns| stamp_ns > last_ns) else { return };
        push_bounded(&mut self.steps_ns, stamp_ns - last_ns, INTERVAL_STEPS);
        let mut steps_ns = Vec::from(self.steps_ns.clone());
        steps_ns.sort_unstable();
        self.step_range_ns = Some([steps_ns[0], steps_ns[steps_ns.len() - 1]]);
        self.interval_ns = (steps_ns.len() >= MIN_INTERVAL_STEPS).then(|| steps_ns[(steps_ns.len() - 1) / 2]);
    }

    /// Takes back the last image if this stamp shows that it was stamped too far ahead.
    pub fn drop_stray_before(&mut self, stamp_ns: i64) {
        let before_ns = self.recent_ns.iter().rev().nth(1);
        let (Some(last), Some(&before_ns), Some(interval_ns)) = (self.queue.back(), before_ns, self.interval_ns) else {
            return;
        };
        if stamp_ns > before_ns && last.stamp_ns - stamp_ns > interval_ns {
            self.gaps[1] = self.gaps[0];
            self.counts.missed = self.gaps[1].missed;
            self.counts.out_of_order += 1;
            self.queue.pop_back();
            self.recent_ns.pop_back();
        }
    }

    /// Counts the images that should have come before this stamp. A longer gap than a leap is an outage, not a loss.
    pub fn count_missed(&mut self, stamp_ns: i64, leap_ns: i64) {
        self.gaps[0] = self.gaps[1];
        if let Some(newest_ns) = self.newest_ns() {
            self.gaps[1].add(stamp_ns - newest_ns, self.interval_ns, leap_ns);
            self.counts.missed = self.gaps[1].missed;
        }
    }

    /// Takes an image on the timeline.
    pub fn accept(&mut self, image: Stamped<T>, closed_ns: Option<i64>) {
        (self.dead, self.dead_on_arrival) = (false, false);
        self.end_detour();
        push_bounded(&mut self.recent_ns, image.stamp_ns, self.limits.capacity + 1);
        if Some(image.stamp_ns) > closed_ns {
            self.queue.push_back(image);
        } else {
            self.counts.late += 1;
        }
    }

    /// Takes an image off the timeline.
    pub fn detour(&mut self, image: Stamped<T>, leap_ns: i64) {
        if self.detour.back().is_some_and(|last| !(1..=leap_ns).contains(&(image.stamp_ns - last.stamp_ns))) {
            self.end_detour();
        }
        self.counts.out_of_order += 1;
        self.detour_frames += 1;
        // A camera that falls silent at the jump delays the decision by a frame or two.
        push_bounded(&mut self.detour, image, 2 * BACKWARD_FRAMES);
    }

    pub fn detour_start_ns(&self) -> Option<i64> {
        self.detour.front().map(|image| image.stamp_ns)
    }

    pub fn shares_detour(&self, other: &Self, leap_ns: i64) -> bool {
        let ends = self.detour.back().zip(other.detour.back());
        ends.is_some_and(|(own, other)| (own.stamp_ns - other.stamp_ns).abs() <= leap_ns)
    }

    /// Moves to a new timeline, which this camera's detour may be part of.
    pub fn restart(&mut self, on_detour: bool, leap_ns: i64) {
        let ends = self.newest_ns().zip(self.detour_start_ns().filter(|_| on_detour));
        if let Some((_, start_ns)) = ends.filter(|(end_ns, start_ns)| (1..=MAX_GAP_NS).contains(&(start_ns - end_ns))) {
            self.count_missed(start_ns, leap_ns);
        }
        self.recent_ns.clear();
        if on_detour {
            for image in std::mem::take(&mut self.detour) {
                self.counts.out_of_order -= 1;
                self.count_missed(image.stamp_ns, leap_ns);
                self.accept(image, None);
            }
        }
    }

    /// The oldest image, if it is no newer than this.
    pub fn take_until(&mut self, until_ns: i64) -> Option<Stamped<T>> {
        self.queue.front().filter(|front| front.stamp_ns <= until_ns)?;
        self.queue.pop_front()
    }

    /// Drops the images that cannot follow a set which closed at this stamp.
    pub fn keep_after(&mut self, closed_ns: i64, leap_ns: i64) {
        while self.take_until(closed_ns).is_some() {
            self.counts.late += 1;
        }
        // Before the first set there is no timeline to hold an image against.
        if self.queue.front().is_some_and(|front| (front.stamp_ns - closed_ns) / 2 > leap_ns) {
            self.counts.out_of_order += self.queue.drain(..).count() as u64;
            self.recent_ns.clear();
        }
    }

    fn end_detour(&mut self) {
        self.detour.clear();
        self.detour_frames = 0;
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, capacity: usize) {
    if queue.len() == capacity {
        queue.pop_front();
    }
    queue.push_back(item);
}
