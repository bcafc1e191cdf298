//! OpenCV's FileStorage files, in YAML or XML, as its `stereo_calib` sample writes them.

use anyhow::{Result, ensure};
use nalgebra::{Isometry3, Vector3};
use serde_json::Value;

use super::ros::Matrices;
use super::{Document, image_size};
use crate::calibration::{Calibration, CameraModel, RigFrame};
use crate::text::document::Fields;

pub(super) fn is_stereo_calibration(document: &Document) -> bool {
    ["M1", "K1", "T"].iter().any(|key| document.has(key))
}

/// The keys may be spread over several files. The sample records neither the image size nor the unit of `T`.
pub(super) fn parse_stereo_calibration(documents: &[Document]) -> Result<Calibration> {
    let keys = documents.iter().filter_map(|document| document.tree.as_object()).flatten();
    let tree: Value = keys.map(|(key, value)| (key.clone(), value.clone())).collect();
    let has = |key| tree.get(key).is_some();
    ensure!(
        (has("M1") || has("K1")) && has("T"),
        "it is half of a stereo calibration: give both the intrinsics and the extrinsics"
    );
    let size = has("image_width").then(|| image_size(tree.numbers(["image_width", "image_height"])?)).transpose()?;
    let unit_m = has("unit_m").then(|| tree.number("unit_m")).transpose()?;
    ensure!(unit_m.is_none_or(|unit_m| unit_m > 0.0), "`unit_m` must be positive");
    let translation = Vector3::from(tree.array("T")?);

    let mut file = Calibration::new(RigFrame::Camera, Vec::new());
    if size.is_none() {
        file.faults.push("it does not give the image size: add `image_width` and `image_height`".into());
    }
    if unit_m.is_none() {
        let length = translation.norm();
        file.faults.push(format!("T is {length:.4} long in the board's unit: add `unit_m`, that unit in metres"));
    }

    let right_from_left = Isometry3::from_parts((translation * unit_m.unwrap_or(1.0)).into(), tree.rotation("R")?);
    let matrix = if has("M1") { "M" } else { "K" };
    for (number, name, mount) in
        [(1, "left", Some(Isometry3::identity())), (2, "right", unit_m.map(|_| right_from_left.inverse()))]
    {
        let [k, d, r, p] = [matrix, "D", "R", "P"].map(|key| format!("{key}{number}"));
        // `cv::fisheye` writes four coefficients, and the pinhole calibration may too.
        ensure!(
            tree.list(&d)?.len() != 4 || has("distortion_model"),
            "`{d}` has 4 coefficients, which fit two models: add `distortion_model: plumb_bob` or `equidistant`"
        );
        let camera = matrices(name, &tree, [&k, &d, &r, &p])?.camera;
        file.cameras.push(CameraModel { size, rig_from_camera: mount, ..camera });
    }
    Ok(file)
}

/// OpenCV names no model. The number of coefficients tells it, unless the user adds `distortion_model`.
pub(super) fn matrices(name: &str, tree: &Value, keys @ [_, d, ..]: [&str; 4]) -> Result<Matrices> {
    let by_count = if tree.list(d)?.len() > 5 { "rational" } else { "plumb_bob" };
    Matrices::read(name, tree, tree.text("distortion_model").unwrap_or(by_count), keys)
}
