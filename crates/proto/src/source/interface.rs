//! The interface that every kind of source implements.

use std::convert::Infallible;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use ndnseal_format::delta;
use ndnseal_format::seal::Head;
use ndnseal_packet::Name;
use ndnseal_security::{
    Certificate, EncodedChunk, PublicationName, Run, Timestamp, Trust, VerifiedManifest,
    VerifiedSegment,
};
use web_time::Instant;

use super::{Changes, Notify, RELIST_AFTER};
use crate::Error;
use crate::fetch::FetchStats;

/// A place that has publications: an NDN network, a repository, or something of your own.
///
/// A source needs no key, and what it holds gets no trust. It returns [`Error::NotServed`] for
/// what it lacks, and a [`SourceError`](crate::SourceError) for any failure of its own. It needs
/// no retries or timeouts: its caller tries again, asks another source, or drops the call.
///
/// `Client::from_sources` in `ndnseal-transfer` has an example that runs.
#[async_trait]
pub trait Source: Debug + Send + Sync {
    /// The manifest of the version that the request's name ends in, or else of the highest version
    /// of that name. [`ResolveRequest::verify`] makes it from a head.
    async fn resolve(&self, request: &ResolveRequest) -> Result<VerifiedManifest, Error>;

    /// The versions that it says it has, by name and then from the lowest.
    async fn catalog(&self, request: &CatalogRequest) -> Result<Vec<PublicationName>, Error>;

    /// Hands `deliver` the requested segments, in any order and in batches as they come. A source
    /// that delivers nothing for a second or so loses its range to another.
    async fn read(
        &self,
        request: &ReadRequest,
        deliver: &mut (dyn FnMut(Batch) + Send),
    ) -> Result<(), Error>;

    /// Succeeds if it has some version of `name`. Clients ask this for every revocation list.
    async fn check_offered(&self, name: &Name, timeout: Duration) -> Result<(), Error> {
        let request =
            CatalogRequest { prefix: name.clone(), is_exact: true, allow_stale: true, timeout };
        let versions = self.catalog(&request).await?;
        let is_offered = versions.iter().any(|version| version.prefix() == name);
        if is_offered { Ok(()) } else { Err(Error::NotServed(name.clone())) }
    }

    /// What it has of the certificates of the key `key_name`, which is in a chain of the
    /// publication `name`. A link's anchor is found in this way.
    async fn certificates(&self, _name: &Name, key_name: &Name) -> Result<Vec<Certificate>, Error> {
        Err(Error::NotServed(key_name.clone()))
    }

    /// The block checksums or bytes with which an update finds data in older files, and what they
    /// cost. Without them an update fetches more.
    async fn delta(
        &self,
        version: &PublicationName,
        _request: &delta::Request,
        _timeout: Duration,
    ) -> Result<(Bytes, Traffic), Error> {
        Err(Error::NotServed(version.as_name().clone()))
    }

    /// The bytes of `version` that it knows to be the same as earlier ones, in ascending order.
    /// Without them a download fetches each copy.
    async fn repeats(&self, _version: &PublicationName) -> Result<Vec<Repeat>, Error> {
        Ok(Vec::new())
    }

    /// Tells `notify` of new versions under `prefix`, and of new statements that bear on it, until
    /// the call is dropped. It outlasts every failure.
    ///
    /// It says [`Changes::Unknown`] first, as soon as no later change can be missed, and again after
    /// any gap. By default that is all that it says, once a minute.
    async fn watch(&self, _prefix: &Name, timer: &dyn Timer, notify: Notify<'_>) -> Infallible {
        loop {
            notify(Changes::Unknown);
            timer.sleep(RELIST_AFTER).await;
        }
    }

    /// How many calls of [`read`](Self::read) it takes at once. Zero while it is known to be down,
    /// and then no answer of another source waits for it.
    fn capacity(&self) -> usize {
        8
    }

    /// All that it has sent and received so far. A call does not time out while this grows.
    fn traffic(&self) -> Traffic {
        Traffic::default()
    }
}

/// A name to turn into a verified manifest.
#[derive(Clone, Debug)]
pub struct ResolveRequest {
    /// With or without a version.
    pub name: Name,
    /// What the manifest must verify under.
    pub trust: Trust,
    /// The time at which certificates are judged.
    pub at: Timestamp,
    /// A lower version fails with [`Error::Rollback`].
    pub min_version: u64,
    /// Whether a cache may say which version is the newest.
    pub allow_stale: bool,
    /// If set, how long to wait, even while there is no route, as when a producer is restarting.
    pub wait: Option<Duration>,
}

impl ResolveRequest {
    /// Verifies that `head` is trusted, and is a version that this request asks for.
    pub fn verify(&self, head: &Head) -> Result<VerifiedManifest, Error> {
        self.check_name(head.manifest.name())?;
        Ok(self.trust.verify(&head.manifest, &head.chain, &head.pages, self.at)?)
    }

    /// Refuses a request that no source could satisfy.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let given = PublicationName::parse(&self.name);
        let prefix = given.as_ref().map_or(&self.name, PublicationName::prefix);
        PublicationName::check_prefix(prefix)?;
        if !self.trust.may_verify(prefix) {
            return Err(ndnseal_security::Error::NoAnchor(self.name.clone()).into());
        }
        given.map_or(Ok(()), |given| self.check_name(&given))
    }

    pub(super) fn check_name(&self, found: &PublicationName) -> Result<(), Error> {
        let is_under = found.as_name().starts_with(&self.name);
        if !is_under || self.name.len() < found.prefix().len() {
            return Err(ndnseal_security::Error::Forged(self.name.clone()).into());
        }
        if found.version() < self.min_version {
            return Err(Error::Rollback(found.as_name().clone(), self.min_version));
        }
        Ok(())
    }
}

/// Which versions to list.
#[derive(Clone, Debug)]
pub struct CatalogRequest {
    /// What their names start with.
    pub prefix: Name,
    /// True for the versions of `prefix` itself, without the names under it.
    pub is_exact: bool,
    /// Whether a list will do that a cache admits is old.
    pub allow_stale: bool,
    /// How long to wait for the first answer.
    pub timeout: Duration,
}

impl CatalogRequest {
    /// Whether the versions of `name` are wanted.
    pub fn includes(&self, name: &Name) -> bool {
        if self.is_exact { *name == self.prefix } else { name.starts_with(&self.prefix) }
    }
}

/// Consecutive segments to read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadRequest {
    /// The publication.
    pub manifest: VerifiedManifest,
    /// None of them is past the end.
    pub segments: Range<u64>,
    /// True if forged copies have come, so that caches should be bypassed.
    pub is_retry: bool,
}

/// Bytes of some content that are said to be the same as earlier ones. It is only a hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repeat {
    /// Where the copy is.
    pub bytes: Range<u64>,
    /// Where the first such bytes start.
    pub original: u64,
}

/// Some of the segments of a [`ReadRequest`].
#[derive(Clone, Debug)]
pub enum Batch {
    /// Bytes and proofs, which the client verifies.
    Unverified(Run),
    /// The same, from content that is stored compressed.
    Stored {
        /// The bytes, decompressed, and their proofs.
        run: Run,
        /// The chunks that they came in, which a mirror then need not compress again.
        chunks: Arc<[EncodedChunk]>,
        /// What they cost.
        bytes_received: u64,
    },
    /// No segment yet, but bytes that one needs are arriving, so the fetch is not to time out.
    Progress,
    /// Segments that the source has verified against the request's manifest, and what they cost.
    /// NDN does this, since it must tell a forgery from an answer to get past a poisoned cache. A
    /// repository does where making a proof for each segment would mean hashing twice.
    Verified(Vec<VerifiedSegment>, FetchStats),
}

/// Bytes that crossed the network, without the headers of links and of HTTP.
///
/// [`FetchStats`] counts segments. This also counts discovery, manifests, cap pages, certificates
/// and revocation lists, which can outweigh the segments of a small fetch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Bytes of Interests.
    pub bytes_sent: u64,
    /// Bytes of Data and Nacks, and of what was read from repositories.
    pub bytes_received: u64,
}

/// The caller's clock.
pub trait Timer: Debug + Send + Sync {
    /// A time that never goes back.
    fn now(&self) -> Instant;

    /// Ends after `duration`.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;
}
