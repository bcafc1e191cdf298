//! Stamps as tables write them, read without losing a nanosecond.

use anyhow::{Context, Result, bail, ensure};

use super::columns::{Column, Quantity};
use super::table::Table;
use crate::messages::stamp_unit::other_unit;
use crate::text::{excerpt, number};

/// Stamps lie within this of zero, so that the difference of any two fits an `i64`. It is the year 2116.
const MAX_STAMP_NS: i64 = i64::MAX / 2;
const SECOND_NS: i64 = 1_000_000_000;

/// What a stamp counts. The value is its number of nanoseconds, as a power of ten.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    Nanoseconds = 0,
    Microseconds = 3,
    Milliseconds = 6,
    Seconds = 9,
}

impl Unit {
    /// The unit that a word of a header means.
    pub fn named(word: &str) -> Option<Self> {
        Some(match word {
            "ns" | "nsec" | "nsecs" | "nanosec" | "nanoseconds" => Self::Nanoseconds,
            "us" | "µs" | "usec" | "usecs" | "microseconds" => Self::Microseconds,
            "ms" | "msec" | "milliseconds" => Self::Milliseconds,
            "s" | "sec" | "secs" | "seconds" => Self::Seconds,
            _ => return None,
        })
    }

    /// The stamp in a cell.
    pub fn stamp_ns(self, cell: &str) -> Result<i64> {
        if self == Self::Nanoseconds {
            return stamp_from_nanoseconds(cell);
        }
        let rounded_ns = (number(cell)? * self.length_ns()).round();
        let (cell_text, name) = (excerpt(cell), self.name());
        ensure!(rounded_ns.abs() < MAX_STAMP_NS as f64, "{cell_text} is not a stamp in {name}: are these nanoseconds?");
        Ok(shift_point(cell, self as i16).map_or(rounded_ns as i64, |(stamp_ns, _)| stamp_ns))
    }

    fn length_ns(self) -> f64 {
        10u32.pow(self as u32).into()
    }

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// Where a table has its stamps: in one column, or as whole seconds beside their fraction.
pub struct StampColumns {
    whole: Column,
    pub unit: Unit,
    fraction: Option<(Column, Unit)>,
}

impl StampColumns {
    /// `usual` is the unit of a column that states none.
    pub fn new(table: &Table, whole: Column, usual: Unit) -> Self {
        let typical_ns = |column: Column, unit: Unit| unit.stamp_ns(column.cell(&table.typical_row).ok()?).ok();
        let has_whole_seconds = whole.unit.is_none_or(|unit| unit == Unit::Seconds)
            && typical_ns(whole, Unit::Seconds).is_some_and(|ns| ns % SECOND_NS == 0);
        let fraction = match table.columns([Quantity::Stamp, Quantity::Fraction]) {
            [Some(_), Some(fine)] if has_whole_seconds && fine.index.abs_diff(whole.index) == 1 => fine
                .unit
                .filter(|&unit| typical_ns(fine, unit).is_some_and(|ns| ns < SECOND_NS))
                .map(|unit| (fine, unit)),
            _ => None,
        };
        Self { whole, unit: if fraction.is_some() { Unit::Seconds } else { whole.unit.unwrap_or(usual) }, fraction }
    }

    pub fn stamp_ns(&self, row: &[&str]) -> Result<i64> {
        let fraction_ns = self.fraction.map_or(Ok(0), |(column, unit)| unit.stamp_ns(column.cell(row)?))?;
        ensure!((0..SECOND_NS).contains(&fraction_ns), "the fraction of its stamp is not a part of a second");
        Ok(self.unit.stamp_ns(self.whole.cell(row)?)? + fraction_ns)
    }
}

/// A stamp written as whole nanoseconds. A spreadsheet's `1.40364E+18` has lost its digits, and is refused.
fn stamp_from_nanoseconds(cell: &str) -> Result<i64> {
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

/// Refuses a camera's stamps if their steps show that the file is not in `unit`.
pub fn check_unit(mut stamps_ns: Vec<i64>, unit: Unit) -> Result<()> {
    stamps_ns.sort_unstable();
    let mut steps_ns: Vec<_> = stamps_ns.windows(2).map(|step| step[1].abs_diff(step[0]) as f64).collect();
    steps_ns.sort_by(f64::total_cmp);
    let interval_ns = match steps_ns.get(steps_ns.len() / 2) {
        None => return Ok(()),
        // A unit that is longer than a frame repeats its stamps.
        Some(0.0) => steps_ns.iter().sum::<f64>() / steps_ns.len() as f64,
        Some(&median_ns) => median_ns,
    };
    let Some(seen) = other_unit(interval_ns, unit.length_ns() / 1e9) else { return Ok(()) };
    let step = interval_ns / unit.length_ns();
    bail!("its stamps are {step:.2} apart, so they seem to be {seen}: write them as {}", unit.name())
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
            let said = |per_second: f64, unit: Unit| {
                let stamps_ns =
                    (0..400).map(|frame| (f64::from(frame) / rate_hz * per_second * unit.length_ns()) as i64);
                check_unit(stamps_ns.collect(), unit).map_err(|error| error.to_string())
            };
            assert_eq!([said(1e9, Unit::Nanoseconds), said(1.0, Unit::Seconds)], [Ok(()), Ok(())]);
            for (per_second, unit, name) in [
                (1e6, Unit::Nanoseconds, "microseconds"),
                (1e3, Unit::Nanoseconds, "milliseconds"),
                (1.0, Unit::Nanoseconds, "seconds"),
                (1e6, Unit::Seconds, "microseconds"),
            ] {
                assert!(said(per_second, unit).unwrap_err().contains(&format!("to be {name}")), "{rate_hz} Hz");
            }
        }
        assert!(stamp_from_nanoseconds("1403636584.76").unwrap_err().to_string().contains("not seconds"));
    }

    #[test]
    fn seconds_keep_every_nanosecond() {
        assert_eq!(Unit::Seconds.stamp_ns("1403636584.763555584").unwrap(), 1_403_636_584_763_555_584);
        assert_eq!(Unit::Seconds.stamp_ns("-0.25").unwrap(), -250_000_000);
        assert_eq!(Unit::Seconds.stamp_ns("1.037359e-01").unwrap(), 103_735_900);
        assert_eq!(Unit::Microseconds.stamp_ns("1403636584763555.584").unwrap(), 1_403_636_584_763_555_584);
        assert!(Unit::Seconds.stamp_ns("1403636584763555584").is_err());
    }
}
