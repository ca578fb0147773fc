//! Why a local file cannot be read or written.

use std::io;
use std::path::{Path, PathBuf};

/// Why a local file cannot be read or written. Paths are shown quoted and escaped.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// An action, such as "read", failed on this path.
    #[error("cannot {0} {1:?}: {2}")]
    Io(&'static str, PathBuf, io::Error),
    /// The output path is taken.
    #[error("{0:?} already exists; choose another path, or force its replacement")]
    Exists(PathBuf),
    /// Another process is writing to this path.
    #[error("another process is writing {0:?}; wait for it, or choose another path")]
    Busy(PathBuf),
    /// A secret was to be written over this file, which others could then read.
    #[error(
        "{0:?} belongs to another user and can only be overwritten, so decrypted content in it would not be private; choose another path"
    )]
    NotPrivate(PathBuf),
}

/// Names the action and the path in an I/O error.
pub trait Context<T> {
    /// An error then reads "cannot `action` `path`", followed by its cause.
    fn doing(self, action: &'static str, path: &Path) -> Result<T, FileError>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, FileError> {
        self.map_err(|error| FileError::Io(action, path.into(), error.into()))
    }
}
