//! What the pipeline remembers only to report it.

use std::collections::HashMap;
use std::time::Duration;

use tracing::warn;

use super::health::{Fault, Publishers};
use crate::Estimate;
use crate::calibration::Remark;
use crate::pipeline::sync::Counts;

/// A lasting fault is logged this often.
const LOG_PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct CameraWatch {
    /// When its last image arrived, good or bad.
    pub heard: Option<Duration>,
    /// When its last bad image arrived, and what was wrong with it.
    pub bad: Option<(Duration, String)>,
    /// For a left camera: the last time that its pair was split from itself or from another pair.
    pub skew: Option<Skew>,
    /// Of its image topic and its CameraInfo topic.
    pub publishers: [Publishers; 2],
    /// Its counts at the start and at the end of the last whole window.
    pub window: [Counts; 2],
    /// The stamp of its last image in a set.
    last_ns: Option<i64>,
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
    pub last_skip: Option<Duration>,
    pub skipped_sets: u64,
    /// The remarks on the calibration in use, which are logged once.
    pub told: Vec<Remark>,
    logged: HashMap<Fault, Duration>,
}

impl Watch {
    pub fn new(cameras: usize) -> Self {
        Self { cameras: (0..cameras).map(|_| CameraWatch::default()).collect(), ..Self::default() }
    }

    /// Whether to log a fault now. If so, it is not due again for a while.
    pub fn is_due(&mut self, fault: Fault, now: Duration) -> bool {
        let due = self.logged.get(&fault).is_none_or(|&logged| now >= logged + LOG_PERIOD);
        if due {
            self.logged.insert(fault, now);
        }
        due
    }

    pub fn on_estimate(&mut self, estimate: &Estimate, jitter_threshold_ms: f64, now: Duration) {
        let previous = self.latest.replace((now, estimate.clone()));
        let gap_ms = previous.map_or(0.0, |(_, previous)| (estimate.stamp_ns - previous.stamp_ns) as f64 / 1e6);
        if gap_ms > jitter_threshold_ms && self.is_due(Fault::Gap, now) {
            warn!("{gap_ms:.1} ms between frame sets, over image_jitter_threshold_ms ({jitter_threshold_ms})");
        }
    }

    /// The last estimate's pairs are those of the old rig.
    pub fn on_new_rig(&mut self) {
        self.latest.iter_mut().for_each(|(_, estimate)| estimate.pairs.clear());
    }

    pub fn on_skip(&mut self, now: Duration) {
        self.last_skip = Some(now);
        self.skipped_sets += 1;
    }

    /// Measures the skew within and between the pairs. `stamp_ns` is that of a camera's image in this set.
    pub fn on_set(
        &mut self,
        pairs: &[[usize; 2]],
        stamp_ns: impl Fn(usize) -> Option<i64>,
        interval_ns: Option<i64>,
        now: Duration,
    ) {
        for &[left, right] in pairs {
            let absent_pairs = pairs.iter().filter(|pair| pair.iter().all(|&camera| stamp_ns(camera).is_none()));
            let mut candidates =
                [[left, right], [right, left]].into_iter().chain(absent_pairs.map(|pair| [left, pair[0]]));
            let skew = candidates.find_map(|[present, absent]| {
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
