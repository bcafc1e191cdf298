//! Messages from their bytes: four that name the byte order, then the fields in plain CDR.

use anyhow::{Context, Result, bail};
use byteorder::{BigEndian, LittleEndian};
use serde::de::DeserializeOwned;

/// Decodes a message, or as many of its first fields as `T` has.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let decoded = match bytes.split_first_chunk() {
        Some(([0, 0, _, _], fields)) => cdr_encoding::from_bytes::<T, BigEndian>(fields),
        Some(([0, 1, _, _], fields)) => cdr_encoding::from_bytes::<T, LittleEndian>(fields),
        _ => bail!("the message is not plain CDR"),
    };
    Ok(decoded.context("the message is broken, or not of its topic's type")?.0)
}

#[cfg(any(test, feature = "cli"))]
pub fn encode(message: &impl serde::Serialize) -> Result<Vec<u8>> {
    let mut bytes = vec![0, 1, 0, 0];
    cdr_encoding::to_writer::<_, LittleEndian, _>(&mut bytes, message)?;
    Ok(bytes)
}
