//! Which events a stage must wait for. It needs no GPU.
//!
//! Two stages conflict if one writes what the other uses. A stage must come after the latest run of each stage that it
//! conflicts with. Each lane keeps a vector clock of what it is already known to come after, through its own order, its
//! earlier waits, and those of the host that enqueues it. Only what the clock does not cover becomes a wait.

use super::plan::{HOST, Plan, StageSpec};

/// Eight cameras, four pairs, the rig and the host, and two to spare.
const MAX_LANES: usize = 16;

/// For each lane, the number of its latest run that is known to have ended. Runs are numbered across all lanes.
type Clock = [u64; MAX_LANES];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hazard {
    ReadAfterWrite,
    WriteAfterRead,
    WriteAfterWrite,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EdgeKind {
    pub hazard: Hazard,
    /// Whether the host waits, and not a stream.
    pub on_host: bool,
}

/// A wait for the latest run of a stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Wait {
    pub stage: usize,
    pub kind: EdgeKind,
}

pub struct Order {
    lanes: Vec<usize>,
    /// For each stage, those on other lanes that it conflicts with.
    conflicts: Vec<Vec<Wait>>,
    lane_clocks: [Clock; MAX_LANES],
    /// What the end of each stage's latest run comes after, itself included.
    stage_clocks: Vec<Clock>,
    host_clock_before: Clock,
    runs: u64,
    waits: Vec<Wait>,
}

fn hazard(earlier: &StageSpec, later: &StageSpec) -> Option<Hazard> {
    let share = |a: &[usize], b: &[usize]| a.iter().any(|buffer| b.contains(buffer));
    [
        (share(&earlier.writes, &later.reads), Hazard::ReadAfterWrite),
        (share(&earlier.reads, &later.writes), Hazard::WriteAfterRead),
        (share(&earlier.writes, &later.writes), Hazard::WriteAfterWrite),
    ]
    .into_iter()
    .find_map(|(applies, hazard)| applies.then_some(hazard))
}

fn merge(clock: &mut Clock, other: &Clock) {
    clock.iter_mut().zip(other).for_each(|(own, other)| *own = (*own).max(*other));
}

impl Order {
    pub fn new(plan: &Plan) -> Self {
        assert!(plan.lanes.len() <= MAX_LANES);
        let conflicts_of = |later: &StageSpec| {
            let others = plan.stages.iter().enumerate().filter(|(_, earlier)| earlier.lane != later.lane);
            let wait = |(stage, earlier)| {
                Some(Wait { stage, kind: EdgeKind { hazard: hazard(earlier, later)?, on_host: later.lane == HOST } })
            };
            others.filter_map(wait).collect()
        };
        Self {
            lanes: plan.stages.iter().map(|stage| stage.lane).collect(),
            conflicts: plan.stages.iter().map(conflicts_of).collect(),
            lane_clocks: Default::default(),
            stage_clocks: vec![Clock::default(); plan.stages.len()],
            host_clock_before: Clock::default(),
            runs: 0,
            waits: Vec::with_capacity(MAX_LANES),
        }
    }

    /// Notes that a stage runs next, and returns the fewest waits that must come before it.
    pub fn admit(&mut self, stage: usize) -> &[Wait] {
        let lane = self.lanes[stage];
        let mut clock = self.lane_clocks[lane];
        self.host_clock_before = self.lane_clocks[HOST];
        merge(&mut clock, &self.host_clock_before);
        self.waits.clear();
        let run_of = |wait: &Wait| self.stage_clocks[wait.stage][self.lanes[wait.stage]];
        // The latest first, as it may come after the others and they cannot come after it.
        while let Some(wait) = self.conflicts[stage]
            .iter()
            .filter(|wait| run_of(wait) > clock[self.lanes[wait.stage]])
            .max_by_key(|wait| run_of(wait))
        {
            merge(&mut clock, &self.stage_clocks[wait.stage]);
            self.waits.push(*wait);
        }
        self.runs += 1;
        clock[lane] = self.runs;
        (self.lane_clocks[lane], self.stage_clocks[stage]) = (clock, clock);
        &self.waits
    }

    /// Whether two stages on different lanes must never overlap.
    pub fn conflict(&self, stage: usize, other: usize) -> bool {
        self.conflicts[stage].iter().any(|wait| wait.stage == other)
    }

    /// The other stages that were in flight when the latest one was admitted.
    pub fn in_flight(&self) -> impl Iterator<Item = usize> {
        (0..self.lanes.len()).filter(|&stage| {
            let lane = self.lanes[stage];
            (self.host_clock_before[lane] + 1..self.runs).contains(&self.stage_clocks[stage][lane])
        })
    }
}
