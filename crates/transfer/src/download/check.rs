//! Comparing a copy on disk with the version that it was fetched from.

use std::path::Path;

use ndnseal_content::directory::compare_chosen;
use ndnseal_files::read::{Links, open_regular};
use ndnseal_files::{Context, hash_of};
use ndnseal_security::Tree;

use super::Snapshot;
use crate::download::selection::{Selection, Span};
use crate::output::FileSlice;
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
            Selection::Paths(choice) => {
                Ok(compare_chosen(path, choice.listing(), |it| choice.contains(it), progress)?)
            }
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
