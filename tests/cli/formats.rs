//! What each format of calibration means: its lenses, its units and the directions of its transforms.

use rigodom::nalgebra::Isometry3;
use rigodom::{Distortion, Rig};

use crate::format_samples::{self as samples, INTRINSICS, SIZE, TERMS, body_from_left, left_from_right};
use crate::support::Scratch;

/// With every sample in it.
pub fn scratch() -> Scratch {
    let scratch = Scratch::new();
    samples::all().iter().for_each(|(file, text)| scratch.write(file, text));
    (0..2).for_each(|eye| scratch.write(&format!("lenses/{eye}.yaml"), samples::vins_lens(eye)));
    scratch
}

fn rig(scratch: &Scratch, file: &str) -> Rig {
    Rig::from_files([scratch.path(file)]).unwrap()
}

/// The left camera's distortion after these replacements in `edited`, as `file` gives it.
fn distortion_with(file: &str, edited: &str, changes: &[(&str, &str)]) -> Distortion {
    let scratch = scratch();
    scratch.edit(edited, |text| changes.iter().fold(text, |text, (from, to)| text.replace(from, to)));
    rig(&scratch, file).cameras()[0].lens.distortion().clone()
}

#[track_caller]
fn assert_near(found: &Isometry3<f64>, expected: &Isometry3<f64>, file: &str) {
    assert!((found.to_matrix() - expected.to_matrix()).amax() < 1e-9, "{file}: {found} for {expected}");
}

#[test]
fn each_format_gives_the_pair_that_was_written_in_it() {
    let (scratch, [k1, k2, p1, p2, k3]) = (scratch(), TERMS);
    for (file, _) in samples::all() {
        let rig = rig(&scratch, file);
        let [left, right, ..] = rig.cameras() else { panic!("{file}") };
        for (camera, intrinsics) in [left, right].into_iter().zip(INTRINSICS) {
            assert_eq!([camera.width, camera.height], SIZE, "{file}");
            assert_eq!([camera.lens.focal(), camera.lens.centre()].concat(), intrinsics, "{file}");
            let expected = Distortion::RadialTangential { k: [k1, k2, k3, 0.0, 0.0, 0.0], p: [p1, p2] };
            assert_eq!(*camera.lens.distortion(), expected, "{file}");
        }
        let has_body = ["orb.yaml", "vins.yaml"].contains(&file);
        assert_near(&left.base_from_camera, &if has_body { body_from_left() } else { Isometry3::identity() }, file);
        assert_near(&left.base_from_camera.inv_mul(&right.base_from_camera), &left_from_right(), file);
        assert_eq!((rig.pairs()[0].left, rig.pairs()[0].right), (0, 1), "{file}");
    }
}

#[test]
fn the_formats_that_state_an_imu_place_it() {
    let scratch = scratch();
    let link = r#"{"imuExtrinsics": {"toCameraSocket": 2, "translation": {"x": 3, "y": 0, "z": -1},
        "rotationMatrix": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]},"#;
    scratch.write("with_imu.json", samples::depthai().replacen('{', link, 1));
    let mount = rig(&scratch, "with_imu.json").imu().unwrap().base_from_imu;
    assert_near(&mount, &(left_from_right() * Isometry3::translation(0.03, 0.0, -0.01)), "with_imu.json");

    scratch.edit("orb.yaml", |text| text + "IMU.NoiseGyro: 1.7e-4\nIMU.AccWalk: 0.05\n");
    scratch.edit("vins.yaml", |text| text + "td: -0.02\n");
    let [orb, vins] = ["orb.yaml", "vins.yaml"].map(|file| *rig(&scratch, file).imu().unwrap());
    assert_eq!([orb.base_from_imu, vins.base_from_imu], [Isometry3::identity(); 2]);
    assert_eq!([orb.noise.gyro_noise_density, orb.noise.accel_random_walk, vins.time_offset_s], [1.7e-4, 0.05, -0.02]);
    assert_eq!(rig(&scratch, "SN1.conf").imu(), None);
}

#[test]
fn each_format_has_its_own_way_to_write_a_fisheye() {
    let fisheye = Distortion::Equidistant { k: [-0.17, 0.02, 0.001, -0.002] };
    let renamed = [("k3", "unused"), ("p1", "k3"), ("p2", "k4")];
    let vins_terms = "projection_parameters:\n   k2: -0.17\n   k3: 0.02\n   k4: 0.001\n   k5: -0.002";
    let vins_names = [("fx", "mu"), ("fy", "mv"), ("cx", "u0"), ("cy", "v0")];
    let vins_model = [("PINHOLE_FULL", "KANNALA_BRANDT"), ("projection_parameters:", vins_terms)];
    for (file, edited, changes) in [
        ("SN1.conf", "SN1.conf", renamed.to_vec()),
        ("SN1.conf", "SN1.conf", [&renamed[..], &[("unused", "p1=0\np2=0.0\nk5=0\nk6=0\nunused")]].concat()),
        ("ost.txt", "ost.txt", vec![(" 0.003\n", "\n")]),
        ("oak.json", "oak.json", vec![("\"cameraType\": 0", "\"cameraType\": 1")]),
        ("orb.yaml", "orb.yaml", [&renamed[..], &[("PinHole", "KannalaBrandt8")]].concat()),
        ("vins.yaml", "lenses/0.yaml", [&vins_names[..], &vins_model].concat()),
        ("stereo.edex", "stereo.edex", vec![("brown5k", "fisheye"), (" 0.003,", "")]),
    ] {
        assert_eq!(distortion_with(file, edited, &changes), fisheye, "{file}");
    }
    let of_a_parser = distortion_with("ost.txt", "ost.txt", &[(" 0.003\n", "\n"), ("# oST", "# Camera intrinsics")]);
    assert!(matches!(of_a_parser, Distortion::RadialTangential { p: [0.001, -0.002], .. }));
    let mei =
        [("PINHOLE_FULL", "MEI\nmirror_parameters: {xi: 0.5}"), ("k3", "unused"), ("fx", "gamma1"), ("fy", "gamma2")];
    let omni = Distortion::Omni { xi: 0.5, k: [-0.17, 0.02], p: [0.001, -0.002] };
    assert_eq!(distortion_with("vins.yaml", "lenses/0.yaml", &[&mei[..], &vins_names].concat()), omni);
}

#[test]
fn the_longer_models_of_zed_and_opencv_are_read_whole() {
    let (k, p) = ([0.1, 0.02, 0.003, 0.4, 0.05, 0.006], [1e-3, 2e-3]);
    let full = "[LEFT_DISTO]\nk1=0.1\nk2=0.02\nk3=0.003\nk4=0.4\nk5=0.05\nk6=0.006\np1=1e-3\np2=2e-3\n[STEREO]";
    assert_eq!(distortion_with("SN1.conf", "SN1.conf", &[("[STEREO]", full)]), Distortion::RadialTangential { k, p });
    let all =
        [("-0.17 0.02 0.001 -0.002 0.003", "0.1 0.02 1e-3 2e-3 0.003 0.4 0.05 0.006 1e-4 2e-4 3e-4 4e-4 0.01 0.02")];
    for file in ["ost.txt", "stereo.xml"] {
        let tilted = Distortion::ThinPrismTilted { k, p, s: [1e-4, 2e-4, 3e-4, 4e-4], tau: [0.01, 0.02] };
        assert_eq!(distortion_with(file, file, &all), tilted, "{file}");
    }
}

#[test]
fn the_rectified_settings_of_orb_slam_give_a_pair_unless_they_are_a_depth_cameras() {
    let scratch = Scratch::new();
    let older =
        "Camera.width: 640\nCamera.height: 480\nCamera.fx: 400\nCamera.fy: 401\nCamera.cx: 320\nCamera.cy: 240\n";
    let newer = older.replace("Camera.f", "Camera1.f").replace("Camera.c", "Camera1.c");
    for text in [format!("{older}Camera.bf: 40\n"), format!("{newer}Camera.type: Rectified\nStereo.b: 0.1\n")] {
        scratch.write("orb.yaml", &text);
        let right = rig(&scratch, "orb.yaml").cameras()[1].clone();
        assert_eq!(
            (right.lens.focal(), right.base_from_camera),
            ([400.0, 401.0], Isometry3::translation(0.1, 0.0, 0.0))
        );
        scratch.write("orb.yaml", text + "DepthMapFactor: 5000\n");
        scratch.rigodom("check orb.yaml").ok().said("no stereo pair");
    }
}

/// A ZED file of the pair that is simulated at 672x376, whose other resolution would not track.
const SIMULATED_ZED: &str = "[LEFT_CAM_HD]\nfx=900\nfy=900\ncx=640\ncy=360\n[RIGHT_CAM_HD]\nfx=900\nfy=900\ncx=640\ncy=360\n\
    [LEFT_CAM_VGA]\nfx=336\nfy=336\ncx=335.5\ncy=187.5\n[RIGHT_CAM_VGA]\nfx=336\nfy=336\ncx=335.5\ncy=187.5\n\
    [STEREO]\nBaseline=120\nRX_HD=0.3\nCV_HD=0\nRZ_HD=0\nRX_VGA=0\nCV_VGA=0\nRZ_VGA=0\n";

/// A DepthAI dump at 1280x800 of the pair that is simulated at 640x400.
const SIMULATED_OAK: &str = r#"{"cameraData": [
    [1, {"width": 1280, "height": 800, "intrinsicMatrix": [[640, 0, 639.5], [0, 640, 399.5], [0, 0, 1]], "distortionCoeff": [],
         "extrinsics": {"toCameraSocket": 2, "rotationMatrix": [1, 0, 0, 0, 1, 0, 0, 0, 1], "translation": {"x": -12, "y": 0, "z": 0}}}],
    [2, {"width": 1280, "height": 800, "intrinsicMatrix": [[640, 0, 639.5], [0, 640, 399.5], [0, 0, 1]], "distortionCoeff": [],
         "extrinsics": {"toCameraSocket": -1}}]]}"#;

#[test]
fn the_images_choose_among_the_sizes_of_a_calibration() {
    for (size, text, sizes) in
        [("672x376", SIMULATED_ZED, "1280x720 or 672x376"), ("640x400", SIMULATED_OAK, "1280x800 or")]
    {
        let scratch = Scratch::simulated("");
        scratch.write("rig", text);
        for (input, form) in [("folder", ""), ("bag", "--bag")] {
            scratch.run(&format!("{input} --rig rig")).refused(&["320x240", sizes]);
            scratch.rigodom(&format!("simulate own_{input} {form} --pairs 1 --size {size} --rate 10 --frames 8")).ok();
            let clean = scratch.track(&format!("own_{input}"));
            crate::support::assert_same_path(&scratch.track(&format!("own_{input} --rig rig")), &clean);
        }
    }
}

#[test]
fn what_is_wrong_in_a_file_is_named() {
    for (file, from, to, words) in [
        ("SN1.conf", "fx=700", "fx=700,5", &["[LEFT_CAM_HD]", "`fx`", "700,5"][..]),
        ("SN1.conf", "[RIGHT_CAM_HD]", "[OTHER]", &["[RIGHT_CAM_HD]", "missing"]),
        ("SN1.conf", "CV_VGA", "other", &["[STEREO]", "`cv_vga` is missing"]),
        ("ost.txt", "projection", "projektion", &["line 27", "projektion", "projection"]),
        ("stereo.xml", "</M2>", "</M3>", &["XML", "line 12", "M3"]),
        ("stereo.xml", "</opencv_storage>", "", &["cut off"]),
        ("oak.json", "\"toCameraSocket\": 0", "\"toCameraSocket\": 1", &["CAM_B", "circle"]),
        ("orb.yaml", "Stereo.T_c1_c2", "Stereo.T", &["`Stereo.T_c1_c2` is missing"]),
        ("vins.yaml", "lenses/1", "lenses/2", &["lenses/2.yaml", "No such file"]),
        ("stereo.edex", "brown5k", "polynomial", &["camera 0", "5 numbers where 8 belong"]),
    ] {
        let scratch = scratch();
        scratch.edit(file, |text| text.replace(from, to));
        scratch.rigodom(&format!("check {file}")).refused(&[&[file], words].concat());
    }
}

#[test]
fn a_folder_gives_its_one_calibration() {
    let scratch = scratch();
    for (file, text) in samples::all().into_iter().filter(|(file, _)| *file != "vins.yaml") {
        scratch.write(&format!("only_{file}/{file}"), text);
        scratch.write(&format!("only_{file}/notes.txt"), "taken on Monday");
        assert_eq!(rig(&scratch, &format!("only_{file}")), rig(&scratch, file));
    }
}

#[test]
fn check_takes_the_parameter_files_that_ros_takes() {
    let scratch = Scratch::new();
    let other = "lidar:\n  ros__parameters:\n    ";
    for rest in [
        "    verbosity: 999\n".into(),
        "    threads: 2\n    threads: 2\n".into(),
        format!("{other}ranges: [-.inf, .NaN, 1e999]\n"),
        format!("{other}null: 1\n    on: 2\n    3: 4\n"),
        format!("{other}key: !!binary /w==\n    tagged: !degrees 90\n"),
        format!("---\n{other}rate: 10\n"),
    ] {
        scratch.write("params.yaml", format!("/**:\n  ros__parameters:\n    max_features: 123\n{rest}"));
        assert_eq!(
            scratch.rigodom("check params.yaml --json").ok().json()["parameters"]["max_features"],
            123,
            "{rest}"
        );
    }
}
