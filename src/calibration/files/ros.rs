//! ROS `camera_info` files, one for each camera, left before right. P places a right camera on its left one.

use anyhow::{Result, ensure};
use nalgebra::Isometry3;
use serde_json::Value;

use super::{Document, image_size};
use crate::calibration::{Calibration, CameraModel, RigFrame};
use crate::messages::CameraInfo;
use crate::text::document::Fields;

const KEYS: [&str; 4] = ["camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"];

/// A camera, and the matrices that it was read from.
pub(super) struct Matrices {
    pub camera: CameraModel,
    info: CameraInfo,
}

impl Matrices {
    /// Reads K, D, R and P under these keys. R and P may be absent.
    pub fn read(name: &str, tree: &Value, distortion_model: &str, [k, d, r, p]: [&str; 4]) -> Result<Self> {
        let mut info = CameraInfo {
            distortion_model: distortion_model.into(),
            d: tree.list(d)?,
            k: tree.array(k)?,
            ..CameraInfo::default()
        };
        ensure!(info.k[6..8] == [0.0; 2], "the last row of `{k}` is not 0, 0, 1: is it transposed?");
        let mut camera = info.raw_camera(name)?;
        let is_given = |key| anyhow::Ok(tree.get(key).is_some() && tree.list(key)?.iter().any(|&value| value != 0.0));
        if is_given(p)? {
            info.p = tree.array(p)?;
            info.r = if is_given(r)? { tree.array(r)? } else { [0.0; 9] };
            camera.rectified = Some(info.rectified()?);
        }
        Ok(Self { camera, info })
    }

    pub fn sized(self, size: Option<[usize; 2]>) -> Self {
        Self { camera: CameraModel { size, ..self.camera }, ..self }
    }
}

pub(super) fn parse(files: &[Document]) -> Result<Calibration> {
    let cameras = files.iter().map(|file| {
        file.parse(|tree| {
            let model = tree.model("distortion_model").unwrap_or("plumb_bob".into());
            let matrices = Matrices::read(&file.camera, tree, &model, KEYS)?;
            Ok(matrices.sized(Some(image_size(tree.numbers(["image_width", "image_height"])?)?)))
        })
    });
    let cameras = cameras.collect::<Result<Vec<_>>>()?;
    let mislabelled = |it: &Matrices| Some(format!("{}: {}", it.camera.name, it.info.check_model_name().err()?));
    let faults: Vec<_> = cameras.iter().filter_map(mislabelled).collect();
    let mut calibration = place_first_pair(cameras)?;
    calibration.faults.extend(faults);
    Ok(calibration)
}

/// Places the second camera on the first, if P tells how. Nothing ties further pairs to the first: TF must.
pub(super) fn place_first_pair(mut cameras: Vec<Matrices>) -> Result<Calibration> {
    let mut faults = Vec::new();
    if let [left, right, ..] = &mut cameras[..]
        && let offset = left.info.offset_to(&right.info)
        && offset.norm() != 0.0
    {
        if let Err(fault) = CameraInfo::check_baseline(offset.x) {
            faults.push(format!("{}: {fault}: name the left camera's file first", right.camera.name));
        }
        left.camera.rig_from_camera = Some(Isometry3::identity());
        right.camera.rig_from_camera = Some(left.info.left_from_right(&right.info, false)?);
    }
    let cameras = cameras.into_iter().map(|matrices| matrices.camera).collect();
    Ok(Calibration { faults, ..Calibration::new(RigFrame::Camera, cameras) })
}
