//! The ids and the points of the tracks.

use std::collections::{BTreeMap, BTreeSet};

use nalgebra::{Point3, Vector3};

use super::*;
use crate::Track;
use crate::sim::Block;

impl Drive {
    /// Runs one frame.
    fn next_inliers(&mut self) -> Vec<Track> {
        self.run(1);
        self.odometry.tracks().into_iter().filter(|track| track.inlier).collect()
    }

    /// How far from a track's pixel a point projects, with the base at a pose.
    fn miss_px(&self, track: &Track, odom_from_base: &Isometry3<f64>, point_in_odom: &Point3<f64>) -> f64 {
        let camera = &self.odometry.rig().cameras()[track.camera];
        let point_in_camera = (odom_from_base * camera.base_from_camera).inverse_transform_point(point_in_odom);
        camera.lens.project(&point_in_camera.coords).map_or(f64::INFINITY, |pixel| (pixel - track.pixel).norm())
    }

    fn ids_over(&mut self, frames: usize) -> BTreeSet<u64> {
        (0..frames).flat_map(|_| self.next_inliers()).map(|track| track.id).collect()
    }
}

#[test]
fn points_lie_on_the_true_surface_and_project_through_the_published_pose() {
    const WALL_M: f64 = 1.5;
    let mut drive = Drive::new(1, 12);
    drive.path = |time_s| Isometry3::new(Vector3::y() * 0.4 * time_s, Vector3::z() * 0.05 * time_s);
    let world_from_block = Isometry3::translation(WALL_M + 0.05, 0.0, 0.0);
    drive.simulator.scene.mover = Some(Block { world_from_block, size_m: Vector3::new(0.1, 10.0, 6.0) });
    drive.run(1);
    let (mut misses_px, mut errors_m) = (Vec::new(), Vec::new());
    for frame in 1..60 {
        if frame == 30 {
            // The estimator's own frame starts again here, and odom does not.
            drive.odometry.set_rig(rig(1)).unwrap();
            drive.run(1);
        }
        let inliers = drive.next_inliers();
        assert!(inliers.len() > 100, "{} inliers in frame {frame}", inliers.len());
        for track in &inliers {
            let point = track.point_in_odom.unwrap();
            misses_px.push(drive.miss_px(track, &drive.last().motion().odom_from_base, &point));
            // The floor is 1 m below the base, and meets the wall at the bottom of the view.
            errors_m.push((point.x - WALL_M).abs().min((point.z + 1.0).abs()));
        }
    }
    let worst = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let mean_error_m = errors_m.iter().sum::<f64>() / errors_m.len() as f64;
    println!("at worst {:.3} px and {:.4} m, in the mean {mean_error_m:.4} m", worst(&misses_px), worst(&errors_m));
    assert!(worst(&misses_px) < 1.0 && worst(&errors_m) < 0.05 && mean_error_m < 0.005);
}

#[test]
fn an_id_stays_with_its_point_from_camera_to_camera_while_slots_are_reused() {
    const MAX_FEATURES: usize = 50;
    const SLOTS: usize = 2 * 4 * MAX_FEATURES;
    let mut drive = Drive::with(rig(2), &rig(2), &Settings { max_features: MAX_FEATURES, ..Settings::default() }, 13);
    drive.path = |time_s| Isometry3::rotation(Vector3::z() * 1.2 * (time_s - 0.3 * (time_s / 0.3).tanh()));
    let (mut latest, mut handovers, mut repeats) = (BTreeMap::<u64, Track>::new(), 0, 0);
    for _ in 0..180 {
        let inliers = drive.next_inliers();
        assert_eq!(inliers.iter().map(|track| track.id).collect::<BTreeSet<_>>().len(), inliers.len());
        for track in inliers {
            let Some(earlier) = latest.insert(track.id, track.clone()) else { continue };
            let miss_px = drive.miss_px(&track, &drive.last().truth, &earlier.point_in_odom.unwrap());
            assert!(miss_px < 3.0, "{miss_px} px from {earlier:?} to {track:?}");
            handovers += usize::from(earlier.camera != track.camera);
            repeats += 1;
        }
    }
    println!("{} ids, {repeats} repeats, {handovers} in another camera", latest.len());
    // A keyframe comes within 15 frames, so an id that lasted only until the next would repeat less.
    assert!(latest.len() > SLOTS && repeats > 15 * latest.len() && handovers > 20);
}

#[test]
fn no_id_comes_back_after_a_loss_a_reset_a_resume_or_a_new_rig() {
    type Break = fn(&mut Drive);
    let breaks: [(&str, Break); 4] = [
        ("loss", |drive| {
            drive.simulator.gain = 0.0;
            assert_eq!(drive.run(20)[19].estimate.state, State::Lost);
            assert_eq!(drive.odometry.tracks(), []);
            drive.simulator.gain = 1.0;
            // The rig has gone on to another part of the room.
            drive.frame += 200;
        }),
        ("reset", |drive| drive.odometry.reset()),
        ("resume", |drive| drive.odometry.resume()),
        ("new rig", |drive| drive.odometry.set_rig(with_lens_scaled(&rig(1), 1, 1.0001)).unwrap()),
    ];
    let mut drive = Drive::new(1, 14);
    let mut used = drive.ids_over(8);
    for (name, interrupt) in breaks {
        interrupt(&mut drive);
        let mut ids = drive.ids_over(8);
        assert!(ids.len() > 100 && ids.is_disjoint(&used), "{} ids after the {name}", ids.len());
        used.append(&mut ids);
    }
}
