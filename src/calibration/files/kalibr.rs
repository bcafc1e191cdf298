//! Kalibr's camchain, and the variants of OpenVINS and MSCKF.
//!
//! `T_cn_cnm1` places a camera on the one before it, and `T_cam_imu` on the IMU. The chain comes from the images
//! alone, so it wins where both are given. rigodom's own `T_cam_base` places it on the base, in place of the IMU.
//! `timeshift_cam_imu` is the IMU's stamp less the camera's: Kalibr prints it with "t_imu = t_cam + shift".

use anyhow::{Context, Result, bail};
use nalgebra::Isometry3;
use serde_json::Value;

use super::{image_size, readout_time_s};
use crate::Lens;
use crate::calibration::{Calibration, CameraModel, RigFrame, lenses};
use crate::text::document::Fields;
use crate::text::names::camera_number;

pub(super) const BASE_KEY: &str = "T_cam_base";
pub(super) const IMU_KEY: &str = "T_cam_imu";
pub(super) const TIME_OFFSET_KEY: &str = "timeshift_cam_imu";
/// Two calibrations of one rig differ by less than this.
const CONTRADICTION_DEG: f64 = 5.0;

/// A camera, with its `rig_from_camera` by the base or the IMU, and its pose in the camera before it.
struct Link {
    camera: CameraModel,
    previous_from_camera: Option<Isometry3<f64>>,
}

pub(super) fn parse(chain: &Value) -> Result<Calibration> {
    let entries = (0..).map(|index| format!("cam{index}")).map_while(|name| Some((chain.get(&name)?, name)));
    let (key, frame) = match chain["cam0"].get(BASE_KEY) {
        Some(_) => (BASE_KEY, RigFrame::Body),
        None => (IMU_KEY, RigFrame::Imu),
    };
    let links = entries.map(|(entry, name)| link(&name, entry, key).context(name)).collect::<Result<Vec<_>>>()?;
    let rig_from: Vec<_> = links.iter().map(|link| link.camera.rig_from_camera).collect();
    let has_rig = rig_from[0].is_some();
    let mut file = Calibration::new(if has_rig { frame } else { RigFrame::Camera }, Vec::new());
    let (mut unlinked, mut contradicted) = (Vec::new(), Vec::new());
    for (index, Link { mut camera, previous_from_camera }) in links.into_iter().enumerate() {
        camera.rig_from_camera = match (file.cameras.last(), previous_from_camera) {
            (None, _) => Some(rig_from[0].unwrap_or_default()),
            (Some(previous), Some(previous_from_camera)) => {
                let by_rig = rig_from[index - 1].zip(rig_from[index]).map(|(previous, this)| previous.inv_mul(&this));
                let apart = by_rig.map_or(0.0, |by_rig| by_rig.rotation.angle_to(&previous_from_camera.rotation));
                if apart.to_degrees() > CONTRADICTION_DEG {
                    contradicted.push(format!("{:.0} degrees for {}", apart.to_degrees(), camera.name));
                }
                previous.rig_from_camera.map(|rig_from_previous| rig_from_previous * previous_from_camera)
            }
            (Some(_), None) if has_rig && rig_from[index].is_some() => rig_from[index],
            (Some(_), None) => {
                unlinked.push(camera.name.clone());
                None
            }
        };
        file.cameras.push(camera);
    }
    file.imu.time_offset_s = file.imu.read(&chain["cam0"], TIME_OFFSET_KEY, Value::number);
    if frame == RigFrame::Body {
        let first_from_imu = file.imu.read(&chain["cam0"], IMU_KEY, Value::transform);
        file.imu.rig_from_imu = rig_from[0].zip(first_from_imu).map(|(base_from_first, it)| base_from_first * it);
    }
    if !contradicted.is_empty() {
        file.faults.push(format!(
            "the rotations in {key} and T_cn_cnm1 contradict each other, by {}: remove the set that is out of date",
            contradicted.join(", ")
        ));
    }
    if !unlinked.is_empty() {
        file.faults.push(format!(
            "there is no T_cn_cnm1 for {}, so the cameras are not placed relative to each other: calibrate the whole rig",
            unlinked.join(", ")
        ));
    }
    let skipped = format!("cam{}", file.cameras.len());
    let mut numbers = chain.as_object().into_iter().flatten().filter_map(|(key, _)| camera_number(key));
    if numbers.any(|number| number > file.cameras.len()) {
        file.faults.push(format!("{skipped} is missing: number the cameras without a gap"));
    }
    Ok(file)
}

/// `rig_key` holds `camera_from_rig`.
fn link(name: &str, entry: &Value, rig_key: &str) -> Result<Link> {
    let (projection, model) = (&entry.model("camera_model")?, &entry.model("distortion_model")?);
    let lens = lens(projection, &entry.list("intrinsics")?, model, &entry.list("distortion_coeffs")?)?;
    let transform = |key| entry.get(key).map(|_| entry.transform(key)).transpose();
    let size = image_size(entry.array("resolution")?)?;
    let camera = CameraModel {
        size: Some(size),
        readout_time_s: readout_time_s(entry, size)?,
        rig_from_camera: transform(rig_key)?
            .map(|camera_from_rig| camera_from_rig.inverse())
            .or(transform("T_imu_cam")?.filter(|_| rig_key != BASE_KEY)),
        topic: entry.text("rostopic").ok().map(String::from),
        ..CameraModel::new(name, format!("{projection}-{model}"), lens)
    };
    Ok(Link {
        camera,
        previous_from_camera: transform("T_cn_cnm1")?.map(|camera_from_previous| camera_from_previous.inverse()),
    })
}

/// The projection's own parameters come before fx, fy, cx and cy. EuRoC writes a lens the same way.
pub(super) fn lens(projection: &str, intrinsics: &[f64], model: &str, coefficients: &[f64]) -> Result<Lens> {
    let Some((own, &[fx, fy, cx, cy])) = intrinsics.split_last_chunk() else {
        bail!("`intrinsics` has {} numbers: it needs fx, fy, cx and cy", intrinsics.len());
    };
    let distortion = lenses::projection(projection, own, lenses::distortion(model, coefficients)?)?;
    Ok(Lens::new([fx, fy], [cx, cy], distortion)?)
}
