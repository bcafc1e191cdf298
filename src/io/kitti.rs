//! KITTI odometry sequences: `image_0`, `image_1`, `times.txt` and `calib.txt`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::calibration::CalibrationFile;
use super::picture::{Picture, Shot};
use super::recording::Recording;
use super::text::{read_table, stamp_from_seconds};
use super::trajectory::{Trajectory, read_kitti_poses};

pub fn open(root: &Path) -> Result<Recording> {
    let calib = root.join("calib.txt");
    let in_calib = || calib.display().to_string();
    let first = if root.join("image_0").is_dir() || !root.join("image_2").is_dir() { 0 } else { 2 };
    let mut cameras: Vec<_> =
        CalibrationFile::read(std::slice::from_ref(&calib))?.cameras.into_iter().skip(first).take(2).collect();
    let stamps = read_table(&root.join("times.txt"), |cells| stamp_from_seconds(cells[0]))?;
    let mut sets = vec![Vec::new(); stamps.len()];
    for (camera, calibration) in cameras.iter_mut().enumerate() {
        let images = numbered_images(&root.join(format!("image_{}", first + camera)))?;
        let picture = Picture::read(&images[0].1)?;
        calibration.size = Some([picture.width, picture.height]);
        for (number, content) in images {
            let stamp_ns =
                *stamps.get(number).with_context(|| format!("{}: times.txt has no line for it", content.display()))?;
            sets[number].push(Shot { camera, stamp_ns, content });
        }
    }
    sets.retain(|set| !set.is_empty());
    Ok(Recording { rig: super::recording::rig(cameras).with_context(in_calib)?, truth: truth(root, &stamps)?, sets })
}

/// The images of a folder, with the frame numbers that are their names.
fn numbered_images(folder: &Path) -> Result<Vec<(usize, PathBuf)>> {
    let mut images = Vec::new();
    for entry in folder.read_dir().with_context(|| folder.display().to_string())? {
        let path = entry?.path();
        let number = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
        if let (Some(number), Ok(_)) = (number, image::ImageFormat::from_path(&path)) {
            images.push((number, path));
        }
    }
    ensure!(!images.is_empty(), "{}: it has no image with a name such as 000000.png", folder.display());
    images.sort();
    Ok(images)
}

/// `poses.txt`, or the benchmark's own `../../poses/NAME.txt`.
fn truth(root: &Path, stamps: &[i64]) -> Result<Option<Trajectory>> {
    let name = root.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let places = [root.join("poses.txt"), root.join(format!("../../poses/{name}.txt"))];
    let Some(path) = places.iter().find(|path| path.is_file()) else { return Ok(None) };
    Ok(Some(Trajectory::new(stamps.iter().copied().zip(read_kitti_poses(path)?).collect())))
}
