//! Calibration.

pub(crate) mod files;
pub(crate) mod live;

pub(crate) use live::*;
