//! The pipeline as a user of the library drives it.

use super::*;
use crate::messages::cdr::encode;
use crate::{Image, Severity};

fn on_cpu() -> Parameters {
    Parameters::new().set("backend", "cpu").unwrap().clone()
}

/// Pushes the images that `is_sent` lets through, by frame and camera, and returns the estimates.
fn push(pipeline: &mut Pipeline, robot: &Robot, frames: i64, is_sent: impl Fn(i64, usize) -> bool) -> Vec<Estimate> {
    let mut estimates = Vec::new();
    for frame in 0..frames {
        for shot in robot.simulator.shots(stamp_ns(frame), &robot.truth(frame)) {
            let input = Input::image(shot.camera, shot.stamp_ns, shot.content.view().unwrap());
            if is_sent(frame, shot.camera) {
                pipeline.push(input, |estimate| estimates.push(estimate.clone())).unwrap();
            }
        }
    }
    pipeline.flush(|estimate| estimates.push(estimate.clone())).unwrap();
    estimates
}

#[test]
fn a_rig_or_its_serialised_messages_give_the_estimates_of_the_node() {
    let mut robot = Robot::new(2);
    robot.play(0..12);
    let expected: Vec<_> = robot.estimates.iter().map(|(_, estimate)| estimate.clone()).collect();
    assert_eq!((expected.len(), expected[11].state), (12, State::Tracking));

    let mut of_messages = Pipeline::new(on_cpu().set("num_cameras", 4).unwrap()).unwrap();
    assert!(of_messages.odometry().is_none());
    of_messages.push(Input::static_transforms(&encode(&mounts(&robot.rig)).unwrap()).unwrap(), |_| {}).unwrap();
    for (index, camera) in robot.rig.cameras().iter().enumerate() {
        of_messages.push(Input::camera_info(index, &encode(&camera_info(camera)).unwrap()).unwrap(), |_| {}).unwrap();
    }
    assert_eq!(push(&mut of_messages, &robot, 12, |_, _| true), expected);

    let rig = of_messages.odometry().unwrap().rig();
    let mut of_rig = Pipeline::with_rig(rig, &on_cpu()).unwrap();
    assert_eq!(of_rig.odometry().unwrap().rig(), rig);
    assert_eq!(push(&mut of_rig, &robot, 12, |_, _| true), expected);
    assert_eq!((of_rig.findings(), of_messages.findings()), (vec![], vec![]));
}

#[test]
fn a_camera_that_stops_is_a_finding_with_its_number_and_its_times_by_the_stamps() {
    let robot = Robot::new(2);
    let mut pipeline = Pipeline::with_rig(&robot.rig, &on_cpu()).unwrap();
    let estimates = push(&mut pipeline, &robot, 45, |frame, camera| camera != 3 || !(15..30).contains(&frame));
    assert_eq!(estimates.len(), 45);
    let findings = pipeline.findings();
    let silent = findings.iter().find(|finding| finding.code == "camera_silent").unwrap();
    assert_eq!((&silent.cameras[..], silent.severity, silent.is_ongoing), (&[3][..], Severity::Warning, false));
    assert!((0.5..0.65).contains(&silent.first_s) && (0.95..1.01).contains(&silent.last_s), "{silent:?}");
    assert!(findings.iter().all(|it| robot.logged(&format!("{} [{}]", it.message, it.code)) == 1));
    assert_eq!(robot.logged("WARN"), findings.len());
}

/// Pushes one view of a rig at rest for 3 s, with each stamp as `restamp` leaves it, and returns the findings.
fn findings_at_rest(restamp: impl Fn(i64, usize) -> i64) -> Vec<(&'static str, Vec<usize>, [i64; 2])> {
    let robot = Robot::new(2);
    let mut pipeline = Pipeline::with_rig(&robot.rig, &on_cpu()).unwrap();
    let shots = robot.simulator.shots(0, &robot.truth(0));
    for (frame, shot) in (0..60).flat_map(|frame| shots.iter().map(move |shot| (frame, shot))) {
        let stamp_ms = 50 * frame + restamp(frame, shot.camera);
        pipeline.push(Input::image(shot.camera, stamp_ms * 1_000_000, shot.content.view().unwrap()), |_| {}).unwrap();
    }
    pipeline.flush(|_| {}).unwrap();
    let in_ms = |seconds: f64| (1e3 * seconds).round() as i64;
    pipeline.findings().into_iter().map(|it| (it.code, it.cameras, [it.first_s, it.last_s].map(in_ms))).collect()
}

#[test]
fn a_slow_rig_has_no_finding_and_a_pause_of_any_length_blames_no_camera() {
    assert_eq!(findings_at_rest(|_, _| 0), []);
    for pause_ms in [1000, 1500, 4000, 9000, 11_000, 3_600_000] {
        let passed_ms = if pause_ms < 10_000 { 1000 + pause_ms } else { 950 };
        let found = findings_at_rest(|frame, _| if frame >= 20 { pause_ms } else { 0 });
        assert!(matches!(found[..], [("pause", _, [950, last_ms])] if last_ms >= passed_ms), "{found:?}");
    }
}

#[test]
fn a_stray_stamp_of_any_size_moves_no_time_and_blames_no_other_camera() {
    for error_ms in [-60_000, -5000, -300, 300, 900, 5000, 60_000] {
        let found = findings_at_rest(|frame, camera| if (frame, camera) == (20, 0) { error_ms } else { 0 });
        assert!(found.iter().any(|(code, cameras, _)| (*code, &cameras[..]) == ("unused_images", &[0])), "{found:?}");
        for (code, _, between_ms) in &found {
            let is_then = between_ms.iter().all(|at_ms| (950..=1100).contains(at_ms));
            assert!(["unused_images", "degraded"].contains(code) && is_then, "{error_ms}: {found:?}");
        }
    }
}

#[test]
fn the_trackers_cameras_have_their_numbers() {
    let cameras = Robot::new(2).rig.cameras().to_vec();
    let rig = Rig::new(cameras, vec![crate::Pair { left: 3, right: 2 }]).unwrap();
    let pipeline = Pipeline::with_rig(&rig, &on_cpu()).unwrap();
    assert_eq!(pipeline.camera_numbers(), [3, 2]);
    assert_eq!(pipeline.odometry().unwrap().rig().cameras()[0], rig.cameras()[3]);
}

#[test]
fn a_wrong_input_is_an_error_or_a_finding_and_never_a_panic() {
    let robot = Robot::new(1);
    let mut pipeline = Pipeline::with_rig(&robot.rig, &on_cpu()).unwrap();
    let pixels = vec![0; SIZE[0] * SIZE[1]];
    let image = Image::mono8(&pixels, SIZE[0], SIZE[1]).unwrap();
    let refusal = pipeline.push(Input::image(2, 0, image), |_| {}).unwrap_err();
    assert_eq!(refusal.to_string(), "there is an input of camera 2, but the pipeline has cameras 0 to 1");
    assert!(Input::camera_info(0, &[0, 1, 0, 0, 7]).is_err() && Input::transforms(&[]).is_err());

    let limit_ns = 4_000_000_000_000_000_000 - 1;
    let starts_ns = [i64::MIN, i64::MAX - 4, -limit_ns, limit_ns - 4, -limit_ns, 0];
    for stamp_ns in starts_ns.into_iter().flat_map(|start_ns| start_ns..start_ns + 4) {
        (0..2).for_each(|camera| pipeline.push(Input::image(camera, stamp_ns, image), |_| {}).unwrap());
    }
    assert!(pipeline.findings().iter().any(|it| it.code == "bad_image" && it.message.contains("check its unit")));
}

#[test]
fn padded_rows_are_copied_without_their_padding() {
    let padded = Image::new(&[1, 2, 9, 3, 4], 2, 2, 3, crate::Encoding::Mono8).unwrap();
    assert_eq!(crate::image::OwnedImage::copy_of(padded).data, [1, 2, 3, 4]);
}

#[test]
fn a_pipeline_and_its_inputs_may_move_to_another_thread() {
    let robot = Robot::new(1);
    let mut pipeline = Pipeline::with_rig(&robot.rig, &on_cpu()).unwrap();
    let shots = robot.simulator.shots(0, &robot.truth(0));
    let inputs: Vec<_> = shots.iter().map(|shot| Input::image(shot.camera, 0, shot.content.view().unwrap())).collect();
    let track = move || {
        let mut states = Vec::new();
        inputs.into_iter().for_each(|input| pipeline.push(input, |estimate| states.push(estimate.state)).unwrap());
        states
    };
    assert_eq!(std::thread::spawn(track).join().unwrap(), [State::Tracking]);
}
