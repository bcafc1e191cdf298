//! Images that never arrived, going by the steps between the stamps of those that did.

use super::stream::INTERVAL_STEPS;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Missed {
    pub images: u64,
    /// Those of them in gaps that are too short to be an outage of the camera, and the number of such gaps.
    pub lost: u64,
    pub gaps: u64,
    /// The steps since the last such gap, and the most that there have been between two.
    run: u64,
    pub longest_run: u64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct GapCounter {
    /// Each step judges them anew, as the frame interval is only being learnt.
    first_steps_ns: [i64; INTERVAL_STEPS],
    steps: usize,
    pub missed: Missed,
}

impl GapCounter {
    /// Takes the step to the next image. One that is longer than `outage_ns` is an outage.
    pub fn add(&mut self, step_ns: i64, interval_ns: Option<i64>, outage_ns: i64) {
        let count = |missed: Missed, &step_ns: &i64| {
            let frames = interval_ns.map_or(1.0, |interval_ns| step_ns as f64 / interval_ns as f64);
            let images = (frames.round() as u64).saturating_sub(1);
            let lost = if step_ns <= outage_ns { images } else { 0 };
            let run = if lost > 0 { 0 } else { missed.run + 1 };
            Missed {
                images: missed.images.saturating_add(images),
                lost: missed.lost + lost,
                gaps: missed.gaps + u64::from(lost > 0),
                run,
                longest_run: missed.longest_run.max(run),
            }
        };
        self.missed = if self.steps < INTERVAL_STEPS {
            self.first_steps_ns[self.steps] = step_ns;
            self.steps += 1;
            self.first_steps_ns.iter().fold(Missed::default(), count)
        } else {
            count(self.missed, &step_ns)
        };
    }
}
