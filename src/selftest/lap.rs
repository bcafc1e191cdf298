//! One simulated lap, held in memory and driven again and again with an IMU, which could not be played backwards.

use anyhow::Result;
use nalgebra::Isometry3;

use super::clip::injected_tracker;
use super::{Clip, strict_settings};
use crate::cuda::Context;
use crate::cuda::injection::Injection;
use crate::image::{Shot, restamped_frame_set};
use crate::sim::{ImuSimulator, LensKind, Simulator, closed_path, standard_rig};
use crate::{FrameSet, Imu, Odometry, Rig, Settings};

/// That makes 1.6 m/s.
const FRAMES: usize = 360;
const IMU_PERIOD_NS: i64 = 5_000_000;

pub struct Lap {
    rig: Rig,
    sets: Vec<Vec<Shot>>,
}

/// Gives one tracker the frame sets of a lap, and the samples before each.
pub struct Drive<'a> {
    lap: &'a Lap,
    imu: ImuSimulator,
}

fn world_from_base(time_s: f64) -> Isometry3<f64> {
    closed_path(time_s / (Clip::stamp_ns(FRAMES) as f64 * 1e-9))
}

fn imu() -> Imu {
    Imu::new(Isometry3::translation(0.05, -0.02, 0.03))
}

impl Lap {
    pub fn new(pairs: usize, size: [usize; 2]) -> Result<Self> {
        let rig = standard_rig(pairs, size, LensKind::Radtan)?.with_imu(imu())?;
        let simulator = Simulator::new(&rig, 1);
        let shots = |stamp_ns: i64| simulator.shots(stamp_ns, &world_from_base(stamp_ns as f64 * 1e-9));
        Ok(Self { sets: (0..FRAMES).map(Clip::stamp_ns).map(shots).collect(), rig })
    }

    /// A tracker on the GPU that fuses the IMU, and reports faults.
    pub fn gpu_tracker(&self, context: &Context, injection: Injection) -> Result<Odometry> {
        injected_tracker(&self.rig, &Settings { fuse_imu: true, ..strict_settings() }, context, injection)
    }

    pub fn drive(&self) -> Drive<'_> {
        Drive { lap: self, imu: ImuSimulator::new(imu(), -IMU_PERIOD_NS, IMU_PERIOD_NS, 1) }
    }
}

impl<'a> Drive<'a> {
    /// Frames must come in order.
    pub fn next(&mut self, odometry: &mut Odometry, frame: usize) -> Result<FrameSet<'a>> {
        for sample in self.imu.samples_until(Clip::stamp_ns(frame) + 2 * IMU_PERIOD_NS, world_from_base) {
            odometry.push_imu(sample);
        }
        Ok(restamped_frame_set(&self.lap.sets[frame % FRAMES], |_| Clip::stamp_ns(frame))?)
    }
}
