//! The flags, parameter files, bags and results of release fd23e14, which every later release must take.
//!
//! `../shared/release` holds what that release wrote. `scripts/test-library` checks its Rust interface.

use serde_json::{Value, json};

use crate::support::{Scratch, shared};

/// The frame sets of the stored bag.
const STORED_FRAMES: usize = 12;
/// A tenth of the stored path: room for a tracker that has changed, but not for one that stands still.
const TOLERANCE_M: f64 = 0.005;

/// A scratch folder in which `release` links to the stored files.
fn with_release() -> Option<Scratch> {
    let release = shared("release")?;
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(release, scratch.path("release")).unwrap();
    Some(scratch)
}

#[test]
fn each_command_has_its_released_flags() {
    let tracking = ["--out", "--rig", "--params", "--set", "--backend", "--truth", "--camera", "--start", "--duration"];
    assert_has_flags("run", &tracking);
    assert_has_flags("sweep", &tracking);
    assert_has_flags("bench", &["--out", "--backend", "--rate", "--frames", "--memory"]);
    assert_has_flags("simulate", &["--bag", "--seed", "--frames", "--size", "--pairs", "--lens", "--rate", "--noise"]);
    assert_has_flags("check", &["--camera", "--json"]);
    assert_has_flags("selftest", &["--json"]);
}

#[test]
fn each_command_has_the_flags_of_the_stored_list() {
    let Some(scratch) = with_release() else { return };
    let list = scratch.read("release/flags.txt");
    assert!(!list.is_empty(), "flags.txt is empty");
    for line in list.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        assert_has_flags(words[0], &words[1..]);
    }
}

#[test]
fn the_stored_parameter_files_load_as_written_with_no_problem() {
    let Some(scratch) = with_release() else { return };
    let configs = scratch.list("release/config");
    assert!(!configs.is_empty(), "config/ is empty");
    let configs = configs.iter().map(|name| format!("release/config/{name}"));
    for file in configs.chain(["release/results/best.yaml".into()]) {
        let outcome = scratch.rigodom(&format!("check --json {file}")).ok();
        let report = outcome.json();
        assert_eq!(report["problems"], json!([]), "{file}");
        assert!(!outcome.stderr.contains("warning: "), "{file}: {}", outcome.stderr);

        let written: Value = serde_saphyr::from_str(&scratch.read(&file)).unwrap();
        for (name, value) in written["/**"]["ros__parameters"].as_object().unwrap() {
            assert_eq!(&report["parameters"][name], value, "{name} of {file}");
        }
    }
}

/// The stored report has no problem, so it cannot show their type.
#[test]
fn problems_are_listed_as_text() {
    let scratch = Scratch::new();
    scratch.write("slip.yaml", "/**:\n  ros__parameters:\n    max_featurs: 100\n");
    let report = scratch.rigodom("check --json slip.yaml").ok().json();
    assert!(report["problems"][0].as_str().is_some_and(|problem| problem.contains("max_featurs")), "{report}");
}

#[test]
fn the_stored_bag_is_tracked_with_each_setting_that_the_release_accepted() {
    let Some(scratch) = with_release() else { return };
    let asks_for_absent_inputs = "--set tracking_mode=1 --set num_input_masks=2";
    let out_of_range = "--set imu_qos=7 --set gyro_noise_density=0 --set slam_max_map_size=-1";
    for settings in ["", asks_for_absent_inputs, out_of_range, &format!("{asks_for_absent_inputs} {out_of_range}")] {
        tracked_ate_m(&scratch, settings);
    }
}

#[test]
fn the_stored_trajectory_serves_as_truth() {
    let Some(scratch) = with_release() else { return };
    let against_trajectory_m = tracked_ate_m(&scratch, "--truth release/results/trajectory.tum");
    let against_the_bags_truth_m = tracked_ate_m(&scratch, "");
    assert_ne!(against_trajectory_m, against_the_bags_truth_m, "--truth had no effect");
}

#[test]
fn check_keeps_its_keys_and_their_types() {
    let Some(scratch) = with_release() else { return };
    let report = scratch.rigodom("check --json release/bag").ok().json();
    assert_keeps_types("check.json", &stored_json(&scratch, "check.json"), &report);
}

#[test]
fn run_keeps_its_keys_and_columns() {
    let Some(scratch) = with_release() else { return };
    let trajectory = scratch.track("release/bag");
    assert_keeps_types("summary.json", &stored_json(&scratch, "summary.json"), &scratch.summary());
    assert_keeps_columns(&scratch, "frames.csv");
    assert_keeps_poses(&scratch.read("release/results/trajectory.tum"), &trajectory);
}

#[test]
fn sweep_keeps_its_keys_and_columns() {
    let Some(scratch) = with_release() else { return };
    scratch
        .rigodom("sweep release/bag --out out --backend cpu --set max_features=60,100 --set window_keyframes=5")
        .ok();
    assert_keeps_columns(&scratch, "sweep.csv");
    let best = |folder| serde_saphyr::from_str::<Value>(&scratch.read(&format!("{folder}/best.yaml"))).unwrap();
    assert_keeps_types("best.yaml", &best("release/results"), &best("out"));
}

#[track_caller]
fn assert_has_flags(command: &str, released: &[&str]) {
    let help = Scratch::new().rigodom(&format!("{command} --help")).ok().stdout;
    // Only a line that starts with a flag declares one: a description may name the flags of other commands.
    let declarations = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    let flags: Vec<_> =
        declarations.filter_map(|line| line.split_whitespace().find(|word| word.starts_with("--"))).collect();
    for flag in released {
        assert!(flags.contains(flag), "`rigodom {command}` has lost {flag}: it has {flags:?}");
    }
}

/// The ATE of a run on the stored bag, which must measure every pose, and well.
#[track_caller]
fn tracked_ate_m(scratch: &Scratch, arguments: &str) -> f64 {
    scratch.run(&format!("release/bag {arguments}")).ok();
    let summary = scratch.summary();
    assert_eq!(summary["states"]["tracking"], STORED_FRAMES, "with `{arguments}`: {summary}");
    assert_eq!(summary["frames_with_truth"], STORED_FRAMES, "with `{arguments}`: {summary}");
    let ate_m = summary["ate_rmse_m"].as_f64().unwrap();
    assert!(ate_m < TOLERANCE_M, "with `{arguments}`: {summary}");
    ate_m
}

fn stored_json(scratch: &Scratch, file: &str) -> Value {
    serde_json::from_str(&scratch.read(&format!("release/results/{file}"))).unwrap()
}

/// Asserts that all that is stored, at any depth, is in the fresh value with the same type. That may hold more.
fn assert_keeps_types(path: &str, stored: &Value, fresh: &Value) {
    assert_eq!(type_name(stored), type_name(fresh), "{path} has changed its type");
    let assert_keeps_member = |path: String, stored: &Value, fresh: Option<&Value>| {
        assert_keeps_types(&path, stored, fresh.unwrap_or_else(|| panic!("{path} is gone")));
    };
    match stored {
        Value::Object(members) => {
            for (key, member) in members {
                assert_keeps_member(format!("{path}.{key}"), member, fresh.get(key));
            }
        }
        Value::Array(members) => {
            for (index, member) in members.iter().enumerate() {
                assert_keeps_member(format!("{path}[{index}]"), member, fresh.get(index));
            }
        }
        _ => {}
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        // A reader that takes a count as an integer refuses 12.0.
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Asserts that the fresh table starts with the stored one's columns, and has numbers where that has.
#[track_caller]
fn assert_keeps_columns(scratch: &Scratch, file: &str) {
    let read = |folder: &str| {
        let mut table = csv::Reader::from_path(scratch.path(folder).join(file)).unwrap();
        let columns: Vec<_> = table.headers().unwrap().iter().map(String::from).collect();
        (columns, table.records().map(Result::unwrap).collect::<Vec<_>>())
    };
    let ((stored_columns, stored_rows), (columns, rows)) = (read("release/results"), read("out"));
    assert!(columns.starts_with(&stored_columns), "{file} has {columns:?}, not {stored_columns:?}");
    assert_eq!(rows.len(), stored_rows.len(), "the rows of {file}");

    let is_number = |cell: &str| cell.parse::<f64>().is_ok();
    for (stored_row, row) in stored_rows.iter().zip(&rows) {
        for (index, column) in stored_columns.iter().enumerate() {
            let (stored, fresh) = (&stored_row[index], &row[index]);
            assert_eq!(is_number(stored), is_number(fresh), "{column} of {file} is {fresh:?}, and was {stored:?}");
        }
    }
}

/// A TUM file has no header, so only the values show that its columns are in their places.
#[track_caller]
fn assert_keeps_poses(stored: &str, fresh: &str) {
    assert_eq!(stored.lines().count(), fresh.lines().count(), "the rows of trajectory.tum");
    let numbers = |row: &str| row.split(' ').map(|cell| cell.parse().unwrap()).collect::<Vec<f64>>();
    for (stored_row, row) in stored.lines().zip(fresh.lines()) {
        let (stored, fresh) = (numbers(stored_row), numbers(row));
        let is_near = stored.iter().zip(&fresh).all(|(stored, fresh)| (stored - fresh).abs() < TOLERANCE_M);
        assert!(stored.len() == fresh.len() && is_near, "trajectory.tum has\n{row}\nand had\n{stored_row}");
    }
}
