//! The library reads the command's files, and gives the command's poses.

use rigodom::{Distortion, Error, Estimate, Pair, Parameters, Player, Rig};

use crate::support::{CAMCHAIN, FRAMES, Scratch, camera_info, image_path};

fn on_cpu() -> Parameters {
    Parameters::new().set("backend", "cpu").unwrap().clone()
}

fn estimates(player: &Player) -> Vec<Estimate> {
    let (mut pipeline, mut estimates) = (player.pipeline().unwrap(), Vec::new());
    for input in player.play().unwrap() {
        pipeline.push(input.unwrap(), |estimate| estimates.push(estimate.clone())).unwrap();
    }
    pipeline.flush(|estimate| estimates.push(estimate.clone())).unwrap();
    assert_eq!(pipeline.findings(), []);
    estimates
}

#[test]
fn a_player_gives_the_positions_of_run_each_time_that_it_plays() {
    let scratch = Scratch::simulated("--lens radtan");
    for input in ["folder", "bag"] {
        let player = Player::open(scratch.path(input), &on_cpu()).unwrap();
        let (played, trajectory) = (estimates(&player), scratch.track(input));
        assert_eq!((played.len(), trajectory.lines().count()), (FRAMES, FRAMES));
        for (estimate, line) in played.iter().zip(trajectory.lines()) {
            let at = estimate.motion.as_ref().unwrap().odom_from_base.translation;
            assert!(line.contains(&format!(" {:.9} {:.9} {:.9} ", at.x, at.y, at.z)), "{line}");
        }
        assert_eq!(estimates(&player), played);
    }
}

#[test]
fn a_player_names_what_it_cannot_open_or_read_and_then_ends() {
    let scratch = Scratch::simulated("");
    let refusal = |input, parameters: &Parameters| Player::open(scratch.path(input), parameters).unwrap_err();
    assert!(matches!(refusal("absent", &on_cpu()), Error::Recording(message) if message.contains("absent")));
    assert!(matches!(refusal("bag", on_cpu().set("threads", -1).unwrap()), Error::Settings(_)));

    scratch.write(&image_path(1, 2), "broken");
    let inputs: Vec<_> = Player::open(scratch.path("folder"), &on_cpu()).unwrap().play().unwrap().collect();
    assert_eq!(inputs.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, true, true, true, false]);
    assert!(inputs[5].as_ref().unwrap_err().to_string().contains("cam1/data/1700000000200000000.png"));
}

#[test]
fn a_rig_from_files_is_the_one_that_a_run_tracks() {
    let scratch = Scratch::simulated("--pairs 2 --lens radtan");
    let rig = Rig::from_files([scratch.path("folder")]).unwrap();
    assert_eq!(&rig, Player::open(scratch.path("folder"), &on_cpu()).unwrap().rig());

    // Cameras keep the order of their files, whichever are partners.
    let rig = Rig::from_files([0, 2, 1, 3].map(|it| scratch.path(format!("folder/mav0/cam{it}/sensor.yaml")))).unwrap();
    let mut pairs: Vec<_> = rig.pairs().iter().map(|&Pair { left, right }| [left, right]).collect();
    pairs.sort();
    assert_eq!(pairs, [[0, 2], [1, 3]]);
}

#[test]
fn a_rig_from_files_has_the_raw_lenses_unless_they_have_no_distortion() {
    let scratch = Scratch::new();
    let read = |change: fn(String) -> String| {
        let with_other_p = |tx| {
            change(
                camera_info(tx)
                    .replace(&format!("160, 0, 159.5, {tx}, 0, 160"), &format!("150, 0, 159.5, {tx}, 0, 150")),
            )
        };
        scratch.write("left.yaml", with_other_p(-0.0));
        scratch.write("right.yaml", with_other_p(-18.0));
        let right =
            Rig::from_files(["left.yaml", "right.yaml"].map(|it| scratch.path(it))).unwrap().cameras()[1].clone();
        (right.lens.focal()[0], *right.lens.distortion() == Distortion::None, right.base_from_camera.translation.x)
    };
    assert_eq!(read(|file| file), (150.0, true, 0.12));
    assert_eq!(read(|file| file.replace("[0, 0, 0, 0, 0]", "[-0.1, 0, 0, 0, 0]")), (160.0, false, 0.12));
    let ignored = |file: String| file.replace("[0, 0, 0, 0, 0]", "[-0.1, 0, 0, 0, 0]").replace("plumb_bob", "pinhole");
    assert_eq!(read(ignored), (160.0, true, 0.12));
}

#[test]
fn files_that_give_no_whole_rig_are_refused_with_the_cause() {
    let scratch = Scratch::new();
    scratch.write("millimetres.yaml", CAMCHAIN.replace("-0.12", "-120.0"));
    scratch.write("left.yaml", camera_info(0.0));
    scratch.write("calib.txt", "P0: 160 0 159.5 0 0 160 119.5 0 0 0 1 0\nP1: 160 0 159.5 -16 0 160 119.5 0 0 0 1 0");
    for (files, cause) in [
        (&["millimetres.yaml"][..], "millimetres, give it in metres"),
        (&["left.yaml"], "does not place left"),
        (&["calib.txt"], "does not give the image size"),
        (&["absent.yaml"], "absent.yaml"),
        (&[], "no calibration file is named"),
    ] {
        let refusal = Rig::from_files(files.iter().map(|file| scratch.path(file))).unwrap_err();
        assert!(matches!(&refusal, Error::Calibration(message) if message.contains(cause)), "{refusal}");
    }
}
