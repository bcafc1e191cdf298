//! Output files that appear whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, linkat};
use tempfile::TempPath;

/// A file that has no name until it is [`commit`]ted, and so leaves no trace however the process ends.
pub struct Staged {
    path: PathBuf,
    file: BufWriter<File>,
}

impl Staged {
    /// Starts `folder/name`, and makes the folder if need be.
    pub fn create(folder: &Path, name: &str) -> Result<Self> {
        // An empty path is no folder to open, but joins as the current one.
        let (path, folder) = (folder.join(name), Path::new(".").join(folder));
        let file = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
        Ok(Self { file: BufWriter::new(file.with_context(|| cannot_write(&path))?), path })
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

    /// The name that it will have.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn sync(&mut self) -> io::Result<()> {
        self.file.flush()?;
        self.file.get_ref().sync_all()
    }

    /// Gives it a hidden name beside its own, as only a rename replaces an older file in one step.
    fn hide(&self) -> io::Result<TempPath> {
        let (file, folder) = (self.file.get_ref(), self.path.parent().unwrap_or(Path::new(".")));
        let named = tempfile::Builder::new().make_in(folder, |hidden| {
            let by_descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
            // NFS and the file systems of memory cards cannot link a file that has no name.
            linkat(CWD, by_descriptor, CWD, hidden, AtFlags::SYMLINK_FOLLOW).or_else(|_| copy(file, hidden))
        });
        Ok(named?.into_temp_path())
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Staged {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

fn copy(mut file: &File, path: &Path) -> io::Result<()> {
    let mut copy = File::create_new(path)?;
    let copied = file.rewind().and_then(|()| io::copy(&mut file, &mut copy)).and_then(|_| copy.sync_all());
    copied.inspect_err(|_| _ = std::fs::remove_file(path))
}

/// Gives the files their names, once all of them are on the disk.
pub fn commit(files: impl IntoIterator<Item = Staged>) -> Result<()> {
    let mut files = Vec::from_iter(files);
    files.iter_mut().try_for_each(|file| file.sync().with_context(|| cannot_write(&file.path)))?;
    let hidden = files.iter().map(|file| file.hide().with_context(|| cannot_write(&file.path)));
    for (hidden, Staged { path, .. }) in hidden.collect::<Result<Vec<_>>>()?.into_iter().zip(&files) {
        hidden.persist(path).map_err(|error| error.error).with_context(|| cannot_write(path))?;
    }
    Ok(())
}

/// The start of the message for a failed write.
pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_cannot_be_linked_is_copied_whole() {
        let folder = tempfile::tempdir().unwrap();
        // Once a file has lost its name, it can get no other.
        let file = tempfile::NamedTempFile::new_in(&folder).unwrap().into_file();
        let mut staged = Staged { path: folder.path().join("poses"), file: BufWriter::new(file) };
        staged.line("0 1 2").unwrap();
        commit([staged]).unwrap();
        assert_eq!(std::fs::read_to_string(folder.path().join("poses")).unwrap(), "0 1 2\n");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
