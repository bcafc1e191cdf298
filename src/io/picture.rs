//! Images that own their pixels, and the image files they come from.

use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use image::{DynamicImage, ImageDecoder, ImageReader};

use crate::{Encoding, FrameSet, Image, MAX_IMAGE_SIDE};

/// The largest decoded image: 64 megapixels of RGBA.
const MAX_DECODED_MIB: u64 = 256;

/// An image that owns its bytes.
#[derive(Clone, PartialEq)]
pub struct Picture {
    pub data: Vec<u8>,
    pub width: usize,
    pub height: usize,
    pub stride: usize,
    pub encoding: Encoding,
}

impl Picture {
    /// A picture with no padding.
    pub fn packed(data: Vec<u8>, [width, height]: [usize; 2], encoding: Encoding) -> Self {
        Self { data, width, height, stride: width * encoding.pixel_bytes(), encoding }
    }

    /// Decodes a PNG, JPEG or PGM file, whatever its name ends in.
    pub fn read(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).map_err(anyhow::Error::from);
        file.and_then(|file| Self::decode(BufReader::new(file))).with_context(|| path.display().to_string())
    }

    /// Decodes PNG, JPEG or PGM.
    pub fn decode(source: impl BufRead + Seek) -> Result<Self> {
        const BROKEN: &str = "it is not a whole PNG, JPEG or PGM image";
        let decoder = ImageReader::new(source).with_guessed_format()?.into_decoder().context(BROKEN)?;
        let size = <[u32; 2]>::from(decoder.dimensions()).map(|side| side as usize);
        ensure!(
            size[0].max(size[1]) <= MAX_IMAGE_SIDE && decoder.total_bytes() <= MAX_DECODED_MIB << 20,
            "it is {}x{}, beyond the limit of {MAX_IMAGE_SIDE} pixels a side and {MAX_DECODED_MIB} MiB",
            size[0],
            size[1]
        );
        let (data, encoding) = match DynamicImage::from_decoder(decoder).context(BROKEN)? {
            DynamicImage::ImageLuma8(grey) => (grey.into_raw(), Encoding::Mono8),
            DynamicImage::ImageRgb8(colour) => (colour.into_raw(), Encoding::Rgb8),
            DynamicImage::ImageRgba8(colour) => (colour.into_raw(), Encoding::Rgba8),
            grey @ DynamicImage::ImageLumaA8(_) => (grey.into_luma8().into_raw(), Encoding::Mono8),
            deep => {
                let bytes = deep.into_luma16().iter().flat_map(|value| value.to_le_bytes()).collect();
                (bytes, Encoding::Mono16 { big_endian: false })
            }
        };
        Ok(Self::packed(data, size, encoding))
    }

    /// The view that the tracker takes.
    pub fn view(&self) -> crate::Result<Image<'_>> {
        Image::new(&self.data, self.width, self.height, self.stride, self.encoding)
    }

    /// Refuses a picture that is not of its camera's size.
    pub fn check_size(&self, camera: &crate::Camera) -> Result<()> {
        let Self { width, height, .. } = *self;
        if (width, height) != (camera.width, camera.height) {
            bail!(
                "the image is {width}x{height}, but camera {} is calibrated for {}x{}: calibrate at this size",
                camera.name,
                camera.width,
                camera.height
            );
        }
        Ok(())
    }
}

/// What one camera took at one time: a picture, or where to find it.
#[derive(Clone, PartialEq)]
pub struct Shot<T = Picture> {
    pub camera: usize,
    pub stamp_ns: i64,
    pub content: T,
}

/// The frame set that borrows these shots.
pub fn frame_set(shots: &[Shot]) -> crate::Result<FrameSet<'_>> {
    let mut set = FrameSet::new();
    for shot in shots {
        set.insert(shot.camera, shot.stamp_ns, shot.content.view()?);
    }
    Ok(set)
}
