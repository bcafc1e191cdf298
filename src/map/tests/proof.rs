//! Places that look like others.

use super::*;

/// An aisle whose first 20 m stand there once more, 60 m on.
fn twin_aisles() -> Vec<Corner> {
    let twin = corners_along(aisle, 0.0..20.0, 1);
    [moved(&twin, 60.0), twin, corners_along(aisle, 20.0..60.0, 2), corners_along(aisle, 80.0..120.0, 3)].concat()
}

fn mapped(world: Vec<Corner>, from_m: f64, steps: usize) -> Robot {
    let mut robot = Robot::new(world, &MapSettings::default());
    robot.odom_from_base = aisle(from_m);
    robot.drive(aisle, from_m, steps);
    robot
}

#[test]
fn one_object_of_the_map_in_another_building_proves_nothing() {
    let home = corners_along(aisle, 0.0..20.0, 1);
    for radius_m in [0.5, 0.8, 1.1, 1.4] {
        // It is as rich as a poster.
        let is_in_object = |corner: &Corner| (corner.point - Point3::new(10.0, 2.0, 0.5)).norm() < radius_m;
        let rich = (10..16).flat_map(|seed| corners_along(aisle, 0.0..20.0, seed));
        let object = Vec::from_iter(rich.filter(is_in_object));
        let mut mapping = mapped([home.clone(), object.clone()].concat(), 0.0, 30);
        let mut robot = mapping.restarted([corners_along(aisle, 0.0..20.0, 2), object].concat());
        for step in 0..100 {
            robot.visit(aisle(2.0 + 0.1 * f64::from(step)));
            assert_eq!(robot.error_m(), None, "an object of {radius_m} m");
        }
    }
}

#[test]
fn the_same_carpet_in_another_building_proves_nothing() {
    let things = |seed| Vec::from_iter(corners_along(aisle, 0.0..20.0, seed).into_iter().step_by(2));
    for laid in 1..4 {
        let carpet = (0..laid).flat_map(|seed| corners_along(aisle, 0.0..20.0, 10 + seed)).step_by(2).enumerate();
        let carpet = Vec::from_iter(carpet.map(|(at, corner)| Corner {
            point: Point3::new(corner.point.x, (at as f64).sin() * 2.5, -1.2),
            ..corner
        }));
        let mut mapping = mapped([things(1), carpet.clone()].concat(), 0.0, 30);
        for seed in [1, 2] {
            let mut robot = mapping.restarted([things(seed), carpet.clone()].concat());
            robot.drive(aisle, 3.2, 16);
            assert_eq!(robot.error_m().is_some(), seed == 1, "{laid}");
        }
    }
}

#[test]
fn a_place_is_known_with_half_of_its_things_moved_or_most_of_its_looks_changed() {
    let (home, other) = (corners_along(aisle, 0.0..20.0, 1), corners_along(aisle, 0.0..20.0, 2));
    let relit = Vec::from_iter(home.iter().zip(&other).map(|(home, other)| Corner { look: other.look, ..*home }));
    for (changed, kept_share) in [(&other, 0.8), (&other, 0.5), (&relit, 0.5), (&relit, 0.25)] {
        let kept = (kept_share * home.len() as f64) as usize;
        let mut robot = mapped(home.clone(), 0.0, 30).restarted([&home[..kept], &changed[kept..]].concat());
        robot.drive(aisle, 3.2, 6);
        assert!(robot.error_m().is_some_and(|error_m| error_m < 0.05), "{kept_share}");
    }
}

#[test]
fn the_same_racks_with_other_things_between_them_are_another_place() {
    let home = corners_along(aisle, 0.0..20.0, 1);
    for racks_share in [0.15, 0.2, 0.25, 0.3] {
        let racks = (racks_share * home.len() as f64) as usize;
        let nearer = corners_along(aisle, 0.0..20.0, 2).into_iter().skip(racks);
        let nearer = nearer.map(|corner| Corner {
            point: corner.point.coords.component_mul(&Vector3::new(1.0, 0.6, 0.6)).into(),
            ..corner
        });
        let mut robot = mapped(home.clone(), 0.0, 30).restarted(home[..racks].iter().copied().chain(nearer).collect());
        for step in 0..20 {
            // A scrap of path gets no easier proof here.
            robot.world_from_last.take_if(|_| step % 7 == 3);
            robot.visit(aisle(3.2 + STEP_M * f64::from(step)));
            assert_eq!(robot.error_m(), None, "{racks_share}");
        }
    }
}

#[test]
fn a_twin_that_the_odometry_rules_out_closes_no_loop() {
    let mut robot = mapped(twin_aisles(), 0.0, 200);
    assert_eq!(robot.slam.status().loops, 0);
    assert!(robot.path_error_m() < 0.1);
}

#[test]
fn a_drift_by_the_length_of_one_rack_closes_no_loop_among_racks_that_are_all_alike() {
    // The map has at least three of them, so the twin that the odometry points to has a rival near it.
    let cases = [1.5, 2.0, 3.0, 4.0].into_iter().flat_map(|rack_m| [0.0, -4.0, -6.0].map(|first_m| (rack_m, first_m)));
    for (rack_m, first_m) in cases {
        let rack = corners_along(ring, first_m..first_m + rack_m, 1);
        let racks = (0..(18.0 / rack_m) as usize).flat_map(|at| {
            rack.iter().map(move |corner| Corner { point: ring(rack_m * at as f64) * corner.point, ..*corner })
        });
        let rest = corners_along(ring, first_m + 18.0..first_m + TAU * RADIUS_M, 2);
        let mut robot = Robot::new(racks.chain(rest).collect(), &MapSettings::default());
        robot.drive(ring, 0.0, 45);
        robot.world_from_last = Some(ring(22.0 - rack_m));
        robot.drive(ring, 22.5, 36);
        assert_eq!(robot.slam.status().loops, 0, "racks of {rack_m} m from {first_m} m on");
    }
}

#[test]
fn between_twins_the_base_is_not_placed_until_they_differ_or_a_hint_decides() {
    let mut mapping = mapped(twin_aisles(), 0.0, 200);
    let mut robot = mapping.restarted(twin_aisles());
    for step in 0..40 {
        robot.visit(aisle(62.2 + STEP_M * f64::from(step)));
        assert!(robot.error_m().is_none_or(|error_m| step > 20 && error_m < 0.1), "{step}: {:?}", robot.error_m());
    }
    assert!(robot.error_m().is_some());

    for start_m in [2.2, 62.2] {
        let mut robot = mapping.restarted(twin_aisles());
        robot.slam.hint(aisle(start_m + 0.7));
        robot.drive(aisle, start_m, 4);
        assert!(robot.error_m().unwrap() < 0.1);
    }
}

#[test]
fn a_wrong_hint_does_not_outweigh_a_better_match_or_outlast_a_loss() {
    let (home, other) = (corners_along(aisle, 0.0..20.0, 1), corners_along(aisle, 0.0..20.0, 7));
    let alike = home
        .iter()
        .zip(other)
        .enumerate()
        .map(|(at, (home, other))| Corner { look: [home.look, other.look][usize::from(at % 10 > 2)], ..*home });
    let world = [moved(&Vec::from_iter(alike), 60.0), home, corners_along(aisle, 20.0..60.0, 2)].concat();
    let mut mapping = mapped(world.clone(), 0.0, 150);
    for hinted_m in [30.0, 62.2] {
        let mut robot = mapping.restarted(world.clone());
        robot.slam.hint(aisle(hinted_m));
        robot.drive(aisle, 2.2, 6);
        assert!(robot.error_m().unwrap() < 0.1);
    }

    let mut robot = mapped(twin_aisles(), 0.0, 200).restarted(twin_aisles());
    robot.slam.hint(aisle(2.2));
    robot.visit(aisle(2.2));
    robot.world_from_last = None;
    robot.drive(aisle, 62.2, 6);
    assert_eq!(robot.error_m(), None);
}

#[test]
fn a_closure_is_taken_back_once_more_keyframes_contradict_it() {
    // The map has only the first twin, and what lies behind the second.
    let mut mapping = mapped(twin_aisles(), 0.0, 120);
    mapping.world.retain(|corner| !(60.0..80.0).contains(&corner.point.x));
    mapping.drive(aisle, 60.0, 110);
    for (start_m, waits) in [(71.2, 0), (71.2, 200), (60.2, 0)] {
        let mut robot = mapping.restarted(twin_aisles());
        (0..waits).for_each(|_| robot.visit(aisle(start_m)));
        robot.drive(aisle, start_m, 5);
        assert!(robot.error_m().unwrap() > 59.0, "nothing tells the twins apart yet");
        robot.drive(aisle, start_m + 2.5, ((90.0 - start_m) / STEP_M) as usize);
        assert!(robot.error_m().unwrap() < 0.1);
        assert_eq!((robot.slam.status().taken_back, robot.slam.status().loops), (1, 1));
    }
}

#[test]
fn a_closure_that_has_stood_long_is_kept_through_a_twin_that_is_not_in_the_map() {
    let mut robot = mapped(twin_aisles(), 0.0, 100).restarted(twin_aisles());
    robot.drive(aisle, 20.2, 130);
    assert!(robot.error_m().unwrap() < 0.2 && robot.slam.status().taken_back == 0);
}

#[test]
fn a_step_that_was_only_predicted_ends_a_localisation_and_is_the_first_to_give_way_in_a_new_map() {
    let mut mapping = Robot::new(round_hall(1), &MapSettings::default());
    mapping.drive(ring, 0.0, 50);
    let mut localised = mapping.restarted(round_hall(1));
    localised.drive(ring, 20.0, 10);
    for (robot, is_loaded) in [(&mut localised, true), (&mut mapping, false)] {
        // It is carried back while its odometry takes it to go on.
        robot.world_from_last = Some(ring(4.5));
        let keyframe = Keyframe { is_step_guessed: true, ..robot.keyframe(ring(5.0)) };
        robot.add(keyframe);
        assert_eq!(robot.error_m().is_none(), is_loaded);
        robot.drive(ring, 5.5, 4);
        assert!(robot.error_m().unwrap() < 0.05 && robot.path_error_m() < 0.1);
        assert_eq!((robot.slam.status().taken_back, robot.slam.status().pieces), (0, 1));
    }
}

#[test]
fn a_single_keyframe_between_two_losses_is_placed_by_two_places_of_a_new_map() {
    let mut robot = Robot { cameras: vec![0.0, TAU / 2.0], ..mapped(corners_along(aisle, -8.0..30.0, 1), 0.0, 0) };
    robot.drive(aisle, 0.0, 40);
    for metres in [8.2, 100.0] {
        robot.world_from_last = None;
        robot.visit(aisle(metres));
    }
    assert_eq!((robot.slam.status().pieces, robot.slam.snapshot().path.len()), (2, 41));
    assert!(robot.path_error_m() < 0.05);
}

#[test]
fn a_match_that_the_optimised_graph_is_far_from_is_taken_back() {
    use crate::map::graph::{Closure, Edge};

    let mut robot = Robot::new(round_hall(1), &MapSettings::default());
    robot.drive(ring, 0.0, 2 * LAP);
    let wrong = robot.slam.graph.between(10, 12) * aisle(1.0);
    let pose = RelativePose { a_from_b: wrong, covariance: Matrix6::identity() * 1e-3 };
    robot.slam.graph.link(10, 12, Edge { pose, closure: Some(Closure::Place(u64::MAX)) });
    assert!(robot.path_error_m() < 0.03);
    assert!(robot.slam.graph.edges().all(|(_, edge)| edge.closure != Some(Closure::Place(u64::MAX))));
}
