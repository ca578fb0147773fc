//! The same policy for a copy and its seal, with no source to ask.

use std::time::Duration;

use futures_util::FutureExt;
use ndnseal_format::seal::Head;
use ndnseal_packet::Name;
use ndnseal_security::{Manifest, PublicationName, Timestamp, VerifiedManifest};

use super::seen::SeenVersion;
use super::{Network, TrustError, TrustPolicy};
use crate::source::ResolveRequest;
use crate::{Error, Instant};

impl TrustPolicy {
    /// Judges the head of a seal by what is at hand.
    ///
    /// The name must start with `expected`. That may be left out only if an anchor signed, since
    /// any other key could pass off a file that it signed under its own name. The version is not
    /// remembered, since checking a file is not using it. `now` and `time` are the caller's clocks.
    pub fn verify_offline(
        &self,
        Head { manifest, chain, pages }: &Head,
        expected: Option<&Name>,
        (now, time): (Instant, Timestamp),
    ) -> Result<VerifiedManifest, Error> {
        let found = manifest.name().as_name().clone();
        if let Some(expected) = expected.filter(|expected| !found.starts_with(expected)) {
            return Err(TrustError::UnexpectedName { found, expected: expected.clone() }.into());
        }
        self.recall_lists()?;
        self.recall_releases(manifest.name().prefix())?;
        let network = Offline { now, time };
        let trust = self.trust_for(manifest.name().prefix());
        let verified = trust.verify(manifest, chain, pages, self.time(&network))?;
        self.check_outlasting(manifest)?;
        if let (None, [signer, _, ..]) = (expected, verified.chain()) {
            return Err(TrustError::NameNeeded { found, signer: signer.identity().clone() }.into());
        }
        let is_pinned = expected.and_then(PublicationName::parse).is_some();
        let verdict = self.check_current(&network, manifest, is_pinned).now_or_never();
        verdict.expect("nothing is waited for offline").map(|()| verified)
    }

    /// As [`open`](Self::open) of a name with its version, for one whose `head` is at hand.
    pub fn open_offline(
        &self,
        head: &Head,
        clocks: (Instant, Timestamp),
    ) -> Result<VerifiedManifest, Error> {
        let name = head.manifest.name();
        if name.version() < self.options.min_version {
            return Err(Error::Rollback(name.as_name().clone(), self.options.min_version));
        }
        let manifest = self.verify_offline(head, Some(name.as_name()), clocks)?;
        self.accept(SeenVersion::new(&manifest, clocks.1), true)?;
        Ok(manifest)
    }

    async fn check_current(
        &self,
        network: &Offline,
        manifest: &Manifest,
        is_pinned: bool,
    ) -> Result<(), Error> {
        let max_age = self.options.max_age;
        let prefix = manifest.name().prefix();
        let attested = self.current(network, prefix, max_age.unwrap_or(Duration::MAX)).await;
        let attested = attested.and_then(|it| Ok(it.current.check(manifest).map(|()| it)?));
        let attested = if max_age.is_some() { Some(attested?) } else { attested.ok() };
        if !is_pinned {
            self.check_order(network, manifest.name(), attested.as_ref()).await?;
        }
        Ok(())
    }
}

/// A network in which nothing is served.
struct Offline {
    now: Instant,
    time: Timestamp,
}

impl Network for Offline {
    async fn resolve(&self, request: ResolveRequest) -> Result<VerifiedManifest, Error> {
        Err(Error::NotServed(request.name))
    }

    async fn check_offered(&self, prefix: &Name, _: Duration) -> Result<(), Error> {
        Err(Error::NotServed(prefix.clone()))
    }

    async fn catalog(&self, _: &Name) -> Result<Vec<PublicationName>, Error> {
        Ok(Vec::new())
    }

    async fn versions(&self, _: &Name) -> Result<Vec<PublicationName>, Error> {
        Ok(Vec::new())
    }

    async fn read(&self, manifest: &VerifiedManifest) -> Result<Vec<u8>, Error> {
        Err(Error::NotServed(manifest.name().as_name().clone()))
    }

    fn source_count(&self) -> usize {
        0
    }

    fn timeout(&self) -> Duration {
        Duration::ZERO
    }

    async fn sleep(&self, _: Duration) {}

    fn now(&self) -> Instant {
        self.now
    }

    fn time(&self) -> Timestamp {
        self.time
    }
}
