//! `rigodom bench`.
//!
//! Latency runs from the moment a frame set is offered until its pose is returned. Keyframe work comes after that, and
//! counts in the frame rate and the CPU time.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crate::selftest::storage::{ImageStore, MemoryKind, StoredImage};
use anyhow::{Context as _, Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

use super::input::{InputArguments, Setting, setting};
use super::{BackendChoice, terminal, within};
use crate::cli::output::{self, Staged};
use crate::cli::report::score::Percentiles;
use crate::cuda::Context;
use crate::image::Shot;
use crate::pipeline::Findings;
use crate::pipeline::sync::{Stamped, Synchronizer};
use crate::recording::Event;
use crate::recording::trajectory::tum_line;
use crate::{Backend, FrameSet, Odometry, Player, Settings};

/// Tracked by a throw-away tracker, so that every kernel is loaded.
const WARM_UP_FRAMES: usize = 150;
/// Left out of the figures, while the timed tracker starts.
const UNTIMED_FRAMES: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording. All of its images are decoded into memory first
    input: PathBuf,
    /// The folder for trajectory.tum
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Where the image work runs [default: auto]
    #[arg(long)]
    backend: Option<BackendChoice>,
    /// A ROS parameter file, as the node takes it
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// One parameter. It wins over --params
    #[arg(long, value_name = "NAME=VALUE", value_parser = setting)]
    set: Vec<Setting>,
    /// Offer frame sets at this rate [default: back to back]
    #[arg(long, value_name = "HZ", value_parser = within(0.1..=100_000.0))]
    rate: Option<f64>,
    /// Time this many frame sets, playing the recording back and forth if need be [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=10_000_000))]
    frames: Option<u32>,
    /// Where the images wait
    #[arg(long, default_value = "host")]
    memory: MemoryChoice,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum MemoryChoice {
    /// Ordinary pageable memory, as a ROS message has
    Host,
    /// Page-locked host memory, which the GPU reads directly
    Pinned,
    /// GPU memory, as a hardware decoder has
    Device,
}

impl From<MemoryChoice> for MemoryKind {
    fn from(choice: MemoryChoice) -> Self {
        match choice {
            MemoryChoice::Host => Self::Pageable,
            MemoryChoice::Pinned => Self::Pinned,
            MemoryChoice::Device => Self::Device,
        }
    }
}

#[derive(Serialize)]
struct Figures {
    latency_ms: Percentiles,
    frames_per_s: f64,
    cpu_s_per_frame: f64,
    gpu_tracker_mib: f64,
    lost_frames: usize,
}

pub fn bench(arguments: &Arguments) -> Result<ExitCode> {
    let input = InputArguments {
        params: arguments.params.clone(),
        backend: arguments.backend,
        ..InputArguments::plain(&arguments.input)
    };
    let mut findings = Findings::default();
    let player = input.open(&arguments.set, &mut findings)?;
    let (rig, settings) = (player.rig(), input.on_backend(&player.params).settings());
    let mut trajectory = Staged::create(&arguments.out, "trajectory.tum")?;
    let mut throw_away = Odometry::new(rig.clone(), &settings)?;
    let wanted = arguments.frames.map(|frames| frames as usize);
    let sets = load(&player, wanted.unwrap_or(usize::MAX), arguments.memory.into(), &mut findings)?;
    ensure!(sets.len() >= 2, "{}: a benchmark needs at least two frame sets", arguments.input.display());
    let count = wanted.unwrap_or(sets.len());

    for set in back_and_forth(&sets).take(count.min(WARM_UP_FRAMES)) {
        throw_away.step(&set?)?;
    }
    let settings = Settings { backend: throw_away.backend(), ..settings };
    // Held from here on, so that what the tracker adds is measured against an idle context, not against none.
    let context = (settings.backend == Backend::Gpu).then(Context::current_or_primary).transpose()?;
    let gpu_used_mib = || context.as_ref().map_or(Ok(0), Context::used_bytes).map(|bytes| bytes as f64 / 1_048_576.0);
    drop(throw_away);

    let idle_mib = gpu_used_mib()?;
    let mut odometry = Odometry::new(rig.clone(), &settings)?;
    let untimed = UNTIMED_FRAMES.min(count / 4);
    let (mut latencies_ms, mut poses) = (Vec::with_capacity(count), Vec::with_capacity(count));
    let begin = Instant::now();
    let mut timed_from = (begin, cpu_time_s());
    for (index, set) in back_and_forth(&sets).take(count).enumerate() {
        let set = set?;
        if index == untimed {
            timed_from = (Instant::now(), cpu_time_s());
        }
        if let Some(rate_hz) = arguments.rate {
            std::thread::sleep(Duration::from_secs_f64(index as f64 / rate_hz).saturating_sub(begin.elapsed()));
        }
        let offered = Instant::now();
        let tracked = odometry.track(&set)?;
        latencies_ms.push(1e3 * offered.elapsed().as_secs_f64());
        let estimate = tracked.estimate();
        poses.extend(estimate.motion.as_ref().map(|motion| (estimate.stamp_ns, motion.odom_from_base)));
        tracked.finish()?;
    }
    let (wall_s, cpu_s) = (timed_from.0.elapsed().as_secs_f64(), cpu_time_s() - timed_from.1);
    ensure!(odometry.backend() == settings.backend, "the GPU failed during the run, so its figures do not count");

    let timed = (count - untimed) as f64;
    let figures = Figures {
        latency_ms: Percentiles::of(latencies_ms.into_iter().skip(untimed)),
        frames_per_s: timed / wall_s,
        cpu_s_per_frame: cpu_s / timed,
        gpu_tracker_mib: gpu_used_mib()? - idle_mib,
        lost_frames: count - poses.len(),
    };
    poses.iter().try_for_each(|(stamp_ns, pose)| trajectory.line(tum_line(*stamp_ns, pose)))?;
    output::commit([trajectory])?;
    terminal::print(serde_json::to_string(&figures)?)?;
    Ok(ExitCode::SUCCESS)
}

/// Decodes the first `count` frame sets into `memory`.
fn load(
    Player { recording, params, start: (_, inputs), .. }: &Player,
    count: usize,
    memory: MemoryKind,
    findings: &mut Findings,
) -> Result<Vec<Vec<Shot<StoredImage>>>> {
    let mut store = ImageStore::new(memory)?;
    let (mut synchronizer, mut sets) = (Synchronizer::new(inputs.len(), params.sync_limits()), Vec::new());
    let bar = terminal::progress("decoding", recording.expected_sets().min(count));
    let mut events = recording.play(params.num_cameras)?;
    while sets.len() < count {
        let (input, image) = match events.next().transpose()? {
            Some(Event::Image { camera, image, .. }) => (camera, image),
            Some(Event::Warning(warning)) => {
                findings.add(warning);
                continue;
            }
            Some(_) => continue,
            None => break,
        };
        let Some(camera) = inputs.iter().position(|&known| known == input) else { continue };
        let stamped = image.and_then(|message| Ok((message.header.stamp.ns(), message.into_image()?)));
        let (stamp_ns, image) = stamped.with_context(|| recording.cameras[input].image.clone())?;
        synchronizer.push(camera, stamp_ns, store.insert(image)?);
        synchronizer.warnings.drain(..).for_each(|warning| findings.add(warning));
        sets.extend(std::iter::from_fn(|| synchronizer.pop()));
        bar.set_position(sets.len() as u64);
    }
    synchronizer.flush();
    let shot = |(camera, slot): (usize, Option<Stamped<StoredImage>>)| {
        slot.map(|it| Shot { camera, stamp_ns: it.stamp_ns, content: it.image })
    };
    let sets = sets.into_iter().chain(std::iter::from_fn(|| synchronizer.pop())).take(count);
    Ok(sets.map(|set| set.images.into_iter().enumerate().filter_map(shot).collect()).collect())
}

/// Two or more frame sets, forwards then backwards without end, under stamps that keep rising.
fn back_and_forth(sets: &[Vec<Shot<StoredImage>>]) -> impl Iterator<Item = crate::Result<FrameSet<'_>>> {
    let newest = |shots: &[Shot<StoredImage>]| shots.iter().map(|shot| shot.stamp_ns).max().unwrap_or_default();
    let mut recorded_ns = newest(&sets[0]);
    let mut played_ns = recorded_ns;
    sets.iter().chain(sets[1..sets.len() - 1].iter().rev()).cycle().map(move |shots| {
        played_ns += (newest(shots) - recorded_ns).abs();
        recorded_ns = newest(shots);
        let mut set = FrameSet::new();
        for shot in shots {
            shot.content.insert_into(&mut set, shot.camera, shot.stamp_ns - recorded_ns + played_ns)?;
        }
        Ok(set)
    })
}

/// The CPU time of all the process's threads.
fn cpu_time_s() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
