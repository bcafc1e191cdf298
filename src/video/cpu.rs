//! Decoders on the CPU, in Rust alone.

use super::headers::{Codec, damaged};
use super::stream::AccessUnit;
use super::{Loss, unless_it_panics};
use crate::Encoding;
use crate::image::OwnedImage;

/// An access unit delimiter. Without it the H.265 decoder ends a picture only when the next begins.
const END_OF_PICTURE: [u8; 6] = [0, 0, 1, 0x46, 0x01, 0x50];

pub enum CpuDecoder {
    H264(Box<rusty_h264_decoder::Decoder>),
    H265(Box<rust_h265::Decoder>),
}

impl CpuDecoder {
    pub fn new(codec: Codec) -> Self {
        match codec {
            Codec::H264 => Self::H264(Box::default()),
            Codec::H265 => Self::H265(Box::default()),
        }
    }

    /// After an error it is of no more use.
    pub fn decode(&mut self, unit: &AccessUnit) -> Result<OwnedImage, Loss> {
        let decoded = unless_it_panics(|| match self {
            Self::H264(decoder) => Ok(decoder.decode(&unit.bytes).map_err(damaged)?.map(|frame| frame.y)),
            Self::H265(decoder) => decode_h265(decoder, &unit.bytes),
        });
        let size @ [width, height] = unit.format.size;
        let luma = decoded?.filter(|luma| luma.len() == width * height).ok_or(Loss::Damaged)?;
        Ok(OwnedImage::packed(luma, size, Encoding::Mono8))
    }
}

fn decode_h265(decoder: &mut rust_h265::Decoder, bytes: &[u8]) -> Result<Option<Vec<u8>>, Loss> {
    let mut frame = None;
    for nal in [bytes, &END_OF_PICTURE].into_iter().flat_map(rust_h265::parse_annex_b) {
        frame = decoder.decode_nal(&nal).map_err(damaged)?.or(frame);
    }
    Ok(frame.and_then(|frame| if let rust_h265::PixelData::U8(luma) = frame.y { Some(luma) } else { None }))
}
