//! EuRoC's `sensor.yaml`, one for each camera.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{CalibrationFile, CameraCalibration, Document, RigFrame, models};
use crate::text::document::Fields;

pub(super) fn parse(sensors: &[Document]) -> Result<CalibrationFile> {
    let cameras = sensors.iter().enumerate().map(|(index, sensor)| sensor.parse(|sensor| camera(index, sensor)));
    Ok(CalibrationFile::new(RigFrame::Body, cameras.collect::<Result<_>>()?))
}

fn camera(index: usize, sensor: &Value) -> Result<CameraCalibration> {
    let kind = sensor.model("sensor_type").unwrap_or("camera".into());
    ensure!(kind == "camera", "its sensor_type is {kind}: give the sensor.yaml of each camera");
    let (projection, model) =
        (&sensor.model("camera_model").unwrap_or("pinhole".into()), &sensor.model("distortion_model")?);
    let lens =
        models::kalibr_lens(projection, &sensor.list("intrinsics")?, model, &sensor.list("distortion_coefficients")?)?;
    Ok(CameraCalibration {
        size: Some(models::size(sensor.array("resolution")?)?),
        rig_from_camera: Some(sensor.transform("T_BS")?),
        ..CameraCalibration::new(format!("cam{index}"), format!("{projection}-{model}"), lens)
    })
}
