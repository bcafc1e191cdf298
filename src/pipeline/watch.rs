//! What the pipeline remembers only to report it.

use std::collections::HashMap;
use std::time::Duration;

use tracing::warn;

use super::health::{Fault, Publishers};
use crate::Estimate;
use crate::calibration::Remark;
use crate::sync::Counts;

/// A lasting fault is logged this often.
const LOG_PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct CameraWatch {
    /// When its last image arrived, good or bad.
    pub heard: Option<Duration>,
    /// When its last bad image arrived, and what was wrong with it.
    pub bad: Option<(Duration, String)>,
    /// For a left camera: when its pair last fell into two sets, and by how much its stamps differed.
    pub skew: Option<(Duration, i64)>,
    /// Of its image topic and its CameraInfo topic.
    pub publishers: [Publishers; 2],
    /// Its counts at the start and at the end of the last whole window.
    pub window: [Counts; 2],
    /// The stamp of its last image in a set that lacked its partner.
    alone_ns: Option<i64>,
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

    /// Measures the skew of a pair whose images fall into neighbouring sets.
    pub fn on_pair(&mut self, pair: [usize; 2], stamps_ns: [Option<i64>; 2], interval_ns: Option<i64>, now: Duration) {
        let (alone, partner, stamp_ns) = match stamps_ns {
            [Some(stamp_ns), None] => (pair[0], pair[1], stamp_ns),
            [None, Some(stamp_ns)] => (pair[1], pair[0], stamp_ns),
            _ => return,
        };
        self.cameras[alone].alone_ns = Some(stamp_ns);
        let skew_ns = self.cameras[partner].alone_ns.map(|partner_ns| (stamp_ns - partner_ns).abs());
        // Further apart, they are two frames that each lost an image.
        if let Some((skew_ns, _)) =
            skew_ns.zip(interval_ns).filter(|(skew_ns, interval_ns)| *skew_ns <= interval_ns / 2 + 1)
        {
            self.cameras[pair[0]].skew = Some((now, skew_ns));
        }
    }
}
