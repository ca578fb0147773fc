//! Requests that must wait for a disk, and the threads that wait for them.
//!
//! A version has one queue and one thread at a time, which keeps its answers in order. A disk has a
//! share of the threads and of the memory, so one that hangs leaves the rest to the others.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use ndnseal_content::reader::Wait;
use ndnseal_content::{BATCH, EncodeBuffers, PublicationId};
use ndnseal_packet::Frame;
use ndnseal_proto::responder::{Response, VersionKey, respond};
use tokio::task::JoinSet;

use super::request::PendingRequest;
use super::runs::RunCache;
use super::stored;
use crate::{ContentError, Error, Publication, Repository};

const MAX_THREADS: usize = 64;
const MAX_THREADS_PER_DISK: usize = 8;
/// The threads that look up names in a repository.
const LOOKUP_QUEUES: u8 = 4;
/// The memory of waiting requests. A disk may take no more than is left free: some 100,000 Interests.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// Interests that a thread answers in one turn. With its buffers, a turn takes about 1 MiB.
const TURN: usize = 2 * BATCH;
/// Buffers kept for the next turns.
const MAX_SPARE: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Workers {
    /// The queues that have a turn, running or to come.
    queues: HashMap<QueueId, Queue>,
    disks: HashMap<DiskId, Disk>,
    /// The disks that could use another thread, in the order in which they will get one.
    line: VecDeque<DiskId>,
    waiting_bytes: usize,
    running: JoinSet<(WorkerOutput, EncodeBuffers)>,
    spare: Vec<EncodeBuffers>,
    pub(super) runs: Arc<RunCache>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum QueueId {
    Version(VersionKey),
    /// The runs of an open version, for which its segments do not wait.
    Runs(VersionKey),
    Lookup(u8),
}

#[derive(Debug)]
struct Queue {
    disk: DiskId,
    requests: VecDeque<PendingRequest>,
}

/// What shares threads and memory. Lookups and opening are apart, so that large seals hold up
/// neither discovery nor the versions that are open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum DiskId {
    Device(u64),
    /// Content that does not say where it is.
    Alone(PublicationId),
    Lookups,
    Opening,
}

#[derive(Debug, Default)]
struct Disk {
    /// The queues that wait for a thread.
    next: VecDeque<QueueId>,
    is_in_line: bool,
    threads: usize,
    waiting_bytes: usize,
}

/// What a thread does with the requests of one turn.
pub(super) enum ReadJob {
    Answer(Publication),
    /// Opens this stored version, and then answers.
    Open(Repository, VersionKey),
    /// Looks names up for the producer of this number.
    LookUp(Repository, u64),
    Refuse,
}

/// What a thread made of some requests.
#[derive(Debug)]
pub(super) struct WorkerOutput {
    pub(super) queue: QueueId,
    /// The version that it read from.
    pub(super) publication: Option<Publication>,
    /// If it opened that version: the Interests that had come for it meanwhile.
    pub(super) opened_for: Option<usize>,
    pub(super) answers: Vec<Frame>,
    /// Lookups that turned out to need a version's content.
    pub(super) follow_ups: Vec<PendingRequest>,
    pub(super) failure: Option<Error>,
}

impl QueueId {
    pub(super) fn any_lookup() -> Self {
        Self::Lookup(fastrand::u8(..LOOKUP_QUEUES))
    }
}

impl Workers {
    pub(super) fn has_queue(&self, id: &QueueId) -> bool {
        self.queues.contains_key(id)
    }

    pub(super) fn has_work_for(&self, key: &VersionKey) -> bool {
        [QueueId::Version, QueueId::Runs].iter().any(|id| self.has_queue(&id(key.clone())))
    }

    /// Queues `request`, or drops it if its disk is too far behind: the consumer will ask again.
    /// `publication` is the version of the queue, if that is open.
    pub(super) fn push(
        &mut self,
        id: QueueId,
        publication: Option<&Publication>,
        mut request: PendingRequest,
    ) {
        let disk_id = match (self.queues.get(&id), publication, &id) {
            (Some(queue), ..) => queue.disk,
            (_, Some(it), _) => it.device().map_or(DiskId::Alone(it.id()), DiskId::Device),
            (.., QueueId::Version(_) | QueueId::Runs(_)) => DiskId::Opening,
            (.., QueueId::Lookup(_)) => DiskId::Lookups,
        };
        let taken = self.disks.get(&disk_id).map_or(0, |disk| disk.waiting_bytes);
        if taken + request.size() > MAX_WAITING_BYTES.saturating_sub(self.waiting_bytes) {
            return;
        }
        let disk = self.disks.entry(disk_id).or_default();
        disk.waiting_bytes += request.size();
        self.waiting_bytes += request.size();
        request.detach();
        let queue = self.queues.entry(id).or_insert_with_key(|id| {
            disk.next.push_back(id.clone());
            Queue { disk: disk_id, requests: VecDeque::with_capacity(1) }
        });
        queue.requests.push_back(request);
        self.review(disk_id);
    }

    /// Drops what waits in a queue.
    pub(super) fn clear(&mut self, id: &QueueId) {
        self.take_requests(id, usize::MAX);
    }

    /// Starts the turns that there are threads for. `job` says what each queue's is.
    pub(super) fn start_turns(&mut self, job: impl Fn(&QueueId) -> ReadJob) {
        while self.running.len() < MAX_THREADS
            && let Some(disk_id) = self.line.pop_front()
        {
            let disk = self.disks.get_mut(&disk_id).expect("a disk in line is kept");
            disk.is_in_line = false;
            let id = disk.next.pop_front().expect("a disk in line has work");
            if self.queues[&id].requests.is_empty() {
                self.queues.remove(&id);
            } else {
                disk.threads += 1;
                // A run takes as long as a whole turn of segments.
                let interests = if matches!(id, QueueId::Runs(_)) { 1 } else { TURN };
                let (job, requests) = (job(&id), self.take_requests(&id, interests));
                let runs = self.runs.clone();
                let mut scratch = self.spare.pop().unwrap_or_default();
                self.running
                    .spawn_blocking(move || (job.run(id, requests, &runs, &mut scratch), scratch));
            }
            self.review(disk_id);
        }
    }

    /// Waits for a turn to end.
    pub(super) fn poll_turn(&mut self, cx: &mut Context) -> Poll<WorkerOutput> {
        let (mut turn, scratch) = ready!(poll_ended(&mut self.running, cx));
        if self.spare.len() < MAX_SPARE {
            self.spare.push(scratch);
        }
        let Queue { disk: disk_id, ref requests } = self.queues[&turn.queue];
        if let Some(count) = &mut turn.opened_for {
            *count += requests.len();
        }
        let disk = self.disks.get_mut(&disk_id).expect("a disk with a thread is kept");
        disk.threads -= 1;
        if requests.is_empty() {
            self.queues.remove(&turn.queue);
        } else {
            disk.next.push_back(turn.queue.clone());
        }
        self.review(disk_id);
        Poll::Ready(turn)
    }

    /// The first requests of a queue, until they hold `interests` Interests.
    fn take_requests(&mut self, id: &QueueId, interests: usize) -> Vec<PendingRequest> {
        let Some(queue) = self.queues.get_mut(id) else { return Vec::new() };
        let disk = self.disks.get_mut(&queue.disk).expect("a disk with a queue is kept");
        let mut requests = Vec::new();
        let mut count = 0;
        while count < interests
            && let Some(request) = queue.requests.pop_front()
        {
            count += request.len();
            disk.waiting_bytes -= request.size();
            self.waiting_bytes -= request.size();
            requests.push(request);
        }
        requests
    }

    /// Puts a disk in line if it can use a thread, and forgets one that has nothing to do.
    fn review(&mut self, id: DiskId) {
        let Some(disk) = self.disks.get_mut(&id) else { return };
        if disk.next.is_empty() {
            if disk.threads == 0 {
                self.disks.remove(&id);
            }
        } else if disk.threads < MAX_THREADS_PER_DISK && !disk.is_in_line {
            disk.is_in_line = true;
            self.line.push_back(id);
        }
    }
}

impl ReadJob {
    fn run(
        self,
        queue: QueueId,
        requests: Vec<PendingRequest>,
        runs: &RunCache,
        scratch: &mut EncodeBuffers,
    ) -> WorkerOutput {
        let (answers, follow_ups) = (Vec::new(), Vec::new());
        let mut turn = WorkerOutput {
            queue,
            publication: None,
            opened_for: None,
            answers,
            follow_ups,
            failure: None,
        };
        match self {
            Self::Answer(publication) => turn.publication = Some(publication),
            Self::Open(repository, key) => match stored::open(&repository, &key) {
                Ok(found) => (turn.publication, turn.opened_for) = (found, Some(requests.len())),
                Err(error) => turn.failure = Some(error),
            },
            Self::LookUp(repository, producer) => {
                requests.into_iter().for_each(|it| turn.look_up(&repository, producer, it));
                return turn;
            }
            Self::Refuse => {}
        }
        let send = &mut |frame| turn.answers.push(frame);
        for request in requests {
            let is_usable =
                |it: &&Publication| turn.failure.iter().all(|error| outlives(it, error));
            let Some(publication) = turn.publication.as_ref().filter(is_usable) else {
                request.refuse(send);
                continue;
            };
            if let Err(error) = request.answer(publication, runs, Wait::Allowed, scratch, send) {
                if outlives(publication, &error) {
                    request.answer_sound(publication, runs, scratch, send);
                }
                turn.failure = Some(error);
            }
        }
        turn
    }
}

impl WorkerOutput {
    fn look_up(&mut self, repository: &Repository, producer: u64, request: PendingRequest) {
        let PendingRequest::Single { interest, path, .. } = request else { return };
        match respond(repository, producer, &interest) {
            Ok(Response::Packet(data)) => self.answers.push(path.reply_or_refuse(&interest, data)),
            Ok(Response::Part(part)) => {
                self.follow_ups.push(PendingRequest::Single { interest, part: Some(part), path });
            }
            Err(error) => {
                self.answers.push(path.reply_or_refuse(&interest, None));
                self.failure = Some(error.into());
            }
        }
    }
}

/// Whether `publication` can still be served after `error`, which is damage to one stored part.
pub(super) fn outlives(publication: &Publication, error: &Error) -> bool {
    publication.is_stored() && matches!(error, Error::Content(ContentError::Changed(_)))
}

/// What one of `threads` has returned. It stays pending if there is none, or if their runtime has
/// shut down.
pub(super) fn poll_ended<T: 'static>(threads: &mut JoinSet<T>, cx: &mut Context) -> Poll<T> {
    match ready!(threads.poll_join_next(cx)) {
        Some(Ok(ended)) => Poll::Ready(ended),
        Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        _ => Poll::Pending,
    }
}
