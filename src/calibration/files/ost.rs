//! The `ost.txt` of ROS's `camera_calibration`, and the `.ini` files of `camera_calibration_parsers`.
//!
//! In spite of its sections it is no INI file: a label has a line of its own, and its numbers are on those that follow.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use crate::text::{excerpt, lines, number};

/// Each label, with the key that the YAML form has for it.
const LABELS: [(&str, &str); 6] = [
    ("width", "image_width"),
    ("height", "image_height"),
    ("camera matrix", "camera_matrix"),
    ("distortion", "distortion_coefficients"),
    ("rectification", "rectification_matrix"),
    ("projection", "projection_matrix"),
];

/// The name of each camera, and the tree of its `camera_info` file.
pub(super) fn cameras(text: &str) -> Result<Vec<(String, Value)>> {
    let mut cameras: Vec<(String, Map<String, Value>)> = Vec::new();
    let (mut key, mut is_passed_over) = (None, true);
    for (line, line_number) in lines(text).zip(1..) {
        let line = line.split(['#', ';']).next().unwrap_or_default().trim();
        if let Some(section) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).map(str::trim) {
            (key, is_passed_over) = (None, section.eq_ignore_ascii_case("externals"));
            match cameras.last_mut() {
                _ if section.eq_ignore_ascii_case("image") => cameras.push(Default::default()),
                Some((name, _)) if !is_passed_over => *name = excerpt(section),
                _ => {}
            }
        } else if let (Some((_, tree)), false) = (cameras.last_mut(), is_passed_over || line.is_empty()) {
            add_line(line, &mut key, tree).with_context(|| format!("line {line_number}"))?;
        }
    }
    let is_ost = text.contains("# oST");
    Ok(cameras.into_iter().map(|(name, tree)| (name, with_model(tree, is_ost))).collect())
}

/// A label starts a new `key`, and numbers go to the last one.
fn add_line(line: &str, key: &mut Option<&'static str>, tree: &mut Map<String, Value>) -> Result<()> {
    let words = line.split_whitespace();
    let is_label = |(label, _): &(&str, _)| words.clone().map(str::to_lowercase).eq(label.split(' '));
    if let Some((label, new)) = LABELS.into_iter().find(is_label) {
        ensure!(tree.insert(new.into(), Value::Array(Vec::new())).is_none(), "`{label}` is there twice: keep one");
        *key = Some(new);
        return Ok(());
    }
    let list = key.and_then(|key| tree.get_mut(key)?.as_array_mut()).filter(|_| !line.starts_with(char::is_alphabetic));
    let unknown = || format!("{:?} is none of {}", excerpt(line), LABELS.map(|(label, _)| label).join(", "));
    list.with_context(unknown)?.extend(words.map(number).collect::<Result<Vec<_>>>()?.into_iter().map(Value::from));
    Ok(())
}

/// The file names no model. `camera_calibration`, which marks its files, writes four coefficients only for a fisheye.
fn with_model(mut tree: Map<String, Value>, is_ost: bool) -> Value {
    let model = match tree.get("distortion_coefficients").and_then(Value::as_array).map_or(0, Vec::len) {
        4 if is_ost => "equidistant",
        6.. => "rational_polynomial",
        _ => "plumb_bob",
    };
    tree.insert("distortion_model".into(), model.into());
    tree.into()
}
