//! The lists and attestations that a repository holds, and the versions that they leave standing.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_security::{
    Attestation, Certificate, Hash, Manifest, PublicationName, RevocationList, Signer, Statement,
    Trust,
};
use rayon::prelude::*;

use super::Repository;
use super::index::{Index, Item, Kind};
use super::version::Version;
use crate::seal::Head;
use crate::storage::locked;
use crate::{Error, Progress, Publication};

/// Lists that are kept decoded, since a server needs one for each discovery.
const MAX_CACHED: usize = 64;
/// Versions of a list or an attestation that may gather, since pruning reads the whole repository.
const MAX_GATHERED: usize = 16;
/// Those that then stay: the newest, and the one that consumers may still be fetching.
const KEPT: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// By the id of the version's file. `None` for one that is no list of the key that it names.
pub(super) type ListCache = Arc<Mutex<HashMap<Hash, Option<RevocationList>>>>;

impl Repository {
    /// Signs and stores which version of each name under the signer's identity is current: the
    /// highest that `trust` accepts and no stored list revokes. Old attestations are pruned now and then.
    ///
    /// ```
    #[doc = include_str!("doc_setup.txt")]
    /// let trust = ndnseal_security::Trust::new([signer.certificate().clone()]);
    /// let attestation = repository.attest(&signer, &trust, std::time::Duration::from_secs(60))?;
    /// assert_eq!(attestation.version_of(&"/lab/news".parse()?).unwrap().name.version(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn attest(
        &self,
        signer: &Signer,
        trust: &Trust,
        valid_for: Duration,
    ) -> Result<Attestation, Error> {
        let now = crate::now();
        let trust = trust.deferring_lists();
        let name = Attestation::name_for(signer.certificate().identity());
        let identity = name.prefix(name.len() - 1);
        let (previous, manifests) = Index::consult(&self.layout, |index| {
            self.with_lists(index, &trust, signer.chain())?
                .check_revocations(signer.chain(), now)?;
            let mut items = index.under(Kind::Version, &identity)?;
            items.retain(|item| !is_statement(&item.key.name));
            let names = items.par_chunk_by(|a, b| a.key.name == b.key.name);
            let current =
                names.filter_map(|all| self.newest_trusted(index, all, &trust).transpose());
            let manifests: Vec<_> = current.collect::<Result<_, _>>()?;
            let previous = self.newest_standing(index, &name)?;
            Ok((previous.map(|version| version.statement()).transpose()?, manifests))
        })?;
        let previous = previous.map(Attestation::try_from).transpose()?;
        let attestation = Attestation::sign(signer, previous.as_ref(), &manifests, now, valid_for)?;
        self.add(&[Publication::from_statement(&attestation)?], &Progress::default())?;
        self.trim(&name)?;
        Ok(attestation)
    }

    /// The head of the version that `name` ends in, or else of its highest that no list revokes.
    ///
    /// If all are revoked it is the highest, so that consumers learn why they cannot have it.
    pub(super) fn offered_head(&self, name: &Name) -> Result<Option<Head>, Error> {
        Index::consult(&self.layout, |index| {
            let Some(item) = index.find(name)? else { return Ok(None) };
            let found = Version::of(&self.layout, &item)?;
            if PublicationName::parse(name).is_some() || self.stands(index, &found.head) {
                return Ok(Some(found.head));
            }
            Ok(Some(self.newest_standing(index, name)?.unwrap_or(found).head))
        })
    }

    /// `trust` with the stored lists of its anchors and of the issuers in `chain`.
    pub(super) fn with_lists(
        &self,
        index: &Index,
        trust: &Trust,
        chain: &[Certificate],
    ) -> Result<Trust, Error> {
        let mut wider = trust.clone();
        for issuer in trust.anchors().iter().chain(chain.iter().skip(1)) {
            if let Some(list) = self.list(index, &RevocationList::name_for(issuer))? {
                wider = wider.with_list(list);
            }
        }
        Ok(wider)
    }

    /// The highest version of the list `name` that its own key has signed.
    pub(super) fn list(&self, index: &Index, name: &Name) -> Result<Option<RevocationList>, Error> {
        for item in index.versions_of(name)?.iter().rev() {
            let cached = locked(&self.lists).get(&item.id).cloned();
            let list = match cached {
                Some(list) => list,
                None => self.read_list(item)?,
            };
            if list.is_some() {
                return Ok(list);
            }
        }
        Ok(None)
    }

    /// Whether `item` counts as a version. One that cannot be read does, so that it is not lost.
    pub(super) fn item_stands(&self, index: &Index, item: &Item) -> bool {
        Version::of(&self.layout, item).ok().is_none_or(|it| self.stands(index, &it.head))
    }

    pub(super) fn chain_of(&self, item: &Item) -> Option<Vec<Certificate>> {
        Some(Version::of(&self.layout, item).ok()?.head.chain)
    }

    /// Prunes the list or attestation `name`, if it has many versions.
    pub(super) fn trim(&self, name: &Name) -> Result<(), Error> {
        if Index::consult(&self.layout, |index| index.versions_of(name))?.len() > MAX_GATHERED {
            self.prune(name, KEPT)?;
        }
        Ok(())
    }

    /// A list that is damaged revokes nothing here; `verify` reports it.
    fn stands(&self, index: &Index, head: &Head) -> bool {
        let prefix = head.manifest.name().prefix();
        if RevocationList::is_name(prefix) {
            return head.chain.first().is_some_and(|it| RevocationList::name_for(it) == *prefix);
        }
        let trust = self.with_lists(index, &Trust::new([]), &head.chain);
        !trust.is_ok_and(|trust| trust.revokes(&head.chain))
    }

    pub(super) fn newest_standing(
        &self,
        index: &Index,
        name: &Name,
    ) -> Result<Option<Version>, Error> {
        for item in index.versions_of(name)?.iter().rev() {
            let version = Version::of(&self.layout, item)?;
            if self.stands(index, &version.head) {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    /// `items` are the versions of one name.
    fn newest_trusted(
        &self,
        index: &Index,
        items: &[Item],
        trust: &Trust,
    ) -> Result<Option<Manifest>, Error> {
        for item in items.iter().rev() {
            let Head { manifest, chain, pages } = Version::of(&self.layout, item)?.head;
            let trust = self.with_lists(index, trust, &chain)?;
            match trust.verify(&manifest, &chain, &pages, crate::now()) {
                Ok(_) => return Ok(Some(manifest)),
                Err(refusal) => tracing::warn!("{} is not attested: {refusal}", manifest.name()),
            }
        }
        Ok(None)
    }

    fn read_list(&self, item: &Item) -> Result<Option<RevocationList>, Error> {
        let list = match Version::of(&self.layout, item)?.statement() {
            Ok(statement) => RevocationList::try_from(statement).ok(),
            Err(Error::Security(_)) => None,
            Err(error) => return Err(error),
        };
        let mut cache = locked(&self.lists);
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(item.id, list.clone());
        Ok(list)
    }
}

impl Version {
    fn statement(&self) -> Result<Statement, Error> {
        let Head { manifest, chain, .. } = &self.head;
        Statement::check_manifest(manifest)?;
        Ok(Statement::new(manifest.clone(), chain.clone(), self.small_content()?)?)
    }
}

pub(super) fn is_statement(prefix: &Name) -> bool {
    RevocationList::is_name(prefix) || Attestation::is_name(prefix)
}
