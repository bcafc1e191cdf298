//! What the pipeline remembers only to report it.

use std::time::Duration;

use super::corrections::CorrectionWatch;
use super::sync::Counts;
use crate::Estimate;

#[derive(Default)]
pub(super) struct CameraWatch {
    /// When its last image arrived, good or bad.
    pub heard: Option<Duration>,
    /// When its last bad image arrived, and what was wrong with it.
    pub bad: Option<(Duration, String)>,
    /// For a left camera: the last time that its pair was split.
    pub skew: Option<Skew>,
    /// `None` where there is no ROS graph to ask, as for a recording.
    pub advice: Option<Advice>,
    /// Its counts at the start and at the end of the last whole window.
    pub window: [Counts; 2],
    /// How many of its images had been dropped at the last check, and when that first and last rose.
    pub dropped: (u64, Option<[Duration; 2]>),
    /// The stamp of its last image in a set.
    last_ns: Option<i64>,
}

/// What to add to the news that nothing arrives on a camera's topics.
pub(super) struct Advice {
    pub on_images: String,
    pub on_camera_info: String,
}

/// Two images of one frame that fell into neighbouring sets.
#[derive(Clone, Copy)]
pub(super) struct Skew {
    pub at: Duration,
    pub cameras: [usize; 2],
    pub ns: i64,
}

#[derive(Default)]
pub(super) struct Watch {
    pub cameras: Vec<CameraWatch>,
    pub window_end: Duration,
    /// The last estimate, and when it was made.
    pub latest: Option<(Duration, Estimate)>,
    pub corrections: CorrectionWatch,
    pub last_skip: Option<Duration>,
    pub skipped_sets: u64,
    /// Since when more than one set has been waiting.
    #[cfg(any(test, feature = "ros"))]
    pub behind_since: Option<Duration>,
    /// Where the calibration in use came from, which is logged once.
    pub sources: Vec<String>,
}

impl Watch {
    pub fn new(cameras: usize) -> Self {
        Self { cameras: (0..cameras).map(|_| CameraWatch::default()).collect(), ..Self::default() }
    }

    /// The last estimate's pairs are those of the old rig.
    pub fn on_new_rig(&mut self) {
        self.latest.iter_mut().for_each(|(_, estimate)| estimate.pairs.clear());
        self.corrections = CorrectionWatch::default();
    }

    /// Keeps a pause from counting as anyone's silence.
    pub fn leave_out(&mut self, pause: Duration) {
        let heard = self.cameras.iter_mut().filter_map(|camera| camera.heard.as_mut());
        heard.chain(self.latest.as_mut().map(|(at, _)| at)).for_each(|at| *at += pause);
    }

    pub fn on_skip(&mut self, now: Duration) {
        self.last_skip = Some(now);
        self.skipped_sets += 1;
    }

    /// Measures the skew within each pair. `stamp_ns` is that of a camera's image in this set.
    pub fn on_set(
        &mut self,
        pairs: &[[usize; 2]],
        stamp_ns: impl Fn(usize) -> Option<i64>,
        interval_ns: Option<i64>,
        now: Duration,
    ) {
        for &[left, right] in pairs {
            let skew = [[left, right], [right, left]].into_iter().find_map(|[present, absent]| {
                let earlier_ns = self.cameras[absent].last_ns.filter(|_| stamp_ns(absent).is_none())?;
                let ns = (stamp_ns(present)? - earlier_ns).abs();
                let cameras = [present.min(absent), present.max(absent)];
                // Further apart, they are two frames that each lost an image.
                (ns <= interval_ns? / 2 + 1).then_some(Skew { at: now, cameras, ns })
            });
            self.cameras[left].skew = skew.or(self.cameras[left].skew);
        }
        for (camera, watch) in self.cameras.iter_mut().enumerate() {
            watch.last_ns = stamp_ns(camera).or(watch.last_ns);
        }
    }
}
