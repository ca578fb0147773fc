//! A repository in any store, as a source of a client.

mod cache;
mod extents;
mod index_copy;
mod segments;
mod version;
mod watch;

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use async_lock::Mutex;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ndnseal_format::delta;
use ndnseal_format::index::{Item, Key, Kind};
use ndnseal_format::seal::Head;
use ndnseal_packet::Name;
use ndnseal_proto::catalog::CatalogBudget;
use ndnseal_proto::source::{
    Batch, CatalogRequest, Notify, ReadRequest, Repeat, ResolveRequest, Source, Timer, Traffic,
};
use ndnseal_proto::trust_policy::is_revoked;
use ndnseal_proto::{Error, SourceError};
use ndnseal_security::{
    Certificate, Fault, PublicationName, Releases, RevocationList, Statement, VerifiedManifest,
};
use quick_cache::sync::Cache;

use self::cache::CachedStore;
use self::index_copy::{IndexCopy, IndexFile, LIFETIME};
use self::version::VersionReader;
use crate::index::{Index, ReadError};
use crate::layout::INDEX;
use crate::store::{Caches, Store, StoreError};

/// Versions that are kept open, each with its listing if it is a directory.
const MAX_OPEN: usize = 16;
/// Ranges that are read at once.
const MAX_READS: usize = 8;

/// Reads a repository by ranges, with few requests and no server of ours. It gets no trust.
#[derive(Debug)]
pub struct RepositorySource {
    store: Arc<CachedStore>,
    /// Locked while it is read, so that all who need it share one request.
    index: Mutex<IndexCopy>,
    open: Cache<Name, Arc<VersionReader>>,
}

/// How recent the index must be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Freshness {
    /// Any copy will do that has what is wanted.
    Any,
    /// Just read, though perhaps from a cache that admits to having held it for long.
    MayBeStale,
    Current,
}

impl Freshness {
    fn of(allow_stale: bool) -> Self {
        if allow_stale { Self::MayBeStale } else { Self::Current }
    }
}

impl RepositorySource {
    /// It reads nothing until it is asked.
    pub fn new(store: Arc<dyn Store>) -> Self {
        let store = Arc::new(CachedStore::new(store));
        Self { store, index: Mutex::default(), open: Cache::new(MAX_OPEN) }
    }

    /// Runs `read` on the index. If that fails or its result `is_suspect`, a cache may have given
    /// an old index, so `read` runs again on the one that is found past caches.
    async fn consult<'a, T>(
        &'a self,
        freshness: Freshness,
        read: impl Fn(Index<'a>) -> BoxFuture<'a, Result<T, ReadError>>,
        is_suspect: impl Fn(&T) -> bool,
    ) -> Result<T, Error> {
        let read = |file: &IndexFile| {
            let reading = Index::decode(&*self.store, file.wire.clone()).map(&read);
            async { reading?.await }
        };
        let lifetime = if freshness == Freshness::Any { Duration::MAX } else { LIFETIME };
        let held = self.index.lock().await.get(&self.store, lifetime).await;
        let mut file = held.map_err(ReadError::from)?;
        let mut outcome = read(&file).await;
        let is_doubted = outcome.as_ref().map_or_else(|error| !is_transient(error), is_suspect);
        if is_doubted {
            let reloaded = self.index.lock().await.reload_uncached(&self.store).await;
            if let Some(newer) = reloaded.ok().filter(|it| it.wire != file.wire) {
                file = newer;
                outcome = read(&file).await;
            }
        }
        let found = outcome.inspect_err(|error| self.forget_if_damaged(error))?;
        let Some(age) = file.stale_for.filter(|_| freshness == Freshness::Current) else {
            return Ok(found);
        };
        let cause = format!(
            "{} comes from a cache that has held it for {} s, so newer versions may exist; try another source, name a version, or pass --allow-stale",
            self.store.describe(INDEX),
            age.as_secs(),
        );
        Err(SourceError::new(Fault::Network, cause).into())
    }

    /// Opens the version that `name` ends in, or else its highest, which should be `min_version` or later.
    async fn find(
        &self,
        name: &Name,
        min_version: u64,
        freshness: Freshness,
    ) -> Result<Arc<VersionReader>, Error> {
        let is_suspect = |found: &Option<Arc<VersionReader>>| match found {
            Some(version) => version.file.head.manifest.name().version() < min_version,
            None => !Statement::is_name(name),
        };
        let found = self.consult(freshness, |index| self.open_in(index, name).boxed(), is_suspect);
        found.await?.ok_or_else(|| Error::NotServed(name.clone()))
    }

    async fn open_in(
        &self,
        index: Index<'_>,
        name: &Name,
    ) -> Result<Option<Arc<VersionReader>>, ReadError> {
        let Some(item) = index.find(name).await? else { return Ok(None) };
        let open = async {
            let file = index.version(&item).await?;
            Ok(Arc::new(VersionReader::new(self.store.clone(), &item.id, file)))
        };
        self.open.get_or_insert_async(&item.key.versioned(), open).await.map(Some)
    }

    /// A version that has been resolved, here or at another source.
    async fn version(&self, name: &Name) -> Result<Arc<VersionReader>, Error> {
        match self.open.get(name) {
            Some(version) => Ok(version),
            None => self.find(name, 0, Freshness::Any).await,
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
        let renewed =
            self.consult(Freshness::Any, |index| renew(index, head).boxed(), |_| false).await;
        renewed.and_then(|head| request.verify(&head)).map_err(|_| {
            self.forget();
            refusal.into()
        })
    }

    /// Fails if a statement that may withdraw or revoke the version of `head` is damaged. Only this
    /// source fails, so another can take its place.
    async fn check_statements(&self, head: &Head) -> Result<(), Error> {
        let name = head.manifest.name().prefix();
        if Statement::is_name(name) {
            return Ok(());
        }
        self.check_statement(&Releases::name_for(name), "withdrawals", name).await?;
        for issuer in head.chain.iter().skip(1) {
            let list = RevocationList::name_for(issuer);
            self.check_statement(&list, "revocations", issuer.identity()).await?;
        }
        Ok(())
    }

    /// `statement` holds the `entries` of `name`.
    async fn check_statement(
        &self,
        statement: &Name,
        entries: &str,
        name: &Name,
    ) -> Result<(), Error> {
        let check = |index| async move { Index::check_statement(&index, statement).await }.boxed();
        self.consult(Freshness::Any, check, |()| false).await.map_err(|error| {
            if error.is_transient() {
                return error;
            }
            let cause = format!("the {entries} of {name} cannot be read: {error}");
            SourceError::new(error.fault(), cause).into()
        })
    }

    fn forget_if_damaged(&self, error: &ReadError) {
        // A version gets another file when it is repacked or mended.
        if matches!(error, ReadError::Damaged(_) | ReadError::Store(StoreError::Missing(_))) {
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
        let freshness = if is_exact { Freshness::Any } else { Freshness::of(request.allow_stale) };
        let version = self.find(&request.name, request.min_version, freshness).await?;
        self.check_statements(&version.file.head).await?;
        self.verify(request, &version.file.head).await
    }

    async fn catalog(&self, request: &CatalogRequest) -> Result<Vec<PublicationName>, Error> {
        let freshness = Freshness::of(request.allow_stale);
        let listed = self.consult(freshness, |index| list(index, request).boxed(), |_| false);
        let (versions, budget) = listed.await?;
        budget.check(&request.prefix).map(|()| versions)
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
        let version = self.version(request.manifest.name().as_name()).await?;
        let read = segments::read(&version, request, caches, deliver).await;
        Ok(read.inspect_err(|error| self.forget_if_damaged(error))?)
    }

    async fn certificates(&self, name: &Name, key_name: &Name) -> Result<Vec<Certificate>, Error> {
        let version = self.find(name, 0, Freshness::Any).await?;
        let stored = |index| async move { Index::certificates(&index, key_name).await }.boxed();
        let stored = self.consult(Freshness::Any, stored, |_| false).await?;
        Ok([&version.file.head.chain[..], &stored].concat())
    }

    async fn check_offered(&self, name: &Name, _: Duration) -> Result<(), Error> {
        // Consumers often ask for revocation lists and freshness statements that do not exist.
        let is_optional = Statement::is_name(name);
        let find = |index| async move { Index::find(&index, name).await }.boxed();
        let is_suspect = |item: &Option<Item>| item.is_none() && !is_optional;
        let item = self.consult(Freshness::of(is_optional), find, is_suspect).await?;
        item.map(drop).ok_or_else(|| Error::NotServed(name.clone()))
    }

    async fn watch(&self, prefix: &Name, timer: &dyn Timer, notify: Notify<'_>) -> Infallible {
        self.poll_index(prefix, timer, notify).await
    }

    /// Only coarse or wide checksums are stored. Fine ones would add 2% to every version.
    async fn delta(
        &self,
        version: &PublicationName,
        request: &delta::Request,
        _: Duration,
    ) -> Result<(Bytes, Traffic), Error> {
        let sums = self.version(version.as_name()).await?.sums(request).await?;
        let sums = sums.ok_or_else(|| Error::NotServed(version.as_name().clone()))?;
        let cost = Traffic { bytes_sent: 0, bytes_received: sums.len() as u64 };
        Ok((sums, cost))
    }

    async fn repeats(&self, version: &PublicationName) -> Result<Vec<Repeat>, Error> {
        Ok(self.version(version.as_name()).await?.repeats().await?)
    }

    fn capacity(&self) -> usize {
        MAX_READS.min(self.store.inner.parallelism())
    }

    fn traffic(&self) -> Traffic {
        Traffic { bytes_sent: 0, bytes_received: self.store.bytes_read() }
    }
}

/// The versions that `request` asks for, as far as they fit the budget.
async fn list(
    index: Index<'_>,
    request: &CatalogRequest,
) -> Result<(Vec<PublicationName>, CatalogBudget), ReadError> {
    let (mut versions, mut budget) = (Vec::new(), CatalogBudget::default());
    let mut take = |Item { key, .. }: &Item| {
        if !request.includes(&key.name) || !budget.admit(&key.name) {
            return ControlFlow::Break(());
        }
        versions.extend(PublicationName::new(key.name.clone(), key.number).ok());
        ControlFlow::Continue(())
    };
    index.scan(&Key::first(Kind::Version, &request.prefix), &mut take).await?;
    Ok((versions, budget))
}

/// `head`, with the stored certificate of each key that lasts longest.
async fn renew(index: Index<'_>, head: &Head) -> Result<Head, ReadError> {
    let mut renewed = head.clone();
    for certificate in &mut renewed.chain {
        let stored = index.certificates(certificate.key_name()).await?.into_iter();
        if let Some(best) = stored.max_by_key(|it| (!it.is_self_signed(), it.not_after())) {
            *certificate = best;
        }
    }
    Ok(renewed)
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
