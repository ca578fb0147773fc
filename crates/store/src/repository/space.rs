//! The room on a repository's disk, and the reserve that lets a full one be pruned.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use super::{Repository, View};
use crate::layout::WORK;

/// Room for the nodes of a few small steps.
const MAX_RESERVE: usize = 1 << 20;
/// Room for a new folder, and for the items that a step adds.
const MIN_RESERVE: usize = 16 << 10;

impl Repository {
    /// The bytes that can still be written, if the store is a local folder.
    pub fn free_space(&self) -> Option<u64> {
        ndnseal_files::write::free_space(&self.store.local_path("")?)
    }

    /// Sets aside enough of the disk to rewrite the index of `view`, if there is room for that.
    pub(super) fn keep_reserve(&self, view: &View) {
        let Some(path) = self.reserve() else { return };
        let len = match (view.index.root.node.height, &view.index.wire) {
            (0, Some(wire)) => (MIN_RESERVE + 2 * wire.len()).next_power_of_two(),
            _ => MAX_RESERVE,
        };
        if path.metadata().is_ok_and(|found| found.len() >= len as u64) {
            return;
        }
        // A file system that compresses would give zeros no room.
        let mut noise = vec![0; len];
        fastrand::Rng::new().fill(&mut noise);
        let _ = fs::remove_file(&path);
        let _ = File::create_new(&path).and_then(|mut file| file.write_all(&noise));
    }

    /// Frees the reserve. Returns whether there was one.
    pub(super) fn release_reserve(&self) -> bool {
        self.reserve().is_some_and(|path| fs::remove_file(path).is_ok())
    }

    fn reserve(&self) -> Option<PathBuf> {
        Some(self.store.local_path(WORK)?.join("reserve"))
    }
}
