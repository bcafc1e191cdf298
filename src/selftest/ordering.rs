//! With stages made late at random, the derived events must give what a serial run gives. Without them they must not.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Clip, MAX_DELAY, synthetic};
use crate::Estimate;
use crate::cuda::Context;
use crate::cuda::injection::{EdgeKind, Hazard, Injection, MayRace, Ordering, RunLog};

const SEEDS: u64 = 3;
/// No frame can do without these: a search waits for its pyramid, and the host for the matches.
const EDGES_OF_ANY_FRAME: [EdgeKind; 2] = [
    EdgeKind { hazard: Hazard::ReadAfterWrite, on_host: false },
    EdgeKind { hazard: Hazard::ReadAfterWrite, on_host: true },
];

/// Runs something under an ordering, and returns its result and the checksums of its stages.
fn logged<T>(ordering: Ordering, seed: u64, run: impl FnOnce(Injection) -> Result<T>) -> Result<(T, RunLog)> {
    let log = Arc::new(Mutex::new(RunLog::default()));
    let max_delay = if ordering == Ordering::Serial { Duration::ZERO } else { MAX_DELAY };
    let injection = Injection { ordering, max_delay, seed, ..Injection::default() };
    let result = run(Injection { log: Some(Arc::clone(&log)), ..injection })?;
    let log = log.lock().map(|log| log.clone()).unwrap_or_default();
    ensure!(!log.checksums.is_empty(), "no checksums came back from the GPU");
    Ok((result, log))
}

fn track(context: &Context, clip: &Clip, ordering: Ordering, seed: u64) -> Result<(Vec<Estimate>, RunLog)> {
    logged(ordering, seed, |injection| clip.play(&mut clip.gpu_tracker(context, injection)?))
}

fn synthetic(context: &Context, kind: EdgeKind, ordering: Ordering) -> Result<RunLog> {
    Ok(logged(ordering, 0, |injection| Ok(synthetic::run(context, kind, injection)?))?.1)
}

fn all_kinds() -> impl Iterator<Item = EdgeKind> {
    let hazards = [Hazard::ReadAfterWrite, Hazard::WriteAfterRead, Hazard::WriteAfterWrite];
    hazards.into_iter().flat_map(|hazard| [false, true].map(|on_host| EdgeKind { hazard, on_host }))
}

pub fn check(context: &Context, clip: &Clip) -> Result<String> {
    let serial = track(context, clip, Ordering::Serial, 0)?;
    ensure!(serial.0.iter().all(|estimate| estimate.inliers > 0), "the serial run does not track");
    for seed in 0..SEEDS {
        ensure!(
            track(context, clip, Ordering::Events, seed)? == serial,
            "a run with late stages differs from the serial one"
        );
    }
    for kind in all_kinds() {
        let expected = synthetic(context, kind, Ordering::Serial)?;
        ensure!(synthetic(context, kind, Ordering::Events)? == expected, "{kind:?} does not hold with late stages");
    }
    let (poses, stages) = (serial.0.len(), serial.1.checksums.len());
    Ok(format!("{poses} poses and {stages} stage checksums equal a serial run's, under {SEEDS} seeds of delays"))
}

pub fn control(context: &Context, clip: &Clip) -> Result<String> {
    #[allow(unsafe_code)]
    // SAFETY: the tracker's kernels check each index that they read, and the synthetic stages only copy.
    let may_race = unsafe { MayRace::accept() };
    let (_, serial) = track(context, clip, Ordering::Serial, 0)?;
    for kind in EDGES_OF_ANY_FRAME {
        ensure!(serial.edge_kinds.contains(&kind), "tracking has no {kind:?} to drop: the test proves nothing here");
    }
    for &kind in &serial.edge_kinds {
        let (_, broken) = track(context, clip, Ordering::Without(kind, may_race), 0)?;
        ensure!(
            broken.checksums != serial.checksums,
            "tracking without {kind:?} showed no stale data: the test proves nothing here"
        );
    }
    for kind in all_kinds() {
        let (expected, broken) =
            (synthetic(context, kind, Ordering::Serial)?, synthetic(context, kind, Ordering::Without(kind, may_race))?);
        ensure!(expected.edge_kinds.contains(&kind), "the synthetic schedule has no {kind:?} to drop");
        ensure!(
            broken.checksums != expected.checksums,
            "dropping {kind:?} showed no stale data: the test proves nothing here"
        );
    }
    let (real, all) = (serial.edge_kinds.len(), all_kinds().count());
    Ok(format!(
        "stale data shows without each of tracking's {real} kinds of edge, and each of all {all} in a synthetic schedule"
    ))
}
