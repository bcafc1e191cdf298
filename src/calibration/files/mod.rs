//! Calibration files of Kalibr, ROS, EuRoC, OpenCV, Basalt and KITTI. The keys in a file tell its format.

mod basalt;
#[cfg(feature = "cli")]
pub(crate) mod camchain;
pub(crate) mod euroc;
mod kalibr;
mod kitti;
mod opencv;
mod ros;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Calibration;
use crate::rig::MAX_READOUT_TIME_S;
use crate::text::document::{Fields, MAX_DOCUMENT_MIB, read_document};
use crate::text::names::{camera_order, files_in, has_extension};
use crate::text::read_text;
use crate::{MAX_CAMERAS, MAX_IMAGE_SIDE};

/// A folder with more candidates than this is not one calibration.
const MAX_FILES: usize = 32;

impl Calibration {
    /// Reads files and folders that together are one calibration, with the cameras in the order given.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        ensure!(!paths.is_empty(), "no calibration file is named: give at least one");
        let source = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        let mut files = Vec::new();
        for path in paths {
            files.extend(if path.is_dir() { files_of_folder(path)? } else { vec![path.clone()] });
        }
        ensure!(
            files.len() <= MAX_FILES,
            "{source}: {} files are not one calibration: name the right ones",
            files.len()
        );
        let calibration = match &files[..] {
            [file] if has_extension(file, &["txt"]) => {
                read_text(file, MAX_DOCUMENT_MIB).and_then(|text| kitti::parse(&text)).with_context(|| name(file))?
            }
            _ => {
                let read = |file: &PathBuf| {
                    Ok(Document { tree: read_document(file).with_context(|| name(file))?, path: file.clone() })
                };
                from_documents(&files.iter().map(read).collect::<Result<Vec<_>>>()?, &source)?
            }
        };
        let count = calibration.cameras.len();
        ensure!((1..=MAX_CAMERAS).contains(&count), "{source}: it has {count} cameras: keep 1 to {MAX_CAMERAS}");
        Ok(Self { source, ..calibration })
    }
}

/// A parsed YAML or JSON file.
struct Document {
    path: PathBuf,
    tree: Value,
}

impl Document {
    fn has(&self, key: &str) -> bool {
        self.tree.get(key).is_some()
    }

    /// Runs a parser on it, and names the file in the error.
    fn parse<T>(&self, parser: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
        parser(&self.tree).with_context(|| name(&self.path))
    }
}

fn name(path: &Path) -> String {
    path.display().to_string()
}

fn from_documents(documents: &[Document], source: &str) -> Result<Calibration> {
    let all_have = |key| documents.iter().all(|document| document.has(key));
    if let Some(empty) = documents.iter().find(|document| document.tree.is_null()) {
        bail!("{}: it is empty", name(&empty.path));
    }
    match documents {
        [chain] if chain.has("cam0") => chain.parse(kalibr::parse),
        [file] if file.has("value0") => file.parse(basalt::parse),
        [settings] if settings.has("LEFT.K") => settings.parse(opencv::parse_orb_slam),
        _ if all_have("camera_matrix") => ros::parse(documents),
        _ if all_have("T_BS") => euroc::parse(documents),
        _ if documents.iter().any(opencv::is_stereo_calibration) => {
            opencv::parse_stereo_calibration(documents).with_context(|| source.to_owned())
        }
        [_] => bail!(
            "{source}: it is not a calibration (Kalibr, ROS camera_info, EuRoC, OpenCV, Basalt or KITTI), and not a \
             ROS parameter file (it has no ros__parameters)"
        ),
        _ => {
            bail!("{source}: these files are not one calibration, as left.yaml and right.yaml are: name the right ones")
        }
    }
}

/// The `sensor.yaml` of each camera of an ASL folder, else the folder's own calibration files.
fn files_of_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    if let Some(root) = euroc::root(folder) {
        return Ok(euroc::camera_folders(&root)?.iter().map(|camera| camera.join("sensor.yaml")).collect());
    }
    let mut files = files_in(folder)?;
    files.retain(|file| has_extension(file, &["yaml", "yml", "json"]) || file.ends_with("calib.txt"));
    ensure!(!files.is_empty(), "{}: it holds no recording and no calibration file", folder.display());
    files.sort_by_cached_key(|file| camera_order(&file.file_name().unwrap_or_default().to_string_lossy()));
    Ok(files)
}

/// A width and a height.
fn image_size([width, height]: [f64; 2]) -> Result<[usize; 2]> {
    ensure!(
        [width, height].iter().all(|side| side.fract() == 0.0 && (1.0..=MAX_IMAGE_SIDE as f64).contains(side)),
        "the image size is {width}x{height}: each side must be a whole number from 1 to {MAX_IMAGE_SIDE}"
    );
    Ok([width as usize, height as usize])
}

/// From the line delay of a camera whose images have this size. Zero if it states none.
fn readout_time_s(camera: &Value, [_, rows]: [usize; 2]) -> Result<f64> {
    let keys = [("line_delay", "seconds", 1.0), ("line_delay_ns", "nanoseconds", 1e9)];
    let Some((key, unit, per_second)) = keys.into_iter().find(|(key, ..)| camera.get(key).is_some()) else {
        return Ok(0.0);
    };
    let delay = camera.number(key)?;
    let readout_time_s = delay / per_second * (rows - 1) as f64;
    ensure!(
        readout_time_s.abs() <= MAX_READOUT_TIME_S,
        "`{key}` is {delay}, so {rows} rows would take {readout_time_s:.1} s: give the time from one row to the next, \
         in {unit}"
    );
    Ok(readout_time_s)
}
