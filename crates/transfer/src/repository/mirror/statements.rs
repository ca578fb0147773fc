//! A mirror's revocation lists and freshness statements, which may lie above its prefix.

use std::collections::{BTreeMap, BTreeSet};

use ndnseal_packet::Name;
use ndnseal_security::{
    Attestation, Error as Refusal, PublicationName, RevocationList, Statement, Trust,
};
use ndnseal_store::{Judge, issuers_of};

use super::Mirrored;
use crate::repository::Repository;
use crate::{Client, Error, Memory, Progress, Publication};
use ndnseal_proto::trust_policy::{attestation_names, is_revoked};

/// One run of a mirror, as far as it is about lists and statements.
pub(super) struct Statements<'a> {
    repository: &'a Repository,
    client: &'a Client,
    prefix: &'a Name,
    /// The versions that the catalogue has, by name and then from the lowest.
    offered: Vec<PublicationName>,
}

impl<'a> Statements<'a> {
    pub(super) fn new(
        repository: &'a Repository,
        client: &'a Client,
        prefix: &'a Name,
        offered: Vec<PublicationName>,
    ) -> Self {
        Self { repository, client, prefix, offered }
    }

    /// Gives the client the stored and remembered lists, and each offered one that is new.
    pub(super) async fn update_lists(
        &self,
        report: &mut impl FnMut(Mirrored),
    ) -> Result<(), Error> {
        let trust = self.client.trust();
        let memory = self.client.options().memory.clone();
        let known = self.repository.on_thread(move |it| it.known_lists(&trust, &memory));
        let (known, issuers) = known.await?;
        for list in known.lists() {
            self.client.add_list(list.clone());
        }
        for (name, identity) in &issuers {
            if self.prefix.starts_with(identity) && self.newest_offered(name).is_none() {
                // Most keys have none. If one is declared, what depends on it fails and says so.
                let _ = self.client.refresh_list(name).await;
            }
        }

        // An older version may revoke a key that the newest omits, so each is read once.
        let offered = self.offered.iter().filter(|it| RevocationList::is_name(it.prefix()));
        let offered: Vec<_> = offered.rev().cloned().collect();
        let mut fetched = Vec::new();
        for name in self.repository.on_thread(|it| it.unseen(offered)).await? {
            match self.client.refresh_list(name.as_name()).await {
                Ok(()) => fetched.push(name),
                Err(error) => report(setback(name, error)),
            }
        }
        self.store_lists(report).await?;
        let trust = self.client.trust();
        fetched.retain(|name| trust.lists().iter().all(|list| list.name() != name));
        self.repository.on_thread(move |it| Ok(it.stored.pass_over(&fetched)?)).await
    }

    /// Stores the client's lists that bear on its anchors, so that this mirror's consumers get them.
    pub(super) async fn store_lists(&self, report: &mut impl FnMut(Mirrored)) -> Result<(), Error> {
        let trust = self.client.trust();
        for list in trust.lists().iter().filter(|list| trust.check_list(list).is_ok()) {
            self.store(list, report).await?;
        }
        Ok(())
    }

    /// The newest statement of each name, from the sources or else from the repository.
    pub(super) async fn fetch_attestations(
        &self,
        report: &mut impl FnMut(Mirrored),
    ) -> Result<Vec<Attestation>, Error> {
        let mut names = BTreeSet::from_iter(attestation_names(&self.client.trust(), self.prefix));
        names.retain(|name| !name.starts_with(self.prefix));
        let offered = self.offered.iter().map(PublicationName::prefix);
        names.extend(offered.filter(|name| Attestation::is_name(name)).cloned());
        let mut newest = Vec::new();
        for name in names {
            let (trust, owned) = (self.client.trust(), name.clone());
            let held = self.repository.on_thread(move |it| it.newest_attestation(&owned, &trust));
            let mut held = held.await?;
            let version = held.as_ref().map(|held| held.name().version());
            let offered = self.newest_offered(&name);
            if offered.is_none_or(|offered| Some(offered.version()) > version) {
                match (self.client.attestation_after(&name, version).await, offered) {
                    (Ok(Some(later)), _) => held = Some(later),
                    (Err(error), Some(offered)) => report(setback(offered.clone(), error)),
                    (Ok(None) | Err(_), _) => {}
                }
            }
            newest.extend(held);
        }
        Ok(newest)
    }

    /// Stores `statement`, unless the repository has it intact.
    pub(super) async fn store(
        &self,
        statement: &Statement,
        report: &mut impl FnMut(Mirrored),
    ) -> Result<(), Error> {
        let owned = statement.clone();
        let added = self.repository.on_thread(move |repository| {
            if repository.has_statement(owned.name()) {
                return Ok(Vec::new());
            }
            let publication = Publication::from_statement(&owned)?;
            let added = repository.store(&[publication], &Progress::default(), None)?;
            repository.trim(owned.name().prefix()).map(|()| added)
        });
        for added in added.await? {
            report(Mirrored::Added(added, self.client.take_report(statement)));
        }
        Ok(())
    }

    fn newest_offered(&self, name: &Name) -> Option<&PublicationName> {
        self.offered.iter().rfind(|offered| offered.prefix() == name)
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

    /// Those of `lists` that are neither stored nor pruned.
    fn unseen(&self, mut lists: Vec<PublicationName>) -> Result<Vec<PublicationName>, Error> {
        let is_pruned = self.stored.pruned()?;
        lists.retain(|name| !is_pruned(name) && !self.has_statement(name));
        Ok(lists)
    }

    fn has_statement(&self, name: &PublicationName) -> bool {
        matches!(self.with_version(name.as_name(), |it| Ok(it.statement()?)), Ok(Some(_)))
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
fn setback(name: PublicationName, error: Error) -> Mirrored {
    match &error {
        Error::Rollback(..) | Error::Security(Refusal::Expired(..)) => {
            Mirrored::Skipped(name, error)
        }
        Error::Security(refusal) if is_revoked(refusal) => Mirrored::Skipped(name, error),
        _ => Mirrored::Failed(name, error),
    }
}
