//! Gathering the catalogues of all producers that can be reached.

use std::collections::BTreeSet;
use std::time::Duration;

use ndnseal_packet::{Data, Interest, InterestBuilder, Name};
use ndnseal_security::PublicationName;
use tokio::time::Instant;

use crate::{Client, Error};
use ndnseal_format::catalog::{MAX_ENTRIES_LEN, MAX_PRODUCERS, Page, Query, Version};

/// The pages and the names of one catalogue may take this much: about 700,000 short names.
const MAX_BYTES: usize = 128 << 20;
/// What a version takes in memory beside its name.
const VERSION_BYTES: usize = 96;
/// How long producers that have not answered yet are waited for, beside a few round trips.
const OTHERS_PATIENCE: Duration = Duration::from_millis(700);
/// Between two Interests that are to reach different next hops. NFD drops those within 10 ms.
const PROBE_GAP: Duration = Duration::from_millis(25);

struct Gathering<'a> {
    client: &'a Client,
    prefix: &'a Name,
    /// Whether only the versions of the prefix itself are wanted.
    is_exact: bool,
    heard: Vec<u64>,
    versions: BTreeSet<Version>,
    bytes: usize,
}

impl Client {
    /// The versions that producers say they have under `prefix`, by name and then from the lowest.
    ///
    /// It is an unsigned hint: a version exists only once [`open`](Self::open) has verified it, and
    /// any may have been left out.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// let offered = client.catalog(&"/a".parse()?).await?;
    /// assert_eq!(offered.len(), 3);
    /// assert_eq!(client.open(offered[1].as_name()).await?.name().prefix(), &site);
    /// # Ok(()) }
    /// ```
    pub async fn catalog(&self, prefix: &Name) -> Result<Vec<PublicationName>, Error> {
        Gathering::new(self, prefix, false).run().await
    }

    /// As [`catalog`](Self::catalog), for the versions of `name` and not of the names under it.
    ///
    /// ```
    #[doc = include_str!("../doc_setup.txt")]
    /// assert_eq!(client.versions(&notes).await?.len(), 1);
    /// # Ok(()) }
    /// ```
    pub async fn versions(&self, name: &Name) -> Result<Vec<PublicationName>, Error> {
        Gathering::new(self, name, true).run().await
    }
}

impl<'a> Gathering<'a> {
    fn new(client: &'a Client, prefix: &'a Name, is_exact: bool) -> Self {
        Self { client, prefix, is_exact, heard: Vec::new(), versions: BTreeSet::new(), bytes: 0 }
    }

    async fn run(mut self) -> Result<Vec<PublicationName>, Error> {
        let start = Instant::now();
        let query = self.first_query();
        let page = self.page(&query).await?;
        let patience = (OTHERS_PATIENCE + 3 * start.elapsed()).min(self.client.options().timeout);
        self.read_on(page).await?;

        while self.heard.len() < MAX_PRODUCERS {
            let query = self.first_query();
            let answers = self.probe(&query, patience).await;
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
            let sizes = page.versions.iter().map(|(name, _)| name.value().len() + VERSION_BYTES);
            self.bytes += sizes.sum::<usize>().max(MAX_ENTRIES_LEN / 2);
            if self.bytes > MAX_BYTES {
                return Err(Error::CatalogTooLarge { prefix: self.prefix.clone() });
            }
            for version in page.versions {
                if self.is_exact && version.0 != *self.prefix {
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
        let timeout = self.client.options().timeout;
        // The first producer to answer is the one that forwarders prefer.
        let outcome = match self.heard.len() {
            0 | 1 => self.client.ask(interest(query), timeout).await.map(|answer| vec![answer]),
            _ => self.probe(query, timeout).await,
        };
        let prefix = self.prefix.clone();
        let answers = match outcome {
            Err(Error::NotServed(_)) => return Err(Error::NotServed(prefix)),
            Err(Error::Timeout(..)) => return Err(Error::Timeout(prefix, timeout)),
            other => other?,
        };
        let page = answers.iter().find_map(|answer| Page::decode(query, answer.content()));
        page.ok_or(Error::BadCatalog { prefix })
    }

    /// Asks every source, and soon again: only then does a forwarder try the hop after a silent one.
    async fn probe(&self, query: &Query, patience: Duration) -> Result<Vec<Data>, Error> {
        let mut quick_tries = self.heard.len();
        let mut gap = PROBE_GAP;
        let mut left = patience;
        loop {
            match self.client.ask_each(interest(query), gap.min(left)).await {
                Err(Error::Timeout(..)) if quick_tries > 0 => quick_tries -= 1,
                Err(Error::Timeout(..)) if left > gap => {
                    left -= gap;
                    gap = OTHERS_PATIENCE.min(2 * gap);
                }
                outcome => return outcome,
            }
        }
    }
}

fn interest(query: &Query) -> InterestBuilder {
    Interest::builder(query.name()).must_be_fresh()
}
