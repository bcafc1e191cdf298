//! The settings of ORB-SLAM2 and ORB-SLAM3, before and since `File.version: "1.0"`.

use anyhow::{Context, Result, bail};
use nalgebra::Isometry3;
use serde_json::Value;

use super::opencv::matrices;
use super::ros::place_first_pair;
use super::{Document, image_size, named_terms};
use crate::calibration::{Calibration, CameraModel, RigFrame};
use crate::geometry::checked::pose;
use crate::text::document::Fields;
use crate::{Distortion, Lens};

pub(super) fn is_settings(document: &Document) -> bool {
    ["LEFT.K", "Camera.fx", "Camera1.fx"].iter().any(|key| document.has(key))
}

pub(super) fn parse(settings: &Value) -> Result<Calibration> {
    let first_of = |keys: [&'static str; 2]| keys.into_iter().find(|key| settings.get(key).is_some());
    if settings.get("LEFT.K").is_some() {
        return parse_rectification(settings);
    }
    let left = camera(settings, "left", if settings.get("Camera1.fx").is_some() { "Camera1." } else { "Camera." })?;
    let is_rectified = left.lens_name == "pinhole";
    let right = match (first_of(["Stereo.T_c1_c2", "Tlr"]), first_of(["Stereo.b", "Camera.bf"])) {
        // A depth camera's baseline is made up.
        _ if first_of(["RGBD.DepthMapFactor", "DepthMapFactor"]).is_some() => None,
        (Some(key), _) if !is_rectified => Some((camera(settings, "right", "Camera2.")?, settings.transform(key)?)),
        (None, _) if !is_rectified && settings.get("Camera2.fx").is_some() => {
            bail!("`Stereo.T_c1_c2` is missing: add the pose of camera 2 in camera 1")
        }
        (_, Some(key)) => {
            let baseline_m = settings.number(key)? / if key == "Camera.bf" { left.lens.focal()[0] } else { 1.0 };
            let left_from_right = pose([baseline_m, 0.0, 0.0], [0.0, 0.0, 0.0, 1.0]).context(key)?;
            Some((CameraModel { name: "right".into(), ..left.clone() }, left_from_right))
        }
        _ => None,
    };
    let (frame, rig_from_left) = match first_of(["IMU.T_b_c1", "Tbc"]) {
        Some(key) => (RigFrame::Imu, settings.transform(key)?),
        None => (RigFrame::Camera, Isometry3::identity()),
    };
    let place = |(camera, left_from_camera): (_, Isometry3<f64>)| CameraModel {
        rig_from_camera: Some(rig_from_left * left_from_camera),
        ..camera
    };
    let cameras = [(left, Isometry3::identity())].into_iter().chain(right).map(place).collect();
    let mut calibration = Calibration::new(frame, cameras);
    calibration.imu.read_noise(settings, ["IMU.NoiseGyro", "IMU.GyroWalk", "IMU.NoiseAcc", "IMU.AccWalk"]);
    Ok(calibration)
}

/// The camera whose keys start with `prefix`.
fn camera(settings: &Value, name: &str, prefix: &str) -> Result<CameraModel> {
    let kind = settings.get("Camera.type").map_or(Ok("pinhole".into()), |_| settings.model("Camera.type"))?;
    let (model, distortion) = match kind.as_str() {
        "rectified" => ("pinhole", Distortion::None),
        "pinhole" => ("plumb_bob", named_terms("plumb_bob", settings, prefix)?),
        "kannalabrandt8" => ("equidistant", named_terms("equidistant", settings, prefix)?),
        _ => bail!("the Camera.type {kind} is not supported: use PinHole, Rectified or KannalaBrandt8"),
    };
    let keys = ["fx", "fy", "cx", "cy"].map(|key| format!("{prefix}{key}"));
    let [fx, fy, cx, cy] = settings.numbers(keys.each_ref().map(String::as_str))?;
    let size = settings.get("Camera.width").map(|_| image_size(settings.numbers(["Camera.width", "Camera.height"])?));
    Ok(CameraModel {
        size: size.transpose()?,
        ..CameraModel::new(name, model, Lens::new([fx, fy], [cx, cy], distortion)?)
    })
}

/// The matrices by which the older examples rectify their images.
fn parse_rectification(settings: &Value) -> Result<Calibration> {
    let camera = |side: &str| {
        let [k, d, r, p, width, height] = ["K", "D", "R", "P", "width", "height"].map(|key| format!("{side}.{key}"));
        let size = Some(image_size(settings.numbers([&width, &height])?)?);
        anyhow::Ok(matrices(&side.to_lowercase(), settings, [&k, &d, &r, &p])?.sized(size))
    };
    place_first_pair(vec![camera("LEFT")?, camera("RIGHT")?])
}
