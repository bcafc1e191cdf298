//! The files that a run leaves.

use crate::containers::{mcap, messages};
use crate::support::{FRAMES, Scratch, image_path};

#[test]
fn each_frame_set_has_a_pose_and_a_row() {
    let scratch = Scratch::simulated("");
    assert!(
        scratch.track("folder").starts_with(&format!("1700000000.000000000{} 1.000000000\n", " 0.000000000".repeat(6)))
    );
    scratch.assert_accurate();
    let mut table = csv::Reader::from_path(scratch.path("out/frames.csv")).unwrap();
    let rows: Vec<std::collections::HashMap<String, String>> = table.deserialize().map(Result::unwrap).collect();
    let (last, number) = (&rows[FRAMES - 1], |name: &str| rows[FRAMES - 1][name].parse::<f64>().unwrap());
    assert_eq!(
        (rows.len(), &*last["stamp_ns"], &*last["state"], &*last["cameras"]),
        (FRAMES, "1700000001900000000", "tracking", "2")
    );
    assert!((number("vx") - 1.0).abs() < 0.05 && number("wz") > 0.2 && number("inliers") > 30.0, "{last:?}");
    assert!(["latency_ms", "sigma_vx", "sigma_wz"].iter().all(|name| number(name) > 0.0), "{last:?}");
    let grows = |name: &str| number(name) > rows[1][name].parse().unwrap();
    assert!(grows("sigma_x") && grows("sigma_rz") && last["inliers_0"] == last["inliers"], "{last:?}");
    let figure = |name: &str| scratch.summary()[name].as_f64().unwrap();
    assert!(figure("scale_error").abs() < 0.01 && figure("drift_percent") < 2.0);
}

#[test]
fn the_report_is_one_offline_page_in_which_names_stay_text() {
    let scratch = Scratch::simulated("");
    let mut all = messages(&scratch);
    all.iter_mut().for_each(|message| message.topic = message.topic.replace("visual_slam", "<script>\"&"));
    all.remove(43);
    scratch.write("<i>.mcap", mcap(&all));
    scratch.run("<i>.mcap").ok();
    let page = scratch.read("out/report.html");
    assert!(page.split("<h1>").nth(1).unwrap().starts_with("Tracked throughout"));
    assert!(
        page.contains("<figcaption>1: /&lt;script&gt;&quot;&amp;/image_1<") && page.contains("<p>&lt;i&gt;.mcap</p>")
    );
    assert!(page.contains("<td>/&lt;script&gt;") && !page.contains("<script") && !page.contains("<i>"));
    let is_within = |link: &str| link.starts_with("\"#") || link.starts_with("\"data:image/jpeg");
    assert!(page.split("href=").skip(1).all(is_within) && !page.contains("src=") && !page.contains("url("));
}

#[test]
fn blind_frames_have_rows_but_no_poses_and_the_verdict_says_so() {
    let scratch = Scratch::simulated("");
    for (camera, frame) in (0..2).flat_map(|camera| (8..FRAMES as u64).map(move |frame| (camera, frame))) {
        image::GrayImage::from_pixel(320, 240, [frame as u8].into())
            .save(scratch.path(image_path(camera, frame)))
            .unwrap();
    }
    assert_eq!(scratch.track("folder --set max_coast_s=0").lines().count(), 8);
    assert_eq!(
        (&scratch.summary()["lost_frames"], scratch.read("out/frames.csv").matches(",lost,").count()),
        (&12.into(), 12)
    );
    assert!(scratch.read("out/report.html").contains("<h1>Not tracked in 12 of 20 frame sets"));
}

#[test]
fn a_write_that_fails_is_an_error_and_replaces_nothing() {
    let scratch = Scratch::simulated("");
    let before = (scratch.track("folder --duration 1"), scratch.list("out"));
    // Files may hold 8 KiB, as on a disk that is nearly full: the trajectory fits and the report does not.
    let nearly_full = "trap '' XFSZ; ulimit -f 16";
    scratch.limited(nearly_full, "run folder --out out --backend cpu").refused(&["cannot write", "report.html"]);
    scratch
        .limited(nearly_full, "run folder --out out --backend cpu --mcap")
        .refused(&["cannot write", "results.mcap"]);
    assert_eq!((scratch.read("out/trajectory.tum"), scratch.list("out")), before);
    for form in ["", "--bag"] {
        scratch.limited(nearly_full, &format!("simulate more --frames 3 {form}")).refused(&["cannot write more"]);
        assert_eq!(scratch.list(""), ["bag", "folder", "out"]);
    }
    scratch.rigodom("run folder --backend cpu --out out/summary.json").refused(&["cannot write out/summary.json"]);
}

#[test]
fn an_error_over_a_few_poses_is_not_taken_for_the_whole_runs() {
    let scratch = Scratch::simulated("");
    let run = |poses: usize| {
        scratch
            .write("few.tum", scratch.read("folder/truth.tum").split_inclusive('\n').take(poses).collect::<String>());
        scratch.run("folder --truth few.tum").ok()
    };
    assert!(run(3).said("the truth covers only 3 of 20 poses").stdout.contains("cm over 3 of 20 poses"));
    let page = scratch.read("out/report.html");
    assert!(page.contains("from the truth over 3 of 20 poses</h1>") && page.contains("m over 3 of 20 poses</dd>"));
    run(2).said("only 2 of 20 poses, so there is no ATE");
    assert!(scratch.read("out/report.html").contains("<dd>truth for only 2 of 20 poses"));
    assert_eq!(scratch.summary()["frames_with_truth"], 2);
    assert!(!run(19).stderr.contains("warning") && !run(20).stdout.contains("poses"));
}
