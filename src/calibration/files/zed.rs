//! The factory file of a Stereolabs ZED, `SN1234.conf`: the raw lenses at each of its resolutions.

use anyhow::{Context, Result, anyhow, bail, ensure};
use configparser::ini::Ini;
use nalgebra::{Isometry3, Vector3};
use serde_json::Value;

use super::named_terms;
use crate::Lens;
use crate::calibration::{Calibration, CameraModel, RigFrame};
use crate::geometry::checked::pose;
use crate::text::document::Fields;
use crate::text::lines;

/// The resolutions, by the names that end their sections' names.
const MODES: [(&str, [usize; 2]); 8] = [
    ("hd", [1280, 720]),
    ("fhd", [1920, 1080]),
    ("fhd1200", [1920, 1200]),
    ("2k", [2208, 1242]),
    ("qhdplus", [3200, 1800]),
    ("4k", [3840, 2160]),
    ("svga", [960, 600]),
    ("vga", [672, 376]),
];

/// Sections of keys, all in lower case, as the SDK's versions differ in theirs.
pub(super) fn tree(text: &str) -> Result<Value> {
    let text = Vec::from_iter(lines(text)).join("\n");
    let sections = Ini::new().read(text).map_err(|error| anyhow!("it cannot be read as INI: {error}"))?;
    let entry = |(key, value): (String, Option<String>)| (key, value.map(|value| value.trim_matches('"').to_owned()));
    Ok(sections.into_iter().map(|(name, keys)| (name, keys.into_iter().map(entry).collect::<Value>())).collect())
}

pub(super) fn is_factory_file(file: &Value) -> bool {
    let has_lens =
        |sections: &serde_json::Map<_, _>| sections.keys().any(|name: &String| name.starts_with("left_cam_"));
    file.as_object().is_some_and(has_lens)
}

pub(super) fn parse(file: &Value) -> Result<Calibration> {
    let has_mode = |(mode, _): &(&str, _)| file.get(format!("left_cam_{mode}")).is_some();
    let modes = MODES.into_iter().filter(has_mode).map(|(mode, size)| pair(file, mode, size));
    let (lefts, rights): (Vec<_>, Vec<_>) = modes.collect::<Result<_>>()?;
    let [Some(left), Some(right)] = [lefts, rights].map(CameraModel::of_sizes) else {
        bail!("it has no section such as [LEFT_CAM_HD], for {}", MODES.map(|(mode, _)| mode.to_uppercase()).join(", "));
    };
    Ok(Calibration::new(RigFrame::Camera, vec![left, right]))
}

fn pair(file: &Value, mode: &str, size: [usize; 2]) -> Result<(CameraModel, CameraModel)> {
    let right_from_left = in_section(file, "stereo", |stereo| right_from_left(stereo, mode))?;
    let placed = |side, mount| {
        anyhow::Ok(CameraModel { size: Some(size), rig_from_camera: Some(mount), ..camera(file, side, mode)? })
    };
    Ok((placed("left", Isometry3::identity())?, placed("right", right_from_left.inverse())?))
}

/// `[LEFT_DISTO]` has the full model, which the SDK prefers to the shorter one beside each resolution.
fn camera(file: &Value, side: &str, mode: &str) -> Result<CameraModel> {
    let (own, full) = (format!("{side}_cam_{mode}"), format!("{side}_disto"));
    let (model, distortion) = in_section(file, if file.get(&full).is_some() { &full } else { &own }, |terms| {
        // The SDK's tools pad a fisheye's four terms with zeros.
        let has = |keys: &[&str]| keys.iter().any(|key| terms.number(key).is_ok_and(|term| term != 0.0));
        let model = match (has(&["k4"]), has(&["k5", "k6"]), has(&["p1", "p2"])) {
            (true, false, false) => "equidistant",
            (false, false, _) => "plumb_bob",
            _ => "rational_polynomial",
        };
        Ok((model, named_terms(model, terms, "")?))
    })?;
    let lens = |keys: &Value| Ok(Lens::new(keys.numbers(["fx", "fy"])?, keys.numbers(["cx", "cy"])?, distortion)?);
    Ok(CameraModel::new(side, model, in_section(file, &own, lens)?))
}

/// OpenCV's R and T: the rotation vector is (RX, CV, RZ), and T is (-Baseline, TY, TZ) in millimetres.
fn right_from_left(stereo: &Value, mode: &str) -> Result<Isometry3<f64>> {
    let keys = |name: &str| [format!("{name}_{mode}"), name.into()].into_iter().find(|key| stereo.get(key).is_some());
    let offset_mm = |name| keys(name).map_or(Ok(0.0), |key| stereo.number(&key));
    let angle = |name: &str| stereo.number(&keys(name).unwrap_or(format!("{name}_{mode}")));
    let translation_mm = [-stereo.number("baseline")?, offset_mm("ty")?, offset_mm("tz")?];
    let rotation = Vector3::new(angle("rx")?, angle("cv")?, angle("rz")?);
    ensure!(rotation.norm() < 1.0, "RX, CV and RZ turn one camera far from the other: give them in radians");
    Ok(pose(translation_mm.map(|mm| mm / 1e3), [0.0, 0.0, 0.0, 1.0])? * Isometry3::rotation(rotation))
}

fn in_section<T>(file: &Value, name: &str, parser: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
    file.get(name).context("it is missing").and_then(parser).with_context(|| format!("[{}]", name.to_uppercase()))
}
