//! A bag's messages from their bytes.

use std::borrow::Cow;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::{MAX_MESSAGE_MIB, Topic};
use crate::messages::{CompressedImage, RawImage, Transport, cdr};
use crate::text::{TooLarge, check_length, read_at_most};
use crate::warning::{Code, Warning};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];

/// A message, or as many of its first fields as `T` has. The bag may have compressed it.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    cdr::decode(&expand(bytes)?)
}

fn expand(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !bytes.starts_with(&ZSTD_MAGIC) {
        return Ok(bytes.into());
    }
    let stated_bytes = zstd::zstd_safe::get_frame_content_size(bytes).ok().flatten().unwrap_or(0);
    let expanded = check_length(stated_bytes, MAX_MESSAGE_MIB as u64)
        .and_then(|()| read_at_most(zstd::Decoder::with_buffer(bytes)?, MAX_MESSAGE_MIB as u64));
    Ok(expanded.context("a compressed message cannot be expanded")?.into())
}

/// A `CameraInfo` or TF message, or a warning for a broken one, as another may serve. One beyond the limit is an error.
pub fn decode_or_warn<T: DeserializeOwned>(topic: &Topic, data: &[u8]) -> Result<Result<T, Warning>> {
    match decode(data) {
        Err(error) if !error.is::<TooLarge>() => Ok(Err(broken_message(topic, &error))),
        decoded => decoded.map(Ok),
    }
}

pub fn broken_message(topic: &Topic, error: &anyhow::Error) -> Warning {
    Warning::new(Code::BrokenMessage, format!("a message of {} is left out: {error:#}", topic.name)).about(&topic.name)
}

/// What a message of any [`Transport`] holds.
pub enum Content {
    Image(RawImage),
    /// Of video, which can be decoded only in its order.
    Packet(CompressedImage),
}

pub fn decode_content(topic: &Topic, data: &[u8]) -> Result<Content> {
    if topic.kind == Transport::Raw.message_type() {
        return decode(data).map(Content::Image);
    }
    let message = CompressedImage::from_cdr(&topic.kind, &expand(data)?)?;
    Ok(if message.is_video() { Content::Packet(message) } else { Content::Image(message.decode()?) })
}
