//! An IMU in folders, bags and calibration files, and what the commands say about it.

use rigodom::nalgebra::{UnitQuaternion, Vector3};
use rigodom::{Imu, ImuNoise, Parameters, Player, Rig};
use serde_json::Value;

use crate::containers::{Message, mcap, messages};
use crate::support::{CAMCHAIN, FRAMES, Scratch, assert_same_path};

const FUSED: &str = "--set tracking_mode=1";
const TABLE: &str = "folder/mav0/imu0/data.csv";
const SENSOR: &str = "folder/mav0/imu0/sensor.yaml";

fn folder() -> Scratch {
    let scratch = Scratch::new();
    scratch.simulate("folder --imu");
    scratch
}

fn codes(result: &Value) -> Vec<&str> {
    result["findings"].as_array().unwrap().iter().map(|finding| finding["code"].as_str().unwrap()).collect()
}

/// Writes the simulated bag as `changed.mcap`, with each of the IMU's serialised messages as `change` leaves it.
fn change_samples(scratch: &Scratch, change: impl Fn(&mut [u8])) {
    let mut all = messages(scratch);
    all.iter_mut().filter(|message| message.topic.ends_with("imu")).for_each(|message| change(&mut message.data));
    scratch.write("changed.mcap", mcap(&all));
}

/// That of the last run's `calibration.yaml`.
fn written_imu(scratch: &Scratch) -> Option<Imu> {
    Rig::from_files([scratch.path("out/calibration.yaml")]).unwrap().imu().copied()
}

fn mount_error_rad(imu: &Imu) -> f64 {
    imu.base_from_imu.rotation.angle_to(&UnitQuaternion::new(Vector3::z() * 90f64.to_radians()))
}

/// Each row of a table as `change` makes it from its index, its stamp and its readings.
fn with_rows(table: &str, change: impl Fn(usize, i64, &str) -> String) -> String {
    let rows = table.lines().skip(1).map(|row| row.split_once(',').unwrap()).enumerate();
    rows.map(|(index, (stamp, readings))| change(index, stamp.parse().unwrap(), readings) + "\n").collect()
}

#[test]
fn a_folder_a_bag_and_the_benchmark_fuse_the_same_samples_and_find_gravity() {
    let scratch = Scratch::simulated("--imu");
    let of_bag = scratch.track(&format!("bag {FUSED}"));
    let of_folder = scratch.track(&format!("folder {FUSED}"));
    assert_same_path(&of_bag, &of_folder);
    scratch.assert_accurate();
    let summary = scratch.summary();
    assert!(codes(&summary).is_empty() && summary["imu"]["fused_frames"].as_u64() > Some(10), "{summary}");
    assert_eq!(summary["imu"]["counts"]["received"], 382);
    assert!(scratch.read("out/report.html").contains("<th>Time offset"));

    let frames = scratch.read("out/frames.csv");
    let rows: Vec<_> = frames.lines().collect();
    assert!(rows[0].ends_with("inliers_0,up_x,up_y,up_z") && rows[1].ends_with(",,,"));
    let up: Vec<f64> = rows[FRAMES].rsplit(',').take(3).map(|cell| cell.parse().unwrap()).collect();
    let truth = scratch.read("folder/truth.tum");
    let q: Vec<f64> = truth.lines().last().unwrap().split(' ').skip(4).map(|cell| cell.parse().unwrap()).collect();
    let true_up = [2.0 * (q[1] * q[2] + q[3] * q[0]), 2.0 * (q[0] * q[2] - q[3] * q[1])];
    assert!((up[1] - true_up[0]).hypot(up[2] - true_up[1]) < 0.015, "{up:?} against {true_up:?}");

    let bench = |more| scratch.rigodom(&format!("bench bag --out timed --backend cpu {FUSED} {more}"));
    bench("").ok();
    assert_eq!(scratch.read("timed/trajectory.tum"), of_bag);
    bench("--frames 21").refused(&["back and forth", "--frames 20"]);
    scratch.run(&format!("bag {FUSED} --imu /gyro")).refused(&["/gyro", "[/visual_slam/imu]"]);
}

#[test]
fn a_stated_time_offset_is_allowed_for_and_comes_back_in_the_refined_calibration() {
    let scratch = folder();
    let on_time = scratch.track(&format!("folder {FUSED}"));
    scratch.edit(TABLE, |table| with_rows(&table, |_, stamp_ns, rest| format!("{},{rest}", stamp_ns + 700_000_000)));
    scratch.write("late.yaml", CAMCHAIN.replace("cam0:", "cam0:\n  timeshift_cam_imu: 0.7"));
    assert_same_path(&scratch.track(&format!("folder {FUSED} --rig late.yaml")), &on_time);
    let offset_ms = scratch.summary()["imu"]["time_offset_ms"].as_f64().unwrap();

    let refined = written_imu(&scratch).unwrap();
    assert!((offset_ms - 700.0).abs() < 15.0 && (1e3 * refined.time_offset_s - offset_ms).abs() < 0.5, "{offset_ms}");
    assert!((refined.base_from_imu.translation.vector - Vector3::new(0.05, -0.02, 0.03)).norm() < 1e-9);
}

#[test]
fn a_mount_that_is_stated_a_little_wrong_comes_back_right_in_the_refined_calibration() {
    let scratch = folder();
    let (sine, cosine) = 0.08f64.sin_cos();
    let tilted = format!("0, -1, 0, 0.05, {cosine}, 0, -{sine}, -0.02, {sine}, 0, {cosine}, 0.03, 0, 0, 0, 1");
    scratch.write(SENSOR, format!("sensor_type: imu\nT_BS:\n  cols: 4\n  rows: 4\n  data: [{tilted}]\n"));
    scratch.run(&format!("folder {FUSED}")).ok();
    let error_rad = mount_error_rad(&written_imu(&scratch).unwrap());
    assert!(error_rad < 0.01, "{error_rad}");
}

#[test]
fn a_parameter_wins_over_kalibrs_imu_file_and_that_over_the_folders() {
    let scratch = folder();
    scratch.edit(SENSOR, |text| text.replace("0.003", "0.04"));
    scratch.write("rig/camchain.yaml", CAMCHAIN);
    scratch.write("rig/run-imu.yaml", "imu0:\n  gyroscope_noise_density: 1e-3\n  gyroscope_random_walk: 2e-3\n");
    let mut parameters = Parameters::new();
    parameters.set("tracking_mode", 1).unwrap().set("gyro_random_walk", 0.5).unwrap();
    parameters.set("rig_file", Value::from(scratch.path("rig").to_str())).unwrap();
    let player = Player::open(scratch.path("folder"), &parameters).unwrap();
    let ImuNoise { gyro_noise_density, gyro_random_walk, accel_random_walk, .. } = player.rig().imu().unwrap().noise;
    assert_eq!([gyro_noise_density, gyro_random_walk, accel_random_walk], [1e-3, 0.5, 0.04]);
    scratch.rigodom("check rig/run-imu.yaml").refused(&["only an IMU"]);
}

#[test]
fn a_broken_imu_file_is_a_finding_and_is_not_read_unless_the_imu_is_fused() {
    let scratch = folder();
    let (table, run) = (scratch.read(TABLE), format!("folder {FUSED} --duration 0.5"));
    let faults = [
        (with_rows(&table, |at, ns, rest| format!("{ns},{}", if at == 9 { "#N/A" } else { rest })), "line 10"),
        (with_rows(&table, |_, ns, rest| format!("{},{rest}", ns / 1000)), "nanoseconds of one clock"),
        (table.lines().rev().collect::<Vec<_>>().join("\n"), "sort its rows"),
        (with_rows(&table, |_, ns, _| format!("{ns},0.1,0.2,9.7,0,0.1,0")), "are exchanged"),
        (String::new(), "no row of numbers"),
    ];
    for (table, words) in faults {
        scratch.write(TABLE, table);
        scratch.run(&run).ok().said(words);
        assert_eq!(codes(&scratch.summary()).len(), 1);
    }
    scratch.write(SENSOR, "T_BS: [");
    scratch.run(&run).ok().said("imu0/sensor.yaml");
    assert!(!scratch.run("folder --duration 0.5").ok().stderr.contains("warning"));
    assert!(scratch.summary().get("imu").is_none() && !scratch.read("out/frames.csv").contains("up_x"));
}

#[test]
fn check_gives_the_rate_the_gaps_and_a_wrong_unit() {
    let scratch = folder();
    scratch.edit(TABLE, |table| {
        let rows = with_rows(&table, |at, stamp_ns, readings| {
            let values: Vec<f64> = readings.split(',').map(|cell| cell.parse().unwrap()).collect();
            let [accel, gyro] = [(3, 9.81), (0, 1.0)].map(|(first, unit)| {
                values[first..first + 3].iter().map(|value| format!(";{}", value / unit)).collect::<String>()
            });
            if (100..110).contains(&at) { String::new() } else { format!("{stamp_ns}{accel}{gyro}") }
        });
        format!("time;acc_x;acc_y;acc_z;gyro_x [rad/s];gyro_y [rad/s];gyro_z [rad/s]\n{rows}")
    });
    let found = scratch.rigodom("check folder --json").ok().said("reads in g").json();
    let imu = &found["imu"];
    assert_eq!([&imu["rate_hz"], &imu["longest_gap_ms"]], [200.0, 55.0]);
    assert_eq!((imu["gaps"].as_u64(), codes(&found)), (Some(1), vec!["imu_gaps", "accelerometer_unit"]));
}

#[test]
fn a_drivers_topic_that_is_recorded_late_is_fused_across_a_loop_and_goes_to_the_node() {
    let scratch = Scratch::new();
    scratch.simulate("bag --bag --imu");
    let mut all = messages(&scratch);
    for sample in all.iter_mut().filter(|message| message.topic.ends_with("imu")) {
        (sample.topic, sample.time_ns) = ("/imu/data".into(), sample.time_ns + 150_000_000);
    }
    let again = all.iter().map(|message| Message { time_ns: message.time_ns + 2_000_000_000, ..message.clone() });
    let mut looped: Vec<_> = all.iter().cloned().chain(again).collect();
    looped.sort_by_key(|message| message.time_ns);
    scratch.write("looped.mcap", mcap(&looped));
    scratch.run(&format!("looped.mcap {FUSED}")).ok();
    let (summary, frames) = (scratch.summary(), scratch.read("out/frames.csv"));
    assert_eq!((codes(&summary), summary["imu"]["counts"]["late"].as_u64()), (vec!["time_went_back"], Some(0)));
    assert!(frames.lines().skip(FRAMES).step_by(FRAMES).all(|last| !last.ends_with(',')), "{frames}");

    all.push(Message { topic: "/imu/raw".into(), data: vec![0, 1, 0, 0], ..all[all.len() - 1].clone() });
    scratch.write("two.mcap", mcap(&all));
    scratch.run(&format!("two.mcap {FUSED} --duration 0.2")).ok().said("several IMU topics");
    scratch
        .run(&format!("two.mcap {FUSED} --duration 2 --imu /imu/raw"))
        .ok()
        .said("a message of /imu/raw is left out");
    scratch.write("node.yaml", "/**:\n  ros__parameters:\n    tracking_mode: 1\n");
    let found = scratch.rigodom("check two.mcap node.yaml --imu /imu/data --json").ok().json();
    assert!(found["launch_line"].as_str().unwrap().contains("visual_slam/imu:=/imu/data"), "{found}");
    assert_eq!(found["imu"]["condition"], "fused");
}

#[test]
fn check_passes_over_the_topics_of_one_sensor_and_says_why_it_has_chosen_none() {
    let scratch = Scratch::new();
    scratch.simulate("bag --bag --imu");
    let all = messages(&scratch);
    let check = |topics: &[&str]| {
        let copies = |message: &Message| match message.topic.ends_with("imu") {
            true => {
                topics.iter().map(|topic| Message { topic: format!("/d435i/{topic}"), ..message.clone() }).collect()
            }
            false => vec![message.clone()],
        };
        scratch.write("d435i.mcap", mcap(&Vec::from_iter(all.iter().flat_map(copies))));
        scratch.rigodom("check d435i.mcap --json").ok()
    };
    assert_eq!(check(&["accel/sample", "gyro/sample", "imu"]).json()["imu"]["name"], "/d435i/imu");
    check(&["accel/sample", "gyro/sample"]).said("unite_imu_method");
    check(&["gyro/sample", "imu", "raw"]).said("[/d435i/imu, /d435i/raw] with --imu");
    assert!(codes(&check(&[]).json()).is_empty());
}

#[test]
fn a_broken_imu_file_beside_a_camchain_refuses_no_camera() {
    let scratch = folder();
    let run = "folder --rig rig --duration 0.3";
    for (name, text) in [("imu.yaml", ""), ("a-imu.yaml", "a: ["), ("noise.yaml", "gyroscope_noise_density: [0.1")] {
        scratch.write("rig/camchain.yaml", CAMCHAIN);
        scratch.write(&format!("rig/{name}"), text);
        assert!(!scratch.run(run).ok().stderr.contains("warning"));
        scratch.run(&format!("{run} {FUSED}")).ok().said(name).said("[imu_unreadable]");
        scratch.run(&format!("folder --rig rig/{name}")).refused(&[name]);
    }
    scratch.write("rig/camchain-imu.yaml", "cam0: [");
    scratch.run(run).refused(&["camchain-imu.yaml"]);
}

#[test]
fn rows_that_are_out_of_place_are_named_by_their_line_and_cost_no_others() {
    let scratch = folder();
    let (table, run) = (scratch.read(TABLE), format!("folder {FUSED}"));
    let fused_frames = || scratch.summary()["imu"]["fused_frames"].as_u64().unwrap();
    scratch.run(&run).ok();
    let usual = fused_frames();
    for (strays, by_s, lines) in
        [(0..1, 100, "1 to line 2"), (150..153, 100, "153 to line 154"), (150..152, -1, "150 to line 151")]
    {
        let shift_ns = |at| if strays.contains(&at) { by_s * 1_000_000_000 } else { 0 };
        scratch.write(TABLE, with_rows(&table, |at, ns, rest| format!("{},{rest}", ns + shift_ns(at))));
        scratch.run(&run).ok().said(&format!("from line {lines},"));
        assert_eq!(codes(&scratch.summary()), ["imu_unreadable"]);
        assert!(fused_frames() + 1 >= usual, "{strays:?}: {} of {usual}", fused_frames());
    }
}

#[test]
fn check_gives_no_magnitude_of_readings_that_are_no_numbers() {
    let scratch = Scratch::new();
    scratch.simulate("bag --bag --imu");
    // The accelerometer's z comes before its covariance, which ends the message.
    change_samples(&scratch, |data| data.rchunks_mut(8).nth(9).unwrap().copy_from_slice(&f64::NAN.to_le_bytes()));
    let found = scratch.rigodom("check changed.mcap --json").ok().said("[imu_bad_samples]").json();
    assert_eq!([&found["imu"]["accel_magnitude"], &found["imu"]["rate_hz"]], [&Value::Null, &200.0.into()]);
}

#[test]
fn the_offset_of_another_clock_is_that_of_the_bag_and_not_of_its_playing() {
    let scratch = Scratch::new();
    scratch.simulate("bag --bag --imu");
    for (by_ms, words) in
        [(10_000, "10.0 s ahead"), (900, "0.9 s ahead"), (-400, "0.4 s behind"), (-10_000, "10.0 s behind")]
    {
        change_samples(&scratch, |data| {
            let [whole, part] = [4, 8].map(|at| i64::from(i32::from_le_bytes(data[at..at + 4].try_into().unwrap())));
            let ns = whole * 1_000_000_000 + part + by_ms * 1_000_000;
            data[4..12].copy_from_slice(
                [ns / 1_000_000_000, ns % 1_000_000_000].map(|it| (it as i32).to_le_bytes()).as_flattened(),
            );
        });
        scratch.run(&format!("changed.mcap {FUSED}")).ok().said(words);
        assert_eq!(codes(&scratch.summary()), ["imu_clock"], "{by_ms}");
    }
}

#[test]
fn a_table_that_starts_late_or_with_its_second_half_blames_no_cable() {
    let scratch = folder();
    let (table, run) = (scratch.read(TABLE), format!("folder {FUSED}"));
    let rows: Vec<_> = table.lines().skip(1).collect();
    let (first, second) = rows.split_at(180);
    for (rows, expected) in [(second.to_vec(), vec![]), ([second, first].concat(), vec!["imu_unreadable"])] {
        scratch.write(TABLE, rows.join("\n"));
        scratch.run(&run).ok();
        let summary = scratch.summary();
        assert_eq!((codes(&summary), summary["imu"]["condition"].as_str()), (expected, Some("fused")));
    }
}

#[test]
fn a_time_offset_in_milliseconds_is_named_whether_or_not_the_samples_still_overlap_the_images() {
    let scratch = Scratch::new();
    scratch.simulate("bag --bag --imu");
    scratch.rigodom("simulate folder --imu --pairs 1 --size 320x240 --rate 10 --frames 40").ok();
    for (input, offset) in [("bag", 8), ("bag", -8), ("folder", 8), ("folder", -3), ("folder", 1)] {
        scratch.write("ms.yaml", CAMCHAIN.replace("cam0:", &format!("cam0:\n  timeshift_cam_imu: {offset}")));
        let words = format!("time offset of {offset} s, as timeshift_cam_imu is in seconds");
        scratch.run(&format!("{input} {FUSED} --rig ms.yaml")).ok().said(&words);
    }
}

#[test]
fn the_written_calibration_keeps_what_a_file_stated_of_the_imu_and_takes_only_a_fused_mount_from_tf() {
    let scratch = Scratch::new();
    scratch.simulate("bag --bag --imu");
    // With the gyro's x and y negated, TF is wrong by half a turn.
    change_samples(&scratch, |data| data.rchunks_mut(8).skip(22).take(2).for_each(|reading| reading[7] ^= 0x80));
    scratch.run(&format!("changed.mcap {FUSED}")).ok().said("[imu_turned]");
    assert!(!scratch.read("out/calibration.yaml").contains("cam_imu"));

    scratch.run(&format!("bag {FUSED}")).ok();
    let fused = written_imu(&scratch).unwrap();
    assert!(mount_error_rad(&fused) < 0.01 && fused.time_offset_s != 0.0);
    scratch.write("stated.yaml", scratch.read("out/calibration.yaml"));
    scratch.run("bag --rig stated.yaml --duration 0.5").ok();
    let kept = written_imu(&scratch).unwrap();
    assert!((kept.base_from_imu.to_matrix() - fused.base_from_imu.to_matrix()).amax() < 1e-9);
    assert_eq!(kept.time_offset_s, fused.time_offset_s);
}
