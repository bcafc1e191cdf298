//! The IMU's samples on their way to the tracker, and a frame set's wait for them.

use std::collections::VecDeque;
use std::time::Duration;

use super::Pipeline;
use super::input::MAX_STAMP_NS;
use super::queue::present;
use crate::ImuSample;
use crate::imu::MAX_REORDER_NS;

/// Of the samples that wait in either queue: two seconds at 4 kHz.
const MAX_WAITING: usize = 8192;
/// Cameras on the same clock have followed it back within this time.
const MAX_HOLD_NS: i64 = 1_500_000_000;
/// An IMU whose newest sample is this far behind a frame set is not about to reach it.
pub(super) const SILENT_NS: i64 = 250_000_000;
/// Stands for the frame interval until there is a second frame. Few cameras are faster.
const FIRST_INTERVAL_NS: i64 = 10_000_000;

#[derive(Default)]
pub(super) struct ImuFeed {
    /// Those from before there was a tracker.
    early: VecDeque<ImuSample>,
    /// Those from after their clock went back. They would displace the ones that the frame sets before still need.
    held: Vec<ImuSample>,
    /// The stamp of the last usable one that was not held.
    pub last_ns: Option<i64>,
    /// The least of those stamps.
    pub earliest_ns: Option<i64>,
}

impl Pipeline {
    pub(super) fn take_imu(&mut self, sample: ImuSample, frame: &str) {
        if !self.params.fuses_imu() {
            return;
        }
        self.calibrator.on_imu_frame(frame);
        self.watch.imu.first_heard.get_or_insert(self.now);
        if !is_usable(&sample) {
            return self.feed(sample);
        }
        let (stamp_ns, held) = (sample.stamp_ns, &mut self.imu.held);
        if held.last().is_some_and(|last| (stamp_ns - last.stamp_ns).abs() > MAX_REORDER_NS) {
            self.watch.imu.strays += std::mem::take(held).len() as u64;
        }
        let went_back = self.imu.last_ns.is_some_and(|last_ns| last_ns - stamp_ns > MAX_REORDER_NS);
        let tracked_ns = self.watch.latest.as_ref().map(|(_, latest)| self.on_imu_clock(latest.stamp_ns));
        let has_waited = self.imu.held.first().is_some_and(|first| stamp_ns - first.stamp_ns > MAX_HOLD_NS);
        self.imu.held.push(sample);
        if !went_back || Some(stamp_ns) > tracked_ns || has_waited || self.imu.held.len() >= MAX_WAITING {
            self.feed_held_samples();
        }
    }

    pub(super) fn feed_held_samples(&mut self) {
        let mut held = std::mem::take(&mut self.imu.held);
        for sample in held.drain(..) {
            self.imu.earliest_ns = Some(self.imu.earliest_ns.map_or(sample.stamp_ns, |ns| ns.min(sample.stamp_ns)));
            let previous_ns = self.imu.last_ns.replace(sample.stamp_ns);
            self.watch.imu.on_sample(previous_ns.map_or(0, |previous_ns| sample.stamp_ns - previous_ns));
            self.feed(sample);
        }
        self.imu.held = held;
    }

    pub(super) fn feed_early_samples(&mut self) {
        std::mem::take(&mut self.imu.early).into_iter().for_each(|sample| self.feed(sample));
    }

    fn feed(&mut self, sample: ImuSample) {
        match &mut self.tracker.odometry {
            Some(odometry) => odometry.push_imu(sample),
            None => self.imu.early.push_back(sample),
        }
        if self.imu.early.len() > MAX_WAITING {
            self.imu.early.pop_front();
        }
    }

    /// Until when the oldest set waits for the IMU. `None` if it does not.
    pub(super) fn imu_deadline(&self) -> Option<Duration> {
        let (last_ns, set, odometry) = (self.imu.last_ns?, self.ready.front()?, self.odometry()?);
        let (camera, stamp_ns) =
            present(&set.images).map(|(camera, image)| (camera, image.stamp_ns)).max_by_key(|&(_, ns)| ns)?;
        let is_coming = odometry.rig().imu().is_some()
            && self.on_imu_clock(stamp_ns) - last_ns <= SILENT_NS
            && self.flushed_ns != self.sync.closed_ns();
        let interval_ns = self.sync.interval_ns().or(self.sync.usual_step_ns(camera)).unwrap_or(FIRST_INTERVAL_NS);
        let deadline = set.closed_at? + Duration::from_nanos(interval_ns.unsigned_abs() / 2);
        (is_coming && !odometry.has_imu_for(stamp_ns) && self.now < deadline).then_some(deadline)
    }

    /// The IMU's stamp for the instant of an image's, by the time offset as estimated, or else as stated.
    pub(super) fn on_imu_clock(&self, stamp_ns: i64) -> i64 {
        let estimated_s = self.watch.latest.as_ref().and_then(|(_, latest)| Some(latest.imu.as_ref()?.time_offset_s));
        stamp_ns + (estimated_s.unwrap_or_else(|| self.stated_time_offset_s()) * 1e9) as i64
    }

    pub(super) fn stated_time_offset_s(&self) -> f64 {
        self.odometry().and_then(|odometry| odometry.rig().imu()).map_or(0.0, |imu| imu.time_offset_s)
    }

    /// The pose carried forward to the sample that was just taken. It costs some 30 µs, so ask only if it is wanted.
    #[cfg(any(test, feature = "ros"))]
    pub(crate) fn imu_motion(&mut self, sample_stamp_ns: i64) -> Option<crate::ImuMotion> {
        self.tracker
            .odometry
            .as_mut()
            .filter(|_| self.imu.last_ns == Some(sample_stamp_ns))?
            .imu_motion(sample_stamp_ns)
    }
}

/// The tracker counts any other as bad, and it says nothing of the IMU's clock.
fn is_usable(sample: &ImuSample) -> bool {
    sample.stamp_ns.unsigned_abs() < MAX_STAMP_NS && sample.gyro.iter().chain(&sample.accel).all(|it| it.is_finite())
}
