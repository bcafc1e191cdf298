//! What remains of a keyframe that leaves the window: `docs/maths.md#marginalisation`.
//!
//! Its points leave with it, with their observations in all keyframes, so that the prior holds no point. A landmark
//! that is still tracked goes on as a new point. Its newest observations then count half for the old point and half for
//! the new one, which ties the keyframes before to those after, and counts nothing twice.
//!
//! The points whose tracks have ended leave too. They say nothing new, and would be much of each adjustment's work.

use nalgebra::Vector3;

use super::equations::NormalEquations;
use super::factors::projection::ProjectionFactor;
use super::graph::{Scope, Window};
use super::state::States;
use crate::estimator::calibration::{ROTATION, ROTATION_WALK_RAD};
use crate::frontend::work::MAX_PAIRS;

/// Pairs that take turns each have keyframes of their own. This bounds the cost of them all.
const MAX_KEYFRAMES: usize = 20;

/// How far a point's observations go.
#[derive(Clone, Copy, PartialEq)]
enum Track {
    /// This keyframe, which is the newest of the pair that sees it.
    Reaches(usize),
    /// They lack one keyframe, as those of a landmark do that passes from one camera to another.
    Pauses,
    Ended,
}

/// What becomes of a point.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Stays,
    Leaves,
    /// It leaves, and a new point takes over at this keyframe.
    HandsOver(usize),
}

/// Makes room for the next keyframe, if the window is full. A provisional keyframe makes its own.
pub fn make_room(window: &mut Window, equations: &mut NormalEquations) {
    while is_full(window) && window.keyframes.iter().all(|keyframe| !keyframe.is_provisional) {
        marginalise_oldest(window, equations);
    }
}

fn is_full(window: &Window) -> bool {
    let of_pair = |pair: usize| window.keyframes.iter().filter(|keyframe| keyframe.pairs.contains(pair)).count();
    window.keyframes.len() >= MAX_KEYFRAMES || (0..window.cameras.len() / 2).any(|pair| of_pair(pair) >= window.length)
}

fn marginalise_oldest(window: &mut Window, equations: &mut NormalEquations) {
    let fates = fates(window);
    let share = |keyframe: usize, factor: &ProjectionFactor| match fates[factor.point] {
        Fate::Stays => 0.0,
        Fate::HandsOver(last) if keyframe == last => 0.5,
        Fate::Leaves | Fate::HandsOver(_) => factor.share(),
    };
    equations.linearise(window, Scope::All, 1, &share);
    let drift = window.prior.drift_at(&window.states);
    let (held, prior) = (window.held_triples(), &mut window.prior);
    std::mem::swap(&mut prior.system, equations.system());
    (prior.at, prior.drift) = (window.states.clone(), drift);
    held.for_each(|triple| prior.condition(triple));
    prior.drop_oldest();

    let interval_s = (window.keyframes[1].time_ns - window.keyframes[0].time_ns) as f64 * 1e-9;
    for camera in 0..window.cameras.len() {
        let variance = ROTATION_WALK_RAD.powi(2) * interval_s;
        prior.add_noise((States::camera_at(camera) + ROTATION) / 3, &Vector3::repeat(variance));
    }

    window.retain_projections(|keyframe, factor| {
        let is_handed_over = fates[factor.point] == Fate::HandsOver(keyframe);
        factor.is_halved |= is_handed_over;
        is_handed_over || fates[factor.point] == Fate::Stays
    });
    window.remove_keyframes(0..1);
    window.has_marginalised = true;
}

fn fates(window: &Window) -> Vec<Fate> {
    let tracks = tracks(window);
    // Until the calibration is settled, a point that has ended still helps to move it.
    let of_ended = if window.is_settled() { Fate::Leaves } else { Fate::Stays };
    let mut fates =
        Vec::from_iter(tracks.iter().map(|&track| if track == Track::Ended { of_ended } else { Fate::Stays }));
    for &ProjectionFactor { point, .. } in &window.keyframes[0].projections {
        fates[point] = if let Track::Reaches(last) = tracks[point] { Fate::HandsOver(last) } else { Fate::Leaves };
    }
    fates
}

/// For each point.
fn tracks(window: &Window) -> Vec<Track> {
    let (mut tracks, mut later_keyframes) = (vec![Track::Ended; window.points.len()], [0; MAX_PAIRS]);
    for (index, keyframe) in window.keyframes.iter().enumerate().skip(1).rev() {
        if keyframe.pairs.iter().any(|pair| later_keyframes[pair] <= 1) {
            for &ProjectionFactor { point, camera, .. } in &keyframe.projections {
                tracks[point] = match (tracks[point], later_keyframes[camera / 2]) {
                    _ if window.points[point].slot.is_none() => Track::Ended,
                    (Track::Ended | Track::Pauses, 0) => Track::Reaches(index),
                    (Track::Ended, 1) => Track::Pauses,
                    (track, _) => track,
                };
            }
        }
        keyframe.pairs.iter().for_each(|pair| later_keyframes[pair] += 1);
    }
    tracks
}
