//! Checks a run of a plan for races. It shares no logic with `order`: it builds the happens-before graph of single
//! runs, as CUDA defines it, and looks for a path between every two that conflict.

use std::fmt::Write;

use super::order::Order;
use super::plan::{HOST, HostStage, Plan, Stage};

impl<P> Stage<P> {
    /// The number by which the checker knows it.
    pub fn index(&self) -> usize {
        self.index
    }
}

impl<P> HostStage<P> {
    pub fn index(&self) -> usize {
        self.0.index
    }
}

pub fn stage_count(plan: &Plan) -> usize {
    plan.stages.len()
}

/// Whether the executor keeps two stages apart.
pub fn conflict(plan: &Plan, stage: usize, other: usize) -> bool {
    Order::new(plan).conflict(stage, other)
}

/// One run of a stage, and the stages whose events it waited for.
#[derive(Debug, Clone)]
struct Run {
    stage: usize,
    waits: Vec<usize>,
}

/// The first two runs that conflict and are not ordered.
fn find_race(plan: &Plan, runs: &[Run]) -> Option<String> {
    let spec = |run: usize| &plan.stages[runs[run].stage];
    // For each run, whether each earlier one has ended before it starts.
    let mut comes_after: Vec<Vec<bool>> = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let latest = |is_wanted: &dyn Fn(usize) -> bool| (0..index).rev().find(|&earlier| is_wanted(earlier));
        // A lane keeps its order, work is enqueued after the host's own, and an event stands for its last recording.
        let in_lane = [spec(index).lane, HOST].map(|lane| latest(&|earlier| spec(earlier).lane == lane));
        let waited = run.waits.iter().map(|&stage| latest(&|earlier| runs[earlier].stage == stage));
        let mut ended = vec![false; index];
        for parent in in_lane.into_iter().chain(waited).flatten() {
            ended[parent] = true;
            ended.iter_mut().zip(&comes_after[parent]).for_each(|(own, inherited)| *own |= inherited);
        }
        for earlier in (0..index).filter(|&earlier| !ended[earlier]) {
            for (writer, other) in [(spec(earlier), spec(index)), (spec(index), spec(earlier))] {
                if let Some(&buffer) =
                    writer.writes.iter().find(|buffer| other.reads.contains(buffer) || other.writes.contains(buffer))
                {
                    let (first, second, buffer) = (&spec(earlier).name, &spec(index).name, &plan.buffers[buffer].name);
                    return Some(format!("\"{first}\" races with \"{second}\" over \"{buffer}\""));
                }
            }
        }
        comes_after.push(ended);
    }
    None
}

/// The stages in this sequence, with the waits that the executor would give them.
fn derive(plan: &Plan, sequence: &[usize]) -> Vec<Run> {
    let mut order = Order::new(plan);
    sequence
        .iter()
        .map(|&stage| Run { stage, waits: order.admit(stage).iter().map(|wait| wait.stage).collect() })
        .collect()
}

/// The sequence has no race, and has one without any one of its waits.
pub fn assert_sound_and_minimal(plan: &Plan, sequence: &[usize]) {
    let runs = derive(plan, sequence);
    assert_eq!(find_race(plan, &runs), None);
    for (index, run) in runs.iter().enumerate() {
        for wait in 0..run.waits.len() {
            let mut broken = runs[..=index].to_vec();
            let dropped = broken[index].waits.remove(wait);
            let [waiter, producer] = [run.stage, dropped].map(|stage| &plan.stages[stage].name);
            assert!(find_race(plan, &broken).is_some(), "{waiter} need not wait for {producer}");
        }
    }
}

/// A Mermaid sequence diagram: a note for each stage, and an arrow for each wait.
pub fn diagram(plan: &Plan, sequence: &[usize]) -> String {
    let mut text = String::from("sequenceDiagram\n");
    plan.lanes.iter().enumerate().for_each(|(lane, name)| writeln!(text, "  participant L{lane} as {name}").unwrap());
    for run in derive(plan, sequence) {
        let stage = &plan.stages[run.stage];
        for producer in run.waits.iter().map(|&producer| &plan.stages[producer]) {
            writeln!(text, "  L{}->>L{}: {}", producer.lane, stage.lane, producer.name).unwrap();
        }
        writeln!(text, "  Note over L{}: {}", stage.lane, stage.name).unwrap();
    }
    text
}

#[test]
fn it_finds_each_kind_of_race_and_accepts_each_kind_of_edge() {
    let mut plan = Plan::default();
    let (a, b, buffer) = (plan.stream("a"), plan.stream("b"), plan.pinned::<u8>("x", 1));
    let [write_a, write_b] = [a, b].map(|stream| plan.stage("write", stream, buffer.write()).index);
    let [read_a, read_b] = [a, b].map(|stream| plan.stage("read", stream, buffer.read()).index);
    let fill = plan.host_stage("fill", buffer.write()).0.index;
    let race = |runs: &[(usize, &[usize])]| {
        find_race(&plan, &runs.iter().map(|&(stage, waits)| Run { stage, waits: waits.into() }).collect::<Vec<_>>())
    };
    for (first, second) in [(write_a, read_b), (read_a, write_b), (write_a, write_b), (read_a, fill)] {
        assert!(race(&[(first, &[]), (second, &[])]).is_some());
        assert_eq!(race(&[(first, &[]), (second, &[first])]), None);
    }
    assert_eq!(race(&[(fill, &[]), (read_a, &[]), (read_b, &[])]), None);
    assert_eq!(race(&[(write_a, &[]), (fill, &[write_a]), (read_b, &[])]), None);
    // Waiting for one of two readers is not enough.
    assert_eq!(
        race(&[(read_a, &[]), (read_b, &[]), (fill, &[read_b])]).unwrap(),
        "\"read\" races with \"fill\" over \"x\""
    );
}
