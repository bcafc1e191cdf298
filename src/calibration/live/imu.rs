//! Where the IMU sits on the base: from the calibration file, else TF. No camera waits for it.

use super::mounts::MountSource;
use super::{Assembly, Calibrator, ImuOptions, is_same_mount, tf};
use crate::Imu;

/// A joint that only trembles by its encoder's noise stays within this, in radians and in metres.
const MAX_TREMBLE: f64 = 0.02;

impl Calibrator {
    /// Notes the `frame_id` of an IMU's message. The first counts, so that a second publisher cannot move the IMU.
    pub fn on_imu_frame(&mut self, frame: &str) {
        if self.imu_frame.is_empty() && !frame.is_empty() {
            (self.imu_frame, self.changed) = (frame.into(), true);
            self.look_up_imu();
        }
    }

    pub(super) fn look_up_imu(&mut self) {
        let Some(options) = &self.options.imu else { return };
        let mount = self.tree.path(self.base_frame(), self.imu_frame(options)).map(|path| path.transform(None));
        if !is_same_mount(&self.imu_mount, &mount) {
            (self.imu_mount, self.changed) = (mount, true);
        }
    }

    /// The frame in TF that carries the IMU, if `/tf` has moved it on the base since the IMU was placed.
    pub fn moved_imu_frame(&self) -> Option<&str> {
        let (frame, placed) = match self.stated.imu.rig_from_imu {
            Some(_) if self.file_knows_base() => return None,
            Some(_) => (self.frame(0), &self.inputs[0].mount),
            None => (self.imu_frame(self.options.imu.as_ref()?), &self.imu_mount),
        };
        let change = placed.as_ref().ok()?.inv_mul(&self.tree.path(self.base_frame(), frame).ok()?.transform(None));
        (change.rotation.angle().max(change.translation.vector.norm()) > MAX_TREMBLE).then_some(frame)
    }

    /// What the file states of the IMU, with its mount on the base.
    #[cfg(feature = "cli")]
    pub fn stated_imu(&self) -> crate::calibration::ImuModel {
        let mut stated = self.stated.imu.clone();
        stated.rig_from_imu =
            self.base_from_rig().zip(stated.rig_from_imu).map(|(base_from_rig, it)| base_from_rig * it);
        stated
    }

    /// Gives the rig its IMU, if one is wanted, or says why it has none.
    pub(super) fn add_imu(&self, found: &mut Assembly) {
        let (Some(options), Some(rig)) = (&self.options.imu, &found.rig) else { return };
        let placed = self.imu(options).and_then(|(imu, source)| {
            let rig = rig.clone().with_imu(imu).map_err(|error| format!("its calibration is refused: {error}"))?;
            Ok((rig, source))
        });
        match placed {
            Ok((rig, source)) => {
                found.rig = Some(rig);
                found.sources.push(format!("the IMU is placed by {}", source.name()));
            }
            Err(problem) => found.imu_problem = Some(problem),
        }
    }

    fn imu(&self, options: &ImuOptions) -> Result<(Imu, MountSource), String> {
        let (stated, base, frame) = (&self.stated.imu, self.base_frame(), self.imu_frame(options));
        let (base_from_imu, source) = match (self.base_from_rig().zip(stated.rig_from_imu), &self.imu_mount) {
            (Some((base_from_rig, rig_from_imu)), _) => (base_from_rig * rig_from_imu, MountSource::File),
            _ if frame.is_empty() => {
                let fix = "state its mount in the calibration, or name its frame in frame_id or imu_frame";
                return Err(format!("nothing says where it is: {fix}"));
            }
            (None, Ok(mount)) => (*mount, MountSource::Tf),
            (None, Err(fix)) => return Err(format!("there is no transform from {base} to {frame}: {fix}")),
        };
        let imu = stated.at(base_from_imu);
        Ok((Imu { noise: options.noise.over(imu.noise), ..imu }, source))
    }

    /// Empty while unknown.
    fn imu_frame<'a>(&'a self, options: &'a ImuOptions) -> &'a str {
        tf::plain(if options.frame.is_empty() { &self.imu_frame } else { &options.frame })
    }
}
