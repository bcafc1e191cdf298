//! Every camera's view with its tracks, as one picture: a row for each pair, the left camera first.

use ::image::{Rgb, RgbImage};

use super::colour;
use crate::image::Luma;
use crate::pipeline::stepwise::Step;
use crate::{Image, Odometry, Rig, Track};

/// Each view is shrunk by a whole factor until no side is longer, which keeps the message small.
const MAX_TILE_SIDE: usize = 640;
const MARK_RADIUS: i64 = 2;

/// The picture of the frame set that `odometry` has just tracked.
pub(crate) fn debug_image(step: &Step, odometry: &Odometry) -> RgbImage {
    let images: Vec<_> = (0..odometry.rig().cameras().len()).map(|camera| step.image(camera)).collect();
    render(odometry.rig(), &images, &odometry.tracks())
}

/// `images` are by the camera's index in the rig. A camera without one stays black.
fn render(rig: &Rig, images: &[Option<Image>], tracks: &[Track]) -> RgbImage {
    let shrink = |camera: usize| rig.cameras()[camera].width.max(rig.cameras()[camera].height).div_ceil(MAX_TILE_SIDE);
    let sizes = rig
        .cameras()
        .iter()
        .enumerate()
        .map(|(index, camera)| [camera.width, camera.height].map(|side| side / shrink(index)));
    let [tile_width, tile_height] =
        sizes.fold([0; 2], |[width, height], size| [width.max(size[0]), height.max(size[1])]);
    let mut picture = RgbImage::new(2 * tile_width as u32, (rig.pairs().len() * tile_height) as u32);
    for (row, pair) in rig.pairs().iter().enumerate() {
        for (column, camera) in [pair.left, pair.right].into_iter().enumerate() {
            let Some(image) = images[camera] else { continue };
            let (shrink, left, top) = (shrink(camera), column * tile_width, row * tile_height);
            let (width, height) = (image.width() / shrink, image.height() / shrink);
            let mut paint = |x: usize, y: usize, colour| picture.put_pixel((left + x) as u32, (top + y) as u32, colour);
            let (luma, mut line) = (Luma::new(image), vec![0; image.width()]);
            for y in 0..height {
                luma.write_row(y * shrink, &mut line);
                (0..width).for_each(|x| paint(x, y, Rgb([line[x * shrink]; 3])));
            }
            for track in tracks.iter().filter(|track| track.camera == camera) {
                let around = |at: f64, side: usize| {
                    let centre = (at / shrink as f64).round() as i64;
                    (centre - MARK_RADIUS).max(0) as usize..(centre + MARK_RADIUS + 1).clamp(0, side as i64) as usize
                };
                for y in around(track.pixel.y, height) {
                    around(track.pixel.x, width).for_each(|x| paint(x, y, Rgb(colour(track))));
                }
            }
        }
    }
    picture
}

#[cfg(test)]
mod tests {
    use nalgebra::Vector2;

    use super::*;
    use crate::sim::{LensKind, standard_rig};

    #[test]
    fn each_track_is_marked_in_the_tile_of_its_camera() {
        let rig = standard_rig(2, [1280, 720], LensKind::Pinhole).unwrap();
        let grey = vec![90; 1280 * 720];
        let image = Image::mono8(&grey, 1280, 720).ok();
        let track = |camera, x, y, inlier| Track {
            id: 0,
            camera,
            pixel: Vector2::new(x, y),
            distance_m: 2.0,
            point_in_odom: None,
            inlier,
        };
        let tracks = [track(0, 100.0, 50.0, true), track(2, 1279.0, 719.0, false)];
        let picture = render(&rig, &[image, None, image, image], &tracks);
        assert_eq!(picture.dimensions(), (1280, 720));
        let colours = [(50, 25), (60, 25), (700, 25), (639, 719), (640, 719)].map(|at| picture[at]);
        assert_eq!(colours, [[0, 255, 80], [90; 3], [0; 3], [255, 40, 40], [90; 3]].map(Rgb));
    }
}
