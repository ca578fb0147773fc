use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Error;
use crate::error::Context;

/// A file that appears under its name whole and durable, or not at all.
#[derive(Debug)]
pub struct AtomicFile {
    temporary: NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    /// Starts a file beside `path`, with the permission bits `mode` less the umask.
    pub fn create(path: &Path, mode: u32) -> Result<Self, Error> {
        let mut options = File::options();
        options.read(true).write(true).create_new(true).mode(mode);
        let temporary = tempfile::Builder::new()
            .prefix(".ndnseal-")
            .make_in(folder_of(path), |path| options.open(path));
        Ok(Self { temporary: temporary.doing("write", path)?, path: path.into() })
    }

    /// Appends `bytes`.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.file().write_all(bytes).doing("write", &self.path)
    }

    /// Gives the file its name, in place of any file that has it.
    pub fn replace(self) -> Result<(), Error> {
        self.commit(|from, to| fs::rename(from, to).doing("write", to))
    }

    /// Gives the file its name, unless that is taken.
    pub fn keep_new(self) -> Result<(), Error> {
        self.commit(rename_new)
    }

    pub(crate) fn file(&self) -> &File {
        self.temporary.as_file()
    }

    fn commit(
        mut self,
        rename: impl FnOnce(&Path, &Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.file().sync_all().doing("write", &self.path)?;
        rename(self.temporary.path(), &self.path)?;
        self.temporary.disable_cleanup(true);
        sync_folder(&self.path);
        Ok(())
    }
}

/// Renames, unless `to` exists.
pub(crate) fn rename_new(from: &Path, to: &Path) -> Result<(), Error> {
    match rename_with(Rename::Exclusive, from, to) {
        Some(Ok(())) => Ok(()),
        _ if to.symlink_metadata().is_ok() => Err(Error::Exists(to.into())),
        outcome => outcome.unwrap_or_else(|| fs::rename(from, to)).doing("write", to),
    }
}

/// Swaps two paths: at once where the system can, and else by way of `spare`.
pub(crate) fn exchange(from: &Path, to: &Path, spare: &Path) -> Result<(), Error> {
    let in_steps = || {
        [(to, spare), (from, to), (spare, from)]
            .iter()
            .try_for_each(|(from, to)| fs::rename(from, to))
    };
    rename_with(Rename::Exchange, from, to).unwrap_or_else(in_steps).doing("write", to)
}

enum Rename {
    Exclusive,
    Exchange,
}

/// `None` where there is no such rename, as on NFS.
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn rename_with(kind: Rename, from: &Path, to: &Path) -> Option<io::Result<()>> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    use rustix::io::Errno;
    let flags = match kind {
        Rename::Exclusive => RenameFlags::NOREPLACE,
        Rename::Exchange => RenameFlags::EXCHANGE,
    };
    match renameat_with(CWD, from, CWD, to, flags) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => None,
        outcome => Some(outcome.map_err(io::Error::from)),
    }
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn rename_with(_: Rename, _: &Path, _: &Path) -> Option<io::Result<()>> {
    None
}

/// Makes the name of `path` durable. Not every file system can, and the content is safe either way.
pub(crate) fn sync_folder(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
