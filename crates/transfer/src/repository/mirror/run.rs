//! Starting a mirror's tasks when they are due, and passing on what they report.

use std::collections::{BTreeMap, HashSet};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use ndnseal_packet::Name;
use ndnseal_proto::source::Changes;
use ndnseal_security::{Attestation, Releases};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::name::NameMirror;
use super::survey::{Offer, PendingWork, SurveyScope, Surveyor};
use super::turns::LanePermit;
use super::upkeep::{self, Upkeep};
use super::{Mirror, MirrorOptions, Mirrored};
use crate::Error;

/// Notices are only hints, so a mirror that watches still lists its sources this often.
const LISTING_PERIOD: Duration = Duration::from_secs(86_400);
/// How long a watch may take to begin before the sources are listed without it.
const WATCH_WAIT: Duration = Duration::from_secs(2);
/// After a failure, a mirror that watches lists again after a pause that doubles between these.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(300);
/// How often missing files and renewed certificates are looked for.
const REVIEW_PERIOD: Duration = Duration::from_secs(3600);
/// How often all that is stored is read.
const VERIFY_PERIOD: Duration = Duration::from_secs(7 * 86_400);
/// How long upkeep waits for the names, and how often an idle mirror does it. So this is the
/// longest that a freshness statement is held back for the versions that it names.
const UPKEEP_PERIOD: Duration = Duration::from_secs(30);

pub(super) struct MirrorLoop {
    mirror: Arc<Mirror>,
    options: MirrorOptions,
    tasks: JoinSet<Ended>,
    /// Each of these two is `None` while its task runs.
    surveyor: Option<Surveyor>,
    upkeep: Option<Upkeep>,
    wanted: SurveyScope,
    due: BTreeMap<Name, Offer>,
    running: HashSet<Name>,
    /// What the next upkeep is to store and whether it reviews, if a survey has ended since the last.
    chores: Option<(Vec<Attestation>, bool)>,
    is_verifying: bool,
    next: DueTimes,
    retry_pause: Duration,
    /// Whether anything has failed since the sources were last listed.
    has_failed: bool,
    /// Why a single run is incomplete.
    error: Option<Error>,
}

struct DueTimes {
    listing: Instant,
    review: Instant,
    upkeep: Instant,
    verify: Instant,
}

/// What a task leaves.
enum Ended {
    Survey(Surveyor, Result<PendingWork, Error>),
    Name(Name),
    Upkeep(Upkeep, Result<(), Error>),
    /// The names that have damaged versions.
    Verify(Result<Vec<Name>, Error>),
}

impl MirrorLoop {
    pub(super) fn new(mirror: Mirror, options: &MirrorOptions) -> Self {
        let now = Instant::now();
        let next = DueTimes {
            listing: if options.watch { now + WATCH_WAIT } else { now },
            review: now,
            upkeep: now + UPKEEP_PERIOD,
            verify: if options.verify { now } else { now + VERIFY_PERIOD },
        };
        Self {
            mirror: Arc::new(mirror),
            options: options.clone(),
            tasks: JoinSet::new(),
            surveyor: Some(Surveyor::default()),
            upkeep: Some(Upkeep::default()),
            wanted: SurveyScope::default(),
            due: BTreeMap::new(),
            running: HashSet::new(),
            chores: None,
            is_verifying: false,
            next,
            retry_pause: FIRST_RETRY,
            has_failed: false,
            error: None,
        }
    }

    pub(super) async fn finish(
        mut self,
        mut steps: mpsc::UnboundedReceiver<Mirrored>,
        mut report: impl FnMut(Mirrored),
    ) -> Result<(), Error> {
        let mirror = self.mirror.clone();
        let mut watch = self.options.watch.then(|| mirror.client.watch(&mirror.prefix));
        loop {
            self.start_tasks();
            if !self.goes_on() && self.tasks.is_empty() && self.is_idle() && steps.is_empty() {
                return self.error.map_or(Ok(()), Err);
            }
            let (has_due, wake) = (self.next_due().is_some(), self.next_wake());
            let changes = async {
                match &mut watch {
                    Some(watch) => watch.next().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                Some(step) = steps.recv() => {
                    if matches!(step, Mirrored::Failed(..)) {
                        self.plan_retry();
                    }
                    report(step);
                }
                Some(ended) = self.tasks.join_next() => match ended {
                    Ok(ended) => self.handle(ended),
                    Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                    Err(_) => return Err(Error::Stopped),
                },
                turn = mirror.lanes.enter(0), if has_due => self.start_name(turn),
                changes = changes => match changes {
                    Changes::Added(names) => self.wanted.added.extend(names),
                    Changes::Unknown => self.next.listing = Instant::now(),
                },
                () = sleep_until(wake) => {}
            }
        }
    }

    fn goes_on(&self) -> bool {
        self.options.watch || self.options.every.is_some()
    }

    /// Whether no name needs work, or may turn out to.
    fn is_idle(&self) -> bool {
        self.surveyor.is_some() && self.due.is_empty() && self.running.is_empty()
    }

    /// The next deadline. Tasks that are running are skipped, because their end wakes the loop.
    fn next_wake(&self) -> Instant {
        let DueTimes { listing, review, upkeep, .. } = self.next;
        let surveys = [listing, review].into_iter().filter(|_| self.surveyor.is_some());
        let upkeep = self.upkeep.is_some().then_some(upkeep);
        surveys.chain(upkeep).min().unwrap_or_else(|| Instant::now() + UPKEEP_PERIOD)
    }

    fn start_tasks(&mut self) {
        let (mirror, now) = (self.mirror.clone(), Instant::now());
        if self.surveyor.is_some() {
            self.want_what_is_due(now);
        }
        if !self.wanted.is_empty()
            && let Some(mut surveyor) = self.surveyor.take()
        {
            let (mirror, wanted) = (mirror.clone(), std::mem::take(&mut self.wanted));
            self.tasks.spawn(async move {
                let survey = surveyor.survey(&mirror, wanted).await;
                Ended::Survey(surveyor, survey)
            });
        }
        if (self.chores.is_some() && self.is_idle() || self.next.upkeep <= now)
            && let Some(mut upkeep) = self.upkeep.take()
        {
            self.next.upkeep = now + UPKEEP_PERIOD;
            let (attestations, is_review) = self.chores.take().unwrap_or_default();
            // A review is repeated once the names are done, since they may bring new keys.
            if !self.is_idle() {
                self.chores = Some((Vec::new(), is_review));
            }
            self.tasks.spawn(async move {
                let outcome = upkeep.run(&mirror, attestations, is_review).await;
                Ended::Upkeep(upkeep, outcome)
            });
        }
    }

    fn want_what_is_due(&mut self, now: Instant) {
        let never = now + 100 * 365 * LISTING_PERIOD;
        let after = |period: Duration| if self.goes_on() { now.checked_add(period) } else { None };
        let listing = after(self.options.every.unwrap_or(LISTING_PERIOD)).unwrap_or(never);
        let review = after(REVIEW_PERIOD).unwrap_or(never);
        if self.next.listing <= now {
            self.wanted.is_listing = true;
            self.next.listing = listing;
            if !std::mem::take(&mut self.has_failed) {
                self.retry_pause = FIRST_RETRY;
            }
        }
        if self.next.review <= now {
            self.wanted.is_review = true;
            self.next.review = review;
        }
    }

    fn next_due(&self) -> Option<&Name> {
        self.due.keys().find(|name| !self.running.contains(*name))
    }

    fn start_name(&mut self, turn: LanePermit) {
        let name = self.next_due().cloned().expect("a turn is taken only for a name that is due");
        let offer = self.due.remove(&name).expect("it was just found");
        self.running.insert(name.clone());
        let task = NameMirror::new(self.mirror.clone(), name.clone(), offer, turn);
        self.tasks.spawn(async move {
            task.run().await;
            Ended::Name(name)
        });
    }

    /// A withdrawal must not wait for a long fetch of its own name.
    fn start_releases(&mut self, name: &Name, offer: &Offer) {
        let statement = Releases::name_for(name);
        if self.running.insert(statement.clone()) {
            let (mirror, name, offer) = (self.mirror.clone(), name.clone(), offer.clone());
            self.tasks.spawn(async move {
                // The name's next task does this again, and reports a failure.
                let _ = mirror.update_releases(&name, &offer).await;
                Ended::Name(statement)
            });
        }
    }

    fn handle(&mut self, ended: Ended) {
        match ended {
            Ended::Survey(surveyor, survey) => {
                self.surveyor = Some(surveyor);
                let survey = survey.map_err(|error| self.stall(error)).unwrap_or_default();
                self.adopt(survey);
            }
            Ended::Name(name) => {
                self.running.remove(&name);
                if self.mirror.is_silent() {
                    self.due.clear();
                    let timeout = self.mirror.client.options().timeout;
                    self.stall(Error::Timeout(self.mirror.prefix.clone(), timeout));
                }
            }
            Ended::Upkeep(upkeep, outcome) => {
                self.upkeep = Some(upkeep);
                outcome.unwrap_or_else(|error| self.stall(error));
                if self.is_idle() && self.goes_on() {
                    self.mirror.tell(Mirrored::Idle);
                }
                self.verify_if_due();
            }
            Ended::Verify(names) => {
                self.is_verifying = false;
                let names = names.map_err(|error| self.stall(error)).unwrap_or_default();
                self.wanted.names.extend(names);
            }
        }
    }

    fn adopt(&mut self, survey: PendingWork) {
        for (name, offer) in survey.offers {
            if self.running.contains(&name) && !offer.releases.is_empty() {
                self.start_releases(&name, &offer);
            }
            self.due.insert(name, offer);
        }
        if self.chores.is_none() {
            self.next.upkeep = Instant::now() + UPKEEP_PERIOD;
        }
        let (attestations, is_review) = self.chores.get_or_insert_default();
        *is_review |= survey.is_review;
        if !survey.attestations.is_empty() {
            *attestations = survey.attestations;
        }
    }

    /// Call this after upkeep, which repairs the lists and statements that verifying needs.
    fn verify_if_due(&mut self) {
        let now = Instant::now();
        if self.next.verify <= now && !self.is_verifying && self.error.is_none() {
            self.next.verify = now + VERIFY_PERIOD;
            self.is_verifying = true;
            let mirror = self.mirror.clone();
            self.tasks.spawn(async move { Ended::Verify(upkeep::verify(mirror).await) });
        }
    }

    fn stall(&mut self, error: Error) {
        self.plan_retry();
        if self.goes_on() {
            self.mirror.tell(Mirrored::Stalled(error));
        } else {
            self.error.get_or_insert(error);
        }
    }

    fn plan_retry(&mut self) {
        if self.options.watch && !std::mem::replace(&mut self.has_failed, true) {
            self.next.listing = self.next.listing.min(Instant::now() + self.retry_pause);
            self.retry_pause = MAX_RETRY.min(2 * self.retry_pause);
        }
    }
}
