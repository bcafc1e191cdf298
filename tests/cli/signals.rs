//! Signals, and a terminal that has closed.

use std::fs::File;
use std::process::{Child, Command, Stdio};

use crate::support::{Outcome, RIGODOM, Scratch, image_path};

const RUN: &str = "run folder --out out --backend cpu --mcap";
const FILES: [&str; 6] =
    ["calibration.yaml", "frames.csv", "report.html", "results.mcap", "summary.json", "trajectory.tum"];

/// A command that waits for the image of frame 40, as a pipe stands in its place.
struct Held {
    child: Child,
    pipe: File,
    image: Vec<u8>,
}

impl Held {
    /// `env` starts it with these options, and gives it `output` for its standard output and error.
    fn start(scratch: &Scratch, options: &str, arguments: &str, output: fn() -> Stdio) -> Self {
        let path = scratch.path(image_path(0, 40));
        let image = std::fs::read(&path).unwrap();
        std::fs::remove_file(&path).unwrap();
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let mut command = Command::new("env");
        command.current_dir(scratch.path("")).args([options, RIGODOM]).args(arguments.split(' '));
        let child = command.stdout(output()).stderr(output()).spawn().unwrap();
        // This returns only once the command is well under way, and has opened the other end.
        let pipe = File::create(&path).unwrap();
        std::fs::remove_file(&path).and_then(|()| std::fs::write(&path, &image)).unwrap();
        Self { child, pipe, image }
    }

    fn send(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    fn release(self) -> Outcome {
        let Self { child, mut pipe, image } = self;
        // It fails if the command has ended.
        _ = std::io::Write::write_all(&mut pipe, &image);
        drop(pipe);
        child.wait_with_output().unwrap().into()
    }
}

fn with_a_clean_run() -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.rigodom("simulate folder --pairs 1 --size 160x120 --rate 10 --frames 60").ok();
    scratch.write("slip.yaml", "/**:\n  ros__parameters:\n    thread: 1\n");
    let clean = scratch.track("folder");
    (scratch, clean)
}

/// Each write to it fails.
fn closed_terminal() -> Stdio {
    File::options().write(true).open("/dev/full").unwrap().into()
}

#[test]
fn each_request_to_stop_keeps_the_poses_so_far_and_marks_the_run_as_partial() {
    let (scratch, clean) = with_a_clean_run();
    for signals in ["INT", "HUP HUP", "TERM TERM HUP", "HUP INT", "XCPU"] {
        std::fs::remove_dir_all(scratch.path("out")).unwrap();
        let output = if signals.contains("HUP") { closed_terminal } else { Stdio::piped };
        let held = Held::start(&scratch, "--default-signal", &format!("{RUN} --params slip.yaml"), output);
        signals.split(' ').for_each(|signal| held.send(signal));
        let outcome = held.release();

        assert_eq!((outcome.code, scratch.list("out")), (Some(130), FILES.map(String::from).into()), "{signals}");
        let partial = scratch.read("out/trajectory.tum");
        assert!(clean.starts_with(&partial) && (25..=41).contains(&partial.lines().count()), "{partial}");
        let summary = scratch.summary();
        assert_eq!((&summary["partial"], &summary["frames"]), (&true.into(), &partial.lines().count().into()));
        assert!(scratch.read("out/report.html").contains("<h1>Interrupted"));
        let topics = scratch.rigodom("check --json out/results.mcap").json()["bag"]["topics"].clone();
        assert_eq!((&topics[0]["name"], &topics[0]["messages"]), (&"/tf".into(), &summary["frames"]));
    }
}

#[test]
fn under_nohup_a_run_outlives_its_terminal_though_it_can_no_longer_print() {
    let (scratch, clean) = with_a_clean_run();
    std::fs::remove_dir_all(scratch.path("out")).unwrap();
    let held = Held::start(&scratch, "--ignore-signal=HUP", &format!("{RUN} --params slip.yaml"), closed_terminal);
    held.send("HUP");
    assert_eq!(held.release().code, Some(1), "its last words were lost");
    assert_eq!((scratch.read("out/trajectory.tum"), &scratch.summary()["partial"]), (clean, &false.into()));
}

#[test]
fn a_command_that_is_ended_at_once_leaves_the_earlier_results_and_nothing_else() {
    let (scratch, clean) = with_a_clean_run();
    let before = scratch.list("out");
    let sweep = "sweep folder --out out --backend cpu --set max_features=100";
    for (arguments, signal) in [(RUN, "INT"), (RUN, "KILL"), (sweep, "KILL"), ("bench folder --out out", "HUP")] {
        let mut held = Held::start(&scratch, "--default-signal", arguments, Stdio::null);
        while held.child.try_wait().unwrap().is_none() {
            held.send(signal);
        }
        assert_eq!((&scratch.list("out"), &scratch.read("out/trajectory.tum")), (&before, &clean), "{signal}");
    }
}
