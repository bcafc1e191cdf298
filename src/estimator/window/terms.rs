//! The factors on the keyframes' states alone, each with the places of its unknowns.

use std::ops::Range;

use super::factors::{KeyframeTerm, motion};
use super::graph::Window;
use super::inertial::InertialLink;
use super::state::{IMU_SIZE, INERTIAL, INERTIAL_SIZE, KEYFRAME_SIZE, POSE, triples_of};

pub trait TermSink {
    /// `triples` are those of the term's unknowns, in rising runs.
    fn add<const R: usize, const U: usize>(&mut self, term: &KeyframeTerm<R, U>, triples: &[Range<usize>]);
}

/// The sum of the terms' costs.
impl TermSink for f64 {
    fn add<const R: usize, const U: usize>(&mut self, term: &KeyframeTerm<R, U>, _: &[Range<usize>]) {
        *self += term.error.norm_squared();
    }
}

/// Gives the sink the terms on a keyframe, and those between it and the next.
pub fn add_terms(window: &Window, keyframe: usize, sink: &mut impl TermSink) {
    let (own, states) = (&window.keyframes[keyframe], &window.states.keyframes[keyframe..]);
    let of = |later: usize, part: usize, size| triples_of(window.states.keyframe_at(keyframe + later) + part, size);
    sink.add(&own.twist.linearise(&states[0]), &[of(0, POSE, KEYFRAME_SIZE)]);
    if let Some(InertialLink::Start(start)) = &own.inertial {
        sink.add(&start.linearise(&states[0]), &[of(0, INERTIAL, INERTIAL_SIZE)]);
    }

    let Some(next) = window.keyframes.get(keyframe + 1) else { return };
    let both = [&states[0], &states[1]];
    if !(next.is_tied && next.pairs.overlaps(own.pairs)) {
        let term = motion::linearise(both, (next.time_ns - own.time_ns) as f64 * 1e-9);
        sink.add(&term, &[of(0, POSE, KEYFRAME_SIZE), of(1, POSE, KEYFRAME_SIZE)]);
    }
    if let (Some(InertialLink::Factor(factor, _)), Some(shared)) = (&next.inertial, &window.states.imu) {
        let triples = [
            triples_of(window.states.imu_at(), IMU_SIZE),
            of(0, POSE, 6),
            of(0, INERTIAL, INERTIAL_SIZE),
            of(1, POSE, 6),
            of(1, INERTIAL, INERTIAL_SIZE),
        ];
        sink.add(&factor.linearise(shared, both), &triples);
    }
}
