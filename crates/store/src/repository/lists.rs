//! The revocation lists that a repository holds.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use ndnseal_format::index::{Item, Kind};
use ndnseal_packet::{Component, Name};
use ndnseal_security::{Certificate, Hash, RevocationList, Trust};

use super::{RepositoryError, Result, View};
use crate::layout::Area;

/// Issuers whose lists are kept decoded, since a server needs them for each discovery.
const MAX_CACHED: usize = 64;

/// The lists that count among the versions of one name, by a hash of those versions' ids.
pub(super) type ListCache = Arc<Mutex<HashMap<Hash, Vec<RevocationList>>>>;

/// A trust with the lists of a repository.
#[derive(Debug)]
pub struct WithLists {
    /// The trust, with all the lists that could be read.
    pub trust: Trust,
    /// Set if the newest version of a list cannot be read, so that revocations may be missing.
    damage: Option<RepositoryError>,
}

impl WithLists {
    /// The trust, unless it may lack revocations.
    pub fn complete(self) -> Result<Trust> {
        self.damage.map_or(Ok(self.trust), Err)
    }
}

impl View<'_> {
    /// `trust` with the stored lists of all keys of `identities`.
    pub fn with_lists(
        &self,
        trust: &Trust,
        identities: impl IntoIterator<Item = Name>,
    ) -> Result<WithLists> {
        let mut found = WithLists { trust: trust.clone(), damage: None };
        for identity in BTreeSet::from_iter(identities) {
            let prefix = identity.with(Component::keyword(b"revoked"));
            let mut items = self.under(Kind::Version, &prefix)?;
            items.retain(|item| RevocationList::is_name(&item.key.name));
            for versions in items.chunk_by(|a, b| a.key.name == b.key.name) {
                let lists = self.read_lists(versions, &mut found.damage);
                found.trust = found.trust.with_all_lists(&lists);
            }
        }
        Ok(found)
    }

    /// Of `versions`, which are of one list, those that revoke something that the later ones omit.
    fn read_lists(
        &self,
        versions: &[Item],
        damage: &mut Option<RepositoryError>,
    ) -> Vec<RevocationList> {
        let ids: Vec<Hash> = versions.iter().map(|item| item.id).collect();
        let key = blake3::hash(ids.as_flattened()).into();
        let cache = || self.repository.lists.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(lists) = cache().get(&key) {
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
            let mut cache = cache();
            if cache.len() == MAX_CACHED {
                cache.clear();
            }
            cache.insert(key, trust.lists().to_vec());
        }
        trust.lists().to_vec()
    }

    /// `None` if `item` is intact and no list, as when another key has signed under its name.
    fn read_list(&self, item: &Item) -> Result<Option<RevocationList>> {
        let version = self.version(item)?;
        match version.statement().and_then(|it| Ok(RevocationList::try_from(it)?)) {
            Err(RepositoryError::Security(_)) => {
                version.check_intact(Area::Versions, &item.id).map(|()| None)
            }
            other => other.map(Some),
        }
    }
}

/// The identities of the keys that have certified `certificates`, whose lists may revoke them.
pub fn issuers_of(certificates: &[Certificate]) -> impl Iterator<Item = Name> {
    let issued = certificates.iter().filter(|it| !it.is_self_signed());
    let keys = issued.filter_map(|it| Certificate::key_name_in(it.issuer()?));
    keys.map(|key| key.prefix(key.len() - 2))
}
