//! Views that hold what is not the world, or too little of it.

use super::*;
use crate::sim::Block;

#[test]
fn a_part_of_the_robot_in_view_is_learnt_and_the_world_is_tracked() {
    type Path = fn(f64) -> Isometry3<f64>;
    let under_way: Path = |time_s| standard_path(2.0).inv_mul(&standard_path(2.0 + time_s));
    // Its top edge, 0.6 m from the cameras, is at this height.
    for (top_m, path) in [(-0.3, standard_path as Path), (0.0, standard_path), (0.1, under_way)] {
        let mut drive = Drive::new(1, 1);
        drive.path = path;
        for _ in 0..120 {
            let world_from_block = path(drive.time_s()) * Isometry3::translation(0.81, 0.0, top_m - 0.4);
            drive.simulator.scene.mover = Some(Block { world_from_block, size_m: Vector3::new(0.02, 2.0, 0.8) });
            drive.run(1);
        }
        assert_all(&drive.results[60..], State::Tracking);
        drive.assert_within_m(0.06);
    }
}

/// A slide along a wall 1.5 m away, whose grey level is a function of the place on it.
fn slide_along(wall: fn(f64, f64) -> f64) -> Drive {
    let mut drive = Drive::new(1, 2);
    slide_on(&mut drive, wall);
    drive
}

/// For a second and a half.
fn slide_on(drive: &mut Drive, wall: fn(f64, f64) -> f64) -> &[Outcome] {
    drive.path = |time_s| Isometry3::translation(0.0, 0.5 * time_s + 0.05 * (4.0 * time_s).sin(), 0.0);
    drive.run_with(45, |drive, shots| {
        for (Shot { content: picture, .. }, camera) in shots.iter_mut().zip(drive.odometry.rig().cameras()) {
            let world_from_camera = (drive.path)(drive.time_s()) * camera.base_from_camera;
            for (at, grey) in picture.data.iter_mut().enumerate() {
                let pixel = Vector2::new(at % camera.width, at / camera.width).cast();
                let ray = world_from_camera * camera.lens.unproject(&pixel).unwrap();
                let on_wall = world_from_camera.translation.vector + ray * 1.5 / ray.x;
                // The last bits of the room's image serve as noise.
                *grey = wall(on_wall.y, on_wall.z) as u8 + *grey % 3;
            }
        }
    })
}

fn tiles(y: f64, z: f64) -> f64 {
    128.0 + 60.0 * (y * 53.0).sin() * (z * 53.0).sin()
}

#[test]
fn distances_on_tiles_are_called_guesses_and_the_twist_allows_for_that() {
    let drive = slide_along(tiles);
    assert_named(&drive.results[1..], 0, Condition::Ambiguous);
    assert!(drive.results.iter().all(|outcome| outcome.twist_error().amax() < 5.0));
}

#[test]
fn a_pair_stays_ambiguous_for_a_second_after_its_guesses_are_gone() {
    /// Waves in all directions, which repeat nowhere.
    fn mural(y: f64, z: f64) -> f64 {
        let wave = |n: f64| ((15.0 + 2.0 * n) * (y * (2.4 * n).cos() + z * (2.4 * n).sin()) + n * n).sin();
        128.0 + 8.0 * (0..24).map(|n| wave(n.into())).sum::<f64>()
    }
    let mut drive = slide_along(tiles);
    // The first frame finds none of the guessed landmarks, and replaces them all.
    let on_mural = slide_on(&mut drive, mural);
    assert_named(&on_mural[2..29], 0, Condition::Ambiguous);
    assert!(on_mural[32..].iter().all(|outcome| outcome.estimate.pairs[0].condition != Condition::Ambiguous));
}

#[test]
fn lines_along_the_motion_do_not_outvote_a_few_corners() {
    let drive = slide_along(|y, z| {
        let line = |distance_m: f64| 70.0 * (-(distance_m / 0.012).powi(2)).exp();
        let along = (0..9).map(|n| line(z - 0.03 * (y * 0.1) + 1.0 - 0.1 * f64::from(n * n) / 3.2)).sum::<f64>();
        let across = [-0.9, -0.2, 0.7, 1.2].map(|at: f64| line(y - at - 0.3 * z * at.signum())).iter().sum::<f64>();
        200.0 - along.max(across)
    });
    drive.assert_within_m(0.05);
    assert!(drive.results.iter().all(|outcome| outcome.twist_error().amax() < 5.0));
}

#[test]
fn the_pose_covariance_covers_the_distance_driven_in_a_gap() {
    let mut drive = Drive::new(1, 3);
    drive.path = |time_s| standard_path(3.0 * time_s);
    drive.run(40);
    drive.frame += 90;
    let end = &drive.run(5)[4];
    let sigma_m = end.motion().pose_covariance.fixed_view::<3, 3>(0, 0).trace().sqrt();
    assert!(
        end.error_m() > 4.0 && end.error_m() < sigma_m && sigma_m < 30.0,
        "{} m off, sigma {sigma_m} m",
        end.error_m()
    );
}
