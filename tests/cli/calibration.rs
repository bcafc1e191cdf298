//! What a calibration says of the shutter, what is doubted in it, and the one that a run writes.

use rigodom::{Parameters, Player, Rig};

use crate::support::{CAMCHAIN, Scratch};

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
