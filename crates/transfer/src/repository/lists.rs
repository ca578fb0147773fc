//! The revocation lists that a repository holds.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use ndnseal_packet::{Component, Name};
use ndnseal_security::{Certificate, Hash, RevocationList, Trust};

use super::Repository;
use super::index::{Index, Item, Kind};
use super::version::Version;
use crate::Error;
use crate::storage::locked;

/// Issuers whose lists are kept decoded, since a server needs them for each discovery.
const MAX_CACHED: usize = 64;

/// The lists that count among the versions of one name, by a hash of those versions' ids.
pub(super) type ListCache = Arc<Mutex<HashMap<Hash, Vec<RevocationList>>>>;

/// A trust with the lists of a repository.
pub(super) struct WithLists {
    pub(super) trust: Trust,
    /// Set if the newest version of a list cannot be read, so that revocations may be missing.
    pub(super) damage: Option<Error>,
}

impl WithLists {
    /// The trust, unless it may lack revocations.
    pub(super) fn complete(self) -> Result<Trust, Error> {
        self.damage.map_or(Ok(self.trust), Err)
    }
}

impl Repository {
    /// `trust` with the stored lists of all keys of `identities`.
    pub(super) fn with_lists(
        &self,
        index: &Index,
        trust: &Trust,
        identities: impl IntoIterator<Item = Name>,
    ) -> Result<WithLists, Error> {
        let mut found = WithLists { trust: trust.clone(), damage: None };
        for identity in BTreeSet::from_iter(identities) {
            let prefix = identity.with(Component::keyword(b"revoked"));
            let mut items = index.under(Kind::Version, &prefix)?;
            items.retain(|item| RevocationList::is_name(&item.key.name));
            for versions in items.chunk_by(|a, b| a.key.name == b.key.name) {
                let lists = self.read_lists(versions, &mut found.damage);
                found.trust = found.trust.with_all_lists(&lists);
            }
        }
        Ok(found)
    }

    /// Of `versions`, which are of one list, those that revoke something that the later ones omit.
    fn read_lists(&self, versions: &[Item], damage: &mut Option<Error>) -> Vec<RevocationList> {
        let ids: Vec<Hash> = versions.iter().map(|item| item.id).collect();
        let key = blake3::hash(ids.as_flattened()).into();
        if let Some(lists) = locked(&self.lists).get(&key) {
            return lists.clone();
        }
        let mut trust = Trust::new([]);
        let mut is_complete = true;
        for item in versions.iter().rev() {
            match self.read_list(item) {
                Ok(Some(list)) => trust = trust.with_list(list),
                Ok(None) => {}
                Err(error) => {
                    is_complete = false;
                    if trust.lists().is_empty() {
                        damage.get_or_insert(error);
                    }
                }
            }
        }
        if is_complete {
            let mut cache = locked(&self.lists);
            if cache.len() == MAX_CACHED {
                cache.clear();
            }
            cache.insert(key, trust.lists().to_vec());
        }
        trust.lists().to_vec()
    }

    /// `None` if `item` is intact and no list, as when another key has signed under its name.
    fn read_list(&self, item: &Item) -> Result<Option<RevocationList>, Error> {
        let version = Version::of(&self.layout, item)?;
        match version.statement().and_then(|it| Ok(RevocationList::try_from(it)?)) {
            Err(Error::Security(_)) => version.check_whole().map(|()| None),
            other => other.map(Some),
        }
    }
}

/// The identities of the keys that have certified `certificates`, whose lists may revoke them.
pub(super) fn issuers_of(certificates: &[Certificate]) -> impl Iterator<Item = Name> {
    let issued = certificates.iter().filter(|it| !it.is_self_signed());
    let keys = issued.filter_map(|it| Certificate::key_name_in(it.issuer()?));
    keys.map(|key| key.prefix(key.len() - 2))
}
