//! From a name to the version that may be used.

use std::time::Duration;

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::join;
use ndnseal_packet::Name;
use ndnseal_security::{PublicationName, VerifiedManifest};

use super::seen::SeenVersion;
use super::{Network, TrustError, TrustPolicy, is_revoked, offer_wait};
use crate::Error;
use crate::source::ResolveRequest;

/// How often a name is resolved again because a list that has just come revokes what was found.
const MAX_ROUNDS: usize = 8;
/// Versions that are tried, from the highest, to get past those of revoked keys.
const MAX_CANDIDATES: usize = 64;
/// How many of those may turn out not to be served, which takes seconds each.
const MAX_UNSERVED: usize = 8;

/// A name, and how to look for it.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub(super) name: &'a Name,
    /// Its versions in a catalogue, from the lowest, if the caller has one. That saves discovery.
    pub(super) offered: Option<&'a [PublicationName]>,
    pub(super) min_version: u64,
    pub(super) allow_stale: bool,
    pub(super) wait: Option<Duration>,
}

impl<'a> Wanted<'a> {
    /// For a list or a freshness statement. These carry their own dates, so a cache's copy will do.
    pub(super) fn statement(name: &'a Name) -> Self {
        Self { name, offered: None, min_version: 0, allow_stale: true, wait: None }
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
        let (manifest, seen) = self.choose(network, Wanted { wait, ..self.wanted(name) }).await?;
        let is_pinned = PublicationName::parse(name).is_some();
        self.remember_version(seen, is_pinned)?;
        let (prefix, version) = (manifest.name().prefix(), manifest.name().version());
        match is_pinned {
            true => self.state().pinned.insert(prefix.clone(), version),
            false => self.state().pinned.remove(prefix),
        };
        Ok(manifest)
    }

    /// What [`open`](Self::open) would give, without remembering the version. This is for those
    /// who list or copy versions, and do not use them.
    ///
    /// `offered` holds the name's versions in a catalogue, from the lowest, if the caller has them.
    pub async fn inspect(
        &self,
        network: &impl Network,
        name: &Name,
        offered: Option<&[PublicationName]>,
    ) -> Result<VerifiedManifest, Error> {
        Ok(self.choose(network, Wanted { offered, ..self.wanted(name) }).await?.0)
    }

    fn wanted<'a>(&self, name: &'a Name) -> Wanted<'a> {
        let options = self.options;
        Wanted {
            min_version: options.min_version,
            allow_stale: options.allow_stale,
            ..Wanted::statement(name)
        }
    }

    async fn choose(
        &self,
        network: &impl Network,
        wanted: Wanted<'_>,
    ) -> Result<(VerifiedManifest, SeenVersion), Error> {
        self.recall_lists()?;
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
        // Each round but the last finds one more remembered version to be a revoked key's.
        loop {
            let Some(seen) = self.highest_seen(wanted.name)? else {
                return self.open_unrevoked(network, wanted).await.map(found);
            };
            let min_version = wanted.min_version.max(seen.version());
            let offered = match self.open_unrevoked(network, Wanted { min_version, ..wanted }).await
            {
                Err(Error::Rollback(offered, _)) if min_version > wanted.min_version => offered,
                // A mirror may still offer a version that a statement took back.
                Ok(manifest) if seen.has_replaced(manifest.name().version()) => {
                    let offered = manifest.name();
                    // A number below the replaced one may instead be new, and then is not skipped.
                    let is_known = seen.replaces == Some(offered.version());
                    return match self.current(network, wanted.name, Duration::MAX).await {
                        Ok(it) if is_known || it.current.name.version() >= offered.version() => {
                            self.open_current(network, wanted, &it).await
                        }
                        _ => {
                            Err(TrustError::Replaced { offered: offered.as_name().clone() }.into())
                        }
                    };
                }
                outcome => return outcome.map(found),
            };
            if self.revokes(network, &seen.chain).await? {
                continue;
            }
            return match self.current(network, wanted.name, Duration::MAX).await {
                Ok(current) if seen.yields_to(&current) => {
                    self.open_current(network, wanted, &current).await
                }
                _ => Err(TrustError::Superseded { offered, seen: seen.version() }.into()),
            };
        }
    }

    /// The highest version whose chain passes the revocation lists that any source has.
    pub(super) async fn open_unrevoked(
        &self,
        network: &impl Network,
        wanted: Wanted<'_>,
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
        wanted: Wanted<'_>,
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

    /// Resolves under the lists at hand. If the highest version is a revoked key's, the next counts.
    pub(super) async fn resolve_past_revoked(
        &self,
        network: &impl Network,
        wanted: Wanted<'_>,
    ) -> Result<VerifiedManifest, Error> {
        let first = wanted.offered.and_then(<[_]>::last).map_or(wanted.name, |it| it.as_name());
        match network.resolve(self.request(network, first, wanted)).await {
            Err(Error::Security(refusal)) if is_revoked(&refusal) => {
                self.resolve_lower(network, wanted, refusal.into()).await
            }
            outcome => outcome,
        }
    }

    /// The highest version in the catalogue that is served and is no revoked key's, or else `cause`.
    ///
    /// Any other refusal ends the search: an expired or damaged version still supersedes older ones.
    async fn resolve_lower(
        &self,
        network: &impl Network,
        wanted: Wanted<'_>,
        cause: Error,
    ) -> Result<VerifiedManifest, Error> {
        let offered = match wanted.offered {
            _ if PublicationName::parse(wanted.name).is_some() => Vec::new(),
            Some(offered) => offered.to_vec(),
            None => network.versions(wanted.name).await.unwrap_or_default(),
        };
        let mut unserved = usize::from(matches!(cause, Error::NotServed(_)));
        for version in offered.iter().rev().take(MAX_CANDIDATES) {
            match network.resolve(self.request(network, version.as_name(), wanted)).await {
                Err(Error::Security(refusal)) if is_revoked(&refusal) => {}
                Err(Error::NotServed(_)) if unserved < MAX_UNSERVED => unserved += 1,
                Err(Error::NotServed(_)) => break,
                Err(error) => return Err(error),
                // Nothing shows that a version which is not served was a revoked key's.
                Ok(lower) if unserved > 0 && !wanted.allow_stale => {
                    let lower = lower.name().as_name().clone();
                    return Err(TrustError::HigherNotServed { lower }.into());
                }
                Ok(manifest) => {
                    tracing::warn!(
                        "taking {} in place of a higher version: {cause}",
                        manifest.name()
                    );
                    return Ok(manifest);
                }
            }
        }
        Err(cause)
    }

    fn request(&self, network: &impl Network, name: &Name, wanted: Wanted<'_>) -> ResolveRequest {
        ResolveRequest {
            name: name.clone(),
            // The chain says which lists to fetch, so none can be required before it is known.
            trust: self.trust().deferring_lists(),
            at: self.time(network),
            min_version: wanted.min_version,
            allow_stale: wanted.allow_stale,
            wait: wanted.wait,
        }
    }
}
