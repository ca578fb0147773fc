//! Learning a name's tags and withdrawals from the records and from every source.

use std::future::pending;
use std::pin::pin;
use std::sync::PoisonError;

use futures_util::future::{Either, join_all, select};
use ndnseal_packet::Name;
use ndnseal_security::{
    Error as Refusal, Fault, PublicationName, ReleaseState, Releases, StatementError, Tag, Trust,
    VerifiedManifest,
};

use super::lists::{MAX_CANDIDATE_STATEMENTS, read_statement};
use super::open::{OpenRequest, unversioned};
use super::seen::SeenVersion;
use super::{
    MIN_OFFER_WAIT, Network, OFFER_TIMEOUT, TrustError, TrustPolicy, is_revoked, offer_wait,
};
use crate::Error;

/// The most warnings that are remembered, since a source can cause ever new ones.
const MAX_WARNED: usize = 256;

impl TrustPolicy {
    /// Opens the version of `name` that `tag` names, in the newest statements that were ever seen.
    ///
    /// A tag is the publisher's own choice, so it may lead below a version that was seen before.
    pub async fn open_tag(
        &self,
        network: &impl Network,
        name: &Name,
        tag: &Tag,
    ) -> Result<VerifiedManifest, Error> {
        PublicationName::check_prefix(name)?;
        self.recall_lists()?;
        self.recall_releases(name)?;
        self.require_releases(network, name).await?;
        let tagged = self.trust_for(name).tagged(name, tag).map_err(Refusal::from)?;
        let manifest = match self.open_unrevoked(network, self.wanted(&tagged)).await {
            Err(Error::NotServed(_)) => {
                return Err(TrustError::TaggedNotServed { name: tagged, tag: tag.clone() }.into());
            }
            outcome => outcome?,
        };
        self.trust_for(name).check_tagged(&manifest, tag, manifest.chain(), self.time(network))?;
        self.accept(SeenVersion::new(&manifest, network.time()), true)?;
        Ok(manifest)
    }

    /// The tags and withdrawals of `name`: those that are remembered, and those that a source has.
    pub async fn releases(
        &self,
        network: &impl Network,
        name: &Name,
    ) -> Result<ReleaseState, Error> {
        PublicationName::check_prefix(name)?;
        self.recall_lists()?;
        self.recall_releases(name)?;
        self.seek_releases(network, name, pending()).await?;
        Ok(self.release_state(name))
    }

    /// Fetches and remembers one version of a release statement, as a catalogue names it. Gives
    /// the part of it that counts.
    pub async fn fetch_releases(
        &self,
        network: &impl Network,
        statement: &PublicationName,
    ) -> Result<Releases, Error> {
        self.recall_lists()?;
        let manifest =
            self.open_unrevoked(network, OpenRequest::statement(statement.as_name())).await?;
        let statement = self.read_releases(network, &manifest).await?;
        Ok(self.trust().counting_part(&statement).unwrap_or(statement))
    }

    /// Takes in the statements about `name` that any program has recorded.
    pub(super) fn recall_releases(&self, name: &Name) -> Result<(), Error> {
        self.records.releases(name)?.into_iter().for_each(|statement| self.hold(statement));
        Ok(())
    }

    /// The trust, with the tags and withdrawals of `name` that count.
    pub(super) fn trust_for(&self, name: &Name) -> Trust {
        self.trust().with_releases(&self.counting_releases(name))
    }

    pub(super) fn release_state(&self, name: &Name) -> ReleaseState {
        self.counting_releases(name).iter().collect()
    }

    /// Gets the statement about `name`, if a source says that it has one before `wait_is_over`.
    ///
    /// The statement is resolved while that answer is awaited, so it comes as soon as a manifest does.
    pub(super) async fn seek_releases(
        &self,
        network: &impl Network,
        name: &Name,
        wait_is_over: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let statement = Releases::name_for(name);
        let is_offered = pin!(async {
            let offer = pin!(network.check_offered(&statement, OFFER_TIMEOUT));
            matches!(select(offer, pin!(wait_is_over)).await, Either::Left((Ok(()), _)))
        });
        let open = Box::pin(self.open_unrevoked(network, OpenRequest::statement(&statement)));
        let offered = match select(open, is_offered).await {
            Either::Left((outcome, is_offered)) => {
                (outcome.is_ok() || is_offered.await).then_some(outcome)
            }
            Either::Right((true, open)) => Some(open.await),
            Either::Right((false, _)) => None,
        };
        match offered {
            None => {}
            Some(Ok(manifest)) => self.take_releases(network, name, &manifest).await?,
            // It is genuine, so going on without it could miss a withdrawal.
            Some(Err(error)) if lacks_list(&error) => return Err(error),
            // An offer is only a hint, so it is no failure if no genuine manifest follows.
            Some(Err(error)) if error.fault() == Fault::Network => {}
            Some(Err(error)) => {
                let is_of_revoked_key = matches!(&error, Error::Security(it) if is_revoked(it));
                let part = if is_of_revoked_key { "tags" } else { "tags and withdrawals" };
                self.warn_unused(part, &statement, &error);
            }
        }
        self.seek_lists_of_releases(network, name).await
    }

    /// Gets the statement about `name` as [`open`](Self::open) gets a version: from a producer
    /// rather than a cache, and with `max_age` no older than a freshness statement says.
    async fn require_releases(&self, network: &impl Network, name: &Name) -> Result<(), Error> {
        let statement = Releases::name_for(name);
        let allow_stale = self.options.allow_stale;
        let wanted = OpenRequest { allow_stale, ..OpenRequest::statement(&statement) };
        match self.open_unrevoked(network, wanted).await {
            Ok(manifest) => self.take_releases(network, name, &manifest).await?,
            Err(Error::NotServed(_)) if self.counting_releases(name).is_empty() => {
                let offer = network.check_offered(name, OFFER_TIMEOUT).await;
                return offer.map_err(|_| Error::NotServed(name.clone()));
            }
            Err(Error::NotServed(_)) if allow_stale => {}
            Err(Error::Timeout(_, waited)) => return Err(Error::Timeout(name.clone(), waited)),
            Err(error) => return Err(error),
        }
        self.seek_lists_of_releases(network, name).await?;

        let Some(max_age) = self.options.max_age else { return Ok(()) };
        let current = self.current(network, &statement, max_age).await?.current.name.version();
        if self.counting_releases(name).iter().all(|it| it.name().version() < current) {
            let refusal = StatementError::NotCurrent { name: statement, current };
            return Err(Refusal::from(refusal).into());
        }
        Ok(())
    }

    /// Reads the statement of `manifest` about `name`. If that is new, also those of other
    /// sources, since each may have been signed without knowledge of the others.
    async fn take_releases(
        &self,
        network: &impl Network,
        name: &Name,
        manifest: &VerifiedManifest,
    ) -> Result<(), Error> {
        let version = manifest.name().version();
        let is_new = self.held_releases(name).iter().all(|it| it.name().version() != version);
        self.read_releases(network, manifest).await?;
        if !is_new || network.source_count() == 1 {
            return Ok(());
        }
        let mut others = network.versions(manifest.name().prefix()).await.unwrap_or_default();
        let held = self.held_releases(name);
        others.retain(|other| held.iter().all(|it| it.name() != other));
        let others = others.iter().rev().take(MAX_CANDIDATE_STATEMENTS);
        // The catalogue is only a hint, and the newest statement has come.
        join_all(others.map(|other| self.fetch_releases(network, other))).await;
        Ok(())
    }

    /// The statement of `manifest`, which is read unless it is at hand.
    async fn read_releases(
        &self,
        network: &impl Network,
        manifest: &VerifiedManifest,
    ) -> Result<Releases, Error> {
        let prefix = manifest.name().prefix();
        let is_same = |it: &Releases| {
            it.manifest().packet() == manifest.packet() && it.chain() == manifest.chain()
        };
        let held = self.held_releases(&prefix.prefix(prefix.len() - 1)).into_iter().find(is_same);
        if let Some(statement) = held {
            return Ok(statement);
        }
        let statement: Releases = read_statement(network, manifest).await?.try_into()?;
        self.trust().check_releases(&statement)?;
        self.seek_lists_of_signers(network, &statement).await?;
        if let Err(error) = self.records.keep_releases(&statement) {
            tracing::warn!("later runs will not know of {}: {error}", statement.name());
        }
        self.hold(statement.clone());
        Ok(statement)
    }

    /// A remembered statement may be of a key that has been revoked since.
    async fn seek_lists_of_releases(
        &self,
        network: &impl Network,
        name: &Name,
    ) -> Result<(), Error> {
        for statement in self.counting_releases(name) {
            self.seek_lists_of_signers(network, &statement).await?;
        }
        Ok(())
    }

    /// Gets the lists that bear on the key of `statement`, and on the trusted keys that it repeats.
    async fn seek_lists_of_signers(
        &self,
        network: &impl Network,
        statement: &Releases,
    ) -> Result<(), Error> {
        let Some(statement) = self.trust().counting_part(statement) else { return Ok(()) };
        let wait = offer_wait(network, MIN_OFFER_WAIT);
        let repeated = statement.repeated_signers().take(MAX_CANDIDATE_STATEMENTS);
        let chains: Vec<_> = repeated.chain([statement.chain()]).collect();
        for chain in chains {
            self.seek_lists(network, chain, wait).await?;
        }
        Ok(())
    }

    /// Warns that this `part` of a release statement is not used. A watcher meets the same
    /// statement in every round, and is told once.
    pub(super) fn warn_unused(&self, part: &str, statement: &Name, cause: &Error) {
        let statement = unversioned(statement);
        let name = statement.prefix(statement.len() - 1);
        let warning = format!("the newest {part} of {name} are not used: {cause}");
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.len() >= MAX_WARNED {
            warned.clear();
        }
        if warned.insert(warning.clone()) {
            tracing::warn!("{warning}");
        }
    }

    fn hold(&self, statement: Releases) {
        let releases = &mut self.state().releases;
        let held = releases.entry(statement.subject()).or_default();
        // The new one comes first, so that it replaces itself under an older chain.
        *held = Releases::standing([statement].into_iter().chain(std::mem::take(held)));
    }

    pub(super) fn held_releases(&self, name: &Name) -> Vec<Releases> {
        self.state().releases.get(name).cloned().unwrap_or_default()
    }

    fn counting_releases(&self, name: &Name) -> Vec<Releases> {
        let trust = self.trust();
        self.held_releases(name).iter().filter_map(|it| trust.counting_part(it)).collect()
    }
}

fn lacks_list(error: &Error) -> bool {
    use StatementError::{ExpiredList, MissingList};
    matches!(error, Error::Security(Refusal::Statement(MissingList { .. } | ExpiredList { .. })))
}
