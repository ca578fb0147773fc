//! From a name to the version that may be used.

use std::time::Duration;

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{Either, join, select};
use ndnseal_packet::Name;
use ndnseal_security::{
    Error as Refusal, Fault, PublicationName, Releases, Statement, StatementError, VerifiedManifest,
};

use super::seen::SeenVersion;
use super::{
    MIN_OFFER_WAIT, Network, TrustError, TrustPolicy, is_revoked, is_withdrawn, offer_wait,
};
use crate::Error;
use crate::fetch::TIME_TO_NAME;
use crate::source::ResolveRequest;

/// How often a name is resolved again because a list that has just come revokes what was found.
const MAX_ROUNDS: usize = 8;
/// Versions that are tried, from the highest, to get past those that are revoked or withdrawn.
const MAX_CANDIDATES: usize = 64;
/// How many of those may turn out not to be served, which takes seconds each.
const MAX_UNSERVED: usize = 8;

/// A version, and what to remember of it.
type Chosen = (VerifiedManifest, SeenVersion);

/// A name, and how to look for it.
#[derive(Clone, Copy)]
pub(super) struct OpenRequest<'a> {
    pub(super) name: &'a Name,
    /// Its versions in a catalogue, from the lowest, if the caller has one. That saves discovery.
    pub(super) offered: Option<&'a [PublicationName]>,
    pub(super) min_version: u64,
    pub(super) allow_stale: bool,
    pub(super) wait: Option<Duration>,
    pub(super) heeds_withdrawals: bool,
}

impl<'a> OpenRequest<'a> {
    /// For a statement of any kind. These carry their own dates, so a cache's copy will do.
    pub(super) fn statement(name: &'a Name) -> Self {
        Self {
            name,
            offered: None,
            min_version: 0,
            allow_stale: true,
            wait: None,
            heeds_withdrawals: false,
        }
    }
}

impl TrustPolicy {
    /// The manifest of `name`: that version if it ends in one, else the newest that is acceptable.
    /// The version is remembered, so that no later open goes below it.
    ///
    /// `wait` is as in [`ResolveRequest`].
    pub async fn open(
        &self,
        network: &impl Network,
        name: &Name,
        wait: Option<Duration>,
    ) -> Result<VerifiedManifest, Error> {
        let (manifest, seen) =
            self.choose(network, OpenRequest { wait, ..self.wanted(name) }).await?;
        self.accept(seen, PublicationName::parse(name).is_some())?;
        Ok(manifest)
    }

    /// What [`open`](Self::open) would give or refuse, without remembering the version.
    pub async fn peek(
        &self,
        network: &impl Network,
        name: &Name,
    ) -> Result<VerifiedManifest, Error> {
        Ok(self.choose(network, self.wanted(name)).await?.0)
    }

    /// What [`open`](Self::open) would give, without remembering the version. This is for those
    /// who list or copy versions, and do not use them. So a version that `name` ends in may be withdrawn.
    ///
    /// `offered` holds the name's versions in a catalogue, from the lowest, if the caller has them.
    pub async fn inspect(
        &self,
        network: &impl Network,
        name: &Name,
        offered: Option<&[PublicationName]>,
    ) -> Result<VerifiedManifest, Error> {
        let heeds_withdrawals = PublicationName::parse(name).is_none();
        let wanted = OpenRequest { offered, heeds_withdrawals, ..self.wanted(name) };
        Ok(self.choose(network, wanted).await?.0)
    }

    pub(super) fn wanted<'a>(&self, name: &'a Name) -> OpenRequest<'a> {
        let options = self.options;
        OpenRequest {
            min_version: options.min_version,
            allow_stale: options.allow_stale,
            heeds_withdrawals: true,
            ..OpenRequest::statement(name)
        }
    }

    /// Chooses a version, and meanwhile asks for the name's withdrawals, which then cost no round
    /// trip of their own. It chooses again only if they overturn the choice.
    async fn choose(
        &self,
        network: &impl Network,
        wanted: OpenRequest<'_>,
    ) -> Result<Chosen, Error> {
        self.recall_lists()?;
        let choose = || Box::pin(self.choose_as_known(network, wanted));
        let (prefix, given) = (&unversioned(wanted.name), PublicationName::parse(wanted.name));
        let is_checkpoint = given.as_ref().is_some_and(|it| it.checkpoint().is_some());
        if !wanted.heeds_withdrawals || is_checkpoint || Statement::is_name(prefix) {
            return choose().await;
        }
        self.recall_releases(prefix)?;
        let (known, lowest) = (self.release_state(prefix), self.lowest_acceptable(prefix)?);

        let started = network.now();
        let (sender, receiver) = oneshot::channel();
        let wait_is_over = async {
            if let Ok(wait) = receiver.await {
                network.sleep(wait).await;
            }
        };
        let seek = Box::pin(self.seek_releases(network, prefix, wait_is_over));
        let outcome = match select(seek, choose()).await {
            Either::Left((sought, first)) => {
                sought?;
                // The first choice would wait in vain for a version as high as the withdrawn one.
                if self.lowest_acceptable(prefix)? < lowest {
                    drop(first);
                    return choose().await;
                }
                first.await
            }
            Either::Right((outcome, seek)) => {
                if outcome.as_ref().is_err_and(|error| error.fault() != Fault::Verification) {
                    drop(sender);
                } else {
                    let _ = sender.send(releases_wait(network, network.now() - started));
                }
                seek.await?;
                outcome
            }
        };

        let learnt = self.release_state(prefix);
        match outcome {
            Err(Error::NotServed(_))
                if given.is_some_and(|it| learnt.is_withdrawn(it.version())) =>
            {
                Err(Refusal::from(StatementError::Withdrawn { name: wanted.name.clone() }).into())
            }
            Ok(chosen) if self.check_outlasting(&chosen.0).is_err() => choose().await,
            Ok(chosen) if learnt.includes(&known) && !learnt.is_withdrawn(chosen.1.version()) => {
                Ok(chosen)
            }
            outcome if learnt.withdrawn().eq(known.withdrawn()) => outcome,
            _ => choose().await,
        }
    }

    /// Chooses a version under the withdrawals that are at hand.
    async fn choose_as_known(
        &self,
        network: &impl Network,
        wanted: OpenRequest<'_>,
    ) -> Result<Chosen, Error> {
        if let Some(max_age) = self.options.max_age {
            let current = self.current(network, wanted.name, max_age).await?;
            return self.open_current(network, wanted, &current).await;
        }
        let found = |manifest: VerifiedManifest| {
            let seen = SeenVersion::new(&manifest, network.time());
            (manifest, seen)
        };
        if PublicationName::parse(wanted.name).is_some() {
            return self.open_unrevoked(network, wanted).await.map(found);
        }
        // A round is repeated if the highest version seen has changed, as when its key is revoked.
        loop {
            let Some(seen) = self.highest_seen(wanted.name)? else {
                return self.open_unrevoked(network, wanted).await.map(found);
            };
            let min_version = wanted.min_version.max(seen.version());
            let outcome = self.open_unrevoked(network, OpenRequest { min_version, ..wanted }).await;
            let offered = match &outcome {
                Ok(manifest) => Some(manifest.name().clone()),
                Err(Error::Rollback(offered, _)) if min_version > wanted.min_version => {
                    PublicationName::parse(offered)
                }
                Err(_) => None,
            };
            let Some(offered) = offered else { return outcome.map(found) };
            let order = self.check_order(network, &offered, None).await;
            if self.lowest_acceptable(wanted.name)? != Some(seen.version()) {
                continue;
            }
            let Err(refusal) = order else { return outcome.map(found) };
            // A freshness statement may have taken a version back, which a mirror may still offer.
            return match self.current(network, wanted.name, Duration::MAX).await {
                Ok(current) if seen.defers_to(&current, offered.version()) => {
                    self.open_current(network, wanted, &current).await
                }
                _ => Err(refusal),
            };
        }
    }

    fn lowest_acceptable(&self, prefix: &Name) -> Result<Option<u64>, Error> {
        Ok(self.highest_seen(prefix)?.as_ref().map(SeenVersion::version))
    }

    /// The highest version whose chain passes the revocation lists that any source has.
    pub(super) async fn open_unrevoked(
        &self,
        network: &impl Network,
        wanted: OpenRequest<'_>,
    ) -> Result<VerifiedManifest, Error> {
        let mut round = 1;
        loop {
            let (outcome, wait) = self.resolve_beside_lists(network, wanted).await?;
            let manifest = match outcome {
                // Discovery can name a version of a revoked key, whose manifest a verifying
                // forwarder then drops. So where keys are revoked, lower versions are tried.
                Err(error @ Error::NotServed(_))
                    if self.has_revocations_over(network, wanted.name, wait).await? =>
                {
                    self.resolve_lower(network, wanted, error).await?
                }
                outcome => outcome?,
            };
            self.seek_lists(network, manifest.chain(), wait).await?;
            match self.trust().check_revocations(manifest.chain(), self.time(network)) {
                Ok(()) => return Ok(manifest),
                Err(refusal) if is_revoked(&refusal) && round < MAX_ROUNDS => round += 1,
                Err(refusal) => return Err(refusal.into()),
            }
        }
    }

    /// Resolves, and meanwhile asks for the anchors' lists, which then cost no round trip of their
    /// own. Also gives the time that sources should get to offer further lists.
    async fn resolve_beside_lists(
        &self,
        network: &impl Network,
        wanted: OpenRequest<'_>,
    ) -> Result<(Result<VerifiedManifest, Error>, Duration), Error> {
        let (sender, receiver) = oneshot::channel();
        let wait_is_over = async {
            let Ok(wait) = receiver.await else { return false };
            network.sleep(wait).await;
            true
        };
        let resolve = async {
            let started = network.now();
            let outcome = self.resolve_past_revoked(network, wanted).await;
            let wait = offer_wait(network, network.now() - started);
            // No list can revoke what a self-signed anchor signed, so none is waited for.
            if outcome.as_ref().is_ok_and(|it| !it.chain()[0].is_self_signed()) {
                let _ = sender.send(wait);
            } else {
                drop(sender);
            }
            (outcome, wait)
        };
        let lists = self.seek_anchor_lists(network, wanted.name, wait_is_over.shared());
        let (lists, resolved) = join(lists, resolve).await;
        lists.map(|()| resolved)
    }

    /// Resolves under the lists at hand. If the highest version is revoked or withdrawn, the next counts.
    pub(super) async fn resolve_past_revoked(
        &self,
        network: &impl Network,
        wanted: OpenRequest<'_>,
    ) -> Result<VerifiedManifest, Error> {
        let first = wanted.offered.and_then(<[_]>::last).map_or(wanted.name, |it| it.as_name());
        match self.resolve(network, first, wanted).await {
            Err(Error::Security(refusal)) if is_revoked(&refusal) => {
                if Releases::is_name(&unversioned(wanted.name))
                    && let Err(error) =
                        Box::pin(self.read_late_releases(network, wanted.name)).await
                {
                    self.warn_unused("withdrawals", wanted.name, &error);
                }
                self.resolve_lower(network, wanted, refusal.into()).await
            }
            // Look for a higher version in the catalogue. If there is none, use the one that was offered.
            Err(Error::Trust(TrustError::MayBeOutranked { lower })) => {
                let least = PublicationName::parse(&lower).map_or(0, |it| it.version());
                let cause = TrustError::MayBeOutranked { lower: lower.clone() }.into();
                let higher = OpenRequest { min_version: least.saturating_add(1), ..wanted };
                match self.resolve_lower(network, higher, cause).await {
                    Ok(manifest) => Ok(manifest),
                    Err(_) => self.resolve(network, &lower, wanted).await,
                }
            }
            outcome => outcome,
        }
    }

    /// The highest version in the catalogue that is served, and not revoked or withdrawn, or else `cause`.
    ///
    /// Any other refusal ends the search: an expired or damaged version still supersedes older ones.
    async fn resolve_lower(
        &self,
        network: &impl Network,
        wanted: OpenRequest<'_>,
        cause: Error,
    ) -> Result<VerifiedManifest, Error> {
        let offered = match wanted.offered {
            _ if PublicationName::parse(wanted.name).is_some() => Vec::new(),
            Some(offered) => offered.to_vec(),
            None => network.versions(wanted.name).await.unwrap_or_default(),
        };
        let mut unserved = usize::from(matches!(cause, Error::NotServed(_)));
        let releases = self.release_state(wanted.name);
        let candidates = offered.iter().rev().filter(|it| !releases.is_withdrawn(it.version()));
        for version in candidates.take(MAX_CANDIDATES) {
            match self.resolve(network, version.as_name(), wanted).await {
                Err(Error::Security(refusal)) if is_revoked(&refusal) => {}
                Err(Error::NotServed(_)) if unserved < MAX_UNSERVED => unserved += 1,
                Err(Error::NotServed(_)) => break,
                Err(error) => return Err(error),
                Ok(lower) if unserved > 0 && Releases::is_name(wanted.name) => {
                    let cause = TrustError::NewerTagsNotServed.into();
                    if !wanted.allow_stale {
                        return Err(cause);
                    }
                    self.warn_unused("tags and withdrawals", wanted.name, &cause);
                    return Ok(lower);
                }
                // Nothing shows that a version which is not served was a revoked key's.
                Ok(lower) if unserved > 0 && !wanted.allow_stale => {
                    let lower = lower.name().as_name().clone();
                    return Err(TrustError::HigherNotServed { lower }.into());
                }
                Ok(manifest) => {
                    let is_news =
                        unserved > 0 || matches!(&cause, Error::Security(it) if !is_withdrawn(it));
                    if is_news && Releases::is_name(wanted.name) {
                        self.warn_unused("tags", wanted.name, &cause);
                    } else if is_news {
                        let name = manifest.name();
                        tracing::warn!("taking {name} in place of a higher version: {cause}");
                    }
                    return Ok(manifest);
                }
            }
        }
        Err(cause)
    }

    /// Asks the sources once, under the lists and withdrawals at hand.
    async fn resolve(
        &self,
        network: &impl Network,
        name: &Name,
        wanted: OpenRequest<'_>,
    ) -> Result<VerifiedManifest, Error> {
        let trust = match wanted.heeds_withdrawals {
            true => self.trust_for(&unversioned(name)),
            false => self.trust(),
        };
        let request = ResolveRequest {
            name: name.clone(),
            // The chain says which lists to fetch, so none can be required before it is known.
            trust: trust.deferring_lists(),
            at: self.time(network),
            min_version: wanted.min_version,
            allow_stale: wanted.allow_stale,
            wait: wanted.wait,
        };
        let manifest = network.resolve(request).await?;
        if wanted.heeds_withdrawals {
            self.check_outlasting(&manifest)?;
        }
        Ok(manifest)
    }
}

/// `name` without the version that it may end in.
pub(super) fn unversioned(name: &Name) -> Name {
    PublicationName::parse(name).map_or_else(|| name.clone(), |it| it.prefix().clone())
}

/// How long sources may still offer a release statement, once a choice has taken `elapsed`.
///
/// Producers answer that at once. Each of several gets as long as it would to name a version.
fn releases_wait(network: &impl Network, elapsed: Duration) -> Duration {
    match network.source_count() {
        1 => MIN_OFFER_WAIT,
        _ => TIME_TO_NAME.saturating_sub(elapsed).max(MIN_OFFER_WAIT),
    }
}
