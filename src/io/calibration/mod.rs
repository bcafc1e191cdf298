//! Calibration files.

pub(super) mod euroc;
pub(super) mod kitti;
mod models;

use anyhow::{Context, Result};
use nalgebra::Isometry3;

use crate::{Camera, Lens, Rig};

/// What a file says about one camera.
#[derive(Debug, Clone, PartialEq)]
pub struct CameraCalibration {
    pub name: String,
    /// The lens model, as the file names it.
    pub model: String,
    pub lens: Lens,
    pub size: Option<[usize; 2]>,
    /// The pose of the optical frame on the rig.
    pub rig_from_camera: Isometry3<f64>,
}

/// The rig of these cameras.
pub fn rig(cameras: Vec<CameraCalibration>) -> Result<Rig> {
    let camera = |camera: CameraCalibration| {
        let size = camera.size.with_context(|| format!("camera {} has no image size", camera.name))?;
        Ok(Camera::new(camera.name, camera.lens, size, camera.rig_from_camera))
    };
    Ok(Rig::from_consecutive_pairs(cameras.into_iter().map(camera).collect::<Result<_>>()?)?)
}
