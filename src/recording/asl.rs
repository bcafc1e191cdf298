//! The ASL folders of EuRoC and TUM VI: `mav0/cam{i}` with `data.csv` and `data/`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::columns::{Column, Quantity};
use super::folder::{Folder, Listing};
use super::stamps::{StampColumns, Unit, check_unit};
use super::table::read_table;
use crate::calibration::Calibration;
use crate::calibration::files::euroc::{calibration_files, camera_folders, imu_files};
use crate::warning::Warning;

pub(super) fn open(root: &Path, given: Option<Calibration>, warn: &mut dyn FnMut(Warning)) -> Result<Folder> {
    let listings = camera_folders(root)?.into_iter().map(listing).collect::<Result<_>>()?;
    // Beside a given calibration only camera 0's mount and the IMU count, so the other files may be broken.
    let own = match given {
        Some(_) => Calibration::read(&calibration_files(root)?[..1]).map(|mut own| {
            imu_files(root).for_each(|file| own.read_imu_file(&file));
            own
        }),
        None => Calibration::read(&[root.into()]),
    };
    Folder::new(listings, own, given, warn)
}

fn listing(folder: PathBuf) -> Result<Listing> {
    let images = read_table(&folder.join("data.csv"), |table| {
        let [stamp, file] = match table.columns([Quantity::Stamp, Quantity::FileName]) {
            [Some(stamp), Some(file)] => [stamp, file],
            _ => [0, 1].map(Column::at),
        };
        let stamp = StampColumns::new(table, stamp, Unit::Nanoseconds);
        let images = table.rows(|cells| {
            ensure!(cells.len() >= 2, "it needs a stamp and a file name");
            Ok((stamp.stamp_ns(cells)?, folder.join("data").join(file.cell(cells)?)))
        })?;
        check_unit(images.iter().map(|&(stamp_ns, _)| stamp_ns).collect(), stamp.unit).map(|()| images)
    })?;
    Ok((folder, images))
}
