//! Basalt's calibration JSON.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::image_size;
use crate::Lens;
use crate::calibration::{Calibration, CameraModel, RigFrame, lenses};
use crate::geometry::checked::pose;
use crate::text::document::Fields;

const CAMERA_TYPES: [&str; 6] = ["pinhole", "pinhole-radtan8", "kb4", "ds", "eucm", "ucm"];

pub(super) fn parse(file: &Value) -> Result<Calibration> {
    let root = file.field("value0")?;
    let count = root.field("intrinsics")?.as_array().map_or(0, Vec::len);
    let cameras = (0..count).map(|index| camera(root, index).with_context(|| format!("camera {index}")));
    let mut calibration = Calibration::new(RigFrame::Imu, cameras.collect::<Result<_>>()?);
    calibration.imu.read_noise(root, ["gyro_noise_std", "gyro_bias_std", "accel_noise_std", "accel_bias_std"]);
    Ok(calibration)
}

fn camera(root: &Value, index: usize) -> Result<CameraModel> {
    let entry = |key| root.field(key)?.get(index).with_context(|| format!("`{key}` has no entry for it"));
    let (model, values) = (&*entry("intrinsics")?.model("camera_type")?, entry("intrinsics")?.field("intrinsics")?);
    ensure!(CAMERA_TYPES.contains(&model), "the camera_type {model} is not supported: use {}", CAMERA_TYPES.join(", "));
    let lens_model = lenses::named(model)?;
    let terms = lens_model.terms.iter().map(|term| values.number(term)).collect::<Result<Vec<_>>>()?;
    let distortion = lens_model.with(model, &terms)?;
    let lens = Lens::new(values.numbers(["fx", "fy"])?, values.numbers(["cx", "cy"])?, distortion)?;
    let (mount, size) = (entry("T_imu_cam")?, entry("resolution")?);
    Ok(CameraModel {
        size: Some(image_size(serde_json::from_value(size.clone()).context("`resolution`")?)?),
        rig_from_camera: Some(pose(mount.numbers(["px", "py", "pz"])?, mount.numbers(["qx", "qy", "qz", "qw"])?)?),
        ..CameraModel::new(format!("cam{index}"), model, lens)
    })
}
