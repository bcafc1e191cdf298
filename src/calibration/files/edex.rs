//! cuVSLAM's `.edex`: a JSON list whose first entry has the cameras, in frames with y up and z back.

use anyhow::{Context, Result, bail};
use nalgebra::{Isometry3, Quaternion, UnitQuaternion};
use serde_json::Value;

use super::image_size;
use crate::Lens;
use crate::calibration::{Calibration, CameraModel, RigFrame, lenses};
use crate::text::document::Fields;

pub(super) fn cameras(file: &Value) -> Option<&Vec<Value>> {
    file[0]["cameras"].as_array()
}

/// The rig's own frame has no name in TF, so camera 0 takes its place.
pub(super) fn parse(file: &Value) -> Result<Calibration> {
    let entries = cameras(file).into_iter().flatten().enumerate();
    let cameras = entries.map(|(index, entry)| camera(index, entry).with_context(|| format!("camera {index}")));
    Ok(Calibration::new(RigFrame::Camera, cameras.collect::<Result<_>>()?).with_first_at(Isometry3::identity()))
}

fn camera(index: usize, entry: &Value) -> Result<CameraModel> {
    let intrinsics = entry.field("intrinsics")?;
    let model = intrinsics.model("distortion_model")?;
    let distortion = match model.as_str() {
        "pinhole" => lenses::distortion("pinhole", &intrinsics.list("distortion_params").unwrap_or_default()),
        "brown5k" => {
            let [k1, k2, k3, p1, p2] = intrinsics.array("distortion_params")?;
            lenses::distortion("plumb_bob", &[k1, k2, p1, p2, k3])
        }
        "polynomial" => lenses::distortion("rational_polynomial", &intrinsics.array::<8>("distortion_params")?),
        "fisheye" | "fisheye4" => lenses::distortion("equidistant", &intrinsics.array::<4>("distortion_params")?),
        _ => bail!("the distortion_model {model} is not supported: use pinhole, brown5k, polynomial or fisheye"),
    };
    let lens = Lens::new(intrinsics.array("focal")?, intrinsics.array("principal")?, distortion?)?;
    let half_turn_about_x = UnitQuaternion::new_unchecked(Quaternion::new(0.0, 1.0, 0.0, 0.0));
    Ok(CameraModel {
        size: Some(image_size(intrinsics.array("size")?)?),
        rig_from_camera: Some(entry.transform("transform")? * half_turn_about_x),
        ..CameraModel::new(format!("cam{index}"), model, lens)
    })
}
