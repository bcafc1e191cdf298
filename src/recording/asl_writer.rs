//! Writes a rig's images, IMU, calibration and true poses as an ASL folder.

use std::fmt::Write;
use std::fs::File;
use std::io::{BufWriter, Write as _};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use nalgebra::Isometry3;

use super::truth::ASL_TRUTH_FOLDER;
use crate::image::Shot;
use crate::text::yaml_list;
use crate::{Camera, Distortion, Imu, ImuSample, Rig};

/// Writes an ASL folder of grey PNG images with ground truth.
pub struct Writer {
    root: PathBuf,
    listings: Vec<String>,
    truth: String,
    /// Open once there are samples.
    imu_table: Option<BufWriter<File>>,
}

impl Writer {
    pub fn create(folder: &Path, rig: &Rig, rate_hz: f64) -> Result<Self> {
        let root = folder.join("mav0");
        for (index, camera) in rig.cameras().iter().enumerate() {
            std::fs::create_dir_all(root.join(format!("cam{index}/data")))?;
            std::fs::write(root.join(format!("cam{index}/sensor.yaml")), sensor_yaml(camera, rate_hz)?)?;
        }
        std::fs::create_dir(root.join(ASL_TRUTH_FOLDER))?;
        let listings = vec!["#timestamp [ns],filename\n".into(); rig.cameras().len()];
        Ok(Self { root, listings, truth: "#timestamp [ns],p_x,p_y,p_z,q_w,q_x,q_y,q_z\n".into(), imu_table: None })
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

    pub fn add_imu(&mut self, imu: &Imu, samples: &[ImuSample]) -> Result<()> {
        let table = match &mut self.imu_table {
            Some(table) => table,
            none => none.insert(start_imu(&self.root.join("imu0"), imu)?),
        };
        for ImuSample { stamp_ns, gyro, accel } in samples {
            let readings: String = gyro.iter().chain(accel).map(|value| format!(",{value}")).collect();
            writeln!(table, "{stamp_ns}{readings}")?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.imu_table.map(|mut table| table.flush()).transpose()?;
        for (camera, listing) in self.listings.iter().enumerate() {
            std::fs::write(self.root.join(format!("cam{camera}/data.csv")), listing)?;
        }
        Ok(std::fs::write(self.root.join(ASL_TRUTH_FOLDER).join("data.csv"), self.truth)?)
    }
}

/// Writes the IMU's `sensor.yaml`, and the header of its table.
fn start_imu(folder: &Path, Imu { base_from_imu, noise, .. }: &Imu) -> Result<BufWriter<File>> {
    let sensor = format!(
        "sensor_type: imu\nT_BS:\n  cols: 4\n  rows: 4\n  data: {}\ngyroscope_noise_density: {}\n\
         gyroscope_random_walk: {}\naccelerometer_noise_density: {}\naccelerometer_random_walk: {}\n",
        yaml_list(base_from_imu.to_matrix().transpose().as_slice()),
        noise.gyro_noise_density,
        noise.gyro_random_walk,
        noise.accel_noise_density,
        noise.accel_random_walk,
    );
    std::fs::create_dir(folder)?;
    std::fs::write(folder.join("sensor.yaml"), sensor)?;
    let mut table = BufWriter::new(File::create(folder.join("data.csv"))?);
    writeln!(table, "#timestamp [ns],w_x,w_y,w_z,a_x,a_y,a_z")?;
    Ok(table)
}

fn sensor_yaml(camera: &Camera, rate_hz: f64) -> Result<String> {
    let (model, coefficients) = match *camera.lens.distortion() {
        Distortion::None => ("radial-tangential", [0.0; 4]),
        Distortion::RadialTangential { k: [k1, k2, 0.0, 0.0, 0.0, 0.0], p: [p1, p2] } => {
            ("radial-tangential", [k1, k2, p1, p2])
        }
        Distortion::Equidistant { k } => ("equidistant", k),
        ref other => bail!("sensor.yaml cannot hold {other:?}"),
    };
    let line_delay_ns = 1e9 * camera.line_delay_s();
    let shutter = if line_delay_ns == 0.0 { String::new() } else { format!("line_delay_ns: {line_delay_ns}\n") };
    Ok(format!(
        "sensor_type: camera\nT_BS:\n  cols: 4\n  rows: 4\n  data: {}\nrate_hz: {rate_hz}\nresolution: [{}, {}]\n\
         camera_model: pinhole\nintrinsics: {}\ndistortion_model: {model}\ndistortion_coefficients: {}\n{shutter}",
        yaml_list(camera.base_from_camera.to_matrix().transpose().as_slice()),
        camera.width,
        camera.height,
        yaml_list(&[camera.lens.focal(), camera.lens.centre()].concat()),
        yaml_list(&coefficients),
    ))
}
