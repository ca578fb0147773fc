//! What the policy remembers from one run to the next. `docs/format.md` has the layout.
//!
//! Writers need no lock: each adds a record under a name of its own, and only then removes the
//! records that this one makes redundant.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::{Debug, Display};
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ndnseal_packet::Name;
use ndnseal_security::{Attestation, Certificate, Releases, RevocationList, Statement, Trust};

use super::TrustError;
use super::seen::SeenVersion;

const LISTS: &str = "lists";
const ATTESTATIONS: &str = "statements";
const RELEASES: &str = "releases";
const VERSIONS: &str = "versions";
/// Version 1 of the layout kept lists and statements in subfolders of these.
const VERSION_1_FOLDERS: [&str; 2] = ["seen", "given"];

/// Small records with names such as `lists/3f2a-91c0`: files on disk, or a browser's storage.
pub trait RecordStore: Debug + Send + Sync {
    /// The last steps of the names directly under `folder`. A folder that is not there is empty.
    fn list(&self, folder: &str) -> Result<Vec<String>, TrustError>;

    /// The record called `name`, or `None` if there is none.
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, TrustError>;

    /// Writes a record, whole or not at all.
    fn write(&self, name: &str, record: &[u8]) -> Result<(), TrustError>;

    /// Removes a record, if it can. One that stays does no harm.
    fn remove(&self, name: &str);

    /// How a message names the record.
    fn describe(&self, name: &str) -> String {
        name.into()
    }
}

/// Statements of every kind, and the highest versions seen, in a [`RecordStore`].
///
/// Records are signed, and judged again under the anchors, so they need no trust. One that cannot be
/// read is an error, since it may hold a revocation. Clones share the store.
#[derive(Clone, Debug)]
pub struct Records(Arc<dyn RecordStore>);

impl Records {
    /// The records in `store`.
    pub fn new(store: impl RecordStore + 'static) -> Self {
        Self(Arc::new(store))
    }

    /// Records that last only as long as this value and its clones.
    pub fn temporary() -> Self {
        Self::new(TemporaryStore::default())
    }

    /// Records that start as these are, and change only in this process's memory.
    pub fn unsaved(&self) -> Self {
        Self::new(TemporaryStore { base: Some(self.clone()), ..TemporaryStore::default() })
    }

    /// Every revocation list.
    pub fn lists(&self) -> Result<Vec<RevocationList>, TrustError> {
        self.lists_except(&mut HashSet::new())
    }

    /// Keeps `list`, and drops those that it supersedes.
    pub fn keep_list(&self, list: &RevocationList) -> Result<(), TrustError> {
        let standing = |all: Vec<_>| Trust::new([]).with_all_lists(&all).lists().to_vec();
        self.keep_standing(LISTS, list, RevocationList::read, standing)
    }

    /// The lists whose records are not among `known`, to which these are added.
    pub(super) fn lists_except(
        &self,
        known: &mut HashSet<String>,
    ) -> Result<Vec<RevocationList>, TrustError> {
        let unmoved = self.migrate()?.into_iter().filter_map(|it| it.try_into().ok());
        let found = self.read_all(LISTS, |name| !known.contains(name), RevocationList::read)?;
        let (names, lists): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        known.extend(names);
        Ok(unmoved.chain(lists).collect())
    }

    /// The statements called `name`: the latest of each signer.
    pub(super) fn attestations(&self, name: &Name) -> Result<Vec<Attestation>, TrustError> {
        let unmoved = self.migrate()?.into_iter().filter(|it| it.name().prefix() == name);
        let found = self.read_all(&folder_of(ATTESTATIONS, name), |_| true, Attestation::read)?;
        let unmoved = unmoved.filter_map(|it| it.try_into().ok());
        Ok(unmoved.chain(found.into_iter().map(|(_, it)| it)).collect())
    }

    /// Keeps `attestation` in place of its signer's lower ones, unless that has a higher one.
    pub(super) fn keep_attestation(&self, attestation: &Attestation) -> Result<(), TrustError> {
        let (name, version) = (attestation.name().prefix(), attestation.name().version());
        let (own, held) = self.numbered(&folder_of(ATTESTATIONS, name), attestation.chain())?;
        if held.iter().all(|&held| held < version) {
            self.0.write(&format!("{own}{version}"), &attestation.to_file())?;
            held.iter().for_each(|lower| self.0.remove(&format!("{own}{lower}")));
        }
        Ok(())
    }

    /// The release statements about the publication `name`.
    pub(super) fn releases(&self, name: &Name) -> Result<Vec<Releases>, TrustError> {
        let found = self.read_all(&folder_of(RELEASES, name), |_| true, Releases::read)?;
        Ok(found.into_iter().map(|(_, it)| it).collect())
    }

    pub(super) fn keep_releases(&self, releases: &Releases) -> Result<(), TrustError> {
        let folder = folder_of(RELEASES, &releases.subject());
        self.keep_standing(&folder, releases, Releases::read, Releases::standing)
    }

    /// The highest versions of `prefix` that were seen from each signer.
    pub(super) fn versions(&self, prefix: &Name) -> Result<Vec<SeenVersion>, TrustError> {
        let decode = |record: &[u8]| {
            SeenVersion::decode(record).ok_or("it is damaged, or of a later format")
        };
        let found = self.read_all(&folder_of(VERSIONS, prefix), |_| true, decode)?;
        Ok(found.into_iter().map(|(_, seen)| seen).collect())
    }

    /// Keeps `seen` if it is its signer's highest, or else in place of the higher ones `replaced`.
    /// A higher version that `is_withdrawn` does not count.
    pub(super) fn keep_version(
        &self,
        seen: &SeenVersion,
        replaced: &[SeenVersion],
        is_withdrawn: impl Fn(u64) -> bool,
    ) -> Result<(), TrustError> {
        let folder = folder_of(VERSIONS, seen.name.prefix());
        if replaced.is_empty() {
            let ((own, held), version) = (self.numbered(&folder, &seen.chain)?, seen.version());
            let highest = held.iter().copied().filter(|&held| !is_withdrawn(held)).max();
            if highest < Some(version) {
                self.0.write(&format!("{own}{version}"), &seen.encode())?;
                // The one before stays, as the lowest acceptable version if this one is withdrawn.
                let surplus = held.iter().filter(|&&held| held < version && Some(held) != highest);
                surplus.for_each(|lower| self.0.remove(&format!("{own}{lower}")));
            }
            return Ok(());
        }
        let name_of =
            |it: &SeenVersion| format!("{folder}/{}-{}", signer_hash(&it.chain), it.version());
        self.0.write(&name_of(seen), &seen.encode())?;
        replaced.iter().for_each(|higher| self.0.remove(&name_of(higher)));
        Ok(())
    }

    /// Adds `new` to its signer's statements in `folder`, and leaves those that are then `standing`.
    fn keep_standing<T: Clone + Deref<Target = Statement>>(
        &self,
        folder: &str,
        new: &T,
        decode: impl Fn(&[u8]) -> Result<T, ndnseal_security::Error>,
        standing: impl FnOnce(Vec<T>) -> Vec<T>,
    ) -> Result<(), TrustError> {
        let own = format!("{folder}/{}-", signer_hash(new.chain()));
        let name_of = |it: &T| format!("{own}{}", short_hash(it.manifest().packet().wire()));
        let found = self.read_all(folder, |name| name.starts_with(&own), decode)?;
        let (held, mut all): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        all.push(new.clone());
        let kept: Vec<_> = standing(all).iter().map(name_of).collect();
        let name = name_of(new);
        if kept.contains(&name) && !held.contains(&name) {
            self.0.write(&name, &new.to_file())?;
        }
        held.iter().filter(|name| !kept.contains(name)).for_each(|name| self.0.remove(name));
        Ok(())
    }

    /// What the names `folder/SIGNER-VERSION` of one signer start with, and the versions that exist.
    fn numbered(
        &self,
        folder: &str,
        chain: &[Certificate],
    ) -> Result<(String, Vec<u64>), TrustError> {
        let own = format!("{}-", signer_hash(chain));
        let names = self.0.list(folder)?;
        let held = names.iter().filter_map(|name| name.strip_prefix(&own)?.parse().ok()).collect();
        Ok((format!("{folder}/{own}"), held))
    }

    /// Moves the records of version 1 to their places, and gives those that could not be written.
    fn migrate(&self) -> Result<Vec<Statement>, TrustError> {
        let mut unmoved = Vec::new();
        for top in VERSION_1_FOLDERS {
            for folder in self.0.list(top)? {
                let found = self.read_all(&format!("{top}/{folder}"), |_| true, Statement::read)?;
                for (name, statement) in found {
                    let kept = match (statement.clone().try_into(), statement.clone().try_into()) {
                        (Ok(list), _) => self.keep_list(&list),
                        (_, Ok(attestation)) => self.keep_attestation(&attestation),
                        _ => continue,
                    };
                    match kept {
                        Ok(()) => self.0.remove(&name),
                        Err(_) => unmoved.push(statement),
                    }
                }
            }
        }
        Ok(unmoved)
    }

    /// The records in `folder` that are wanted, with their names.
    fn read_all<T, E: Display>(
        &self,
        folder: &str,
        is_wanted: impl Fn(&str) -> bool,
        decode: impl Fn(&[u8]) -> Result<T, E>,
    ) -> Result<Vec<(String, T)>, TrustError> {
        let mut found = Vec::new();
        let mut tried = HashSet::new();
        // A record that vanishes was replaced by one that a second listing shows.
        let mut may_have_more = true;
        while std::mem::take(&mut may_have_more) {
            for name in self.0.list(folder)?.iter().map(|name| format!("{folder}/{name}")) {
                if !is_wanted(&name) || !tried.insert(name.clone()) {
                    continue;
                }
                let Some(record) = self.0.read(&name)? else {
                    may_have_more = true;
                    continue;
                };
                let value = decode(&record).map_err(|cause| TrustError::UnreadableRecord {
                    record: self.0.describe(&name),
                    cause: cause.to_string(),
                })?;
                found.push((name, value));
            }
        }
        Ok(found)
    }
}

fn folder_of(kind: &str, name: &Name) -> String {
    format!("{kind}/{}", short_hash(name.value()))
}

fn signer_hash(chain: &[Certificate]) -> String {
    short_hash(chain[0].public_key().as_bytes())
}

fn short_hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].into()
}

/// Records in memory, in front of those of a `base` that is only read.
#[derive(Debug, Default)]
struct TemporaryStore {
    /// `None` hides the record of the base.
    records: Mutex<BTreeMap<String, Option<Vec<u8>>>>,
    base: Option<Records>,
}

impl TemporaryStore {
    fn records(&self) -> MutexGuard<'_, BTreeMap<String, Option<Vec<u8>>>> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RecordStore for TemporaryStore {
    fn list(&self, folder: &str) -> Result<Vec<String>, TrustError> {
        let below = self.base.as_ref().map(|base| base.0.list(folder)).transpose()?;
        let (mut names, folder) =
            (BTreeSet::from_iter(below.unwrap_or_default()), format!("{folder}/"));
        for (name, record) in self.records().range(folder.clone()..) {
            let Some(name) = name.strip_prefix(&folder) else { break };
            match record {
                Some(_) => names.insert(name.into()),
                None => names.remove(name),
            };
        }
        Ok(Vec::from_iter(names))
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, TrustError> {
        let own = self.records().get(name).cloned();
        match (own, &self.base) {
            (None, Some(base)) => base.0.read(name),
            (own, _) => Ok(own.flatten()),
        }
    }

    fn write(&self, name: &str, record: &[u8]) -> Result<(), TrustError> {
        self.records().insert(name.into(), Some(record.into()));
        Ok(())
    }

    fn remove(&self, name: &str) {
        match self.base {
            Some(_) => self.records().insert(name.into(), None),
            None => self.records().remove(name),
        };
    }

    fn describe(&self, name: &str) -> String {
        self.base.as_ref().map_or_else(|| name.into(), |base| base.0.describe(name))
    }
}
