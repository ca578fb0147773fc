//! The revocation lists that a repository holds, and reading statements that accumulate.

use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use ndnseal_format::index::{Item, Kind};
use ndnseal_packet::{Component, Name};
use ndnseal_security::{Certificate, Hash, RevocationList, Statement, Trust};

use super::{RepositoryError, Result, View};
use crate::layout::Area;

/// Names whose statements are kept decoded, since a server needs them for each discovery.
const MAX_CACHED: usize = 64;

/// The statements that stand among the versions of one name, by a hash of those versions' ids.
pub(super) type StatementCache = Arc<Mutex<HashMap<Hash, Vec<Statement>>>>;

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
                let standing = |all: Vec<_>| Trust::new([]).with_all_lists(&all).lists().to_vec();
                let lists = self.read_statements(versions, standing, &mut found.damage);
                found.trust = found.trust.with_all_lists(&lists);
            }
        }
        Ok(found)
    }

    /// Reads `versions`, which are those of one statement, and gives those that are `standing`.
    /// `damage` is set if the newest cannot be read.
    pub(super) fn read_statements<T>(
        &self,
        versions: &[Item],
        standing: impl FnOnce(Vec<T>) -> Vec<T>,
        damage: &mut Option<RepositoryError>,
    ) -> Vec<T>
    where
        T: TryFrom<Statement, Error = ndnseal_security::Error> + Deref<Target = Statement>,
    {
        let ids: Vec<Hash> = versions.iter().map(|item| item.id).collect();
        let key = blake3::hash(ids.as_flattened()).into();
        let cache = || self.repository.statements.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = cache().get(&key) {
            return cached.iter().filter_map(|it| it.clone().try_into().ok()).collect();
        }
        let mut all = Vec::new();
        let mut is_complete = true;
        for item in versions.iter().rev() {
            match self.read_statement(item) {
                Ok(statement) => all.extend(statement),
                Err(error) => {
                    is_complete = false;
                    if all.is_empty() {
                        damage.get_or_insert(error);
                    }
                }
            }
        }
        let standing = standing(all);
        if is_complete {
            let mut cache = cache();
            if cache.len() == MAX_CACHED {
                cache.clear();
            }
            cache.insert(key, standing.iter().map(|it| Statement::clone(it)).collect());
        }
        standing
    }

    /// `None` if `item` is intact and no such statement, as when another key has signed under the
    /// name of a list.
    fn read_statement<T>(&self, item: &Item) -> Result<Option<T>>
    where
        T: TryFrom<Statement, Error = ndnseal_security::Error>,
    {
        let version = self.version(item)?;
        // With a damaged signature or chain it would still decode, and might count for nothing.
        version.check_intact(Area::Versions, &item.id)?;
        match version.statement().and_then(|it| Ok(T::try_from(it)?)) {
            Err(RepositoryError::Security(_)) => Ok(None),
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
