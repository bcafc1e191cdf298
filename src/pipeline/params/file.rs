//! ROS 2 parameter files: their sections, and which of them are meant for a node.

use std::path::Path;

use super::value::Value;
use crate::text::read_text;

/// Far above any real parameter file.
const MAX_FILE_MIB: u64 = 1;
const PARAMETERS_KEY: &str = "ros__parameters";

/// The parameters under one node key.
pub(super) struct Section {
    /// The key with its enclosing namespaces, from a leading slash.
    pub node: String,
    /// Nested names are joined by dots.
    pub parameters: Vec<(String, Value)>,
}

/// Reads YAML text. Its errors give the line.
pub(super) fn parse(text: &str) -> Result<Value, String> {
    serde_saphyr::from_str_with_options(text, as_in_rcl()).map_err(rendered)
}

/// What rcl takes beyond strict YAML, so that no other node's section makes a file unreadable.
fn as_in_rcl() -> serde_saphyr::Options {
    serde_saphyr::options! {
        with_snippet: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
        null_as_string: true,
        ignore_binary_tag_for_string: true,
    }
}

fn rendered(error: serde_saphyr::Error) -> String {
    error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
}

/// Whether a file is meant as a parameter file, even if it is a broken one.
#[cfg(feature = "cli")]
pub(crate) fn is_parameter_file(path: &Path) -> bool {
    let has_key = |line: &str| line.split('#').next().is_some_and(|code| code.contains(PARAMETERS_KEY));
    let limit_mib = crate::text::document::MAX_DOCUMENT_MIB;
    path.is_file() && read_text(path, limit_mib).is_ok_and(|text| crate::text::lines(&text).any(has_key))
}

pub(super) fn read_sections(path: &Path) -> Result<Vec<Section>, String> {
    let text = read_text(path, MAX_FILE_MIB).map_err(|error| format!("cannot read it: {error}"))?;
    let mut sections = Vec::new();
    // rcl reads on through `---`, as where two files were joined.
    let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(&text, as_in_rcl()).map_err(rendered)?;
    documents.into_iter().try_for_each(|document| collect_sections("", document, &mut sections))?;
    if sections.is_empty() {
        return Err(format!("it is not a ROS parameter file: put the parameters under `/**:` and `{PARAMETERS_KEY}:`"));
    }
    Ok(sections)
}

fn collect_sections(node: &str, value: Value, sections: &mut Vec<Section>) -> Result<(), String> {
    let Value::Map(entries) = value else { return Ok(()) };
    let is_section = entries.iter().any(|(key, _)| key == PARAMETERS_KEY);
    for (key, value) in entries {
        match value {
            Value::Map(_) | Value::Null if key == PARAMETERS_KEY && !node.is_empty() => {
                let mut parameters = Vec::new();
                flatten("", value, &mut parameters);
                sections.push(Section { node: node.into(), parameters });
            }
            _ if key == PARAMETERS_KEY => {
                return Err(format!("{PARAMETERS_KEY} must be under a node's name, and hold `name: value` lines"));
            }
            Value::Map(_) => collect_sections(&format!("{node}/{}", key.trim_matches('/')), value, sections)?,
            _ if is_section || !sections.is_empty() => {
                return Err(format!("{key} is outside {PARAMETERS_KEY}: check its indentation"));
            }
            _ => {}
        }
    }
    Ok(())
}

fn flatten(prefix: &str, value: Value, parameters: &mut Vec<(String, Value)>) {
    let Value::Map(entries) = value else { return };
    for (key, value) in entries {
        match value {
            Value::Map(_) => flatten(&format!("{prefix}{key}."), value, parameters),
            value => parameters.push((format!("{prefix}{key}"), value)),
        }
    }
}

/// Whether a node key matches a node's full name. As in rclcpp, `*` stands for one name and `**` for any number.
pub(super) fn matches(key: &str, node: &str) -> bool {
    let names: Vec<_> = node.split('/').filter(|name| !name.is_empty()).collect();
    // For each count of leading names, whether the key so far matches exactly those.
    let mut matched: Vec<_> = (0..=names.len()).map(|count| count == 0).collect();
    for token in key.split('/').filter(|token| !token.is_empty()) {
        let follows = |count: usize| match token {
            "**" => matched[..=count].contains(&true),
            _ => count > 0 && matched[count - 1] && (token == "*" || token == names[count - 1]),
        };
        matched = (0..=names.len()).map(follows).collect();
    }
    matched[names.len()]
}
