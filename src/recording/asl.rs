//! EuRoC's ASL folders: `mav0/cam{i}` with `sensor.yaml`, `data.csv` and `data/`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use nalgebra::Isometry3;

use super::folder::{Folder, Listing};
use crate::calibration::files::CalibrationFile;
use crate::image::Shot;
use crate::text::names::{camera_number, files_in};
use crate::text::{read_table, stamp_from_nanoseconds};
use crate::{Camera, Distortion, Rig};

const TRUTH_FOLDER: &str = "state_groundtruth_estimate0";

/// The folder that holds `cam0`, if `path` is an ASL folder.
pub fn root(path: &Path) -> Option<PathBuf> {
    [path.join("mav0"), path.into()].into_iter().find(|root| root.join("cam0").is_dir())
}

/// `cam0`, `cam1` and so on.
pub fn camera_folders(root: &Path) -> Result<Vec<PathBuf>> {
    let numbered = (0..).map(|camera| root.join(format!("cam{camera}")));
    let folders: Vec<_> = numbered.take_while(|folder| folder.is_dir()).collect();
    let number = |path: &PathBuf| camera_number(path.file_name()?.to_str()?).filter(|_| path.is_dir());
    if let Some(later) = files_in(root)?.iter().filter_map(number).find(|&number| number > folders.len()) {
        bail!("{}: it has cam{later} but no cam{}: number the cameras without a gap", root.display(), folders.len());
    }
    Ok(folders)
}

pub(super) fn open(root: &Path, given: Option<CalibrationFile>) -> Result<Folder> {
    let listings = camera_folders(root)?.into_iter().map(listing).collect::<Result<_>>()?;
    // Beside a given calibration only camera 0's mount counts, so the other files may be broken.
    let own = if given.is_some() { root.join("cam0/sensor.yaml") } else { root.into() };
    Folder::new(listings, CalibrationFile::read(&[own]), given)
}

/// EuRoC's ground truth, or TUM VI's.
pub(super) fn truth_file(root: &Path) -> Option<PathBuf> {
    [TRUTH_FOLDER, "mocap0"].map(|folder| root.join(folder).join("data.csv")).into_iter().find(|path| path.is_file())
}

fn listing(folder: PathBuf) -> Result<Listing> {
    let images = read_table(&folder.join("data.csv"), |cells| {
        ensure!(cells.len() >= 2, "it needs a stamp and a file name");
        Ok((stamp_from_nanoseconds(cells[0])?, folder.join("data").join(cells[1])))
    })?;
    Ok((folder, images))
}

/// Writes an ASL folder of grey PNG images with ground truth.
pub struct Writer {
    root: PathBuf,
    listings: Vec<String>,
    truth: String,
}

impl Writer {
    pub fn create(folder: &Path, rig: &Rig, rate_hz: f64) -> Result<Self> {
        let root = folder.join("mav0");
        for (index, camera) in rig.cameras().iter().enumerate() {
            std::fs::create_dir_all(root.join(format!("cam{index}/data")))?;
            std::fs::write(root.join(format!("cam{index}/sensor.yaml")), sensor_yaml(camera, rate_hz)?)?;
        }
        std::fs::create_dir(root.join(TRUTH_FOLDER))?;
        let listings = vec!["#timestamp [ns],filename\n".into(); rig.cameras().len()];
        Ok(Self { root, listings, truth: "#timestamp [ns],p_x,p_y,p_z,q_w,q_x,q_y,q_z\n".into() })
    }

    pub fn add(&mut self, stamp_ns: i64, world_from_base: &Isometry3<f64>, shots: &[Shot]) -> Result<()> {
        for Shot { camera, stamp_ns, content } in shots {
            let mut png = Vec::new();
            let (width, height) = (content.width as u32, content.height as u32);
            let encoder = image::codecs::png::PngEncoder::new(&mut png);
            image::ImageEncoder::write_image(encoder, &content.data, width, height, image::ExtendedColorType::L8)?;
            std::fs::write(self.root.join(format!("cam{camera}/data/{stamp_ns}.png")), png)?;
            writeln!(self.listings[*camera], "{stamp_ns},{stamp_ns}.png")?;
        }
        let (p, q) = (world_from_base.translation, world_from_base.rotation);
        let row = [p.x, p.y, p.z, q.w, q.i, q.j, q.k].map(|value| format!("{value:.9}"));
        Ok(writeln!(self.truth, "{stamp_ns},{}", row.join(","))?)
    }

    pub fn finish(self) -> Result<()> {
        for (camera, listing) in self.listings.iter().enumerate() {
            std::fs::write(self.root.join(format!("cam{camera}/data.csv")), listing)?;
        }
        Ok(std::fs::write(self.root.join(TRUTH_FOLDER).join("data.csv"), self.truth)?)
    }
}

fn sensor_yaml(camera: &Camera, rate_hz: f64) -> Result<String> {
    // `Display` never writes an exponent, which YAML 1.1 readers would take for text.
    let list = |values: &[f64]| values.iter().map(f64::to_string).collect::<Vec<_>>().join(", ");
    let (model, coefficients) = match *camera.lens.distortion() {
        Distortion::None => ("radial-tangential", [0.0; 4]),
        Distortion::RadialTangential { k: [k1, k2, 0.0, 0.0, 0.0, 0.0], p: [p1, p2] } => {
            ("radial-tangential", [k1, k2, p1, p2])
        }
        Distortion::Equidistant { k } => ("equidistant", k),
        ref other => bail!("sensor.yaml cannot hold {other:?}"),
    };
    Ok(format!(
        "sensor_type: camera\nT_BS:\n  cols: 4\n  rows: 4\n  data: [{}]\nrate_hz: {rate_hz}\nresolution: [{}, {}]\n\
         camera_model: pinhole\nintrinsics: [{}, {}]\ndistortion_model: {model}\ndistortion_coefficients: [{}]\n",
        list(camera.base_from_camera.to_matrix().transpose().as_slice()),
        camera.width,
        camera.height,
        list(&camera.lens.focal()),
        list(&camera.lens.centre()),
        list(&coefficients),
    ))
}
