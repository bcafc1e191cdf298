//! Names of files and topics: their kind and their order.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Whether a file's name ends in one of these lower-case extensions, in any case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}

/// The entries of a folder, without hidden ones such as the `._` files of macOS, in natural order.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = entries.with_context(|| folder.display().to_string())?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(|entry| natural_order(&entry.file_name().to_string_lossy()));
    Ok(entries.iter().map(|entry| entry.path()).collect())
}

/// The number in a name such as `cam2`.
pub fn camera_number(name: &str) -> Option<usize> {
    name.strip_prefix("cam")?.parse().ok()
}

/// A sort key that puts `bag_2` before `bag_10`.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|first, second| first.is_ascii_digit() && second.is_ascii_digit());
    runs.map(|run| (run.len(), run.into())).collect()
}

/// A sort key that puts each left camera just before its right one.
pub fn camera_order(name: &str) -> impl Ord + use<> {
    let name = name.to_lowercase();
    let side = ["left", "right"].into_iter().filter_map(|side| Some((name.rfind(side)?, side))).max();
    let (at, side) = side.unwrap_or((0, ""));
    (natural_order(&format!("{}{}", &name[..at], &name[at + side.len()..])), side)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cameras_sort_by_number_and_pair_by_pair() {
        for sorted in [
            ["/cam1/image", "/cam2/image", "/cam10/image", "/cam11/image"],
            ["/left_rig/left/image", "/left_rig/right/image", "/right_rig/left/image", "/right_rig/right/image"],
            ["left_front.yaml", "Right_front.yaml", "left_rear.yaml", "right_rear.yaml"],
        ] {
            let mut names = [sorted[3], sorted[1], sorted[2], sorted[0]];
            names.sort_by_key(|name| camera_order(name));
            assert_eq!(names, sorted);
        }
    }
}
