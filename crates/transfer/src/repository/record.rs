//! The two text files in which a repository remembers what the index cannot say.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use super::layout::{Layout, WriteLock};
use crate::Error;
use crate::error::Context;

/// A set of lines. One that is damaged matches nothing.
#[derive(Clone, Copy, Debug)]
pub(super) enum Record {
    /// The names of the versions that were pruned, which a mirror does not fetch again.
    Pruned,
    /// The files that `reindex` could not account for, which pruning does not delete.
    SetAside,
}

impl Record {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Pruned => "pruned",
            Self::SetAside => "set-aside",
        }
    }

    pub(super) fn read(self, layout: &Layout) -> Result<BTreeSet<String>, Error> {
        let path = layout.root().join(self.name());
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            other => other.doing("read", &path)?,
        };
        Ok(String::from_utf8_lossy(&bytes).lines().map(String::from).collect())
    }

    pub(super) fn extend(
        self,
        layout: &Layout,
        lock: &WriteLock,
        lines: Vec<String>,
    ) -> Result<(), Error> {
        if lines.is_empty() {
            return Ok(());
        }
        let mut all = self.read(layout)?;
        all.extend(lines);
        let text: String = all.iter().flat_map(|line| [line, "\n"]).collect();
        lock.write(&layout.root().join(self.name()), text.as_bytes())
    }
}
