//! Text files, and the numbers in them.

pub mod document;
pub mod names;
mod xml;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The text of a file of at most `limit_mib`.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read_at_most(open_at_most(path, limit_mib)?, limit_mib)?).0.into_owned())
}

/// Opens a file, unless its length is known to be beyond `limit_mib`.
pub fn open_at_most(path: &Path, limit_mib: u64) -> Result<File> {
    let file = File::open(path)?;
    check_length(file.metadata()?.len(), limit_mib)?;
    Ok(file)
}

/// Refuses a length beyond `limit_mib`.
pub fn check_length(bytes: u64, limit_mib: u64) -> Result<()> {
    ensure!(bytes <= limit_mib << 20, TooLarge(limit_mib));
    Ok(())
}

/// All the bytes of a source whose length may not be known, such as a pipe or a decompressor.
pub fn read_at_most(source: impl Read, limit_mib: u64) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), limit_mib << 20);
    let mut source = source.take(limit);
    source.read_to_end(&mut bytes)?;
    ensure!(source.into_inner().read(&mut [0])? == 0, TooLarge(limit_mib));
    Ok(bytes)
}

/// Input beyond a limit, in MiB.
#[derive(Debug, thiserror::Error)]
#[error("it is larger than the limit of {0} MiB")]
pub struct TooLarge(u64);

/// The lines of a text, whichever of the three endings they have.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// A finite number.
pub fn number(cell: &str) -> Result<f64> {
    let value = cell.parse().ok().filter(|value: &f64| value.is_finite());
    value.with_context(|| format!("{:?} is not a number: write one as 1234.5", excerpt(cell)))
}

/// Exactly `N` finite numbers.
pub fn numbers<const N: usize>(cells: &[&str]) -> Result<[f64; N]> {
    ensure!(cells.len() == N, "it has {} numbers where {N} belong", cells.len());
    let mut values = [0.0; N];
    for (value, cell) in values.iter_mut().zip(cells) {
        *value = number(cell)?;
    }
    Ok(values)
}

/// As much of a user's text as a message can quote.
pub fn excerpt(text: &str) -> String {
    text.chars().take(60).collect()
}

/// Numbers as a YAML list. `Display` never writes an exponent, which YAML 1.1 readers would take for text.
#[cfg(feature = "cli")]
pub fn yaml_list(values: &[f64]) -> String {
    format!("[{}]", values.iter().map(f64::to_string).collect::<Vec<_>>().join(", "))
}
