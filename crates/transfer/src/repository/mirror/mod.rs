//! Bringing a repository up to date with what the network offers.

mod fetch;
mod name;
mod statements;

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;

use ndnseal_format::index::Kind;
use ndnseal_packet::Name;
use ndnseal_security::{Attestation, Fault, PublicationName, Trust};
use ndnseal_store::{Judge, Retention, View, is_statement};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::name::{NameMirror, Versions};
use self::statements::Statements;
use super::{Added, Removed, Repository, RepositoryError};
use crate::{Client, Error, Report, blocking};

/// Names that are fetched at once: enough to hide the round trips of small publications.
const CONCURRENT_NAMES: usize = 8;

/// How to mirror. By default every version is kept.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MirrorOptions {
    /// How many of the highest sound versions of each name to fetch and to keep.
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
    /// This version could not be fetched, verified or stored, and the next run tries it again. Or
    /// it is stored, and pruning has found it damaged.
    Failed(PublicationName, Error),
    /// This stored version is revoked. A server withholds its content, and its files stay.
    Withheld(PublicationName, Error),
    /// This stored version is above all that the sources offer, and is the one that consumers get.
    Ahead(PublicationName),
    /// Versions beyond those to keep have been removed, or could not be.
    Pruned(Removed),
}

impl Repository {
    /// Fetches, verifies and stores the versions under `prefix` that `client`'s sources have and
    /// this lacks, and tells `report` of each. What stored versions hold is not fetched again.
    ///
    /// A version that was pruned is fetched again only if no higher one is left. Nothing is removed
    /// because a source has removed it. A version that fails does not stop the others, and an
    /// interrupted call is continued by the next.
    ///
    /// It also stores the revocation lists and the newest freshness statements that bear on `prefix`.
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
        let attestations = statements.fetch_attestations(&mut report).await?;

        let names = self.on_thread({
            let (prefix, attestations, keep) = (prefix.clone(), attestations.clone(), options.keep);
            move |repository| repository.survey(&prefix, offered, &attestations, keep)
        });
        let counted = self.mirror_names(client, names.await?, options.keep, &mut report).await;
        statements.store_lists(&mut report).await?;
        // These come last, so that the mirror has what they name.
        for attestation in &attestations {
            statements.store(attestation, &mut report).await?;
        }

        let (prefix, keep) = (prefix.clone(), options.keep);
        let trust = client.trust().deferring_lists();
        let steps = self.on_thread(move |repository| {
            let mut steps = Vec::new();
            if let Some(keep) = keep {
                let retention = Retention::new(keep, &trust).sparing(counted);
                let mut removed = repository.stored.prune(&prefix, retention)?;
                let is_damage =
                    |(_, cause): &mut _| matches!(cause, RepositoryError::DamagedVersion { .. });
                let damaged = removed.unsound.extract_if(.., is_damage);
                steps.extend(damaged.map(|(name, cause)| Mirrored::Failed(name, cause.into())));
                steps.push(Mirrored::Pruned(removed));
            }
            steps.extend(repository.stored.read(|view| withheld(view, &prefix, &trust))?);
            repository.clear_abandoned();
            Ok(steps)
        });
        steps.await?.into_iter().for_each(report);
        Ok(())
    }

    /// Returns the versions that count among those to keep.
    async fn mirror_names(
        &self,
        client: &Client,
        names: BTreeMap<Name, Versions>,
        keep: Option<NonZeroUsize>,
        report: &mut impl FnMut(Mirrored),
    ) -> HashSet<PublicationName> {
        let mut names = names.into_iter().filter(|(_, versions)| !versions.are_settled(keep));
        let (steps, mut taken) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        let mut counted = HashSet::new();
        loop {
            while tasks.len() < CONCURRENT_NAMES
                && let Some((name, versions)) = names.next()
            {
                let (repository, client, steps) = (self.clone(), client.clone(), steps.clone());
                tasks.spawn(NameMirror { repository, client, keep, steps, name, versions }.run());
            }
            tokio::select! {
                biased;
                Some(step) = taken.recv() => report(step),
                ended = tasks.join_next() => match ended {
                    None => break,
                    Some(Ok(versions)) => counted.extend(versions),
                    Some(Err(error)) if error.is_panic() => {
                        std::panic::resume_unwind(error.into_panic());
                    }
                    Some(Err(_)) => {}
                },
            }
        }
        while let Ok(step) = taken.try_recv() {
            report(step);
        }
        counted
    }

    /// The versions of each name that is `offered`. A stored one that consumers are likely to ask
    /// for, and that has lost a file, does not count as held, so that fetching it mends it.
    fn survey(
        &self,
        prefix: &Name,
        offered: Vec<PublicationName>,
        attestations: &[Attestation],
        keep: Option<NonZeroUsize>,
    ) -> Result<BTreeMap<Name, Versions>, Error> {
        let is_pruned = self.stored.pruned()?;
        let mut names: BTreeMap<Name, Versions> = BTreeMap::new();
        for name in offered {
            let versions = names.entry(name.prefix().clone()).or_default();
            versions.offered.insert(name.version());
            versions.pruned.extend(is_pruned(&name).then_some(name.version()));
        }
        for name in self.versions(prefix)? {
            if let Some(versions) = names.get_mut(name.prefix()) {
                versions.held.insert(name.version());
            }
        }
        let unexpired = attestations.iter().filter(|it| crate::now() <= it.expires());
        for current in unexpired.flat_map(Attestation::versions) {
            if let Some(versions) = names.get_mut(current.name.prefix()) {
                versions.current.insert(current.name.version());
            }
        }
        self.stored.read(|view| {
            for (name, Versions { held, offered, pruned, current }) in &mut names {
                let both: Vec<u64> = held.intersection(offered).copied().collect();
                let highest = both.iter().rev().take(keep.map_or(1, NonZeroUsize::get));
                for version in highest.chain(current.iter().filter(|it| both.contains(it))) {
                    let item = view.find(&name.with_version(*version))?;
                    if !item.is_some_and(|it| view.version(&it).is_ok_and(|it| it.has_its_files()))
                    {
                        held.remove(version);
                        pruned.remove(version);
                    }
                }
            }
            Ok::<_, RepositoryError>(())
        })?;
        Ok(names)
    }

    /// Runs `job`, which blocks, on one of the runtime's threads for that.
    async fn on_thread<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let repository = self.clone();
        blocking(move || job(&repository)).await
    }
}

/// The stored versions under `prefix` that are revoked.
fn withheld(view: &View, prefix: &Name, trust: &Trust) -> Result<Vec<Mirrored>, Error> {
    let is_listed = |key| trust.lists().iter().any(|list| list.contains(key));
    let keys = view.all_certificates()?;
    if !keys.iter().any(|it| is_listed(it.public_key()) || trust.revokes(std::slice::from_ref(it)))
    {
        return Ok(Vec::new());
    }
    let judge = Judge::new(view, trust, crate::now());
    let mut steps = Vec::new();
    for item in view.under(Kind::Version, prefix)? {
        if let Ok(version) = view.version(&item)
            && let Some(refusal) = judge.revocation(version.head())?
        {
            steps.push(Mirrored::Withheld(version.head().manifest.name().clone(), refusal.into()));
        }
    }
    Ok(steps)
}

/// The catalogue of `prefix`. A producer that has none may still serve that very name.
async fn offered(client: &Client, prefix: &Name) -> Result<Vec<PublicationName>, Error> {
    let error = match client.catalog(prefix).await {
        Ok(offered) if offered.is_empty() => Error::NotServed(prefix.clone()),
        Err(error) if error.fault() == Fault::Network => error,
        outcome => return outcome,
    };
    match client.inspect(prefix).await {
        Ok(manifest) => Ok(vec![PublicationName::new(prefix.clone(), manifest.name().version())?]),
        Err(_) => Err(error),
    }
}
