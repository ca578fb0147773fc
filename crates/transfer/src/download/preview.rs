//! A dry run: a plan that is made and not executed.

use std::collections::HashSet;
use std::io::IoSlice;
use std::sync::Arc;

use bytes::Bytes;
use ndnseal_content::reader::ContentReader;

use super::delta::OldFiles;
use super::plan::{DownloadPlan, Mismatch, Sink};
use super::search::SegmentBatch;
use super::{DownloadOptions, Saved, Snapshot};
use crate::download::selection::{PathSelection, Selection};
use crate::output::{Draft, Target};
use crate::{Client, Entry, EntryKind, Error};

impl Client {
    /// What it would take to build `selection` on disk, with as much as possible from `old`.
    pub(crate) async fn preview(
        &self,
        snapshot: &Snapshot,
        selection: Selection,
        old: OldFiles,
        options: &DownloadOptions,
    ) -> Result<Saved, Error> {
        let plan = DownloadPlan::new(self, snapshot, &mut Discard(selection), old, options).await?;
        Ok(Saved { bytes_to_fetch: plan.bytes_to_fetch(), ..Saved::default() })
    }
}

/// Notes in `saved` what happens to each file if `choice` takes the place of all at `target`.
pub(super) fn list_replacement(target: &Target, choice: &PathSelection, saved: &mut Saved) {
    let old_files = target.paths_within().into_iter().filter(|(_, is_folder)| !is_folder);
    let mut old_files: HashSet<_> = old_files.map(|(path, _)| path).collect();
    for (_, entry) in choice.entries().filter(|(_, entry)| entry.kind != EntryKind::Folder) {
        let paths =
            if old_files.remove(&entry.path) { &mut saved.changed } else { &mut saved.added };
        paths.push(entry.path);
    }
    saved.removed.extend(old_files);
    saved.removed.sort();
}

/// A sink that is planned for as an empty draft is, and keeps nothing.
struct Discard(Selection);

impl Sink for Discard {
    fn selection(&self) -> &Selection {
        &self.0
    }

    fn draft(&self) -> Option<&dyn Draft> {
        Some(self)
    }

    async fn write(&mut self, _: SegmentBatch) -> Result<(), Error> {
        Ok(())
    }

    fn check(&mut self, _: bool) -> Result<Option<Mismatch>, Error> {
        Ok(None)
    }
}

impl Draft for Discard {
    fn write(&self, _: u64, _: &[IoSlice<'_>]) -> Result<(), Error> {
        Ok(())
    }

    fn source(&self) -> Arc<dyn ContentReader> {
        Arc::new(Bytes::new())
    }

    fn complete(&self) -> Result<Vec<Entry>, Error> {
        Ok(Vec::new())
    }

    fn sync(&self) -> Result<(), Error> {
        Ok(())
    }
}
