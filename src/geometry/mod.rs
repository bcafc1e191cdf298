//! Rigid motions and points. `docs/maths.md` has the conventions.

pub mod se3;
