//! `rigodom check`.

mod epipolar;
mod findings;
mod recording;
mod timing;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use findings::{CameraFacts, Findings, PairFacts};
use tracing::warn;

use super::input::Input;
use super::terminal;
use crate::calibration::files::{CalibrationFile, CameraCalibration};
use crate::calibration::{Bearing, Calibrator, Topics};
use crate::pipeline::params::{DEFINITIONS, Loaded, Loader, Params};
use crate::recording::Recording;
use crate::recording::folder::require;
use crate::text::document::read_document;

/// Cameras whose axes are further apart than this are no attempt at a stereo pair.
const FACING_APART_DEG: f64 = 120.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording, a parameter file, the files of one calibration, or any of these together
    #[arg(required = true, value_name = "INPUT|FILE")]
    paths: Vec<PathBuf>,
    /// A camera of the bag, in place of those found. Repeat it in the order of the cameras
    #[arg(long, value_name = "IMAGE_TOPIC[,INFO_TOPIC]")]
    camera: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Prints what could be read even of an input that is then refused.
pub fn check(arguments: &Arguments) -> Result<ExitCode> {
    let mut findings = Findings::default();
    let verdict = examine(arguments, &mut findings);
    findings.problems = terminal::warnings();
    findings.problems.extend(verdict.as_ref().err().map(|error| format!("{error:#}")));
    let text = if arguments.json { serde_json::to_string_pretty(&findings)? } else { findings.to_text() };
    if !text.is_empty() {
        terminal::print(text)?;
    }
    verdict.map(|()| ExitCode::SUCCESS)
}

fn examine(arguments: &Arguments, findings: &mut Findings) -> Result<()> {
    arguments.paths.iter().try_for_each(|path| require(path))?;
    let (recordings, files): (Vec<_>, Vec<_>) =
        arguments.paths.iter().cloned().partition(|path| Recording::is_at(path));
    let (params_files, mut rig): (Vec<_>, Vec<_>) = files.into_iter().partition(|path| is_params_file(path));
    ensure!(recordings.len() <= 1 && params_files.len() <= 1, "check one recording and one parameter file at a time");
    let params = params_files.first().map(|path| parameters(path, findings)).transpose()?;
    if let Some(path) = recordings.first() {
        let input = Input {
            rig,
            params: params_files.first().cloned(),
            camera: arguments.camera.clone(),
            ..Input::plain(path)
        };
        return recording::examine(input, findings);
    }
    if rig.is_empty() {
        rig.extend(
            params.iter().filter(|params| !params.rig_file.is_empty()).map(|params| PathBuf::from(&params.rig_file)),
        );
    }
    if !rig.is_empty() {
        calibration(CalibrationFile::read(&rig)?, params.unwrap_or_default(), findings)?;
    }
    Ok(())
}

fn is_params_file(path: &Path) -> bool {
    fn has_section(tree: &serde_json::Value) -> bool {
        tree.as_object().is_some_and(|keys| keys.contains_key("ros__parameters") || keys.values().any(has_section))
    }
    path.is_file() && read_document(path).is_ok_and(|tree| has_section(&tree))
}

fn parameters(path: &Path, findings: &mut Findings) -> Result<Params> {
    let mut loader = Loader::default();
    loader.read_file(path)?;
    let Loaded { params, warnings } = loader.finish()?;
    warnings.iter().for_each(|warning| warn!("{warning}"));
    for definition in DEFINITIONS {
        let value = (definition.get)(&params);
        let is_default = value == (definition.get)(&Params::default());
        findings.add_parameter(definition.name, serde_json::from_str(&value.to_string())?, is_default);
    }
    Ok(params)
}

/// Pairs the cameras as the node would.
fn calibration(file: CalibrationFile, params: Params, findings: &mut Findings) -> Result<()> {
    findings.cameras = file.cameras.iter().map(CameraFacts::of_file).collect();
    let (mut file, source) = (file.clone(), file.source);
    let placed: Vec<_> = file.cameras.iter().map_while(|camera| camera.rig_from_camera).collect();
    if placed.len() < 2 {
        let file = file.trusted()?;
        let fix = if file.cameras.len() == 1 { "give the other camera's file too" } else { "TF must place them" };
        warn!("{source} has no stereo pair: {fix}");
        return Ok(());
    }
    if let [first, second] = placed[..]
        && first.inv_mul(&second).transform_vector(&nalgebra::Vector3::z()).z < FACING_APART_DEG.to_radians().cos()
    {
        warn!("{source}: its cameras face opposite ways, so they are not a stereo pair");
        return file.trusted().map(drop);
    }

    // Nothing depends much on a size that the file does not give.
    for CameraCalibration { size, lens, .. } in &mut file.cameras {
        size.get_or_insert(lens.centre().map(|centre| (2.0 * centre) as usize + 1));
    }
    let topics =
        file.cameras[..placed.len()].iter().map(|camera| Topics { image: camera.name.clone(), info: String::new() });
    let mut stated = file.stated(false);
    stated.cameras.truncate(placed.len());
    stated.on_base = true;
    // A file alone says nothing of the base or the topics.
    let params = Params {
        base_frame: Params::default().base_frame,
        camera_optical_frames: Vec::new(),
        rectified_images: false,
        enable_ground_constraint_in_odometry: false,
        ..params
    };
    params.check_cameras(placed.len())?;
    let found = Calibrator::new(&params, topics.collect(), stated).update().unwrap_or_default();
    findings.pairs = found.rig.map(|rig| PairFacts::of(&rig, &found.inputs)).unwrap_or_default();
    for remark in found.remarks {
        match remark.bearing {
            Bearing::Source => {}
            Bearing::Refused => file.faults.push(remark.text),
            _ => warn!("{}", remark.text),
        }
    }
    let file = file.trusted()?;
    file.cameras[placed.len()..].iter().for_each(|camera| warn!("{source} does not place {}: TF must", camera.name));
    Ok(())
}
