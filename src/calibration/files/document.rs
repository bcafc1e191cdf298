//! A calibration file as a tree, whichever syntax it has.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{name, ost, zed};
use crate::text::document::{parse_document, read_document};
use crate::text::lines;

/// A parsed file, or one camera of a file that lists several.
pub(super) struct Document {
    pub path: PathBuf,
    /// What a camera is called, if the document describes one.
    pub camera: String,
    pub tree: Value,
}

/// The syntaxes that are told by a section's name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sections {
    Ost,
    Zed,
}

impl Sections {
    pub fn of(text: &str) -> Option<Self> {
        let names = lines(text).filter_map(|line| Some(line.trim().strip_prefix('[')?.split_once(']')?.0));
        names.map(|name| name.trim().to_lowercase()).find_map(|name| match name.as_str() {
            "image" => Some(Self::Ost),
            _ => (name == "stereo" || name.starts_with("left_cam_")).then_some(Self::Zed),
        })
    }
}

impl Document {
    /// Those in the text of the file at `path`.
    pub fn all_in(path: &Path, text: &str) -> Result<Vec<Self>> {
        let documents = match Sections::of(text) {
            Some(Sections::Ost) => ost::cameras(text).map(|cameras| match &cameras[..] {
                [(_, only)] => vec![Self::new(path, only.clone())],
                _ => cameras.into_iter().map(|(camera, tree)| Self { path: path.into(), camera, tree }).collect(),
            }),
            Some(Sections::Zed) => zed::tree(text).map(|tree| vec![Self::new(path, tree)]),
            None => parse_document(text).map(|tree| vec![Self::new(path, tree)]),
        };
        documents.with_context(|| name(path))
    }

    /// Reads YAML, JSON or XML.
    pub fn read_tree(path: &Path) -> Result<Self> {
        Ok(Self::new(path, read_document(path).with_context(|| name(path))?))
    }

    fn new(path: &Path, tree: Value) -> Self {
        Self { path: path.into(), camera: path.file_stem().unwrap_or_default().to_string_lossy().into(), tree }
    }

    pub fn has(&self, key: &str) -> bool {
        self.tree.get(key).is_some()
    }

    /// Runs a parser on it, and names the file in the error.
    pub fn parse<T>(&self, parser: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
        parser(&self.tree).with_context(|| name(&self.path))
    }
}
