//! How far stereo matches lie from the epipolar curves of a calibration. It shares no matching with the tracker.
//!
//! Around each point both images are resampled on one grid of directions, whose rows lie in epipolar planes. A match
//! is then a shift along a row, whatever the lenses, and any shift across the rows is the calibration's error.

use nalgebra::{DMatrix, Vector2, Vector3};

use crate::image::Luma;
use crate::{Camera, Image};

/// Points are tried on a grid of this many a side.
const GRID: usize = 10;
/// Half the side of a patch, in pixels.
const RADIUS: usize = 6;
/// The search along the row, and to each side of it, in pixels.
const MAX_DISPARITY: usize = 96;
const MAX_ERROR: usize = 8;
/// A match must correlate this well, and this much worse two rows away: an edge along a column fixes no row.
const MIN_CORRELATION: f32 = 0.9;
const MIN_PEAK: f32 = 0.08;
/// The least standard deviation of a patch, in grey levels.
const MIN_CONTRAST: f32 = 6.0;

/// A camera and what it saw, with `grey[(x, y)]` a pixel.
struct Eye<'a> {
    camera: &'a Camera,
    grey: DMatrix<u8>,
}

/// The error of each match that was found between two images, in pixels.
pub fn errors_px(cameras: [&Camera; 2], images: [Image; 2]) -> Vec<f64> {
    let [left, right] = [0, 1].map(|eye| Eye::new(cameras[eye], images[eye]));
    let place = |step: usize, length: usize| (step as f64 + 1.0) / (GRID + 1) as f64 * length as f64;
    let pixels = (0..GRID * GRID)
        .map(|cell| Vector2::new(place(cell % GRID, left.camera.width), place(cell / GRID, left.camera.height)));
    pixels.filter_map(|pixel| error_px(&left, &right, &pixel)).collect()
}

fn error_px(left: &Eye, right: &Eye, pixel: &Vector2<f64>) -> Option<f64> {
    let [left_mount, right_mount] = [left, right].map(|eye| eye.camera.base_from_camera);
    let ray = left_mount.rotation * left.camera.lens.unproject(pixel)?;
    let across = ray.cross(&(right_mount.translation.vector - left_mount.translation.vector)).try_normalize(1e-6)?;
    // Seen from the right camera, a nearer point lies further this way.
    let along = ray.cross(&across);
    let step = (left_mount.rotation * left.camera.lens.unproject(&(pixel + Vector2::y()))? - ray).norm();
    let direction =
        |column: f64, row: f64| ray * (column * step).cos() + along * (column * step).sin() + across * (row * step);

    let side = 2 * RADIUS + 1;
    let patch = left.resample([side, side], RADIUS, direction);
    let patch = patch.add_scalar(-patch.mean());
    let patch = (patch.norm() > MIN_CONTRAST * side as f32).then(|| patch.normalize())?;
    let strip = right.resample([side + MAX_DISPARITY + MAX_ERROR, side + 2 * MAX_ERROR], RADIUS + MAX_ERROR, direction);
    let correlation = DMatrix::from_fn(strip.nrows() - side + 1, 2 * MAX_ERROR + 1, |column, row| {
        let window = strip.view((column, row), (side, side));
        let spread = window.norm_squared() - window.sum().powi(2) / (side * side) as f32;
        // A window that leaves the image is not a number, and `max` turns that into zero.
        (window.dot(&patch) / spread.max(1.0).sqrt()).max(0.0)
    });
    let (column, row) = correlation.iamax_full();
    let best_in = |row: usize| Some(correlation.get((column.checked_sub(2)?..column + 3, row))?.max());
    let peak = correlation[(column, row)];
    if peak < MIN_CORRELATION || peak - best_in(row.checked_sub(2)?)?.max(best_in(row + 2)?) < MIN_PEAK {
        return None;
    }
    let (above, below) = (best_in(row - 1)?, best_in(row + 1)?);
    let fraction = 0.5 * (below - above) / (2.0 * peak - above - below).max(f32::EPSILON);
    Some((row as f64 - MAX_ERROR as f64 + f64::from(fraction)).abs())
}

impl<'a> Eye<'a> {
    fn new(camera: &'a Camera, image: Image) -> Self {
        let (luma, mut grey) = (Luma::new(image), DMatrix::zeros(image.width(), image.height()));
        grey.as_mut_slice().chunks_mut(image.width()).enumerate().for_each(|(y, row)| luma.write_row(y, row));
        Self { camera, grey }
    }

    /// The image along a grid of directions in the base's axes. The grid's zero is `origin` from its corner.
    fn resample(
        &self,
        [columns, rows]: [usize; 2],
        origin: usize,
        direction: impl Fn(f64, f64) -> Vector3<f64>,
    ) -> DMatrix<f32> {
        DMatrix::from_fn(columns, rows, |column, row| {
            let ray = direction(column as f64 - origin as f64, row as f64 - origin as f64);
            let pixel = self.camera.lens.project(&self.camera.base_from_camera.inverse_transform_vector(&ray));
            pixel.filter(|pixel| self.camera.sees(pixel, 1.0)).map_or(f32::NAN, |pixel| {
                let corners = self.grey.fixed_view::<2, 2>(pixel.x as usize, pixel.y as usize).map(f64::from);
                let weights = |at: f64| Vector2::new(1.0 - at.fract(), at.fract());
                weights(pixel.x).dot(&(corners * weights(pixel.y))) as f32
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::Isometry3;

    use super::*;
    use crate::report::score::Percentiles;
    use crate::sim::{LensKind, Simulator, standard_rig};

    #[test]
    fn a_camera_that_has_turned_shows_as_that_many_pixels() {
        for lens in [LensKind::Radtan, LensKind::Equidistant] {
            let rig = standard_rig(1, [480, 320], lens).unwrap();
            let shots = Simulator::new(&rig, 1).shots(0, &Isometry3::identity());
            for turn_px in [0.0, 2.5] {
                let mut right = rig.cameras()[1].clone();
                right.base_from_camera *= Isometry3::rotation(Vector3::x() * turn_px / right.lens.focal()[1]);
                let errors =
                    errors_px([&rig.cameras()[0], &right], [0, 1].map(|eye| shots[eye].content.view().unwrap()));
                assert!(errors.len() > 30, "{}", errors.len());
                let median = Percentiles::of(errors).p50;
                assert!((median - turn_px).abs() < 0.1 + 0.2 * turn_px, "{lens:?}: {median} for {turn_px}");
            }
        }
    }
}
