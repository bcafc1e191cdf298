//! With stages made late at random, the derived events must give what a serial run gives. Without them they must not.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Course, synthetic};
use crate::Estimate;
use crate::cuda::{Context, EdgeKind, Hazard, Ordering, Trial, TrialLog};

/// Longer than anything the host does between two stages, so that a late stage really is overtaken.
const MAX_DELAY: Duration = Duration::from_millis(2);
const SEEDS: u64 = 3;

/// Runs something under an ordering, and returns its result and the checksums of its stages.
fn logged<T>(ordering: Ordering, seed: u64, run: impl FnOnce(Trial) -> Result<T>) -> Result<(T, TrialLog)> {
    let log = Arc::new(Mutex::new(TrialLog::default()));
    let max_delay = if ordering == Ordering::Serial { Duration::ZERO } else { MAX_DELAY };
    let result = run(Trial { ordering, max_delay, seed, log: Some(Arc::clone(&log)), sabotage: None })?;
    let log = log.lock().map(|log| log.clone()).unwrap_or_default();
    ensure!(!log.checksums.is_empty(), "no checksums came back from the GPU");
    Ok((result, log))
}

fn track(context: &Context, course: &Course, ordering: Ordering, seed: u64) -> Result<(Vec<Estimate>, TrialLog)> {
    logged(ordering, seed, |trial| course.play(&mut course.on_trial(context, trial)?))
}

fn synthetic(context: &Context, kind: EdgeKind, ordering: Ordering) -> Result<TrialLog> {
    Ok(logged(ordering, 0, |trial| Ok(synthetic::run(context, kind, trial)?))?.1)
}

fn all_kinds() -> impl Iterator<Item = EdgeKind> {
    let hazards = [Hazard::ReadAfterWrite, Hazard::WriteAfterRead, Hazard::WriteAfterWrite];
    hazards.into_iter().flat_map(|hazard| [false, true].map(|on_host| EdgeKind { hazard, on_host }))
}

pub fn check(context: &Context, course: &Course) -> Result<String> {
    let serial = track(context, course, Ordering::Serial, 0)?;
    ensure!(serial.0.iter().all(|estimate| estimate.inliers > 0), "the serial run does not track");
    for seed in 0..SEEDS {
        ensure!(
            track(context, course, Ordering::Events, seed)? == serial,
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

pub fn control(context: &Context, course: &Course) -> Result<String> {
    let (_, serial) = track(context, course, Ordering::Serial, 0)?;
    for &kind in &serial.edge_kinds {
        let (_, broken) = track(context, course, Ordering::Without(kind), 0)?;
        ensure!(
            broken.checksums != serial.checksums,
            "tracking without {kind:?} showed no stale data: the test proves nothing here"
        );
    }
    for kind in all_kinds() {
        let (expected, broken) =
            (synthetic(context, kind, Ordering::Serial)?, synthetic(context, kind, Ordering::Without(kind))?);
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
