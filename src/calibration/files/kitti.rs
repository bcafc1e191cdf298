//! KITTI's `calib.txt` and `calib_cam_to_cam.txt`: one projection matrix for each rectified camera.

use anyhow::{Context, Result, ensure};
use nalgebra::Isometry3;

use super::image_size;
use crate::calibration::{Calibration, CameraModel, RigFrame};
use crate::text::{lines, numbers};
use crate::{Distortion, Lens};

/// The rectified cameras, placed in the frame of camera 0.
pub fn parse(text: &str) -> Result<Calibration> {
    let lines = lines(text).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let rows: Vec<_> = lines.map(|line| line.split_once(':').unwrap_or(("", line))).collect();
    let labelled = |label: String| rows.iter().find(|row| row.0.trim() == label).map(|row| row.1);
    let is_bare = rows.iter().all(|row| row.0.is_empty());
    let mut cameras = Vec::new();
    for index in 0..4 {
        let bare = rows.get(index).filter(|_| is_bare).map(|row| row.1);
        let Some(projection) = labelled(format!("P{index}")).or(labelled(format!("P_rect_0{index}"))).or(bare) else {
            break;
        };
        let size = labelled(format!("S_rect_0{index}"));
        cameras.push(camera(index, projection, size).with_context(|| format!("P{index}"))?);
    }
    ensure!(cameras.len() >= 2, "it needs the projection matrices P0 and P1, each a line of 12 numbers");
    Ok(Calibration::new(RigFrame::Camera, cameras))
}

fn camera(index: usize, projection: &str, size: Option<&str>) -> Result<CameraModel> {
    fn cells(row: &str) -> Vec<&str> {
        row.split([' ', '\t', ',']).filter(|cell| !cell.is_empty()).collect()
    }
    // P = K [I t], with t the position of camera 0 in this camera.
    let [fx, _, cx, x, _, fy, cy, y, _, _, _, z] = numbers(&cells(projection))?;
    let lens = Lens::new([fx, fy], [cx, cy], Distortion::None)?;
    Ok(CameraModel {
        size: size.map(|size| image_size(numbers(&cells(size))?)).transpose()?,
        rig_from_camera: Some(Isometry3::translation((cx * z - x) / fx, (cy * z - y) / fy, -z)),
        ..CameraModel::new(format!("image_{index}"), "pinhole", lens)
    })
}
