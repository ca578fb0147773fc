//! Carrying the tags and withdrawals of one name.

use std::collections::BTreeSet;

use ndnseal_packet::Name;
use ndnseal_security::{Error as Refusal, PublicationName, ReleaseState, Releases};
use ndnseal_store::{Judge, RepositoryError};

use super::statements::setback;
use super::survey::Offer;
use super::{Mirror, Mirrored};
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
    ///
    /// It fails if the newest cannot be read, since that may withdraw any version.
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

        let (mut fetched, mut is_newest_unread) = (Vec::new(), false);
        for name in unseen.into_iter().take_while(|_| !self.is_silent()) {
            match self.client.fetch_releases(&name).await {
                Ok(statement) => fetched.push(statement),
                Err(error) => {
                    self.probe_after(&error).await;
                    let step = setback(name.clone(), error);
                    if let Mirrored::Failed(_, error) = &step
                        && offer.releases.last() == Some(&name.version())
                        && stored.iter().all(|it| it.name().version() < name.version())
                    {
                        is_newest_unread = self.may_be_genuine(&name, error).await;
                    }
                    self.tell(step);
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
        if is_newest_unread {
            return Err(RepositoryError::HeldBack { name: name.clone() }.into());
        }
        Ok(KnownReleases { all, waiting })
    }

    /// Whether a `statement` whose fetch failed with `error` may be the publisher's. Among several
    /// sources that needs a signature, or one of them could block a name by listing a made-up one.
    async fn may_be_genuine(&self, statement: &PublicationName, error: &Error) -> bool {
        let is_untrusted =
            matches!(error, Error::Security(it) if !matches!(it, Refusal::Forged(_)));
        self.client.sources().sources().len() == 1 && !is_untrusted
            || self.client.inspect(statement.as_name()).await.is_ok()
    }
}
