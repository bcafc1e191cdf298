//! `--params`, `--set` and `rigodom sweep`.

use serde_json::json;

use crate::support::{CAMCHAIN, Scratch};

#[test]
fn a_setting_wins_over_the_nodes_file_and_a_slip_is_refused() {
    let scratch = Scratch::simulated("--pairs 2");
    let (default, few) = (scratch.track("bag"), scratch.track("bag --set max_features=60"));
    assert_ne!(default, few);
    scratch.write("node.yaml", "visual_slam:\n  ros__parameters:\n    max_features: 60\n    imu_frame: imu\n");
    assert_eq!(scratch.track("bag --params node.yaml"), few);
    assert_eq!(scratch.track("bag --params node.yaml --set max_features:=0"), default);
    scratch.run("bag --set max_feature=60").refused(&["did you mean max_features"]);
    scratch.run("bag --set max_features=6").refused(&["max_features is 6", "40"]);
    scratch.run("bag --set num_cameras=6").refused(&["num_cameras is 6", "has 4"]);
    scratch.run("bag --set num_cameras=2").ok().said("left out");
    assert!(scratch.read("out/frames.csv").contains(",tracking,2,"));
}

#[test]
fn a_sweep_ranks_every_combination_and_its_best_file_gives_that_run_again() {
    let scratch = Scratch::simulated("--lens radtan");
    scratch
        .rigodom("sweep bag --out tuned --backend cpu --set max_features=50,300 --set stereo_pairs=[0,1],[1,0]")
        .ok();
    let mut table = csv::Reader::from_path(scratch.path("tuned/sweep.csv")).unwrap();
    assert!(table.headers().unwrap().iter().take(3).eq(["max_features", "stereo_pairs", "ate_rmse_m"]));
    let errors_m: Vec<f64> = table.records().map(|row| row.unwrap()[2].parse().unwrap()).collect();
    assert!(errors_m.len() == 4 && errors_m.is_sorted() && errors_m[0] < errors_m[3], "{errors_m:?}");

    let best = scratch.read("tuned/best.yaml");
    assert!(best.contains("rectified_images: false") && !best.contains("backend"), "{best}");
    scratch.run("bag --params tuned/best.yaml").ok();
    assert!((scratch.summary()["ate_rmse_m"].as_f64().unwrap() - errors_m[0]).abs() < 1e-6);
}

#[test]
fn without_truth_a_sweep_passes_over_a_budget_that_is_too_small_and_its_cells_stay_text() {
    let scratch = Scratch::simulated("--lens radtan");
    std::fs::remove_dir_all(scratch.path("folder/mav0/state_groundtruth_estimate0")).unwrap();
    scratch
        .rigodom("sweep folder --out tuned --backend cpu --set odom_frame==cmd() --set max_features=40,100,300")
        .ok();
    let mut table = csv::Reader::from_path(scratch.path("tuned/sweep.csv")).unwrap();
    let rows: Vec<_> = table.records().map(Result::unwrap).collect();
    assert!(rows.len() == 3 && rows.iter().all(|row| &row[0] == "'=cmd()" && row[2].is_empty()), "{rows:?}");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (&row[1], &row[8] == "0"))),
        [("300", true), ("100", true), ("40", false)]
    );
}

#[test]
fn the_best_file_suits_a_robot_unless_the_user_has_said_otherwise() {
    let scratch = Scratch::simulated("");
    let best = |arguments: &str| {
        scratch.rigodom(&format!("sweep bag --out tuned --backend cpu --set max_features=100 {arguments}")).ok();
        let file: serde_json::Value = serde_saphyr::from_str(&scratch.read("tuned/best.yaml")).unwrap();
        let value = |name| file["/**"]["ros__parameters"][name].clone();
        json!(["publish_map_to_odom_tf", "image_jitter_threshold_ms", "rig_file"].map(value))
    };
    scratch.write("rig.yaml", CAMCHAIN);
    let rig = scratch.path("rig.yaml").canonicalize().unwrap();
    assert_eq!(best("--set rig_file=rig.yaml"), json!([false, 150.0, rig]));
    assert_eq!(
        best("--set publish_map_to_odom_tf=true --set image_jitter_threshold_ms=120"),
        json!([null, 120.0, null])
    );
    scratch.write("node.yaml", "/**:\n  ros__parameters:\n    rig_file: rig.yaml\n");
    assert_eq!(best("--params node.yaml"), json!([null, null, rig]));
}

#[test]
fn a_sweep_refuses_a_bad_value_before_it_starts() {
    let scratch = Scratch::simulated("");
    scratch.rigodom("sweep bag --out tuned --set max_features=100,7").refused(&["max_features is 7"]);
    let many = vec!["100"; 40].join(",");
    scratch
        .rigodom(&format!("sweep bag --out tuned --set max_features={many} --set img_mask_top={many}"))
        .refused(&["1000 combinations"]);
    assert!(!scratch.path("tuned").exists());
}

#[test]
fn a_sweep_opens_the_recording_as_each_combination_says() {
    let scratch = Scratch::simulated("");
    let sweep = |arguments: &str| scratch.rigodom(&format!("sweep bag --out tuned --backend cpu {arguments}"));
    scratch.write("good.yaml", CAMCHAIN);
    scratch.write("wide.yaml", CAMCHAIN.replace("-0.12", "-0.15"));
    sweep("--set rig_file=good.yaml,gone.yaml").refused(&["gone.yaml"]);
    sweep("--set rig_file=good.yaml,wide.yaml --rig good.yaml").refused(&["--rig", "rig_file"]);
    assert!(!scratch.path("tuned").exists());
    sweep("--set rig_file=wide.yaml,good.yaml").ok();
    let mut table = csv::Reader::from_path(scratch.path("tuned/sweep.csv")).unwrap();
    let errors_m: Vec<f64> = table.records().map(|row| row.unwrap()[1].parse().unwrap()).collect();
    assert!(errors_m[0] < 0.01 && errors_m[1] > 0.05, "{errors_m:?}");
    assert!(scratch.read("tuned/best.yaml").contains("good.yaml"));
}
