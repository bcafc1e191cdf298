//! One pair in each calibration format, written as that format's own programs write it.

use rigodom::nalgebra::{Isometry3, Matrix3, Matrix4, Vector3, Vector4};
use serde_json::{Value, json};

pub const SIZE: [usize; 2] = [1280, 720];
/// fx, fy, cx and cy of the left and the right camera.
pub const INTRINSICS: [[f64; 4]; 2] = [[700.0, 701.0, 630.0, 350.0], [704.0, 705.0, 650.0, 370.0]];
/// k1, k2, p1, p2 and k3 of both.
pub const TERMS: [f64; 5] = [-0.17, 0.02, 0.001, -0.002, 0.003];

/// No component is zero, so that any mistake in a convention shows.
pub fn left_from_right() -> Isometry3<f64> {
    Isometry3::new(Vector3::new(0.12, 0.002, -0.003), Vector3::new(0.01, -0.02, 0.005))
}

/// For the formats that place the pair on something else.
pub fn body_from_left() -> Isometry3<f64> {
    Isometry3::new(Vector3::new(0.3, -0.1, 0.2), Vector3::new(-1.2, 1.1, -1.0))
}

fn camera_matrix(eye: usize) -> [f64; 9] {
    let [fx, fy, cx, cy] = INTRINSICS[eye];
    [fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0]
}

fn rotation_rows(pose: &Isometry3<f64>) -> [[f64; 3]; 3] {
    Matrix3::from(pose.rotation.inverse()).into()
}

fn words(numbers: &[f64]) -> String {
    numbers.iter().map(f64::to_string).collect::<Vec<_>>().join(" ")
}

fn keyed(names: &str, numbers: &[f64], line: impl Fn(&str, f64) -> String) -> String {
    names.split(' ').zip(numbers).map(|(name, &number)| line(name, number) + "\n").collect()
}

fn opencv_matrix(key: &str, pose: &Isometry3<f64>) -> String {
    format!(
        "{key}: !!opencv-matrix\n  rows: 4\n  cols: 4\n  dt: d\n  data: {:?}\n",
        pose.to_matrix().transpose().as_slice()
    )
}

/// At HD, and at VGA with half the focal length.
pub fn zed() -> String {
    let mut text = String::new();
    for (mode, scale) in [("VGA", 0.5), ("HD", 1.0)] {
        for (side, intrinsics) in ["LEFT", "RIGHT"].into_iter().zip(INTRINSICS) {
            let numbers = [&intrinsics.map(|pixels| scale * pixels)[..], &TERMS].concat();
            text += &format!("[{side}_CAM_{mode}]\n");
            text += &keyed("fx fy cx cy k1 k2 p1 p2 k3", &numbers, |name, number| format!("{name}={number}"));
        }
    }
    let right_from_left = left_from_right().inverse();
    let (mm, rotation) = (1e3 * right_from_left.translation.vector, right_from_left.rotation.scaled_axis());
    text += &format!("\n[STEREO]\nBaseLine={}\nTY={}\nTZ={}\n", -mm.x, mm.y, mm.z);
    for mode in ["VGA", "HD"] {
        text += &keyed("RX CV RZ", rotation.as_slice(), |name, angle| format!("{name}_{mode}={angle}"));
    }
    text
}

pub fn ost() -> String {
    let left_from_right = left_from_right();
    let baseline = left_from_right.translation.vector;
    let rectified_from_left = rigodom::nalgebra::UnitQuaternion::rotation_between(&baseline, &Vector3::x()).unwrap();
    let camera = |eye: usize| {
        let rectified_from_raw = rectified_from_left * [Isometry3::identity(), left_from_right][eye];
        let rows = |numbers: &[f64], width| numbers.chunks(width).map(words).collect::<Vec<_>>().join("\n");
        format!(
            "# oST version 5.0 parameters\n\n\n[image]\n\nwidth\n1280\n\nheight\n720\n\n[narrow_stereo/{}]\n\n\
             camera matrix\n{}\n\ndistortion\n{}\n\nrectification\n{}\n\nprojection\n690 0 640 {}\n0 690 360 0\n0 0 1 0\n\n",
            ["left", "right"][eye],
            rows(&camera_matrix(eye), 3),
            words(&TERMS),
            rows(rotation_rows(&rectified_from_raw).as_flattened(), 3),
            -690.0 * baseline.norm() * eye as f64
        )
    };
    camera(0) + &camera(1)
}

pub fn opencv_xml() -> String {
    let right_from_left = left_from_right().inverse();
    let matrix = |(key, numbers): (&str, &[f64])| {
        format!("<{key} type_id=\"opencv-matrix\">\n  <dt>d</dt>\n  <data>\n    {}</data></{key}>\n", words(numbers))
    };
    let matrices = [
        ("M1", &camera_matrix(0)[..]),
        ("M2", &camera_matrix(1)),
        ("D1", &TERMS),
        ("D2", &TERMS),
        ("R", rotation_rows(&right_from_left).as_flattened()),
        ("T", (1e3 * right_from_left.translation.vector).as_slice()),
    ]
    .map(matrix);
    format!(
        "<?xml version=\"1.0\"?>\n<opencv_storage>\n<!-- R &amp; T -->\n<when>\"Tue 10:15\"</when>\n{}\
         <image_width>1280</image_width>\n<image_height>720</image_height>\n<unit_m>1.e-03</unit_m>\n</opencv_storage>\n",
        matrices.concat()
    )
}

/// The left camera is placed on the right one, and that on a colour camera.
pub fn depthai() -> String {
    let camera = |eye: usize, to_socket: i32, next_from_camera: Isometry3<f64>| {
        let [x, y, z]: [f64; 3] = (100.0 * next_from_camera.translation.vector).into();
        let rotation = if to_socket < 0 { json!([]) } else { json!(rotation_rows(&next_from_camera)) };
        json!({
            "cameraType": 0, "width": SIZE[0], "height": SIZE[1],
            "intrinsicMatrix": camera_matrix(eye).as_chunks::<3>().0, "distortionCoeff": ([&TERMS[..], &[0.0; 9]].concat()),
            "extrinsics": {"rotationMatrix": rotation, "toCameraSocket": to_socket,
                           "translation": {"x": x, "y": y, "z": z}, "specTranslation": {"x": 1, "y": 0, "z": 0}},
        })
    };
    let colour_from_right = Isometry3::new(Vector3::new(0.06, 0.0, 0.001), Vector3::new(0.03, 0.0, 0.01));
    let sockets = json!([
        [2, camera(1, 0, colour_from_right)],
        [0, camera(0, -1, Isometry3::identity())],
        [1, camera(0, 2, left_from_right().inverse())],
    ]);
    let pair = json!({"leftCameraSocket": 1, "rightCameraSocket": 2});
    format!("{:#}", json!({"version": 7, "cameraData": sockets, "stereoRectificationData": pair}))
}

pub fn orb_slam() -> String {
    let mut text =
        "%YAML:1.0\nFile.version: \"1.0\"\nCamera.type: \"PinHole\"\nCamera.width: 1280\nCamera.height: 720\n"
            .to_owned();
    for (number, intrinsics) in (1..).zip(INTRINSICS) {
        let line = |name: &str, value| format!("Camera{number}.{name}: {value}");
        text += &keyed("fx fy cx cy k1 k2 p1 p2 k3", &[&intrinsics[..], &TERMS].concat(), line);
    }
    text + &opencv_matrix("Stereo.T_c1_c2", &left_from_right()) + &opencv_matrix("IMU.T_b_c1", &body_from_left())
}

/// It names the files of [`vins_lens`] `lenses/0.yaml` and `lenses/1.yaml`.
pub fn vins() -> String {
    "%YAML:1.0\nimu: 1\nnum_of_cam: 2\ncam0_calib: \"lenses/0.yaml\"\ncam1_calib: \"lenses/1.yaml\"\n".to_owned()
        + &opencv_matrix("body_T_cam0", &body_from_left())
        + &opencv_matrix("body_T_cam1", &(body_from_left() * left_from_right()))
}

pub fn vins_lens(eye: usize) -> String {
    let line = |name: &str, value| format!("   {name}: {value}");
    format!(
        "%YAML:1.0\n---\nmodel_type: PINHOLE_FULL\nimage_width: 1280\nimage_height: 720\n\
         distortion_parameters:\n{}projection_parameters:\n{}",
        keyed("k1 k2 p1 p2 k3", &TERMS, line),
        keyed("fx fy cx cy", &INTRINSICS[eye], line)
    )
}

pub fn edex() -> String {
    let [k1, k2, p1, p2, k3] = TERMS;
    let y_up_z_back = Matrix4::from_diagonal(&Vector4::new(1.0, -1.0, -1.0, 1.0));
    let camera = |(eye, left_from_camera): (usize, Isometry3<f64>)| {
        let transform = y_up_z_back * (body_from_left() * left_from_camera).to_matrix() * y_up_z_back;
        let intrinsics = json!({
            "distortion_model": "brown5k", "distortion_params": [k1, k2, k3, p1, p2],
            "focal": INTRINSICS[eye][..2], "principal": INTRINSICS[eye][2..], "size": SIZE,
        });
        json!({"intrinsics": intrinsics, "transform": transform.transpose().data.0[..3]})
    };
    let cameras: Value = [Isometry3::identity(), left_from_right()].into_iter().enumerate().map(camera).collect();
    format!("{:#}", json!([{"version": "0.9", "cameras": cameras}, {"fps": 30}]))
}

/// Each format's file name and text.
pub fn all() -> [(&'static str, String); 7] {
    [
        ("SN1.conf", zed()),
        ("ost.txt", ost()),
        ("stereo.xml", opencv_xml()),
        ("oak.json", depthai()),
        ("orb.yaml", orb_slam()),
        ("vins.yaml", vins()),
        ("stereo.edex", edex()),
    ]
}
