//! What each camera saw at one moment of a run, with its tracks.

use anyhow::Result;
use image::GrayImage;
use image::codecs::jpeg::JpegEncoder;

use crate::image::Luma;
use crate::pipeline::stepwise::Step;
use crate::{Odometry, Track};

/// The longer side of a view, in pixels.
const SIDE: usize = 640;
const JPEG_QUALITY: u8 = 80;

/// One camera's image.
pub struct View {
    pub name: String,
    /// Of the camera's own image, which the tracks refer to.
    pub size: [usize; 2],
    pub tracks: Vec<Track>,
    picture: GrayImage,
}

impl View {
    pub fn jpeg(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode_image(&self.picture)?;
        Ok(bytes)
    }
}

/// The views of the 1st, 2nd, 4th, 8th... frame set, each replacing the last. They end up in the run's later half.
#[derive(Default)]
pub struct Views {
    pub cameras: Vec<View>,
    pub stamp_ns: i64,
    considered: usize,
}

impl Views {
    pub fn consider(&mut self, step: &Step, odometry: &Odometry) {
        self.considered += 1;
        if !self.considered.is_power_of_two() {
            return;
        }
        let tracks = odometry.tracks();
        self.stamp_ns = step.estimate.stamp_ns;
        self.cameras.clear();
        for (index, camera) in odometry.rig().cameras().iter().enumerate() {
            let Some(image) = step.image(index) else { continue };
            let (luma, size @ [width, height]) = (Luma::new(image), [camera.width, camera.height]);
            let mut full = GrayImage::new(width as u32, height as u32);
            full.chunks_mut(width).enumerate().for_each(|(y, row)| luma.write_row(y, row));
            let [small_width, small_height] = size.map(|side| side.div_ceil(width.max(height).div_ceil(SIDE)) as u32);
            self.cameras.push(View {
                name: camera.name.clone(),
                size,
                tracks: tracks.iter().filter(|track| track.camera == index).cloned().collect(),
                picture: if small_width as usize == width {
                    full
                } else {
                    image::imageops::thumbnail(&full, small_width, small_height)
                },
            });
        }
    }
}
