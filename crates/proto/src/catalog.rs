//! Gathering the catalogues of all producers that can be reached.

use std::collections::BTreeSet;
use std::time::Duration;

use ndnseal_format::catalog::{MAX_ENTRIES_LEN, MAX_PRODUCERS, Page, Query, VersionKey};
use ndnseal_packet::{Data, Interest, InterestBuilder, Name};
use ndnseal_security::PublicationName;
use web_time::Instant;

use crate::Error;
use crate::fetch::Fanout;
use crate::source::CatalogRequest;

/// The pages and the names of one catalogue may take this much: about 700,000 short names.
const MAX_BYTES: usize = 128 << 20;
/// What a version takes in memory beside its name.
const VERSION_BYTES: usize = 96;
/// How long producers that have not answered yet are waited for, beside a few round trips.
const OTHERS_WAIT: Duration = Duration::from_millis(700);
/// Between two Interests that are to reach different next hops. NFD drops those within 10 ms.
const PROBE_GAP: Duration = Duration::from_millis(25);

/// The Interests and the clock that [`gather`] needs.
pub trait Ask {
    /// At least one answer to `interest`, as an [`UnsignedRequest`](crate::fetch::UnsignedRequest) gives.
    fn express(
        &self,
        interest: Interest,
        fanout: Fanout,
        timeout: Duration,
    ) -> impl Future<Output = Result<Vec<Data>, Error>>;

    /// As [`express`](Self::express), for an Interest that has yet to be built.
    fn ask(
        &self,
        interest: InterestBuilder,
        fanout: Fanout,
        timeout: Duration,
    ) -> impl Future<Output = Result<Vec<Data>, Error>> {
        self.express(interest.build(), fanout, timeout)
    }

    /// How long to wait for a producer that has answered before.
    fn timeout(&self) -> Duration;

    /// A time that never goes back.
    fn now(&self) -> Instant;
}

/// The versions that the producers behind `network` say they have, by name and then from the lowest.
pub async fn gather(
    network: &impl Ask,
    request: &CatalogRequest,
) -> Result<Vec<PublicationName>, Error> {
    let prefix = &request.prefix;
    let budget = CatalogBudget::default();
    Gathering { network, request, prefix, heard: Vec::new(), versions: BTreeSet::new(), budget }
        .run()
        .await
}

/// Whether the first producer behind each face says that it has nothing under `prefix`.
pub(crate) async fn is_empty(network: &impl Ask, prefix: &Name, timeout: Duration) -> bool {
    let query = Query { prefix: prefix.clone(), ..Query::default() };
    let is_empty = |answer: &Data| {
        Page::decode(&query, answer.content()).is_some_and(|page| page.versions.is_empty())
    };
    let answers = network.ask(interest(&query), Fanout::Each, timeout).await;
    answers.is_ok_and(|answers| answers.iter().all(is_empty))
}

/// Bounds the memory that an untrusted list of versions may take.
#[derive(Debug, Default)]
pub struct CatalogBudget {
    bytes: usize,
}

impl CatalogBudget {
    /// Counts one version of `name`, and returns whether it fits.
    pub fn admit(&mut self, name: &Name) -> bool {
        self.bytes += name.value().len() + VERSION_BYTES;
        self.bytes <= MAX_BYTES
    }

    /// Fails if a version under `prefix` did not fit.
    pub fn check(&self, prefix: &Name) -> Result<(), Error> {
        if self.bytes > MAX_BYTES { Err(Error::CatalogTooLarge(prefix.clone())) } else { Ok(()) }
    }
}

struct Gathering<'a, N> {
    network: &'a N,
    request: &'a CatalogRequest,
    prefix: &'a Name,
    /// The producers that have answered.
    heard: Vec<u64>,
    versions: BTreeSet<VersionKey>,
    budget: CatalogBudget,
}

impl<N: Ask> Gathering<'_, N> {
    async fn run(mut self) -> Result<Vec<PublicationName>, Error> {
        let start = self.network.now();
        let query = self.first_query();
        let page = self.page(&query).await?;
        let wait = (OTHERS_WAIT + 3 * (self.network.now() - start)).min(self.network.timeout());
        self.read_on(page).await?;

        while self.heard.len() < MAX_PRODUCERS {
            let query = self.first_query();
            let answers = self.probe(&query, wait).await;
            let known = self.heard.len();
            for answer in answers.unwrap_or_default() {
                let page = Page::decode(&query, answer.content());
                let Some(page) = page.filter(|it| !self.heard.contains(&it.producer)) else {
                    continue;
                };
                if let Err(error) = self.read_on(page).await {
                    tracing::warn!("one producer's catalogue is incomplete: {error}");
                }
            }
            if self.heard.len() == known {
                break;
            }
        }
        let name = |(prefix, version)| PublicationName::new(prefix, version).ok();
        Ok(self.versions.into_iter().filter_map(name).collect())
    }

    /// For the first page of any producer that has not been heard.
    fn first_query(&self) -> Query {
        Query { prefix: self.prefix.clone(), heard: self.heard.clone(), ..Query::default() }
    }

    /// Takes `page`, and the later pages of its producer.
    async fn read_on(&mut self, mut page: Page) -> Result<(), Error> {
        self.heard.push(page.producer);
        loop {
            let query = Query {
                prefix: self.prefix.clone(),
                producer: Some(page.producer),
                heard: Vec::new(),
                after: page.versions.last().cloned(),
            };
            // A page counts as at least half full, so that tiny ones cannot go on for ever.
            let least = self.budget.bytes + MAX_ENTRIES_LEN / 2;
            page.versions.retain(|(name, _)| self.budget.admit(name));
            self.budget.bytes = self.budget.bytes.max(least);
            self.budget.check(self.prefix)?;
            for version in page.versions {
                if !self.request.includes(&version.0) {
                    return Ok(());
                }
                self.versions.insert(version);
            }
            if !page.has_more {
                return Ok(());
            }
            page = self.page(&query).await?;
        }
    }

    async fn page(&self, query: &Query) -> Result<Page, Error> {
        let timeout =
            if self.heard.is_empty() { self.request.timeout } else { self.network.timeout() };
        // The first producer to answer is the one that forwarders prefer.
        let outcome = match self.heard.len() {
            0 | 1 => self.network.ask(interest(query), Fanout::Any, timeout).await,
            _ => self.probe(query, timeout).await,
        };
        let prefix = self.prefix.clone();
        let answers = match outcome {
            Err(Error::NotServed(_)) => return Err(Error::NotServed(prefix)),
            Err(Error::Timeout(..)) => return Err(Error::Timeout(prefix, timeout)),
            other => other?,
        };
        let page = answers.iter().find_map(|answer| Page::decode(query, answer.content()));
        page.ok_or(Error::BadCatalog(prefix))
    }

    /// Asks every source, and soon again: only then does a forwarder try the hop after a silent one.
    async fn probe(&self, query: &Query, wait: Duration) -> Result<Vec<Data>, Error> {
        let mut quick_tries = self.heard.len();
        let mut gap = PROBE_GAP;
        let mut left = wait;
        loop {
            match self.network.ask(interest(query), Fanout::Each, gap.min(left)).await {
                Err(Error::Timeout(..)) if quick_tries > 0 => quick_tries -= 1,
                Err(Error::Timeout(..)) if left > gap => {
                    left -= gap;
                    gap = OTHERS_WAIT.min(2 * gap);
                }
                outcome => return outcome,
            }
        }
    }
}

fn interest(query: &Query) -> InterestBuilder {
    Interest::builder(query.name()).must_be_fresh()
}
