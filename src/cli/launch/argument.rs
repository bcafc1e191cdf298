//! A parameter's value as the text of a launch argument.
//!
//! It is YAML, but a string needs no quotes: `base_frame:=1` and `rig_file:=#2.yaml` are text.

use crate::pipeline::params::Params;
use crate::pipeline::params::table::DEFINITIONS;
use crate::pipeline::params::value::Value;

const QUOTES: [char; 2] = ['"', '\''];

/// `None` for a name that has no effect.
fn value_in(params: &Params, name: &str) -> Option<Value> {
    DEFINITIONS.iter().find(|definition| definition.name == name).map(|definition| (definition.get)(params))
}

pub(super) fn to_yaml(name: &str, text: &str) -> String {
    let quoted = || Value::String(text.into()).to_string();
    match value_in(&Params::default(), name) {
        Some(Value::String(_)) if !text.starts_with(QUOTES) => quoted(),
        Some(_) => text.into(),
        // It has no type of its own, and any value is accepted.
        None => match serde_json::from_str(&text.to_lowercase()) {
            Ok(plain @ (serde_json::Value::Bool(_) | serde_json::Value::Number(_))) => plain.to_string(),
            _ => quoted(),
        },
    }
}

/// A parameter that is no string, as YAML that rcl takes too: it refuses a list such as `[1.5, 2]`.
pub(super) fn in_its_own_type(name: &str, params: &Params) -> Option<String> {
    value_in(params, name).filter(|value| !matches!(value, Value::String(_))).map(|value| value.to_string())
}

/// The text that [`to_yaml`] reads as this value. `ros2 launch` refuses an empty one.
pub(super) fn to_text(value: &Value) -> String {
    match value {
        Value::String(text) if !(text.is_empty() || text.starts_with(QUOTES) || text.contains(char::is_control)) => {
            text.clone()
        }
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Parameters;

    #[test]
    fn any_text_reaches_a_string_parameter_as_it_is() {
        for text in ["base", "", "1", "on", "null", "#2", "a: b", "[x", "'x'", "\"", "a\nb", " x "] {
            let yaml = to_yaml("base_frame", &to_text(&Value::String(text.into())));
            assert_eq!(Parameters::new().set("base_frame", yaml).unwrap().load().unwrap().params.base_frame, text);
        }
    }
}
