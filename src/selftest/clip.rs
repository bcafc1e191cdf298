//! A short simulated run, held in memory and played back and forth.

use anyhow::Result;

use super::strict_settings;
use crate::cuda::Context;
use crate::cuda::injection::Injection;
use crate::frontend::Opener;
use crate::image::{Shot, restamped_frame_set};
use crate::sim::{LensKind, Simulator, standard_path, standard_rig};
use crate::{Estimate, FrameSet, Odometry, Rig, Settings};

const INTERVAL_NS: i64 = 33_333_333;
/// By then the path is up to speed.
pub(super) const START_S: f64 = 2.0;

pub struct Clip {
    pub rig: Rig,
    pub(crate) sets: Vec<Vec<Shot>>,
}

pub(super) fn injected_tracker(
    rig: &Rig,
    settings: &Settings,
    context: &Context,
    injection: Injection,
) -> Result<Odometry> {
    Ok(Odometry::with_opener(rig.clone(), settings, Opener::with_injection(context, settings, injection))?)
}

impl Clip {
    pub fn new(pairs: usize, size: [usize; 2], frames: usize) -> Result<Self> {
        Self::along(pairs, size, (0..frames).map(|frame| START_S + (frame as i64 * INTERVAL_NS) as f64 * 1e-9))
    }

    /// The rig stands where [`new`](Self::new) starts, and only the noise changes.
    #[cfg(feature = "internals")]
    pub fn at_rest(pairs: usize, size: [usize; 2], frames: usize) -> Result<Self> {
        Self::along(pairs, size, std::iter::repeat_n(START_S, frames))
    }

    fn along(pairs: usize, size: [usize; 2], times_s: impl Iterator<Item = f64>) -> Result<Self> {
        let rig = standard_rig(pairs, size, LensKind::Radtan)?;
        let simulator = Simulator::new(&rig, 1);
        let sets = times_s
            .zip(0..)
            .map(|(time_s, frame)| simulator.shots(frame * INTERVAL_NS, &standard_path(time_s)))
            .collect();
        Ok(Self { rig, sets })
    }

    pub(crate) fn shots(&self, frame: usize) -> &[Shot] {
        let last = self.sets.len() - 1;
        &self.sets[last - (frame % (2 * last)).abs_diff(last)]
    }

    pub(crate) fn stamp_ns(frame: usize) -> i64 {
        frame as i64 * INTERVAL_NS
    }

    /// Any frame, however far past the end.
    pub fn set(&self, frame: usize) -> Result<FrameSet<'_>> {
        Ok(restamped_frame_set(self.shots(frame), |_| Self::stamp_ns(frame))?)
    }

    /// A tracker on the GPU that reports faults and does not hide them.
    pub fn gpu_tracker(&self, context: &Context, injection: Injection) -> Result<Odometry> {
        injected_tracker(&self.rig, &strict_settings(), context, injection)
    }

    /// Plays it there and back as a rough robot would: with gaps, missing cameras, and images submitted in vain.
    pub(crate) fn play(&self, odometry: &mut Odometry) -> Result<Vec<Estimate>> {
        let cameras = self.rig.cameras().len();
        let frames = (0..2 * self.sets.len()).filter(|frame| !matches!(frame % self.sets.len(), 20..));
        let step = |frame: usize| {
            for offered in [frame + 5, frame].into_iter().filter(|_| frame % 2 == 1) {
                for shot in self.shots(offered).iter().rev() {
                    odometry.submit(shot.camera, Self::stamp_ns(offered), shot.content.view()?)?;
                }
            }
            let mut set = self.set(frame)?;
            set.frames.retain(|image| frame % 7 != 6 || image.camera != frame % cameras);
            Ok(odometry.step(&set)?)
        };
        frames.map(step).collect()
    }
}
