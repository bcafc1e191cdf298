//! Any recording as the messages that the node would have received.

pub(crate) mod asl;
pub(crate) mod bag;
pub(crate) mod folder;
mod kitti;
mod play;
pub(crate) mod prefetch;
pub(crate) mod trajectory;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
pub use play::Event;
use tracing::{info, warn};

use crate::calibration::files::{CalibrationFile, CameraCalibration, RigFrame};
use crate::calibration::{Bearing, Calibration, Calibrator, Stated, Topics, is_rectified};
use crate::messages::cdr::POSE_KINDS;
use crate::pipeline::Pipeline;
use crate::pipeline::params::Params;
use crate::text::names::has_extension;
use crate::{Distortion, Rig};
use bag::cameras::{self, Wishes};
use bag::survey::Survey;
use bag::{Bag, Topic};
use folder::{Folder, require};
use trajectory::Trajectory;

/// What a user says about a recording.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Each as `IMAGE_TOPIC[,INFO_TOPIC]`.
    pub cameras: Vec<String>,
    /// Calibration files, in place of the parameter `rig_file`.
    pub rig: Vec<PathBuf>,
    /// A file, or a topic of a bag.
    pub truth: Option<PathBuf>,
    /// From the first image.
    pub start_s: f64,
    pub duration_s: Option<f64>,
}

/// An opened recording.
pub struct Recording {
    pub path: PathBuf,
    /// A folder's cameras have the names of their own folders.
    pub cameras: Vec<Topics>,
    /// The true poses of the base, unless they come as [`Event::Truth`].
    pub truth: Option<Trajectory>,
    source: Source,
    /// The part to play, in nanoseconds from the first image.
    window_ns: std::ops::Range<i64>,
}

enum Source {
    Folder(Folder),
    Bag { bag: Bag, survey: Box<Survey>, file: Option<CalibrationFile>, truth: Option<Topic> },
}

impl Recording {
    /// Whether a path looks like a recording.
    pub fn is_at(path: &Path) -> bool {
        let has_images = |root: PathBuf| ["data.csv", "data"].iter().any(|name| root.join("cam0").join(name).exists());
        asl::root(path).is_some_and(has_images)
            || kitti::is_at(path)
            || Bag::is_at(path)
            || has_extension(path, &["bag"])
    }

    /// Opens an ASL folder, a KITTI sequence or a ROS 2 bag.
    pub fn open(path: &Path, options: &Options, params: &Params) -> Result<Self> {
        require(path)?;
        let rig = if options.rig.is_empty() && !params.rig_file.is_empty() {
            &vec![params.rig_file.clone().into()]
        } else {
            &options.rig
        };
        let file = (!rig.is_empty()).then(|| CalibrationFile::read(rig)?.trusted()).transpose()?;
        let (cameras, source, own_truth) = if let Some(root) = asl::root(path) {
            of_folder(asl::open(&root, file)?, asl::truth_file(&root))
        } else if kitti::is_at(path) {
            of_folder(kitti::open(path, file)?, kitti::truth_file(path))
        } else if Bag::is_at(path) {
            open_bag(path, options, params, file).map(|(cameras, source)| (cameras, source, None))?
        } else if has_extension(path, &["bag"]) {
            bail!("{}: it is a ROS 1 bag: convert it with `rosbags-convert`", path.display())
        } else {
            bail!("{}: it is not an ASL folder (mav0/cam0), a KITTI sequence (image_0) or a ROS 2 bag", path.display())
        };
        let is_folder = matches!(source, Source::Folder(_));
        ensure!(
            !is_folder || options.cameras.is_empty(),
            "{}: --camera names the topics of a bag, and this is none",
            path.display()
        );
        ensure!(cameras.len() >= 2, "{}: it has one camera, and a stereo pair needs two", path.display());

        let [start_ns, end_ns] = [0.0, options.duration_s.unwrap_or(f64::INFINITY)]
            .map(|after_s| ((options.start_s + after_s) * 1e9).round() as i64);
        let mut recording = Self { path: path.into(), cameras, truth: None, source, window_ns: start_ns..end_ns };
        let truth_is_topic = matches!(recording.source, Source::Bag { truth: Some(_), .. });
        if let Some(file) = options.truth.clone().or(own_truth).filter(|_| !truth_is_topic) {
            let frames =
                || if kitti::is_at(path) { kitti::stamps(path) } else { Ok(recording.stamps()?.swap_remove(0)) };
            recording.truth = Some(Trajectory::read(&file, frames)?);
        }
        Ok(recording)
    }

    /// The parameters that suit this recording, where they are not the defaults. Values are written as YAML.
    pub fn suggestions(&self, params: &Params) -> Vec<(&'static str, String)> {
        let mut suggestions = Vec::new();
        let bends =
            |file: &CalibrationFile| file.cameras.iter().any(|camera| *camera.lens.distortion() != Distortion::None);
        let (is_raw, survey) = match &self.source {
            Source::Folder(folder) => (bends(&folder.calibration), None),
            Source::Bag { bag, survey, file, .. } => {
                let mut infos = self.cameras.iter().filter_map(|camera| survey.infos.get(&camera.info));
                let bends = file.as_ref().is_some_and(bends)
                    || infos
                        .any(|info| info.distortion_model == "equidistant" || info.d.iter().any(|&term| term != 0.0));
                // A calibration made on a rectified topic describes it as it is.
                let calibrated = file.iter().flat_map(|file| &file.cameras);
                let own: Vec<_> = calibrated.filter_map(|camera| recorded_topic(bag, camera)).collect();
                let is_undistorted = |camera: &Topics| is_rectified(&camera.image) && !own.contains(&camera.image);
                (bends && !self.cameras.iter().any(is_undistorted), Some(survey))
            }
        };
        if is_raw {
            suggestions.push(("rectified_images", "false".into()));
        }
        let Some(survey) = survey else { return suggestions };
        if self.cameras.iter().all(|camera| camera.image.ends_with("/compressed")) {
            suggestions.push(("image_transport", "compressed".into()));
        }
        let places_rig = |base_frame: &&str| {
            let (base_frame, num_cameras) = (base_frame.to_string(), self.cameras.len());
            let params = Params { base_frame, num_cameras, rectified_images: !is_raw, ..params.clone() };
            self.calibration(&params)
                .is_ok_and(|found| found.remarks.iter().all(|remark| remark.bearing != Bearing::Missing))
        };
        let first = &self.cameras[0];
        let of_image = survey.images.get(&first.image).and_then(|glimpse| Some(&glimpse.as_ref().ok()?.frame));
        let root = survey
            .infos
            .get(&first.info)
            .map(|info| &info.header.frame_id)
            .or(of_image)
            .and_then(|frame| survey.static_root(frame));
        if let Some(base @ 1..) = [Some(params.base_frame.as_str()), root, Some("")]
            .iter()
            .position(|base| base.as_ref().is_some_and(places_rig))
        {
            suggestions.push((
                "base_frame",
                serde_json::Value::from(root.filter(|_| base == 1).unwrap_or_default()).to_string(),
            ));
        }
        suggestions
    }

    /// Whether the images come from a bag.
    pub fn is_bag(&self) -> bool {
        matches!(self.source, Source::Bag { .. })
    }

    /// The name of the calibration, if it has a lens with distortion and no rectified form of it.
    pub fn raw_only_calibration(&self) -> Option<&str> {
        let is_raw_only =
            |camera: &CameraCalibration| camera.rectified.is_none() && *camera.lens.distortion() != Distortion::None;
        self.file().filter(|file| file.cameras.iter().any(is_raw_only)).map(|file| file.source.as_str())
    }

    /// Whether its calibration file gives `rectified_images` a choice.
    pub fn has_rectified_lens(&self) -> bool {
        self.file().is_some_and(|file| file.cameras.iter().any(|camera| camera.rectified.is_some()))
    }

    /// The model of the lens that a camera is tracked with, as its calibration names it.
    pub fn model(&self, camera: usize, params: &Params) -> &str {
        let rectified = params.rectified_images;
        let named = match (self.file().and_then(|file| file.cameras.get(camera)), &self.source) {
            (Some(stated), _) if !rectified || stated.rectified.is_none() => Some(&stated.model),
            (None, Source::Bag { survey, .. }) if !rectified => {
                survey.infos.get(&self.cameras[camera].info).map(|info| &info.distortion_model)
            }
            _ => None,
        };
        named.filter(|name| !name.is_empty()).map_or("pinhole", String::as_str)
    }

    fn file(&self) -> Option<&CalibrationFile> {
        match &self.source {
            Source::Folder(folder) => Some(&folder.calibration),
            Source::Bag { file, .. } => file.as_ref(),
        }
    }

    /// The rig that the recording starts with, and the index here of each of its cameras.
    ///
    /// The node would leave out a pair that it refuses and go on. Here that is an error, as the user can mend it first.
    pub fn rig(&self, params: &Params) -> Result<(Rig, Vec<usize>)> {
        let found = self.calibration(params).with_context(|| self.path.display().to_string())?;
        let is_refused = found.remarks.iter().any(|remark| remark.bearing == Bearing::Refused);
        if let Some(rig) = found.rig.filter(|_| !is_refused) {
            return Ok((rig, found.inputs));
        }
        let faults = found.remarks.iter().filter(|remark| !matches!(remark.bearing, Bearing::Source | Bearing::Hint));
        let mut faults: Vec<_> = faults.map(|remark| remark.text.replace("waiting for", "it lacks")).collect();
        faults.dedup();
        bail!("{}: {}", self.path.display(), faults.join("; "))
    }

    /// The node's pipeline, already told the calibration that the recording starts with.
    pub fn pipeline(&self, params: &Params) -> Result<Pipeline> {
        // Whatever the calibration lacks now is not on its way.
        let mut params = Params { startup_timeout_s: 0.0, ..params.clone() };
        // The default is for 30 Hz, and would call every frame of a slower recording late.
        if params.image_jitter_threshold_ms == Params::default().image_jitter_threshold_ms {
            params.image_jitter_threshold_ms = f64::INFINITY;
        }
        let mut pipeline = Pipeline::new(&params, self.topics(&params)?.into(), self.stated(&params))?;
        if let Source::Bag { survey, .. } = &self.source {
            pipeline.on_transforms(&survey.transforms());
            self.first_infos(&params).for_each(|(camera, info)| pipeline.on_camera_info(camera, info));
        }
        Ok(pipeline)
    }

    fn calibration(&self, params: &Params) -> Result<Calibration> {
        let topics = self.topics(params)?;
        let mut calibrator = Calibrator::new(params, topics.into(), self.stated(params));
        if let Source::Bag { survey, .. } = &self.source {
            calibrator.on_transforms(&survey.transforms());
            self.first_infos(params).for_each(|(camera, info)| calibrator.on_camera_info(camera, info));
            for (camera, Topics { image, .. }) in topics.iter().enumerate() {
                let Some(Ok(glimpse)) = survey.images.get(image) else { continue };
                calibrator
                    .on_image(camera, glimpse.size, &glimpse.frame)
                    .map_err(anyhow::Error::msg)
                    .with_context(|| image.clone())?;
            }
        }
        Ok(calibrator.update().unwrap_or_default())
    }

    /// The first `num_cameras` cameras.
    fn topics(&self, params: &Params) -> Result<&[Topics]> {
        let (wanted, found) = (params.num_cameras, self.cameras.len());
        params.check_cameras(wanted)?;
        self.cameras.get(..wanted).with_context(|| format!("num_cameras is {wanted}, but the recording has {found}"))
    }

    fn first_infos(&self, params: &Params) -> impl Iterator<Item = (usize, crate::messages::CameraInfo)> {
        let info = |(camera, topics): (usize, &Topics)| match &self.source {
            Source::Bag { survey, .. } => Some((camera, survey.infos.get(&topics.info)?.clone())),
            Source::Folder(_) => None,
        };
        self.cameras.iter().take(params.num_cameras).enumerate().filter_map(info)
    }

    fn stated(&self, params: &Params) -> Stated {
        let mut stated = self.file().map(|file| file.stated(params.rectified_images)).unwrap_or_default();
        stated.cameras.truncate(params.num_cameras);
        stated
    }
}

fn of_folder(folder: Folder, truth: Option<PathBuf>) -> (Vec<Topics>, Source, Option<PathBuf>) {
    let cameras = folder.names.iter().map(|name| Topics { image: name.clone(), info: String::new() }).collect();
    (cameras, Source::Folder(folder), truth)
}

fn open_bag(
    path: &Path,
    options: &Options,
    params: &Params,
    mut file: Option<CalibrationFile>,
) -> Result<(Vec<Topics>, Source)> {
    let bag = Bag::open(path)?;
    let calibrated = file.iter().flat_map(|file| &file.cameras);
    let of_file: Option<Vec<_>> = calibrated.clone().map(|camera| recorded_topic(&bag, camera)).collect();
    let is_unmatched =
        options.cameras.is_empty() && of_file.is_none() && calibrated.clone().any(|camera| camera.topic.is_some());
    let wishes = Wishes {
        named: if options.cameras.is_empty() { &of_file.unwrap_or_default() } else { &options.cameras },
        rectified: params.rectified_images && calibrated.clone().all(|camera| camera.rectified.is_some()),
        needs_info: file.is_none(),
    };
    let (cameras, survey) = cameras::find(&bag, &wishes)?;
    if let Some(file) = file.as_ref().filter(|_| is_unmatched) {
        match_by_order(&bag, file, &cameras)?;
    }
    for (index, Topics { image, info }) in cameras.iter().enumerate() {
        info!(
            "camera {index}: {image}, calibrated by {}",
            file.as_ref().filter(|file| index < file.cameras.len()).map_or(info, |file| &file.source)
        );
    }
    // With no TF to tie the cameras to a base, the IMU that they were calibrated on is the best there is.
    if let Some(file) =
        file.as_mut().filter(|file| file.frame == RigFrame::Imu && survey.transforms().transforms.is_empty())
    {
        info!("the bag has no TF: poses are those of the IMU in {}", file.source);
        file.frame = RigFrame::Body;
    }
    let truth = truth_topic(&bag, options.truth.as_deref()).with_context(|| path.display().to_string())?;
    Ok((cameras, Source::Bag { bag, survey: Box::new(survey), file, truth }))
}

/// The bag's topic for the one that a camera was calibrated on, compressed or not.
fn recorded_topic(bag: &Bag, camera: &CameraCalibration) -> Option<String> {
    let named = camera.topic.as_deref()?;
    let other = named.strip_suffix("/compressed").map_or_else(|| format!("{named}/compressed"), String::from);
    let topic = [named, &other].into_iter().filter_map(|name| bag.topic(name)).find(|topic| topic.messages > 0)?;
    Some(topic.name.clone())
}

/// A file whose topics the bag lacks goes to the cameras in their order, unless they may well be other cameras.
fn match_by_order(bag: &Bag, file: &CalibrationFile, cameras: &[Topics]) -> Result<()> {
    let unmatched = file.cameras.iter().filter(|camera| recorded_topic(bag, camera).is_none());
    let unmatched: Vec<_> = unmatched.map(|camera| camera.topic.as_deref().unwrap_or(&camera.name)).collect();
    let cause = format!("{}: it has no topic for {} of {}", bag.path.display(), unmatched.join(", "), file.source);
    let images: Vec<_> = cameras.iter().map(|camera| camera.image.as_str()).collect();
    let is_misplaced = |(index, camera): (usize, &CameraCalibration)| {
        recorded_topic(bag, camera).is_some_and(|topic| images.get(index) != Some(&topic.as_str()))
    };
    ensure!(
        cameras.len() <= file.cameras.len() && !file.cameras.iter().enumerate().any(is_misplaced),
        "{cause}: name the file's cameras in its order with --camera, from [{}]",
        images.join(", ")
    );
    warn!("{cause}, so the file goes to {}: name others with --camera", images.join(", "));
    Ok(())
}

/// The topic that the user names, unless that is a file; else one with `truth` in its name.
fn truth_topic(bag: &Bag, named: Option<&Path>) -> Result<Option<Topic>> {
    let candidates: Vec<_> = bag.topics_of_kind(&POSE_KINDS).collect();
    let topic = match named {
        Some(file) if file.is_file() => None,
        Some(name) => {
            Some(bag.topic(&name.to_string_lossy()).filter(|topic| candidates.contains(topic)).with_context(|| {
                let names: Vec<_> = candidates.iter().map(|topic| topic.name.as_str()).collect();
                format!("the truth {} is no file, and none of its pose topics [{}]", name.display(), names.join(", "))
            })?)
        }
        None => candidates.into_iter().find(|topic| topic.name.to_lowercase().contains("truth")),
    };
    Ok(topic.inspect(|topic| info!("truth: {}", topic.name)).cloned())
}
