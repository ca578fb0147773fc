//! The two text files in which a repository remembers what the index cannot say.

use std::collections::BTreeSet;

use ndnseal_security::PublicationName;
use pollster::block_on;

use super::{Repository, Result};
use crate::store::{Condition, StoreError};

/// The names of the versions that were pruned, which a mirror does not fetch again.
pub(super) const PRUNED: &str = "pruned";
/// The keys of the files that `reindex` could not account for, which pruning does not delete.
pub(super) const SET_ASIDE: &str = "set-aside";

impl Repository {
    /// A test of whether a version has been pruned.
    pub fn pruned(&self) -> Result<impl Fn(&PublicationName) -> bool + use<>> {
        let lines = self.record(PRUNED)?;
        Ok(move |name: &PublicationName| lines.contains(&name.to_string()))
    }

    /// Records `names` as pruned, though they were never stored.
    pub fn pass_over(&self, names: &[PublicationName]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let _lock = block_on(self.store.lock())?;
        self.extend_record(PRUNED, names.iter().map(ToString::to_string).collect())
    }

    /// The lines of the record `key`. One that is damaged matches nothing.
    pub(super) fn record(&self, key: &str) -> Result<BTreeSet<String>> {
        match block_on(self.store.read(key, 0..u64::MAX)) {
            Err(StoreError::Missing(_)) => Ok(BTreeSet::new()),
            bytes => Ok(String::from_utf8_lossy(&bytes?).lines().map(String::from).collect()),
        }
    }

    /// The caller holds the store's lock.
    pub(super) fn extend_record(&self, key: &str, lines: Vec<String>) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let mut all = self.record(key)?;
        all.extend(lines);
        let text: String = all.iter().flat_map(|line| [line, "\n"]).collect();
        Ok(block_on(self.store.put(key, text.into(), Condition::Always))?)
    }
}
