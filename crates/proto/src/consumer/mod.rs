//! All sources of a client, and the tasks that fetch from them, on any executor.
//!
//! The caller supplies a [`Runtime`] and, for NDN, its [`Face`]s: tokio and sockets in
//! `ndnseal-transfer`, and the event loop and WebSockets in a browser.

mod clock;
mod driver;
mod faces;
mod fetch;
mod ndn;
mod network;
mod ranges;
mod tracer;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::BoxFuture;
use ndnseal_packet::Name;
use ndnseal_security::{PublicationName, Timestamp, VerifiedManifest};

use self::driver::DriverHandle;
pub use self::faces::{Face, FaceEvent};
pub use self::fetch::Fetch;
pub use self::ndn::NdnSource;
use self::ranges::Ranges;
use crate::Error;
use crate::fetch::{FetchOptions, FetchStats, RangeScheduler, Trace};
use crate::source::{CatalogRequest, Source, SourceSet, Timer};

/// The caller's clocks and executor.
pub trait Runtime: Timer + 'static {
    /// The date and time.
    fn time(&self) -> Timestamp;

    /// Runs `task` in the background. It may be dropped before it ends.
    fn spawn(&self, task: BoxFuture<'static, ()>);
}

/// How a [`Consumer`] and its [`NdnSource`] fetch.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The timeout, the bound on memory and the pace.
    pub fetch: FetchOptions,
    /// The ForwardingHint of every Interest; empty for none.
    pub forwarding_hint: Vec<Name>,
    /// Is told how each source is doing.
    pub trace: Option<Trace>,
    /// Whether a cache may say which versions there are.
    pub allow_stale: bool,
}

/// Sources of any kind that work as one. It is the [`Network`](crate::trust_policy::Network) of a
/// [`TrustPolicy`](crate::trust_policy::TrustPolicy), and fetches the versions that the policy opens.
pub struct Consumer {
    sources: Arc<SourceSet>,
    start_fetch: StartFetch,
    runtime: Box<dyn Runtime>,
    timeout: Duration,
    allow_stale: bool,
    /// Each face counts as one.
    source_count: usize,
    /// What the latest fetch of each list and freshness statement has cost.
    statement_costs: Mutex<HashMap<Name, FetchStats>>,
}

type StartFetch = Box<dyn Fn(&VerifiedManifest) -> Fetch + Send + Sync>;

impl Consumer {
    /// A consumer of `ndn` and `others`, which together must hold at least one source.
    pub fn new<F: Face>(
        ndn: Option<Arc<NdnSource<F>>>,
        others: Vec<Arc<dyn Source>>,
        settings: &Settings,
        runtime: impl Runtime + Clone,
    ) -> Self {
        let faces = ndn.as_ref().map_or(0, |ndn| ndn.face_count());
        let source_count = faces + others.len();
        let all = ndn.iter().map(|ndn| ndn.clone() as Arc<dyn Source>).chain(others).collect();
        let timeout = settings.fetch.timeout;
        let sources = Arc::new(SourceSet::new(all, Box::new(runtime.clone()), timeout));
        let start_fetch: StartFetch = match ndn {
            // NDN alone needs no sharing of ranges, and gives its segments straight to their readers.
            Some(ndn) if faces == source_count => Box::new(move |manifest| ndn.segments(manifest)),
            _ => {
                let scheduler = RangeScheduler::new(sources.clone(), settings.fetch.clone());
                let ranges = Ranges { scheduler, faces };
                let trace = settings.trace.clone();
                let driver = DriverHandle::new(ranges, trace, Arc::new(runtime.clone()));
                Box::new(move |manifest| driver.fetch(manifest))
            }
        };
        Self {
            sources,
            start_fetch,
            runtime: Box::new(runtime),
            timeout,
            allow_stale: settings.allow_stale,
            source_count,
            statement_costs: Mutex::default(),
        }
    }

    /// All sources together. The trust policy has not judged what they give.
    pub fn sources(&self) -> &SourceSet {
        &self.sources
    }

    /// Begins a fetch of segments of `manifest`, which wants none yet.
    pub fn segments(&self, manifest: &VerifiedManifest) -> Fetch {
        (self.start_fetch)(manifest)
    }

    /// The versions that the sources say they have of `prefix`, and unless `is_exact`, under it.
    pub async fn offered(
        &self,
        prefix: &Name,
        is_exact: bool,
        allow_stale: bool,
    ) -> Result<Vec<PublicationName>, Error> {
        let (prefix, timeout) = (prefix.clone(), self.timeout);
        self.sources.catalog(&CatalogRequest { prefix, is_exact, allow_stale, timeout }).await
    }

    /// What the policy's latest fetch of the statement called `name` cost, if it made one.
    pub fn take_statement_cost(&self, name: &Name) -> Option<FetchStats> {
        self.statement_costs().remove(name)
    }

    fn statement_costs(&self) -> MutexGuard<'_, HashMap<Name, FetchStats>> {
        self.statement_costs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AsRef<Self> for Consumer {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("sources", &self.sources).finish_non_exhaustive()
    }
}
