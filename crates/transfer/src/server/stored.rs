//! A repository as what a producer offers: looking up its names, and noticing its changes.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ndnseal_format::index::{Key, Kind};
use ndnseal_packet::{Bytes, Data, Name};
use ndnseal_proto::responder::{Catalog, VersionKey, VersionVisitor};
use ndnseal_security::{Certificate, Manifest, PublicationName};
use tokio::task::JoinSet;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval};

use super::open_versions::OpenVersions;
use super::survey::{RepositorySummary, Survey, gone};
use super::workers::poll_ended;
use crate::{ContentError, Error, Publication, Repository, RepositoryError};

/// The pause between two looks at the repository.
const TICK: Duration = Duration::from_millis(250);
/// The same while a watcher waits, if the repository is a folder.
const WATCHED_TICK: Duration = Duration::from_millis(40);
/// How long a version that failed is refused before it is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// How long before the same failure is reported again.
const REPEAT_AFTER: Duration = Duration::from_secs(600);
/// The failures that are remembered, of either kind.
const MAX_FAILURES: usize = 1024;

/// A repository that is being served.
#[derive(Debug)]
pub(super) struct StoredVersions {
    pub(super) repository: Repository,
    takes_all_names: bool,
    /// The index file that the last survey found.
    index: Bytes,
    routes: BTreeSet<Name>,
    ticks: Interval,
    watched_ticks: Option<Interval>,
    surveys: JoinSet<Survey>,
    /// The versions opened since the last survey began. A worker may have judged them by an index
    /// that was replaced meanwhile, so the next survey judges them even if it finds no change.
    pub(super) newly_opened: Vec<Manifest>,
    /// Versions that have failed, and when.
    failed: HashMap<VersionKey, Instant>,
    /// The texts of the failures that have been reported, and when.
    reported: HashMap<String, Instant>,
}

impl StoredVersions {
    /// Takes the first survey, for the caller to [adopt](Self::adopt).
    pub(super) async fn new(
        repository: Repository,
        takes_all_names: bool,
    ) -> Result<(Self, RepositorySummary), Error> {
        let surveyed = repository.clone();
        let survey = crate::blocking(move || {
            RepositorySummary::take(&surveyed, takes_all_names, Bytes::new())
        });
        let is_folder = repository.stored.store().local_path("").is_some();
        let stored = Self {
            repository,
            takes_all_names,
            index: Bytes::new(),
            routes: BTreeSet::new(),
            ticks: ticks(TICK),
            watched_ticks: is_folder.then(|| ticks(WATCHED_TICK)),
            surveys: JoinSet::new(),
            newly_opened: Vec::new(),
            failed: HashMap::new(),
            reported: HashMap::new(),
        };
        Ok((stored, survey.await?))
    }

    /// False for a version that has failed lately.
    pub(super) fn may_open(&self, key: &VersionKey) -> bool {
        !self.failed.contains_key(key)
    }

    /// Waits for the next tick, and then starts a survey unless one is running.
    pub(super) fn poll_tick(&mut self, cx: &mut Context, open: &OpenVersions) -> Poll<()> {
        ready!(self.ticks.poll_tick(cx));
        self.failed.retain(|_, since| since.elapsed() < RETRY_AFTER);
        self.reported.retain(|_, since| since.elapsed() < REPEAT_AFTER);
        self.start_survey(open);
        Poll::Ready(())
    }

    /// As [`poll_tick`](Self::poll_tick), for the further surveys that a watcher calls for.
    pub(super) fn poll_watched_tick(&mut self, cx: &mut Context, open: &OpenVersions) -> Poll<()> {
        let Some(ticks) = &mut self.watched_ticks else { return Poll::Pending };
        ready!(ticks.poll_tick(cx));
        self.start_survey(open);
        Poll::Ready(())
    }

    fn start_survey(&mut self, open: &OpenVersions) {
        if self.surveys.is_empty() {
            let (repository, open) = (self.repository.clone(), open.manifests());
            let (known, takes_all_names) = (self.index.clone(), self.takes_all_names);
            let newly_opened = std::mem::take(&mut self.newly_opened);
            self.surveys.spawn_blocking(move || {
                let summary =
                    RepositorySummary::has_changed(&repository, &known).and_then(|has_changed| {
                        has_changed
                            .then(|| RepositorySummary::take(&repository, takes_all_names, known))
                            .transpose()
                    });
                let suspects = if matches!(summary, Ok(Some(_))) { open } else { newly_opened };
                Survey { summary, gone: gone(&repository, suspects) }
            });
        }
    }

    /// Waits for a survey to end.
    pub(super) fn poll_survey(&mut self, cx: &mut Context) -> Poll<Survey> {
        poll_ended(&mut self.surveys, cx)
    }

    /// Goes by `survey` from now on, and returns the routes of the one before.
    pub(super) fn adopt(&mut self, survey: &RepositorySummary) -> BTreeSet<Name> {
        self.index = survey.index.clone();
        self.failed.clear();
        std::mem::replace(&mut self.routes, survey.routes.clone())
    }

    /// Notes that `version`, or else a lookup, has failed. Returns what to tell the user, unless
    /// that was told lately.
    pub(super) fn note_failure(
        &mut self,
        version: Option<VersionKey>,
        error: Error,
    ) -> Option<Error> {
        let error = match (error, &version) {
            (
                Error::Content(ContentError::Changed(path) | ContentError::BadSeal(path, _)),
                Some((prefix, number)),
            ) => {
                RepositoryError::DamagedVersion { name: prefix.with_version(*number), path }.into()
            }
            (error, _) => error,
        };
        if self.failed.len() < MAX_FAILURES {
            self.failed.extend(version.map(|key| (key, Instant::now())));
        }
        let text = error.to_string();
        if self.reported.len() >= MAX_FAILURES || self.reported.contains_key(&text) {
            return None;
        }
        self.reported.insert(text, Instant::now());
        Some(error)
    }
}

/// Ticks that do not hurry to catch up after a pause.
pub(super) fn ticks(period: Duration) -> Interval {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

/// Reads the tree of a version that is stored or in its grace period, unless it is to be withheld.
/// Blocks.
pub(super) fn open(
    repository: &Repository,
    key: &VersionKey,
) -> Result<Option<Publication>, Error> {
    let Ok(name) = PublicationName::new(key.0.clone(), key.1) else { return Ok(None) };
    repository.stored.read(|view| {
        let Some(version) = view.servable(&name)? else { return Ok(None) };
        repository.stored.check_servable(version.head())?;
        repository.open_version(&version).map(Some)
    })
}

/// Every call blocks.
impl Catalog for Repository {
    type Error = RepositoryError;

    fn find(&self, name: &Name) -> Result<Option<(Manifest, Vec<Certificate>)>, Self::Error> {
        Ok(self.stored.offered_head(name)?.map(|head| (head.manifest, head.chain)))
    }

    fn page(&self, name: &PublicationName, index: u64) -> Result<Option<Data>, Self::Error> {
        let head = self.stored.offered_head(name.as_name())?;
        Ok(head.and_then(|head| head.pages.into_iter().nth(index.try_into().ok()?)))
    }

    fn certificates(&self, name: &Name) -> Result<Vec<Certificate>, Self::Error> {
        self.stored.read(|view| view.certificates(name))
    }

    fn scan(
        &self,
        (name, number): VersionKey,
        take: VersionVisitor<'_>,
    ) -> Result<(), Self::Error> {
        let start = Key { kind: Kind::Version, name, number };
        let mut last: Option<Key> = None;
        // If the index changes meanwhile, the scan goes on in the new one from where it was.
        self.stored.read(|view| {
            view.scan(&last.clone().unwrap_or(start.clone()), &mut |item| {
                if last.replace(item.key.clone()).as_ref() == Some(&item.key) {
                    return ControlFlow::Continue(());
                }
                take(&item.key.name, item.key.number)
            })
        })
    }
}
