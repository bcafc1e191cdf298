//! The window's unknowns, and their order in its equations: each camera's correction, the IMU's, and each keyframe's state.
//!
//! A window that is not to fuse an IMU has no places for it.

use std::ops::Range;

use nalgebra::{DVector, Isometry3, SVector, Vector6};

use crate::estimator::calibration::{CORRECTION_SIZE, Correction};
use crate::geometry::se3::{log, retract};
use crate::imu::state::{GRAVITY, InertialState, STATE_SIZE};

/// Where each part of a keyframe's unknowns starts.
pub const POSE: usize = 0;
pub const TWIST: usize = 6;
pub const KEYFRAME_SIZE: usize = 12;
/// With an IMU they are followed by the velocity and the biases of an [`InertialState`].
pub const INERTIAL: usize = KEYFRAME_SIZE;
pub const INERTIAL_SIZE: usize = GRAVITY;
/// The rest of that state is shared by all keyframes.
pub const IMU_SIZE: usize = STATE_SIZE - GRAVITY;

/// It starts with gravity, in the world's axes.
pub type SharedInertial = SVector<f64, IMU_SIZE>;

/// The triples that hold some unknowns.
pub fn triples_of(first: usize, size: usize) -> Range<usize> {
    first / 3..(first + size) / 3
}

#[derive(Debug, Clone, Copy)]
pub struct KeyframeState {
    pub world_from_base: Isometry3<f64>,
    /// In the base's axes, at the keyframe's stamp.
    pub twist: Vector6<f64>,
    pub inertial: SVector<f64, INERTIAL_SIZE>,
}

impl KeyframeState {
    pub fn new(world_from_base: Isometry3<f64>, twist: Vector6<f64>) -> Self {
        Self { world_from_base, twist, inertial: SVector::zeros() }
    }

    pub fn inertial_state(&self, shared: &SharedInertial) -> InertialState {
        let mut state = InertialState(SVector::from_iterator(self.inertial.iter().chain(shared).copied()));
        state.set_triple(GRAVITY, &(self.world_from_base.rotation.inverse() * shared.xyz()));
        state
    }
}

/// All unknowns but the points.
#[derive(Debug, Clone)]
pub struct States {
    pub cameras: Vec<Correction>,
    pub imu: Option<SharedInertial>,
    /// Oldest first.
    pub keyframes: Vec<KeyframeState>,
}

impl States {
    /// The index of a camera's first unknown.
    pub fn camera_at(camera: usize) -> usize {
        camera * CORRECTION_SIZE
    }

    /// The index of the first unknown after the cameras'.
    pub fn imu_at(&self) -> usize {
        Self::camera_at(self.cameras.len())
    }

    /// The index of a keyframe's first unknown.
    pub fn keyframe_at(&self, keyframe: usize) -> usize {
        let (shared, own) = if self.imu.is_some() { (IMU_SIZE, INERTIAL_SIZE) } else { (0, 0) };
        self.imu_at() + shared + keyframe * (KEYFRAME_SIZE + own)
    }

    pub fn size(&self) -> usize {
        self.keyframe_at(self.keyframes.len())
    }

    pub fn moved_by(&self, step: &DVector<f64>) -> Self {
        let camera = |(index, camera): (usize, &Correction)| {
            Correction(camera.0 + step.fixed_rows::<CORRECTION_SIZE>(Self::camera_at(index)))
        };
        let keyframe = |(index, keyframe): (usize, &KeyframeState)| {
            let part = |part: usize| step.fixed_rows::<6>(self.keyframe_at(index) + part).into_owned();
            KeyframeState {
                world_from_base: retract(&keyframe.world_from_base, &part(POSE)),
                twist: keyframe.twist + part(TWIST),
                inertial: self.imu.map_or(keyframe.inertial, |_| {
                    keyframe.inertial + step.fixed_rows::<INERTIAL_SIZE>(self.keyframe_at(index) + INERTIAL)
                }),
            }
        };
        Self {
            cameras: self.cameras.iter().enumerate().map(camera).collect(),
            imu: self.imu.map(|imu| imu + step.fixed_rows::<IMU_SIZE>(self.imu_at())),
            keyframes: self.keyframes.iter().enumerate().map(keyframe).collect(),
        }
    }

    /// The step from these states to `later`, which may have further keyframes.
    pub fn step_to(&self, later: &Self) -> DVector<f64> {
        let mut step = Vec::with_capacity(self.size());
        for (before, after) in self.cameras.iter().zip(&later.cameras) {
            step.extend(&(after.0 - before.0));
        }
        if let Some((before, after)) = self.imu.zip(later.imu) {
            step.extend(&(after - before));
        }
        for (before, after) in self.keyframes.iter().zip(&later.keyframes) {
            step.extend(&log(&before.world_from_base.inv_mul(&after.world_from_base)));
            step.extend(&(after.twist - before.twist));
            if self.imu.is_some() {
                step.extend(&(after.inertial - before.inertial));
            }
        }
        step.into()
    }
}
