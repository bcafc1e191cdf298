//! Users' files: recordings, calibrations and trajectories.

pub(crate) mod asl;
pub(crate) mod bag;
pub(crate) mod calibration;
mod document;
mod kitti;
mod names;
pub(crate) mod output;
pub(crate) mod picture;
pub(crate) mod prefetch;
pub(crate) mod recording;
mod text;
pub(crate) mod trajectory;
