//! Users' files: recordings, calibrations and trajectories.

pub(crate) mod asl;
pub(crate) mod bag;
pub(crate) mod calibration;
pub(crate) mod document;
pub(crate) mod folder;
pub(crate) mod image_file;
mod kitti;
mod names;
pub(crate) mod output;
pub(crate) mod picture;
pub(crate) mod placed;
pub(crate) mod prefetch;
pub(crate) mod recording;
pub(crate) mod text;
pub(crate) mod trajectory;

/// Property tests that try the same cases on every run, and write no files.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
