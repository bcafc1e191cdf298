//! The arguments that name a recording and say how to track it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tracing::{info, warn};

use super::{BackendChoice, within};
use crate::pipeline::params::{Loaded, Loader, Params};
use crate::recording::{Options, Recording};

/// A year. It keeps every time in nanoseconds far from overflow.
const MAX_SECONDS: f64 = 31_536_000.0;

/// A parameter's name and its value, written as in YAML.
pub type Setting = (String, String);

#[derive(Default, clap::Args)]
pub struct Input {
    /// An ASL folder, a KITTI sequence, or a ROS 2 bag's folder or file
    pub input: PathBuf,
    /// A calibration file or folder, in place of the recording's own. Repeat it for left.yaml and right.yaml
    #[arg(long, value_name = "FILE")]
    pub rig: Vec<PathBuf>,
    /// A ROS parameter file, as the node takes it
    #[arg(long, value_name = "FILE")]
    pub params: Option<PathBuf>,
    /// Where the image work runs [default: auto]
    #[arg(long)]
    pub backend: Option<BackendChoice>,
    /// The true poses: a TUM, KITTI or ASL file, or a topic of the bag
    #[arg(long, value_name = "FILE|TOPIC")]
    pub truth: Option<PathBuf>,
    /// A camera of the bag, in place of those found. Repeat it in the order of the cameras
    #[arg(long, value_name = "IMAGE_TOPIC[,INFO_TOPIC]")]
    pub camera: Vec<String>,
    /// Skip this many seconds from the first image
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0, value_parser = within(0.0..=MAX_SECONDS))]
    pub start: f64,
    /// Stop after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = within(0.001..=MAX_SECONDS))]
    pub duration: Option<f64>,
}

impl Input {
    /// A recording with no other argument.
    pub fn plain(path: &Path) -> Self {
        Self { input: path.into(), ..Self::default() }
    }

    /// Opens the recording, and says what was chosen for it.
    pub fn open(&self, settings: &[Setting]) -> Result<(Recording, Params)> {
        let Loaded { params: asked, warnings } = self.load(&[], settings)?;
        warnings.iter().for_each(|warning| warn!("{warning}"));
        let Self { camera, rig, truth, start, duration, .. } = self;
        let options = Options {
            cameras: camera.clone(),
            rig: rig.clone(),
            truth: truth.clone(),
            start_s: *start,
            duration_s: *duration,
        };
        let recording = Recording::open(&self.input, &options, &asked)?;
        let params = self.params_for(&recording, settings)?;
        self.tell_raw_or_rectified(&recording, settings, &asked, &params);
        if params.base_frame != asked.base_frame {
            let base = if params.base_frame.is_empty() { "camera 0" } else { &params.base_frame };
            info!("TF does not place the cameras on {}: poses are those of {base}", asked.base_frame);
        }
        if params.num_cameras < recording.cameras.len() {
            info!("num_cameras is {}: the recording's other cameras are left out", params.num_cameras);
        }
        Ok((recording, params))
    }

    fn tell_raw_or_rectified(&self, recording: &Recording, settings: &[Setting], asked: &Params, chosen: &Params) {
        let is_set = settings.iter().any(|(name, _)| name == "rectified_images");
        let has_rig = !self.rig.is_empty() || !asked.rig_file.is_empty();
        match recording.raw_only_calibration() {
            _ if !asked.rectified_images => {}
            Some(source) if is_set => warn!(
                "rectified_images=true has no effect, as {source} describes only raw images: for rectified ones, give \
                 a --rig with P or with no distortion"
            ),
            // A folder's own calibration leaves no choice.
            _ if !recording.is_bag() && !has_rig => {}
            Some(source) => info!("the images are taken as raw, as {source} describes no others"),
            None if !chosen.rectified_images => info!(
                "the images are taken as raw, as the calibration has distortion: --set rectified_images=true if they are not"
            ),
            None if !is_set && recording.has_rectified_lens() => {
                info!("the images are taken as rectified: --set rectified_images=false if they are not")
            }
            None => {}
        }
    }

    /// What suits the recording, then the file, then the settings, each overriding the one before.
    ///
    /// With a file nothing but the number of cameras is guessed, so that the result is the node's with that file.
    fn params_for(&self, recording: &Recording, settings: &[Setting]) -> Result<Params> {
        let mut guesses = vec![("num_cameras", recording.cameras.len().to_string())];
        if self.params.is_none() {
            guesses.extend(recording.suggestions(&self.load(&[], settings)?.params));
        }
        Ok(self.load(&guesses, settings)?.params)
    }

    /// The parameters with `--backend` applied, which is for this machine and not for a parameter file.
    pub fn on_backend(&self, params: &Params) -> Params {
        Params { backend: self.backend.map_or(params.backend, Into::into), ..params.clone() }
    }

    fn load(&self, guesses: &[(&str, String)], settings: &[Setting]) -> Result<Loaded> {
        let mut loader = Loader::default();
        guesses.iter().try_for_each(|(name, value)| loader.set(name, value))?;
        self.params.iter().try_for_each(|path| loader.read_file(path))?;
        settings.iter().try_for_each(|(name, value)| loader.set(name, value))?;
        Ok(loader.finish()?)
    }
}

/// Parses `NAME=VALUE`, or ROS's `NAME:=VALUE`. Unlike a file, which other nodes may share, it must name a parameter.
pub fn setting(text: &str) -> Result<Setting, String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    let name = name.trim_end_matches(':').trim();
    if !crate::pipeline::params::is_known(name) {
        return Err(crate::pipeline::params::unknown(name));
    }
    Ok((name.into(), value.trim().into()))
}
