//! `rigodom simulate` and `rigodom bench`.

use std::os::unix::fs::{MetadataExt, symlink};

use crate::containers::messages;
use crate::support::{FRAMES, Scratch, assert_same_path, image_path};

#[test]
fn a_seed_decides_the_pixels_in_both_forms() {
    let pixels = |scratch: &Scratch| image::open(scratch.path(image_path(1, FRAMES as u64 - 1))).unwrap().into_bytes();
    let (first, other) = (Scratch::simulated("--seed 4"), Scratch::simulated("--seed 5"));
    assert!(messages(&first).iter().rfind(|message| message.is_image()).unwrap().data.ends_with(&pixels(&first)));
    assert_ne!(pixels(&first), pixels(&other));
    assert_eq!(first.read("folder/truth.tum"), first.read("bag/truth.tum"));
}

#[test]
fn simulate_overwrites_nothing() {
    let scratch = Scratch::new();
    scratch.write("mine/notes.txt", "keep");
    scratch.rigodom("simulate mine --frames 2").refused(&["mine", "not an empty folder"]);
    scratch.rigodom("simulate new --size 10x10").refused(&["10x10"]);
    assert_eq!((scratch.list(""), scratch.read("mine/notes.txt")), (vec!["mine".into()], "keep".into()));
}

#[test]
fn simulate_fills_an_empty_folder_in_place() {
    let scratch = Scratch::new();
    let inode = || scratch.path("").metadata().unwrap().ino();
    let before = inode();
    scratch.simulate(".");
    assert_eq!((inode(), scratch.list("")), (before, vec!["mav0".into(), "truth.tum".into()]));

    symlink("disk", scratch.path("link")).unwrap();
    scratch.rigodom("simulate link").refused(&["link", "not an empty folder"]);
    std::fs::create_dir(scratch.path("disk")).unwrap();
    scratch.simulate("link --bag");
    assert_eq!(scratch.list("disk"), ["metadata.yaml", "simulated_0.mcap", "truth.tum"]);
}

#[test]
fn bench_gives_the_trajectory_of_run_and_then_plays_it_backwards() {
    let scratch = Scratch::simulated("");
    let forwards = scratch.track("folder");
    for input in ["folder", "bag"] {
        let figures =
            scratch.rigodom(&format!("bench {input} --out timed --backend cpu --frames 39 --rate 500")).ok().json();
        let figure = |pointer| figures.pointer(pointer).unwrap().as_f64().unwrap();
        assert!([0.0, figure("/latency_ms/p50"), figure("/latency_ms/p99"), figure("/latency_ms/max")].is_sorted());
        assert!(figure("/frames_per_s") > 0.0 && figure("/cpu_s_per_frame") > 0.0);
        assert_eq!([figure("/lost_frames"), figure("/gpu_tracker_mib")], [0.0; 2]);

        let timed = scratch.read("timed/trajectory.tum");
        assert_same_path(&timed.split_inclusive('\n').take(FRAMES).collect::<String>(), &forwards);
        let last: Vec<_> = timed.lines().last().unwrap().split(' ').collect();
        assert_eq!(last[0], "1700000003.800000000");
        assert!(last[1..4].iter().all(|metres| metres.parse::<f64>().unwrap().abs() < 0.02), "{last:?}");
    }
}

/// It holds at any speed: a frame set that was due long ago has waited since then.
#[test]
fn bench_counts_a_backlog_as_latency() {
    let scratch = Scratch::simulated("");
    let figures = scratch.rigodom("bench folder --out timed --backend cpu --frames 410 --rate 100000").ok().json();
    let figure = |pointer| figures.pointer(pointer).unwrap().as_f64().unwrap();
    let (timed_ms, schedule_ms) = (400.0 * 1e3 / figure("/frames_per_s"), 410.0 * 1e3 / 100_000.0);
    // The last frame's work after its pose is in the first and not in the latency, so only half is asked for.
    assert!(figure("/latency_ms/max") > (timed_ms - schedule_ms) / 2.0, "{figures}");
}

#[test]
fn bench_takes_the_parameters_of_run() {
    let scratch = Scratch::simulated("");
    scratch.write("params.yaml", "/**:\n  ros__parameters:\n    max_features: 50\n    window_keyframes: 3\n");
    let options = "--params params.yaml --set max_features=70";
    let (by_default, tuned) = (scratch.track("folder"), scratch.track(&format!("folder {options}")));
    scratch.rigodom(&format!("bench folder --out timed --set backend=cpu {options}")).ok();
    assert!(scratch.read("timed/trajectory.tum") == tuned && tuned != by_default);
    scratch.rigodom("bench folder --out timed --set threads=-1").refused(&["threads is -1"]);
}
