//! Messages in, estimates out. The node and `rigodom run` both drive this, so a bag gives one trajectory.
//!
//! Every `now` is the time since the start: by the wall clock in the node, by the recording's for a bag.
//! It decides how long to wait for a calibration and what to report, never what the motion is.

mod health;
pub(crate) mod params;
pub(crate) mod sync;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::VecDeque;
use std::time::Duration;

pub(crate) use health::{Health, Level, Publishers};
use nalgebra::Isometry3;
use tracing::{info, warn};
use watch::Watch;

use crate::calibration::{Bearing, Calibration, Calibrator, Stated, Topics};
use crate::messages::{CameraInfo, RawImage, TfMessage};
use crate::pipeline::params::Params;
use crate::pipeline::sync::{Counts, Set, Stamped, Synchronizer};
use crate::{Camera, Distortion, Error, Estimate, FrameSet, Lens, Odometry, Result, Rig};

/// A backlog that has not cleared in this time is overload, not a burst.
const BACKLOG_PATIENCE: Duration = Duration::from_millis(500);

/// A frame set that has been tracked.
pub(crate) struct Step<D> {
    pub estimate: Estimate,
    /// By the camera's index in the rig.
    pub images: Vec<Option<RawImage<D>>>,
    /// When the last of them arrived.
    pub arrived: Duration,
}

struct Arrival<D> {
    message: RawImage<D>,
    at: Duration,
}

/// Calibration, frame sets and the tracker. `D` owns an image's bytes.
pub(crate) struct Pipeline<D = Vec<u8>> {
    params: Params,
    calibrator: Calibrator,
    calibration: Calibration,
    sync: Synchronizer<Arrival<D>>,
    /// Closed sets, oldest first.
    ready: VecDeque<Set<Arrival<D>>>,
    odometry: Odometry,
    /// The input index of each camera that the tracker has now, pair by pair. Empty until it starts.
    inputs: Vec<usize>,
    /// When to start with the pairs that are complete. `None` before the first image.
    start_by: Option<Duration>,
    behind_since: Option<Duration>,
    epoch: u32,
    watch: Watch,
}

impl<D: AsRef<[u8]>> Pipeline<D> {
    /// Opens the backend at once, so that a missing GPU shows at the start and the first images do not wait for it.
    pub fn new(params: &Params, topics: Vec<Topics>, stated: Stated) -> Result<Self> {
        let cameras = topics.len();
        params.check_cameras(cameras)?;
        let mut pipeline = Self {
            params: params.clone(),
            calibrator: Calibrator::new(params, topics, stated),
            calibration: Calibration::default(),
            sync: Synchronizer::new(cameras, params.sync_limits()),
            ready: VecDeque::new(),
            odometry: Odometry::new(stand_in_rig()?, &params.settings())?,
            inputs: Vec::new(),
            start_by: None,
            behind_since: None,
            epoch: 0,
            watch: Watch::new(cameras),
        };
        pipeline.calibrate(Duration::ZERO)?;
        Ok(pipeline)
    }

    pub fn on_camera_info(&mut self, camera: usize, info: CameraInfo) {
        self.calibrator.on_camera_info(camera, info);
    }

    /// Takes `/tf` and `/tf_static` alike.
    pub fn on_transforms(&mut self, message: &TfMessage) {
        self.calibrator.on_transforms(message);
    }

    /// Takes an image, or the reason that it could not be decoded. A bad one is counted and reported, not returned.
    pub fn on_image(&mut self, camera: usize, message: Result<RawImage<D>>, now: Duration) -> Result<()> {
        self.start_by.get_or_insert(now + Duration::from_secs_f64(self.params.startup_timeout_s));
        self.watch.cameras[camera].heard = Some(now);
        let message = match message.and_then(|message| self.check_image(camera, message)) {
            Ok(message) => message,
            Err(error) => {
                let counts = self.sync.counts_mut(camera);
                (counts.received, counts.bad) = (counts.received + 1, counts.bad + 1);
                self.watch.cameras[camera].bad = Some((now, error.to_string()));
                return Ok(());
            }
        };
        let stamp_ns = message.header.stamp.ns();
        self.sync.push(camera, stamp_ns, Arrival { message, at: now });
        self.collect(now);
        self.submit(camera, stamp_ns)
    }

    /// Ends a recording: closes the open sets and stops waiting for calibration. Call [`step`](Self::step) after it.
    pub fn flush(&mut self, now: Duration) {
        self.start_by = Some(Duration::ZERO);
        self.sync.flush();
        self.ready.extend(std::iter::from_fn(|| self.sync.pop()));
        self.collect(now);
    }

    /// Under overload, drops all sets but the newest. A live caller does this before each step; a recording skips none.
    pub fn shed_load(&mut self, now: Duration) {
        if self.ready.len() < 2 || self.inputs.is_empty() {
            self.behind_since = None;
        } else if now.saturating_sub(*self.behind_since.get_or_insert(now)) >= BACKLOG_PATIENCE {
            self.drop_oldest(1, now);
        }
    }

    /// Whether [`step`](Self::step) has a set to track.
    pub fn has_work(&self) -> bool {
        !self.ready.is_empty() && !self.inputs.is_empty()
    }

    /// Tracks the oldest set, if one is ready. `publish` gets the estimate before the keyframe work is done.
    pub fn step(&mut self, now: Duration, publish: impl FnOnce(&Estimate)) -> Result<Option<Step<D>>> {
        self.calibrate(now)?;
        let Some(Set { mut images, epoch, .. }) = self.next_set(now) else { return Ok(None) };
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.odometry.resume();
        }
        let used: Vec<_> = self.inputs.iter().map(|&input| images[input].take()).collect();
        let mut set = FrameSet::new();
        for (camera, Stamped { stamp_ns, image }) in present(&used) {
            set.insert(camera, *stamp_ns, image.message.view()?);
        }
        let tracked = self.odometry.track(&set)?;
        let estimate = tracked.estimate().clone();
        publish(&estimate);
        tracked.finish()?;

        self.watch.on_estimate(&estimate, self.params.image_jitter_threshold_ms, now);
        let arrived = present(&used).map(|(_, stamped)| stamped.image.at).max().unwrap_or(now);
        let images = used.into_iter().map(|stamped| Some(stamped?.image.message)).collect();
        Ok(Some(Step { estimate, images, arrived }))
    }

    /// Restarts tracking at the identity.
    pub fn reset(&mut self) {
        self.odometry.reset();
        self.watch.latest = None;
    }

    /// The tracker. Its rig is the real one once a set has been tracked.
    pub fn odometry(&self) -> &Odometry {
        &self.odometry
    }

    /// The frame whose motion is estimated.
    pub fn base_frame(&self) -> &str {
        &self.calibration.base_frame
    }

    /// How often time has gone back.
    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    pub fn topics(&self, camera: usize) -> &Topics {
        self.calibrator.topics(camera)
    }

    pub fn counts(&self, camera: usize) -> &Counts {
        self.sync.counts(camera)
    }

    fn check_image(&mut self, camera: usize, message: RawImage<D>) -> Result<RawImage<D>> {
        let image = message.view()?;
        let size = [image.width(), image.height()];
        self.calibrator.on_image(camera, size, &message.header.frame_id).map_err(Error::Image)?;
        Ok(message)
    }

    /// Starts the upload of an image that has just arrived, if it belongs to the next set to track.
    fn submit(&mut self, input: usize, stamp_ns: i64) -> Result<()> {
        let next = self.sync.oldest(input).filter(|oldest| oldest.stamp_ns == stamp_ns && self.ready.is_empty());
        let (Some(next), Some(camera)) = (next, self.inputs.iter().position(|&known| known == input)) else {
            return Ok(());
        };
        match self.odometry.submit(camera, stamp_ns, next.image.message.view()?) {
            // The rig or the timeline is about to change. Tracking does not need this head start.
            Err(Error::Image(_) | Error::FrameSet(_)) => Ok(()),
            result => result,
        }
    }

    /// Hands the tracker the latest calibration, once it is complete or the wait is over.
    pub fn calibrate(&mut self, now: Duration) -> Result<()> {
        let waiting = self.inputs.is_empty();
        match self.calibrator.update() {
            Some(calibration) => self.calibration = calibration,
            None if waiting => {}
            None => return Ok(()),
        }
        let Calibration { rig, inputs, complete, remarks, .. } = &self.calibration;
        let due = *complete || !waiting || self.start_by.is_some_and(|start_by| now >= start_by);
        let Some(rig) = rig.as_ref().filter(|_| due) else {
            self.inputs.clear();
            return Ok(());
        };
        if rig != self.odometry.rig() {
            self.odometry.set_rig(rig.clone())?;
            self.watch.on_new_rig();
        }
        self.inputs.clone_from(inputs);
        for remark in remarks.iter().filter(|remark| !self.watch.told.contains(remark)) {
            match remark.bearing {
                Bearing::Source => info!("{}", remark.text),
                Bearing::Hint => warn!("{}", remark.text),
                Bearing::Doubt | Bearing::Missing | Bearing::Refused => {}
            }
        }
        self.watch.told.clone_from(remarks);
        Ok(())
    }

    /// Queues the sets that have closed. Before the start the pairs are unknown, so every set is kept.
    fn collect(&mut self, now: Duration) {
        while let Some(mut set) = self.sync.pop() {
            if self.inputs.is_empty() || self.admit(&mut set, now) {
                self.ready.push_back(set);
            }
        }
        // A camera that dies releases the sets that waited for it all at once.
        self.drop_oldest(self.params.sync_limits().capacity, now);
    }

    fn next_set(&mut self, now: Duration) -> Option<Set<Arrival<D>>> {
        while self.has_work() {
            let mut set = self.ready.pop_front()?;
            if self.admit(&mut set, now) {
                return Some(set);
            }
        }
        None
    }

    /// Removes the images that the rig cannot use, and says whether the rest is worth tracking.
    fn admit(&mut self, set: &mut Set<Arrival<D>>, now: Duration) -> bool {
        let cameras = self.odometry.rig().cameras();
        for (input, slot) in set.images.iter_mut().enumerate() {
            let camera = self.inputs.iter().position(|&known| known == input).map(|camera| &cameras[camera]);
            let fits = |message: &RawImage<D>| {
                camera.is_some_and(|camera| {
                    [camera.width, camera.height] == [message.width, message.height].map(|side| side as usize)
                })
            };
            if slot.take_if(|stamped| !fits(&stamped.image.message)).is_some() {
                self.sync.counts_mut(input).uncalibrated += 1;
            }
        }
        let (pairs, _) = self.inputs.as_chunks::<2>();
        let stamp_ns = |input: usize| set.images[input].as_ref().map(|stamped| stamped.stamp_ns);
        self.watch.on_set(pairs, stamp_ns, self.sync.interval_ns(), now);
        let whole_pair = pairs.iter().any(|pair| pair.iter().all(|&input| stamp_ns(input).is_some()));
        let live = self.inputs.iter().filter(|&&input| set.live[input]).count();
        let admitted = whole_pair && present(&set.images).count() >= self.params.min_num_images.min(live);
        if !admitted {
            present(&set.images).for_each(|(input, _)| self.sync.counts_mut(input).unpaired += 1);
        }
        admitted
    }

    fn drop_oldest(&mut self, keep: usize, now: Duration) {
        for set in self.ready.drain(..self.ready.len().saturating_sub(keep)) {
            for (input, _) in present(&set.images) {
                let counts = self.sync.counts_mut(input);
                *if self.inputs.is_empty() { &mut counts.uncalibrated } else { &mut counts.skipped } += 1;
            }
            if !self.inputs.is_empty() {
                self.watch.on_skip(now);
            }
        }
    }
}

/// The filled slots, with their indices.
fn present<T>(slots: &[Option<T>]) -> impl Iterator<Item = (usize, &T)> {
    slots.iter().enumerate().filter_map(|(index, slot)| Some((index, slot.as_ref()?)))
}

/// The smallest rig that the tracker opens its backend for. It never sees an image.
fn stand_in_rig() -> Result<Rig> {
    let lens = Lens::new([128.0; 2], [63.5; 2], Distortion::None)?;
    let camera = |name, x| Camera::new(name, lens.clone(), [128; 2], Isometry3::translation(x, 0.0, 0.0));
    Rig::from_consecutive_pairs(vec![camera("left stand-in", 0.0), camera("right stand-in", 0.1)])
}
