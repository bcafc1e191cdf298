//! A point projects to where it was found, at the time of that row: `docs/maths.md#the-projection-residual`.
//! In a depth image it projects to a [depth](super::depth) instead.

use multiversion::multiversion;
use nalgebra::{Matrix2, Matrix3, Vector2};

use super::depth::DepthMeasurement;
use crate::Camera;
use crate::estimator::calibration::{
    ASPECT, CENTRE, CORRECTION_SIZE, Correction, DELAY, DEPTH_OFFSET, FIELD, FIELD_TERMS, FOCAL, MOUNT_SIZE, READOUT,
    ROTATION, SKEW, TRANSLATION, field_basis,
};
use crate::estimator::projection::{Measurement, Projection};
use crate::estimator::tile::{Row, pose_rows, rows};
use crate::estimator::view::View;
use crate::estimator::window::state::{KEYFRAME_SIZE, POSE, TWIST};
use crate::geometry::point::{AnchoredPoint, ScaledPoint};
use crate::geometry::product::times;
use crate::geometry::se3::arc;

#[derive(Clone, Copy)]
pub enum Measured {
    /// The pixel is that of the image, with the lens's field still in it.
    Pixel(Measurement),
    Depth(DepthMeasurement),
}

impl Measured {
    #[inline(always)]
    pub fn pixel(&self) -> Option<&Measurement> {
        if let Self::Pixel(measured) = self { Some(measured) } else { None }
    }
}

#[derive(Clone, Copy)]
pub struct ProjectionFactor {
    /// Its index in the window.
    pub point: usize,
    pub camera: usize,
    pub measured: Measured,
    /// By which its variance was multiplied for its shear.
    pub shear_factor: f32,
    /// Whether the other half of its weight has gone into the prior.
    pub is_halved: bool,
    /// The lens's field at its pixel, once found. It holds in an image that [`knows_fields`](Image::knows_fields).
    field_px: Option<Vector2<f64>>,
}

/// A view, and what all its factors share.
pub struct Image<'a> {
    pub view: View<'a>,
    /// They take a step of the correction's translation and rotation to the motion of the camera, in its own axes.
    by_translation: Matrix3<f64>,
    by_rotation: Matrix3<f64>,
    /// False where the twist is too rough to tell a readout time by.
    pub tells_time: bool,
    /// Whether its factors have the field of its correction, which costs more to find than their projections.
    pub knows_fields: bool,
}

/// The whitened Jacobian in triples of unknowns, each with the error beside it.
#[derive(Default)]
pub struct Linearised {
    pub by_point: [Row; 2],
    pub by_camera: [[Row; 2]; CORRECTION_SIZE / 3],
    pub by_keyframe: [[Row; 2]; KEYFRAME_SIZE / 3],
}

impl<'a> Image<'a> {
    pub fn new(view: View<'a>) -> Self {
        let by_translation = view.correction.given_from_camera().rotation.inverse().to_rotation_matrix().into_inner();
        Self {
            by_translation,
            by_rotation: arc(&view.correction.rotation()).transpose(),
            view,
            tells_time: true,
            knows_fields: false,
        }
    }
}

impl ProjectionFactor {
    pub fn new(point: usize, camera: usize, measured: Measured, shear_factor: f32) -> Self {
        Self { point, camera, measured, shear_factor, is_halved: false, field_px: None }
    }

    /// Its measurement as the lens model would have it.
    #[inline(always)]
    fn without_field(&self, &Measurement { pixel, whitening }: &Measurement, image: &Image) -> Measurement {
        let pixel = match self.field_px {
            Some(field_px) if image.knows_fields => pixel - field_px,
            _ => image.view.without_field(&pixel),
        };
        Measurement { pixel, whitening }
    }

    /// How much of its weight it still has.
    #[inline(always)]
    pub fn share(&self) -> f64 {
        if self.is_halved { 0.5 } else { 1.0 }
    }

    /// Whitened. `None` where the point cannot be projected.
    #[inline(always)]
    pub fn error(&self, image @ Image { view, .. }: &Image, point: &ScaledPoint) -> Option<Vector2<f64>> {
        match &self.measured {
            Measured::Pixel(measured) => {
                let Measurement { pixel, whitening } = self.without_field(measured, image);
                Some(times(&whitening, &(view.at_row(measured.pixel.y).project(point)?.value - pixel)))
            }
            Measured::Depth(depth) => Some(depth.error(&view.at_row(depth.row), point, 1.0 / depth.sigma)?.value),
        }
    }

    /// Writes the error and its derivatives, each times the root of the `weight` that its `χ²` is given. Those by the
    /// camera are left out unless `with_camera`. Returns that `χ²`, or `None` where the point cannot be projected.
    #[inline(always)]
    pub fn linearise(
        &self,
        image: &Image,
        point: &AnchoredPoint,
        weight: impl FnOnce(f64) -> f64,
        with_camera: bool,
        out: &mut Linearised,
    ) -> Option<f64> {
        match &self.measured {
            Measured::Pixel(measured) => {
                out.of_pixel(&measured.pixel, &self.without_field(measured, image), image, point, weight, with_camera)
            }
            Measured::Depth(measured) => out.of_depth(measured, image, point, weight, with_camera),
        }
    }
}

/// Gives each factor the field of its camera's correction.
#[multiversion(targets("x86_64+avx2"))]
pub fn find_fields(factors: &mut [ProjectionFactor], cameras: &[Camera], corrections: &[Correction]) {
    for ProjectionFactor { camera, measured, field_px, .. } in factors {
        if let Some(measured) = measured.pixel() {
            *field_px = Some(corrections[*camera].field_px(&field_basis(&cameras[*camera], &measured.pixel)));
        }
    }
}

impl Linearised {
    /// `measured` is the `pixel` without the field.
    #[inline(always)]
    fn of_pixel(
        &mut self,
        pixel: &Vector2<f64>,
        measured: &Measurement,
        image: &Image,
        point: &AnchoredPoint,
        weight: impl FnOnce(f64) -> f64,
        with_camera: bool,
    ) -> Option<f64> {
        let view = &*image.view.at_row(pixel.y);
        let projection = view.project(&point.scaled())?;
        let chi2 = times(&measured.whitening, &(projection.value - measured.pixel)).norm_squared();
        let whitening: Matrix2<f64> = weight(chi2).sqrt() * measured.whitening;
        let error = projection.against(&Measurement { whitening, ..*measured });
        self.set_point_and_keyframe(&error, image, view, point);
        if with_camera {
            let (by_time, basis) = (self.set_mount(&error, image, view, pixel.y), field_basis(view.camera, pixel));
            let from_centre = error.given_pixel - Vector2::from(view.camera.lens.centre());
            self.set_beyond_mount(&lens_columns(&whitening, &from_centre, &by_time, &basis), &error);
        }
        Some(chi2)
    }

    /// Out of line, as a stereo rig's loop has no use for it.
    #[inline(never)]
    fn of_depth(
        &mut self,
        measured: &DepthMeasurement,
        image: &Image,
        point: &AnchoredPoint,
        weight: impl FnOnce(f64) -> f64,
        with_camera: bool,
    ) -> Option<f64> {
        let view = &*image.view.at_row(measured.row);
        let chi2 = measured.error(view, &point.scaled(), 1.0 / measured.sigma)?.value.norm_squared();
        let whitening = weight(chi2).sqrt() / measured.sigma;
        let error = measured.error(view, &point.scaled(), whitening)?;
        self.set_point_and_keyframe(&error, image, view, point);
        self.by_point[0][2] += whitening / error.ray.z;
        if with_camera {
            let mut columns = [Vector2::zeros(); CORRECTION_SIZE];
            columns[READOUT] = self.set_mount(&error, image, view, measured.row);
            columns[DEPTH_OFFSET].x = whitening;
            self.set_beyond_mount(&columns, &error);
        }
        Some(chi2)
    }

    /// `view` is the image's, at the error's row.
    #[inline(always)]
    fn set_point_and_keyframe(&mut self, error: &Projection, image: &Image, view: &View, point: &AnchoredPoint) {
        self.by_point = rows(&error.by_point(view, point), &error.value);
        let by_pose = error.by_pose(view);
        let pose = pose_rows(&by_pose, &error.value);
        self.by_keyframe[POSE / 3..][..2].copy_from_slice(&[pose.by_translation, pose.by_rotation]);
        if image.view.depends_on_twist() {
            // A change of the twist moves the base a little at each instant, from the stamp to the row.
            let by_twist = view.after_stamp_s / 2.0 * (by_pose + error.by_motion_of(&view.camera_from_mount));
            let twist = pose_rows(&by_twist, &error.value);
            self.by_keyframe[TWIST / 3..][..2].copy_from_slice(&[twist.by_translation, twist.by_rotation]);
        }
    }

    /// Returns the derivative by the image's delay, or by a depth camera's readout time, which move the camera too.
    #[inline(always)]
    fn set_mount(&mut self, error: &Projection, image: &Image, view: &View, row: f64) -> Vector2<f64> {
        let (by_translation, by_rotation) = (-error.inverse_distance * error.by_ray, error.by_camera_rotation());
        self.by_camera[TRANSLATION / 3] = rows(&times(&by_translation, &image.by_translation), &error.value);
        self.by_camera[ROTATION / 3] = rows(&times(&by_rotation, &image.by_rotation), &error.value);
        let by_delay = times(&by_translation, &view.twist_in_camera.xyz())
            + times(&by_rotation, &view.twist_in_camera.fixed_rows::<3>(3).into());
        if image.tells_time { view.time_by_correction(row) * by_delay } else { Vector2::zeros() }
    }

    #[inline(always)]
    fn set_beyond_mount(&mut self, columns: &[Vector2<f64>; CORRECTION_SIZE], error: &Projection) {
        for (rows, [a, b, c]) in
            self.by_camera[MOUNT_SIZE / 3..].iter_mut().zip(columns[MOUNT_SIZE..].as_chunks::<3>().0)
        {
            *rows = [[a.x, b.x, c.x, error.value.x], [a.y, b.y, c.y, error.value.y]];
        }
    }
}

/// The Jacobian by each unknown of a correction that is not the mount's.
#[inline(always)]
fn lens_columns(
    whitening: &Matrix2<f64>,
    from_centre_px: &Vector2<f64>,
    by_time: &Vector2<f64>,
    basis: &[f64; FIELD_TERMS],
) -> [Vector2<f64>; CORRECTION_SIZE] {
    let mut columns = [Vector2::zeros(); CORRECTION_SIZE];
    let ([by_x, by_y], [x, y]) = (whitening.data.0.map(Vector2::from), (*from_centre_px).into());
    (columns[CENTRE], columns[CENTRE + 1], columns[DELAY]) = (by_x, by_y, *by_time);
    (columns[FOCAL], columns[ASPECT], columns[SKEW]) = (x * by_x + y * by_y, x * by_x - y * by_y, y * by_x + x * by_y);
    for (term, &value) in basis.iter().enumerate() {
        (columns[FIELD + 2 * term], columns[FIELD + 2 * term + 1]) = (value * by_x, value * by_y);
    }
    columns
}
