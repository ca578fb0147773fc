//! Requests that must wait for a disk, and the threads that wait for them.
//!
//! A publication has one thread at a time, which keeps its answers in order. A disk has a share of
//! the threads and of the memory, so one that hangs leaves the rest to the others.

use std::collections::{HashMap, VecDeque};
use std::task::{Context, Poll, ready};

use ndnseal_packet::Frame;
use tokio::task::JoinSet;

use super::request::Request;
use crate::publish::publication::{BATCH, PublicationId, Scratch};
use crate::storage::Wait;
use crate::{Error, Publication};

const MAX_THREADS: usize = 64;
const MAX_THREADS_PER_DISK: usize = 8;
/// The memory of waiting requests. A disk may take no more than is left free: some 100,000 Interests.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// Interests that a thread answers in one turn. With its buffers, a turn takes about 1 MiB.
const TURN: usize = 2 * BATCH;
/// Buffers kept for the next turns.
const MAX_SPARE: usize = 4;

#[derive(Debug, Default)]
pub(super) struct Reads {
    /// The requests of each publication that has a turn, running or to come.
    queues: HashMap<PublicationId, VecDeque<Request>>,
    disks: HashMap<DiskId, Disk>,
    /// The disks that could use another thread, in the order in which they will get one.
    line: VecDeque<DiskId>,
    waiting_bytes: usize,
    running: JoinSet<(Turn, Scratch)>,
    spare: Vec<Scratch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum DiskId {
    Device(u64),
    /// Content that does not say where it is.
    Alone(PublicationId),
}

#[derive(Debug, Default)]
struct Disk {
    /// The publications that wait for a thread.
    next: VecDeque<Publication>,
    is_in_line: bool,
    threads: usize,
    waiting_bytes: usize,
}

/// What a thread made of some requests.
#[derive(Debug)]
pub(super) struct Turn {
    pub(super) publication: Publication,
    pub(super) answers: Vec<Frame>,
    pub(super) outcome: Result<(), Error>,
    disk: DiskId,
}

impl Reads {
    pub(super) fn is_busy_with(&self, publication: &Publication) -> bool {
        self.queues.contains_key(&publication.id())
    }

    /// Queues `request`, or drops it if its disk is too far behind: the consumer will ask again.
    pub(super) fn push(&mut self, publication: &Publication, mut request: Request) {
        let id = publication.device().map_or(DiskId::Alone(publication.id()), DiskId::Device);
        let taken = self.disks.get(&id).map_or(0, |disk| disk.waiting_bytes);
        if taken + request.size() > MAX_WAITING_BYTES.saturating_sub(self.waiting_bytes) {
            return;
        }
        let disk = self.disks.entry(id).or_default();
        disk.waiting_bytes += request.size();
        self.waiting_bytes += request.size();
        request.detach();
        let queue = self.queues.entry(publication.id()).or_insert_with(|| {
            disk.next.push_back(publication.clone());
            VecDeque::new()
        });
        queue.push_back(request);
        self.review(id);
    }

    /// Starts the turns that there are threads for, and waits for one to end.
    ///
    /// Requests for a publication that is no longer `served` are dropped.
    pub(super) fn poll_turn(
        &mut self,
        cx: &mut Context,
        served: impl Fn(&Publication) -> bool,
    ) -> Poll<Turn> {
        self.start_turns(&served);
        let (turn, scratch) = match ready!(self.running.poll_join_next(cx)) {
            None => return Poll::Pending,
            Some(Ok(ended)) => ended,
            Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Some(Err(_)) => {
                // The runtime that had the threads has shut down.
                *self = Self::default();
                return Poll::Pending;
            }
        };
        if self.spare.len() < MAX_SPARE {
            self.spare.push(scratch);
        }
        let disk = self.disks.get_mut(&turn.disk).expect("a disk with a thread is kept");
        disk.threads -= 1;
        let id = turn.publication.id();
        if self.queues[&id].is_empty() {
            self.queues.remove(&id);
        } else {
            disk.next.push_back(turn.publication.clone());
        }
        self.review(turn.disk);
        // The next turn reads while this one's answers are sent.
        self.start_turns(&|next| served(next) && (turn.outcome.is_ok() || next.id() != id));
        Poll::Ready(turn)
    }

    fn start_turns(&mut self, served: &dyn Fn(&Publication) -> bool) {
        while self.running.len() < MAX_THREADS
            && let Some(id) = self.line.pop_front()
        {
            let disk = self.disks.get_mut(&id).expect("a disk in line is kept");
            disk.is_in_line = false;
            let publication = disk.next.pop_front().expect("a disk in line has work");
            let queue = self.queues.get_mut(&publication.id()).expect("it has requests");
            let is_served = served(&publication);
            let requests = take_requests(queue, if is_served { TURN } else { usize::MAX });
            let size: usize = requests.iter().map(Request::size).sum();
            disk.waiting_bytes -= size;
            self.waiting_bytes -= size;
            if is_served {
                disk.threads += 1;
                let scratch = self.spare.pop().unwrap_or_default();
                self.running.spawn_blocking(move || run(publication, id, &requests, scratch));
            } else {
                self.queues.remove(&publication.id());
            }
            self.review(id);
        }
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

/// The first requests of `queue`, until they hold `interests` Interests.
fn take_requests(queue: &mut VecDeque<Request>, interests: usize) -> Vec<Request> {
    let mut requests = Vec::new();
    let mut count = 0;
    while count < interests
        && let Some(request) = queue.pop_front()
    {
        count += request.len();
        requests.push(request);
    }
    requests
}

fn run(
    publication: Publication,
    disk: DiskId,
    requests: &[Request],
    mut scratch: Scratch,
) -> (Turn, Scratch) {
    let mut answers = Vec::new();
    let outcome = requests.iter().try_for_each(|request| {
        request.answer(&publication, Wait::Allowed, &mut scratch, |frame| answers.push(frame))
    });
    (Turn { publication, answers, outcome, disk }, scratch)
}
