//! ROS `camera_info` files, one for each camera, left before right. P places a right camera on its left one.

use anyhow::Result;
use nalgebra::{Isometry3, Translation3, UnitQuaternion, Vector3};
use serde_json::Value;

use super::{CalibrationFile, CameraCalibration, Document, Rectified, RigFrame, models};
use crate::text::document::Fields;
use crate::{Distortion, Lens};

/// A camera, and where its P puts it in the rectified frame of its pair.
pub(super) struct Eye {
    camera: CameraCalibration,
    position: Vector3<f64>,
}

impl Eye {
    /// Adds the rectification under the keys `r` and `p`, if there is one.
    pub fn new(mut camera: CameraCalibration, tree: &Value, [r, p]: [&str; 2]) -> Result<Self> {
        let is_given = |key| anyhow::Ok(tree.get(key).is_some() && tree.list(key)?.iter().any(|&value| value != 0.0));
        if !is_given(p)? {
            return Ok(Self { camera, position: Vector3::zeros() });
        }
        let [fx, _, cx, x, _, fy, cy, y, ..] = tree.array::<12>(p)?;
        let rectified_from_raw = if is_given(r)? { tree.rotation(r)? } else { UnitQuaternion::identity() };
        camera.rectified =
            Some(Rectified { lens: Lens::new([fx, fy], [cx, cy], Distortion::None)?, rectified_from_raw });
        Ok(Self { camera, position: Vector3::new(-x / fx, -y / fy, 0.0) })
    }

    pub fn into_camera(self) -> CameraCalibration {
        self.camera
    }

    fn pair_from_camera(&self) -> Isometry3<f64> {
        let rotation = self.camera.rectified.as_ref().map_or(UnitQuaternion::identity(), |it| it.rectified_from_raw);
        Translation3::from(self.position) * rotation
    }
}

pub(super) fn parse(files: &[Document]) -> Result<CalibrationFile> {
    let (mut eyes, mut faults) = (Vec::new(), Vec::new());
    for file in files {
        let name = file.path.file_stem().unwrap_or_default().to_string_lossy();
        eyes.push(file.parse(|info| eye(&name, info, &mut faults))?);
    }
    let mut file = place_first_pair(eyes);
    file.faults.extend(faults);
    Ok(file)
}

fn eye(name: &str, info: &Value, faults: &mut Vec<String>) -> Result<Eye> {
    let (model, coefficients) =
        (&info.model("distortion_model").unwrap_or("plumb_bob".into()), info.list("distortion_coefficients")?);
    if model == "plumb_bob" && coefficients.iter().skip(5).any(|&coefficient| coefficient != 0.0) {
        let count = coefficients.len();
        faults.push(format!("{name} says plumb_bob but has {count} coefficients, not 5: is it rational_polynomial?"));
    }
    let lens = models::matrix_lens(info, "camera_matrix", models::distortion(model, &coefficients)?)?;
    let size = Some(models::size(info.numbers(["image_width", "image_height"])?)?);
    let camera = CameraCalibration { size, ..CameraCalibration::new(name, model, lens) };
    Eye::new(camera, info, ["rectification_matrix", "projection_matrix"])
}

/// Places the second camera on the first, if P tells how. Nothing ties further pairs to the first: TF must.
pub(super) fn place_first_pair(mut eyes: Vec<Eye>) -> CalibrationFile {
    let mut faults = Vec::new();
    if let [left, right, ..] = &mut eyes[..]
        && left.position != right.position
    {
        let baseline_m = (right.position - left.position).x;
        if baseline_m < 0.0 {
            faults.push(format!(
                "P gives {} a negative baseline, {baseline_m:.4} m: name the left camera's file first, and check that \
                 the right one's P[0][3] is -fx times the baseline",
                right.camera.name
            ));
        }
        left.camera.rig_from_camera = Some(Isometry3::identity());
        right.camera.rig_from_camera = Some(left.pair_from_camera().inv_mul(&right.pair_from_camera()));
    }
    CalibrationFile {
        faults,
        ..CalibrationFile::new(RigFrame::Camera, eyes.into_iter().map(Eye::into_camera).collect())
    }
}
