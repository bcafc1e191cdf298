//! The tables of stamps and poses in a recording's folder, as people and spreadsheets save them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::messages::stamp_unit::other_unit;
use crate::text::{excerpt, lines, number, read_text};

/// The largest table: four hours of ground truth at 200 Hz.
pub const MAX_TABLE_MIB: u64 = 1024;

/// Reads a table file with [`parse_table`].
pub fn read_table<T>(path: &Path, parse_row: impl FnMut(&[&str]) -> Result<T>) -> Result<Vec<T>> {
    let rows = read_text(path, MAX_TABLE_MIB).and_then(|text| parse_table(&text, parse_row));
    rows.with_context(|| path.display().to_string())
}

/// Parses each row of a table whose rows start with a number. Titles, headers, comments and blank rows are skipped.
pub fn parse_table<T>(text: &str, mut parse_row: impl FnMut(&[&str]) -> Result<T>) -> Result<Vec<T>> {
    // A first row whose first cell is damaged must not pass for a header.
    let is_row = |line: &str| {
        let line = without_comment(line);
        let first = line.split([',', ';', '\t', ' ', '"']).find(|cell| !cell.is_empty());
        let second = line.split([',', ';']).nth(1).and_then(|cell| cell.trim().split('.').next());
        first.into_iter().chain(second).any(|cell| number(cell).is_ok() || is_spreadsheet_error(cell))
    };
    let mut lines = lines(text).zip(1..).skip_while(|(line, _)| !is_row(line));
    let Some(first) = lines.next() else { bail!("it has no row that starts with a number") };
    let separators: &[char] = match without_comment(first.0) {
        row if row.contains(';') => &[';'],
        row if row.contains(',') => &[','],
        _ => &[' ', '\t'],
    };
    let (mut rows, mut cells) = (Vec::new(), Vec::new());
    for (line, number) in std::iter::once(first).chain(lines) {
        cells.clear();
        let row = without_comment(line);
        cells.extend(row.split(separators).map(|cell| cell.trim().trim_matches('"')));
        if separators.contains(&' ') {
            cells.retain(|cell| !cell.is_empty());
        }
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if !cells.is_empty() {
            rows.push(parse_row(&cells).with_context(|| format!("line {number}"))?);
        }
    }
    Ok(rows)
}

/// A row that starts with a spreadsheet's `#N/A` must not vanish as a comment.
fn without_comment(line: &str) -> &str {
    let comment = line.match_indices('#').find(|&(at, _)| !is_spreadsheet_error(&line[at..]));
    comment.map_or(line, |(at, _)| &line[..at])
}

fn is_spreadsheet_error(text: &str) -> bool {
    ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"].iter().any(|error| text.starts_with(error))
}

/// Stamps lie within this of zero, so that the difference of any two fits an `i64`. It is the year 2116.
const MAX_STAMP_NS: i64 = i64::MAX / 2;

/// A stamp written as whole nanoseconds. A spreadsheet's `1.40364E+18` has lost its digits, and is refused.
pub fn stamp_from_nanoseconds(cell: &str) -> Result<i64> {
    let is_whole = |&(_, rest): &(i64, &str)| rest.bytes().all(|digit| digit == b'0');
    let has_digits = !cell.contains(['e', 'E']) || cell.bytes().filter(u8::is_ascii_digit).count() >= 18;
    let stamp_ns = shift_point(cell, 0).filter(is_whole).map(|(stamp_ns, _)| stamp_ns);
    let stamp_ns = stamp_ns.filter(|stamp_ns| has_digits && (-MAX_STAMP_NS..MAX_STAMP_NS).contains(stamp_ns));
    let unit = if number(cell).is_ok() && shift_point(cell, 0).is_some_and(|it| !is_whole(&it)) {
        ", not seconds"
    } else {
        ""
    };
    stamp_ns
        .with_context(|| format!("{:?} is not a stamp: write whole nanoseconds{unit}, with all digits", excerpt(cell)))
}

/// Refuses a camera's stamps if their steps show that the file is not in `unit`, which is `unit_s` long.
pub fn check_unit(path: &Path, mut stamps_ns: Vec<i64>, unit: &str, unit_s: f64) -> Result<()> {
    stamps_ns.sort_unstable();
    let mut steps_ns: Vec<_> = stamps_ns.windows(2).map(|step| step[1].abs_diff(step[0]) as f64).collect();
    steps_ns.sort_by(f64::total_cmp);
    let interval_ns = match steps_ns.get(steps_ns.len() / 2) {
        None => return Ok(()),
        // A unit that is longer than a frame repeats its stamps.
        Some(0.0) => steps_ns.iter().sum::<f64>() / steps_ns.len() as f64,
        Some(&median_ns) => median_ns,
    };
    let Some(seen) = other_unit(interval_ns, unit_s) else { return Ok(()) };
    let step = interval_ns / 1e9 / unit_s;
    bail!("{}: its stamps are {step:.2} apart, so they seem to be {seen}: write them as {unit}", path.display())
}

/// A stamp written as seconds.
pub fn stamp_from_seconds(cell: &str) -> Result<i64> {
    let seconds = number(cell)?;
    ensure!(
        seconds.abs() < MAX_STAMP_NS as f64 / 1e9,
        "{} is not a stamp in seconds: are these nanoseconds?",
        excerpt(cell)
    );
    Ok(shift_point(cell, 9).map_or((seconds * 1e9).round() as i64, |(stamp_ns, _)| stamp_ns))
}

/// The whole part of a number times `10^places`, and its further digits. An `f64` would round a stamp.
fn shift_point(cell: &str, places: i16) -> Option<(i64, &str)> {
    let (mantissa, exponent) = cell.split_once(['e', 'E']).unwrap_or((cell, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let places = usize::try_from(places + i16::from(exponent.parse::<i8>().ok()?)).ok()?;
    Some((format!("{whole}{fraction:0<places$.places$}").parse().ok()?, fraction.get(places..).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::numbers;

    fn pairs(text: &str) -> Result<Vec<[f64; 2]>> {
        parse_table(text, numbers)
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        for text in [
            "1,2.5\n3,1e-5\n",
            "# comment\r\n\r\n1, 2.5\r\n\r\n3, 0.00001 # last, really\r\n",
            "My run\ntime;value\n1;2.5;\n;;\n3;1E-05;\n",
            "\"time\",\"value\"\r\"1\",\"2.5\"\r\"3\",\"1e-5\"",
            "  1.0 \t 2.5\n+3   1e-5  \n",
        ] {
            assert_eq!(pairs(text).unwrap(), [[1.0, 2.5], [3.0, 1e-5]], "{text:?}");
        }
    }

    #[test]
    fn a_cell_that_is_no_number_is_named_with_its_line() {
        let message = format!("{:#}", pairs("t;x\n1;2.5\n3;4,5\n").unwrap_err());
        assert_eq!(message, "line 3: \"4,5\" is not a number: write one as 1234.5");
        assert!(pairs("t,x\nn/a,2.5\n3,4.5\n").is_err());
        assert!(pairs("1,nan").is_err());
        assert!(pairs("only a title").is_err());
    }

    #[test]
    fn nanoseconds_may_be_written_as_a_float_that_has_its_digits() {
        for cell in ["1403636584763555584", "1403636584763555584.0", "1.403636584763555584e+18"] {
            assert_eq!(stamp_from_nanoseconds(cell).unwrap(), 1_403_636_584_763_555_584);
        }
        assert!(["1.40364E+18", "1403636584.76", ""].iter().all(|cell| stamp_from_nanoseconds(cell).is_err()));
    }

    #[test]
    fn stamps_in_another_unit_are_refused_with_its_name_at_any_rate() {
        for rate_hz in [3.0, 10.0, 30.0, 200.0] {
            let said = |per_second: f64, unit_s: f64| {
                let stamps_ns = (0..400).map(|frame| (f64::from(frame) / rate_hz * per_second * (1e9 * unit_s)) as i64);
                check_unit(Path::new(""), stamps_ns.collect(), "", unit_s).map_err(|error| error.to_string())
            };
            assert_eq!([said(1e9, 1e-9), said(1.0, 1.0)], [Ok(()), Ok(())]);
            for (per_second, unit_s, name) in [
                (1e6, 1e-9, "microseconds"),
                (1e3, 1e-9, "milliseconds"),
                (1.0, 1e-9, "seconds"),
                (1e6, 1.0, "microseconds"),
            ] {
                assert!(said(per_second, unit_s).unwrap_err().contains(&format!("to be {name}")), "{rate_hz} Hz");
            }
        }
        assert!(stamp_from_nanoseconds("1403636584.76").unwrap_err().to_string().contains("not seconds"));
    }

    #[test]
    fn seconds_keep_every_nanosecond() {
        assert_eq!(stamp_from_seconds("1403636584.763555584").unwrap(), 1_403_636_584_763_555_584);
        assert_eq!(stamp_from_seconds("-0.25").unwrap(), -250_000_000);
        assert_eq!(stamp_from_seconds("1.037359e-01").unwrap(), 103_735_900);
        assert!(stamp_from_seconds("1403636584763555584").is_err());
    }
}
