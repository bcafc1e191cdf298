//! KITTI odometry sequences: `image_0`, `image_1`, `times.txt` and `calib.txt`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nalgebra::Isometry3;

use super::columns::{Column, Quantity};
use super::folder::{Folder, Listing};
use super::stamps::{StampColumns, Unit, check_unit};
use super::table::read_table;
use crate::calibration::{Calibration, RigFrame};
use crate::text::names::{files_in, has_extension};
use crate::warning::Warning;

pub(super) fn is_at(path: &Path) -> bool {
    ["image_0", "image_2"].iter().any(|images| path.join(images).is_dir())
}

/// The grey pair, or the colour pair if there is no other.
pub(super) fn open(root: &Path, given: Option<Calibration>, warn: &mut dyn FnMut(Warning)) -> Result<Folder> {
    let first = if root.join("image_0").is_dir() { 0 } else { 2 };
    let of_pair = |mut file: Calibration| {
        if file.cameras.len() == 4 {
            file.cameras = file.cameras.drain(first..first + 2).collect();
        }
        file
    };
    // The base is a camera, even with no `calib.txt` to say so.
    let without_imu = |file: Calibration| match file.frame {
        RigFrame::Imu => Calibration { frame: RigFrame::Camera, ..file.with_first_at(Isometry3::identity()) },
        _ => file,
    };
    let stamps = stamps(root)?;
    let listings = (first..first + 2).map(|camera| listing(root.join(format!("image_{camera}")), &stamps));
    Folder::new(
        listings.collect::<Result<_>>()?,
        Calibration::read(&[root.join("calib.txt")]).map(of_pair),
        given.map(without_imu).map(of_pair),
        warn,
    )
}

/// The stamp of each frame number.
pub(super) fn stamps(root: &Path) -> Result<Vec<i64>> {
    read_table(&root.join("times.txt"), |table| {
        let [named] = table.columns([Quantity::Stamp]);
        let (column, width) = named.map_or((Column::at(0), 1), |column| (column, table.typical_row.len()));
        let stamp = StampColumns::new(table, column, Unit::Seconds);
        let stamps_ns = table.rows(|cells| {
            ensure!(cells.len() == width, "it has {} numbers: write one time on each line, as 0.1", cells.len());
            stamp.stamp_ns(cells)
        })?;
        check_unit(stamps_ns.clone(), stamp.unit).map(|()| stamps_ns)
    })
}

/// An image's name is its frame number.
fn listing(folder: PathBuf, stamps: &[i64]) -> Result<Listing> {
    let mut images = Vec::new();
    for path in files_in(&folder)?.into_iter().filter(|path| has_extension(path, &["png", "jpg", "jpeg", "pgm"])) {
        let Some(number) = path.file_stem().and_then(|stem| stem.to_str()?.parse::<usize>().ok()) else { continue };
        images.push((
            *stamps.get(number).with_context(|| format!("{}: times.txt has no line for it", path.display()))?,
            path,
        ));
    }
    ensure!(!images.is_empty(), "{}: it has no image with a name such as 000000.png", folder.display());
    Ok((folder, images))
}
