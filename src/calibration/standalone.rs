//! The rig of a calibration alone, with no TF and no `CameraInfo`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::{Assembly, Calibration, Calibrator, Options, RigFrame, Topics};
use crate::{Camera, Error, Pair, Result, Rig};

impl Calibration {
    /// Pairs the cameras as the node would, with the calibration's own frame for the base.
    pub fn assemble_alone(&self, options: Options) -> Assembly {
        let topics = self.cameras.iter().map(|camera| Topics::without_info(&camera.name)).collect();
        let options = Options { base_frame: "base".into(), ..options };
        let mut stated = Self { frame: RigFrame::Body, ..self.clone() };
        stated.cameras.iter_mut().for_each(|camera| camera.other_sizes.clear());
        Calibrator::new(options, topics, stated).assemble()
    }

    /// Keeps the cameras in their order, where an assembly has them pair by pair.
    fn to_rig(&self) -> anyhow::Result<Rig> {
        let rectified_images = !self.has_distortion();
        let mut cameras = Vec::new();
        for model in &self.cameras {
            let (name, source, (lens, raw_from_image)) = (&model.name, &self.source, model.optics(rectified_images));
            let Some(size) = model.size else {
                bail!("{source} does not give the image size of {name}: give it to a pipeline as rig_file");
            };
            let Some(rig_from_camera) = model.rig_from_camera else {
                bail!("{source} does not place {name}: give the files of one stereo calibration, left before right");
            };
            let camera = Camera::new(name, lens.clone(), size, rig_from_camera * raw_from_image);
            cameras.push(Camera { readout_time_s: model.readout_time_s, ..camera });
        }
        let assembly = self.assemble_alone(Options { rectified_images, ..Options::default() });
        assembly.doubts.iter().for_each(|doubt| doubt.log());
        let (_, inputs) = assembly.into_rig().context(self.source.clone())?;
        let rig = Rig::new(cameras, inputs.as_chunks().0.iter().map(|&[left, right]| Pair { left, right }).collect())?;
        // An IMU that is refused costs nobody the cameras.
        let with_imu = self.imu.rig_from_imu.and_then(|mount| rig.clone().with_imu(self.imu.at(mount)).ok());
        Ok(with_imu.unwrap_or(rig))
    }
}

impl Rig {
    /// Reads one calibration from its files or their folder, in any format of `docs/inputs.md`.
    ///
    /// The cameras keep their order, and are paired as the node pairs them. The base is the frame that the files place
    /// them on: EuRoC's body, an IMU, or else the first camera. It has an [`Imu`](crate::Imu) if the files place one.
    ///
    /// Where the files describe both raw and rectified images, this gives the raw ones, unless those have no distortion.
    /// Of several image sizes it gives the first. For the others, give a [`Pipeline`](crate::Pipeline) the parameters
    /// `rig_file` and `rectified_images`.
    pub fn from_files(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
        let rig = Calibration::read(&paths).and_then(Calibration::trusted).and_then(|calibration| calibration.to_rig());
        rig.map_err(|error| Error::Calibration(format!("{error:#}")))
    }
}
