//! A repository in any store, as a source of a client.

mod cache;
mod index_copy;
mod segments;
mod version;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use async_lock::Mutex;
use async_trait::async_trait;
use bytes::Bytes;
use ndnseal_format::delta;
use ndnseal_format::index::{Item, Key, Kind};
use ndnseal_format::seal::Head;
use ndnseal_packet::Name;
use ndnseal_proto::catalog::CatalogBudget;
use ndnseal_proto::source::{Batch, CatalogRequest, ReadRequest, ResolveRequest, Source, Traffic};
use ndnseal_proto::trust_policy::is_revoked;
use ndnseal_proto::{Error, SourceError};
use ndnseal_security::{Fault, PublicationName, VerifiedManifest};
use quick_cache::sync::Cache;

use self::cache::CachedStore;
use self::index_copy::{IndexCopy, IndexFile, LIFETIME};
use self::segments::SegmentReader;
use self::version::OpenVersion;
use crate::index::{Index, ReadError};
use crate::layout::INDEX;
use crate::repository::is_statement;
use crate::store::{Caches, Store, StoreError};

/// Versions that are kept open, each with its listing if it is a directory.
const MAX_OPEN: usize = 16;
/// Ranges that are read at once.
const MAX_READS: usize = 8;
/// Versions of revoked keys that are passed over.
const MAX_REVOKED: usize = 64;

/// Reads a repository by ranges, with few requests and no server of ours. It gets no trust.
#[derive(Debug)]
pub struct RepositorySource {
    store: Arc<CachedStore>,
    /// Locked while it is read, so that all who need it share one request.
    index: Mutex<IndexCopy>,
    open: Cache<Name, Arc<OpenVersion>>,
}

/// What to find in the index.
#[derive(Clone, Copy)]
struct Lookup<'a> {
    /// With or without a version.
    name: &'a Name,
    /// A lower version suggests that a cache has an old index.
    min_version: u64,
    /// Whether an index will do that a cache admits is old.
    allow_stale: bool,
}

impl RepositorySource {
    /// It reads nothing until it is asked.
    pub fn new(store: Arc<dyn Store>) -> Self {
        let store = Arc::new(CachedStore::new(store));
        Self { store, index: Mutex::default(), open: Cache::new(MAX_OPEN) }
    }

    /// The index, as read within `lifetime`.
    async fn index(&self, lifetime: Duration) -> Result<IndexFile, ReadError> {
        Ok(self.index.lock().await.get(&self.store, lifetime).await?)
    }

    /// The index as read past caches, if that differs from `doubted`.
    async fn newer_than(&self, doubted: &IndexFile) -> Option<IndexFile> {
        let file = self.index.lock().await.reload_uncached(&self.store).await.ok()?;
        (file.wire != doubted.wire).then_some(file)
    }

    fn decode(&self, file: &IndexFile) -> Result<Index<'_>, ReadError> {
        Index::decode(&*self.store, file.wire.clone())
    }

    fn check_current(&self, file: &IndexFile, allow_stale: bool) -> Result<(), Error> {
        let Some(age) = file.stale_for.filter(|_| !allow_stale) else { return Ok(()) };
        let cause = format!(
            "{} comes from a cache that has held it for {} s, so newer versions may exist; try another source, name a version, or pass --allow-stale",
            self.store.describe(INDEX),
            age.as_secs(),
        );
        Err(SourceError::new(Fault::Network, cause).into())
    }

    /// Opens a version. If it is absent, too low or unreadable, the index is read again past caches.
    async fn find(
        &self,
        lookup: Lookup<'_>,
        lifetime: Duration,
    ) -> Result<Arc<OpenVersion>, Error> {
        let mut file = self.index(lifetime).await?;
        let mut outcome = self.find_in(&file, lookup.name).await;
        let is_suspect = match &outcome {
            Ok(Some(version)) => version.file.head.manifest.name().version() < lookup.min_version,
            // Consumers often ask for revocation lists and freshness statements that do not exist.
            Ok(None) => !is_statement(lookup.name),
            Err(error) => !is_transient(error),
        };
        if is_suspect && let Some(newer) = self.newer_than(&file).await {
            file = newer;
            outcome = self.find_in(&file, lookup.name).await;
        }
        let found = outcome.inspect_err(|error| self.forget_if_damaged(error))?;
        self.check_current(&file, lookup.allow_stale)?;
        found.ok_or_else(|| Error::NotServed(lookup.name.clone()))
    }

    async fn find_in(
        &self,
        file: &IndexFile,
        name: &Name,
    ) -> Result<Option<Arc<OpenVersion>>, ReadError> {
        let index = self.decode(file)?;
        let Some(item) = index.find(name).await? else { return Ok(None) };
        let open = async {
            let file = index.version(&item).await?;
            Ok(Arc::new(OpenVersion::new(self.store.clone(), &item.id, file)))
        };
        self.open.get_or_insert_async(&item.key.versioned().detached(), open).await.map(Some)
    }

    /// A version that has been resolved, here or at another source.
    async fn version(&self, name: &PublicationName) -> Result<Arc<OpenVersion>, Error> {
        let name = name.as_name();
        match self.open.get(name) {
            Some(version) => Ok(version),
            None => {
                self.find(Lookup { name, min_version: 0, allow_stale: true }, Duration::MAX).await
            }
        }
    }

    /// Verifies `head` under its own chain, or else under the latest certificates of those keys.
    async fn verify(
        &self,
        request: &ResolveRequest,
        head: &Head,
    ) -> Result<VerifiedManifest, Error> {
        let refusal = match request.verify(head) {
            Err(Error::Security(refusal)) if !is_revoked(&refusal) => refusal,
            outcome => return outcome,
        };
        let index = self.decode(&self.index(Duration::MAX).await?)?;
        let mut renewed = head.clone();
        for certificate in &mut renewed.chain {
            let stored = index.certificates(certificate.key_name()).await.unwrap_or_default();
            let all = stored.into_iter().chain([certificate.clone()]);
            *certificate =
                all.max_by_key(|it| (!it.is_self_signed(), it.not_after())).expect("one is given");
        }
        request.verify(&renewed).map_err(|_| {
            self.forget();
            refusal.into()
        })
    }

    async fn catalog_in(
        &self,
        file: &IndexFile,
        request: &CatalogRequest,
    ) -> Result<Vec<PublicationName>, Error> {
        let mut versions = Vec::new();
        let mut budget = CatalogBudget::default();
        let mut take = |item: &Item| {
            let name = &item.key.name;
            if !request.includes(name) || !budget.admit(name) {
                return ControlFlow::Break(());
            }
            versions.extend(PublicationName::new(name.clone(), item.key.number).ok());
            ControlFlow::Continue(())
        };
        let outcome =
            self.decode(file)?.scan(&Key::first(Kind::Version, &request.prefix), &mut take).await;
        outcome.inspect_err(|error| self.forget_if_damaged(error))?;
        budget.check(&request.prefix)?;
        self.check_current(file, request.allow_stale)?;
        Ok(versions)
    }

    fn forget_if_damaged(&self, error: &ReadError) {
        if matches!(error, ReadError::Damaged(_)) {
            self.forget();
        }
    }

    /// Drops what was read and cannot be checked here, so that a file that is mended is noticed.
    fn forget(&self) {
        self.open.clear();
        self.store.clear();
    }
}

#[async_trait]
impl Source for RepositorySource {
    async fn resolve(&self, request: &ResolveRequest) -> Result<VerifiedManifest, Error> {
        let is_exact = PublicationName::parse(&request.name).is_some();
        let allow_stale = request.allow_stale || is_exact;
        let lookup = Lookup { name: &request.name, min_version: request.min_version, allow_stale };
        let lifetime = if is_exact { Duration::MAX } else { LIFETIME };
        let highest = self.verify(request, &self.find(lookup, lifetime).await?.file.head).await;
        let is_void = |outcome: &_| matches!(outcome, Err(Error::Security(it)) if is_revoked(it));
        if is_exact || !is_void(&highest) {
            return highest;
        }
        // As a server does, it offers the highest version that is not a revoked key's.
        let index = self.decode(&self.index(Duration::MAX).await?)?;
        for item in index.versions_of(&request.name).await?.iter().rev().skip(1).take(MAX_REVOKED) {
            let name = &item.key.versioned();
            let version =
                self.find(Lookup { name, min_version: 0, allow_stale }, Duration::MAX).await?;
            match self.verify(request, &version.file.head).await {
                outcome if is_void(&outcome) => {}
                Err(Error::Rollback(..)) => break,
                outcome => return outcome,
            }
        }
        highest
    }

    async fn catalog(&self, request: &CatalogRequest) -> Result<Vec<PublicationName>, Error> {
        let file = self.index(LIFETIME).await?;
        let outcome = self.catalog_in(&file, request).await;
        if outcome.as_ref().is_err_and(|error| !error.is_transient())
            && let Some(newer) = self.newer_than(&file).await
        {
            return self.catalog_in(&newer, request).await;
        }
        outcome
    }

    async fn read(
        &self,
        request: &ReadRequest,
        deliver: &mut (dyn FnMut(Batch) + Send),
    ) -> Result<(), Error> {
        if request.is_retry {
            self.forget();
        }
        let caches = if request.is_retry { Caches::Bypassed } else { Caches::Allowed };
        let version = self.version(request.manifest.name()).await?;
        let mut reader = SegmentReader::new(&version, request.segments.clone(), caches);
        while let Some(run) =
            reader.next().await.inspect_err(|error| self.forget_if_damaged(error))?
        {
            deliver(Batch::Unverified(run));
        }
        Ok(())
    }

    async fn check_offered(&self, name: &Name, _: Duration) -> Result<(), Error> {
        let lookup = Lookup { name, min_version: 0, allow_stale: is_statement(name) };
        self.find(lookup, LIFETIME).await.map(drop)
    }

    /// Only coarse checksums are stored. Fine ones would add 2% to every version.
    async fn delta(
        &self,
        version: &PublicationName,
        request: &delta::Request,
        _: Duration,
    ) -> Result<(Bytes, Traffic), Error> {
        let sums = match request.kind {
            delta::Kind::CoarseSums => self.version(version).await?.sums(&request.blocks).await?,
            _ => None,
        };
        let sums = sums.ok_or_else(|| Error::NotServed(version.as_name().clone()))?;
        let cost = Traffic { bytes_sent: 0, bytes_received: sums.len() as u64 };
        Ok((sums, cost))
    }

    fn capacity(&self) -> usize {
        if self.store.inner.has_ranges() { MAX_READS } else { 1 }
    }

    fn traffic(&self) -> Traffic {
        Traffic { bytes_sent: 0, bytes_received: self.store.bytes_read() }
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        let is_transient = is_transient(&error);
        let error = SourceError::new(error.fault(), error);
        if is_transient { error.transient().into() } else { error.into() }
    }
}

fn is_transient(error: &ReadError) -> bool {
    matches!(error, ReadError::Store(StoreError::Remote { is_transient: true, .. }))
}
