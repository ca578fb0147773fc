//! Mirroring the versions of one name.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use ndnseal_packet::Name;
use ndnseal_security::{Error as Refusal, Fault, PublicationName};
use ndnseal_store::{Judge, View};
use tokio::sync::mpsc;

use super::{Mirrored, fetch};
use crate::download::on_own_thread;
use crate::repository::{Repository, RepositoryError};
use crate::{Client, Error, blocking};
use ndnseal_proto::trust_policy::is_revoked;

/// The version numbers of one name, as a run finds them.
#[derive(Default)]
pub(super) struct Versions {
    pub(super) held: BTreeSet<u64>,
    pub(super) offered: BTreeSet<u64>,
    pub(super) pruned: BTreeSet<u64>,
    /// Those that a freshness statement names. They are fetched whatever is to be kept.
    pub(super) current: BTreeSet<u64>,
}

/// The work on one name.
pub(super) struct NameMirror {
    pub(super) repository: Repository,
    pub(super) client: Client,
    pub(super) keep: Option<NonZeroUsize>,
    pub(super) steps: mpsc::UnboundedSender<Mirrored>,
    pub(super) name: Name,
    pub(super) versions: Versions,
}

impl Versions {
    /// Whether there is certainly nothing to fetch, to prune or to report.
    pub(super) fn are_settled(&self, keep: Option<NonZeroUsize>) -> bool {
        self.offered.is_empty()
            || self.offered.is_subset(&self.held)
                && self.offered.last() == self.held.last()
                && keep.is_none_or(|keep| self.held.len() <= keep.get())
    }
}

impl NameMirror {
    /// Goes down the offered versions until enough are held, and returns those that count.
    ///
    /// Only offered versions count, so a held one with a number from the future blocks no other.
    pub(super) async fn run(mut self) -> Vec<PublicationName> {
        let mut highest = self.highest_accepted(self.versions.held.clone()).await;
        let mut counted = Vec::new();
        let mut revoked = Vec::new();
        for version in self.versions.offered.clone().into_iter().rev() {
            let is_full = self.keep.is_some_and(|keep| counted.len() >= keep.get());
            let is_current = self.versions.current.contains(&version);
            if is_full && !is_current {
                continue;
            }
            let Ok(name) = PublicationName::new(self.name.clone(), version) else { break };
            let is_superseded = Some(version) < highest;
            if self.versions.held.contains(&version) {
                let counts = Some(version) == highest
                    || self.keep.is_some()
                        && self.highest_accepted([version].into()).await.is_some();
                counted.extend(counts.then_some(name));
                continue;
            }
            if self.versions.pruned.contains(&version) && is_superseded && !is_current {
                // It takes one of the places only while it verifies.
                let counts =
                    self.keep.is_some() && self.client.inspect(name.as_name()).await.is_ok();
                counted.extend(counts.then_some(name));
                continue;
            }
            match self.fetch(&name).await {
                Ok(()) => {
                    highest = highest.max(Some(version));
                    counted.push(name);
                }
                Err(Error::Security(refusal)) if is_revoked(&refusal) => {
                    revoked.push((name, refusal))
                }
                Err(error) if is_harmless(&error, is_superseded) => {
                    self.tell(Mirrored::Skipped(name, error));
                }
                Err(error) => {
                    // A full disk would fail the lower versions too.
                    let is_local = error.fault() == Fault::Local;
                    self.tell(Mirrored::Failed(name, error));
                    if is_local {
                        break;
                    }
                }
            }
        }
        // A revoked key's version is a failure only if it leaves the mirror with none.
        let step = if highest.is_none() { Mirrored::Failed } else { Mirrored::Skipped };
        for (name, refusal) in revoked {
            self.tell(step(name, refusal.into()));
        }
        if let Some(version) = highest.filter(|it| Some(it) > self.versions.offered.last())
            && let Ok(name) = PublicationName::new(self.name.clone(), version)
        {
            self.tell(Mirrored::Ahead(name));
        }
        counted
    }

    async fn fetch(&mut self, name: &PublicationName) -> Result<(), Error> {
        let manifest = self.client.inspect(name.as_name()).await?;
        if manifest.checkpoint().is_some() {
            return Err(RepositoryError::Stream { name: name.as_name().clone() }.into());
        }
        let held = &self.versions.held;
        let nearest = held.range(name.version()..).next().or(held.last());
        let nearest = nearest.map(|&version| self.name.with_version(version));
        let (repository, client) = (self.repository.clone(), self.client.clone());
        let import = async move { fetch::version(&repository, &client, &manifest, nearest).await };
        let (added, report) = on_own_thread(import).await?;
        self.versions.held.insert(name.version());
        self.tell(Mirrored::Added(added, report));
        Ok(())
    }

    /// The highest of these stored versions that the client's trust accepts.
    async fn highest_accepted(&self, versions: BTreeSet<u64>) -> Option<u64> {
        let repository = self.repository.clone();
        let trust = self.client.trust().deferring_lists();
        let at = self.client.options().at.unwrap_or_else(crate::now);
        let name = self.name.clone();
        let find = move |view: &View| {
            let judge = Judge::new(view, &trust, at);
            for &version in versions.iter().rev() {
                let item = view.find(&name.with_version(version))?;
                if item.is_some_and(|item| judge.standing_of(&item).is_accepted()) {
                    return Ok(Some(version));
                }
            }
            Ok::<_, RepositoryError>(None)
        };
        // A damaged index fails the fetches, which report it.
        blocking(move || repository.stored.read(find).ok()?).await
    }

    fn tell(&self, step: Mirrored) {
        // Nobody listens once the run has been dropped.
        let _ = self.steps.send(step);
    }
}

/// Whether no consumer misses a version that failed with `error`.
fn is_harmless(error: &Error, is_superseded: bool) -> bool {
    match error {
        Error::Repository(RepositoryError::Stream { .. }) | Error::Rollback(..) => true,
        Error::Security(Refusal::Expired(..)) => is_superseded,
        _ => false,
    }
}
