//! Carrying the tags and withdrawals of one name.

use std::collections::BTreeSet;

use ndnseal_packet::Name;
use ndnseal_security::{PublicationName, ReleaseState, Releases};
use ndnseal_store::Judge;

use super::Mirror;
use super::statements::setback;
use super::survey::Offer;
use crate::Error;

/// The release statements of one name that no other supersedes.
#[derive(Default)]
pub(super) struct KnownReleases {
    pub(super) all: Vec<Releases>,
    /// Those that are to be stored once the versions that they tag are.
    pub(super) waiting: Vec<Releases>,
}

impl Mirror {
    /// Fetches the statements of `offer`, and stores those that need not wait. A tag waits for its
    /// version, so that consumers can go on getting the one before. A withdrawal never waits.
    pub(super) async fn update_releases(
        &self,
        name: &Name,
        offer: &Offer,
    ) -> Result<KnownReleases, Error> {
        let (trust, subject) = (self.trust(), name.clone());
        let statement = Releases::name_for(name);
        let offered = offer.releases.iter().rev();
        let offered = offered.filter_map(|&it| PublicationName::new(statement.clone(), it).ok());
        let offered = offered.collect();
        let read = self.repository.on_thread(move |repository| {
            let (stored, held) = repository.stored.read(|view| {
                // A damaged one is fetched again.
                let stored = Judge::new(view, &trust, crate::now()).release_statements(&subject);
                let held = view.versions_of(&subject)?.into_iter().map(|it| it.key.number);
                Ok::<_, Error>((stored.unwrap_or_default(), held.collect::<BTreeSet<_>>()))
            })?;
            Ok((stored, held, repository.unseen(offered)?))
        });
        let (stored, held, unseen) = read.await?;

        let mut fetched = Vec::new();
        for name in unseen.into_iter().take_while(|_| !self.is_silent()) {
            match self.client.fetch_releases(&name).await {
                Ok(statement) => fetched.push(statement),
                Err(error) => {
                    self.probe_after(&error).await;
                    self.tell(setback(name, error));
                }
            }
        }
        let before = ReleaseState::from_iter(&stored);
        let all = Releases::standing(stored.into_iter().chain(fetched.clone()));
        let (mut waiting, mut superseded) = (Vec::new(), Vec::new());
        for statement in fetched {
            let state = statement.state();
            let is_awaited =
                |version| offer.versions.contains(&version) && !held.contains(&version);
            if all.iter().all(|it| it.name() != statement.name()) {
                superseded.push(statement.name().clone());
            } else if state.tags().any(|(_, version)| is_awaited(version))
                && state.withdrawn().all(|version| before.is_withdrawn(version))
            {
                waiting.push(statement);
            } else {
                self.store_statement(&statement).await?;
            }
        }
        if !superseded.is_empty() {
            self.repository.on_thread(move |it| Ok(it.stored.pass_over(&superseded)?)).await?;
        }
        Ok(KnownReleases { all, waiting })
    }
}
