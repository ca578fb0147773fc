//! A mirror's lists and attestations: it takes only the newest, also from above its prefix.

use std::collections::BTreeMap;

use ndnseal_packet::Name;
use ndnseal_security::{Attestation, Error as Refusal, PublicationName, RevocationList, Statement};

use super::Mirrored;
use crate::repository::Repository;
use crate::repository::index::{Index, Kind};
use crate::vetting::{attestation_names, is_void};
use crate::{Client, Error, Progress, Publication, blocking};

/// One run of a mirror, as far as it is about lists and attestations.
pub(super) struct Statements<'a> {
    repository: &'a Repository,
    client: &'a Client,
    prefix: &'a Name,
    /// The highest version of each that the catalogue has.
    offered: BTreeMap<Name, PublicationName>,
}

impl<'a> Statements<'a> {
    /// `offered` is in the catalogue's order.
    pub(super) fn new(
        repository: &'a Repository,
        client: &'a Client,
        prefix: &'a Name,
        offered: Vec<PublicationName>,
    ) -> Self {
        let offered = offered.into_iter().map(|name| (name.prefix().clone(), name)).collect();
        Self { repository, client, prefix, offered }
    }

    /// Gives the client the stored lists, and then any later ones that the sources have.
    pub(super) async fn update_lists(
        &self,
        report: &mut impl FnMut(Mirrored),
    ) -> Result<(), Error> {
        let repository = self.repository.clone();
        let mut issuers = self.client.trust().anchors().to_vec();
        issuers.extend(blocking(move || repository.stored_certificates()).await?);
        let issuers: BTreeMap<_, _> =
            issuers.into_iter().map(|it| (RevocationList::name_for(&it), it)).collect();

        let repository = self.repository.clone();
        let names: Vec<_> = issuers.keys().cloned().collect();
        let stored = blocking(move || {
            Index::consult(&repository.layout, |index| {
                let lists = names.iter().filter_map(|it| repository.list(index, it).transpose());
                lists.collect::<Result<Vec<_>, _>>()
            })
        });
        for list in stored.await? {
            self.client.add_list(list);
        }

        for (name, issuer) in &issuers {
            if self.prefix.starts_with(issuer.identity()) && !self.offered.contains_key(name) {
                // Most keys have none. If one is declared, what depends on it fails and says so.
                let _ = self.client.refresh_list(name).await;
            }
        }
        for (name, offered) in self.offered.iter().filter(|(it, _)| RevocationList::is_name(it)) {
            let is_held = self.client.trust().lists().iter().any(|list| list.name() == offered);
            if !is_held && let Err(error) = self.client.refresh_list(name).await {
                report(setback(offered.clone(), error));
            }
        }
        self.store_lists(report).await
    }

    /// Stores the client's lists, so that consumers of this mirror get them too.
    pub(super) async fn store_lists(&self, report: &mut impl FnMut(Mirrored)) -> Result<(), Error> {
        for list in self.client.trust().lists() {
            self.store(list, report).await?;
        }
        Ok(())
    }

    /// Takes the versions that revoked keys signed out of the index, and returns their names.
    ///
    /// Their files stay until the next sweep, since the versions that replace them may share some.
    pub(super) async fn withdraw_revoked(&self) -> Result<Vec<PublicationName>, Error> {
        let trust = self.client.trust();
        if trust.lists().iter().all(|list| list.keys().len() == 0) {
            return Ok(Vec::new());
        }
        let repository = self.repository.clone();
        let prefix = self.prefix.clone();
        blocking(move || {
            let is_listed = |key| trust.lists().iter().any(|list| list.contains(key));
            if !repository.stored_certificates()?.iter().any(|it| is_listed(it.public_key())) {
                return Ok(Vec::new());
            }
            let lock = repository.layout.lock()?;
            let index = Index::read(&repository.layout)?;
            let mut items = index.under(Kind::Version, &prefix)?;
            items.retain(|item| repository.chain_of(item).is_some_and(|it| trust.revokes(&it)));
            if !items.is_empty() {
                index.change(&lock, items.iter().map(|item| (item.key.clone(), None)).collect())?;
            }
            Ok(crate::repository::names_of(&items))
        })
        .await
    }

    /// Stores the attestations that are later than those held. They come last, so that the mirror
    /// has what they name.
    pub(super) async fn update_attestations(
        &self,
        report: &mut impl FnMut(Mirrored),
    ) -> Result<(), Error> {
        let mut names = attestation_names(&self.client.trust(), self.prefix);
        names.retain(|name| !name.starts_with(self.prefix));
        names.extend(self.offered.keys().filter(|name| Attestation::is_name(name)).cloned());
        for name in names {
            let held = self.newest_held(&name).await?;
            let offered = self.offered.get(&name);
            if offered.is_some_and(|offered| Some(offered.version()) <= held) {
                continue;
            }
            match (self.client.attestation_after(&name, held).await, offered) {
                (Ok(Some(attestation)), _) => {
                    self.store_lists(report).await?;
                    self.store(&attestation, report).await?;
                }
                (Err(error), Some(offered)) => report(setback(offered.clone(), error)),
                (Ok(None) | Err(_), _) => {}
            }
        }
        Ok(())
    }

    async fn store(
        &self,
        statement: &Statement,
        report: &mut impl FnMut(Mirrored),
    ) -> Result<(), Error> {
        let name = statement.name().clone();
        if self.newest_held(name.prefix()).await? >= Some(name.version()) {
            return Ok(());
        }
        let repository = self.repository.clone();
        let publication = Publication::from_statement(statement)?;
        let added = blocking(move || {
            let added = repository.add(&[publication], &Progress::default())?;
            repository.trim(name.prefix()).map(|()| added)
        });
        for added in added.await? {
            report(Mirrored::Added(added, self.client.take_report(statement)));
        }
        Ok(())
    }

    async fn newest_held(&self, name: &Name) -> Result<Option<u64>, Error> {
        let repository = self.repository.clone();
        let name = name.clone();
        blocking(move || {
            let held =
                Index::consult(&repository.layout, |it| repository.newest_standing(it, &name))?;
            Ok(held.map(|version| version.head.manifest.name().version()))
        })
        .await
    }
}

/// One that is out of date harms nobody by being left out.
fn setback(name: PublicationName, error: Error) -> Mirrored {
    match &error {
        Error::Rollback(..) | Error::Security(Refusal::Expired(..)) => {
            Mirrored::Skipped(name, error)
        }
        Error::Security(refusal) if is_void(refusal) => Mirrored::Skipped(name, error),
        _ => Mirrored::Failed(name, error),
    }
}
