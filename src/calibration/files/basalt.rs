//! Basalt's calibration JSON.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{CalibrationFile, CameraCalibration, RigFrame, models};
use crate::recording::trajectory::pose;
use crate::text::document::Fields;
use crate::{Distortion, Lens};

pub(super) fn parse(file: &Value) -> Result<CalibrationFile> {
    let root = file.field("value0")?;
    let count = root.field("intrinsics")?.as_array().map_or(0, Vec::len);
    let cameras = (0..count).map(|index| camera(root, index).with_context(|| format!("camera {index}")));
    Ok(CalibrationFile::new(RigFrame::Imu, cameras.collect::<Result<_>>()?))
}

fn camera(root: &Value, index: usize) -> Result<CameraCalibration> {
    let entry = |key| root.field(key)?.get(index).with_context(|| format!("`{key}` has no entry for it"));
    let (model, values) = (&*entry("intrinsics")?.model("camera_type")?, entry("intrinsics")?.field("intrinsics")?);
    let distortion = match model {
        "pinhole" => Distortion::None,
        "ds" => Distortion::DoubleSphere { xi: values.number("xi")?, alpha: values.number("alpha")? },
        "eucm" => Distortion::ExtendedUnified { alpha: values.number("alpha")?, beta: values.number("beta")? },
        "ucm" => Distortion::ExtendedUnified { alpha: values.number("alpha")?, beta: 1.0 },
        "kb4" => Distortion::Equidistant { k: values.numbers(["k1", "k2", "k3", "k4"])? },
        "pinhole-radtan8" => Distortion::RadialTangential {
            k: values.numbers(["k1", "k2", "k3", "k4", "k5", "k6"])?,
            p: values.numbers(["p1", "p2"])?,
        },
        _ => bail!("the camera_type {model} is not supported: use pinhole, pinhole-radtan8, kb4, ds, eucm or ucm"),
    };
    let lens = Lens::new(values.numbers(["fx", "fy"])?, values.numbers(["cx", "cy"])?, distortion)?;
    let (mount, size) = (entry("T_imu_cam")?, entry("resolution")?);
    Ok(CameraCalibration {
        size: Some(models::size(serde_json::from_value(size.clone()).context("`resolution`")?)?),
        rig_from_camera: Some(pose(mount.numbers(["px", "py", "pz"])?, mount.numbers(["qx", "qy", "qz", "qw"])?)?),
        ..CameraCalibration::new(format!("cam{index}"), model, lens)
    })
}
