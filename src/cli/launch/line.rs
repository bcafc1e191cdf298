//! The shell command that starts the node on the robot that recorded a bag.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::argument;
use super::setup::{Setup, full};
use crate::Player;
use crate::cli::input::InputArguments;
use crate::pipeline::params::Params;
use crate::recording::bag::scan::tf_topics;

/// `rate_hz` is that of the slowest camera.
pub fn launch_line(input: &InputArguments, player: &Player, rate_hz: Option<f64>) -> Result<String> {
    let mut params = player.params.clone();
    match &input.rig[..] {
        [] => {}
        [path] => params.rig_file = absolute(path)?,
        _ => bail!("rig_file is one path: put the calibration's files into a folder, and check that"),
    }
    let usual_ms = Params::default().image_jitter_threshold_ms;
    if let Some(rate_hz) = rate_hz.filter(|_| params.image_jitter_threshold_ms == usual_ms) {
        params.allow_frame_interval(1e3 / rate_hz);
    }
    let setup = Setup::of(&player.recording, params, &input.parameters(&[])?)?;

    let mut arguments = Vec::new();
    if let Some(path) = &input.params {
        arguments.push(("params_file", absolute(path)?));
    }
    arguments.extend(setup.changes().iter().map(|(name, value)| (*name, argument::to_text(value))));
    let rules = setup.remappings().into_iter().filter(|[from, to]| to.strip_prefix('/') != Some(from));
    let rules = Vec::from_iter(rules.chain(tf_remappings(player)?).map(|rule| rule.join(":=")));
    arguments.extend((!rules.is_empty()).then(|| ("remappings", rules.join(" "))));
    let words = arguments.iter().map(|(name, text)| format!(" {name}:={}", shell_word(text)));
    Ok(format!("ros2 launch rigodom rigodom.launch.py{}", String::from_iter(words)))
}

/// For a robot that keeps TF in a namespace.
fn tf_remappings(player: &Player) -> Result<Vec<[String; 2]>> {
    let topics = player.recording.bag().into_iter().flat_map(|source| tf_topics(&source.bag));
    let topics = topics.map(|topic| full(&topic.name)).collect::<Result<Vec<_>>>()?;
    let outermost = topics.iter().filter_map(|topic| Some(topic.rsplit_once('/')?.0)).min_by_key(|name| name.len());
    let rules = |namespace| ["/tf", "/tf_static"].map(|name| [name.into(), format!("{namespace}{name}")]);
    Ok(outermost.filter(|namespace| !namespace.is_empty()).into_iter().flat_map(rules).collect())
}

fn absolute(path: &Path) -> Result<String> {
    let text = std::path::absolute(path)?.into_os_string().into_string().ok();
    text.with_context(|| format!("the name of {} is not UTF-8: rename it", path.display()))
}

/// Text that a POSIX shell hands on unchanged.
fn shell_word(text: &str) -> String {
    match text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-./".contains(letter)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
