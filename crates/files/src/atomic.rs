//! Writing a file whole or not at all.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::access::{Executable, Privacy};
use crate::place::{InstallMethod, blame, move_new, replace_file, through_links};
use crate::read::folder_of;
use crate::sync::{sync, sync_folder};
use crate::write::{create_file, create_nameless, link_nameless};
use crate::{Context, FileError};

/// A file that appears under its name whole and durable, or not at all.
///
/// A file that can be written but not replaced, such as a bind mount, is overwritten at the end.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("notes");
/// let mut file = ndnseal_files::AtomicFile::create(&path, 0o600)?;
/// file.write(b"whole")?;
/// assert!(!path.exists());
/// file.keep_new()?;
/// assert_eq!(std::fs::read(&path)?, b"whole");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct AtomicFile {
    file: File,
    /// `None` where a file can do without a name, so that a killed process leaves nothing behind.
    temporary: Option<TempPath>,
    /// Where it is built.
    folder: PathBuf,
    path: PathBuf,
    shown: PathBuf,
    mode: u32,
}

impl AtomicFile {
    /// Starts a file beside `path`, with the permission bits `mode` less the umask.
    pub fn create(path: &Path, mode: u32) -> Result<Self, FileError> {
        let shown = path.to_owned();
        let path = through_links(path).doing("write", &shown)?;
        let site = InstallMethod::to(&path, &shown, Privacy::of_mode(mode))?.site(&path);
        let folder = folder_of(&site.doing("write", &shown)?).to_owned();
        if let Some(file) = create_nameless(&folder, mode) {
            return Ok(Self { file, temporary: None, folder, path, shown, mode });
        }
        let created = temporary_in(&folder, |name| create_file(name, mode));
        let (file, temporary) = created.doing("write", &shown)?;
        Ok(Self { file, temporary: Some(temporary), folder, path, shown, mode })
    }

    /// As [`create`](Self::create), for a file that holds `bytes`.
    pub fn holding(path: &Path, mode: u32, bytes: &[u8]) -> Result<Self, FileError> {
        let mut file = Self::create(path, mode)?;
        file.write(bytes).map(|()| file)
    }

    /// Appends `bytes`.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), FileError> {
        self.file().write_all(bytes).doing("write", &self.shown)
    }

    /// Gives the file its name, in place of any file that has it, whose permissions it takes.
    pub fn replace(self) -> Result<(), FileError> {
        let privacy = Privacy::of_mode(self.mode);
        self.commit(|from, to| replace_file(from, to, privacy, Executable::AsReplaced))
    }

    /// Gives the file its name, unless that is taken.
    pub fn keep_new(self) -> Result<(), FileError> {
        self.commit(move_new)
    }

    /// The open file, for writing at an offset.
    pub fn file(&self) -> &File {
        &self.file
    }

    fn commit(
        mut self,
        place: impl FnOnce(&Path, &Path) -> io::Result<()>,
    ) -> Result<(), FileError> {
        sync(&self.file).doing("write", &self.shown)?;
        let mut temporary = match self.temporary.take() {
            Some(temporary) => temporary,
            None => self.name().doing("write", &self.shown)?,
        };
        blame(&self.shown, place(&temporary, &self.path))?;
        temporary.disable_cleanup(true);
        sync_folder(&self.path);
        Ok(())
    }

    /// Gives a nameless file a temporary name: by a link or, where there are none, by a copy.
    fn name(&mut self) -> io::Result<TempPath> {
        if let Ok(((), linked)) = temporary_in(&self.folder, |name| link_nameless(&self.file, name))
        {
            return Ok(linked);
        }
        let (mut copy, temporary) =
            temporary_in(&self.folder, |name| create_file(name, self.mode))?;
        self.file.rewind()?;
        io::copy(&mut self.file, &mut copy)?;
        sync(&copy)?;
        Ok(temporary)
    }
}

/// Has `make` create a file under an unused name in `folder`.
fn temporary_in<T>(
    folder: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new().prefix(".ndnseal-").make_in(folder, make)?.into_parts())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_unfinished_file_has_no_name_for_a_kill_to_leave_behind() {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let path = folder.path().join("file");
        let names = || fs::read_dir(&folder).unwrap().count();
        let mut file = AtomicFile::create(&path, 0o600).unwrap();
        file.write(b"whole").unwrap();
        assert_eq!(names(), 0);
        file.keep_new().unwrap();
        assert_eq!((names(), fs::read(&path).unwrap()), (1, b"whole".into()));

        let second = AtomicFile::create(&path, 0o600).unwrap().keep_new();
        assert!(matches!(second, Err(FileError::Exists(_))) && names() == 1);
    }
}
