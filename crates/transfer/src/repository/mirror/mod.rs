//! Bringing a repository up to date with what the network offers.

mod fetch;
mod statements;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use ndnseal_packet::Name;
use ndnseal_security::{Fault, PublicationName, VerifiedManifest};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::statements::Statements;
use super::index::Index;
use super::statements::is_statement;
use super::{Added, Removed, Repository, RepositoryError};
use crate::vetting::is_void;
use crate::{Client, Error, Report, blocking};

/// Names that are fetched at once: enough to hide the round trips of small publications.
const CONCURRENT_NAMES: usize = 8;

/// How to mirror. By default every version is kept.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MirrorOptions {
    /// How many of the highest versions of each name to fetch and to keep.
    pub keep: Option<NonZeroUsize>,
}

/// One step of [`Repository::mirror`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Mirrored {
    /// A version has been verified and stored, at this cost.
    Added(Added, Report),
    /// This version is of no use, for this reason: a stream, a revoked key's, or one that is out of date.
    Skipped(PublicationName, Error),
    /// This version could not be fetched, verified or stored. The next run tries it again.
    Failed(PublicationName, Error),
    /// Versions beyond those to keep, or of revoked keys, have been removed.
    Pruned(Removed),
}

/// The work on one name.
struct Follower {
    repository: Repository,
    client: Client,
    keep: Option<NonZeroUsize>,
    steps: mpsc::UnboundedSender<Mirrored>,
}

/// What is known of one name.
#[derive(Default)]
struct Versions {
    held: BTreeSet<u64>,
    offered: BTreeSet<u64>,
}

impl Repository {
    /// Fetches, verifies and stores the versions under `prefix` that `client`'s sources have and
    /// this lacks, and tells `report` of each. What stored versions hold is not fetched again.
    ///
    /// It takes no version below the lowest that it holds of a name, so what was pruned stays so. It
    /// removes nothing because a source has. A version that fails does not stop the others, and an
    /// interrupted call is continued by the next.
    ///
    /// It also stores the newest revocation lists and attestations that bear on `prefix`, and removes
    /// the versions that a revoked key has signed.
    ///
    /// ```
    #[doc = include_str!("../../doc_setup.txt")]
    /// let repository = Repository::create(&folder.path().join("mirror"))?;
    /// repository.mirror(&client, &site, &Default::default(), |step| println!("{step:?}")).await?;
    /// assert_eq!(repository.manifest(&site)?.name().prefix(), &site);
    /// # Ok(()) }
    /// ```
    pub async fn mirror(
        &self,
        client: &Client,
        prefix: &Name,
        options: &MirrorOptions,
        mut report: impl FnMut(Mirrored),
    ) -> Result<(), Error> {
        let offered = offered(client, prefix).await?;
        let (statements, offered) = offered.into_iter().partition(|it| is_statement(it.prefix()));
        let statements = Statements::new(self, client, prefix, statements);
        statements.update_lists(&mut report).await?;
        let revoked = statements.withdraw_revoked().await?;

        let names = self.wanted(prefix, offered, options.keep).await?;
        self.follow_all(client, names, options, &mut report).await;
        statements.store_lists(&mut report).await?;
        statements.update_attestations(&mut report).await?;

        if !revoked.is_empty() {
            let repository = self.clone();
            let prefix = prefix.clone();
            let swept = blocking(move || repository.prune(&prefix, NonZeroUsize::MAX)).await?;
            report(Mirrored::Pruned(Removed { versions: revoked, ..swept }));
        }
        if let Some(keep) = options.keep
            && let Some(removed) = self.prune_if_needed(prefix, keep).await?
        {
            report(Mirrored::Pruned(removed));
        }
        Ok(())
    }

    async fn follow_all(
        &self,
        client: &Client,
        names: BTreeMap<Name, Versions>,
        options: &MirrorOptions,
        report: &mut impl FnMut(Mirrored),
    ) {
        let mut names = names.into_iter();
        let (steps, mut taken) = mpsc::unbounded_channel();
        let mut followers = JoinSet::new();
        loop {
            while followers.len() < CONCURRENT_NAMES
                && let Some((name, versions)) = names.next()
            {
                let follower = Follower {
                    repository: self.clone(),
                    client: client.clone(),
                    keep: options.keep,
                    steps: steps.clone(),
                };
                followers.spawn(async move { follower.follow(&name, &versions).await });
            }
            tokio::select! {
                biased;
                Some(step) = taken.recv() => report(step),
                ended = followers.join_next() => match ended {
                    None => break,
                    Some(Err(error)) if error.is_panic() => {
                        std::panic::resume_unwind(error.into_panic());
                    }
                    Some(_) => {}
                },
            }
        }
    }

    /// The names of which there is something to fetch.
    async fn wanted(
        &self,
        prefix: &Name,
        offered: Vec<PublicationName>,
        keep: Option<NonZeroUsize>,
    ) -> Result<BTreeMap<Name, Versions>, Error> {
        let repository = self.clone();
        let prefix = prefix.clone();
        let held = blocking(move || repository.versions(&prefix)).await?;
        let mut names: BTreeMap<Name, Versions> = BTreeMap::new();
        for name in offered {
            let start = held.partition_point(|it| it.prefix() < name.prefix());
            let own = &held[start..held.partition_point(|it| it.prefix() <= name.prefix())];
            // Whatever the source says, a version below these would be pruned at once.
            let kept = &own[keep.map_or(0, |keep| own.len().saturating_sub(keep.get()))..];
            let is_above_lowest = kept.first().is_none_or(|it| name.version() > it.version());
            let position = kept.binary_search_by_key(&name.version(), PublicationName::version);
            if is_above_lowest && position.is_err() {
                let versions = names.entry(name.prefix().clone()).or_insert_with(|| Versions {
                    held: kept.iter().map(PublicationName::version).collect(),
                    offered: BTreeSet::new(),
                });
                versions.offered.insert(name.version());
            }
        }
        Ok(names)
    }

    /// Pruning reads the whole repository, which a run that changed nothing should not.
    async fn prune_if_needed(
        &self,
        prefix: &Name,
        keep: NonZeroUsize,
    ) -> Result<Option<Removed>, Error> {
        let repository = self.clone();
        let prefix = prefix.clone();
        blocking(move || {
            if Index::consult(&repository.layout, |it| repository.surplus(it, &prefix, keep))?
                .is_empty()
            {
                return Ok(None);
            }
            repository.prune(&prefix, keep).map(Some)
        })
        .await
    }
}

impl Follower {
    async fn follow(&self, prefix: &Name, versions: &Versions) {
        let mut held = versions.held.clone();
        // From the lowest, so that each is the older copy of the next and an interruption leaves no gap.
        for manifest in self.choose(prefix, versions).await.into_iter().rev() {
            let name = manifest.name().clone();
            let older = held.range(..name.version()).next_back().or(held.last());
            let older = older.map(|&version| prefix.with_version(version));
            match fetch::version(&self.repository, &self.client, &manifest, older).await {
                Ok((added, report)) => {
                    held.insert(name.version());
                    self.tell(Mirrored::Added(added, report));
                }
                Err(error) => self.tell(Mirrored::Failed(name, error)),
            }
        }
    }

    /// The manifests to fetch, from the highest. Only a version that verifies counts towards `keep`.
    async fn choose(&self, prefix: &Name, versions: &Versions) -> Vec<VerifiedManifest> {
        let mut chosen = Vec::new();
        let mut revoked = Vec::new();
        for &version in versions.offered.iter().rev() {
            let higher = chosen.len() + versions.held.range(version..).count();
            if self.keep.is_some_and(|keep| higher >= keep.get()) {
                break;
            }
            let Ok(name) = PublicationName::new(prefix.clone(), version) else { break };
            match self.client.open(name.as_name()).await {
                Ok(manifest) if manifest.checkpoint().is_some() => {
                    let error = RepositoryError::Stream { name: name.as_name().clone() };
                    self.tell(Mirrored::Skipped(name, error.into()));
                }
                Ok(manifest) => chosen.push(manifest),
                Err(error @ Error::Security(ndnseal_security::Error::Expired(..)))
                    if higher > 0 =>
                {
                    self.tell(Mirrored::Skipped(name, error));
                }
                Err(Error::Security(refusal)) if is_void(&refusal) => revoked.push((name, refusal)),
                Err(error @ Error::Rollback(..)) => self.tell(Mirrored::Skipped(name, error)),
                Err(error) => self.tell(Mirrored::Failed(name, error)),
            }
        }
        // A revoked key's version is a failure only if it leaves the mirror with none.
        let has_none = chosen.is_empty() && versions.held.is_empty();
        let step = if has_none { Mirrored::Failed } else { Mirrored::Skipped };
        for (name, refusal) in revoked {
            self.tell(step(name, refusal.into()));
        }
        chosen
    }

    fn tell(&self, step: Mirrored) {
        // Nobody listens once the run has been dropped.
        let _ = self.steps.send(step);
    }
}

/// The catalogue of `prefix`. A producer that has none may still serve that very name.
async fn offered(client: &Client, prefix: &Name) -> Result<Vec<PublicationName>, Error> {
    let error = match client.catalog(prefix).await {
        Ok(offered) if offered.is_empty() => Error::NotServed(prefix.clone()),
        Err(error) if error.fault() == Fault::Network => error,
        outcome => return outcome,
    };
    match client.open(prefix).await {
        Ok(manifest) => Ok(vec![PublicationName::new(prefix.clone(), manifest.name().version())?]),
        Err(_) => Err(error),
    }
}
