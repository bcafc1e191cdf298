//! A table that is read a block at a time, as it may be too long to hold.

use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Result, ensure};

use super::table::{Table, cells, without_comment};
use crate::text::lines;

/// It holds the header and hundreds of rows.
const BLOCK_BYTES: u64 = 1 << 17;

/// Hands `visit` each row's cells and line number, with what `layout` has made of the table's start.
pub fn visit_rows<Layout>(
    path: &Path,
    layout: impl FnOnce(&Table) -> Result<Layout>,
    mut visit: impl FnMut(&Layout, &[&str], usize) -> ControlFlow<()>,
) -> Result<()> {
    let mut blocks =
        Blocks { file: File::open(path)?, decoder: Some(encoding_rs::UTF_8.new_decoder()), rest: String::new() };
    let mut block = blocks.next()?;
    let table = Table::new(block.as_deref().unwrap_or_default())?;
    let (layout, separator, start, mut number) = (layout(&table)?, table.separator, table.start, 0);
    while let Some(text) = block {
        for line in lines(&text) {
            number += 1;
            let row: Vec<_> = cells(without_comment(line), separator).collect();
            if number > start && !row.is_empty() && visit(&layout, &row, number).is_break() {
                return Ok(());
            }
        }
        block = blocks.next()?;
    }
    Ok(())
}

/// A file's text, in whole lines.
struct Blocks {
    file: File,
    /// `None` after the end.
    decoder: Option<encoding_rs::Decoder>,
    /// The start of a line.
    rest: String,
}

impl Blocks {
    fn next(&mut self) -> Result<Option<String>> {
        let Some(decoder) = &mut self.decoder else { return Ok(None) };
        let (mut bytes, mut text) = (Vec::new(), std::mem::take(&mut self.rest));
        let is_last = ((&mut self.file).take(BLOCK_BYTES).read_to_end(&mut bytes)? as u64) < BLOCK_BYTES;
        text.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        _ = decoder.decode_to_string(&bytes, &mut text, is_last);
        if is_last {
            self.decoder = None;
            return Ok(Some(text));
        }
        let end = text.rfind('\n').or_else(|| text.rfind('\r')).map_or(0, |at| at + 1);
        ensure!(end > 0, "it has a line of over {} KiB, so it is no table", BLOCK_BYTES >> 10);
        self.rest = text.split_off(end);
        Ok(Some(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_across_blocks_keep_their_cells_and_their_line_numbers_in_either_encoding() {
        let text: String = (2..30_000).map(|number| format!("{number};0.5\r\n")).collect();
        let text = format!("\u{feff}line;value\r\n{text}");
        for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
            let (file, mut rows) = (tempfile::NamedTempFile::new().unwrap(), 0);
            std::fs::write(&file, bytes).unwrap();
            let count = |_: &(), cells: &[&str], number: usize| {
                assert_eq!(cells, [&number.to_string(), "0.5"]);
                rows += 1;
                ControlFlow::Continue(())
            };
            visit_rows(file.path(), |_| Ok(()), count).unwrap();
            assert_eq!(rows, 29_998);
        }
    }
}
