//! Checks that the GPU path is right on the GPU at hand, with no data files.

mod clip;
#[cfg(feature = "internals")]
mod cpu_stages;
mod decoder;
mod downloads;
#[cfg(test)]
mod faults;
#[cfg(feature = "internals")]
mod lap;
mod leases;
#[cfg(any(test, feature = "internals"))]
mod neighbour;
mod ordering;
mod parity;
pub mod storage;
mod synthetic;
mod video;
mod wild_queries;

use std::time::Duration;

use anyhow::{Result, ensure};
pub use clip::Clip;
#[cfg(feature = "internals")]
pub use cpu_stages::CpuStages;
#[cfg(feature = "internals")]
pub use lap::Lap;
#[cfg(any(test, feature = "internals"))]
pub use neighbour::Neighbour;
use serde::Serialize;
#[cfg(feature = "internals")]
pub use video::on_cpu_and_late_gpu;

use crate::cuda::Context;
use crate::frontend::gpu::kernels::{Kernels, TensorMapPyramid};
use crate::frontend::gpu::tensor_maps::compare;
use crate::frontend::work::Layout;
use crate::{OnGpuFault, Settings, TensorMaps};

/// Sizes with odd levels, partial tiles and padded rows, and the usual one.
const SIZES: [[usize; 2]; 4] = [[97, 101], [653, 371], [1242, 375], [1280, 720]];
/// Longer than anything the host does between two stages, so that a late stage really is overtaken.
const MAX_DELAY: Duration = Duration::from_millis(2);

#[derive(Serialize)]
pub struct Report {
    pub device: String,
    pub driver: String,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub verdict: Verdict,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Skip,
}

impl Report {
    /// Fails only if there is no GPU to test.
    pub fn of_this_gpu() -> Result<Self> {
        let context = Context::current_or_primary()?;
        let (device, driver) = (context.describe()?, context.driver_version()?);
        let clip = Clip::new(3, SIZES[1], 24)?;
        // Tensor maps come last: if they fault, CUDA is dead for this process.
        let outcomes = [
            ("kernel parity", parity::check(&context, &clip).map(Some)),
            ("stream ordering", ordering::check(&context, &clip).map(Some)),
            ("negative control", ordering::control(&context, &clip).map(Some)),
            ("decoder pool", leases::check(&context, &clip).map(Some)),
            ("masks and depth", downloads::check(&context).map(Some)),
            ("NVDEC", video::check(&context)),
            ("tensor maps", tensor_maps(&context)),
        ];
        let check = |(name, outcome): (_, Result<_>)| match outcome {
            Ok(Some(detail)) => Check { name, verdict: Verdict::Pass, detail },
            Ok(None) => Check { name, verdict: Verdict::Skip, detail: "this GPU has none".into() },
            Err(error) => Check { name, verdict: Verdict::Fail, detail: format!("{error:#}") },
        };
        Ok(Self { device, driver, checks: outcomes.map(check).into() })
    }
}

/// Faults are reported and not hidden. Tensor maps have a check of their own.
fn strict_settings() -> Settings {
    Settings {
        on_gpu_fault: OnGpuFault::Exit,
        tensor_maps: TensorMaps::Off,
        describe_keyframes: true,
        ..Settings::default()
    }
}

/// `None` on a GPU without them.
fn tensor_maps(context: &Context) -> Result<Option<String>> {
    let Some(usual_blocks) = TensorMapPyramid::load(context)?.map(|pyramid| pyramid.max_blocks) else {
        return Ok(None);
    };
    let (mut kernels, mut detail) = (Kernels::load(context)?, None);
    // With three blocks, each loads many tiles through its one buffer.
    for max_blocks in [3, usual_blocks] {
        kernels.tensor_map_pyramid = TensorMapPyramid::load(context)?;
        kernels.tensor_map_pyramid.iter_mut().for_each(|pyramid| pyramid.max_blocks = max_blocks);
        for [width, height] in SIZES {
            let comparison = compare(context, &mut kernels, &Layout::new(width, height))?;
            ensure!(comparison.same_bits, "the pyramid of {width}x{height} differs: set tensor_maps to off");
            let (with, without) = (comparison.tensor_map, comparison.plain);
            detail = Some(format!(
                "the same bits; a {width}x{height} pyramid takes {with:.1?} with them, {without:.1?} without"
            ));
        }
    }
    Ok(detail)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::injection::{Calls, Injection, MayRace, Ordering};

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn every_check_of_the_selftest_passes() {
        for Check { name, verdict, detail } in Report::of_this_gpu().unwrap().checks {
            assert_ne!(verdict, Verdict::Fail, "{name}: {detail}");
        }
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn a_frame_has_one_wait_before_its_pose_and_no_barrier_or_allocation() {
        let (context, clip) = (Context::current_or_primary().unwrap(), Clip::new(3, [640, 360], 30).unwrap());
        #[allow(unsafe_code)]
        // SAFETY: the tracker's kernels check each index that they read.
        let barriers = Ordering::Barriers(unsafe { MayRace::accept() });
        for ordering in [Ordering::Events, barriers] {
            let mut odometry = clip.gpu_tracker(&context, Injection { ordering, ..Injection::default() }).unwrap();
            odometry.step(&clip.set(0).unwrap()).unwrap();
            let mut second_waits = 0;
            for frame in 1..100 {
                let set = clip.set(frame).unwrap();
                let (tracked, before) = Calls::during(|| odometry.track(&set).unwrap());
                let (_, after) = Calls::during(|| tracked.finish().unwrap());
                if ordering == Ordering::Events {
                    assert_eq!(
                        before,
                        Calls { host_waits: before.host_waits.clamp(1, 2), ..Calls::default() },
                        "frame {frame}"
                    );
                    second_waits += before.host_waits - 1;
                    assert_eq!((after.barriers, after.allocations), (0, 0));
                } else if frame == 1 {
                    // It is searched in whole images, as no prediction has been tried yet.
                    assert_eq!(before.barriers, 3 + 2);
                } else {
                    assert!(before.barriers > 0, "frame {frame}");
                }
            }
            // The crops miss where the clip turns back, which it does three times.
            assert!(second_waits <= 2 * 3, "{second_waits}");
        }
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn another_thread_that_launches_synchronises_and_allocates_changes_no_pose() {
        let (context, clip) = (Context::current_or_primary().unwrap(), Clip::new(2, [640, 360], 30).unwrap());
        let run = || clip.play(&mut clip.gpu_tracker(&context, Injection::default()).unwrap()).unwrap();
        let alone = run();
        let neighbour = Neighbour::start(&context);
        assert_eq!(run(), alone);
        assert!(neighbour.stop().unwrap() > 0);
    }
}
