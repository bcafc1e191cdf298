//! A small schedule for each kind of edge, as tracking does not have them all.

use crate::cuda::injection::{EdgeKind, Hazard, Injection};
use crate::cuda::{Buffer, Context, Fault, Pinned, Plan};

const ROUNDS: u32 = 40;
const WORDS: usize = 256;

type Words = Buffer<u32, Pinned>;

/// Each round, two stages on different lanes conflict over one buffer, and only an edge of `kind` orders them.
pub fn run(context: &Context, kind: EdgeKind, injection: Injection) -> Result<(), Fault> {
    let mut plan = Plan::default();
    let buffers: [Words; 4] = ["shared", "first input", "second input", "output"].map(|name| plan.pinned(name, WORDS));
    let [shared, first_input, second_input, output] = buffers;
    let (first_copy, second_copy) = match kind.hazard {
        Hazard::ReadAfterWrite => ((first_input, shared), (shared, output)),
        Hazard::WriteAfterRead => ((shared, output), (second_input, shared)),
        Hazard::WriteAfterWrite => ((first_input, shared), (second_input, shared)),
    };
    // A copy from host to host would block the host, so each goes by way of the device.
    let mut on_stream = |name: &str, (from, to): (Words, Words)| {
        let (stream, way) = (plan.stream(name), plan.device::<u32>(name, WORDS));
        plan.stage(name, stream, (from.read(), way.write(), to.write()))
    };
    let stages = [on_stream("first", first_copy), on_stream("second", second_copy)];
    let second_on_host = plan.host_stage("second on the host", (second_copy.0.read(), second_copy.1.write()));
    let inspect = plan.host_stage("inspect", buffers.map(Buffer::read));
    let refill = plan.host_stage("refill", buffers.map(Buffer::write));

    let mut executor = injection.executor(context, plan)?;
    for round in 0..ROUNDS {
        executor.run_on_host(&refill, |host, buffers| {
            buffers.into_iter().zip(4 * round..).for_each(|(mut buffer, value)| buffer.slice_mut(host).fill(value));
        })?;
        for stage in &stages[..if kind.on_host { 1 } else { 2 }] {
            executor.run(stage, |gpu, (from, mut way, mut to)| {
                gpu.copy(&from, &mut way).and_then(|()| gpu.copy(&way, &mut to))
            })?;
        }
        if kind.on_host {
            executor.run_on_host(&second_on_host, |host, (from, mut to)| {
                to.slice_mut(host).copy_from_slice(from.slice(host))
            })?;
        }
        // So that no other edge is needed, and none that is dropped with this one can take the blame.
        context.synchronize()?;
        executor.run_on_host(&inspect, |_, _| ())?;
    }
    Ok(())
}
