//! The window's unknowns, and their order in its equations: each camera's correction, and then each keyframe's state.

use std::ops::Range;

use nalgebra::{DVector, Isometry3, Vector6};

use crate::estimator::calibration::{CORRECTION_SIZE, Correction};
use crate::geometry::se3::{log, retract};

/// Where each part of a keyframe's unknowns starts.
pub const POSE: usize = 0;
pub const TWIST: usize = 6;
pub const KEYFRAME_SIZE: usize = 12;

/// The triples that hold some unknowns.
pub fn triples_of(first: usize, size: usize) -> Range<usize> {
    first / 3..(first + size) / 3
}

#[derive(Debug, Clone, Copy)]
pub struct KeyframeState {
    pub world_from_base: Isometry3<f64>,
    /// In the base's axes, at the keyframe's stamp.
    pub twist: Vector6<f64>,
}

/// All unknowns but the points.
#[derive(Debug, Clone)]
pub struct States {
    pub cameras: Vec<Correction>,
    /// Oldest first.
    pub keyframes: Vec<KeyframeState>,
}

impl States {
    /// The index of a camera's first unknown.
    pub fn camera_at(camera: usize) -> usize {
        camera * CORRECTION_SIZE
    }

    /// The index of a keyframe's first unknown.
    pub fn keyframe_at(&self, keyframe: usize) -> usize {
        Self::camera_at(self.cameras.len()) + keyframe * KEYFRAME_SIZE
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
            }
        };
        Self {
            cameras: self.cameras.iter().enumerate().map(camera).collect(),
            keyframes: self.keyframes.iter().enumerate().map(keyframe).collect(),
        }
    }

    /// The step from these states to `later`, which may have further keyframes.
    pub fn step_to(&self, later: &Self) -> DVector<f64> {
        let mut step = Vec::with_capacity(self.size());
        for (before, after) in self.cameras.iter().zip(&later.cameras) {
            step.extend(&(after.0 - before.0));
        }
        for (before, after) in self.keyframes.iter().zip(&later.keyframes) {
            step.extend(&log(&before.world_from_base.inv_mul(&after.world_from_base)));
            step.extend(&(after.twist - before.twist));
        }
        step.into()
    }
}
