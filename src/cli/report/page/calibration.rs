//! The calibration as the run has refined it, beside the given one.

use super::html::{escape, section};
use crate::rig::baseline_m;
use crate::rig::correction::Correction;
use crate::{Camera, Odometry, Rig};

pub fn calibration(odometry: &Odometry, is_refined: bool) -> String {
    let (given, refined) = (odometry.rig(), &odometry.refined_rig());
    let cell = |given: f64, refined: f64| match is_refined {
        true => format!("<td>{refined:.2} <small>{:+.2}</small>", (100.0 * (refined - given)).round() / 100.0 + 0.0),
        false => format!("<td>{given:.2}"),
    };
    let mut rows = String::new();
    for pair in 0..given.pairs().len() {
        let baseline_mm = |rig: &Rig| 1e3 * baseline_m(rig.cameras_of(pair)[0], rig.cameras_of(pair)[1]);
        let Correction { stereo_rotation_deg, mount_rotation_deg, mount_translation_m, .. } =
            Correction::between(given, refined, pair);
        let mount = format!("{mount_rotation_deg:.2}°, {:.1} mm", 1e3 * mount_translation_m);
        let mut of_pair = format!(
            "<td rowspan=\"2\">{:.1} mm<td rowspan=\"2\">{stereo_rotation_deg:.3}°<td rowspan=\"2\">{}",
            baseline_mm(refined),
            if pair == 0 { "the reference" } else { &mount }
        );
        for (given, refined) in given.cameras_of(pair).into_iter().zip(refined.cameras_of(pair)) {
            let intrinsics = |camera: &Camera| [camera.lens.focal(), camera.lens.centre()].concat();
            let cells =
                intrinsics(given).into_iter().zip(intrinsics(refined)).map(|(given, refined)| cell(given, refined));
            let Camera { name, width, height, .. } = given;
            rows += &format!("<tr><th>{}<td>{width}×{height}{}", escape(name), cells.collect::<String>());
            rows += &std::mem::take(&mut of_pair);
        }
    }
    let note = match is_refined {
        true => "as refined, with each change from the given one; calibration.yaml has it for the next run",
        false => "as given, since online_calibration is off",
    };
    let head = "<tr><th>Camera<th>Size<th>fx<th>fy<th>cx<th>cy<th>Baseline<th>Views turned by<th>Mount moved by";
    section(
        "Calibration",
        note,
        &format!("<div class=\"wide\"><table class=\"calibration\">{head}{rows}</table></div>"),
    )
}
