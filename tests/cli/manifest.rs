//! Every sample in `../shared/files` reads as its manifest says, or is refused with its reason.

use std::path::Path;

use serde_json::Value;

use crate::support::{Outcome, Scratch, shared};

/// For each phrase of a refusal in the manifest, the words that the message must have.
const REASONS: [(&str, &[&str]); 9] = [
    ("contradict each other", &["T_cam_imu and T_cn_cnm1 contradict"]),
    ("have no T_cn_cnm1", &["no T_cn_cnm1 for cam2, cam4, cam6"]),
    ("plumb_bob with 14", &["plumb_bob but has 14", "10.8 m"]),
    ("sensor_type is imu", &["sensor_type is imu"]),
    ("refuse unless the user gives both", &["image size", "2.4566", "unit"]),
    ("no ros__parameters", &["no ros__parameters"]),
    ("no image topics", &["no image topics"]),
    ("has 30 bytes", &["30 bytes", "640x480"]),
    ("not declared as cdr", &["wrong_format", "not cdr"]),
];

#[test]
fn every_sample_reads_as_the_manifest_says() {
    let Some(files) = shared("files") else { return };
    let manifest = std::fs::read_to_string(files.join("MANIFEST.tsv")).unwrap();
    let rows: Vec<_> = manifest
        .lines()
        .skip(1)
        .map(|row| (row.split('\t').next().unwrap(), row.rsplit('\t').next().unwrap()))
        .collect();
    assert!(rows.len() > 50);
    for &(file, reading) in rows.iter().filter(|(_, reading)| !reading.starts_with("see ")) {
        let partners =
            rows.iter().filter(|(_, other)| other.strip_prefix("see ") == Some(file)).map(|&(partner, _)| partner);
        let paths = std::iter::once(file).chain(partners).map(|file| files.join(file));
        let outcome = Outcome::from(Scratch::new().command("check --json").args(paths).output().unwrap());
        let is_storage = file.starts_with("rosbag2") && !file.ends_with("metadata.yaml");
        let outcome = match REASONS.iter().find(|(phrase, _)| reading.contains(phrase)) {
            Some((_, words)) => outcome.refused(words),
            None if is_storage => outcome.refused(&[name_of(file)]),
            None if reading.contains("refuse") => {
                panic!("{file} is to be refused for a reason that this test does not know")
            }
            None => outcome.ok(),
        };
        let found = outcome.json();
        let claims = reading.split([';', '(']).filter_map(|claim| claim.rsplit(": ").next()?.split_once('='));
        claims.for_each(|(key, value)| {
            assert_claim(file, &found, key.trim(), value.trim_end_matches(')'), reading.contains("refuse"))
        });
        if reading.contains("not a stereo pair") {
            assert!(found["pairs"][0].is_null() && outcome.stderr.contains("not a stereo pair"), "{file}: {found}");
        }
    }
}

fn name_of(file: &str) -> &str {
    Path::new(file).file_name().unwrap().to_str().unwrap()
}

#[track_caller]
fn assert_claim(file: &str, found: &Value, key: &str, claimed: &str, is_refused: bool) {
    let (camera, count) = (&found["cameras"][0], |list: &Value| list.as_array().unwrap().len().to_string());
    let rounded = |number: &Value, decimals: usize| format!("{:.decimals$}", number.as_f64().unwrap());
    let plain = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let read = match key {
        "cameras" => count(&found["cameras"]),
        "model" => plain(&camera["model"]),
        "size" => format!("{}x{}", camera["width"], camera["height"]),
        "fx" => rounded(&camera["fx"], 3),
        "rectified fx" => rounded(&camera["rectified_fx"], 3),
        "baseline" => {
            // The manifest has the distance from each camera to the next.
            let (pairs, distances): (_, Vec<_>) = (found["pairs"].as_array().unwrap(), claimed.split(',').collect());
            let has_no_pair = is_refused || claimed == "none" || file.contains("back_to_back");
            assert!(has_no_pair || !pairs.is_empty(), "{file}: {found}");
            for pair in pairs {
                let distance = distances.get(pair["left"].as_u64().unwrap() as usize);
                assert!(distance.is_none_or(|distance| *distance == rounded(&pair["baseline_m"], 4)), "{file}: {pair}");
            }
            return;
        }
        "topics" => count(&found["bag"]["topics"]),
        "version" | "storage" | "files" | "messages" => plain(&found["bag"][key]),
        // The count of messages shows that their compression was undone, and the refusal gives the length of T.
        // rigodom has no use for the IMU's switch or for the lens of KITTI's unrectified images.
        "compression" | "|T|" | "enable_imu_fusion" | "plumb_bob, fx" => return,
        parameter => plain(&found["parameters"][parameter]).trim_end_matches(".0").into(),
    };
    let claimed = claimed.trim_end_matches(", rectified").split(' ').next().unwrap();
    assert_eq!(read, claimed, "{key} of {file}");
}
