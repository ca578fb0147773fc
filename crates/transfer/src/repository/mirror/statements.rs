//! A mirror's revocation lists and freshness statements, which may lie above its prefix.

use std::collections::{BTreeMap, BTreeSet};

use ndnseal_format::index::Item;
use ndnseal_packet::Name;
use ndnseal_proto::trust_policy::{attestation_names, is_revoked};
use ndnseal_security::{
    Attestation, Error as Refusal, PublicationName, RevocationList, Statement, Trust,
};
use ndnseal_store::{Judge, View, issuers_of};

use super::{Mirror, Mirrored};
use crate::repository::Repository;
use crate::{Error, Memory, Progress, Publication};

/// One survey, as far as it is about lists and freshness statements.
pub(super) struct Statements<'a> {
    mirror: &'a Mirror,
    /// The versions that the catalogue has, by name and then from the lowest.
    offered: &'a [PublicationName],
}

impl<'a> Statements<'a> {
    pub(super) fn new(mirror: &'a Mirror, offered: &'a [PublicationName]) -> Self {
        Self { mirror, offered }
    }

    /// Gives the client the stored and remembered lists, and each offered one that is new.
    pub(super) async fn update_lists(&self) -> Result<(), Error> {
        let Mirror { repository, client, prefix, .. } = self.mirror;
        let trust = client.trust();
        let memory = client.options().memory.clone();
        let known = repository.on_thread(move |it| it.known_lists(&trust, &memory));
        let (known, issuers) = known.await?;
        for list in known.lists() {
            client.add_list(list.clone());
        }
        for (name, identity) in &issuers {
            if prefix.starts_with(identity) && self.newest_offered(name).is_none() {
                // Most keys have none. If one is declared, what depends on it fails and says so.
                let _ = client.refresh_list(name).await;
            }
        }

        // An older version may revoke a key that the newest omits, so each is read once.
        let offered = self.offered.iter().filter(|it| RevocationList::is_name(it.prefix()));
        let offered: Vec<_> = offered.rev().cloned().collect();
        let mut fetched = Vec::new();
        for name in repository.on_thread(|it| it.unseen(offered)).await? {
            match client.refresh_list(name.as_name()).await {
                Ok(()) => fetched.push(name),
                Err(error) => self.mirror.tell(setback(name, error)),
            }
        }
        self.mirror.store_lists().await?;
        let trust = client.trust();
        fetched.retain(|name| trust.lists().iter().all(|list| list.name() != name));
        repository.on_thread(move |it| Ok(it.stored.pass_over(&fetched)?)).await
    }

    /// The newest statement of each name, from the sources or else from the repository.
    pub(super) async fn fetch_attestations(&self) -> Result<Vec<Attestation>, Error> {
        let Mirror { repository, client, prefix, .. } = self.mirror;
        let mut names = BTreeSet::from_iter(attestation_names(&client.trust(), prefix));
        names.retain(|name| !name.starts_with(prefix));
        let offered = self.offered.iter().map(PublicationName::prefix);
        names.extend(offered.filter(|name| Attestation::is_name(name)).cloned());
        let mut newest = Vec::new();
        for name in names {
            let (trust, owned) = (client.trust(), name.clone());
            let held = repository.on_thread(move |it| it.newest_attestation(&owned, &trust));
            let mut held = held.await?;
            let version = held.as_ref().map(|held| held.name().version());
            let offered = self.newest_offered(&name);
            if offered.is_none_or(|offered| Some(offered.version()) > version) {
                match (client.attestation_after(&name, version).await, offered) {
                    (Ok(Some(later)), _) => held = Some(later),
                    (Err(error), Some(offered)) => {
                        self.mirror.tell(setback(offered.clone(), error))
                    }
                    (Ok(None) | Err(_), _) => {}
                }
            }
            newest.extend(held);
        }
        Ok(newest)
    }

    fn newest_offered(&self, name: &Name) -> Option<&PublicationName> {
        self.offered.iter().rfind(|offered| offered.prefix() == name)
    }
}

impl Mirror {
    /// Stores the client's lists that bear on its anchors, so that this mirror's consumers get them.
    pub(super) async fn store_lists(&self) -> Result<(), Error> {
        let trust = self.client.trust();
        for list in trust.lists().iter().filter(|list| trust.check_list(list).is_ok()) {
            self.store_statement(list).await?;
        }
        Ok(())
    }

    /// Stores `statement`, unless the repository has it intact. Returns whether it did.
    pub(super) async fn store_statement(&self, statement: &Statement) -> Result<bool, Error> {
        let owned = statement.clone();
        let store = self.repository.on_thread(move |repository| {
            let is_whole = repository.is_statement_whole(owned.name());
            if is_whole == Some(true) {
                return Ok(None);
            }
            let publication = Publication::from_statement(&owned)?;
            let mut added = repository.store(&[publication], &Progress::default(), None)?;
            repository.trim(owned.name().prefix())?;
            // One that was absent and is not new has just been stored by another task or process.
            Ok(added.pop().filter(|added| added.is_new || is_whole.is_some()))
        });
        let Some(added) = store.await? else { return Ok(false) };
        self.tell(Mirrored::Added(added, self.client.take_report(statement)));
        Ok(true)
    }
}

impl Repository {
    /// `trust` with the stored and remembered lists, and the list name and identity of each known key.
    fn known_lists(
        &self,
        trust: &Trust,
        memory: &Memory,
    ) -> Result<(Trust, BTreeMap<Name, Name>), Error> {
        self.stored.read(|view| {
            let keys = [trust.anchors(), &view.all_certificates()?].concat();
            let own = keys.iter().map(|it| it.identity().clone());
            // A damaged list is left out here, and fetched again.
            let stored = view.with_lists(trust, own.chain(issuers_of(&keys)))?.trust;
            let names = keys.iter().map(|it| (RevocationList::name_for(it), it.identity().clone()));
            Ok((memory.recall(&stored)?, names.collect()))
        })
    }

    /// Those of the statements `lists` that are neither stored nor pruned.
    pub(super) fn unseen(
        &self,
        mut lists: Vec<PublicationName>,
    ) -> Result<Vec<PublicationName>, Error> {
        lists.retain(|name| self.is_statement_whole(name) != Some(true));
        if !lists.is_empty() {
            let is_pruned = self.stored.pruned()?;
            lists.retain(|name| !is_pruned(name));
        }
        Ok(lists)
    }

    /// `None` if it is not stored.
    fn is_statement_whole(&self, name: &PublicationName) -> Option<bool> {
        let find = |view: &View| {
            Ok::<_, Error>(view.find(name.as_name())?.map(|item| is_whole(view, &item)))
        };
        self.stored.read(find).ok()?
    }

    /// `None` also if the newest is damaged, so that it is fetched again.
    fn newest_attestation(&self, name: &Name, trust: &Trust) -> Result<Option<Attestation>, Error> {
        self.stored.read(|view| {
            let highest = Judge::new(view, trust, crate::now()).highest(name).ok().flatten();
            Ok(highest.and_then(|version| version.statement().ok()?.try_into().ok()))
        })
    }
}

/// A list or statement that is out of date or revoked harms nobody by being left out.
pub(super) fn setback(name: PublicationName, error: Error) -> Mirrored {
    match &error {
        Error::Rollback(..) | Error::Security(Refusal::Expired(..)) => {
            Mirrored::Skipped(name, error)
        }
        Error::Security(refusal) if is_revoked(refusal) => Mirrored::Skipped(name, error),
        _ => Mirrored::Failed(name, error),
    }
}

/// Whether the stored statement `item` can be read, and has all that it needs.
pub(super) fn is_whole(view: &View, item: &Item) -> bool {
    view.version(item).is_ok_and(|version| {
        let has_certificate = |it| view.has_certificate(it).unwrap_or(false);
        view.is_intact(item)
            && version.statement().is_ok()
            && version.head().chain.iter().all(has_certificate)
    })
}
