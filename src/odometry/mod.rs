//! The public tracker, and its step.

mod clock;
mod estimate;
mod health;
#[cfg(test)]
mod tests;
mod tracker;
mod trajectory;

use clock::{Clock, Interval};
pub use estimate::{Condition, Estimate, Motion, PairStatus, State, Track};
use health::Tally;
use tracker::Tracker;
use trajectory::Trajectory;

use crate::estimator::{Estimator, Fix};
use crate::frontend::Opener;
use crate::image::ImageRef;
use crate::{Backend, Error, FrameSet, Image, OnGpuFault, Release, Result, Rig, Settings};

/// Images that are further apart are not of one instant.
const MAX_SKEW_NS: u64 = 1_000_000_000;

/// Tracks a rig through its frame sets.
///
/// A frame set has three steps. [`submit`](Self::submit) starts on each image as it arrives, [`track`](Self::track)
/// returns the pose, and [`Tracked::finish`] does the work that the pose need not wait for. [`step`](Self::step) does all.
pub struct Odometry {
    rig: Rig,
    settings: Settings,
    opener: Opener,
    tracker: Tracker,
    /// The tracker of a new rig, which takes over once the old one has given it a pose to start from.
    successor: Option<Tracker>,
    clock: Clock,
    trajectory: Trajectory,
    /// The GPU fault that ended tracking.
    fatal: Option<Error>,
}

/// A frame set whose pose is known and whose keyframe work is still to do.
///
/// Dropping it does that work too, and waits until device images are free, but loses any error.
#[must_use = "call `finish` once the pose is published"]
pub struct Tracked<'a> {
    odometry: &'a mut Odometry,
    set: &'a FrameSet<'a>,
    estimate: Estimate,
    interval: Interval,
    /// `None` once it is done.
    rest: Option<Rest>,
}

/// What is left to do after the pose.
enum Rest {
    Nothing,
    KeepMap(Box<Fix>),
    StartMap,
}

impl Odometry {
    /// Opens the backend and allocates all that the rig needs.
    ///
    /// The GPU is used through the CUDA context that is current, or else the first device's primary context. A primary
    /// context is retained. Whoever destroys any other must drop the tracker first, as its memory goes with the context.
    pub fn new(rig: Rig, settings: &Settings) -> Result<Self> {
        settings.check()?;
        Self::with_opener(rig, settings, Opener::new(settings, |warning| warning.log())?)
    }

    /// `settings` must have passed their check.
    pub(crate) fn with_opener(rig: Rig, settings: &Settings, mut opener: Opener) -> Result<Self> {
        let estimator = Estimator::new(&rig, settings, |_| None);
        let frontend = opener.open(&estimator.shape())?;
        let tracker = Tracker::new(&rig, estimator, frontend);
        Ok(Self {
            rig,
            settings: settings.clone(),
            opener,
            tracker,
            successor: None,
            clock: Clock::default(),
            trajectory: Trajectory::new(settings),
            fatal: None,
        })
    }

    /// The rig being tracked.
    pub fn rig(&self) -> &Rig {
        &self.rig
    }

    /// Where the image work runs now: never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        self.tracker.frontend.backend()
    }

    /// Starts work on one image of the next frame set before the others arrive. Optional; the poses are the same.
    pub fn submit(&mut self, camera: usize, stamp_ns: i64, image: Image) -> Result<()> {
        self.check(camera, &ImageRef::Host(image))?;
        self.tracker.submit(camera, stamp_ns, ImageRef::Host(image)).or_else(|fault| self.fall_back(fault))
    }

    /// Finds the pose of a frame set. Its stamp must be later than the previous set's.
    pub fn track<'a>(&'a mut self, set: &'a FrameSet<'a>) -> Result<Tracked<'a>> {
        let stamp_ns = set.stamp_ns().ok_or_else(|| Error::FrameSet("the frame set has no image".into()))?;
        set.frames.iter().try_for_each(|frame| self.check(frame.camera, &frame.source))?;
        if let Some(stale) = set.frames.iter().find(|frame| frame.stamp_ns.abs_diff(stamp_ns) > MAX_SKEW_NS) {
            return Err(Error::FrameSet(format!(
                "the image of camera {} is stamped {} ns, over a second before the set's newest: check its clock",
                stale.camera, stale.stamp_ns
            )));
        }
        let interval = self.clock.tick(stamp_ns)?;
        let (motion, rest) = self.surviving_faults(set, interval, |odometry| odometry.find_pose(set, interval))?;
        let estimate = self.estimate(set, stamp_ns, motion, &rest);
        Ok(Tracked { odometry: self, set, estimate, interval, rest: Some(rest) })
    }

    /// [`track`](Self::track) and [`finish`](Tracked::finish) in one call. Device images are free when it returns.
    pub fn step(&mut self, set: &FrameSet) -> Result<Estimate> {
        let tracked = self.track(set)?;
        let (estimate, interval) = (tracked.estimate().clone(), tracked.interval);
        let release = tracked.finish()?;
        self.surviving_faults(set, interval, |_| release.wait())?;
        Ok(estimate)
    }

    /// Changes the rig with no step in the pose. Later frame sets use the new rig's camera indices.
    ///
    /// Pairs that are unchanged measure the next pose, and keep what was learnt about their mounts.
    pub fn set_rig(&mut self, rig: Rig) -> Result<()> {
        self.fatal.clone().map_or(Ok(()), Err)?;
        self.tracker.renumber(&self.rig, &rig);
        let known = |pair: usize| Some(self.tracker.estimator.bend(self.tracker.pair_of(&rig.pairs()[pair])?));
        let estimator = Estimator::new(&rig, &self.settings, known);
        self.rig = rig;
        let frontend = self.opener.open(&estimator.shape()).or_else(|fault| {
            self.fall_back(fault)?;
            self.opener.open(&estimator.shape())
        })?;
        self.successor = Some(Tracker::new(&self.rig, estimator, frontend));
        Ok(())
    }

    /// Goes on from the last pose after the clock went back: the next frame set may have any stamp.
    pub fn resume(&mut self) {
        self.clock.forget_stamp();
        self.tracker.forget();
    }

    /// Forgets the poses and the landmarks. The next pose is the identity.
    pub fn reset(&mut self) {
        (self.clock, self.trajectory) = (Clock::default(), Trajectory::new(&self.settings));
        self.tracker.forget();
    }

    /// The landmarks found in the latest frame set.
    pub fn tracks(&self) -> Vec<Track> {
        self.tracker.tracks()
    }

    fn find_pose(&mut self, set: &FrameSet, interval: Interval) -> Result<(Option<Motion>, Rest)> {
        if !self.tracker.estimator.has_map()
            && let Some(successor) = self.successor.take()
        {
            self.tracker = successor;
        }
        let (tracker, trajectory) = (&mut self.tracker, &mut self.trajectory);
        let loaded = tracker.begin(set, interval, trajectory.twist())?;
        if !trajectory.has_started() {
            // Only a map shows that there is something to track, so the first pose waits for it.
            return Ok((tracker.start_map(set)?.then(|| trajectory.start()), Rest::Nothing));
        }
        Ok(match tracker.locate(loaded, &trajectory.predict(interval), interval, trajectory.twist())? {
            Some(fix) => {
                let step = tracker.estimator.world_from_base().inv_mul(&fix.world_from_base);
                (Some(trajectory.measured(interval, &step, &fix.step_covariance)), Rest::KeepMap(Box::new(fix)))
            }
            None => (trajectory.coast(interval), Rest::StartMap),
        })
    }

    fn finish(&mut self, set: &FrameSet, interval: Interval, rest: &Rest) -> Result<()> {
        if let Some(successor) = self.successor.take() {
            self.tracker = successor;
            self.tracker.begin(set, interval, self.trajectory.twist())?;
        }
        match rest {
            Rest::KeepMap(fix) if self.tracker.estimator.has_map() => {
                self.tracker.settle(fix);
                if self.tracker.estimator.keyframe_is_due() {
                    let complete = self.tracker.detect(set)?;
                    if !complete.is_empty() {
                        self.land();
                        self.tracker.add_keyframe(complete)?;
                    }
                }
            }
            Rest::Nothing if self.tracker.estimator.has_map() || !self.trajectory.has_started() => {}
            // Pairs that are not triggered together come in turns, and would each discard the other's map.
            Rest::StartMap if self.tracker.misses_the_map(set) && self.trajectory.was_measured_lately() => {}
            _ if self.tracker.start_map(set)? => self.trajectory.anchor(),
            _ => {}
        }
        if self.tracker.estimator.landing_is_due(interval.ns) {
            self.land();
        }
        Ok(())
    }

    fn land(&mut self) {
        if let Some(correction) = self.tracker.estimator.land() {
            self.trajectory.correct(&correction);
        }
    }

    fn estimate(&self, set: &FrameSet, stamp_ns: i64, motion: Option<Motion>, rest: &Rest) -> Estimate {
        let fix = if let Rest::KeepMap(fix) = rest { Some(&**fix) } else { None };
        let tally = |pair| match rest {
            Rest::KeepMap(fix) => Tally {
                found: fix.found[pair],
                inliers: fix.inliers[pair],
                has_fixed_pattern: fix.has_fixed_pattern[pair],
            },
            Rest::Nothing => Tally { inliers: self.tracker.estimator.followed(pair), ..Tally::default() },
            Rest::StartMap => Tally::default(),
        };
        let pairs: Vec<_> = self.rig.pairs().iter().map(|pair| self.tracker.status(set, pair, tally)).collect();
        let inliers = pairs.iter().map(|pair| pair.inliers).sum();
        let state = match (&motion, rest) {
            (None, Rest::Nothing) => State::Waiting,
            (None, _) => State::Lost,
            (Some(_), Rest::StartMap) => State::Coasting,
            (Some(_), _) => health::state(fix, inliers, pairs.iter().map(|pair| pair.condition)),
        };
        let residual_px = fix.map_or(0.0, |fix| fix.residual_px);
        Estimate { stamp_ns, state, motion, cameras: set.frames.len(), inliers, residual_px, pairs }
    }

    fn check(&self, camera: usize, source: &ImageRef) -> Result<()> {
        self.fatal.clone().map_or(Ok(()), Err)?;
        let cameras = self.rig.cameras();
        let Some(calibrated) = cameras.get(camera) else {
            return Err(Error::FrameSet(format!(
                "there is an image of camera {camera}, but the rig has {} cameras",
                cameras.len()
            )));
        };
        let [width, height] = source.size();
        if [width, height] != [calibrated.width, calibrated.height] {
            return Err(Error::Image(format!(
                "camera {}: the image is {width}x{height}, but its calibration is for {}x{}",
                calibrated.name, calibrated.width, calibrated.height
            )));
        }
        self.tracker.frontend.accepts(source)
    }

    /// Runs a part of a frame set's work, and after a GPU fault runs it again on the CPU.
    fn surviving_faults<T>(
        &mut self,
        set: &FrameSet,
        interval: Interval,
        work: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<T> {
        work(self).or_else(|fault| {
            self.fall_back(fault.clone())?;
            if set.has_leases() {
                return Err(Error::DeviceImage(format!(
                    "{fault}. The device images are lost: pass host images from the next set on"
                )));
            }
            self.tracker.begin(set, interval, self.trajectory.twist())?;
            work(self)
        })
    }

    fn fall_back(&mut self, fault: Error) -> Result<()> {
        if self.settings.on_gpu_fault == OnGpuFault::Exit {
            self.fatal = Some(fault.clone());
            return Err(fault);
        }
        self.opener.give_up_gpu(&fault);
        for tracker in [&mut self.tracker].into_iter().chain(&mut self.successor) {
            tracker.frontend = self.opener.open(&tracker.estimator.shape())?;
            tracker.forget();
        }
        Ok(())
    }
}

impl Tracked<'_> {
    /// The pose and its state.
    pub fn estimate(&self) -> &Estimate {
        &self.estimate
    }

    /// Does the keyframe work, if any is due, and gives the images back.
    pub fn finish(mut self) -> Result<Release> {
        self.do_rest()
    }

    fn do_rest(&mut self) -> Result<Release> {
        let (Some(rest), set, interval) = (self.rest.take(), self.set, self.interval) else {
            return Ok(Release::default());
        };
        self.odometry.surviving_faults(set, interval, |odometry| {
            odometry.finish(set, interval, &rest)?;
            if set.has_leases() { odometry.tracker.frontend.release() } else { Ok(Release::default()) }
        })
    }
}

impl Drop for Tracked<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.do_rest().and_then(|release| release.wait()).ok();
        }
    }
}
