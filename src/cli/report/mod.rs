//! What a run amounts to: its scores and its files.

pub(crate) mod frames;
pub(crate) mod page;
mod plots;
pub(crate) mod score;
pub(crate) mod summary;
pub(crate) mod views;
