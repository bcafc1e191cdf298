//! Whether the pyramid should load its tiles through tensor maps on this GPU.

use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use super::kernels::Kernels;
use crate::cuda::{Context, Executor, Fault, HostStage, OnDevice, Pinned, Plan, Read, Stage, Write};
use crate::frontend::work::Layout;

const ROUNDS: usize = 3;
const LAUNCHES: u32 = 16;

/// The two pyramid kernels, side by side on one image of noise.
#[derive(Debug, Clone, Copy)]
pub struct Comparison {
    pub same_bits: bool,
    pub plain: Duration,
    pub tensor_map: Duration,
}

/// Tensor maps have faulted, or have given other bits than the plain kernel.
pub struct Broken;

/// Takes the tensor-map pyramid out of `kernels`, unless it is correct and no slower.
pub fn keep_if_better(context: &Context, kernels: &mut Kernels, layout: &Layout) -> Result<(), Broken> {
    if kernels.tensor_map_pyramid.is_none() {
        return Ok(());
    }
    let comparison = compare(context, kernels, layout).ok().filter(|comparison| comparison.same_bits);
    kernels.tensor_map_pyramid.take_if(|_| comparison.is_none_or(|times| times.tensor_map > times.plain));
    comparison.map(drop).ok_or(Broken)
}

/// `kernels` must have the tensor-map pyramid.
pub fn compare(context: &Context, kernels: &mut Kernels, layout: &Layout) -> Result<Comparison, Fault> {
    let mut probe = Probe::new(context, layout)?;
    let (mut same_bits, mut fastest) = (true, [Duration::MAX; 3]);
    for _ in 0..ROUNDS {
        let (copies, _) = probe.build(kernels, 0)?;
        let (tensor_map, mapped) = probe.build(kernels, LAUNCHES)?;
        let variant = kernels.tensor_map_pyramid.take();
        let outcome = probe.build(kernels, LAUNCHES);
        kernels.tensor_map_pyramid = variant;
        let (plain, expected) = outcome?;
        same_bits &= mapped == expected;
        fastest.iter_mut().zip([copies, plain, tensor_map]).for_each(|(fastest, time)| *fastest = time.min(*fastest));
    }
    let [_, plain, tensor_map] = fastest.map(|time| time.saturating_sub(fastest[0]) / LAUNCHES);
    Ok(Comparison { same_bits, plain, tensor_map })
}

type ThereAndBack = (Read<u8, Pinned>, Write<u8, OnDevice>, Write<u8, Pinned>);

/// Builds the pyramid of one image of noise, and brings it back.
pub struct Probe {
    executor: Executor,
    layout: Layout,
    build: Stage<ThereAndBack>,
    read: HostStage<Read<u8, Pinned>>,
}

impl Probe {
    pub fn new(context: &Context, layout: &Layout) -> Result<Self, Fault> {
        let mut plan = Plan::default();
        let (stream, pyramid) = (plan.stream("probe"), plan.device("pyramid", layout.bytes()));
        let (noise, result) = (plan.pinned("noise", layout.bytes()), plan.pinned("result", layout.bytes()));
        let fill = plan.host_stage("fill", noise.write());
        let build = plan.stage("try the pyramid", stream, (noise.read(), pyramid.write(), result.write()));
        let read = plan.host_stage("read the pyramid", result.read());
        let mut executor = Executor::new(context, plan)?;
        // The noise covers every level, so a pixel that a kernel fails to write shows.
        executor.run_on_host(&fill, |host, mut noise| Pcg32::seed_from_u64(1).fill_bytes(noise.slice_mut(host)))?;
        Ok(Self { executor, layout: *layout, build, read })
    }

    /// The time that the copies and the launches took, and the pyramid.
    pub fn build(&mut self, kernels: &Kernels, launches: u32) -> Result<(Duration, Vec<u8>), Fault> {
        let start = Instant::now();
        self.executor.run(&self.build, |gpu, (noise, mut pyramid, mut result)| {
            gpu.copy(&noise, &mut pyramid)?;
            (0..launches).try_for_each(|_| kernels.pyramid(gpu, &mut pyramid, &self.layout))?;
            gpu.copy(&pyramid, &mut result)
        })?;
        self.executor.run_on_host(&self.read, |host, result| (start.elapsed(), result.slice(host).to_vec()))
    }
}
