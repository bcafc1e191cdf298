//! The test material beside the project. The unit tests use this file too.

use std::io::Write;
use std::path::{Path, PathBuf};

/// One of its folders. Without it a test passes, and says that it was skipped.
pub fn shared(folder: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(folder);
    if !path.exists() {
        // The test harness hides what `eprintln!` prints.
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        let note = format!("skipped {test}: there is no ../shared/{folder}\n");
        std::io::stderr().write_all(note.as_bytes()).unwrap();
    }
    path.exists().then_some(path)
}
