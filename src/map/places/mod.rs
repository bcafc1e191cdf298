//! Knowing a place again: the index names keyframes that may show it, and a registration checks each.

mod index;
mod matching;
mod overlap;
mod place;
mod registration;
mod residual;
mod set_bits;
mod shape;

pub use index::{Index, MAX_FEATURES, MAX_NODES};
pub use place::Place;
pub use registration::{Query, Registration};
