//! `rigodom run` on folders, as people save them and as they break them.

use image::{DynamicImage, ImageBuffer, ImageFormat, Luma};

use crate::support::{CAMCHAIN, FRAMES, Scratch, assert_same_path, image_path};

const TEXT_FILES: [&str; 5] =
    ["cam0/sensor.yaml", "cam1/sensor.yaml", "cam0/data.csv", "cam1/data.csv", "state_groundtruth_estimate0/data.csv"];

fn folder(options: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.simulate(&format!("folder {options}"));
    scratch
}

fn camchain_with_imu() -> String {
    CAMCHAIN.replace("cam0:", "cam0:\n  T_cam_imu: [[0, 1, 0, 0.1], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]")
}

#[test]
fn text_as_people_save_it_gives_the_clean_result() {
    let scratch = folder("--lens radtan");
    let clean = (scratch.track("folder"), scratch.summary()["ate_rmse_m"].clone());
    let originals = TEXT_FILES.map(|file| scratch.read(&format!("folder/mav0/{file}")));
    let utf16 = |text: &str| format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    type Change<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let changes: [(Change, Change); 3] = [
        (
            &|yaml| {
                format!("\u{FEFF}%YAML:1.0\n\n# é\n{}", yaml.replace("0.0004", "4e-4")).replace('\n', "\r\n").into()
            },
            &|csv| {
                format!("\u{FEFF}{}", csv.lines().rev().collect::<Vec<_>>().join(" \r\n\r\n").replace(',', ", ")).into()
            },
        ),
        (
            &|yaml| {
                format!("---\n{}", yaml.replace("[320, 240]", "[320.0, 240.] # pixels").replace(": camera", ": Camera"))
                    .into()
            },
            &|csv| format!("My run;;\n{}", csv.replace('#', "").replace(',', ";")).into(),
        ),
        (&utf16, &utf16),
    ];
    for (index, (yaml, csv)) in changes.into_iter().enumerate() {
        for (file, text) in TEXT_FILES.iter().zip(&originals) {
            scratch.write(&format!("folder/mav0/{file}"), if file.ends_with("yaml") { yaml(text) } else { csv(text) });
        }
        scratch.run_path(&scratch.path("folder")).ok();
        assert_eq!(
            (scratch.read("out/trajectory.tum"), scratch.summary()["ate_rmse_m"].clone()),
            clean,
            "change {index}"
        );
    }
}

#[test]
fn images_in_any_depth_and_format_give_the_clean_result() {
    let scratch = folder("");
    let clean = scratch.track("folder");
    for (camera, frame) in (0..2).flat_map(|camera| (0..FRAMES as u64).map(move |frame| (camera, frame))) {
        let path = scratch.path(image_path(camera, frame));
        let grey = image::open(&path).unwrap();
        let twelve_bits = grey.as_bytes().iter().map(|&value| u16::from(value) << 4).collect();
        let (image, format): (DynamicImage, _) = match frame % 5 {
            0 => (grey.to_luma16().into(), ImageFormat::Png),
            1 => (ImageBuffer::<Luma<u16>, Vec<_>>::from_raw(320, 240, twelve_bits).unwrap().into(), ImageFormat::Png),
            2 => (grey.to_rgb8().into(), ImageFormat::Png),
            3 => (grey.to_rgba8().into(), ImageFormat::Png),
            _ => (grey, ImageFormat::Pnm),
        };
        image.save_with_format(path, format).unwrap();
    }
    assert_eq!(scratch.track("folder"), clean);
}

#[test]
fn a_kitti_sequence_has_the_poses_of_camera_0() {
    let scratch = folder("");
    for (camera, frame) in (0..2).flat_map(|camera| (0..FRAMES as u64).map(move |frame| (camera, frame))) {
        let bytes = std::fs::read(scratch.path(image_path(camera, frame))).unwrap();
        scratch.write(&format!("kitti/image_{camera}/{frame:06}.PNG"), bytes);
    }
    scratch.write("kitti/image_0/._000000.PNG", "left by macOS");
    scratch.write("kitti/image_0/Thumbs.db", "left by Windows");
    scratch.write("kitti/times.txt", (0..FRAMES).map(|frame| format!("{frame}e-1\r\n")).collect::<String>());
    scratch.write(
        "kitti/calib.txt",
        "P0: 160 0 159.5 0 0 160 119.5 0 0 0 1 0\r\n\r\nP1: 160 0 159.5 -19.2 0 160 119.5 0 0 0 1 0",
    );
    let trajectory = scratch.track("kitti");
    let last: Vec<f64> = trajectory.lines().last().unwrap().split(' ').map(|cell| cell.parse().unwrap()).collect();
    // The rig has gone 1.4 m round a circle to its left, which is along z and against x in an optical frame.
    assert!(last[0] == 1.9 && (-0.5..-0.3).contains(&last[1]) && (1.2..1.4).contains(&last[3]), "{last:?}");

    scratch.write("imu.yaml", camchain_with_imu());
    std::fs::remove_file(scratch.path("kitti/calib.txt")).unwrap();
    assert_same_path(&scratch.track("kitti --rig imu.yaml"), &trajectory);

    scratch.edit("kitti/times.txt", |times| times.replace("19e-1", ""));
    scratch.run("kitti").refused(&["000019.PNG", "times.txt has no line"]);
}

#[test]
fn a_rig_file_replaces_the_folders_calibration_and_keeps_its_base() {
    let scratch = folder("");
    let clean = scratch.track("folder");
    scratch.write("camchain.yaml", CAMCHAIN);
    scratch.edit("folder/mav0/cam1/sensor.yaml", |text| text.replace("[160, 160", "[200, 200"));
    assert_same_path(&scratch.track("folder --rig camchain.yaml"), &clean);

    scratch.write("imu.yaml", camchain_with_imu());
    scratch.write("folder/mav0/cam1/sensor.yaml", "");
    assert_same_path(&scratch.track("folder --rig imu.yaml"), &clean);
    scratch.write("folder/mav0/cam0/sensor.yaml", "");
    scratch.run("folder --rig imu.yaml").ok().said("poses are those of the IMU");
}

#[test]
fn a_folder_with_the_camchain_of_tum_vi_has_the_poses_of_its_imu() {
    let scratch = folder("");
    scratch.write("imu.yaml", camchain_with_imu());
    (0..2)
        .for_each(|camera| std::fs::remove_file(scratch.path(format!("folder/mav0/cam{camera}/sensor.yaml"))).unwrap());
    let of_imu = scratch.track("folder --rig imu.yaml");
    scratch.run("folder").refused(&["cam0/sensor.yaml", "No such file"]);
    scratch.write("folder/dso/camchain.yaml", camchain_with_imu());
    scratch.write("camchain.yaml", CAMCHAIN);
    for input in ["folder", "folder/mav0", "folder --rig camchain.yaml"] {
        assert_same_path(&scratch.track(input), &of_imu);
    }
}

#[test]
fn the_columns_of_a_listing_are_found_by_their_names() {
    let scratch = folder("");
    let clean = scratch.track("folder");
    let listing = scratch.read("folder/mav0/cam0/data.csv");
    type Row = fn(&str, &str, &str) -> String;
    let forms: [(&str, Row); 3] = [
        ("2026 test run\nlap,File name,Time [s]", |seconds, fraction, file| format!("1,{file},{seconds}.{fraction}")),
        ("sec,nanosec,filename", |seconds, fraction, file| format!("{seconds},{fraction},{file}")),
        ("#timestamp [ns],filename", |seconds, fraction, file| format!("{seconds}{fraction},{file},ok,left,auto")),
    ];
    for (header, row) in forms {
        let rows = listing.lines().skip(1).map(|line| line.split_once(',').unwrap());
        let rows: String = rows.map(|(stamp, file)| row(&stamp[..10], &stamp[10..], file) + "\n").collect();
        scratch.write("folder/mav0/cam0/data.csv", format!("{header}\n{rows}"));
        assert_eq!(scratch.track("folder"), clean, "{header}");
    }
}

#[test]
fn what_is_broken_is_named_and_earlier_results_stay_whole() {
    let scratch = folder("");
    let clean = scratch.track("folder");
    let (image, sensor, listing) = (image_path(1, 7), "folder/mav0/cam1/sensor.yaml", "folder/mav0/cam0/data.csv");
    let encoded = |width, format| {
        let mut bytes = std::io::Cursor::new(Vec::new());
        image::open(scratch.path(&image)).unwrap().crop_imm(0, 0, width, 240).write_to(&mut bytes, format).unwrap();
        bytes.into_inner()
    };
    let with = |file, from, to| scratch.read(file).replace(from, to).into_bytes();
    let cases: [(&str, Vec<u8>, &[&str]); 13] = [
        (&image, encoded(320, ImageFormat::Png)[..5000].into(), &[&image, "not a whole"]),
        (&image, encoded(320, ImageFormat::Jpeg)[..5000].into(), &[&image, "not a whole"]),
        (&image, encoded(300, ImageFormat::Png), &[&image, "300x240", "320x240"]),
        (listing, with(listing, "700000000.png", "gone.png"), &["gone.png", "No such file"]),
        (
            listing,
            with(listing, "1700000000700000000,", "1.7E+18,"),
            &[listing, "line 9", "1.7E+18", "whole nanoseconds"],
        ),
        (listing, with(listing, "1700000000000000000,", "#N/A,"), &[listing, "line 2", "#N/A"]),
        (listing, with(listing, "1700000000700000000,", "#DIV/0!,"), &[listing, "line 9", "#DIV/0!"]),
        (sensor, Vec::new(), &[sensor, "empty"]),
        (sensor, with(sensor, "intrinsics", "intrinsic"), &[sensor, "`intrinsics` is missing"]),
        (sensor, with(sensor, "[160,", "[-160,"), &[sensor, "focal lengths must be positive"]),
        (sensor, with(sensor, "159.5", "159,5"), &[sensor, "5 intrinsics"]),
        (sensor, with(sensor, "radial-tangential", "thin_prism"), &[sensor, "thin_prism", "equidistant"]),
        (sensor, with(sensor, "-0.06", "-120"), &["cam0 and cam1", "millimetres"]),
    ];
    for (file, broken, words) in cases {
        let whole = std::fs::read(scratch.path(file)).unwrap();
        scratch.write(file, broken);
        scratch.run("folder").refused(words);
        scratch.write(file, whole);
        assert_eq!(scratch.read("out/trajectory.tum"), clean);
        assert_eq!(
            scratch.list("out"),
            ["calibration.yaml", "frames.csv", "report.html", "summary.json", "trajectory.tum"]
        );
    }
    scratch.run("nowhere").refused(&["nowhere", "No such file"]);
    scratch.run("out").refused(&["out", "not an ASL folder"]);
}

#[test]
fn a_gap_in_the_cameras_numbers_is_refused() {
    let scratch = folder("");
    scratch.write("camchain.yaml", format!("{CAMCHAIN}cam4: {{}}\n"));
    scratch.run("folder --rig camchain.yaml").refused(&["cam2 is missing", "without a gap"]);
    scratch.write("folder/mav0/cam4/data.csv", "");
    scratch.run("folder").refused(&["mav0", "cam4 but no cam2", "without a gap"]);
}
