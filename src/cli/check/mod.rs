//! `rigodom check`.

mod depth;
mod epipolar;
mod facts;
mod imu;
mod recording;
mod timing;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use facts::{CameraFacts, Facts, PairFacts};

use super::input::{CompanionArguments, InputArguments};
use super::terminal;
use crate::calibration::{Calibration, CameraModel, Options};
use crate::pipeline::Findings;
use crate::pipeline::checks::implausible_calibration;
use crate::pipeline::mapping::in_pieces;
use crate::pipeline::params::table::DEFINITIONS;
use crate::pipeline::params::{Loaded, Params, is_parameter_file};
use crate::recording::folder::require;
use crate::recording::{ImuWish, Recording};
use crate::rig::plausibility::doubt;
use crate::warning::{Code, Refusal, Warning};
use crate::{Parameters, map};

/// Cameras whose axes are further apart than this are no attempt at a stereo pair.
const FACING_APART_DEG: f64 = 120.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording, a parameter file, the files of one calibration, a saved map, or any of these together
    #[arg(required_unless_present = "rig", value_name = "INPUT|FILE")]
    paths: Vec<PathBuf>,
    /// A file or folder of the calibration, as `run` takes it
    #[arg(long, value_name = "FILE")]
    rig: Vec<PathBuf>,
    /// A camera of the bag, in place of those found. Repeat it in the order of the cameras
    #[arg(long, value_name = "IMAGE_TOPIC[,INFO_TOPIC]")]
    camera: Vec<String>,
    #[command(flatten)]
    companions: CompanionArguments,
    /// The IMU's topic in the bag, in place of the one found
    #[arg(long, value_name = "TOPIC")]
    imu: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Prints what could be read even of an input that is then refused.
pub fn check(arguments: &Arguments) -> Result<ExitCode> {
    let (mut facts, mut findings) = (Facts::default(), Findings::default());
    let verdict = examine(arguments, &mut facts, &mut findings);
    let error = verdict.as_ref().err();
    let messages = findings.list().into_iter().map(|finding| finding.message);
    facts.problems = messages.chain(error.map(|error| format!("{error:#}"))).collect();
    if let Some(Refusal(causes)) = error.and_then(|error| error.downcast_ref()) {
        causes.iter().for_each(|cause| findings.add_refusal(cause.clone()));
    }
    facts.findings = findings.list();
    let text = if arguments.json { serde_json::to_string_pretty(&facts)? } else { facts.to_text() };
    if !text.is_empty() {
        terminal::print(text)?;
    }
    verdict.map(|()| ExitCode::SUCCESS)
}

fn examine(arguments: &Arguments, facts: &mut Facts, findings: &mut Findings) -> Result<()> {
    arguments.paths.iter().chain(&arguments.rig).try_for_each(|path| require(path))?;
    let (maps, others): (Vec<_>, Vec<_>) = arguments.paths.iter().cloned().partition(|path| map::holds_map(path));
    ensure!(maps.len() <= 1, "check one map at a time");
    facts.map = maps.first().map(|folder| map::describe(folder)).transpose()?;
    let in_pieces = facts.map.as_ref().and_then(|map| in_pieces(map.keyframes - map.main_keyframes, map.keyframes));
    in_pieces.into_iter().for_each(|warning| findings.add(warning));
    let (recordings, files): (Vec<_>, Vec<_>) = others.into_iter().partition(|path| Recording::is_at(path));
    let (params_files, mut rig): (Vec<_>, Vec<_>) = files.into_iter().partition(|path| is_parameter_file(path));
    rig.extend_from_slice(&arguments.rig);
    ensure!(recordings.len() <= 1 && params_files.len() <= 1, "check one recording and one parameter file at a time");
    let params = params_files.first().map(|path| parameters(path, facts, findings)).transpose()?;
    if let Some(path) = recordings.first() {
        let input = InputArguments {
            rig,
            params: params_files.first().cloned(),
            camera: arguments.camera.clone(),
            companions: arguments.companions.clone(),
            imu: arguments.imu.clone(),
            imu_wish: ImuWish::IfPresent,
            ..InputArguments::plain(path)
        };
        return recording::examine(input, facts, findings);
    }
    if rig.is_empty() {
        rig.extend(
            params.iter().filter(|params| !params.rig_file.is_empty()).map(|params| PathBuf::from(&params.rig_file)),
        );
    }
    if !rig.is_empty() {
        calibration(Calibration::read(&rig)?, &params.unwrap_or_default(), facts, findings)?;
    }
    Ok(())
}

fn parameters(path: &Path, facts: &mut Facts, findings: &mut Findings) -> Result<Params> {
    let Loaded { params, warnings } = Parameters::new().read_file(path)?.load()?;
    warnings.into_iter().for_each(|warning| findings.add(warning));
    for definition in DEFINITIONS {
        let value = (definition.get)(&params);
        let is_default = value == (definition.get)(&Params::default());
        facts.add_parameter(definition.name, serde_json::from_str(&value.to_string())?, is_default);
    }
    Ok(params)
}

/// Pairs the cameras as the node would.
fn calibration(mut file: Calibration, params: &Params, facts: &mut Facts, findings: &mut Findings) -> Result<()> {
    facts.cameras = file.cameras.iter().map(CameraFacts::of_file).collect();
    file.imu.faults.iter().for_each(|fault| findings.add(Warning::new(Code::ImuUnreadable, fault).about(fault)));
    let (source, has_depth) = (file.source.clone(), params.uses_depth());
    if has_depth {
        file = file.with_lone_camera_placed();
    }
    let placed: Vec<_> = file.cameras.iter().map_while(|camera| camera.rig_from_camera).collect();
    if placed.len() < 2 && !has_depth {
        let file = file.trusted()?;
        let of_one = "give the other camera's file too, or use it with tracking_mode: 2 if it has depth";
        let fix = if file.cameras.len() == 1 { of_one } else { "TF must place them" };
        let warning = Warning::new(Code::NoStereoPartner, format!("{source} has no stereo pair: {fix}"));
        findings.add(warning.of_cameras(Vec::from_iter(0..file.cameras.len())));
        return Ok(());
    }
    if let [first, second] = placed[..]
        && !has_depth
        && first.inv_mul(&second).transform_vector(&nalgebra::Vector3::z()).z < FACING_APART_DEG.to_radians().cos()
    {
        let message = format!("{source}: its cameras face opposite ways, so they are not a stereo pair");
        findings.add(Warning::new(Code::NoStereoPartner, message).of_cameras([0, 1]));
        return file.trusted().map(drop);
    }

    let unplaced = file.cameras.split_off(placed.len());
    // Nothing depends much on a size that the file does not give.
    for CameraModel { size, lens, .. } in &mut file.cameras {
        size.get_or_insert(lens.centre().map(|centre| (2.0 * centre) as usize + 1));
    }
    // A file alone says nothing of the base or the topics.
    let params = Params { camera_optical_frames: Vec::new(), num_cameras: placed.len(), ..params.clone() };
    if !placed.is_empty() {
        params.check_cameras(placed.len())?;
    }
    let Options { stereo_pairs, depth_cameras, mask, .. } = params.calibration_options();
    let assembly = file.assemble_alone(Options { stereo_pairs, depth_cameras, mask, ..Options::default() });
    if let Some(rig) = &assembly.rig {
        facts.pairs = PairFacts::of(rig, &assembly.inputs);
        let pairs = rig.pairings_by(&assembly.inputs).into_iter().enumerate();
        let doubts = pairs.filter_map(|(pair, pairing)| Some(implausible_calibration(pairing, &doubt(rig, pair)?)));
        doubts.for_each(|doubt| findings.add(doubt));
    }
    assembly.doubts.into_iter().for_each(|doubt| findings.add(doubt));
    file.trusted_with(assembly.refusals)?;
    for (camera, CameraModel { name, .. }) in (placed.len()..).zip(unplaced) {
        let message = format!("{source} does not place {name}: TF must");
        findings.add(Warning::new(Code::MissingMount, message).of_cameras([camera]));
    }
    Ok(())
}
