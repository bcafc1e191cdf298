//! The covariances against the errors of many runs. A NEES of 6 is ideal.

use nalgebra::Matrix6;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use super::*;
use crate::odometry::pose_covariance::unobservable_in_twist;

fn twist_nees(outcome: &Outcome, less: &Matrix6<f64>) -> f64 {
    let error = outcome.motion().twist - outcome.twist;
    error.dot(&(outcome.motion().twist_covariance - less).cholesky().unwrap().solve(&error))
}

fn pose_nees(outcome: &Outcome) -> f64 {
    let (found, truth) = (outcome.motion().odom_from_base, outcome.truth);
    let parts = [found.translation.vector - truth.translation.vector, (found.rotation / truth.rotation).scaled_axis()];
    let error = Vector6::from_iterator(parts.iter().flatten().copied());
    error.dot(&outcome.motion().pose_covariance.cholesky().unwrap().solve(&error))
}

fn mean(outcomes: &[Outcome], figure: impl Fn(&Outcome) -> f64) -> f64 {
    outcomes.iter().map(figure).sum::<f64>() / outcomes.len() as f64
}

/// Normal errors: of the stereo rotations by 0.2 degrees, the mounts from `first_mount` on by 0.5 degrees, the focal
/// lengths by 0.2% and the centres by 0.5 pixels.
fn miscalibrated(real: &Rig, first_mount: usize, seed: u64) -> Rig {
    let mut random = Pcg32::seed_from_u64(seed);
    let mut normal = |sigma: f64| sigma * ((0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0);
    let mut cameras = real.cameras().to_vec();
    for (pair, [left, right]) in cameras.as_chunks_mut().0.iter_mut().enumerate() {
        let left_from_right = left.base_from_camera.inv_mul(&right.base_from_camera);
        let mut rotation = |degrees: f64| Isometry3::rotation(Vector3::from_fn(|_, _| normal(degrees.to_radians())));
        left.base_from_camera *= rotation(if pair < first_mount { 0.0 } else { 0.5 });
        right.base_from_camera = left.base_from_camera * left_from_right * rotation(0.2);
        for camera in [left, right] {
            camera.lens =
                camera.lens.adjusted(&Vector2::repeat(1.0 + normal(0.002)), &Vector2::from_fn(|_, _| normal(0.5)));
        }
    }
    Rig::from_consecutive_pairs(cameras).unwrap()
}

#[test]
fn twist_covariances_are_consistent_and_grow_with_poor_texture() {
    let [rich, poor] = [1.0, 0.15].map(|contrast| {
        let mut outcomes = Vec::new();
        for seed in 0..full_or(20, 4) {
            let mut drive = Drive::reported(seed);
            drive.simulator.scene.contrast = contrast;
            drive.run(full_or(150, 60));
            outcomes.extend(drive.results.drain(1..));
        }
        // This rig's mount and baseline are exact, which the published covariance cannot know.
        let nees = mean(&outcomes, |outcome| twist_nees(outcome, &unobservable_in_twist(&outcome.motion().twist)));
        println!(
            "contrast {contrast}: NEES as published {:.2}",
            mean(&outcomes, |it| twist_nees(it, &Matrix6::zeros()))
        );
        let covered = |axis: usize| mean(&outcomes, |outcome| f64::from(outcome.twist_error()[axis].abs() < 3.0));
        let covered = Vector6::from_fn(|axis, _| covered(axis)).min();
        let wrong = mean(&outcomes, |outcome| f64::from(outcome.twist_error().amax() > 5.0));
        println!(
            "contrast {contrast}: NEES {nees:.2}, {:.2}% within 3 sigma, {:.2}% beyond 5",
            100.0 * covered,
            100.0 * wrong
        );
        assert!((3.0..12.0).contains(&nees) && covered >= 0.95 && wrong < 0.005);
        // Of the rotation, as the unknown vergence outweighs the texture in the first speeds.
        let of_noise = |motion: &Motion| motion.twist_covariance - unobservable_in_twist(&motion.twist);
        mean(&outcomes, |outcome| of_noise(outcome.motion()).fixed_view::<3, 3>(3, 3).trace())
    });
    assert!(poor > 2.0 * rich, "{poor:e} and {rich:e}");
}

#[test]
fn twist_and_pose_covariances_are_consistent_under_a_calibration_that_is_one_sigma_off() {
    let figures = [(1, 0), (3, 0), (3, 1)].map(|(pairs, first_mount)| {
        let (mut outcomes, mut ends) = (Vec::new(), Vec::new());
        for seed in 0..full_or(20, 4) {
            let stated = miscalibrated(&reported_rig(pairs), first_mount, seed);
            let mut drive = Drive::with(stated, &reported_rig(pairs), &Settings::default(), seed);
            drive.run(full_or(240, 75));
            ends.extend(drive.results.pop());
            outcomes.extend(drive.results.drain(1..));
        }
        let (of_twist, of_pose) = (mean(&outcomes, |it| twist_nees(it, &Matrix6::zeros())), mean(&ends, pose_nees));
        println!("{pairs} pairs, mounts from {first_mount} on: twist NEES {of_twist:.2}, final pose NEES {of_pose:.2}");
        (first_mount, of_twist, of_pose)
    });
    for (first_mount, of_twist, of_pose) in figures {
        // The covariances allow for a first mount that is off. Where it is exact, three of six axes have room to spare.
        let share = if first_mount == 0 { 1.0 } else { 0.0 };
        assert!((share * 3.0..12.0).contains(&of_twist) && (share * 2.0..12.0).contains(&of_pose));
    }
}
