//! Attempts at a race that compile, and must be stopped at run time.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Context, Executor, Fault, HostStage, OnDevice, Pinned, Plan, Read, Stage, Write};

#[test]
#[should_panic(expected = "read names a buffer of another plan")]
fn a_buffer_of_another_plan_cannot_be_read() {
    let (mut plan, mut other) = (Plan::default(), Plan::default());
    // The index exists in both plans, and here it is device memory.
    let (stream, _) = (plan.stream("work"), plan.device::<u8>("own", 1));
    plan.stage("read", stream, other.pinned::<u8>("foreign", 1).read());
}

#[test]
#[should_panic(expected = "write names a buffer of another plan")]
fn a_buffer_of_another_plan_cannot_be_written() {
    let (mut plan, mut other) = (Plan::default(), Plan::default());
    plan.pinned::<u8>("own", 1);
    plan.host_stage("write", [Some(other.pinned::<u8>("foreign", 1).write())]);
}

#[test]
#[should_panic(expected = "write is on a stream of another plan")]
fn a_stream_of_another_plan_is_refused() {
    let (mut plan, mut other) = (Plan::default(), Plan::default());
    let (_, buffer) = (plan.stream("own"), plan.device::<u8>("buffer", 1));
    plan.stage("write", other.stream("foreign"), buffer.write());
}

#[test]
#[should_panic(expected = "both aliases a buffer that it writes")]
fn a_written_buffer_has_one_handle() {
    let mut plan = Plan::default();
    let buffer = plan.pinned::<u8>("buffer", 1);
    plan.host_stage("both", (buffer.read(), buffer.write()));
}

#[test]
#[should_panic(expected = "peek names device memory")]
fn the_host_cannot_declare_device_memory() {
    let mut plan = Plan::default();
    let buffer = plan.device::<u8>("buffer", 1);
    plan.host_stage("peek", buffer.read());
}

/// `upload` conflicts with `fill`, and not with `unrelated`.
struct Fixture {
    executor: Executor,
    fill: HostStage<Write<u8, Pinned>>,
    upload: Stage<(Read<u8, Pinned>, Write<u8, OnDevice>)>,
    unrelated: HostStage<Write<u8, Pinned>>,
}

impl Fixture {
    fn new() -> Self {
        let mut plan = Plan::default();
        let (from, to, other) = (plan.pinned("from", 4), plan.device("to", 4), plan.pinned("other", 4));
        let stream = plan.stream("uploads");
        let upload = plan.stage("upload", stream, (from.read(), to.write()));
        let (fill, unrelated) = (plan.host_stage("fill", from.write()), plan.host_stage("unrelated", other.write()));
        let executor = Executor::new(&Context::current_or_primary().unwrap(), plan).unwrap();
        let mut fixture = Self { executor, fill, upload, unrelated };
        fixture.executor.run_on_host(&fixture.fill, |_, _| ()).unwrap();
        fixture
    }

    /// The upload may be in flight with no event after it, so its source must stay out of reach.
    #[track_caller]
    fn assert_stopped(&mut self) {
        assert_eq!(self.executor.run_on_host(&self.fill, |_, _| ()), Err(Fault::unfinished_stage()));
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
#[should_panic(expected = "the stage is of another plan")]
fn a_stage_of_another_plan_is_refused() {
    Fixture::new().executor.run(&Fixture::new().upload, |_, _| Ok(())).ok();
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
#[should_panic(expected = "the stage is of another plan")]
fn a_host_stage_of_another_plan_is_refused() {
    Fixture::new().executor.run_on_host(&Fixture::new().fill, |_, _| ()).ok();
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
#[should_panic(expected = "stages side by side share no written buffer")]
fn stages_that_conflict_cannot_run_side_by_side() {
    let Fixture { mut executor, fill, upload, .. } = Fixture::new();
    executor.run_beside(&upload, |_, _| Ok(()), &fill, |_, _, _| ()).ok();
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn nothing_runs_after_an_error_within_a_stage() {
    let mut fixture = Fixture::new();
    let outcome = fixture.executor.run(&fixture.upload, |gpu, (from, mut to)| {
        gpu.copy(&from, &mut to)?;
        Err(Fault::new("halfway", "none"))
    });
    assert!(outcome.unwrap_err().to_string().contains("halfway"));
    fixture.assert_stopped();
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn nothing_runs_after_a_panic_within_a_stage() {
    let mut fixture = Fixture::new();
    let run = || {
        fixture.executor.run(&fixture.upload, |gpu, (from, mut to)| {
            gpu.copy(&from, &mut to)?;
            panic!("halfway")
        })
    };
    assert!(catch_unwind(AssertUnwindSafe(run)).is_err());
    fixture.assert_stopped();
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn nothing_runs_after_a_panic_that_the_stage_beside_it_caught() {
    let mut fixture = Fixture::new();
    let outcome = fixture.executor.run_beside(
        &fixture.upload,
        |gpu, (from, mut to)| {
            gpu.copy(&from, &mut to)?;
            panic!("halfway")
        },
        &fixture.unrelated,
        |_, _, errand| assert!(catch_unwind(AssertUnwindSafe(errand)).is_err()),
    );
    assert!(outcome.is_err());
    fixture.assert_stopped();
}
