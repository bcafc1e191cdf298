//! The tables of stamps and poses in a recording's folder, as people and spreadsheets save them.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::columns::{Column, Heading, Quantity};
use crate::text::{lines, read_text};

/// The largest table: four hours of ground truth at 200 Hz.
const MAX_TABLE_MIB: u64 = 1024;
/// The middle one of this many rows shows the table's shape, which no title or damaged row can then hide.
const ROWS_FOR_SHAPE: usize = 21;
/// In the order in which they are looked for. A space stands for any run of spaces and tabs.
const SEPARATORS: [char; 4] = [';', '|', ',', ' '];

/// Rows of numbers, and the titles, header and comments above them.
pub struct Table<'a> {
    text: &'a str,
    pub(super) separator: char,
    /// The number of lines above the first row.
    pub(super) start: usize,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub first_row: Vec<&'a str>,
    /// A later row, if there is one.
    pub typical_row: Vec<&'a str>,
}

/// Gives the table in a file to `parser`, and names the file in an error.
pub fn read_table<T>(path: &Path, parser: impl FnOnce(&Table) -> Result<T>) -> Result<T> {
    let parsed = read_text(path, MAX_TABLE_MIB).and_then(|text| parser(&Table::new(&text)?));
    parsed.with_context(|| path.display().to_string())
}

impl<'a> Table<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let rows = || lines(text).map(without_comment);
        let mut candidates: Vec<_> = rows().filter(|row| may_be_row(row)).take(ROWS_FOR_SHAPE).collect();
        ensure!(!candidates.is_empty(), "it has no row of numbers");
        let typical = candidates.swap_remove(candidates.len() / 2);
        let separator = separator_of(typical);
        let typical_row: Vec<_> = cells(typical, separator).collect();
        let split = rows().map(|row| cells(row, separator).collect::<Vec<_>>()).enumerate();
        let (start, first_row) =
            { split }.find(|(_, cells)| is_row(cells, &typical_row)).context("it has no row of numbers")?;
        Ok(Self { text, separator, start, first_row, typical_row })
    }

    /// Where the header has each of these. It is a line that names them all, or some and has a name for each cell.
    pub fn columns<const N: usize>(&self, wanted: [Quantity; N]) -> [Option<Column>; N] {
        let width = self.typical_row.len();
        let count = |columns: &[Option<Column>; N]| columns.iter().flatten().count();
        let headers = self.above().filter_map(|line| {
            let headings = Heading::all_in(line, width);
            let columns = wanted.map(|quantity| quantity.column(&headings));
            // A sentence may name them too, among other words. Between tabs it is the rows that lack a cell.
            let fits = line.contains('\t') || columns.iter().flatten().all(|column| column.index < width);
            (count(&columns) == N && fits || count(&columns) > 1 && headings.len() == width).then_some(columns)
        });
        headers.max_by_key(count).unwrap_or([None; N])
    }

    /// The titles, the header and the comments above the rows.
    pub fn above(&self) -> impl Iterator<Item = &'a str> {
        lines(self.text).take(self.start)
    }

    /// Parses each row. Comments and blank rows are skipped.
    pub fn rows<T>(&self, mut parse_row: impl FnMut(&[&str]) -> Result<T>) -> Result<Vec<T>> {
        let (mut rows, mut row) = (Vec::new(), Vec::new());
        for (line, number) in lines(self.text).zip(1..).skip(self.start) {
            row.clear();
            row.extend(cells(without_comment(line), self.separator));
            if !row.is_empty() {
                rows.push(parse_row(&row).with_context(|| format!("line {number}"))?);
            }
        }
        Ok(rows)
    }
}

/// What parts the cells of a line. One that only ends it does not count.
pub(super) fn separator_of(line: &str) -> char {
    SEPARATORS.into_iter().find(|&separator| without_padding(line).contains(separator)).unwrap_or(' ')
}

/// The cells of a line, without the empty ones at its end.
pub(super) fn cells(line: &str, separator: char) -> impl Iterator<Item = &str> {
    let line = without_padding(line);
    let parts = line.split(move |letter: char| letter == separator || separator == ' ' && letter == '\t');
    let cells = parts.map(|cell| cell.trim().trim_matches('"').trim());
    cells.filter(move |cell| !cell.is_empty() || separator != ' ' && !line.is_empty())
}

fn without_padding(line: &str) -> &str {
    line.trim_end_matches(|letter: char| letter.is_whitespace() || letter == '"' || SEPARATORS.contains(&letter))
}

fn may_be_row(line: &str) -> bool {
    let cells = || cells(line, separator_of(line));
    let (numbers, words) = numbers_and_words(cells());
    numbers > 0 && (numbers >= words || cells().next().is_some_and(is_numeric))
}

/// A title may have a number, and a damaged row a word, so the rest of the line must tell them apart.
fn is_row(cells: &[&str], typical: &[&str]) -> bool {
    let [(numbers, words), (_, usual_words)] = [cells, typical].map(|row| numbers_and_words(row.iter().copied()));
    match (cells, typical) {
        _ if numbers == 0 => false,
        // A year or a date, unless it is as long as a stamp.
        ([only], [stamp, _, ..]) => only.len() >= stamp.len().max(11) && !only.contains(' '),
        _ => words <= usual_words || cells.len() == typical.len() && (numbers >= words || is_numeric(cells[0])),
    }
}

fn numbers_and_words<'a>(cells: impl Iterator<Item = &'a str>) -> (usize, usize) {
    let count = |(numbers, words), cell| if is_numeric(cell) { (numbers + 1, words) } else { (numbers, words + 1) };
    cells.filter(|cell| !cell.is_empty()).fold((0, 0), count)
}

/// Whether a cell stands where a number does, though it may be none: `1,5`, `nan` or `#N/A`. So does `0001.png`.
fn is_numeric(cell: &str) -> bool {
    let whole = cell.split(['.', ',']).next().unwrap_or_default();
    cell.parse::<f64>().is_ok() || whole.parse::<f64>().is_ok() || is_spreadsheet_error(cell)
}

/// A row that starts with a spreadsheet's `#N/A` must not vanish as a comment.
pub(super) fn without_comment(line: &str) -> &str {
    let comment = line.match_indices('#').find(|&(at, _)| !is_spreadsheet_error(&line[at..]));
    comment.map_or(line, |(at, _)| &line[..at])
}

fn is_spreadsheet_error(text: &str) -> bool {
    ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"].iter().any(|error| text.starts_with(error))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::numbers;

    fn pairs(text: &str) -> Result<Vec<[f64; 2]>> {
        Table::new(text)?.rows(numbers)
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        for text in [
            "1,2.5\n3,1e-5\n",
            "# comment\r\n\r\n1, 2.5\r\n\r\n3, 0.00001 # last, really\r\n",
            "My run\ntime;value\n1;2.5;\n;;\n3;1E-05;\n",
            "\"time\",\"value\"\r\"1\",\"2.5\"\r\"3\",\"1e-5\"",
            "  1.0 \t 2.5\n+3   1e-5  \n",
            "1 2.5,\n3 1e-5,\n",
            "1, 2.5;\n3, 1e-5;\n",
            "1|2.5\n3|1e-5\n",
        ] {
            assert_eq!(pairs(text).unwrap(), [[1.0, 2.5], [3.0, 1e-5]], "{text:?}");
        }
    }

    #[test]
    fn a_title_may_have_numbers() {
        for title in ["2026 test run", "2026", "29.12.2026", "2026-12-29 10:15", "3 laps, 2 cameras", "1. Run of 2026"]
        {
            for rows in ["1,2.5\n3,1e-5\n", "1 2.5\n3 1e-5\n"] {
                assert_eq!(pairs(&format!("{title}\n{rows}")).unwrap(), [[1.0, 2.5], [3.0, 1e-5]], "{title}: {rows}");
            }
        }
    }

    #[test]
    fn a_cell_that_is_no_number_is_named_with_its_line() {
        let message = format!("{:#}", pairs("t;x\n1;2.5\n3;4,5\n").unwrap_err());
        assert_eq!(message, "line 3: \"4,5\" is not a number: write one as 1234.5");
        for damaged in ["n/a,2.5", "1,n/a", "1,nan", "1,2,3", "1403636584763555584"] {
            let message = format!("{:#}", pairs(&format!("t,x\n{damaged}\n3,4.5\n5,6\n")).unwrap_err());
            assert!(message.starts_with("line 2: "), "{message}");
        }
        assert!(pairs("only a title").is_err());
    }
}
