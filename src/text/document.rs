//! YAML, JSON and XML files as one tree, and the numbers and matrices in it.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use nalgebra::{Isometry3, Matrix3, UnitQuaternion};
use serde_json::Value;

use super::{excerpt, lines, read_text};
use crate::geometry::checked::{rigid_from_rows, rotation_from_matrix};

/// The largest calibration or metadata file. The metadata of a bag with a thousand topics has 1 MiB.
pub const MAX_DOCUMENT_MIB: u64 = 8;
/// The deepest nesting. Real files reach 7.
pub(super) const MAX_DEPTH: usize = 32;

/// Reads a YAML, JSON or XML file.
pub fn read_document(path: &Path) -> Result<Value> {
    parse_document(&read_text(path, MAX_DOCUMENT_MIB)?)
}

/// Parses YAML, JSON (which is YAML) and OpenCV's dialects of YAML and XML.
pub fn parse_document(text: &str) -> Result<Value> {
    if text.trim_start().starts_with('<') {
        return super::xml::parse(text);
    }
    let standard: Vec<_> = lines(text).map(from_opencv_dialect).collect();
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH },
        with_snippet: false,
        strict_booleans: true,
        // They are refused where a number is needed, and are harmless anywhere else.
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
    };
    serde_saphyr::from_str_with_options(&standard.join("\n"), options)
        .map_err(|error| anyhow!("it cannot be read as YAML or JSON: {error}"))
}

/// OpenCV starts a file with `%YAML:1.0`, and needs no space after the colon of a key.
fn from_opencv_dialect(line: &str) -> String {
    let is_key = |key: &str| {
        key.starts_with(char::is_alphabetic)
            && key.chars().all(|letter| letter.is_alphanumeric() || "._".contains(letter))
    };
    match line.split_once(':') {
        _ if line.starts_with("%YAML") => String::new(),
        Some((key, value)) if is_key(key.trim_start()) && !value.starts_with(' ') => format!("{key}: {value}"),
        _ => line.to_owned(),
    }
}

/// Typed access to the keys of a mapping. Each error names its key.
pub trait Fields {
    /// The value of a key that must be there.
    fn field(&self, key: &str) -> Result<&Value>;

    /// A string.
    fn text(&self, key: &str) -> Result<&str> {
        self.field(key)?.as_str().with_context(|| format!("`{key}` must be a name"))
    }

    /// The name of a model, in lower case.
    fn model(&self, key: &str) -> Result<String> {
        Ok(excerpt(self.text(key)?.trim()).to_lowercase())
    }

    /// A number, a list, a list of rows, or a matrix with its numbers under `data`, row by row.
    fn list(&self, key: &str) -> Result<Vec<f64>> {
        let mut numbers = Vec::new();
        flatten(self.field(key)?, &mut numbers).with_context(|| format!("`{key}`"))?;
        Ok(numbers)
    }

    /// A [`list`](Self::list) of exactly `N` numbers.
    fn array<const N: usize>(&self, key: &str) -> Result<[f64; N]> {
        self.list(key)?
            .try_into()
            .map_err(|list: Vec<_>| anyhow!("`{key}` has {} numbers where {N} belong", list.len()))
    }

    /// One number.
    fn number(&self, key: &str) -> Result<f64> {
        self.array(key).map(|[number]| number)
    }

    /// One number from each key.
    fn numbers<const N: usize>(&self, keys: [&str; N]) -> Result<[f64; N]> {
        let mut numbers = [0.0; N];
        for (number, key) in numbers.iter_mut().zip(keys) {
            *number = self.number(key)?;
        }
        Ok(numbers)
    }

    /// A rotation written as a 3x3 matrix.
    fn rotation(&self, key: &str) -> Result<UnitQuaternion<f64>> {
        rotation_from_matrix(Matrix3::from_row_slice(&self.array::<9>(key)?)).with_context(|| format!("`{key}`"))
    }

    /// A rigid transform written as a 4x4 or 3x4 matrix.
    fn transform(&self, key: &str) -> Result<Isometry3<f64>> {
        let numbers = self.list(key)?;
        let rigid = match numbers.split_at_checked(12) {
            Some((rows, [] | [0.0, 0.0, 0.0, 1.0])) => rigid_from_rows(rows),
            Some((_, last @ [_, _, _, _])) => {
                Err(anyhow!("its last row is {last:?}, not 0, 0, 0, 1: is it transposed?"))
            }
            _ => Err(anyhow!("it has {} numbers where 16 belong", numbers.len())),
        };
        rigid.with_context(|| format!("`{key}`"))
    }
}

impl Fields for Value {
    fn field(&self, key: &str) -> Result<&Value> {
        self.get(key).with_context(|| format!("`{key}` is missing"))
    }
}

fn flatten(value: &Value, numbers: &mut Vec<f64>) -> Result<()> {
    match value {
        Value::Number(number) => numbers.extend(number.as_f64()),
        Value::String(text) => numbers.push(super::number(text.trim())?),
        Value::Array(items) => items.iter().try_for_each(|item| flatten(item, numbers))?,
        Value::Object(_) => flatten(value.field("data")?, numbers)?,
        Value::Null | Value::Bool(_) => bail!("{} is not a number", excerpt(&value.to_string())),
    }
    Ok(())
}
