//! Any recording as a rig and a stream of frame sets.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::picture::{Picture, Shot};
use super::prefetch::prefetch;
use super::trajectory::Trajectory;
use super::{asl, kitti};
use crate::Rig;

/// An opened recording.
pub struct Recording {
    pub rig: Rig,
    /// The true poses of the base.
    pub truth: Option<Trajectory>,
    pub(super) sets: Vec<Vec<Shot<PathBuf>>>,
}

impl Recording {
    /// Opens an ASL folder or a KITTI sequence.
    pub fn open(path: &Path) -> Result<Self> {
        path.metadata().with_context(|| path.display().to_string())?;
        if let Some(root) = asl::root(path) {
            asl::open(&root)
        } else if path.join("calib.txt").exists() {
            kitti::open(path)
        } else {
            bail!("{}: it is not an ASL folder (mav0/cam0) or a KITTI sequence (calib.txt)", path.display())
        }
    }

    /// About how many frame sets there are.
    pub fn expected_sets(&self) -> usize {
        self.sets.len()
    }

    /// Hands `consume` the frame sets, which other threads decode ahead of it.
    pub fn play<T>(&self, consume: impl FnOnce(&mut dyn Iterator<Item = Result<Vec<Shot>>>) -> Result<T>) -> Result<T> {
        let decode = |shot: &Shot<PathBuf>| {
            let content = Picture::read(&shot.content)?;
            content.check_size(&self.rig.cameras()[shot.camera]).with_context(|| shot.content.display().to_string())?;
            Ok(Shot { camera: shot.camera, stamp_ns: shot.stamp_ns, content })
        };
        prefetch(self.sets.iter(), |set| set.iter().map(decode).collect(), consume)
    }
}

pub(super) fn rig(cameras: Vec<super::calibration::CameraCalibration>) -> Result<Rig> {
    let camera = |camera: super::calibration::CameraCalibration| {
        Some(crate::Camera::new(camera.name, camera.lens, camera.size?, camera.rig_from_camera?))
    };
    Ok(Rig::from_consecutive_pairs(cameras.into_iter().filter_map(camera).collect())?)
}
