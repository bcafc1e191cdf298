//! The parameters of the node and of the command line, from ROS parameter files and single settings.

mod file;
mod table;
#[cfg(test)]
mod tests;
mod value;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use table::NO_EFFECT;
pub(crate) use table::{DEFINITIONS, Params, Qos, Transport};
pub(crate) use value::Value;

use crate::pipeline::sync::Limits;
use crate::{Error, MAX_CAMERAS, Result, Settings};

/// The node's default name, which is that of Isaac ROS Visual SLAM.
pub(crate) const NODE_NAME: &str = "visual_slam";
/// An unknown name at least this like a known one is taken for a slip of it.
const NEAR_MISS: f64 = 0.6;

impl Params {
    /// The part that the tracker takes.
    pub fn settings(&self) -> Settings {
        Settings {
            backend: self.backend,
            on_gpu_fault: self.on_gpu_fault,
            tensor_maps: self.tensor_maps,
            max_features: self.max_features,
            window_keyframes: self.window_keyframes,
            threads: self.threads,
            planar: self.enable_ground_constraint_in_odometry,
            max_coast_s: self.max_coast_s,
            covariance_scale: self.covariance_scale,
        }
    }

    pub(crate) fn sync_limits(&self) -> Limits {
        Limits {
            threshold_ns: (self.sync_matching_threshold_ms * 1e6).round() as i64,
            timeout_frames: self.camera_timeout_frames,
            // A smaller buffer would close the sets before a slow camera's time is up.
            capacity: self.image_buffer_size.max(self.camera_timeout_frames + 1),
        }
    }

    /// Refuses what does not fit this many cameras: `num_cameras` in the node, what a recording has otherwise.
    pub fn check_cameras(&self, cameras: usize) -> Result<()> {
        let (frames, pairs) = (self.camera_optical_frames.len(), &self.stereo_pairs);
        let fits = |(at, camera): (usize, &usize)| *camera < cameras && !pairs[..at].contains(camera);
        let problem = if !(2..=MAX_CAMERAS).contains(&cameras) {
            format!("there are {cameras} cameras: give 2 to {MAX_CAMERAS}")
        } else if (1..cameras).contains(&frames) {
            format!("camera_optical_frames has {frames} names for {cameras} cameras: name every frame, or none")
        } else if !pairs.len().is_multiple_of(2) || !pairs.iter().enumerate().all(fits) {
            format!("stereo_pairs is {pairs:?}: list left and right indices below {cameras}, each camera at most once")
        } else {
            return Ok(());
        };
        Err(Error::Settings(problem))
    }

    /// A parameter file that gives these parameters to a node of any name. It leaves the defaults out.
    pub fn to_yaml(&self) -> String {
        let defaults = Self::default();
        let lines: String = (DEFINITIONS.iter())
            .filter(|definition| {
                definition.name == "num_cameras" || (definition.get)(self) != (definition.get)(&defaults)
            })
            .map(|definition| format!("    {}: {}\n", definition.name, (definition.get)(self)))
            .collect();
        format!("/**:\n  ros__parameters:\n{lines}")
    }
}

/// Gathers parameters from files and single settings. A later one overrides an earlier one.
#[derive(Debug, Clone)]
pub(crate) struct Loader {
    node: String,
    /// Each value with the place that it came from, ready to go before a message.
    given: BTreeMap<String, (Value, String)>,
    warnings: Vec<String>,
}

/// Checked parameters, and what to tell the user about them.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub params: Params,
    pub warnings: Vec<String>,
}

impl Default for Loader {
    fn default() -> Self {
        Self::for_node(&format!("/{NODE_NAME}"))
    }
}

impl Loader {
    /// For the node with this full name.
    pub fn for_node(node: &str) -> Self {
        Self { node: node.into(), given: BTreeMap::new(), warnings: Vec::new() }
    }

    /// Takes the file's sections that match the node, or else the only one that holds rigodom's parameters.
    pub fn read_file(&mut self, path: &Path) -> Result<()> {
        let (place, node) = (format!("{}: ", path.display()), &self.node);
        let refuse = |problem: String| Error::Settings(format!("{place}{problem}"));
        let sections = file::read_sections(path).map_err(refuse)?;
        let (mut chosen, mut others): (Vec<_>, Vec<_>) =
            sections.into_iter().partition(|section| file::matches(&section.node, node));
        let is_ours = |section: &file::Section| {
            section.parameters.iter().any(|(name, _)| name != "use_sim_time" && is_known(name))
        };
        others.retain(is_ours);
        let names = others.iter().map(|section| section.node.as_str()).collect::<Vec<_>>().join(", ");
        match (chosen.len(), others.len()) {
            (0, 0) => self.warnings.push(format!("{place}no section matches {node} or holds its parameters")),
            (0, 1) => {
                self.warnings.push(format!("{place}no section matches {node}: using {names}"));
                chosen = others;
            }
            (0, _) => {
                return Err(refuse(format!(
                    "no section matches {node}, and several could be meant ({names}): rename the right one to {node}"
                )));
            }
            (_, 1..) if !chosen.iter().any(is_ours) => {
                self.warnings.push(format!("{place}ignoring {names}, which does not match {node}"));
            }
            _ => {}
        }
        for section in &chosen {
            let mut names = BTreeSet::new();
            let repeated = section.parameters.iter().filter(|(name, _)| !names.insert(name));
            for name in repeated.map(|(name, _)| name).collect::<BTreeSet<_>>() {
                self.warnings.push(format!("{place}{name:.80} is repeated in {}: the last value counts", section.node));
            }
        }
        let parameters = chosen.into_iter().flat_map(|section| section.parameters);
        self.given.extend(parameters.map(|(name, value)| (name, (value, place.clone()))));
        Ok(())
    }

    /// Takes one value, written as in YAML.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        let value = match text {
            "" => Value::String(String::new()),
            _ => file::parse(text).map_err(|error| Error::Settings(format!("{name} is {text}: {error}")))?,
        };
        self.given.insert(name.into(), (value, String::new()));
        Ok(())
    }

    /// Checks every value that was given.
    pub fn finish(self) -> Result<Loaded> {
        let Self { given, mut warnings, .. } = self;
        let (mut params, mut no_effect) = (Params::default(), Vec::new());
        for (name, (value, place)) in &given {
            let Some(definition) = DEFINITIONS.iter().find(|definition| definition.name == name) else {
                match NO_EFFECT.contains(&name.as_str()) {
                    true => no_effect.push(name.as_str()),
                    false => warnings.push(format!("{place}{}", unknown(name))),
                }
                continue;
            };
            let problem = || format!("{place}{name} is {value:.200}, but must be {}", (definition.domain)());
            match ((definition.set)(&mut params, value), name.as_str(), value) {
                (Some(()), "tracking_mode", Value::Int(1)) => no_effect.push(name),
                (Some(()), ..) => {}
                (None, "image_qos", Value::String(_)) => {
                    warnings.push(format!("{}: using DEFAULT", problem()));
                    params.image_qos = Qos::Default;
                }
                (None, "tracking_mode", Value::Int(2)) => {
                    return Err(Error::Settings(format!("{}: rigodom has no RGB-D mode", problem())));
                }
                (None, ..) => return Err(Error::Settings(problem())),
            }
        }
        if !no_effect.is_empty() {
            warnings
                .push(format!("rigodom uses no IMU, depth or map, so these have no effect: {}", no_effect.join(", ")));
        }
        check_frames(&params)?;
        check_localization(&params, &given)?;
        Ok(Loaded { params, warnings })
    }
}

/// Whether rigodom honours or knowingly ignores a parameter of this name.
pub(crate) fn is_known(name: &str) -> bool {
    known_names().any(|known| known == name)
}

/// Says that a name is unknown, and which one may be meant.
pub(crate) fn unknown(name: &str) -> String {
    let likeness =
        |known| (strsim::normalized_damerau_levenshtein(&format!("{name:.80}").to_lowercase(), known), known);
    match known_names().map(likeness).max_by(|(first, _), (second, _)| first.total_cmp(second)) {
        Some((NEAR_MISS.., known)) => format!("{name:.80} is not a parameter: did you mean {known}?"),
        _ => format!("{name:.80} is not a parameter: docs/ros.md lists them"),
    }
}

fn known_names() -> impl Iterator<Item = &'static str> {
    DEFINITIONS.iter().map(|definition| definition.name).chain(NO_EFFECT.iter().copied())
}

/// A frame that is its own parent, or has no name, would be rejected by every TF listener.
fn check_frames(params: &Params) -> Result<()> {
    let Params { map_frame: map, odom_frame: odom, base_frame: base, .. } = params;
    let problem = if odom.is_empty() || odom == base {
        format!("odom_frame is \"{odom}\": give it a name that differs from base_frame")
    } else if params.publish_map_to_odom_tf && (map.is_empty() || map == odom || map == base) {
        format!("map_frame is \"{map}\": give it a name of its own, or set publish_map_to_odom_tf: false")
    } else {
        return Ok(());
    };
    Err(Error::Settings(problem))
}

/// An identity from map to odom would pass for the localisation that the user asked for.
fn check_localization(params: &Params, given: &BTreeMap<String, (Value, String)>) -> Result<()> {
    let asked = given.iter().find(|(name, (value, _))| match (name.as_str(), value) {
        ("localize_on_startup", Value::Bool(on)) => *on,
        ("load_map_folder_path", Value::String(path)) => !path.is_empty(),
        _ => false,
    });
    match asked {
        Some((name, (value, place))) if params.publish_map_to_odom_tf => Err(Error::Settings(format!(
            "{place}{name} is {value}, but rigodom cannot localise in a map: remove it, or set \
             publish_map_to_odom_tf: false and let another node publish that transform"
        ))),
        _ => Ok(()),
    }
}
