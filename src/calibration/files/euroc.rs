//! EuRoC's `sensor.yaml`, one for each camera.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{Document, image_size, kalibr, readout_time_s};
use crate::calibration::{Calibration, CameraModel, RigFrame};
use crate::text::document::Fields;
use crate::text::names::{camera_number, files_in};

pub(super) fn parse(sensors: &[Document]) -> Result<Calibration> {
    let cameras = sensors.iter().enumerate().map(|(index, sensor)| sensor.parse(|sensor| camera(index, sensor)));
    Ok(Calibration::new(RigFrame::Body, cameras.collect::<Result<_>>()?))
}

fn camera(index: usize, sensor: &Value) -> Result<CameraModel> {
    let kind = sensor.model("sensor_type").unwrap_or("camera".into());
    ensure!(kind == "camera", "its sensor_type is {kind}: give the sensor.yaml of each camera");
    let (projection, model) =
        (&sensor.model("camera_model").unwrap_or("pinhole".into()), &sensor.model("distortion_model")?);
    let lens = kalibr::lens(projection, &sensor.list("intrinsics")?, model, &sensor.list("distortion_coefficients")?)?;
    let size = image_size(sensor.array("resolution")?)?;
    Ok(CameraModel {
        size: Some(size),
        readout_time_s: readout_time_s(sensor, size)?,
        rig_from_camera: Some(sensor.transform("T_BS")?),
        ..CameraModel::new(format!("cam{index}"), format!("{projection}-{model}"), lens)
    })
}

/// The folder that holds `cam0`, if `path` is an ASL folder.
pub fn root(path: &Path) -> Option<PathBuf> {
    [path.join("mav0"), path.into()].into_iter().find(|root| root.join("cam0").is_dir())
}

/// `cam0`, `cam1` and so on.
pub fn camera_folders(root: &Path) -> Result<Vec<PathBuf>> {
    let numbered = (0..).map(|camera| root.join(format!("cam{camera}")));
    let folders: Vec<_> = numbered.take_while(|folder| folder.is_dir()).collect();
    let number = |path: &PathBuf| camera_number(path.file_name()?.to_str()?).filter(|_| path.is_dir());
    if let Some(later) = files_in(root)?.iter().filter_map(number).find(|&number| number > folders.len()) {
        bail!("{}: it has cam{later} but no cam{}: number the cameras without a gap", root.display(), folders.len());
    }
    Ok(folders)
}

/// The `sensor.yaml` of each camera. TUM VI has none, but a Kalibr camchain in `dso`.
pub fn calibration_files(root: &Path) -> Result<Vec<PathBuf>> {
    let sensors: Vec<_> = camera_folders(root)?.iter().map(|camera| camera.join("sensor.yaml")).collect();
    let chains = [dso_folder(root), root.into()].map(|folder| folder.join("camchain.yaml"));
    let chain = chains.into_iter().find(|chain| chain.is_file() && !sensors.iter().any(|sensor| sensor.exists()));
    Ok(chain.map_or(sensors, |chain| vec![chain]))
}

/// Those of the IMU's `sensor.yaml` and TUM VI's `imu_config.yaml` that are there.
pub fn imu_files(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    [root.join("imu0/sensor.yaml"), dso_folder(root).join("imu_config.yaml")].into_iter().filter(|file| file.is_file())
}

fn dso_folder(root: &Path) -> PathBuf {
    root.parent().filter(|_| root.ends_with("mav0")).map_or_else(|| root.join(".."), PathBuf::from).join("dso")
}
