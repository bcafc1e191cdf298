//! Output files that appear whole or not at all.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// A file that is written under a hidden name. Unless it is [`commit`]ted, it leaves no trace.
pub struct Staged {
    path: PathBuf,
    file: BufWriter<NamedTempFile>,
}

impl Staged {
    /// Starts `folder/name`, and makes the folder if need be.
    pub fn create(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let open = |path: &Path| std::fs::File::create_new(path);
        let file = std::fs::create_dir_all(folder)
            .and_then(|()| tempfile::Builder::new().prefix(&format!(".{name}.")).make_in(folder, open))
            .with_context(|| cannot_write(&path))?;
        Ok(Self { path, file: BufWriter::new(file) })
    }

    /// Starts `folder/name` with all of its text.
    pub fn with_text(folder: &Path, name: &str, text: &str) -> Result<Self> {
        let mut staged = Self::create(folder, name)?;
        staged.line(text.trim_end())?;
        Ok(staged)
    }

    /// Adds one line.
    pub fn line(&mut self, line: impl std::fmt::Display) -> Result<()> {
        writeln!(self.file, "{line}").with_context(|| cannot_write(&self.path))
    }
}

/// Gives the files their names, once all of them are on the disk.
pub fn commit(files: impl IntoIterator<Item = Staged>) -> Result<()> {
    let mut written = Vec::new();
    for Staged { path, file } in files {
        let file = file.into_inner().map_err(|error| error.into_error());
        let synced = file.and_then(|file| file.as_file().sync_all().map(|()| file));
        written.push((synced.with_context(|| cannot_write(&path))?, path));
    }
    for (file, path) in written {
        file.persist(&path).map_err(|error| error.error).with_context(|| cannot_write(&path))?;
    }
    Ok(())
}

/// The start of the message for a failed write.
pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
