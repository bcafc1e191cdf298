//! Stamps that were written in another unit than they are read in.

use std::ops::Range;

/// Each unit with its length in seconds.
const UNITS: [(&str, f64); 4] =
    [("seconds", 1.0), ("milliseconds", 1e-3), ("microseconds", 1e-6), ("nanoseconds", 1e-9)];
/// No camera has a frame interval outside this.
const POSSIBLE_S: Range<f64> = 5e-4..10.0;
/// A factor of a thousand around the usual intervals, so that exactly one unit fits.
const LIKELY_S: Range<f64> = 5e-4..0.5;

/// The unit that the stamps seem to be in, if no camera has this interval. They were read in units of `read_as_s`.
pub(crate) fn other_unit(interval_ns: f64, read_as_s: f64) -> Option<&'static str> {
    let interval_s = Some(interval_ns / 1e9).filter(|interval_s| !POSSIBLE_S.contains(interval_s))?;
    UNITS.into_iter().find(|(_, unit_s)| LIKELY_S.contains(&(interval_s / read_as_s * unit_s))).map(|(name, _)| name)
}
