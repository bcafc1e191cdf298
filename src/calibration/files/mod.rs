//! Calibration files of Kalibr, ROS, EuRoC, OpenCV, Basalt and KITTI. The keys in a file tell its format.

mod basalt;
mod euroc;
mod kalibr;
mod kitti;
mod models;
mod opencv;
mod ros;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nalgebra::{Isometry3, UnitQuaternion};
use serde_json::Value;

use crate::calibration::{Stated, StatedCamera};
use crate::text::document::{MAX_DOCUMENT_MIB, read_document};
use crate::text::names::{camera_order, files_in, has_extension};
use crate::text::read_text;
use crate::{Lens, MAX_CAMERAS};

/// A folder with more candidates than this is not one calibration.
const MAX_FILES: usize = 32;

/// What a file says about one camera.
#[derive(Debug, Clone, PartialEq)]
pub struct CameraCalibration {
    pub name: String,
    /// The lens model, as the file names it.
    pub model: String,
    pub lens: Lens,
    pub size: Option<[usize; 2]>,
    /// The pose of the optical frame on the rig.
    pub rig_from_camera: Option<Isometry3<f64>>,
    pub rectified: Option<Rectified>,
    /// The image topic that it was calibrated on.
    pub topic: Option<String>,
}

impl CameraCalibration {
    fn new(name: impl Into<String>, model: impl Into<String>, lens: Lens) -> Self {
        Self {
            name: name.into(),
            model: model.into(),
            lens,
            size: None,
            rig_from_camera: None,
            rectified: None,
            topic: None,
        }
    }
}

/// The ideal camera that a rectified image seems to come from.
#[derive(Debug, Clone, PartialEq)]
pub struct Rectified {
    pub lens: Lens,
    pub rectified_from_raw: UnitQuaternion<f64>,
}

/// What a file places its cameras on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RigFrame {
    /// The robot's body, which is the base.
    Body,
    /// An IMU, which is somewhere on the robot.
    Imu,
    /// One of the cameras.
    Camera,
}

/// One calibration, from one file or several.
#[derive(Debug, Clone, PartialEq)]
pub struct CalibrationFile {
    /// What messages call it.
    pub source: String,
    pub frame: RigFrame,
    pub cameras: Vec<CameraCalibration>,
    /// Why it cannot be trusted, though it could be read.
    pub faults: Vec<String>,
}

/// The node's `rig_file`: a file or a folder. `rectified` matters where it describes both raw and rectified images.
#[cfg(feature = "ros")]
pub fn read_rig_file(path: &Path, rectified: bool) -> crate::Result<Stated> {
    let stated =
        CalibrationFile::read(&[path.into()]).and_then(|file| file.trusted()).map(|file| file.stated(rectified));
    stated.map_err(|error| crate::Error::Calibration(format!("{error:#}")))
}

impl CalibrationFile {
    fn new(frame: RigFrame, cameras: Vec<CameraCalibration>) -> Self {
        Self { source: String::new(), frame, cameras, faults: Vec::new() }
    }

    /// Reads files and folders that together are one calibration, with the cameras in the order given.
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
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

    /// Refuses a calibration that has faults.
    pub fn trusted(self) -> Result<Self> {
        ensure!(self.faults.is_empty(), "{}: {}", self.source, self.faults.join("; "));
        Ok(self)
    }

    /// The cameras as the calibrator takes them.
    pub fn stated(&self, rectified: bool) -> Stated {
        let camera = |camera: &CameraCalibration| {
            let rectified = camera.rectified.as_ref().filter(|_| rectified);
            let raw_from_image = rectified.map_or(UnitQuaternion::identity(), |it| it.rectified_from_raw.inverse());
            StatedCamera {
                lens: rectified.map_or(&camera.lens, |it| &it.lens).clone(),
                size: camera.size,
                rig_from_camera: camera.rig_from_camera,
                raw_from_image,
            }
        };
        Stated { cameras: self.cameras.iter().map(camera).collect(), on_base: self.frame == RigFrame::Body }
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

fn from_documents(documents: &[Document], source: &str) -> Result<CalibrationFile> {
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
    if let Some(root) = crate::recording::asl::root(folder) {
        return Ok(crate::recording::asl::camera_folders(&root)?
            .iter()
            .map(|camera| camera.join("sensor.yaml"))
            .collect());
    }
    let mut files = files_in(folder)?;
    files.retain(|file| has_extension(file, &["yaml", "yml", "json"]) || file.ends_with("calib.txt"));
    ensure!(!files.is_empty(), "{}: it holds no recording and no calibration file", folder.display());
    files.sort_by_cached_key(|file| camera_order(&file.file_name().unwrap_or_default().to_string_lossy()));
    Ok(files)
}
