//! A library in front of a producer, which then holds only the versions that are being fetched.
//!
//! Interests for segments of open versions go straight to the producer. All others go to a thread,
//! which finds the answer in the library or opens the version.

pub(in crate::publish) mod lookup;
mod survey;
mod usage;
mod waiting;

use std::collections::{BTreeSet, HashMap};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

pub(crate) use lookup::Library;
use ndnseal_net::Face;
use ndnseal_packet::{Frame, Name, Packet};
use ndnseal_security::{Hash, Manifest, PublicationName, Role};
use tokio::task::JoinSet;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval};

use self::lookup::{Outcome, Unanswered};
use self::survey::Survey;
use self::usage::Usage;
use self::waiting::{Question, Waiting};
use super::{Meter, Producer, announce, register, send, withdraw};
use crate::{Error, Publication};

/// The pause between two looks at the library.
const TICK: Duration = Duration::from_millis(250);
/// Threads for lookups, and as many for opening, so that large seals hold up no discovery.
const MAX_THREADS: usize = 4;
/// Interests that a thread looks up in one turn.
const TURN: usize = 16;
/// How long a version that failed is refused before it is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// How long before the same failure is reported again.
const REPEAT_AFTER: Duration = Duration::from_secs(600);
/// The failures that are remembered, of either kind.
const MAX_FAILURES: usize = 1024;

/// What a [`Server`](crate::Server) has done or met.
#[derive(Debug)]
#[non_exhaustive]
pub enum Activity {
    /// The repository has changed.
    Changed {
        /// The names that it holds now.
        names: usize,
        /// The versions of them all.
        versions: usize,
    },
    /// A consumer has begun to fetch this version.
    Opened(Manifest),
    /// A version is no longer being fetched, and has been let go.
    Closed {
        /// The version.
        name: PublicationName,
        /// The Interests for its segments, and for hints about them, since it was opened.
        requests: u64,
    },
    /// Something cannot be served. All else still is.
    Failed(Error),
}

pub(crate) struct Shelf {
    producer: Producer,
    library: Arc<dyn Library>,
    /// That of the library when it was last surveyed.
    state: Hash,
    /// What the last survey calls for.
    routes: BTreeSet<Name>,
    /// Whether those are registered one by one.
    follows_routes: bool,
    usage: Usage,
    waiting: Waiting,
    lookups: JoinSet<Vec<(Question, Outcome)>>,
    openings: JoinSet<(PublicationName, Result<Option<Publication>, Error>)>,
    surveys: JoinSet<Result<Option<Survey>, Error>>,
    ticks: Interval,
    /// Versions that have failed, and when.
    refused: HashMap<PublicationName, Instant>,
    /// The texts of the failures that have been reported, and when.
    reported: HashMap<String, Instant>,
    pub(crate) activities: Vec<Activity>,
}

impl Shelf {
    /// Surveys `library`, and registers on `face`. The first activity says what it holds.
    pub(crate) async fn start(library: Arc<dyn Library>, face: &mut Face) -> Result<Self, Error> {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut shelf = Self {
            producer: Producer::default(),
            library: library.clone(),
            state: Hash::default(),
            routes: BTreeSet::new(),
            follows_routes: !face.is_in_process(),
            usage: Usage::default(),
            waiting: Waiting::default(),
            lookups: JoinSet::new(),
            openings: JoinSet::new(),
            surveys: JoinSet::new(),
            ticks,
            refused: HashMap::new(),
            reported: HashMap::new(),
            activities: Vec::new(),
        };
        let survey = crate::blocking(move || Survey::take(&*library, None, Vec::new())).await?;
        let survey = survey.expect("no state was known");
        if shelf.follows_routes {
            for route in &survey.routes {
                register(face, route).await?;
            }
        } else {
            // Our own forwarder takes a Nack for an answer, so a new name need not wait for a route.
            face.register(&Name::root()).await?;
        }
        shelf.routes = survey.routes.clone();
        shelf.adopt(survey, face);
        Ok(shelf)
    }

    /// Waits until there is something to do, and does it.
    pub(crate) async fn step(&mut self, face: &mut Face, frames: &mut Vec<Frame>) {
        poll_fn(|cx| self.poll_work(cx, face, frames)).await;
        self.producer.respond(face, frames).await;
        for (publication, error) in std::mem::take(&mut self.producer.responder.withdrawn) {
            let manifest = publication.seal().manifest();
            self.close(manifest.name());
            self.refuse(manifest.name(), error);
        }
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.producer.meter
    }

    pub(crate) fn close_all(&mut self) {
        for manifest in self.usage.manifests() {
            self.close(manifest.name());
        }
    }

    /// Leaves in `frames` what the producer is to answer.
    fn poll_work(
        &mut self,
        cx: &mut Context,
        face: &mut Face,
        frames: &mut Vec<Frame>,
    ) -> Poll<()> {
        let mut progress = self.producer.poll_work(cx, face, frames);
        frames.retain(|frame| self.sort_out(frame));
        // What waited for a version came first, and consumers take being overtaken for loss.
        let arrived = frames.len();
        if let Some((name, outcome)) = poll_ended(&mut self.openings, cx) {
            self.finish_opening(name, outcome, frames);
            progress = Poll::Ready(());
        }
        frames.rotate_left(arrived);
        if let Some(answers) = poll_ended(&mut self.lookups, cx) {
            for (question, outcome) in answers {
                self.finish_lookup(question, outcome, face, frames);
            }
            progress = Poll::Ready(());
        }
        if let Some(outcome) = poll_ended(&mut self.surveys, cx) {
            match outcome {
                Ok(Some(survey)) => self.adopt(survey, face),
                Ok(None) => {}
                Err(error) => self.report(error),
            }
            progress = Poll::Ready(());
        }
        if self.ticks.poll_tick(cx).is_ready() {
            self.tick();
            progress = Poll::Ready(());
        }
        // Only progress makes work, so the threads that start here are polled by the next call.
        self.start_threads();
        progress
    }

    /// Returns whether `frame` is for the producer. If not, it waits.
    fn sort_out(&mut self, frame: &Frame) -> bool {
        let Packet::Interest(interest) = &frame.packet else { return false };
        self.meter().count_interest();
        if self.usage.count_if_current(interest.name()) {
            return true;
        }
        match Role::of(interest.name()) {
            Role::Segment(name, _) if self.usage.is_open(&name) => {
                self.usage.count(name);
                return true;
            }
            // The producer, which lacks it, refuses.
            Role::Segment(name, _) if self.refused.contains_key(&name) => return true,
            Role::Segment(name, _) => self.waiting.push_for(name, Question::new(interest, frame)),
            _ => self.waiting.push_lookup(Question::new(interest, frame)),
        }
        false
    }

    fn start_threads(&mut self) {
        while self.lookups.len() < MAX_THREADS {
            let questions = self.waiting.take_lookups(TURN);
            if questions.is_empty() {
                break;
            }
            let library = self.library.clone();
            let producer = self.producer.responder.catalog.id;
            let look_up = move |question: Question| {
                let outcome = lookup::answer(&*library, producer, &question.interest);
                (question, outcome)
            };
            self.lookups.spawn_blocking(|| questions.into_iter().map(look_up).collect());
        }
        while self.openings.len() < MAX_THREADS
            && let Some(name) = self.waiting.next_to_open()
        {
            let library = self.library.clone();
            self.openings.spawn_blocking(move || {
                let outcome = library.open(&name);
                (name, outcome)
            });
        }
    }

    fn finish_lookup(
        &mut self,
        question: Question,
        outcome: Outcome,
        face: &mut Face,
        frames: &mut Vec<Frame>,
    ) {
        let answer = match outcome {
            Ok(answer) => answer,
            Err(Unanswered::NeedsContent(name)) if self.usage.is_open(&name) => {
                self.usage.count(name);
                return frames.push(question.into_frame());
            }
            Err(Unanswered::NeedsContent(name)) if self.refused.contains_key(&name) => None,
            Err(Unanswered::NeedsContent(name)) => return self.waiting.push_for(name, question),
            Err(Unanswered::Failed(error)) => {
                self.report(error);
                None
            }
        };
        let reply = question.sender.reply_or_refuse(&question.interest, answer);
        send(face, self.meter(), reply);
    }

    fn finish_opening(
        &mut self,
        name: PublicationName,
        outcome: Result<Option<Publication>, Error>,
        frames: &mut Vec<Frame>,
    ) {
        match outcome {
            Ok(Some(publication)) => self.open(publication),
            Ok(None) => {}
            Err(error) => self.refuse(&name, error),
        }
        for question in self.waiting.take_for(&name) {
            if self.usage.is_open(&name) {
                self.usage.count(name.clone());
            }
            frames.push(question.into_frame());
        }
    }

    fn open(&mut self, publication: Publication) {
        let manifest = publication.seal().manifest();
        if let Err(error) = self.producer.responder.catalog.insert(publication) {
            return self.report(error.into());
        }
        if let Some(evicted) = self.usage.insert(manifest.clone()) {
            self.close(&evicted);
        }
        self.activities.push(Activity::Opened(manifest));
    }

    fn close(&mut self, name: &PublicationName) {
        self.producer.responder.remove(name);
        if let Some(requests) = self.usage.remove(name) {
            self.activities.push(Activity::Closed { name: name.clone(), requests });
        }
    }

    fn tick(&mut self) {
        for name in self.usage.tick() {
            self.close(&name);
        }
        self.refused.retain(|_, since| since.elapsed() < RETRY_AFTER);
        self.reported.retain(|_, since| since.elapsed() < REPEAT_AFTER);
        if self.surveys.is_empty() {
            let library = self.library.clone();
            let known = Some(self.state);
            let open = self.usage.manifests();
            self.surveys.spawn_blocking(move || Survey::take(&*library, known, open));
        }
    }

    fn adopt(&mut self, survey: Survey, face: &mut Face) {
        for manifest in &survey.gone {
            self.close(manifest.name());
        }
        if self.follows_routes {
            for route in survey.routes.difference(&self.routes) {
                announce(face, route);
            }
            for route in self.routes.difference(&survey.routes) {
                withdraw(face, route);
            }
        }
        self.routes = survey.routes;
        self.state = survey.state;
        self.refused.clear();
        self.activities.push(Activity::Changed { names: survey.names, versions: survey.versions });
    }

    fn refuse(&mut self, name: &PublicationName, error: Error) {
        if self.refused.len() < MAX_FAILURES {
            self.refused.insert(name.clone(), Instant::now());
        }
        self.report(self.library.explain(name, error));
    }

    fn report(&mut self, error: Error) {
        let text = error.to_string();
        if self.reported.len() < MAX_FAILURES && !self.reported.contains_key(&text) {
            self.reported.insert(text, Instant::now());
            self.activities.push(Activity::Failed(error));
        }
    }
}

/// What one of `threads` has returned, if any has ended.
fn poll_ended<T: 'static>(threads: &mut JoinSet<T>, cx: &mut Context) -> Option<T> {
    match threads.poll_join_next(cx) {
        Poll::Ready(Some(Ok(ended))) => Some(ended),
        Poll::Ready(Some(Err(error))) if error.is_panic() => {
            std::panic::resume_unwind(error.into_panic())
        }
        _ => None,
    }
}
