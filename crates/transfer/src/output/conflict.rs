//! The user's files that stop an update or an addition.

use std::fmt;
use std::path::PathBuf;

use crate::Error;

/// All that is in the way of a download. Nothing has been changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflicts(pub Vec<Conflict>);

/// A path that a download may not replace, remove or leave as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflict {
    /// The path, starting with that of the output.
    pub path: PathBuf,
    /// What is wrong with it.
    pub kind: ConflictKind,
}

/// Why a path is a [`Conflict`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConflictKind {
    /// An earlier download wrote it, and it has been changed since. `replace` overrides this.
    Edited,
    /// Something else has a published path. `replace` overrides this.
    Exists,
    /// It is a file where a folder is published, or the reverse. `replace` overrides this in an update.
    OtherKind,
    /// It is not published, and the copy has no record, so it may be left from another version.
    /// `add` keeps it as the user's own.
    Unrecorded,
}

impl Conflicts {
    pub(crate) fn of(paths: impl IntoIterator<Item = PathBuf>, kind: ConflictKind) -> Self {
        Self(paths.into_iter().map(|path| Conflict { path, kind }).collect())
    }

    /// The sentence that names each conflict, and says what to do. `force` and `add` are what the
    /// user knows the options `replace` and `add` as.
    pub fn message(&self, force: &str, add: &str) -> String {
        let describe = |Conflict { path, kind }: &Conflict| match kind {
            ConflictKind::Edited => format!("{path:?} was changed here"),
            ConflictKind::Exists => format!("{path:?} already exists"),
            ConflictKind::OtherKind => format!("{path:?} is in the way"),
            ConflictKind::Unrecorded => format!("{path:?} may be left from another version"),
        };
        let causes = self.0.iter().map(describe).collect::<Vec<_>>().join(", ");
        let unrecorded = self.0.iter().filter(|it| it.kind == ConflictKind::Unrecorded).count();
        let mut message = format!("{causes}, so nothing was written; move that away");
        if unrecorded < self.0.len() {
            message += &format!(", or replace it with {force}");
        }
        if unrecorded > 0 {
            let joint = if unrecorded < self.0.len() { " and" } else { ", or" };
            message += &format!("{joint} keep unpublished files as your own with {add}");
        }
        message
    }
}

impl fmt::Display for Conflicts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message("a forced update", "the option to add"))
    }
}

impl std::error::Error for Conflicts {}

impl From<Conflicts> for Error {
    fn from(conflicts: Conflicts) -> Self {
        Self::Download(conflicts.into())
    }
}
