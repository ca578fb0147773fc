//! The client's end of a web source. It gives Interests to threads, and their answers to the driver.
//!
//! It repeats nothing itself. What fails is refused or left unanswered, and the client asks again.

use std::collections::VecDeque;
use std::mem::{Discriminant, discriminant};
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;
use std::time::{Duration, Instant};

use ndnseal_net::Event;
use ndnseal_packet::{Data, Frame, Interest, NackReason, Name, Packet};
use ndnseal_security::{PublicationName, RevocationList, Role};
use tokio::sync::mpsc;

use super::runs::{Run, Runs};
use super::{Remote, role_of};
use crate::WebError;
use crate::client::{Channel, Troubles};
use crate::web::Site;

/// Interests other than for segments that are answered at once, and that may wait.
const MAX_LOOKUPS: usize = 8;
const MAX_QUESTIONS: usize = 1024;
/// Batches on their way to the driver. Beyond them it is TCP that holds the server back.
const MAX_NEWS: usize = 8;
/// How long a version that has failed is refused without a request.
const RETRY_AFTER: Duration = Duration::from_millis(500);

pub(crate) struct WebChannel {
    remote: Arc<Remote>,
    sender: mpsc::Sender<News>,
    news: mpsc::Receiver<News>,
    runs: Runs,
    questions: VecDeque<Interest>,
    /// The names that threads are looking up.
    lookups: Vec<Name>,
    failed: Vec<(PublicationName, Instant)>,
    replies: Vec<Frame>,
    troubles: Troubles,
    /// The kinds of failure that have been warned of. `None` if they end in an error anyway.
    warned: Option<Vec<Discriminant<WebError>>>,
}

/// What a thread has to tell.
enum News {
    Answer(Interest, Result<Option<Data>, WebError>),
    Segments(PublicationName, Range<u64>, Vec<Data>),
    /// With the first segment that was not delivered.
    Ended(Run, u64, Result<(), WebError>),
}

impl WebChannel {
    /// If it is not the client's only source, its failures are also warnings.
    pub(crate) fn new(site: Site, troubles: Troubles, is_alone: bool) -> Self {
        let (sender, news) = mpsc::channel(MAX_NEWS);
        Self {
            remote: Arc::new(Remote::new(site)),
            sender,
            news,
            runs: Runs::default(),
            questions: VecDeque::new(),
            lookups: Vec::new(),
            failed: Vec::new(),
            replies: Vec::new(),
            troubles,
            warned: (!is_alone).then(Vec::new),
        }
    }

    fn start_lookups(&mut self) {
        // The client waits for no list that is undeclared, but heeds one that is offered first.
        while self.lookups.len() < MAX_LOOKUPS
            && !self.lookups.iter().any(asks_for_list)
            && let Some(interest) = self.questions.pop_front()
        {
            self.lookups.push(interest.name().clone());
            let asked = interest.clone();
            let outcome = self.spawn(move |remote, sender| {
                let answer = remote.answer(&asked);
                let _ = sender.blocking_send(News::Answer(asked, answer));
            });
            if let Err(error) = outcome {
                self.handle(News::Answer(interest, Err(error)));
            }
        }
    }

    fn start_runs(&mut self, will_grow: bool) {
        let now = Instant::now();
        self.failed.retain(|(_, at)| now < *at + RETRY_AFTER);
        while let Some(run) =
            self.runs.start(now, will_grow, self.remote.files.site.ignores_range())
        {
            let first = run.segments.start;
            if self.failed.iter().any(|(version, _)| *version == run.version) {
                self.refuse_rest(&run, first);
                continue;
            }
            let started = run.clone();
            if let Err(error) = self.spawn(move |remote, sender| fetch(remote, started, sender)) {
                self.handle(News::Ended(run, first, Err(error)));
            }
        }
    }

    /// The thread is not one of the runtime's, which could not shut down while a server is silent.
    fn spawn(
        &self,
        work: impl FnOnce(&Remote, &mpsc::Sender<News>) + Send + 'static,
    ) -> Result<(), WebError> {
        let remote = self.remote.clone();
        let sender = self.sender.clone();
        match thread::Builder::new().name("web".into()).spawn(move || work(&remote, &sender)) {
            Ok(_) => Ok(()),
            Err(_) => Err(WebError::NoThread { url: self.remote.files.site.url().to_string() }),
        }
    }

    fn handle(&mut self, news: News) {
        match news {
            News::Answer(interest, outcome) => {
                self.lookups.retain(|name| name != interest.name());
                if let Err(error) = &outcome {
                    self.report(interest.name(), error);
                }
                match outcome {
                    Ok(Some(data)) => self.replies.push(data.into()),
                    Err(error) if error.may_pass() => {}
                    Ok(None) | Err(_) => self.refuse(interest),
                }
            }
            News::Segments(version, segments, packets) => {
                self.runs.settle(&version, segments);
                self.replies.extend(packets.into_iter().map(Frame::from));
            }
            News::Ended(run, next, outcome) => {
                if let Err(error) = outcome {
                    self.report(run.version.as_name(), &error);
                    if !error.may_pass() {
                        self.failed.push((run.version.clone(), Instant::now()));
                    }
                }
                self.refuse_rest(&run, next);
            }
        }
    }

    /// Ends `run`. The client asks another source for what is left, and only probes this one.
    fn refuse_rest(&mut self, run: &Run, next: u64) {
        self.runs.end(run);
        for interest in self.runs.settle(&run.version, next..run.segments.end) {
            self.refuse(interest);
        }
    }

    fn refuse(&mut self, interest: Interest) {
        self.replies.push(Packet::Nack(interest, NackReason::NO_ROUTE).into());
    }

    fn report(&mut self, name: &Name, error: &WebError) {
        if let Some(warned) = &mut self.warned
            && !warned.contains(&discriminant(error))
        {
            warned.push(discriminant(error));
            tracing::warn!("{error}");
        }
        self.troubles.note(name, error.clone());
    }
}

impl Channel for WebChannel {
    fn send(&mut self, interest: Interest) {
        let Some(question) = self.runs.push(Instant::now(), interest) else { return };
        let mut known = self.lookups.iter().chain(self.questions.iter().map(Interest::name));
        if self.questions.len() < MAX_QUESTIONS && !known.any(|name| name == question.name()) {
            self.questions.push_back(question);
        }
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, frames: &mut Vec<Frame>) -> Poll<Event> {
        if self.replies.is_empty() {
            let Poll::Ready(Some(news)) = self.news.poll_recv(cx) else { return Poll::Pending };
            self.handle(news);
        }
        // Even with no frames, so that the driver comes round to start what was waiting.
        frames.append(&mut self.replies);
        Poll::Ready(Event::Received)
    }

    fn is_connected(&self) -> bool {
        true
    }

    fn connect_error(&self) -> Option<ndnseal_net::Error> {
        None
    }

    fn is_bulk(&self) -> bool {
        true
    }

    fn end_burst(&mut self, will_continue: bool) {
        self.start_lookups();
        self.start_runs(will_continue);
    }
}

impl Drop for WebChannel {
    fn drop(&mut self) {
        self.remote.files.site.close();
    }
}

fn fetch(remote: &Remote, run: Run, sender: &mpsc::Sender<News>) {
    let mut next = run.segments.start;
    let deliver = |packets: Vec<Data>| {
        let segments = next..next + packets.len() as u64;
        next = segments.end;
        sender.blocking_send(News::Segments(run.version.clone(), segments, packets)).is_ok()
    };
    let outcome = remote.read(&run.version, run.segments.clone(), run.caches, deliver);
    let _ = sender.blocking_send(News::Ended(run, next, outcome));
}

fn asks_for_list(name: &Name) -> bool {
    matches!(role_of(name), Role::Discovery(prefix) if RevocationList::is_name(&prefix))
}
