//! From Interests to answers, for the versions that are open and for those that can be opened.

use std::task::{Context, Poll, ready};

use ndnseal_content::reader::Wait;
use ndnseal_content::{BATCH, EncodeBuffers};
use ndnseal_format::notice;
use ndnseal_packet::{Frame, Interest, Name, Packet};
use ndnseal_proto::responder::{
    Held, Part, PartKind, ReplyPath, Response, Routes, VersionKey, Watchers, catalog_routes,
    key_of, respond,
};
use ndnseal_security::{Manifest, PublicationName, Role};
use tokio::sync::mpsc;
use tokio::time::Interval;

use super::Activity;
use super::handle::{ProducerCommand, ProducerHandle};
use super::open_versions::OpenVersions;
use super::request::PendingRequest;
use super::stored::{StoredVersions, ticks};
use super::survey::{RepositorySummary, Survey};
use super::watch::FileWatcher;
use super::workers::{QueueId, ReadJob, WorkerOutput, Workers, outlives};
use crate::{Error, Publication, Repository};

/// Takes each answer.
type AnswerSink<'a> = &'a mut dyn FnMut(Frame);

/// Answers Interests for any number of publications, from their content and seals.
///
/// What is in memory, the kernel's cache included, is served on the caller's task. Other reads go to
/// at most 64 of the runtime's blocking threads, 8 for one disk, so a slow disk stalls only what is
/// on it.
#[derive(Debug)]
pub struct Producer {
    /// Tells its catalogue pages from those of other producers behind the same forwarder.
    id: u64,
    open: OpenVersions,
    /// If this is set, it is what the producer offers, and all open versions come from it.
    stored: Option<StoredVersions>,
    /// The manifest of the segment served last, which is nearly always that of the next.
    current: Option<Manifest>,
    scratch: EncodeBuffers,
    workers: Workers,
    watcher: FileWatcher,
    held: Held,
    watchers: Watchers,
    /// Made when a watcher first waits, since it needs a runtime.
    sweeps: Option<Interval>,
    routes: Routes,
    commands: Channel<ProducerCommand>,
    /// The names of new checkpoints, from streams that Interests are held for.
    checkpoints: Channel<PublicationName>,
    pub(super) route_changes: Vec<RouteChange>,
    pub(super) activities: Vec<Activity>,
}

type Channel<T> = (mpsc::UnboundedSender<T>, mpsc::UnboundedReceiver<T>);

/// What the forwarder is yet to be told.
#[derive(Debug)]
pub(super) enum RouteChange {
    Add(Name),
    Remove(Name),
}

impl Default for Producer {
    fn default() -> Self {
        let id = fastrand::u64(..);
        Self {
            id,
            open: OpenVersions::default(),
            stored: None,
            current: None,
            scratch: EncodeBuffers::default(),
            workers: Workers::default(),
            watcher: FileWatcher::default(),
            held: Held::default(),
            watchers: Watchers::new(id),
            sweeps: None,
            routes: Routes::default(),
            commands: mpsc::unbounded_channel(),
            checkpoints: mpsc::unbounded_channel(),
            route_changes: Vec::new(),
            activities: Vec::new(),
        }
    }
}

impl Producer {
    /// Serves `publications`, of which no two may have one name and version.
    pub fn new(publications: impl IntoIterator<Item = Publication>) -> Result<Self, Error> {
        let mut producer = Self::default();
        for publication in publications {
            producer.add(publication)?;
        }
        Ok(producer)
    }

    /// A handle that adds and removes publications while this producer serves.
    pub fn handle(&self) -> ProducerHandle {
        ProducerHandle(self.commands.0.clone())
    }

    /// Hands `send` the Data, or else a Nack, for each Interest in `frames`. This is
    /// [`run`](Self::run) without a face, a runtime or other threads, so its reads block.
    ///
    /// An Interest for a stream's future checkpoint is answered by the first call after it is signed.
    ///
    /// ```
    /// # use ndnseal_packet::{Interest, Packet};
    /// # use ndnseal_security::{Algorithm, PrivateKey, Signer};
    /// # use ndnseal_transfer::{Producer, Publication};
    /// # let now = std::time::SystemTime::now().into();
    /// # let key = PrivateKey::generate(Algorithm::Ed25519)?;
    /// # let signer = Signer::self_signed(key, &"/lab".parse()?, now, std::time::Duration::from_secs(600))?;
    /// let name = "/lab/news/v=1".parse()?;
    /// let news = Publication::sign_bytes("rain".into(), &name, &signer, &Default::default())?;
    /// let interest = Interest::builder(name.with_segment(0)).build();
    ///
    /// let mut answers = Vec::new();
    /// Producer::new([news])?.answer(&[interest.into()], |frame| answers.push(frame.packet));
    /// assert!(matches!(&answers[..], [Packet::Data(data)] if data.content() == &b"rain"[..]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn answer(&mut self, frames: &[Frame], mut send: impl FnMut(Frame)) {
        while let Ok(stream) = self.checkpoints.1.try_recv() {
            self.release(&stream, Wait::Allowed, &mut send);
        }
        self.answer_frames(frames, Wait::Allowed, &mut send);
    }

    /// Serves what `repository` holds. If it `takes_all_names`, its one route is `/`.
    pub(super) async fn of_repository(
        repository: Repository,
        takes_all_names: bool,
    ) -> Result<Self, Error> {
        let (stored, survey) = StoredVersions::new(repository, takes_all_names).await?;
        let mut producer = Self { stored: Some(stored), ..Self::default() };
        producer.adopt(survey);
        Ok(producer)
    }

    /// Whether it has no publication, and no repository to open one from.
    pub(super) fn is_empty(&self) -> bool {
        self.stored.is_none() && self.open.is_empty()
    }

    pub(super) fn close_all(&mut self) {
        for manifest in self.open.manifests() {
            self.remove(&key_of(manifest.name()));
        }
    }

    /// Hands `send` the answers to `frames`. What would take more than `wait` goes to the workers.
    pub(super) fn answer_frames(&mut self, mut frames: &[Frame], wait: Wait, send: AnswerSink) {
        while let Some(frame) = frames.first() {
            let mut count = 1;
            if let Packet::Interest(interest) = &frame.packet
                && let Some(request) = (self.segments_at(frames, interest.name()))
                    .or_else(|| self.dispatch(interest, ReplyPath::of(frame), send))
            {
                count = request.len();
                self.perform(request, wait, send);
            }
            frames = &frames[count..];
        }
    }

    /// Does what each source of work but the face has ready, so that none can starve another.
    pub(super) fn poll_work(&mut self, cx: &mut Context, send: AnswerSink) -> Poll<()> {
        let mut progress = Poll::Pending;
        if let Poll::Ready(Some(command)) = self.commands.1.poll_recv(cx) {
            // A caller that has stopped waiting needs no reply.
            match command {
                ProducerCommand::Add(publication, reply) => {
                    let added = [key_of(publication.seal().manifest().name())];
                    let outcome = self.add(publication);
                    if outcome.is_ok() {
                        self.watchers.record(Some(&added)).into_iter().for_each(&mut *send);
                    }
                    drop(reply.send(outcome));
                }
                ProducerCommand::Remove(name, reply) => {
                    drop(reply.send(self.remove(&key_of(&name))))
                }
            }
            progress = Poll::Ready(());
        }
        if let Poll::Ready(Some(stream)) = self.checkpoints.1.poll_recv(cx) {
            self.release(&stream, Wait::Never, send);
            progress = Poll::Ready(());
        }
        if let Poll::Ready(changed) = self.watcher.poll_round(cx, &self.open) {
            for (publication, error) in changed {
                self.withdraw(&publication, error);
            }
            progress = Poll::Ready(());
        }
        if self.poll_repository(cx, send).is_ready() {
            progress = Poll::Ready(());
        }
        if self.poll_watchers(cx, send).is_ready() {
            progress = Poll::Ready(());
        }
        self.start_turns();
        if let Poll::Ready(turn) = self.workers.poll_turn(cx) {
            self.finish_turn(turn, send);
            progress = Poll::Ready(());
        }
        progress
    }

    /// The Interests for segments of one manifest that `frames` starts with, the first for `name`.
    fn segments_at(&mut self, frames: &[Frame], name: &Name) -> Option<PendingRequest> {
        if self.current.as_ref().is_none_or(|it| it.name().segment_index(name).is_none()) {
            let Role::Segment(name, _) = Role::of(name) else { return None };
            let publication = self.open.get(&key_of(&name))?;
            self.current = Some(publication.seal().find(&name, Wait::Never).ok()??);
        }
        let manifest = self.current.as_ref()?;
        let index = |frame: &Frame| {
            let Packet::Interest(interest) = &frame.packet else { return None };
            let index = manifest.name().segment_index(interest.name())?;
            (index < manifest.segmentation().segments()).then_some(index)
        };
        let indices: Vec<u64> = frames.iter().take(BATCH).map_while(index).collect();
        let paths = frames[..indices.len()].iter().map(ReplyPath::of).collect();
        (!indices.is_empty()).then(|| PendingRequest::Segments {
            manifest: manifest.clone(),
            indices,
            paths,
        })
    }

    /// Answers `interest` or holds it, or else returns the request that it makes.
    fn dispatch(
        &mut self,
        interest: &Interest,
        path: ReplyPath,
        send: AnswerSink,
    ) -> Option<PendingRequest> {
        if let Some(request) = notice::Request::parse(interest.name()) {
            self.watchers.handle(interest, request, path).into_iter().for_each(send);
            return None;
        }
        let part = if self.stored.is_some() {
            Part::asked_by(interest)
        } else {
            let Ok(response) = respond(&self.open, self.id, interest);
            match response {
                Response::Part(part) => Some(part),
                Response::Packet(data) => {
                    send(path.reply_or_refuse(interest, data));
                    return None;
                }
            }
        };
        if let Some(Part { name, kind: PartKind::Checkpoint }) = &part
            && let Some(latest) = self.unfinished_stream(name)
            && name.checkpoint() > latest.checkpoint()
            && *interest.name() == name.manifest()
        {
            self.held.hold(&latest, name.checkpoint()?, path);
            self.await_checkpoint_after(&latest);
            return None;
        }
        Some(PendingRequest::Single { interest: interest.clone(), part, path })
    }

    /// Answers `request` if that takes no more than `wait`, and else queues it for a worker.
    fn perform(&mut self, request: PendingRequest, wait: Wait, send: AnswerSink) {
        let Some(key) = request.version() else {
            return self.workers.push(QueueId::any_lookup(), None, request);
        };
        let Some(publication) = self.open.count_requests(&key, request.len()) else {
            if self.stored.as_ref().is_some_and(|stored| stored.may_open(&key)) {
                return self.workers.push(QueueId::Version(key), None, request);
            }
            return request.refuse(send);
        };
        let is_plain = request.piece().map(|id| id.is_plain());
        let queue =
            if is_plain == Some(false) { QueueId::Runs(key) } else { QueueId::Version(key) };
        // Consumers take content that is overtaken for content that is lost.
        let is_content =
            is_plain == Some(true) || matches!(request, PendingRequest::Segments { .. });
        if is_content && self.workers.has_queue(&queue) {
            return self.workers.push(queue, Some(&publication), request);
        }
        match request.answer(&publication, &self.workers.runs, wait, &mut self.scratch, send) {
            Ok(()) => {}
            Err(_) if wait == Wait::Never => self.workers.push(queue, Some(&publication), request),
            Err(error) => self.withdraw(&publication, error),
        }
    }

    fn start_turns(&mut self) {
        let stored = self.stored.as_ref();
        self.workers.start_turns(|queue| match queue {
            QueueId::Version(key) | QueueId::Runs(key) => match (self.open.get(key), stored) {
                (Some(publication), _) => ReadJob::Answer(publication.clone()),
                (_, Some(it)) if it.may_open(key) => {
                    ReadJob::Open(it.repository.clone(), key.clone())
                }
                _ => ReadJob::Refuse,
            },
            QueueId::Lookup(_) => {
                stored.map_or(ReadJob::Refuse, |it| ReadJob::LookUp(it.repository.clone(), self.id))
            }
        });
    }

    fn finish_turn(&mut self, turn: WorkerOutput, send: AnswerSink) {
        if let Some((publication, requests)) = turn.publication.clone().zip(turn.opened_for) {
            self.insert_stored(publication, requests);
        }
        match (turn.failure, turn.publication, turn.queue) {
            (None, ..) => {}
            (Some(error), Some(publication), _) => self.withdraw(&publication, error),
            (Some(error), None, QueueId::Version(key) | QueueId::Runs(key)) => {
                self.report(Some(key), error)
            }
            (Some(error), None, QueueId::Lookup(_)) => self.report(None, error),
        }
        for request in turn.follow_ups {
            self.perform(request, Wait::Never, send);
        }
        // The next turn reads while this one's answers are sent.
        self.start_turns();
        turn.answers.into_iter().for_each(send);
    }

    /// Answers the held Interests that `stream` now has checkpoints for.
    fn release(&mut self, stream: &PublicationName, wait: Wait, send: AnswerSink) {
        let Some(publication) = self.open.get(&key_of(stream)) else { return };
        let latest = publication.seal().manifest();
        let frames = self.held.release(latest.name());
        if latest.checkpoint().is_none_or(|checkpoint| checkpoint.end) {
            // The signed end tells followers that no more will come.
            self.held.forget(&key_of(stream));
        } else if self.held.has_any(&key_of(stream)) {
            self.await_checkpoint_after(latest.name());
        }
        self.answer_frames(&frames, wait, send);
    }

    /// The latest checkpoint of the stream of `name`, unless that has ended.
    fn unfinished_stream(&self, name: &PublicationName) -> Option<PublicationName> {
        let latest = self.open.get(&key_of(name))?.seal().manifest();
        (!latest.checkpoint()?.end).then(|| latest.name().clone())
    }

    fn await_checkpoint_after(&self, latest: &PublicationName) {
        if let Some(stream) = self.open.get(&key_of(latest)).and_then(|it| it.seal().as_stream()) {
            stream.notify(latest.checkpoint().unwrap_or(0), &self.checkpoints.0);
        }
    }

    fn add(&mut self, publication: Publication) -> Result<(), Error> {
        let names = routed_names(&publication);
        self.open.insert(publication)?;
        let new_routes = names.iter().filter_map(|name| self.routes.add(name));
        self.route_changes.extend(new_routes.map(RouteChange::Add));
        Ok(())
    }

    fn remove(&mut self, key: &VersionKey) -> Option<Publication> {
        let (publication, requests) = self.open.remove(key)?;
        self.current = None;
        self.held.forget(key);
        self.workers.clear(&QueueId::Version(key.clone()));
        self.workers.clear(&QueueId::Runs(key.clone()));
        if self.stored.is_some() {
            let name = publication.seal().manifest().name().clone();
            self.activities.push(Activity::Closed { name, requests });
        } else {
            let names = routed_names(&publication);
            let unused = names.iter().filter_map(|name| self.routes.remove(name));
            self.route_changes.extend(unused.map(RouteChange::Remove));
        }
        Some(publication)
    }

    /// Stops serving `publication` because of `error`, unless it is gone already or only a stored
    /// part of it is damaged.
    fn withdraw(&mut self, publication: &Publication, error: Error) {
        let key = key_of(publication.seal().manifest().name());
        if self.open.get(&key).is_some_and(|it| it.id() == publication.id()) {
            if !outlives(publication, &error) {
                self.remove(&key);
            }
            self.report(Some(key), error);
        }
    }

    /// Tells of `error`, which may be the failure of one `version`.
    fn report(&mut self, version: Option<VersionKey>, error: Error) {
        let error = match &mut self.stored {
            Some(stored) => stored.note_failure(version, error),
            None => Some(error),
        };
        self.activities.extend(error.map(Activity::Failed));
    }

    /// Keeps a stored version that a worker has opened for so many `requests`.
    fn insert_stored(&mut self, publication: Publication, requests: usize) {
        if let Some(evicted) = self.open.to_evict() {
            self.remove(&evicted);
        }
        let manifest = publication.seal().manifest();
        if self.open.insert(publication).is_ok() {
            self.open.count_requests(&key_of(manifest.name()), requests);
            if let Some(stored) = &mut self.stored {
                stored.newly_opened.push(manifest.clone());
            }
            self.activities.push(Activity::Opened(manifest));
        }
    }

    /// Closes the stored versions that are idle, and follows the repository's changes.
    fn poll_repository(&mut self, cx: &mut Context, send: AnswerSink) -> Poll<()> {
        let Some(stored) = &mut self.stored else { return Poll::Pending };
        if let Poll::Ready(Survey { summary, gone }) = stored.poll_survey(cx) {
            for manifest in gone {
                self.remove(&key_of(manifest.name()));
            }
            match summary {
                Ok(Some(summary)) => {
                    self.watchers.record(summary.added.as_deref()).into_iter().for_each(send);
                    self.adopt(summary);
                }
                Ok(None) => {}
                Err(error) => self.report(None, error),
            }
            return Poll::Ready(());
        }
        ready!(stored.poll_tick(cx, &self.open));
        for idle in self.open.tick(|key| self.workers.has_work_for(key)) {
            self.remove(&idle);
        }
        Poll::Ready(())
    }

    /// While watchers wait, looks at the repository more often, and sends them signs of life.
    fn poll_watchers(&mut self, cx: &mut Context, send: AnswerSink) -> Poll<()> {
        if !self.watchers.is_watched() {
            return Poll::Pending;
        }
        let sweeps = self.sweeps.get_or_insert_with(|| ticks(Watchers::SWEEP_INTERVAL));
        if sweeps.poll_tick(cx).is_ready() {
            self.watchers.sweep().into_iter().for_each(send);
            return Poll::Ready(());
        }
        self.stored.as_mut().map_or(Poll::Pending, |it| it.poll_watched_tick(cx, &self.open))
    }

    fn adopt(&mut self, summary: RepositorySummary) {
        self.activities
            .push(Activity::Changed { names: summary.names, versions: summary.versions });
        if let Some(stored) = &mut self.stored {
            let old = stored.adopt(&summary);
            let added = summary.routes.difference(&old).cloned().map(RouteChange::Add);
            let removed = old.difference(&summary.routes).cloned().map(RouteChange::Remove);
            self.route_changes.extend(added.chain(removed));
        }
    }
}

/// The prefix of `publication`, the catalogues above it, and the keys of the certificates that a consumer may lack.
fn routed_names(publication: &Publication) -> Vec<Name> {
    let certificates = publication.seal().certificates();
    let issued = certificates.iter().filter(|certificate| !certificate.is_self_signed());
    let prefix = publication.seal().manifest().name().prefix().clone();
    let keys = issued.map(|certificate| certificate.key_name().clone());
    keys.chain(catalog_routes(&prefix)).chain([prefix.clone()]).collect()
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::time::Duration;

    use ndnseal_security::{Algorithm, PrivateKey, Signer};

    use super::*;
    use crate::server::stored;

    #[tokio::test]
    async fn a_version_that_is_withdrawn_while_it_is_opened_is_closed_again() {
        let key = PrivateKey::from_seed(Algorithm::Ed25519, &[1; 32]).unwrap();
        let (prefix, day) = ("/a".parse::<Name>().unwrap(), Duration::from_secs(86_400));
        let signer = Signer::self_signed(key, &prefix, crate::now(), day).unwrap();
        let name = PublicationName::new(prefix, 1).unwrap();
        let signed =
            Publication::sign_bytes("x".into(), name.as_name(), &signer, &Default::default());
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository::create(folder.path()).unwrap();
        repository.add(&[signed.unwrap()], &Default::default()).unwrap();

        let opened = stored::open(&repository, &key_of(&name)).unwrap().unwrap();
        repository.withdraw(&name, &signer).unwrap();
        let mut producer = Producer::of_repository(repository, true).await.unwrap();
        producer.insert_stored(opened, 1);
        // It is in use throughout, so it is never closed for being idle.
        for _ in 0..200 {
            if producer.open.count_requests(&key_of(&name), 1).is_none() {
                return;
            }
            poll_fn(|cx| producer.poll_work(cx, &mut drop)).await;
        }
        panic!("the withdrawn version is still served");
    }
}
