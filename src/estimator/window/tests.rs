//! The window against exact observations.

use nalgebra::{Isometry3, Matrix2, Vector3, Vector6};

use super::marginalisation::marginalise_oldest;
use super::solver::{NormalEquations, adjust};
use super::*;
use crate::geometry::se3::{exp, log, retract};
use crate::sim::{LensKind, standard_rig};

/// Points that each keyframe adds, and the number of keyframes after which they are retired.
const NEW: usize = 40;
const LIFE: usize = 3;

fn true_point(extrinsics: &Extrinsics, world_from_base: &Isometry3<f64>, slot: Slot, phase: f64) -> NewPoint {
    let reference_pair = slot % 2;
    let world_from_camera = extrinsics.left_view(reference_pair, world_from_base).camera_from_world.inverse();
    let ray = Vector3::new(0.5 * phase.sin(), 0.4 * (1.7 * phase).cos(), 1.0).normalize();
    let point = AnchoredPoint::along(&world_from_camera, &ray).at_inverse_distance(0.25 + 0.15 * (2.3 * phase).sin());
    NewPoint { slot, reference_pair, point }
}

fn observe(extrinsics: &Extrinsics, world_from_base: &Isometry3<f64>, points: &[NewPoint]) -> Vec<KeyframeObservation> {
    let in_both_images = |&NewPoint { slot, reference_pair: pair, point }: &NewPoint| {
        let views = extrinsics.stereo_views(pair, world_from_base, &Vector3::zeros());
        [Side::Left, Side::Right].map(|side| {
            let pixel = views[side as usize].project(&point.scaled()).unwrap().value;
            let measured = Measurement::new(pixel, &(0.01 * Matrix2::identity())).unwrap();
            KeyframeObservation { slot, pair, side, measured }
        })
    };
    points.iter().flat_map(in_both_images).collect()
}

#[test]
fn a_sliding_window_finds_exact_poses_and_reuses_the_places_of_retired_points() {
    let extrinsics = Extrinsics::new(&standard_rig(2, [640, 480], LensKind::Radtan).unwrap());
    let mut window = Window::new(4, (0..2).map(|pair| StereoCorrection::new(&extrinsics, pair)).collect(), LIFE * NEW);
    let (mut equations, mut points) = (NormalEquations::default(), Vec::<NewPoint>::new());
    for number in 0..20 {
        let truth = exp(&(number as f64 * Vector6::new(0.1, 0.01, 0.0, 0.0, 0.01, 0.02)));
        let slots = (0..NEW).map(|index| number % LIFE * NEW + index);
        let mut created: Vec<_> =
            slots.clone().map(|slot| true_point(&extrinsics, &truth, slot, (slot + number) as f64)).collect();
        points.retain(|point| point.slot / NEW != number % LIFE);
        points.extend(&created);
        created.iter_mut().for_each(|new| new.point.parameters.z *= 1.02);
        window.add(Keyframe {
            extrinsics: extrinsics.clone(),
            world_from_base: retract(&truth, &Vector6::repeat(if number == 0 { 0.0 } else { 1e-3 })),
            is_first: number == 0,
            noise_floor_px: 0.1,
            retired: slots.filter(|_| number >= LIFE).collect(),
            created,
            observations: observe(&extrinsics, &truth, &points),
        });
        (0..3).for_each(|_| adjust(&mut window, &mut equations));
        let error = log(&truth.inv_mul(&window.keyframes.back().unwrap().world_from_base)).amax();
        assert!(error < 1e-7, "keyframe {number} is off by {error}");
        assert_eq!(window.result().points.len(), points.len());
        assert!(window.points.len() <= (LIFE + 3) * NEW, "{} places at keyframe {number}", window.points.len());
        marginalise_oldest(&mut window);
    }
}
