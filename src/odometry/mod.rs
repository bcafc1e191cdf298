//! The public tracker. `step` has its algorithm.

mod checks;
mod clock;
mod estimate;
mod health;
mod inertial;
mod keyframe;
mod pose_covariance;
mod rig_change;
mod smooth_pose;
mod step;
#[cfg(test)]
mod tests;
mod tracked;
mod tracker;

use clock::{Clock, Interval};
pub use estimate::{Condition, Estimate, ImuMotion, Motion, PairStatus, State, Track};
pub(crate) use health::Texture;
use inertial::{Alignment, propagate};
pub use keyframe::Keyframe;
pub(crate) use keyframe::RelativePose;
use smooth_pose::SmoothPose;
use step::{FramePose, Outcome};
pub use tracked::Tracked;
use tracker::Tracker;

use crate::estimator::{Estimator, PairTally};
use crate::frontend::Opener;
use crate::image::ImageRef;
use crate::imu::Fusion;
use crate::{Backend, Error, FrameSet, Image, OnGpuFault, Result, Rig, Settings};

/// Images that are further apart are not of one instant.
const MAX_SKEW_NS: u64 = 1_000_000_000;

/// Tracks a rig through its frame sets.
///
/// A frame set has three steps. [`submit`](Self::submit) offers each image as it arrives, [`track`](Self::track)
/// returns the pose, and [`Tracked::finish`] does the work that the pose need not wait for. [`step`](Self::step) does all.
pub struct Odometry {
    rig: Rig,
    settings: Settings,
    opener: Opener,
    tracker: Tracker,
    /// The tracker of a new rig, which takes over once the old one has given it a pose to start from.
    successor: Option<Tracker>,
    clock: Clock,
    output: SmoothPose,
    /// `None` unless the settings ask for it.
    fusion: Option<Fusion>,
    alignment: Alignment,
    /// Until it is taken.
    keyframe: Option<Keyframe>,
    /// The GPU fault that ended tracking.
    fatal: Option<Error>,
}

impl Odometry {
    /// Opens the backend and allocates all that the rig needs.
    ///
    /// The GPU is used through the CUDA context that is current, or else the first device's primary context. A primary
    /// context is retained. Whoever destroys any other must first drop the tracker and each [`Release`](crate::Release) of
    /// it, as their memory and events go with the context.
    pub fn new(rig: Rig, settings: &Settings) -> Result<Self> {
        settings.check()?;
        Self::with_opener(rig, settings, Opener::new(settings, |warning| warning.log())?)
    }

    /// `settings` must have passed their check.
    pub(crate) fn with_opener(rig: Rig, settings: &Settings, mut opener: Opener) -> Result<Self> {
        let estimator = Estimator::new(&rig, settings);
        let frontend = opener.open(&estimator.shape())?;
        let tracker = Tracker::new(&rig, estimator, frontend);
        Ok(Self {
            fusion: settings.fuse_imu.then(|| Fusion::new(rig.imu().copied(), !settings.online_calibration)),
            alignment: Alignment::at_start(settings),
            rig,
            settings: settings.clone(),
            opener,
            tracker,
            successor: None,
            clock: Clock::default(),
            output: SmoothPose::new(settings),
            keyframe: None,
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

    /// Offers one image of the next frame set before the others arrive. Optional; the poses are the same.
    ///
    /// Work on it starts at once if the pose is likely to need all of it, as in rough motion.
    pub fn submit(&mut self, camera: usize, stamp_ns: i64, image: Image) -> Result<()> {
        self.check_image(camera, [image.width(), image.height()])?;
        self.tracker.submit(camera, stamp_ns, ImageRef::Host(image)).or_else(|fault| self.fall_back(fault))
    }

    /// Finds the pose of a frame set. Its stamp must be later than the previous set's.
    pub fn track<'a>(&'a mut self, set: &'a FrameSet<'a>) -> Result<Tracked<'a>> {
        let stamp_ns = set.stamp_ns().ok_or_else(|| Error::FrameSet("the frame set has no image".into()))?;
        self.check_set(set)?;
        if let Some(stale) = set.frames.iter().find(|frame| frame.stamp_ns.abs_diff(stamp_ns) > MAX_SKEW_NS) {
            return Err(Error::FrameSet(format!(
                "the image of camera {} is stamped {} ns, over a second before the set's newest: check its clock",
                stale.camera, stale.stamp_ns
            )));
        }
        let interval = self.clock.tick(stamp_ns)?;
        self.fusion.iter_mut().for_each(|fusion| fusion.advance(stamp_ns));
        let found = self.surviving_faults(set, interval, |odometry| odometry.find_pose(set, interval));
        // A fault may have come before the filter was propagated.
        let FramePose { motion, outcome } = found.inspect_err(|_| propagate(&mut self.fusion))?;
        let motion = self.align(motion, interval);
        let estimate = self.estimate(set, stamp_ns, motion, &outcome);
        Ok(Tracked { odometry: self, set, estimate, interval, outcome: Some(outcome) })
    }

    /// [`track`](Self::track) and [`finish`](Tracked::finish) in one call. Device images are free when it returns.
    pub fn step(&mut self, set: &FrameSet) -> Result<Estimate> {
        let tracked = self.track(set)?;
        let (estimate, interval) = (tracked.estimate().clone(), tracked.interval);
        let release = tracked.finish()?;
        self.surviving_faults(set, interval, |_| release.wait())?;
        Ok(estimate)
    }

    /// Goes on from the last pose after the clock went back: the next frame set may have any stamp.
    pub fn resume(&mut self) {
        self.clock.forget_stamp();
        self.output.since_keyframe = Default::default();
        self.fusion.iter_mut().for_each(Fusion::interrupt);
        self.tracker.forget();
    }

    /// Forgets the poses and the landmarks. The next pose is the origin.
    pub fn reset(&mut self) {
        (self.clock, self.output) = (Clock::default(), SmoothPose::new(&self.settings));
        (self.alignment, self.keyframe) = (Alignment::at_start(&self.settings), None);
        self.fusion.iter_mut().for_each(Fusion::interrupt);
        self.tracker.forget();
    }

    /// The landmarks found in the latest frame set. There are none unless its pose was measured from them.
    pub fn tracks(&self) -> Vec<Track> {
        self.tracker.tracks(&self.output.odom_from_base())
    }

    #[cfg(feature = "recording")]
    pub(crate) fn opener(&self) -> &Opener {
        &self.opener
    }

    /// What the search for new landmarks has shown of the view of the pair with this index.
    pub(crate) fn texture(&self, pair: usize) -> Texture {
        self.rig.pairings().nth(pair).map_or(Texture::Unknown, |cameras| self.tracker.texture(cameras))
    }

    /// How long the frames of this rig have waited for the window's thread, in all.
    #[cfg(feature = "cli")]
    pub(crate) fn window_wait(&self) -> std::time::Duration {
        self.tracker.estimator.window_wait()
    }

    fn estimate(&mut self, set: &FrameSet, stamp_ns: i64, motion: Option<Motion>, outcome: &Outcome) -> Estimate {
        let solution = if let Outcome::Measured(solution) = outcome { Some(&**solution) } else { None };
        let tally = |tracker: &Tracker, pair| match outcome {
            Outcome::Measured(solution) => solution.tallies[pair],
            Outcome::Started => PairTally { inliers: tracker.estimator.tracked_count(pair), ..PairTally::default() },
            Outcome::Waiting | Outcome::Bridged | Outcome::Unmeasured => PairTally::default(),
        };
        let pairs: Vec<_> = self.rig.pairings().map(|pair| self.tracker.status(set, pair, tally)).collect();
        let inliers = pairs.iter().map(|pair| pair.inliers).sum();
        let state = match outcome {
            _ if matches!(self.alignment, Alignment::Waiting { .. }) => State::Waiting,
            Outcome::Waiting => State::Waiting,
            Outcome::Bridged if self.output.has_measured_twist() => State::Degraded,
            Outcome::Bridged => State::Coasting,
            Outcome::Unmeasured if motion.is_some() => State::Coasting,
            Outcome::Unmeasured => State::Lost,
            Outcome::Started | Outcome::Measured(_) => {
                health::measured_state(&pairs, inliers, solution.is_some_and(|solution| solution.is_contested))
            }
        };
        let residual_px = solution.map_or(0.0, |solution| solution.residual_px);
        let imu = self.fusion.as_ref().map(Fusion::status);
        Estimate { stamp_ns, state, motion, cameras: set.frames.len(), inliers, residual_px, pairs, imu }
    }

    /// Runs a part of a frame set's work, and after a GPU fault runs it again on the CPU.
    fn surviving_faults<T>(
        &mut self,
        set: &FrameSet,
        interval: Interval,
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        work(self).or_else(|fault| {
            self.fall_back(fault.clone())?;
            if set.on_device().next().is_some() {
                return Err(Error::DeviceImage(format!(
                    "{fault}. The device images are lost: pass host images from the next set on"
                )));
            }
            self.tracker.begin(set, interval, self.output.twist())?;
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
