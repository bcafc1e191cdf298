//! Seeded damage to each kind of file. The command reads it or refuses it; it never panics, and prints no NaN.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::containers::{mcap, mcap_with, messages, sqlite};
use crate::support::{CAMCHAIN, MEMORY_CAP, Scratch, camera_info};
use crate::video::samples::{LEFT_H264, RIGHT_H265};
use crate::video::{Sender, video};

const WORDS: [&str; 16] = [
    "",
    "0",
    "-1",
    "1e308",
    "-1e308",
    "1e-320",
    ".nan",
    "99999999999999999999",
    "[]",
    "{}",
    "~",
    "x",
    "é",
    ":",
    "\n",
    "\"",
];

const BASALT: &str = r#"{"value0": {"resolution": [[320, 240], [320, 240]],
    "T_imu_cam": [{"px": 0, "py": 0, "pz": 0, "qx": 0, "qy": 0, "qz": 0, "qw": 1},
                  {"px": 0.1, "py": 0, "pz": 0, "qx": 0, "qy": 0, "qz": 0, "qw": 1}],
    "intrinsics": [{"camera_type": "ds", "intrinsics": {"fx": 150, "fy": 150, "cx": 160, "cy": 120, "xi": -0.2, "alpha": 0.6}},
                   {"camera_type": "eucm", "intrinsics": {"fx": 190, "fy": 190, "cx": 160, "cy": 120, "alpha": 0.6, "beta": 1.1}}]}}"#;
const OPENCV: &str = "image_width: 320\nimage_height: 240\nunit_m: 1\nT: [-0.1, 0, 0]\nR: [1, 0, 0, 0, 1, 0, 0, 0, 1]\n\
    M1: [160, 0, 160, 0, 160, 120, 0, 0, 1]\nD1: [0.1, 0, 0, 0, 0]\nM2: [160, 0, 160, 0, 160, 120, 0, 0, 1]\nD2: [0.1, 0, 0, 0, 0]\n";
const KITTI: &str = "P0: 160 0 160 0 0 160 120 0 0 0 1 0\nP1: 160 0 160 -16 0 160 120 0 0 0 1 0\n";

/// Runs the command on the whole file, then on each of its damaged forms.
fn survives(scratch: &Scratch, file: &str, command: &str, cases: u32, damaged: impl Strategy<Value = Vec<u8>>) {
    scratch.rigodom(command).ok();
    let whole = std::fs::read(scratch.path(file)).unwrap();
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&damaged, |bytes| {
        scratch.write(file, bytes);
        let outcome = scratch.limited(MEMORY_CAP, command);
        prop_assert!(
            outcome.code == Some(0) || outcome.code == Some(1) && outcome.stderr.contains("error: "),
            "{}",
            outcome.stderr
        );
        prop_assert!(!outcome.stdout.contains("NaN"), "{}", outcome.stdout);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{file}: {:.1000}", failure.to_string()));
    scratch.write(file, whole);
}

/// The text with one or two of its words replaced.
fn reworded(text: String) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec((any::<Index>(), select(&WORDS)), 1..3).prop_map(move |edits| {
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
        let mut runs: Vec<_> = text.as_bytes().chunk_by(|first, second| is_word(first) == is_word(second)).collect();
        let words: Vec<_> = (0..runs.len()).filter(|&run| is_word(&runs[run][0])).collect();
        edits.iter().for_each(|(at, word)| runs[*at.get(&words)] = word.as_bytes());
        runs.concat()
    })
}

/// The file with some bytes changed, and perhaps cut short. Runs of zeros, which are most of its pixels, are spared.
fn corrupted(whole: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let places: Vec<_> =
        (0..whole.len()).filter(|&at| whole[at.saturating_sub(8)..=at].iter().any(|&byte| byte != 0)).collect();
    (prop::collection::vec(any::<(Index, u8)>(), 1..6), any::<Option<Index>>()).prop_map(move |(edits, cut)| {
        let mut bytes = whole.clone();
        edits.iter().for_each(|(at, byte)| bytes[*at.get(&places)] = *byte);
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(whole.len())));
        bytes
    })
}

#[test]
fn calibration_files() {
    let scratch = Scratch::new();
    scratch.write("left.yaml", camera_info(0.0));
    let files = [
        ("camchain.yaml", CAMCHAIN),
        ("basalt.json", BASALT),
        ("cv.yml", OPENCV),
        ("calib.txt", KITTI),
        ("right.yaml", &camera_info(-16.0)),
    ];
    for (file, text) in files {
        scratch.write(file, text);
        let command = format!("check {} {file}", if file == "right.yaml" { "left.yaml" } else { "" });
        survives(&scratch, file, &command, 80, reworded(text.into()));
    }
}

#[test]
fn the_calibration_files_of_other_programs() {
    let scratch = crate::formats::scratch();
    for (file, text) in crate::format_samples::all() {
        survives(&scratch, file, &format!("check {file}"), 60, reworded(text));
    }
    survives(&scratch, "lenses/0.yaml", "check vins.yaml", 40, reworded(scratch.read("lenses/0.yaml")));
}

#[test]
fn the_text_files_of_recordings() {
    let scratch = Scratch::new();
    for form in ["folder", "bag --bag"] {
        scratch.rigodom(&format!("simulate {form} --pairs 1 --size 128x96 --frames 4")).ok();
    }
    for file in ["folder/mav0/cam1/sensor.yaml", "folder/mav0/cam0/data.csv", "folder/truth.tum", "bag/metadata.yaml"] {
        let command =
            format!("run {} --out out --backend cpu --truth folder/truth.tum", file.split('/').next().unwrap());
        survives(&scratch, file, &command, 40, reworded(scratch.read(file)));
    }
}

#[test]
fn the_storage_files_of_bags() {
    let scratch = Scratch::new();
    scratch.rigodom("simulate bag --bag --pairs 1 --size 128x96 --frames 3").ok();
    let mut all = messages(&scratch);
    all.iter_mut().filter(|message| message.is_image()).for_each(|image| image.data[100..].fill(0));
    for (file, bytes) in [
        ("plain.mcap", mcap(&all)),
        ("zstd.mcap", mcap_with(mcap::WriteOptions::new(), &all)),
        ("bag.db3", sqlite(&all)),
    ] {
        scratch.write(file, &bytes);
        survives(&scratch, file, &format!("run {file} --out out --backend cpu"), 80, corrupted(bytes));
    }
}

/// The damage goes to the headers, which state the sizes that a decoder allocates.
#[test]
fn the_packets_of_video() {
    let scratch = Scratch::new();
    let mut all = video(&scratch, Sender::Isaac, [LEFT_H264, RIGHT_H265]);
    all.truncate(all.len() / 2);
    scratch.write("video.mcap", mcap(&all));
    let packets = Vec::from_iter((0..all.len()).filter(|&index| all[index].topic.ends_with("image_compressed")));
    let edits = prop::collection::vec((select(packets), 40..160usize, any::<u8>()), 1..12);
    let damaged = edits.prop_map(move |edits| {
        let mut all = all.clone();
        for (packet, at, byte) in edits {
            all[packet].data.get_mut(at).into_iter().for_each(|old| *old = byte);
        }
        mcap(&all)
    });
    survives(&scratch, "video.mcap", "run video.mcap --out out --backend cpu", 100, damaged);
}
