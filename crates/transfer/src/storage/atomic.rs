use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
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
    match rename_exclusive(from, to) {
        Ok(()) => Ok(()),
        _ if to.symlink_metadata().is_ok() => Err(Error::Exists(to.into())),
        // NFS, among others, has no exclusive rename.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            fs::rename(from, to).doing("write", to)
        }
        Err(error) => Err(error).doing("write", to),
    }
}

#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn rename_exclusive(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?)
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn rename_exclusive(_: &Path, _: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// Makes the name of `path` durable. Not every file system can, and the content is safe either way.
pub(crate) fn sync_folder(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
