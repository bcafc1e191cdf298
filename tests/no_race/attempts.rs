//! Safe code beside `src/cuda`. It compiles without the lines that end in an error code, and each of those alone must
//! give that error.

#![forbid(unsafe_code)]

use crate::cuda::injection::{EdgeKind, Ordering};
use crate::cuda::{Buffer, Executor, Fault, HostStage, Memory, Pinned, Plan, Read, Stage, Stream, Write};

type Words = Buffer<u32, Pinned>;
type Both = (Read<u32, Pinned>, Write<u32, Pinned>);
type Outcome = Result<(), Fault>;

fn a_stage_reaches_only_what_it_declared(executor: &mut Executor, stage: &Stage<Both>, undeclared: Words) -> Outcome {
    executor.run(stage, |gpu, (mut from, mut to)| {
        gpu.copy(&undeclared.read(), &mut to)?; // E0308
        gpu.copy(&to, &mut from)?; // E0308
        gpu.copy(&from, &mut to)
    })
}

fn the_host_writes_only_what_it_declared(executor: &mut Executor, stage: &HostStage<Both>) -> Outcome {
    executor.run_on_host(stage, |host, (mut from, mut to)| {
        from.slice_mut(host).fill(1); // E0599
        to.slice_mut(host).copy_from_slice(from.slice(host));
    })
}

fn nothing_leaves_a_stage(executor: &mut Executor, stage: &Stage<Both>) -> Outcome {
    let (mut handle, mut launcher) = (None::<crate::cuda::In<u32, Pinned>>, None::<&crate::cuda::Launcher>);
    executor.run(stage, |gpu, (from, _)| {
        handle = Some(from); // E0521
        launcher = Some(gpu); // E0521
        Ok(())
    })
}

fn nothing_leaves_a_host_stage(executor: &mut Executor, stage: &HostStage<Both>) -> Outcome {
    let (mut proof, mut words) = (None::<&crate::cuda::OnHost>, &[0u32][..]);
    executor.run_on_host(stage, |host, (from, _)| {
        proof = Some(host); // E0521
        words = from.slice(host); // E0521
    })
}

fn a_launcher_serves_no_other_run([outer, inner]: [&mut Executor; 2], stages: [&Stage<Both>; 2]) -> Outcome {
    outer.run(stages[0], |outer_gpu, _| {
        inner.run(stages[1], |gpu, (from, mut to)| {
            outer_gpu.copy(&from, &mut to)?; // E0521
            gpu.copy(&from, &mut to)
        })
    })
}

fn a_host_stage_opens_no_other_run([outer, inner]: [&mut Executor; 2], a: &HostStage<Both>, b: &Stage<Both>) -> Outcome {
    outer.run_on_host(a, |host, (own, _)| {
        inner.run(b, |_, (in_flight, _)| {
            in_flight.slice(host); // E0521
            own.slice(host);
            Ok(())
        })
    })?
}

fn a_stage_cannot_be_changed(stage: &mut Stage<Both>, host_stage: &HostStage<Both>, other_ports: Both) {
    stage.index = 0; // E0616
    stage.ports = other_ports; // E0616
    let on_a_stream: &Stage<Both> = &host_stage.0; // E0616
}

fn a_stream_stage_does_not_run_on_the_host(executor: &mut Executor, stage: Stage<Both>) {
    executor.run_on_host(&stage, |_, _| ()); // E0308
    executor.run_on_host(&HostStage(stage), |_, _| ()); // E0423
}

fn a_plan_cannot_be_changed(mut plan: Plan, mut buffer: Words) {
    plan.stages.clear(); // E0616
    plan.buffers.clear(); // E0616
    plan.lanes.clear(); // E0616
    plan.id = Plan::default().id; // E0616
    let twin = plan.clone(); // E0599
    buffer.index = 0; // E0616
}

struct Undeclared(Words);
impl crate::cuda::Ports for Undeclared {} // E0277
use crate::cuda::ports::sealed::Declaration; // E0603

fn addresses_take_unsafe_code(stream: &Stream, memory: &Memory) {
    stream.copy(memory.address(), memory.address() + 4, 4); // E0133
    stream.fill(memory.address(), 0, 4); // E0133
}

fn a_stage_has_no_address_or_stream(executor: &mut Executor, stage: &Stage<Both>) -> Outcome {
    executor.run(stage, |gpu, (from, _)| {
        let address = from.address; // E0616
        let stream = gpu.0; // E0616
        Ok(())
    })
}

fn an_edge_is_dropped_only_by_unsafe_code(kind: EdgeKind) {
    Ordering::Without(kind, crate::cuda::injection::MayRace::accept()); // E0133
    Ordering::Without(kind, crate::cuda::injection::MayRace(())); // E0603
}
