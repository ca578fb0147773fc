//! Comparing a copy on disk with the version that it was fetched from.

use std::path::Path;

use ndnseal_security::Tree;

use super::Snapshot;
use crate::content::{Selection, Span};
use crate::directory::compare_choice;
use crate::error::Context;
use crate::output::{FileSlice, hash_of};
use crate::unix::read::{Links, open_regular};
use crate::{Damage, Error, Progress};

impl Snapshot {
    /// How what is at `path` differs from `selection`, which has only whole files. All of it is hashed.
    pub(crate) fn compare(
        &self,
        selection: &Selection,
        path: &Path,
        progress: &Progress,
    ) -> Result<Damage, Error> {
        match selection {
            Selection::Paths(choice) => compare_choice(path, choice, progress),
            Selection::Span(span) => self.compare_file(span, path, progress),
        }
    }

    fn compare_file(&self, span: &Span, path: &Path, progress: &Progress) -> Result<Damage, Error> {
        let (file, metadata) = open_regular(path, Links::Keep).doing("read", path)?;
        let mut damage = Damage::default();
        if metadata.len() != span.len() {
            damage.size = Some((metadata.len(), span.len()));
            return Ok(damage);
        }
        let is_right = match &span.entry {
            Some(entry) => entry.hash() == Some(&hash_of(&file).doing("read", path)?),
            None => {
                let file = FileSlice::new(file, path, span.bytes.clone());
                let leaves = self.plaintext.leaves_of(&file, progress)?;
                let hash = self.manifest().segmentation().scheme().tree_hash();
                Tree::new(hash, leaves).root() == self.manifest().root()
            }
        };
        if !is_right {
            // Only a seal has the leaves that would say where.
            damage.changed.push(path.into());
        }
        Ok(damage)
    }
}
