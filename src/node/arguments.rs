//! The node's name, remappings and parameters, read from `--ros-args` as rcl reads them.
//!
//! r2r tells neither what a topic was remapped to nor all that a parameter file holds for this node.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::Parameters;
use crate::pipeline::params::{Loaded, NODE_NAME};

/// `[node:]name:=value`, the form of both a remapping and a parameter.
#[derive(Debug)]
struct Rule {
    node: Option<String>,
    name: String,
    value: String,
}

impl Rule {
    fn parse(text: &str) -> Result<Self> {
        let (target, value) = text.split_once(":=").with_context(|| format!("write {text} as NAME:=VALUE"))?;
        let target = target.replace("rostopic://", "");
        let (node, name) = target.split_once(':').map_or((None, &*target), |(node, name)| (Some(node.into()), name));
        Ok(Self { node, name: name.into(), value: value.into() })
    }

    fn is_for(&self, node: &str) -> bool {
        self.node.as_deref().is_none_or(|only| only == node)
    }
}

#[derive(Debug)]
enum ParameterSource {
    File(PathBuf),
    Setting(Rule),
}

#[derive(Debug)]
pub(super) struct Arguments {
    name: String,
    /// With no slash at its end, so the root is empty.
    namespace: String,
    remappings: Vec<Rule>,
    sources: Vec<ParameterSource>,
    pub logs_to_rosout: bool,
}

impl Arguments {
    pub fn parse(words: &[String]) -> Result<Self> {
        let (mut remappings, mut sources, mut for_ros) = (Vec::new(), Vec::new(), false);
        let mut logs_to_rosout = true;
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let mut value = || words.next().with_context(|| format!("{word} needs a value"));
            match (for_ros, word) {
                (_, "--ros-args" | "--") => for_ros = word != "--",
                (true, "-r" | "--remap") => remappings.push(Rule::parse(value()?)?),
                (true, "-p" | "--param") => sources.push(ParameterSource::Setting(Rule::parse(value()?)?)),
                (true, "--params-file") => sources.push(ParameterSource::File(value()?.into())),
                (true, "--enable-rosout-logs") => logs_to_rosout = true,
                (true, "--disable-rosout-logs") => logs_to_rosout = false,
                (true, _) => {}
                (false, _) if word.contains(":=") => remappings.push(Rule::parse(word)?),
                (false, _) => bail!("{word} is not an argument of this node: put --ros-args before those of ROS"),
            }
        }
        let first = |names: &[&str], node: &str| {
            remappings.iter().find(|rule| names.contains(&rule.name.as_str()) && rule.is_for(node))
        };
        let name = first(&["__node", "__name"], NODE_NAME).map_or(NODE_NAME, |rule| &rule.value).to_owned();
        let namespace = first(&["__ns"], &name).map_or("", |rule| rule.value.trim_end_matches('/')).to_owned();
        Ok(Self { name, namespace, remappings, sources, logs_to_rosout })
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The name and the namespace of a node that does a `part` of this one's work. ROS's tools do not list it.
    pub fn hidden_name(&self, part: &str) -> (String, String) {
        (format!("_{}_{part}", self.name), self.namespace.clone())
    }

    /// The full name of a topic after remapping. The first rule that matches wins.
    pub fn resolve(&self, topic: &str) -> String {
        let topic = self.expand(topic);
        let rule = self.remappings.iter().find(|rule| rule.is_for(&self.name) && self.expand(&rule.name) == topic);
        rule.map_or(topic, |rule| self.expand(&rule.value))
    }

    /// The parameters of all files and settings, in the order given.
    pub fn load_parameters(&self) -> crate::Result<Loaded> {
        let mut parameters = Parameters::for_node(&self.full_name());
        for source in &self.sources {
            match source {
                ParameterSource::File(path) => _ = parameters.read_file(path)?,
                ParameterSource::Setting(rule) if rule.is_for(&self.name) || rule.is_for(&self.full_name()) => {
                    parameters.set_any(&rule.name, &rule.value)?;
                }
                ParameterSource::Setting(_) => {}
            }
        }
        parameters.load()
    }

    fn expand(&self, topic: &str) -> String {
        match topic.split_at_checked(1) {
            Some(("/", _)) => topic.into(),
            Some(("~", rest)) => self.full_name() + rest,
            _ => format!("{}/{topic}", self.namespace),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Arguments> {
        Arguments::parse(&line.split_whitespace().map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_topic_resolves_through_the_namespace_and_the_first_matching_rule() {
        let arguments = parse(
            "--ros-args -r __ns:=/robot -r __node:=vo -r other:visual_slam/image_0:=/wrong \
             -r visual_slam/image_0:=left -r visual_slam/image_0:=/second --log-level debug -- \
             --ros-args --remap vo:rostopic:///robot/visual_slam/image_1:=~/right",
        )
        .unwrap();
        assert_eq!(arguments.full_name(), "/robot/vo");
        assert_eq!(arguments.resolve("visual_slam/image_0"), "/robot/left");
        assert_eq!(arguments.resolve("visual_slam/image_1"), "/robot/vo/right");
        assert_eq!(arguments.resolve("visual_slam/image_2"), "/robot/visual_slam/image_2");
        assert_eq!(parse("").unwrap().resolve("visual_slam/image_0"), "/visual_slam/image_0");
    }

    #[test]
    fn a_later_setting_beats_an_earlier_file_and_one_for_another_node_is_ignored() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "/visual_slam:\n  ros__parameters:\n    num_cameras: 4\n    threads: 2\n").unwrap();
        let line = format!(
            "--ros-args -p threads:=1 --params-file {} -p num_cameras:=6 -p other:num_cameras:=8",
            file.path().display()
        );
        let params = parse(&line).unwrap().load_parameters().unwrap().params;
        assert_eq!((params.num_cameras, params.threads), (6, 2));
    }

    #[test]
    fn an_argument_that_ros_would_ignore_or_miss_is_refused() {
        assert!(parse("--params-file a.yaml").unwrap_err().to_string().contains("put --ros-args before"));
        assert_eq!(parse("--ros-args -p").unwrap_err().to_string(), "-p needs a value");
        assert_eq!(parse("--ros-args -p a=1").unwrap_err().to_string(), "write a=1 as NAME:=VALUE");
    }
}
