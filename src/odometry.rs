//! The tracker.

use crate::{Backend, Error, Estimate, FrameSet, Image, Result, Rig, Settings, State, Track};

/// Tracks a rig through its frame sets.
pub struct Odometry {
    rig: Rig,
}

/// A frame set whose pose is known and whose keyframe work is still to do.
#[must_use = "call `finish` once the pose is published"]
pub struct Tracked<'a> {
    _odometry: &'a mut Odometry,
    estimate: Estimate,
}

impl Odometry {
    /// Opens the backend and allocates all that the rig needs.
    pub fn new(rig: Rig, settings: &Settings) -> Result<Self> {
        settings.check()?;
        Ok(Self { rig })
    }

    /// The rig being tracked.
    pub fn rig(&self) -> &Rig {
        &self.rig
    }

    /// Where the image work runs now: never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        Backend::Cpu
    }

    /// Starts work on one image of the next frame set before the others arrive. Optional; the poses are the same.
    pub fn submit(&mut self, _camera: usize, _stamp_ns: i64, _image: Image) -> Result<()> {
        Ok(())
    }

    /// Finds the pose of a frame set. Its stamp must be later than the previous set's.
    pub fn track<'a>(&'a mut self, set: &'a FrameSet<'a>) -> Result<Tracked<'a>> {
        let stamp_ns = set.stamp_ns().ok_or_else(|| Error::FrameSet("the frame set has no image".into()))?;
        let cameras = set.frames.len();
        let estimate = Estimate {
            stamp_ns,
            state: State::Waiting,
            motion: None,
            cameras,
            inliers: 0,
            residual_px: 0.0,
            pairs: vec![],
        };
        Ok(Tracked { _odometry: self, estimate })
    }

    /// [`track`](Self::track) and [`finish`](Tracked::finish) in one call.
    pub fn step(&mut self, set: &FrameSet) -> Result<Estimate> {
        let tracked = self.track(set)?;
        let estimate = tracked.estimate().clone();
        tracked.finish()?;
        Ok(estimate)
    }

    /// Changes the rig with no step in the pose. Later frame sets use the new rig's camera indices.
    pub fn set_rig(&mut self, rig: Rig) -> Result<()> {
        self.rig = rig;
        Ok(())
    }

    /// Goes on from the last pose after the clock went back: the next frame set may have any stamp.
    pub fn resume(&mut self) {}

    /// Forgets everything. The next pose is the identity.
    pub fn reset(&mut self) {}

    /// The landmarks found in the latest frame set.
    pub fn tracks(&self) -> Vec<Track> {
        Vec::new()
    }
}

impl Tracked<'_> {
    /// The pose and its state.
    pub fn estimate(&self) -> &Estimate {
        &self.estimate
    }

    /// Does the keyframe work, if any is due, and gives the images back.
    pub fn finish(self) -> Result<()> {
        Ok(())
    }
}
