//! Making files and their names durable.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::io::Errno;

use crate::read::folder_of;
use crate::{Context, FileError};

/// For more files than this, one sync of the file system is quicker than one of each.
const MAX_SINGLE_SYNCS: usize = 256;

/// Makes `file` durable, where the file system can.
pub fn sync(file: &File) -> io::Result<()> {
    unless_unsupported(file.sync_all())
}

/// Makes `files` durable. They must be on one file system.
pub fn sync_files<'a>(mut files: impl ExactSizeIterator<Item = &'a Path>) -> Result<(), FileError> {
    if files.len() > MAX_SINGLE_SYNCS
        && let Some(first) = files.next()
    {
        return sync_tree(first).doing("write", first);
    }
    files.try_for_each(|path| File::open(path).and_then(|file| sync(&file)).doing("write", path))
}

/// Makes all under `path` durable. One call for the file system is far cheaper than one a file.
#[cfg(target_os = "linux")]
pub fn sync_tree(path: &Path) -> io::Result<()> {
    unless_unsupported(rustix::fs::syncfs(File::open(path)?).map_err(io::Error::from))
}

/// Makes all under `path` durable.
#[cfg(not(target_os = "linux"))]
pub fn sync_tree(_path: &Path) -> io::Result<()> {
    rustix::fs::sync();
    Ok(())
}

/// Makes the name of `path` durable. Not every file system can, and the content is safe either way.
pub fn sync_folder(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

/// Whether `error` says that this file system, or this system, has no such operation.
pub fn is_unsupported(error: &io::Error) -> bool {
    let lacks = [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOLCK];
    Errno::from_io_error(error).is_some_and(|errno| lacks.contains(&errno))
}

fn unless_unsupported(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if is_unsupported(&error) => Ok(()),
        other => other,
    }
}
