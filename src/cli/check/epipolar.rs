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
/// The search along the row and across it, to both sides, in pixels.
const MAX_DISPARITY: usize = 80;
const MAX_ERROR: usize = 8;
/// A match must correlate this well, and this much worse two rows away: an edge along a column fixes no row.
const MIN_CORRELATION: f32 = 0.9;
const MIN_PEAK: f32 = 0.08;
/// The least standard deviation of a patch, in grey levels.
const MIN_CONTRAST: f32 = 6.0;

/// Where the right camera saw a point of the left image, against where it would see it at infinity.
pub struct Offset {
    /// Along the epipolar curve. It is negative only if left and right are swapped.
    pub disparity_px: f64,
    /// Across it, to either side.
    pub error_px: f64,
}

/// A camera and what it saw, with `grey[(x, y)]` a pixel.
struct CalibratedImage<'a> {
    camera: &'a Camera,
    grey: DMatrix<u8>,
}

/// The matches that were found between two images.
pub fn offsets(cameras: [&Camera; 2], images: [Image; 2]) -> Vec<Offset> {
    let [left, right] = [0, 1].map(|side| CalibratedImage::new(cameras[side], images[side]));
    let place = |step: usize, length: usize| (step as f64 + 1.0) / (GRID + 1) as f64 * length as f64;
    let pixels = (0..GRID * GRID)
        .map(|cell| Vector2::new(place(cell % GRID, left.camera.width), place(cell / GRID, left.camera.height)));
    pixels.filter_map(|pixel| offset(&left, &right, &pixel)).collect()
}

fn offset(left: &CalibratedImage, right: &CalibratedImage, pixel: &Vector2<f64>) -> Option<Offset> {
    let [left_mount, right_mount] = [left, right].map(|image| image.camera.base_from_camera);
    let ray = left_mount.rotation * left.camera.lens.unproject(pixel)?;
    let across = ray.cross(&(right_mount.translation.vector - left_mount.translation.vector)).try_normalize(1e-6)?;
    // Seen from the right camera, a nearer point lies further this way.
    let along = ray.cross(&across);
    let step = (left_mount.rotation * left.camera.lens.unproject(&(pixel + Vector2::y()))? - ray).norm();
    let direction =
        |column: f64, row: f64| ray * (column * step).cos() + along * (column * step).sin() + across * (row * step);

    let side = 2 * RADIUS + 1;
    let patch = left.resample([RADIUS; 2], direction);
    let patch = patch.add_scalar(-patch.mean());
    let patch = (patch.norm() > MIN_CONTRAST * side as f32).then(|| patch.normalize())?;
    let strip = right.resample([RADIUS + MAX_DISPARITY, RADIUS + MAX_ERROR], direction);
    let correlation = DMatrix::from_fn(2 * MAX_DISPARITY + 1, 2 * MAX_ERROR + 1, |column, row| {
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
    let error_px = (row as f64 - MAX_ERROR as f64 + f64::from(fraction)).abs();
    Some(Offset { disparity_px: column as f64 - MAX_DISPARITY as f64, error_px })
}

impl<'a> CalibratedImage<'a> {
    fn new(camera: &'a Camera, image: Image) -> Self {
        let (luma, mut grey) = (Luma::new(image), DMatrix::zeros(image.width(), image.height()));
        grey.as_mut_slice().chunks_mut(image.width()).enumerate().for_each(|(y, row)| luma.write_row(y, row));
        Self { camera, grey }
    }

    /// The image along a grid of directions in the base's axes, which reaches this far to each side of its zero.
    fn resample(&self, [along, across]: [usize; 2], direction: impl Fn(f64, f64) -> Vector3<f64>) -> DMatrix<f32> {
        DMatrix::from_fn(2 * along + 1, 2 * across + 1, |column, row| {
            let ray = direction(column as f64 - along as f64, row as f64 - across as f64);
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
    use crate::cli::report::score::Percentiles;
    use crate::sim::{LensKind, Simulator, standard_rig};

    #[test]
    fn a_camera_that_has_turned_shows_as_that_many_pixels() {
        for lens in [LensKind::Radtan, LensKind::Equidistant] {
            let rig = standard_rig(1, [480, 320], lens).unwrap();
            let shots = Simulator::new(&rig, 1).shots(0, &Isometry3::identity());
            for turn_px in [0.0, 2.5] {
                let mut right = rig.cameras()[1].clone();
                right.base_from_camera *= Isometry3::rotation(Vector3::x() * turn_px / right.lens.focal()[1]);
                let found =
                    offsets([&rig.cameras()[0], &right], [0, 1].map(|side| shots[side].content.view().unwrap()));
                assert!(found.len() > 30, "{}", found.len());
                let median = Percentiles::of(found.iter().map(|offset| offset.error_px)).p50;
                assert!((median - turn_px).abs() < 0.1 + 0.2 * turn_px, "{lens:?}: {median} for {turn_px}");
            }
        }
    }
}
