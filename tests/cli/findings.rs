//! The log, `summary.json`, the report and `check --json` render one list of findings.

use serde_json::{Value, json};

use crate::support::{CAMCHAIN, Outcome, Scratch, image_path};

/// Two pairs, of which the second is dark from 0.8 to 1.1 s, with a parameter file that has a slip in it.
fn spoilt() -> Scratch {
    let scratch = Scratch::new();
    scratch.simulate("folder --pairs 2");
    let black = [&b"P5 320 240 255 "[..], &[0; 320 * 240]].concat();
    (8..12).for_each(|frame| [2, 3].iter().for_each(|&camera| scratch.write(&image_path(camera, frame), &black)));
    scratch.write("params.yaml", "/**:\n  ros__parameters:\n    <b>threads: 1\n");
    scratch
}

/// Asserts that the log has a warning for each finding, and no other.
#[track_caller]
fn assert_logged(outcome: &Outcome, findings: &[Value]) {
    let line = |it: &Value| format!("{} [{}]", it["message"].as_str().unwrap(), it["code"].as_str().unwrap());
    let mut expected: Vec<_> = findings.iter().map(line).collect();
    let mut logged: Vec<_> = outcome.stderr.lines().filter_map(|line| line.strip_prefix("warning: ")).collect();
    expected.sort();
    logged.sort();
    assert_eq!(logged, expected);
}

/// The code, the cameras and the times of each.
fn brief(findings: &[Value]) -> Value {
    findings.iter().map(|it| json!([it["code"], it["cameras"], it["first_s"], it["last_s"]])).collect()
}

#[test]
fn a_run_gives_the_same_findings_in_its_log_its_summary_and_its_report() {
    let scratch = spoilt();
    let outcome = scratch.run("folder --params params.yaml").ok();
    let findings = scratch.summary()["findings"].as_array().unwrap().clone();
    // The first keyframe after the light is back finds texture, and the next frame set has the pair's landmarks.
    let last_s = findings[1]["last_s"].as_f64().filter(|last_s| (1.1..1.7).contains(last_s)).unwrap();
    let expected = json!([
        ["unknown_parameter", [], 0.0, 0.0],
        ["too_little_texture", [2, 3], 0.8, last_s],
        ["degraded", [], 0.8, (10.0 * last_s + 1.0).round() / 10.0],
    ]);
    assert_eq!(brief(&findings), expected);
    assert_logged(&outcome, &findings);

    let report = scratch.read("out/report.html");
    assert_eq!(report.matches("<tr><td>").count(), findings.len());
    assert!(report.contains(&format!("<td>0.8 to {last_s:.1}<td>2, 3<td><code>too_little_texture</code><td>cam2 and")));
    assert!(report.contains("&lt;b&gt;threads is not a parameter") && !report.contains("<b>"));
}

#[test]
fn check_gives_the_same_findings_in_its_log_and_its_json_with_the_time_of_a_gap() {
    let scratch = spoilt();
    scratch.edit("folder/mav0/cam0/data.csv", |text| text.replace("1700000001600000000,", "#"));
    let outcome = scratch.rigodom("check folder params.yaml --json").ok();
    let found = outcome.json();
    let findings = found["findings"].as_array().unwrap();
    assert_logged(&outcome, findings);
    assert_eq!(found["problems"], findings.iter().map(|it| it["message"].clone()).collect::<Value>());
    let brief = brief(findings);
    for expected in [json!(["recording_gaps", [0], 1.5, 1.7]), json!(["unknown_parameter", [], 0.0, 0.0])] {
        assert!(brief.as_array().unwrap().contains(&expected), "{brief}");
    }
}

#[test]
fn a_refused_input_keeps_the_findings_before_the_refusal() {
    let scratch = spoilt();
    scratch.write(&image_path(0, 15), "broken");
    let outcome = scratch.rigodom("check folder --json").refused(&["not a whole PNG"]);
    let found = outcome.json();
    assert_eq!(found["findings"][0]["code"], "too_little_texture");
    assert_logged(&outcome, found["findings"].as_array().unwrap());
}

#[test]
fn the_causes_of_a_refused_calibration_have_codes() {
    let scratch = Scratch::simulated("");
    scratch.write("mm.yaml", CAMCHAIN.replace("-0.12", "-120.0"));
    scratch.write("gap.yaml", CAMCHAIN.to_owned() + "cam3: {}");
    for (input, expected) in [
        ("mm.yaml", json!([["pair_refused", [0, 1], 0.0, 0.0]])),
        ("folder mm.yaml", json!([["pair_refused", [0, 1], 0.0, 0.0]])),
        ("gap.yaml", json!([["faulty_calibration", [], 0.0, 0.0]])),
    ] {
        let outcome = scratch.rigodom(&format!("check {input} --json"));
        let found = outcome.json();
        assert_eq!(brief(found["findings"].as_array().unwrap()), expected);
        assert_logged(&outcome.refused(&[found["findings"][0]["message"].as_str().unwrap()]), &[]);
        assert_eq!(found["problems"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_pause_in_a_recording_blames_no_camera() {
    let scratch = Scratch::simulated("");
    for camera in 0..2 {
        let later = |row: &str| match row.split_once(',').map(|(stamp, file)| (stamp.parse::<u64>(), file)) {
            Some((Ok(stamp_ns @ 1_700_000_001_000_000_000..), file)) => {
                format!("{},{file}\n", stamp_ns + 1_500_000_000)
            }
            _ => format!("{row}\n"),
        };
        scratch.edit(&format!("folder/mav0/cam{camera}/data.csv"), |text| text.lines().map(later).collect());
    }
    std::fs::remove_dir_all(scratch.path("folder/mav0/state_groundtruth_estimate0")).unwrap();
    scratch.run("folder").ok();
    assert_eq!(brief(scratch.summary()["findings"].as_array().unwrap()), json!([["pause", [], 0.9, 2.5]]));
}

#[test]
fn a_healthy_run_has_none() {
    let scratch = Scratch::simulated("");
    for input in ["folder", "bag"] {
        assert_logged(&scratch.run(input).ok(), &[]);
        assert_eq!(scratch.summary()["findings"], json!([]));
    }
}
