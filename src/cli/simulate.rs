//! `rigodom simulate`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use nalgebra::{Isometry3, Vector3};

use super::terminal::{self, Interrupt};
use super::within;
use crate::cli::output::{self, Staged, cannot_write};
use crate::image::Shot;
use crate::recording::prefetch::prefetch;
use crate::recording::trajectory::tum_line;
use crate::recording::{asl_writer, bag};
use crate::rig::MAX_READOUT_TIME_S;
use crate::sim::{ImuSimulator, LensKind, Simulator, standard_depth_rig, standard_path, standard_rig, standard_twist};
use crate::{Imu, Rig};

/// The first stamp. It is as large as a real one, so that a reader which rounds stamps shows it.
const START_NS: i64 = 1_700_000_000_000_000_000;
/// The simulator keeps 16 bytes for each pixel of a camera.
const MAX_SIDE: usize = 4096;
/// Frame sets that are rendered while one is written.
const SETS_AHEAD: usize = 2;
const IMU_PERIOD_NS: i64 = 5_000_000;
/// From an image to its depth image, as few cameras take both at once.
const DEPTH_DELAY_NS: i64 = 10_000_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// A new or empty folder
    out: PathBuf,
    /// Write a ROS 2 bag (MCAP) in place of an ASL folder
    #[arg(long)]
    bag: bool,
    /// Decides the room and the noise
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The number of frame sets
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = value_parser!(u32).range(1..=1_000_000))]
    frames: u32,
    /// The size of each image
    #[arg(long, value_name = "WxH", default_value = "640x360", value_parser = size)]
    size: [usize; 2],
    /// Stereo pairs, which face front, left, right and back
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..=4))]
    pairs: u8,
    /// That many depth cameras in place of the pairs
    #[arg(long, requires = "bag")]
    depth: bool,
    /// The lens of every camera
    #[arg(long, default_value = "pinhole")]
    lens: LensKind,
    /// Frame sets a second
    #[arg(long, value_name = "HZ", default_value_t = 30.0, value_parser = within(1.0..=1000.0))]
    rate: f64,
    /// The sensor's noise, in grey levels
    #[arg(long, value_name = "SIGMA", default_value_t = 1.5, value_parser = within(0.0..=100.0))]
    noise: f64,
    /// A rolling shutter's time from the first row to the last. A bag cannot state it: track one with readout_time_ms
    #[arg(long, value_name = "MS", default_value_t = 0.0, value_parser = within(0.0..=1e3 * MAX_READOUT_TIME_S))]
    readout_ms: f64,
    /// Add an IMU at 200 Hz, with the default noise
    #[arg(long)]
    imu: bool,
}

fn size(text: &str) -> Result<[usize; 2], String> {
    let side = |text: &str| text.parse().ok().filter(|&side| side <= MAX_SIDE);
    let sides = text.split_once(['x', 'X']).and_then(|(width, height)| Some([side(width)?, side(height)?]));
    sides.ok_or_else(|| format!("give a size such as 1280x720, with sides of at most {MAX_SIDE}"))
}

enum Sink {
    Folder(asl_writer::Writer),
    Bag(Box<bag::Writer>),
}

impl Sink {
    /// Adds the samples up to a time from the start.
    fn add_imu(&mut self, imu: &Imu, simulator: &mut ImuSimulator, elapsed_ns: i64) -> Result<()> {
        let mut samples = simulator.samples_until(elapsed_ns, standard_path);
        samples.iter_mut().for_each(|sample| sample.stamp_ns += START_NS);
        match self {
            Self::Folder(folder) => folder.add_imu(imu, &samples),
            Self::Bag(bag) => bag.add_imu(&samples),
        }
    }
}

/// Turned and off the origin, so that a reader which drops its mount shows it.
fn standard_imu() -> Imu {
    Imu::new(Isometry3::new(Vector3::new(0.05, -0.02, 0.03), Vector3::z() * std::f64::consts::FRAC_PI_2))
}

fn rig(&Arguments { pairs, size, lens, depth, readout_ms, imu, .. }: &Arguments) -> Result<Rig> {
    let standard = if depth { standard_depth_rig } else { standard_rig };
    let mut cameras = standard(pairs.into(), size, lens)?.cameras().to_vec();
    cameras.iter_mut().for_each(|camera| camera.readout_time_s = readout_ms / 1e3);
    let rig = if depth { Rig::from_depth_cameras(cameras) } else { Rig::from_consecutive_pairs(cameras) }?;
    Ok(if imu { rig.with_imu(standard_imu())? } else { rig })
}

pub fn simulate(arguments: &Arguments) -> Result<ExitCode> {
    let out = &std::path::absolute(&arguments.out)?;
    let is_free = out.read_dir().map_or(out.symlink_metadata().is_err(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists and is not an empty folder: remove it, or name a new one", arguments.out.display());
    let rig = rig(arguments)?;
    let interrupt = Interrupt::catch()?;

    // The recording gets its name only when it is whole.
    let write = || -> Result<bool> {
        // A folder that exists is filled and not replaced: it may be a link, a mount or a shell's working directory.
        let exists = out.is_dir();
        let parent = if exists { out } else { out.parent().unwrap_or(Path::new("/")) };
        std::fs::create_dir_all(parent)?;
        let staging = tempfile::Builder::new().prefix(".rigodom.").tempdir_in(parent)?;
        let folder = staging.path().join("recording");
        let mut truth = Staged::create(&folder, "truth.tum")?;
        let mut sink = match arguments.bag {
            true => Sink::Bag(Box::new(bag::Writer::create(&folder, &rig)?)),
            false => Sink::Folder(asl_writer::Writer::create(&folder, &rig, arguments.rate)?),
        };
        let (mut simulator, &Arguments { frames, rate, .. }) = (Simulator::new(&rig, arguments.seed), arguments);
        simulator.noise = arguments.noise as f32;
        let depth_cameras = rig.depth_cameras().to_vec();
        let render = move |frame: u32| {
            let elapsed_ns = (f64::from(frame) * 1e9 / rate).round();
            let (stamp_ns, time_s) = (START_NS + elapsed_ns as i64, elapsed_ns / 1e9);
            let depth = |&camera: &usize| {
                let path = |after_s| standard_path(time_s + DEPTH_DELAY_NS as f64 / 1e9 + after_s);
                Shot { camera, stamp_ns: stamp_ns + DEPTH_DELAY_NS, content: simulator.depth_along(camera, path) }
            };
            let shots = simulator.shots_along(stamp_ns, |after_s| standard_path(time_s + after_s));
            Ok((stamp_ns, time_s, shots, Vec::from_iter(depth_cameras.iter().map(depth))))
        };
        let sets = prefetch(SETS_AHEAD, move |offer| Ok(_ = (0..frames).try_for_each(offer)), render)?;
        let mut imu = rig.imu().map(|imu| (imu, ImuSimulator::new(*imu, 0, IMU_PERIOD_NS, arguments.seed)));
        let mut elapsed_ns = 0;
        for set in
            terminal::progress("rendering", frames as usize).wrap_iter(sets).take_while(|_| !interrupt.is_raised())
        {
            let (stamp_ns, time_s, shots, depths) = set?;
            let world_from_base = standard_path(time_s);
            truth.line(tum_line(stamp_ns, &world_from_base))?;
            elapsed_ns = stamp_ns - START_NS;
            imu.iter_mut().try_for_each(|(imu, simulator)| sink.add_imu(imu, simulator, elapsed_ns))?;
            match &mut sink {
                Sink::Folder(folder) => folder.add(stamp_ns, &world_from_base, &shots)?,
                Sink::Bag(bag) => bag.add(stamp_ns, &world_from_base, &standard_twist(time_s), &shots, &depths)?,
            }
        }
        if interrupt.is_raised() {
            return Ok(false);
        }
        // The last frame set needs a sample at or after its instant.
        imu.iter_mut().try_for_each(|(imu, simulator)| sink.add_imu(imu, simulator, elapsed_ns + IMU_PERIOD_NS))?;
        match sink {
            Sink::Folder(folder) => folder.finish()?,
            Sink::Bag(bag) => bag.finish()?,
        }
        output::commit([truth])?;
        if exists {
            for entry in folder.read_dir()? {
                let entry = entry?;
                std::fs::rename(entry.path(), out.join(entry.file_name()))?;
            }
        } else {
            std::fs::rename(folder, out)?;
        }
        Ok(true)
    };
    if !write().with_context(|| cannot_write(&arguments.out))? {
        return Ok(terminal::INTERRUPTED.into());
    }
    let ([width, height], cameras) = (arguments.size, rig.cameras().len());
    let plural = if cameras == 1 { "" } else { "s" };
    terminal::print(format!(
        "{}: {} frame sets of {cameras} camera{plural}, {width}x{height}",
        arguments.out.display(),
        arguments.frames
    ))?;
    Ok(ExitCode::SUCCESS)
}
