//! What a calibration says of the shutter, what is doubted in it, and the one that a run writes.

use rigodom::{Parameters, Player, Rig};

use crate::support::{CAMCHAIN, Scratch, assert_same_path};

fn readouts_ms(rig: &Rig) -> Vec<f64> {
    rig.cameras().iter().map(|camera| (1e6 * camera.readout_time_s).round() / 1e3).collect()
}

#[test]
fn a_readout_time_comes_from_the_parameter_or_else_from_a_line_delay() {
    let scratch = Scratch::simulated("--readout-ms 20");
    let played = |input: &str, given: &str| {
        let player = Player::open(scratch.path(input), Parameters::new().set("readout_time_ms", given)?)?;
        Ok::<_, rigodom::Error>(readouts_ms(player.rig()))
    };
    assert_eq!(played("folder", "[]").unwrap(), [20.0; 2]);
    assert_eq!(played("folder", "0").unwrap(), [0.0; 2]);
    assert_eq!(played("bag", "[12.5, -3]").unwrap(), [12.5, -3.0]);
    assert!(played("bag", "20000").unwrap_err().to_string().contains("from -200 to 200"));

    let with_delay =
        |delay: &str| CAMCHAIN.replacen("  resolution", &format!("  line_delay: {delay}\n  resolution"), 1);
    scratch.write("camchain.yaml", with_delay("5.0e-05"));
    assert_eq!(readouts_ms(&Rig::from_files([scratch.path("camchain.yaml")]).unwrap()), [11.95, 0.0]);
    scratch.write("camchain.yaml", with_delay("50000"));
    scratch.rigodom("check camchain.yaml").refused(&["cam0", "`line_delay` is 50000", "in seconds"]);
}

#[test]
fn check_doubts_a_file_whose_intrinsics_are_for_another_size() {
    let scratch = Scratch::new();
    scratch.write("camchain.yaml", CAMCHAIN.replace("[320, 240]", "[640, 480]"));
    scratch.rigodom("check camchain.yaml").ok().said("principal point of cam0").said("[implausible_calibration]");
}

/// [`CAMCHAIN`] with its right camera pitched by this much.
fn pitched(degrees: f64) -> String {
    let (sine, cosine) = degrees.to_radians().sin_cos();
    CAMCHAIN
        .replace("[0.0, 1.0, 0.0, 0.0]", &format!("[0.0, {cosine}, {}, 0.0]", -sine))
        .replace("[0.0, 0.0, 1.0, 0.0]", &format!("[0.0, {sine}, {cosine}, 0.0]"))
}

#[test]
fn the_calibration_that_a_run_writes_gives_the_same_poses_from_raw_and_rectified_images() {
    for options in ["--pairs 2", "--lens equidistant --readout-ms 10"] {
        let scratch = Scratch::simulated(options);
        for input in ["folder", "bag"] {
            let held = scratch.track(&format!("{input} --set online_calibration=false"));
            scratch.write("written.yaml", scratch.read("out/calibration.yaml"));
            for flag in ["--rig written.yaml", "--set rig_file=written.yaml"] {
                assert_same_path(&scratch.track(&format!("{input} {flag} --set online_calibration=false")), &held);
            }
        }
    }
}

#[test]
fn a_large_correction_is_measured_and_named_and_the_written_calibration_ends_it() {
    let scratch = Scratch::new();
    scratch.rigodom("simulate folder --pairs 1 --size 320x240 --rate 15 --frames 75").ok();
    for (degrees, is_named) in [(0.15, false), (-0.5, true), (0.7, true)] {
        scratch.write("bent.yaml", pitched(degrees));
        let checked = scratch.rigodom("check folder bent.yaml --json").ok();
        let pair = &checked.json()["pairs"][0];
        let found_deg = pair["correction"]["stereo_rotation_deg"].as_f64().unwrap();
        assert!((found_deg - degrees.abs()).abs() < 0.08, "{degrees}: {pair}");
        assert!(pair["refined_epipolar_error_px"].as_f64().unwrap() < 0.25, "{degrees}: {pair}");
        assert_eq!(checked.stderr.contains("[stereo_rotation]"), is_named, "{degrees}: {}", checked.stderr);
    }
    scratch.run("folder --rig bent.yaml").ok().said("calibration.yaml");
    assert!(scratch.rigodom("check folder out/calibration.yaml").ok().stdout.ends_with("no problem found\n"));
}
