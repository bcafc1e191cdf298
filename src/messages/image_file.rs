//! PNG, JPEG and PGM files.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use super::{Header, RawImage};
use crate::MAX_IMAGE_SIDE;
use crate::text::read_at_most;

/// The largest image, in its file or decoded: 64 megapixels of RGBA.
const MAX_IMAGE_MIB: u64 = 256;
const BROKEN: &str = "it is not a whole PNG, JPEG or PGM image";

/// Decodes a file by its content, whatever its name ends in.
pub fn read_image(path: &Path, header: Header) -> Result<RawImage> {
    let file = File::open(path).map_err(anyhow::Error::from);
    file.and_then(|file| decode_image(file, header)).with_context(|| path.display().to_string())
}

/// Decodes PNG, JPEG or PGM to `mono8`, `mono16` or `rgb8`.
pub fn decode_image(source: impl Read, header: Header) -> Result<RawImage> {
    let bytes = read_at_most(source, MAX_IMAGE_MIB)?;
    let format = image::guess_format(&bytes).ok().context(BROKEN)?;
    // The JPEG decoder paints grey over whatever is missing.
    ensure!(format != ImageFormat::Jpeg || has_jpeg_end(&bytes), BROKEN);
    let decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().context(BROKEN)?;
    let (width, height) = decoder.dimensions();
    ensure!(
        width.max(height) as usize <= MAX_IMAGE_SIDE && decoder.total_bytes() <= MAX_IMAGE_MIB << 20,
        "it is {width}x{height}, beyond the limit of {MAX_IMAGE_SIDE} pixels a side and {MAX_IMAGE_MIB} MiB"
    );
    let image = DynamicImage::from_decoder(decoder).context(BROKEN)?;
    let colour = image.color();
    let (encoding, pixel_bytes, data) = match (colour.bytes_per_pixel() > colour.channel_count(), colour.has_color()) {
        (true, _) => ("mono16", 2, image.into_luma16().iter().flat_map(|grey| grey.to_le_bytes()).collect()),
        (false, true) => ("rgb8", 3, image.into_rgb8().into_raw()),
        (false, false) => ("mono8", 1, image.into_luma8().into_raw()),
    };
    Ok(RawImage { header, height, width, encoding: encoding.into(), is_bigendian: 0, step: width * pixel_bytes, data })
}

/// Whether the end marker follows the start of the last scan. Cameras may pad the file after it.
fn has_jpeg_end(bytes: &[u8]) -> bool {
    bytes.windows(2).rfind(|marker| matches!(marker, [0xFF, 0xD9 | 0xDA])) == Some(&[0xFF, 0xD9])
}
