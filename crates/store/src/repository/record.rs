//! The text files in which a repository remembers what the index cannot say.

use std::collections::BTreeSet;

use bytes::Bytes;
use ndnseal_security::PublicationName;
use pollster::block_on;

use super::rewrite::until_no_conflict;
use super::{Repository, Result};
use crate::store::{Condition, StoreError};

/// The names of the versions that were pruned, which a mirror does not fetch again.
pub(super) const PRUNED: &str = "pruned";
/// The names of the versions that a mirror was told to hold, which pruning does not remove.
pub(super) const HELD: &str = "held";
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
        self.extend_record(PRUNED, names.iter().map(ToString::to_string).collect())
    }

    /// Keeps pruning from removing the version `name`, until it is [removed](Self::remove).
    pub fn hold(&self, name: &PublicationName) -> Result<()> {
        self.extend_record(HELD, vec![name.to_string()])
    }

    /// The lines of the record `key`. One that is damaged matches nothing.
    pub(super) fn record(&self, key: &str) -> Result<BTreeSet<String>> {
        Ok(lines_of(&self.read_record(key)?.unwrap_or_default()))
    }

    pub(super) fn extend_record(&self, key: &str, lines: Vec<String>) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        self.change_record(key, |all| all.extend(lines.iter().cloned()))
    }

    /// Loses no line that another writer adds meanwhile.
    pub(super) fn change_record(
        &self,
        key: &str,
        change: impl Fn(&mut BTreeSet<String>),
    ) -> Result<()> {
        until_no_conflict(|| {
            let old = self.read_record(key)?;
            let before = lines_of(old.as_deref().unwrap_or_default());
            let mut all = before.clone();
            change(&mut all);
            if all == before {
                return Ok(());
            }
            let text: String = all.iter().flat_map(|line| [line, "\n"]).collect();
            let condition = old.map_or(Condition::Absent, Condition::Holds);
            Ok(block_on(self.store.put(key, text.into(), condition))?)
        })
    }

    fn read_record(&self, key: &str) -> Result<Option<Bytes>> {
        match block_on(self.store.read(key, 0..u64::MAX)) {
            Err(StoreError::Missing(_)) => Ok(None),
            bytes => Ok(Some(bytes?)),
        }
    }
}

fn lines_of(record: &[u8]) -> BTreeSet<String> {
    let text = String::from_utf8_lossy(record);
    text.trim_start_matches('\u{feff}').lines().map(String::from).collect()
}
