//! Where each camera sits on the base: from the calibration file, else TF, else P.

use nalgebra::{Isometry3, Translation3, UnitQuaternion};

use super::camera_info::Optics;
use super::{Bearing, Calibration, Calibrator};

/// What placed a camera.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    File,
    Tf,
    P,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::File => "rig_file",
            Self::Tf => "TF",
            Self::P => "P in CameraInfo",
        }
    }
}

/// `base_from_camera`, for the frame that the pixels are in.
type Mount = (Isometry3<f64>, Source);

impl Calibrator {
    pub(super) fn mounts(&self, optics: &[Option<Optics>], found: &mut Calibration) -> Vec<Option<Mount>> {
        let mut mounts: Vec<_> =
            (optics.iter().enumerate()).map(|(camera, optics)| self.own_mount(camera, optics.as_ref()?)).collect();
        let mut refused = Vec::new();
        for [left, right] in self.nominal_pairs() {
            let shares_frame = self.frame(left) == self.frame(right);
            let unplaced = mounts[right].is_none_or(|(_, source)| source == Source::Tf && shares_frame);
            let (true, Some((base_from_left, _)), Some(_)) = (unplaced, mounts[left], &optics[right]) else { continue };
            match self.left_from_right(left, right) {
                Ok(Some(left_from_right)) => {
                    mounts[right] = Some((base_from_left * left_from_right, Source::P));
                    // TF would win, and may be on its way.
                    found.complete &= shares_frame;
                }
                Ok(None) => {}
                Err(problem) => {
                    let text = format!("{} is left out: {problem}", self.topics(right).image);
                    found.remark(Bearing::Refused, right, text);
                    mounts[right] = None;
                    refused.push(right);
                }
            }
        }
        for camera in 0..mounts.len() {
            if optics[camera].is_some() && mounts[camera].is_none() && !refused.contains(&camera) {
                found.remark(Bearing::Missing, camera, self.missing_mount(camera));
            }
        }
        mounts
    }

    fn stated_mount(&self, camera: usize) -> Option<Isometry3<f64>> {
        self.stated.cameras.get(camera)?.rig_from_camera
    }

    fn own_mount(&self, camera: usize, optics: &Optics) -> Option<Mount> {
        let from_tf = |camera: usize| self.inputs[camera].mount.as_ref().ok().copied();
        let Some(rig_from_camera) = self.stated_mount(camera) else {
            return Some((from_tf(camera)? * optics.raw_from_image, Source::Tf));
        };
        let base_from_rig = match self.stated.on_base && !self.params.base_frame.is_empty() {
            true => Isometry3::identity(),
            false => from_tf(0)? * self.stated_mount(0)?.inverse(),
        };
        Some((base_from_rig * rig_from_camera * optics.raw_from_image, Source::File))
    }

    /// The right camera's pose in the left one, if their P matrices tell.
    fn left_from_right(&self, left: usize, right: usize) -> Result<Option<Isometry3<f64>>, String> {
        let (Some(left), Some(right)) = (&self.inputs[left].info, &self.inputs[right].info) else { return Ok(None) };
        let baseline_m = right.position_in_pair().x;
        if baseline_m < 0.0 {
            return Err(format!(
                "its P gives a negative baseline, {baseline_m:.4} m: P[0][3] must be -fx times the baseline, so \
                 check its sign, and that left and right are not swapped"
            ));
        }
        let offset = right.position_in_pair() - left.position_in_pair();
        if offset.norm() == 0.0 {
            return Ok(None);
        }
        let [left_rotation, right_rotation] = match self.params.rectified_images {
            true => [UnitQuaternion::identity(); 2],
            false => [left.rectified_from_raw()?, right.rectified_from_raw()?],
        };
        Ok(Some(left_rotation.inverse() * Translation3::from(offset) * right_rotation))
    }

    fn missing_mount(&self, camera: usize) -> String {
        let anchor = if self.stated_mount(camera).is_some() { 0 } else { camera };
        let (base, frame, image) = (self.base_frame(), self.frame(anchor), &self.topics(anchor).image);
        match &self.inputs[anchor].mount {
            _ if frame.is_empty() => {
                format!("waiting for the frame of {image}: set frame_id in its messages, or camera_optical_frames")
            }
            Err(fix) => format!("waiting for the transform from {base} to {frame}: {fix}"),
            Ok(_) => format!("rig_file does not place {image} against the other cameras: add its transform"),
        }
    }
}
