//! What `report.html` shows.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::{CAMCHAIN, FRAMES, Scratch, image_path};

/// What stands between each `start` and the next `end`.
fn all_between<'a>(text: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap()).collect()
}

fn section<'a>(page: &'a str, start: &str) -> &'a str {
    all_between(page, start, "</section>")[0]
}

/// The card that a finding's number leads to.
fn card_of<'a>(page: &'a str, code: &str) -> &'a str {
    let row = page.split("<tr>").find(|row| row.contains(&format!("<td><code>{code}<"))).unwrap();
    section(page, &format!("<section id=\"{}\">", all_between(row, "href=\"#", "\"")[0]))
}

/// The mean grey level of each picture.
fn brightness(card: &str) -> Vec<usize> {
    let mean = |jpeg| {
        let pixels = image::load_from_memory(&BASE64_STANDARD.decode(jpeg).unwrap()).unwrap().into_luma8();
        pixels.iter().map(|&grey| usize::from(grey)).sum::<usize>() / pixels.len()
    };
    all_between(card, "base64,", "\"").into_iter().map(mean).collect()
}

fn cover(scratch: &Scratch, cameras: [usize; 2], frames: std::ops::Range<u64>) {
    for (camera, frame) in frames.flat_map(|frame| cameras.map(|camera| (camera, frame))) {
        let grey = image::GrayImage::from_pixel(320, 240, [frame as u8].into());
        grey.save(scratch.path(image_path(camera, frame))).unwrap();
    }
}

#[test]
fn a_finding_stands_on_the_timeline_and_leads_to_the_images_of_its_first_frame_set() {
    let scratch = Scratch::new();
    scratch.simulate("folder --pairs 2");
    cover(&scratch, [2, 3], 6..9);
    cover(&scratch, [2, 3], 18..19);
    scratch.run("folder").ok();
    let page = scratch.read("out/report.html");

    let lanes = all_between(&page, "<div class=\"lane\">", "</div>");
    assert_eq!(lanes.len(), scratch.summary()["findings"].as_array().unwrap().len());
    // From 0.6 s and from 1.8 s of 1.9 s.
    assert_eq!(all_between(lanes[0], "<i class=\"warning\" style=\"left: ", "%"), ["31.58", "94.74"]);
    assert!(lanes[0].contains("<code>too_little_texture</code> (2, 3)"), "{lanes:?}");
    let card = card_of(&page, "too_little_texture");
    assert!(card.contains("Cameras at 0.6 s") && card.contains("degraded, with"));
    assert!(matches!(brightness(card)[..], [60..200, 60..200, 6, 6]), "{:?}", brightness(card));
    assert_eq!(all_between(card, "<figure class=\"", "\""), ["", "", "warning", "warning"]);
    assert!(all_between(card, "<path class=\"inlier\"", "/>")[0].matches('M').count() > 30);
    assert_eq!(brightness(section(&page, "<section id=\"cameras\">")).len(), 4);
}

#[test]
fn a_pause_shows_the_last_images_before_it() {
    let scratch = Scratch::new();
    scratch.rigodom("simulate folder --pairs 1 --size 320x240 --rate 10 --frames 30").ok();
    for camera in 0..2 {
        let without = |text: String| text.split_inclusive('\n').filter(|row| !row.starts_with("1700000001")).collect();
        scratch.edit(&format!("folder/mav0/cam{camera}/data.csv"), without);
    }
    scratch.run("folder").ok();
    let page = scratch.read("out/report.html");
    assert!(card_of(&page, "pause").contains("Cameras at 0.9 s"));
    assert!(section(&page, "<h2>Path").contains("truth with no pose"));
}

#[test]
fn a_flood_of_findings_hides_no_error_and_does_not_grow_the_page() {
    let scratch = Scratch::simulated("");
    cover(&scratch, [0, 1], 8..FRAMES as u64);
    let slips: String = (0..3000).map(|slip| format!("    slip_{slip}: 1\n")).collect();
    scratch.write("slips.yaml", format!("/**:\n  ros__parameters:\n    max_coast_s: 0.0\n{slips}"));
    scratch.run("folder --params slips.yaml").ok();
    let page = scratch.read("out/report.html");
    assert!(page.contains("the 30 gravest of the 3002") && page.len() < 300_000, "{}", page.len());
    assert_eq!(brightness(card_of(&page, "lost")), [8, 8]);
    assert!(section(&page, "<h2>Path").contains("truth with no pose"));
}

#[test]
fn a_baseline_that_is_too_long_shows_in_the_scale_the_drift_and_the_sigmas() {
    let scratch = Scratch::simulated("");
    let figures = |arguments| {
        scratch.run(arguments).ok();
        let page = scratch.read("out/report.html");
        let percent = |start: &str| all_between(&page, start, "%")[0].parse::<f64>().unwrap();
        assert!(page.contains("<h2>Drift") && page.contains("<h2>Orientation") && !page.contains("no pose<"));
        ["Scale error</dt><dd>", "Drift</dt><dd>", "which covers "].map(percent)
    };
    assert!(matches!(figures("bag"), [-0.5..0.5, ..1.0, 90.0..=100.0]));
    scratch.write("wide.yaml", CAMCHAIN.replace("-0.12", "-0.132"));
    let wide = figures("bag --rig wide.yaml");
    assert!(matches!(wide, [9.0..11.0, 9.0..11.0, ..50.0]), "{wide:?}");
}

#[test]
fn the_calibration_is_the_refined_one_with_its_change() {
    let scratch = Scratch::simulated("");
    scratch.write("off.yaml", CAMCHAIN.replacen("159.5, 119.5", "159.5, 120.5", 1));
    scratch.run("bag --rig off.yaml").ok();
    let page = scratch.read("out/report.html");
    let written: serde_json::Value = serde_saphyr::from_str(&scratch.read("out/calibration.yaml")).unwrap();
    let cy = written["cam0"]["intrinsics"][3].as_f64().unwrap();
    assert!(page.contains(&format!("<td>{cy:.2} <small>{:+.2}</small><td rowspan=\"2\">120.0 mm", cy - 120.5)));
    // A pixel of 160 is 0.358 degrees in the middle. A rotation of 0.30 shifts the whole image by as much on average.
    let turned_deg: f64 = all_between(&page, " mm<td rowspan=\"2\">", "°")[0].parse().unwrap();
    assert!((0.29..0.37).contains(&turned_deg), "{turned_deg}");
}
