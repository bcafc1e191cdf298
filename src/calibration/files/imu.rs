//! An IMU's own file, and its figures in the others: EuRoC's `sensor.yaml`, and Kalibr's `imu.yaml` and `*-imu.yaml`.
//!
//! What cannot be read is a fault of the IMU alone, and never refuses the cameras.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{Document, name};
use crate::ImuNoise;
use crate::calibration::{Calibration, ImuModel, RigFrame, StatedNoise};
use crate::text::document::{Fields, MAX_DOCUMENT_MIB};
use crate::text::read_text;

const NOISE_KEYS: [&str; 4] =
    ["gyroscope_noise_density", "gyroscope_random_walk", "accelerometer_noise_density", "accelerometer_random_walk"];
const CAMERA_KEYS: [&str; 3] = ["cam0", "intrinsics", "camera_matrix"];

/// Whether a file describes an IMU and no camera.
pub(super) fn is_own_file(document: &Document) -> bool {
    let sensor = sensor(&document.tree);
    let is_imu = sensor.model("sensor_type").is_ok_and(|kind| kind == "imu");
    (is_imu || NOISE_KEYS.iter().any(|key| sensor.get(key).is_some()))
        && !CAMERA_KEYS.iter().any(|key| document.has(key))
}

/// Why a file cannot be parsed, if its name or its text shows that it is an IMU's own.
pub(super) fn fault_of_own_file(path: &Path) -> Option<String> {
    let text = read_text(path, MAX_DOCUMENT_MIB).unwrap_or_default();
    let has = |keys: &[&str]| keys.iter().any(|key| text.contains(key));
    let stem = path.file_stem()?.to_string_lossy().to_lowercase();
    let is_named = stem.split(|letter: char| !letter.is_alphabetic()).any(|word| word == "imu");
    (path.is_file() && (is_named || has(&NOISE_KEYS)) && !has(&CAMERA_KEYS)).then_some(())?;
    match Document::read_tree(path) {
        Ok(document) if document.tree.is_object() => None,
        Ok(_) => Some(format!("{}: it has no keys: give the IMU's noise in it, or remove it", name(path))),
        Err(error) => Some(format!("{error:#}")),
    }
}

/// Kalibr's result has each IMU under a key, and `T_cam_imu` refers to the first.
fn sensor(file: &Value) -> &Value {
    file.get("imu0").unwrap_or(file)
}

impl Calibration {
    /// Adds what an IMU's own file states, where nothing is stated yet.
    pub fn read_imu_file(&mut self, path: &Path) {
        match Document::read_tree(path) {
            Ok(document) => self.add_imu_file(&document),
            Err(error) => self.imu.faults.push(format!("{error:#}")),
        }
    }

    pub(super) fn add_imu_file(&mut self, document: &Document) {
        let (sensor, mut stated) = (sensor(&document.tree), ImuModel::default());
        stated.read_noise(sensor, NOISE_KEYS);
        stated.topic = sensor.text("rostopic").ok().map(String::from);
        // No other frame is the body that T_BS refers to.
        if self.frame == RigFrame::Body {
            stated.rig_from_imu = stated.read(sensor, "T_BS", Value::transform);
        }
        self.imu.complete_with(stated.of_file(&name(&document.path)));
    }
}

impl ImuModel {
    /// The value of a key that may be missing. One that cannot be read becomes a fault.
    pub(super) fn read<T>(&mut self, tree: &Value, key: &str, reader: fn(&Value, &str) -> Result<T>) -> Option<T> {
        tree.get(key)?;
        reader(tree, key).map_err(|error| self.faults.push(format!("{error:#}"))).ok()
    }

    /// `keys` are in the order of [`StatedNoise::NAMES`].
    pub(super) fn read_noise(&mut self, tree: &Value, keys: [&str; 4]) {
        self.noise = StatedNoise(keys.map(|key| self.read(tree, key, noise_figure)));
    }

    /// Names the file in its faults.
    pub(super) fn of_file(self, name: &str) -> Self {
        Self { faults: self.faults.iter().map(|fault| format!("{name}: {fault}")).collect(), ..self }
    }
}

/// Of a figure for each axis, the largest.
fn noise_figure(tree: &Value, key: &str) -> Result<f64> {
    let (figures, range) = (tree.list(key)?, ImuNoise::RANGE);
    ensure!(matches!(figures.len(), 1 | 3), "`{key}` has {} numbers where one belongs", figures.len());
    let figure = figures.into_iter().fold(f64::MIN, f64::max);
    ensure!(
        range.contains(&figure),
        "`{key}` is {figure}: give {:e} to {}, or leave it out",
        range.start(),
        range.end()
    );
    Ok(figure)
}
