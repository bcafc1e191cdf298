//! EuRoC's ASL folders: `mav0/cam{i}` with `sensor.yaml`, `data.csv` and `data/`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::folder::{Folder, Listing};
use super::table::{check_unit, read_table, stamp_from_nanoseconds};
use crate::calibration::Calibration;
use crate::calibration::files::euroc::camera_folders;
use crate::warning::Warning;

pub(super) fn open(root: &Path, given: Option<Calibration>, warn: &mut dyn FnMut(Warning)) -> Result<Folder> {
    let listings = camera_folders(root)?.into_iter().map(listing).collect::<Result<_>>()?;
    // Beside a given calibration only camera 0's mount counts, so the other files may be broken.
    let own = if given.is_some() { root.join("cam0/sensor.yaml") } else { root.into() };
    Folder::new(listings, Calibration::read(&[own]), given, warn)
}

fn listing(folder: PathBuf) -> Result<Listing> {
    let table = folder.join("data.csv");
    let images = read_table(&table, |cells| {
        ensure!(cells.len() >= 2, "it needs a stamp and a file name");
        Ok((stamp_from_nanoseconds(cells[0])?, folder.join("data").join(cells[1])))
    })?;
    check_unit(&table, images.iter().map(|&(stamp_ns, _)| stamp_ns).collect(), "nanoseconds", 1e-9)?;
    Ok((folder, images))
}
