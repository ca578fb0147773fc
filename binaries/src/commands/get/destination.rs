//! From `-o` and `--into` to a path, or a pipe.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use ndnseal_transfer::Name;

use crate::failure::{Failure, Result};
use crate::output;

/// Where the user said that the output goes.
pub(super) enum Destination {
    /// At this path; as with `cp`, a file goes inside it if it is a folder.
    At(PathBuf),
    /// In this folder.
    Inside(PathBuf),
}

impl Destination {
    pub(super) fn is_stdout(&self) -> bool {
        matches!(self, Self::At(path) if is_stdout(path))
    }

    /// The output's path, for a publication under `prefix` that is or is not to be a folder.
    pub(super) fn path(&self, prefix: &Name, makes_folder: bool) -> Result<PathBuf> {
        match self {
            Self::At(path) if makes_folder || !names_folder(path) => Ok(path.clone()),
            Self::At(folder) | Self::Inside(folder) => Ok(folder.join(file_name(prefix)?)),
        }
    }
}

/// The folders that were made for the output to go inside. On drop, those still empty are removed.
pub(super) struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    pub(super) fn create(destination: &Destination, path: &Path) -> Result<Self> {
        let (Destination::At(folder) | Destination::Inside(folder)) = destination;
        if folder == path {
            return Ok(Self(Vec::new()));
        }
        let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
        let missing = Self(folder.ancestors().take_while(is_missing).map(PathBuf::from).collect());
        fs::create_dir_all(folder).map_err(|error| Failure::io("create", folder, error))?;
        Ok(missing)
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// What is written in order and never renamed: a descriptor that we were given, a device or a FIFO.
pub(super) fn pipe(path: &Path) -> Result<Option<File>> {
    let is_special = |found: fs::Metadata| !found.is_file() && !found.is_dir();
    let file = if is_stdout(path) {
        // Rust's own handle would search all that passes for line ends.
        io::stdout().as_fd().try_clone_to_owned().map(File::from)
    } else if is_descriptor(path) {
        File::options().append(true).open(path)
    } else if path.metadata().is_ok_and(is_special) {
        File::options().write(true).open(path)
    } else {
        return Ok(None);
    };
    file.map(Some).map_err(|error| Failure::io("write", path, error))
}

fn is_stdout(path: &Path) -> bool {
    matches!(path.to_str(), Some("-" | "/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1"))
}

fn is_descriptor(path: &Path) -> bool {
    let is_under = |folder| path.parent() == Some(Path::new(folder));
    path == Path::new("/dev/stderr") || is_under("/dev/fd") || is_under("/proc/self/fd")
}

fn names_folder(path: &Path) -> bool {
    !is_stdout(path) && (path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/"))
}

/// The last component as it reads, or else in URI form, which has no slash and no control character.
fn file_name(prefix: &Name) -> Result<String> {
    let Some(last) = prefix.components().last() else {
        return Err(Failure::usage("the name is empty; give that of a publication"));
    };
    let is_plain = |text: &&str| {
        !text.is_empty() && !text.contains('/') && output::path(Path::new(text)) == *text
    };
    let readable = str::from_utf8(last.value()).ok().filter(is_plain);
    let name = readable.map_or_else(|| last.to_string(), String::from);
    // It could still be a hidden file or an option.
    if name.starts_with(['.', '-']) {
        return Err(Failure::usage(format_args!(
            "{name:?} is not a safe name for the output; choose one with -o"
        )));
    }
    Ok(name)
}
