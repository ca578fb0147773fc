use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, linkat};
use tempfile::TempPath;

use crate::Error;
use crate::error::Context;

/// A file that appears under its name whole and durable, or not at all.
#[derive(Debug)]
pub struct AtomicFile {
    file: File,
    /// `None` where a file can do without a name, so that a killed process leaves nothing behind.
    temporary: Option<TempPath>,
    path: PathBuf,
}

impl AtomicFile {
    /// Starts a file beside `path`, with the permission bits `mode` less the umask.
    pub fn create(path: &Path, mode: u32) -> Result<Self, Error> {
        let mut options = File::options();
        options.read(true).write(true).mode(mode);
        if let Some(file) = open_nameless(folder_of(path), options.clone()) {
            return Ok(Self { file, temporary: None, path: path.into() });
        }
        options.create_new(true);
        let (file, temporary) = temporary_beside(path, |name| options.open(name))?;
        Ok(Self { file, temporary: Some(temporary), path: path.into() })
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
        &self.file
    }

    fn commit(self, rename: impl FnOnce(&Path, &Path) -> Result<(), Error>) -> Result<(), Error> {
        self.file.sync_all().doing("write", &self.path)?;
        let link = |name: &Path| {
            Ok(linkat(CWD, descriptor_path(&self.file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        };
        let mut temporary = match self.temporary {
            Some(temporary) => temporary,
            None => temporary_beside(&self.path, link)?.1,
        };
        rename(&temporary, &self.path)?;
        temporary.disable_cleanup(true);
        sync_folder(&self.path);
        Ok(())
    }
}

/// Has `make` create a file under an unused name beside `path`.
fn temporary_beside<T>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> Result<(T, TempPath), Error> {
    let made = tempfile::Builder::new().prefix(".ndnseal-").make_in(folder_of(path), make);
    Ok(made.doing("write", path)?.into_parts())
}

/// A file in `folder` that has no name and can be given one, if the system has such files.
#[cfg(target_os = "linux")]
fn open_nameless(folder: &Path, mut options: OpenOptions) -> Option<File> {
    let file = options.custom_flags(rustix::fs::OFlags::TMPFILE.bits() as i32).open(folder).ok()?;
    descriptor_path(&file).exists().then_some(file)
}

#[cfg(not(target_os = "linux"))]
fn open_nameless(_: &Path, _: OpenOptions) -> Option<File> {
    None
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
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
    use rustix::fs::{RenameFlags, renameat_with};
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn an_unfinished_file_has_no_name_for_a_kill_to_leave_behind() {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let (path, names) = (folder.path().join("file"), || fs::read_dir(&folder).unwrap().count());
        let mut file = AtomicFile::create(&path, 0o600).unwrap();
        file.write(b"whole").unwrap();
        assert_eq!(names(), 0);
        file.keep_new().unwrap();
        assert_eq!((names(), fs::read(&path).unwrap()), (1, b"whole".into()));

        let second = AtomicFile::create(&path, 0o600).unwrap().keep_new();
        assert!(matches!(second, Err(Error::Exists(_))) && names() == 1);
    }
}
