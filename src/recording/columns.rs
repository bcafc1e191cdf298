//! What the names in a table's header mean.

// Only the commands read poses.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use anyhow::{Context, Result};

use super::stamps::Unit;
use super::table::{cells, separator_of};

/// What a column may hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Quantity {
    Stamp,
    /// A stamp in a finer unit than seconds, or the part of one below a second, which ROS keeps apart.
    Fraction,
    FileName,
    /// The component with this letter.
    Position(char),
    Quaternion(char),
    Gyro(char),
    Accel(char),
}

/// Where a table has a quantity.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Column {
    pub index: usize,
    /// Of a stamp, if its heading names one.
    pub unit: Option<Unit>,
    /// How many of a position's units make a metre.
    pub per_metre: f64,
}

impl Column {
    /// One that the header does not name.
    pub fn at(index: usize) -> Self {
        Self { index, unit: None, per_metre: 1.0 }
    }

    pub fn cell<'a>(&self, row: &[&'a str]) -> Result<&'a str> {
        let missing = || format!("it has {} cells, and needs {} or more", row.len(), self.index + 1);
        row.get(self.index).copied().with_context(missing)
    }
}

/// One name of a header, such as `p_RS_R_x [m]`.
pub(super) struct Heading {
    /// In lower case, without the unit.
    words: Vec<String>,
    column: Column,
}

impl Heading {
    /// Those of a line above rows that are `width` cells wide.
    pub fn all_in(line: &str, width: usize) -> Vec<Self> {
        let line = line.trim_start_matches(['#', '%', '/', ' ']).to_lowercase();
        // As in `# format: time x y z`.
        let line = line.split_once(": ").map_or(line.as_str(), |(_, names)| names);
        let mut names: Vec<String> = Vec::new();
        match separator_of(line) {
            ' ' if line.trim_end().contains('\t') => {
                names.extend(cells(line, '\t').map(String::from));
                // Tabs may also align the names.
                if names.len() != width {
                    names.retain(|name| !name.is_empty());
                }
            }
            ' ' => cells(line, ' ').for_each(|word| match names.last_mut() {
                Some(name) if word.starts_with(['[', '(']) => *name += word,
                _ => names.push(word.into()),
            }),
            separator => names.extend(cells(line, separator).map(String::from)),
        }
        // Words before a stamp that make the header too wide are a label.
        let is_stamp = |name: &String| Quantity::Stamp.rank(&Self::new(name, 0).words).is_some();
        let label = names.len().checked_sub(width).filter(|&label| names.get(label).is_some_and(is_stamp)).unwrap_or(0);
        names[label..].iter().zip(0..).map(|(name, index)| Self::new(name, index)).collect()
    }

    fn new(name: &str, index: usize) -> Self {
        let words = name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
        let (mut words, mut column) = (words.map(String::from).collect::<Vec<_>>(), Column::at(index));
        if let Some(last) = words.last() {
            column.unit = Unit::named(last);
            let length = units_per_metre(last);
            column.per_metre = length.unwrap_or(1.0);
            // A unit alone is a name too.
            if words.len() > 1 && (length.is_some() || column.unit.is_some()) {
                words.pop();
            }
        }
        Self { words, column }
    }
}

fn units_per_metre(unit: &str) -> Option<f64> {
    match unit.trim_end_matches('s').replace("meter", "metre").as_str() {
        "m" | "metre" if unit != "ms" => Some(1.0),
        "cm" | "centimetre" => Some(100.0),
        "mm" | "millimetre" => Some(1000.0),
        _ => None,
    }
}

impl Quantity {
    /// The first of the headings that fit it best.
    pub(super) fn column(self, headings: &[Heading]) -> Option<Column> {
        let ranked = headings.iter().filter_map(|heading| Some((self.rank(&heading.words)?, heading.column)));
        let is_fine = |column: &Column| column.unit.is_some_and(|unit| unit != Unit::Seconds);
        let ranked = ranked.filter(|(_, column)| self != Self::Fraction || is_fine(column));
        ranked.min_by_key(|(rank, column)| (*rank, is_fine(column))).map(|(_, column)| column)
    }

    /// How well a name fits it, 0 being best.
    fn rank(self, words: &[String]) -> Option<u8> {
        let (last, others) = words.split_last()?;
        let has = |any: &[&str]| others.iter().any(|word| any.contains(&word.as_str()));
        match self {
            // `rostopic echo` has the time of arrival before the header's stamp.
            Self::Stamp | Self::Fraction if last == "stamp" && has(&["header"]) => Some(0),
            Self::Stamp | Self::Fraction => {
                let name = words.concat();
                let is_stamp =
                    ["t", "ts", "time", "times", "stamp", "timestamp", "timestamps"].contains(&name.as_str());
                if is_stamp { Some(1) } else { Unit::named(&name).map(|_| 2) }
            }
            Self::FileName => {
                ["file", "filename", "image", "imagename", "name"].contains(&words.concat().as_str()).then_some(0)
            }
            Self::Position(axis) => match last.strip_suffix(axis)? {
                "" if others.is_empty() || has(&["p", "t", "pos", "position", "trans", "translation"]) => Some(0),
                prefix => (others.is_empty() && ["p", "t", "pos", "position"].contains(&prefix)).then_some(0),
            },
            Self::Gyro(axis) => {
                component(words, axis, [&["w", "g", "omega", "gyr", "gyro", "gyroscope", "angular"], &["ang"]])
            }
            Self::Accel(axis) => component(
                words,
                axis,
                [&["a", "acc", "accel", "acceleration", "accelerometer"], &["alpha", "lin", "linear"]],
            ),
            // Some count the scalar as the first component and some as the last, so `q1` to `q3` name none.
            Self::Quaternion('w') if words == ["w"] || words.concat() == "q0" => Some(1),
            Self::Quaternion(axis) => {
                let names =
                    ["q", "quat", "quaternion", "o", "ori", "orientation", "att", "attitude", "rot", "rotation"];
                let prefix = last.strip_suffix(axis)?;
                (names.contains(&prefix) || prefix.is_empty() && has(&names)).then_some(0)
            }
        }
    }
}

/// The rank of words that have a name and then this axis, or both in one word. A unit of any length may follow.
///
/// The second of `names` may also stand for other quantities, so they fit less well.
fn component(words: &[String], axis: char, names: [&[&str]; 2]) -> Option<u8> {
    let fits = |names: &[&str]| {
        let is_named = |word: &str| names.contains(&word);
        (0..words.len()).any(|at| match words[at].strip_suffix(axis).or(words[at].strip_prefix(axis)) {
            Some("") => words[..at].iter().any(|word| is_named(word)),
            name => name.is_some_and(is_named),
        })
    };
    names.into_iter().position(fits).map(|rank| rank as u8)
}
