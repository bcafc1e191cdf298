//! The `sensor.yaml` of EuRoC's ASL layout.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{CameraCalibration, models};
use crate::Lens;
use crate::io::document::Fields;

pub fn camera(name: &str, sensor: &Value) -> Result<CameraCalibration> {
    let kind = sensor.text("sensor_type").unwrap_or("camera");
    ensure!(kind == "camera", "its sensor_type is {kind}, not camera");
    let [fx, fy, cx, cy] = sensor.array("intrinsics")?;
    let model = sensor.text("distortion_model")?;
    Ok(CameraCalibration {
        name: name.into(),
        model: format!("pinhole-{model}"),
        lens: Lens::new([fx, fy], [cx, cy], models::distortion(model, &sensor.list("distortion_coefficients")?)?)?,
        size: Some(models::size(sensor.array("resolution")?)?),
        rig_from_camera: sensor.transform("T_BS")?,
    })
}
