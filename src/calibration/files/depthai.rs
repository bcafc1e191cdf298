//! The calibration that DepthAI dumps from an OAK camera. Each socket is placed on another, in centimetres.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use nalgebra::{Isometry3, Vector2};
use serde_json::Value;

use super::image_size;
use crate::Lens;
use crate::calibration::{Calibration, CameraModel, RigFrame, lenses};
use crate::geometry::checked::pose;
use crate::text::document::Fields;

/// CAM_B and CAM_C, which hold the pair unless the file names others.
const USUAL_PAIR: [i64; 2] = [1, 2];
/// A sensor's calibrated size, another that it gives, and the scale of that one. What is left over is cropped evenly.
const SENSOR_MODES: [([usize; 2], [usize; 2], f64); 4] = [
    ([1280, 800], [640, 400], 0.5),
    ([1280, 800], [1280, 720], 1.0),
    ([640, 480], [640, 400], 1.0),
    ([1920, 1200], [960, 600], 0.5),
];

type Sockets<'a> = BTreeMap<i64, &'a Value>;

/// The stereo pair comes first, and then the other cameras by their sockets.
pub(super) fn parse(dump: &Value) -> Result<Calibration> {
    let entries = dump.field("cameraData")?.as_array().context("`cameraData` must be a list")?;
    let sockets = entries.iter().map(|entry| entry[0].as_i64().zip(entry.get(1))).collect::<Option<Sockets>>();
    let sockets = sockets.context("each entry of `cameraData` must be a socket's number and its camera")?;
    let named = ["leftCameraSocket", "rightCameraSocket"].map(|key| dump["stereoRectificationData"][key].as_i64());
    let pair = if let [Some(left @ 0..), Some(right @ 0..)] = named { [left, right] } else { USUAL_PAIR };
    let mut order: Vec<_> = sockets.keys().copied().collect();
    order.retain(|socket| pair.contains(socket) || is_calibrated(sockets[socket]));
    order.sort_by_key(|socket| pair.iter().position(|member| member == socket).unwrap_or(pair.len()));

    let (mut cameras, mut first) = (Vec::new(), None);
    for socket in order {
        let name =
            u8::try_from(socket).ok().filter(|&socket| socket < 26).context("a socket's number is not 0 to 25")?;
        let name = format!("CAM_{}", char::from(b'A' + name));
        let (root, root_from_camera) = place(&sockets, socket).context(name.clone())?;
        let (first_root, root_from_first) = *first.get_or_insert((root, root_from_camera));
        let mount = (root == first_root).then(|| root_from_first.inv_mul(&root_from_camera));
        cameras.extend(camera(&name, sockets[&socket], mount).context(name)?);
    }
    let mut calibration = Calibration::new(RigFrame::Camera, cameras);
    // A device whose IMU was never calibrated has a link that leads nowhere, or one with no rotation.
    let imu = follow(&dump["imuExtrinsics"]).ok().flatten().and_then(|(socket, camera_from_imu)| {
        let ((root, root_from_camera), (first_root, root_from_first)) = (place(&sockets, socket).ok()?, first?);
        (root == first_root).then(|| root_from_first.inv_mul(&(root_from_camera * camera_from_imu)))
    });
    calibration.imu.rig_from_imu = imu;
    Ok(calibration)
}

fn is_calibrated(camera: &Value) -> bool {
    camera["intrinsicMatrix"].as_array().is_some_and(|rows| rows.first().is_some_and(|row| row[0] != 0.0))
}

/// The socket at which the links from `socket` end, and the camera's pose in that one.
fn place(sockets: &Sockets, mut socket: i64) -> Result<(i64, Isometry3<f64>)> {
    let mut root_from_camera = Isometry3::identity();
    for _ in 0..=sockets.len() {
        let Some(camera) = sockets.get(&socket) else { return Ok((socket, root_from_camera)) };
        let Some((next, next_from_this)) = follow(camera.field("extrinsics")?)? else {
            return Ok((socket, root_from_camera));
        };
        (socket, root_from_camera) = (next, next_from_this * root_from_camera);
    }
    bail!("its `toCameraSocket` leads in a circle: end the chain with -1")
}

/// The socket that a link leads to, if any, and the sensor's pose in that one.
fn follow(link: &Value) -> Result<Option<(i64, Isometry3<f64>)>> {
    let next @ 0.. = link.number("toCameraSocket")? as i64 else { return Ok(None) };
    let translation_m = link.field("translation")?.numbers(["x", "y", "z"])?.map(|cm| cm / 100.0);
    Ok(Some((next, pose(translation_m, link.rotation("rotationMatrix")?.coords.into())?)))
}

fn camera(name: &str, camera: &Value, rig_from_camera: Option<Isometry3<f64>>) -> Result<Option<CameraModel>> {
    ensure!(is_calibrated(camera), "it has no `intrinsicMatrix`: calibrate the camera");
    let mut coefficients = camera.list("distortionCoeff")?;
    let model = match camera.get("cameraType").map_or(Ok(0.0), |_| camera.number("cameraType"))? {
        0.0 => "rational_polynomial",
        1.0 => {
            coefficients.truncate(4);
            "equidistant"
        }
        other => bail!("its cameraType is {other}: calibrate it as perspective (0) or fisheye (1)"),
    };
    let [fx, _, cx, _, fy, cy, _, _, _] = camera.array("intrinsicMatrix")?;
    let lens = Lens::new([fx, fy], [cx, cy], lenses::distortion(model, &coefficients)?)?;
    let calibrated = image_size(camera.numbers(["width", "height"])?)?;
    let modes = SENSOR_MODES.into_iter().filter(|&(from, ..)| from == calibrated).map(|(_, size, scale)| (size, scale));
    let at_size = |(size, scale): ([usize; 2], f64)| {
        // The middle of the image stays the middle.
        let middle = |size: [usize; 2]| Vector2::from(size.map(|side| (side as f64 - 1.0) / 2.0));
        let centre = Vector2::from(lens.centre());
        let shift_px = (scale - 1.0) * centre + (middle(size) - scale * middle(calibrated));
        let lens = lens.adjusted(&Vector2::repeat(scale), &shift_px);
        CameraModel { size: Some(size), rig_from_camera, ..CameraModel::new(name, model, lens) }
    };
    Ok(CameraModel::of_sizes([(calibrated, 1.0)].into_iter().chain(modes).map(at_size).collect()))
}
