//! Kalibr's camchain, and the variants of OpenVINS and MSCKF.
//!
//! `T_cn_cnm1` places a camera on the one before it, and `T_cam_imu` on the IMU. The chain comes from the images
//! alone, so it wins where both are given.

use anyhow::{Context, Result, bail};
use nalgebra::Isometry3;
use serde_json::Value;

use super::{image_size, readout_time_s};
use crate::Lens;
use crate::calibration::{Calibration, CameraModel, RigFrame, lenses};
use crate::text::document::Fields;
use crate::text::names::camera_number;

/// Two calibrations of one rig differ by less than this.
const CONTRADICTION_DEG: f64 = 5.0;

/// A camera, with its `rig_from_camera` by the IMU, and its pose in the camera before it.
struct Link {
    camera: CameraModel,
    previous_from_camera: Option<Isometry3<f64>>,
}

pub(super) fn parse(chain: &Value) -> Result<Calibration> {
    let entries = (0..).map(|index| format!("cam{index}")).map_while(|name| Some((chain.get(&name)?, name)));
    let links = entries.map(|(entry, name)| link(&name, entry).context(name)).collect::<Result<Vec<_>>>()?;
    let imu_from: Vec<_> = links.iter().map(|link| link.camera.rig_from_camera).collect();
    let has_imu = imu_from[0].is_some();
    let mut file = Calibration::new(if has_imu { RigFrame::Imu } else { RigFrame::Camera }, Vec::new());
    let (mut unlinked, mut contradicted) = (Vec::new(), Vec::new());
    for (index, Link { mut camera, previous_from_camera }) in links.into_iter().enumerate() {
        camera.rig_from_camera = match (file.cameras.last(), previous_from_camera) {
            (None, _) => Some(imu_from[0].unwrap_or_default()),
            (Some(previous), Some(previous_from_camera)) => {
                let by_imu = imu_from[index - 1].zip(imu_from[index]).map(|(previous, this)| previous.inv_mul(&this));
                let apart = by_imu.map_or(0.0, |by_imu| by_imu.rotation.angle_to(&previous_from_camera.rotation));
                if apart.to_degrees() > CONTRADICTION_DEG {
                    contradicted.push(format!("{:.0} degrees for {}", apart.to_degrees(), camera.name));
                }
                previous.rig_from_camera.map(|rig_from_previous| rig_from_previous * previous_from_camera)
            }
            (Some(_), None) if has_imu && imu_from[index].is_some() => imu_from[index],
            (Some(_), None) => {
                unlinked.push(camera.name.clone());
                None
            }
        };
        file.cameras.push(camera);
    }
    if !contradicted.is_empty() {
        file.faults.push(format!(
            "the rotations in T_cam_imu and T_cn_cnm1 contradict each other, by {}: remove the set that is out of date",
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

fn link(name: &str, entry: &Value) -> Result<Link> {
    let (projection, model) = (&entry.model("camera_model")?, &entry.model("distortion_model")?);
    let lens = lens(projection, &entry.list("intrinsics")?, model, &entry.list("distortion_coeffs")?)?;
    let transform = |key| entry.get(key).map(|_| entry.transform(key)).transpose();
    let size = image_size(entry.array("resolution")?)?;
    let camera = CameraModel {
        size: Some(size),
        readout_time_s: readout_time_s(entry, size)?,
        rig_from_camera: transform("T_cam_imu")?
            .map(|camera_from_imu| camera_from_imu.inverse())
            .or(transform("T_imu_cam")?),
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
