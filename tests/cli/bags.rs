//! `rigodom run` on bags.

use mcap::{Compression, WriteOptions};

use crate::containers::{Message, mcap, mcap_with, messages, sqlite, zstd};
use crate::support::{CAMCHAIN, FRAMES, START_NS, Scratch, assert_same_path, camera_info};

fn without(messages: &[Message], word: &str) -> Vec<Message> {
    messages.iter().filter(|message| !message.topic.contains(word)).cloned().collect()
}

#[test]
fn a_bag_of_raw_images_needs_no_flag_and_gives_the_folders_trajectory() {
    for options in ["--lens radtan --pairs 2", "--lens equidistant"] {
        let scratch = Scratch::simulated(options);
        scratch
            .run("bag")
            .ok()
            .said("camera 1: /visual_slam/image_1")
            .said("truth: /ground_truth")
            .said("taken as raw");
        scratch.assert_accurate();
        assert_same_path(&scratch.read("out/trajectory.tum"), &scratch.track("folder"));
    }
}

#[test]
fn every_container_gives_the_same_trajectory() {
    let scratch = Scratch::simulated("");
    let (clean, all) = (scratch.track("bag"), messages(&scratch));
    assert_eq!(clean.lines().count(), FRAMES);
    let changed = |change: fn(&mut Message)| {
        let mut messages = all.clone();
        messages.iter_mut().for_each(change);
        messages
    };
    let each_compressed = changed(|message| message.data = zstd(&message.data));
    let mut by_topic = all.clone();
    by_topic.sort_by(|first, second| second.topic.cmp(&first.topic));
    let files = [
        ("zstd.mcap", mcap_with(WriteOptions::new().compression(Some(Compression::Zstd)), &all)),
        ("lz4.MCAP", mcap_with(WriteOptions::new().compression(Some(Compression::Lz4)), &all)),
        ("no-chunks.mcap", mcap_with(WriteOptions::new().use_chunks(false), &all)),
        ("by-topic.mcap", mcap(&by_topic)),
        ("by-topic.db3", sqlite(&by_topic)),
        ("messages.db3", sqlite(&each_compressed)),
        ("messages.mcap", mcap(&each_compressed)),
        ("file.db3.zstd", zstd(&sqlite(&all))),
        ("file.mcap.zstd", zstd(&mcap(&all))),
        (
            "png.mcap",
            mcap(&changed(|message| {
                if message.is_image() {
                    message.compress("mono8; png compressed")
                }
            })),
        ),
    ];
    for (name, bytes) in files {
        scratch.write(name, bytes);
        scratch.run_path(&scratch.path(name)).ok();
        assert_eq!(scratch.read("out/trajectory.tum"), clean, "{name}");
    }
    for (index, part) in all.chunks(9).enumerate() {
        scratch.write(&format!("split/part_{index}.db3"), sqlite(part));
    }
    assert_eq!(scratch.track("split"), clean);
    scratch.edit("bag/metadata.yaml", |text| text.replace("version: 5", "version: '5'"));
    assert_eq!(scratch.track("bag/metadata.yaml"), clean);
}

#[test]
fn a_bag_that_is_cut_off_gives_its_whole_frames_and_a_warning() {
    let scratch = Scratch::simulated("");
    let (clean, all) = (scratch.track("bag"), messages(&scratch));
    for (name, bytes) in
        [("a/cut.mcap", mcap(&all)), ("b/cut.db3", sqlite(&all)), ("c/cut.mcap.zstd", zstd(&mcap(&all)))]
    {
        // Twelve and three quarters of twenty frame sets.
        scratch.write(name, &bytes[..bytes.len() * 51 / 80]);
        scratch.run(&name[..1]).ok().said("is cut off");
        let cut = scratch.read("out/trajectory.tum");
        let least = if name.ends_with("zstd") { 11 } else { 12 };
        assert!(clean.starts_with(&cut) && (least..=12).contains(&cut.lines().count()), "{name}: {cut}");
    }
    scratch.write("d/whole_0.mcap", mcap(&all));
    scratch.write("d/whole_1.mcap", "");
    scratch.write("d/metadata.yaml", "");
    assert_eq!(scratch.track("d"), clean);
}

#[test]
fn an_sqlite_bag_may_be_cut_off_inside_a_page() {
    let scratch = Scratch::simulated("");
    let (clean, bytes) = (scratch.track("bag"), sqlite(&messages(&scratch)));
    for (part, beyond_page) in [(4, 1), (5, 100), (6, 512), (7, 2049), (8, 3000), (9, 4095), (10, 1000)] {
        let end = (bytes.len() / 4096 - 1) * part / 10 * 4096 + beyond_page;
        scratch.write("cut.db3", &bytes[..end]);
        scratch.run("cut.db3").ok().said("is cut off");
        let cut = scratch.read("out/trajectory.tum");
        assert!(clean.starts_with(&cut) && cut.lines().count() >= FRAMES * part / 10 - 2, "{end}: {cut}");
    }
    scratch.write("split/part_0.db3", &bytes);
    for end in [100, 5000, 20_000] {
        scratch.write("split/part_1.db3", &bytes[..end]);
        scratch.run("split").ok().said("part_1.db3 is cut off");
        assert_eq!(scratch.read("out/trajectory.tum"), clean);
    }
}

#[test]
fn cameras_are_found_by_their_names_and_flags_override_that() {
    let scratch = Scratch::simulated("");
    let (clean, mut all) = (scratch.track("bag"), messages(&scratch));
    let renamed = |all: &mut [Message], names: [&str; 4]| {
        for message in all {
            let known = ["image_0", "camera_info_0", "image_1", "camera_info_1"]
                .iter()
                .position(|end| message.topic.ends_with(end));
            message.topic = known.map_or(message.topic.clone(), |index| names[index].into());
        }
    };
    let mut odd = all.clone();
    renamed(&mut odd, ["/z", "/lens/z", "/a", "/lens/a"]);
    scratch.write("odd.mcap", mcap(&odd));
    scratch.run("odd.mcap").ok().said("camera 0: /a, calibrated by /lens/a");
    scratch.assert_accurate();
    assert_eq!(scratch.track("odd.mcap --camera /z,/lens/z --camera a"), clean);
    scratch.run("odd.mcap --camera /z --camera /nope").refused(&["odd.mcap", "/nope", "[/a, /z]"]);

    renamed(&mut all, ["/s/left/image_rect", "/s/left/camera_info", "/s/right/image_rect", "/s/right/camera_info"]);
    scratch.write("stereo.mcap", mcap(&all));
    assert_eq!(scratch.track("stereo.mcap"), clean);
}

#[test]
fn a_bag_without_tf_or_camera_info_is_calibrated_by_what_there_is() {
    let scratch = Scratch::simulated("");
    let no_tf = without(&without(&messages(&scratch), "tf"), "truth");
    scratch.write("no-tf.mcap", mcap(&no_tf));
    scratch.run("no-tf.mcap").ok().said("poses are those of camera 0").said("placed by P");
    let (of_camera, path_m) = (scratch.read("out/trajectory.tum"), scratch.summary()["path_m"].as_f64().unwrap());
    assert!(of_camera.lines().count() == FRAMES && (1.3..1.5).contains(&path_m), "{path_m}");
    scratch.run("no-tf.mcap --set base_frame=base_link").refused(&["base_link", "front_left_optical"]);

    scratch.write("bare.mcap", mcap(&without(&no_tf, "camera_info")));
    scratch.run("bare.mcap").refused(&["bare.mcap", "no CameraInfo", "--rig"]);
    scratch.write("camchain.yaml", CAMCHAIN);
    scratch.write("ros/left.yaml", camera_info(0.0));
    scratch.write("ros/right.yaml", camera_info(-19.2));
    for rig in
        ["--rig camchain.yaml", "--rig ros", "--rig ros/left.yaml --rig ros/right.yaml", "--set rig_file=camchain.yaml"]
    {
        assert_same_path(&scratch.track(&format!("bare.mcap {rig}")), &of_camera);
    }
    scratch.run("bare.mcap --rig ros/right.yaml --rig ros/left.yaml").refused(&["negative baseline"]);
    scratch.edit("camchain.yaml", |text| text.replace("[320, 240]", "[640, 480]"));
    scratch.run("bare.mcap --rig camchain.yaml").refused(&["image_0", "320x240", "640x480"]);
}

#[test]
fn one_bad_image_is_only_counted() {
    let scratch = Scratch::simulated("");
    let mut all = messages(&scratch);
    all.iter_mut().filter(|message| message.is_image()).nth(10).unwrap().data.truncate(100);
    scratch.write("bad.mcap", mcap(&all));
    scratch.run("bad.mcap").ok().said("/visual_slam/image_0 has unused images among its 20: 1 bad");
    assert_eq!(scratch.summary()["frames"], FRAMES - 1);
}

#[test]
fn a_pair_that_starts_late_is_found_and_joins() {
    let scratch = Scratch::new();
    scratch.rigodom("simulate bag --bag --pairs 2 --size 320x240 --rate 10 --frames 35").ok();
    let mut all = messages(&scratch);
    all.retain(|message| {
        !(message.is_image() && message.topic.ends_with(['2', '3']) && message.time_ns < START_NS + 2_500_000_000)
    });
    scratch.write("late.mcap", mcap(&all));
    scratch.run("late.mcap").ok().said("camera 3: /visual_slam/image_3");
    scratch.assert_accurate();
    let table = scratch.read("out/frames.csv");
    let cameras: Vec<_> = table.lines().skip(1).map(|row| row.split(',').nth(2).unwrap()).collect();
    assert_eq!((cameras.len(), cameras[0], cameras[34]), (35, "2", "4"));
}

#[test]
fn start_and_duration_cut_a_bag_as_they_cut_a_folder() {
    let scratch = Scratch::simulated("");
    let part = scratch.track("bag --start 0.5 --duration 1");
    scratch.assert_accurate();
    assert!(part.starts_with("1700000000.500000000 ") && part.lines().count() == 10, "{part}");
    assert_same_path(&part, &scratch.track("folder --start 0.5 --duration 1"));
    scratch.run("bag --start 60").refused(&["--start"]);
}

#[test]
fn the_truth_may_be_a_topic_or_a_file() {
    let scratch = Scratch::simulated("");
    let ate_m = |truth: &str| {
        scratch.run(&format!("bag --truth {truth}")).ok();
        scratch.summary()["ate_rmse_m"].as_f64().unwrap()
    };
    let matrix = |line: &str| {
        let cells: Vec<_> = line.split(' ').collect();
        format!("1 0 0 {} 0 1 0 {} 0 0 1 {}\n", cells[1], cells[2], cells[3])
    };
    scratch.write("poses.txt", scratch.read("bag/truth.tum").lines().map(matrix).collect::<String>());
    let of_topic = ate_m("/ground_truth");
    for file in ["bag/truth.tum", "folder/mav0/state_groundtruth_estimate0/data.csv", "poses.txt"] {
        assert!((ate_m(file) - of_topic).abs() < 1e-8, "{file}");
    }
    scratch.run("bag --truth /mocap").refused(&["/mocap", "[/ground_truth]"]);
    scratch.write("late.tum", scratch.read("bag/truth.tum").replace("17000", "18000"));
    scratch.run("bag --truth late.tum").ok().said("one clock");
    assert!(scratch.summary().get("ate_rmse_m").is_none());
}

/// [`CAMCHAIN`], calibrated on these topics.
fn camchain_of([left, right]: [&str; 2]) -> String {
    CAMCHAIN
        .replace("cam0:", &format!("cam0:\n  rostopic: {left}"))
        .replace("cam1:", &format!("cam1:\n  rostopic: {right}"))
}

#[test]
fn a_camchain_goes_to_its_own_topics_or_says_that_it_cannot() {
    let scratch = Scratch::simulated("--pairs 2");
    let mut all = messages(&scratch);
    scratch.write("front.mcap", mcap(&without(&without(&all, "_2"), "_3")));
    all.iter_mut().filter(|message| message.is_image()).for_each(|message| message.compress("png"));
    scratch.write("png.mcap", mcap(&all));
    scratch.write("side.yaml", camchain_of(["/visual_slam/image_2", "/visual_slam/image_3"]));
    scratch.run("png.mcap --rig side.yaml").ok().said("camera 0: /visual_slam/image_2/compressed, calibrated by side");
    scratch.assert_accurate();

    scratch.write("other.yaml", camchain_of(["/a", "/b"]));
    scratch.run("bag --rig other.yaml").refused(&["/a, /b of other.yaml", "--camera", "/visual_slam/image_3"]);
    scratch.run("front.mcap --rig other.yaml").ok().said("/a, /b of other.yaml").said("--camera");
    let named = scratch.run("bag --rig other.yaml --camera /visual_slam/image_2 --camera /visual_slam/image_3").ok();
    assert!(!named.stderr.contains("warning"), "{}", named.stderr);
    scratch.write("shifted.yaml", camchain_of(["/visual_slam/image_1", "/b"]));
    scratch.run("front.mcap --rig shifted.yaml").refused(&["/b of shifted.yaml", "--camera"]);
}

#[test]
fn a_calibration_of_raw_images_is_not_applied_to_rectified_ones_in_silence() {
    let scratch = Scratch::simulated("");
    let mut all = messages(&scratch);
    all.iter_mut().for_each(|message| message.topic = message.topic.replace("image_", "image_rect_"));
    scratch.write("rect.mcap", mcap(&all));
    let bent = |camchain: &str| camchain.replace("coeffs: [0.0,", "coeffs: [0.001,");
    scratch.write("raw.yaml", bent(CAMCHAIN));
    scratch.run("rect.mcap --rig raw.yaml").ok().said("warning: /visual_slam/image_rect_0 is named as rectified");
    scratch.rigodom("check rect.mcap raw.yaml").ok().said("is named as rectified");
    for input in ["bag", "folder"] {
        scratch.run(&format!("{input} --rig raw.yaml --set rectified_images=true")).ok().said("has no effect");
    }

    scratch.write("own.yaml", bent(&camchain_of(["/visual_slam/image_rect_0", "/visual_slam/image_rect_1"])));
    scratch.write("node.yaml", "/**:\n  ros__parameters:\n    rig_file: raw.yaml\n");
    for (eye, tx) in [("left", 0.0), ("right", -19.2)] {
        scratch.write(&format!("ros/{eye}.yaml"), camera_info(tx).replace("[0, 0, 0, 0, 0]", "[0.001, 0, 0, 0, 0]"));
    }
    for arguments in ["rect.mcap --rig own.yaml", "bag --params node.yaml", "folder --rig ros"] {
        let outcome = scratch.run(arguments).ok().said("taken as raw");
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    }
}

#[test]
fn a_broken_message_or_a_foreign_topic_costs_no_pose() {
    let scratch = Scratch::simulated("");
    let (clean, mut all) = (scratch.track("bag"), messages(&scratch));
    let info = all.iter().find(|message| message.topic.ends_with("camera_info_0")).unwrap().clone();
    for nth in [0, 15] {
        all.iter_mut().filter(|message| message.topic == info.topic).nth(nth).unwrap().data.truncate(40);
    }
    for (topic, kind, after_ns) in [
        ("/thermal/camera_info", "sensor_msgs/msg/CameraInfo", 0),
        ("/tf", "tf2_msgs/msg/TFMessage", 0),
        ("/tf", "tf2_msgs/msg/TFMessage", 1_500_000_000),
        ("/json/log", "foxglove.Log", 0),
        ("/json/image", "sensor_msgs/msg/Image", 0),
    ] {
        all.push(Message { topic: topic.into(), kind: kind.into(), time_ns: START_NS + after_ns, data: b"{}".into() });
    }
    scratch.write("odd.db3", sqlite(&all));
    let declare_json = |pattern: &str| {
        let database = rusqlite::Connection::open(scratch.path("odd.db3")).unwrap();
        database.execute("UPDATE topics SET serialization_format = 'json' WHERE name LIKE ?", [pattern]).unwrap();
    };
    declare_json("/json/%");
    scratch.run("odd.db3").ok().said("of /visual_slam/camera_info_0 is left out").said("of /tf is left out");
    assert_eq!(scratch.read("out/trajectory.tum"), clean);
    assert_eq!(scratch.rigodom("check odd.db3 --json").ok().json()["bag"]["messages"], all.len());
    scratch.run("odd.db3 --camera /json/image").refused(&["/json/image", "not cdr"]);
    declare_json("%image%");
    scratch.run("odd.db3").refused(&["odd.db3", "not cdr"]);
}

#[test]
fn a_topic_that_is_recorded_late_gives_the_same_poses_and_no_warning() {
    let scratch = Scratch::simulated("--pairs 2");
    let on_time = scratch.track("bag");
    for (camera, delay_ms) in [(1, 120), (0, 450), (3, 1500), (1, 20_000)] {
        let mut all = messages(&scratch);
        let late = all.iter_mut().filter(|message| message.topic.ends_with(&format!("image_{camera}")));
        late.for_each(|message| message.time_ns += delay_ms * 1_000_000);
        all.sort_by_key(|message| message.time_ns);
        scratch.write("late.mcap", mcap(&all));
        assert_eq!(scratch.track("late.mcap"), on_time, "{delay_ms} ms");
        assert_eq!(scratch.summary()["findings"], serde_json::json!([]), "{delay_ms} ms");
    }
}
