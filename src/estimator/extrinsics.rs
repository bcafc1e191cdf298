//! The pairs' cameras, and where each was on the base when it took its image.

use std::sync::Arc;

use nalgebra::{Isometry3, Vector3, Vector6};

use super::projection::{View, with_stereo_rotation};
use crate::frontend::Side;
use crate::geometry::se3::exp;
use crate::{Camera, Rig};

#[derive(Clone)]
pub struct Extrinsics {
    cameras: Arc<[[Camera; 2]]>,
    /// A camera that fired early acts like one mounted further back along the path.
    camera_from_base: Vec<[Isometry3<f64>; 2]>,
}

impl Extrinsics {
    pub fn new(rig: &Rig) -> Self {
        let cameras: Arc<[_]> =
            rig.pairs().iter().map(|pair| [pair.left, pair.right].map(|index| rig.cameras()[index].clone())).collect();
        let camera_from_base =
            cameras.iter().map(|pair| pair.each_ref().map(|camera| camera.base_from_camera.inverse())).collect();
        Self { cameras, camera_from_base }
    }

    pub fn pairs(&self) -> usize {
        self.cameras.len()
    }

    pub fn camera(&self, pair: usize, side: Side) -> &Camera {
        &self.cameras[pair][side as usize]
    }

    /// Says that each image was taken `earlier_s` before its frame set's stamp, while the base moved by `twist`.
    pub fn set_delays(&mut self, twist: &Vector6<f64>, earlier_s: impl Fn(usize, Side) -> f64) {
        for pair in 0..self.pairs() {
            for side in [Side::Left, Side::Right] {
                let base_from_camera =
                    exp(&(-earlier_s(pair, side) * twist)) * self.camera(pair, side).base_from_camera;
                self.camera_from_base[pair][side as usize] = base_from_camera.inverse();
            }
        }
    }

    pub fn left_view(&self, pair: usize, world_from_base: &Isometry3<f64>) -> View<'_> {
        View::new(&self.cameras[pair][0], &self.camera_from_base[pair][0], world_from_base)
    }

    pub fn left_views(&self, world_from_base: &Isometry3<f64>) -> Vec<View<'_>> {
        (0..self.pairs()).map(|pair| self.left_view(pair, world_from_base)).collect()
    }

    /// A pair's left and right view.
    pub fn stereo_views(
        &self,
        pair: usize,
        world_from_base: &Isometry3<f64>,
        stereo_rotation: &Vector3<f64>,
    ) -> [View<'_>; 2] {
        let right_from_base = with_stereo_rotation(&self.camera_from_base[pair][1], stereo_rotation);
        [self.left_view(pair, world_from_base), View::new(&self.cameras[pair][1], &right_from_base, world_from_base)]
    }
}
