//! VINS-Fusion's configuration, and the lens files of CamOdoCal that it names.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{Document, image_size, name, named_terms};
use crate::Lens;
use crate::calibration::{Calibration, CameraModel, RigFrame, lenses};
use crate::text::document::Fields;

pub(super) const CONFIG_KEY: &str = "cam0_calib";
pub(super) const LENS_KEY: &str = "projection_parameters";
/// The `estimate_extrinsic` that says that the mounts are not known at all.
const UNKNOWN_MOUNTS: f64 = 2.0;

/// A lens file is looked for among those `given`, and then from the configuration's folder.
pub(super) fn parse(config: &Document, given: &[Document]) -> Result<Calibration> {
    let tree = &config.tree;
    let camera = |index: usize| {
        let named = Path::new(tree.text(&format!("cam{index}_calib"))?);
        let beside = config.path.with_file_name("").join(named);
        let mut camera = match given.iter().find(|file| file.path.file_name() == named.file_name()) {
            Some(file) if !beside.is_file() => file.parse(lens_file),
            _ => Document::read_tree(&beside)?.parse(lens_file),
        }?;
        camera.name = format!("cam{index}");
        camera.size = camera.size.or(size(tree)?);
        camera.rig_from_camera = Some(tree.transform(&format!("body_T_cam{index}"))?);
        camera.topic = tree.text(&format!("image{index}_topic")).ok().map(String::from);
        anyhow::Ok(camera)
    };
    let is_mono = tree.number("num_of_cam").map_or(!config.has("cam1_calib"), |count| count == 1.0);
    let cameras = (0..if is_mono { 1 } else { 2 }).map(camera).collect::<Result<_>>();
    let mut file = Calibration::new(RigFrame::Imu, cameras.with_context(|| name(&config.path))?);
    // Its noise figures are weights of single samples, and no densities. Without an IMU the body may be anywhere.
    file.imu.time_offset_s = file.imu.read(tree, "td", Value::number);
    file.imu.topic = tree.text("imu_topic").ok().map(String::from);
    file.imu.rig_from_imu.take_if(|_| tree.number("imu").is_ok_and(|is_used| is_used == 0.0));
    if tree.number("estimate_extrinsic").is_ok_and(|mode| mode == UNKNOWN_MOUNTS) {
        file.faults.push("its estimate_extrinsic is 2, so body_T_cam0 is not known: write in the estimate".into());
    }
    Ok(file)
}

/// Lens files alone, whose cameras TF must place.
pub(super) fn parse_lenses(files: &[Document]) -> Result<Calibration> {
    let camera = |file: &Document| Ok(CameraModel { name: file.camera.clone(), ..file.parse(lens_file)? });
    Ok(Calibration::new(RigFrame::Camera, files.iter().map(camera).collect::<Result<_>>()?))
}

fn lens_file(file: &Value) -> Result<CameraModel> {
    let kind = file.get("model_type").map_or(Ok("mei".into()), |_| file.model("model_type"))?;
    let projection = file.field(LENS_KEY)?;
    let radial_tangential = || named_terms("radtan", file.field("distortion_parameters")?, "");
    let (keys, distortion) = match kind.as_str() {
        "pinhole" | "pinhole_full" => (["fx", "fy", "cx", "cy"], radial_tangential()?),
        "kannala_brandt" => (
            ["mu", "mv", "u0", "v0"],
            lenses::distortion("equidistant", &projection.numbers(["k2", "k3", "k4", "k5"])?)?,
        ),
        "mei" => {
            let xi = file.field("mirror_parameters")?.number("xi")?;
            (["gamma1", "gamma2", "u0", "v0"], lenses::projection("omni", &[xi], radial_tangential()?)?)
        }
        _ => bail!("the model_type {kind} is not supported: use PINHOLE, PINHOLE_FULL, KANNALA_BRANDT or MEI"),
    };
    let [fx, fy, cx, cy] = projection.numbers(keys)?;
    Ok(CameraModel { size: size(file)?, ..CameraModel::new("", kind, Lens::new([fx, fy], [cx, cy], distortion)?) })
}

fn size(file: &Value) -> Result<Option<[usize; 2]>> {
    file.get("image_width").map(|_| image_size(file.numbers(["image_width", "image_height"])?)).transpose()
}
