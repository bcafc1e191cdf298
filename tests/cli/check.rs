//! `rigodom check` on the project's own files.

use serde_json::{Value, json};

use crate::containers::{Message, mcap, messages};
use crate::support::{CAMCHAIN, Outcome, Scratch, camera_info};

fn has_problem(found: &Value, words: &str) -> bool {
    found["problems"].as_array().unwrap().iter().any(|problem| problem.as_str().unwrap().contains(words))
}

#[test]
fn a_calibration_prints_what_it_says_and_null_for_the_rest() {
    let scratch = Scratch::new();
    scratch.write("calib.txt", "P0: 700 0 600 0 0 701 180 0 0 0 1 0\nP1: 700 0 600 -350 0 701 180 0 0 0 1 0\n");
    let camera = |name| json!({"name": name, "model": "pinhole", "width": null, "height": null, "fx": 700.0, "fy": 701.0, "cx": 600.0, "cy": 180.0});
    assert_eq!(
        scratch.rigodom("check calib.txt --json").ok().json(),
        json!({"cameras": [camera("image_0"), camera("image_1")], "pairs": [{"left": 0, "right": 1, "baseline_m": 0.5}], "problems": [], "findings": []})
    );
    scratch.write("camchain.yaml", CAMCHAIN.replace("-0.12", "-120"));
    let refused =
        scratch.rigodom("check camchain.yaml --json").refused(&["camchain.yaml", "120.0 m", "millimetres"]).json();
    assert!(refused["cameras"][1]["fx"] == 160.0 && has_problem(&refused, "millimetres"), "{refused}");
}

#[test]
fn a_good_recording_has_its_rate_and_no_problem() {
    let scratch = Scratch::simulated("--lens radtan");
    for input in ["folder", "bag"] {
        let found = scratch.rigodom(&format!("check {input} --json")).ok().json();
        assert_eq!((&found["problems"], &found["cameras"][1]["rate_hz"]), (&json!([]), &json!(10.0)));
        assert!(found["pairs"][0]["epipolar_error_px"].as_f64().unwrap() < 0.15, "{found}");
    }
    assert!(scratch.rigodom("check bag").ok().stdout.ends_with("no problem found\n"));
}

#[test]
fn gaps_skew_and_a_bent_calibration_are_measured() {
    let scratch = Scratch::simulated("");
    scratch.write("bent.yaml", CAMCHAIN.replacen("119.5", "121.5", 1));
    let bent = scratch.rigodom("check folder bent.yaml --json").ok().json();
    assert!(
        (bent["pairs"][0]["epipolar_error_px"].as_f64().unwrap() - 2.0).abs() < 0.3
            && has_problem(&bent, "have an epipolar error of"),
        "{bent}"
    );

    scratch.edit("folder/mav0/cam1/data.csv", |rows| {
        rows.replace("1700000000500000000,", "#").replace("00000000,", "02000000,")
    });
    let gappy = scratch.rigodom("check folder --json").ok().json();
    assert_eq!(
        [&gappy["cameras"][1]["gaps"], &gappy["cameras"][1]["longest_gap_ms"], &gappy["pairs"][0]["skew_ms"]],
        [&json!(1), &json!(200.0), &json!(2.0)]
    );

    scratch.edit("folder/mav0/cam1/data.csv", |rows| rows.replace("02000000,", "20000000,"));
    scratch
        .rigodom("check folder")
        .refused(&["no frame set"])
        .said("differ by 20.0 ms")
        .said("sync_matching_threshold_ms");
}

#[test]
fn a_calibration_is_taken_after_the_flag_that_the_messages_name() {
    let scratch = Scratch::new();
    scratch.write("camchain.yaml", CAMCHAIN);
    let plain = scratch.rigodom("check camchain.yaml --json").ok().json();
    assert_eq!(plain["cameras"].as_array().unwrap().len(), 2);
    assert_eq!(scratch.rigodom("check --rig camchain.yaml --json").ok().json(), plain);
    scratch.rigodom("check --rig missing.yaml").refused(&["missing.yaml"]);
}

#[test]
fn swapped_images_are_noticed() {
    let scratch = Scratch::simulated("");
    let cameras = "--camera /visual_slam/image_1,/visual_slam/camera_info_0 --camera /visual_slam/image_0,/visual_slam/camera_info_1";
    scratch.rigodom(&format!("check bag {cameras}")).ok().said("swapped");
}

#[test]
fn opencv_files_are_read_once_the_user_adds_what_they_lack() {
    let scratch = Scratch::new();
    let matrix = |key: &str, data: &str| format!("{key}: !!opencv-matrix\n   dt: d\n   data:[ {data} ]\n");
    let lens = |eye| {
        matrix(&format!("M{eye}"), "400., 0., 320., 0., 400., 240., 0., 0., 1.")
            + &matrix(&format!("D{eye}"), "-1e-1, 0., 0., 0., 0.")
    };
    scratch.write("cv/intrinsics.yml", format!("%YAML:1.0\n---\n{}{}", lens(1), lens(2)));
    scratch.rigodom("check cv").refused(&["half of a stereo calibration"]);
    scratch.write(
        "cv/extrinsics.yml",
        format!("%YAML:1.0\n{}{}", matrix("R", "1, 0, 0, 0, 1, 0, 0, 0, 1"), matrix("T", "-4., 0., 0.")),
    );
    scratch.rigodom("check cv").refused(&["image_width", "unit_m"]);
    scratch.write("cv/mine.yml", "image_width: 640\nimage_height: 480\nunit_m: 0.025\n");
    assert_eq!(scratch.rigodom("check cv --json").ok().json()["pairs"][0]["baseline_m"], 0.1);
}

#[test]
fn a_lens_model_has_the_name_that_its_calibration_gives_it() {
    let scratch = Scratch::simulated("--lens radtan");
    scratch.write("camchain.yaml", CAMCHAIN);
    scratch.write("rectified.yaml", "/**:\n  ros__parameters:\n    rectified_images: true\n");
    for (paths, model) in [
        ("folder", "pinhole-radial-tangential"),
        ("folder/mav0/cam0/sensor.yaml", "pinhole-radial-tangential"),
        ("camchain.yaml", "pinhole-radtan"),
        ("bag camchain.yaml", "pinhole-radtan"),
        ("bag", "plumb_bob"),
        ("bag rectified.yaml", "pinhole"),
    ] {
        assert_eq!(
            scratch.rigodom(&format!("check {paths} --json")).ok().json()["cameras"][0]["model"],
            model,
            "{paths}"
        );
    }
}

/// The simulated bag under a driver's names, with TF in its namespace.
fn of_a_driver(scratch: &Scratch) -> Vec<Message> {
    let mut all = messages(scratch);
    for Message { topic, .. } in &mut all {
        *topic = match topic.as_str() {
            "/visual_slam/image_0" => "/robot/left/image_raw",
            "/visual_slam/image_1" => "/robot/right/image_raw",
            "/visual_slam/camera_info_0" => "/robot/left/camera_info",
            "/visual_slam/camera_info_1" => "/robot/right/camera_info",
            "/tf_static" => "/robot/tf_static",
            other => other,
        }
        .into();
    }
    all
}

/// The arguments that a shell makes of the launch line.
fn launch_arguments(scratch: &Scratch, paths: &[&str]) -> Vec<String> {
    let found = Outcome::from(scratch.command("check --json").args(paths).output().unwrap()).ok().json();
    let script = format!("ros2() {{ printf '%s\\n' \"$@\"; }}; {}", found["launch_line"].as_str().unwrap());
    let words = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
    let words = Vec::from_iter(String::from_utf8(words).unwrap().lines().map(String::from));
    assert_eq!(words[..3], ["launch", "rigodom", "rigodom.launch.py"]);
    words[3..].into()
}

#[test]
fn the_launch_line_has_the_topics_transport_lens_and_rate_of_the_bag() {
    let scratch = Scratch::simulated("--lens radtan");
    let mut all = of_a_driver(&scratch);
    all.iter_mut().filter(|message| message.is_image()).for_each(|image| image.compress("png"));
    // A compressed topic need not be named so.
    all.iter_mut().for_each(|it| it.topic = it.topic.replace("right/image_raw/compressed", "right/png"));
    scratch.write("robot.mcap", mcap(&all));
    let remappings = "remappings:=visual_slam/image_0:=/robot/left/image_raw \
        visual_slam/camera_info_0:=/robot/left/camera_info visual_slam/image_1/compressed:=/robot/right/png \
        visual_slam/camera_info_1:=/robot/right/camera_info /tf:=/robot/tf /tf_static:=/robot/tf_static";
    assert_eq!(
        launch_arguments(&scratch, &["robot.mcap"]),
        [
            "rectified_images:=false",
            "image_transport:=compressed",
            "image_jitter_threshold_ms:=150.0",
            "publish_map_to_odom_tf:=false",
            remappings
        ]
    );
    assert!(scratch.rigodom("check robot.mcap").ok().stdout.contains("\nros2 launch rigodom rigodom.launch.py "));
}

#[test]
fn the_launch_line_gives_the_base_no_second_parent() {
    let scratch = Scratch::simulated("");
    let mut all = messages(&scratch);
    let mut above = all.iter().find(|message| message.topic == "/tf_static").unwrap().clone();
    let link = |parent, child| ((0i32, 0u32, parent), child, [0.0, 0.0, 0.1, 0.0, 0.0, 0.0, 1.0f64]);
    let links = vec![link("odom", "base_footprint"), link("base_footprint", "base_link")];
    above.data = vec![0; 4];
    cdr_encoding::to_writer::<_, byteorder::BigEndian, _>(&mut above.data, &links).unwrap();
    all.insert(0, above);
    scratch.write("footprint.mcap", mcap(&all));
    assert!(launch_arguments(&scratch, &["footprint.mcap"]).contains(&"base_frame:=base_footprint".into()));
}

#[test]
fn the_launch_line_keeps_a_users_text_as_text() {
    let scratch = Scratch::simulated("");
    let (rig, params) = ("it's $(echo a) rig.yaml", "`my` \"params\".yaml");
    scratch.write(rig, CAMCHAIN);
    scratch.write(params, "/**:\n  ros__parameters:\n    image_jitter_threshold_ms: 120.0\n");
    let path = |name| scratch.path(name).canonicalize().unwrap().display().to_string();
    assert_eq!(
        launch_arguments(&scratch, &["bag", rig, params]),
        [format!("params_file:={}", path(params)), format!("rig_file:={}", path(rig))]
    );
    let mut no_tf = messages(&scratch);
    no_tf.retain(|message| message.topic != "/tf_static");
    scratch.write("no-tf.mcap", mcap(&no_tf));
    assert!(launch_arguments(&scratch, &["no-tf.mcap"]).contains(&"base_frame:=\"\"".into()));
}

#[test]
fn there_is_no_launch_line_for_what_the_node_cannot_be_told() {
    let scratch = Scratch::simulated("");
    let mut mixed = messages(&scratch);
    mixed.iter_mut().filter(|message| message.topic.ends_with("image_1")).for_each(|image| image.compress("png"));
    scratch.write("mixed.mcap", mcap(&mixed));
    scratch.write("left.yaml", camera_info(0.0));
    scratch.write("right.yaml", camera_info(-19.2));
    for (paths, reason) in [("mixed.mcap", "takes one kind"), ("bag left.yaml right.yaml", "into a folder")] {
        let found = scratch.rigodom(&format!("check --json {paths}")).ok().said(reason).json();
        assert_eq!((found.get("launch_line"), &found["problems"]), (None, &json!([])));
    }
}
