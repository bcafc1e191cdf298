//! PNG, JPEG and PGM files.

use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::{Header, RawImage};
use crate::MAX_IMAGE_SIDE;
use crate::text::{open_at_most, read_at_most};

/// The largest image, in its file or decoded: 64 megapixels of RGBA.
const MAX_IMAGE_MIB: u64 = 256;
/// The start of a file that holds its header, even behind a thumbnail and a colour profile.
const HEAD_BYTES: u64 = 1 << 20;
const BROKEN: &str = "it is not a whole PNG, JPEG or PGM image";

/// Decodes a file by its content, whatever its name ends in.
pub fn read_image(path: &Path, header: Header) -> Result<RawImage> {
    let image = open_at_most(path, MAX_IMAGE_MIB).and_then(|file| decode_image(file, header));
    image.with_context(|| path.display().to_string())
}

/// Decodes PNG, JPEG or PGM to `mono8`, `mono16`, `rgb8` or `rgb16`. Only the head of one beyond the limit is read.
pub fn decode_image(mut source: impl Read, header: Header) -> Result<RawImage> {
    let mut bytes = Vec::new();
    source.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes)?;
    let format = image::guess_format(&bytes).ok().context(BROKEN)?;
    if bytes.len() as u64 == HEAD_BYTES {
        open(&bytes, format).map_or(Ok(()), |head| check_size(&head))?;
        bytes = read_at_most(bytes.as_slice().chain(source), MAX_IMAGE_MIB)?;
    }
    let decoder = open(&bytes, format)?;
    check_size(&decoder)?;
    // The JPEG decoder paints grey over whatever is missing.
    ensure!(format != ImageFormat::Jpeg || has_jpeg_end(&bytes), BROKEN);
    let (width, height) = decoder.dimensions();
    let image = DynamicImage::from_decoder(decoder).map_err(broken)?;
    let colour = image.color();
    let little_endian = |values: Vec<u16>| values.into_iter().flat_map(u16::to_le_bytes).collect();
    let (encoding, pixel_bytes, data) = match (colour.bytes_per_pixel() > colour.channel_count(), colour.has_color()) {
        (true, true) => ("rgb16", 6, little_endian(image.into_rgb16().into_raw())),
        (true, false) => ("mono16", 2, little_endian(image.into_luma16().into_raw())),
        (false, true) => ("rgb8", 3, image.into_rgb8().into_raw()),
        (false, false) => ("mono8", 1, image.into_luma8().into_raw()),
    };
    Ok(RawImage { header, height, width, encoding: encoding.into(), is_bigendian: 0, step: width * pixel_bytes, data })
}

fn open(bytes: &[u8], format: ImageFormat) -> Result<impl ImageDecoder> {
    ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(broken)
}

/// In one line: the JPEG decoder's errors end in a line break, and repeat their source.
fn broken(error: ImageError) -> anyhow::Error {
    anyhow::anyhow!("{BROKEN}: {}", error.to_string().trim_end())
}

fn check_size(decoder: &impl ImageDecoder) -> Result<()> {
    let (width, height) = decoder.dimensions();
    ensure!(
        width.max(height) as usize <= MAX_IMAGE_SIDE && decoder.total_bytes() <= MAX_IMAGE_MIB << 20,
        "it is {width}x{height}, beyond the limit of {MAX_IMAGE_SIDE} pixels a side and {MAX_IMAGE_MIB} MiB"
    );
    Ok(())
}

/// Whether the end marker follows the start of the last scan. Cameras may pad the file after it.
fn has_jpeg_end(bytes: &[u8]) -> bool {
    bytes.windows(2).rfind(|marker| matches!(marker, [0xFF, 0xD9 | 0xDA])) == Some(&[0xFF, 0xD9])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_head_of_an_image_beyond_the_limit_is_read() {
        for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Pnm] {
            let mut file = Cursor::new(Vec::new());
            image::GrayImage::new(20_000, 8).write_to(&mut file, format).unwrap();
            let mut source = file.get_ref().chain(std::io::repeat(0)).take(64 << 20);
            let refusal = decode_image(&mut source, Header::default()).unwrap_err().to_string();
            assert!(refusal.contains("20000x8, beyond the limit"), "{format:?}: {refusal}");
            assert_eq!(source.limit(), 63 << 20, "{format:?}");
        }
    }
}
