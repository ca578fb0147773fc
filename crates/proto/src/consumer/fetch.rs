//! The reader's end of one fetch, and the mailbox that it shares with the driver.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::{fmt, mem};

use ndnseal_security::VerifiedSegment;

use crate::Error;
use crate::fetch::{FetchId, FetchStats, Scheduler, Segments};

/// Says which segments of a publication are wanted and takes them once verified, on any thread.
/// Dropping it cancels the fetch.
pub struct Fetch {
    mailbox: Mailbox,
    /// Keeps the driver running.
    _driver: Arc<dyn Send + Sync>,
}

/// It needs no bound, because unreleased segments count against the window.
#[derive(Clone, Default)]
pub(super) struct Mailbox(Arc<Mutex<MailboxContents>>);

#[derive(Default)]
struct MailboxContents {
    orders: Vec<FetchCommand>,
    released: usize,
    segments: Vec<VerifiedSegment>,
    refused: Vec<u64>,
    stats: FetchStats,
    /// Set once the fetch is over, by either side.
    failure: Option<Error>,
    /// Set while the reader waits for segments.
    reader: Option<Waker>,
    driver: Option<Waker>,
    /// Waking the driver has a cost, so a release does it only if that lets something go.
    is_driver_short_of_memory: bool,
}

enum FetchCommand {
    Want(Segments),
    Cancel,
}

/// What the driver learnt from a [`Mailbox`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exchange {
    NoNews,
    /// There may be more to ask for.
    News,
    Finished,
}

impl Fetch {
    pub(super) fn new(mailbox: Mailbox, driver: Arc<dyn Send + Sync>) -> Self {
        Self { mailbox, _driver: driver }
    }

    /// Adds segments to fetch, in this order. Numbers past the end are skipped, and so are those
    /// that this fetch has asked for and still awaits.
    pub fn want(&self, segments: impl Iterator<Item = u64> + Send + 'static) {
        self.order(FetchCommand::Want(Box::new(segments)));
    }

    /// Says that `count` segments have been dealt with. Until then they count against the window.
    pub fn release(&mut self, count: usize) {
        let mut contents = self.mailbox.lock();
        contents.released += count;
        if count > 0 && mem::take(&mut contents.is_driver_short_of_memory) {
            contents.wake_driver();
        }
    }

    /// Stops fetching all that is wanted. Segments that are verified already still come.
    pub fn cancel(&self) {
        self.order(FetchCommand::Cancel);
    }

    /// At least one segment, in order of arrival. After a failure, its error at every call.
    pub fn poll_batch(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Vec<VerifiedSegment>, Error>> {
        let mut contents = self.mailbox.lock();
        if !contents.segments.is_empty() {
            return Poll::Ready(Ok(mem::take(&mut contents.segments)));
        }
        if let Some(failure) = &contents.failure {
            return Poll::Ready(Err(failure.clone()));
        }
        contents.reader = Some(cx.waker().clone());
        if mem::take(&mut contents.is_driver_short_of_memory) {
            contents.wake_driver();
        }
        Poll::Pending
    }

    /// As [`poll_batch`](Self::poll_batch).
    pub async fn batch(&mut self) -> Result<Vec<VerifiedSegment>, Error> {
        poll_fn(|cx| self.poll_batch(cx)).await
    }

    /// The segments of which a copy has been refused since the last call, up to 1,024. Where NDN is
    /// one source among others, its refusals are only counted in the [`stats`](Self::stats).
    pub fn take_refused(&mut self) -> Vec<u64> {
        mem::take(&mut self.mailbox.lock().refused)
    }

    /// What this fetch has cost.
    pub fn stats(&self) -> FetchStats {
        self.mailbox.lock().stats
    }

    fn order(&self, order: FetchCommand) {
        let mut contents = self.mailbox.lock();
        contents.orders.push(order);
        contents.wake_driver();
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.mailbox.stop();
    }
}

impl Mailbox {
    /// Passes the reader's orders to the scheduler, and the scheduler's segments to the reader.
    pub(super) fn exchange(
        &self,
        cx: &Context<'_>,
        scheduler: &mut impl Scheduler,
        id: FetchId,
    ) -> Exchange {
        let is_short_of_memory = scheduler.is_short_of_memory();
        let stats = scheduler.stats(id);
        let request = scheduler.request_mut(id);
        let mut contents = self.lock();
        if contents.failure.is_some() {
            return Exchange::Finished;
        }
        contents.driver.get_or_insert_with(|| cx.waker().clone());
        contents.is_driver_short_of_memory = is_short_of_memory;
        contents.stats = stats;
        if contents.segments.is_empty() {
            contents.segments = request.take_verified();
        } else {
            contents.segments.append(&mut request.take_verified());
        }
        request.take_refused(&mut contents.refused);
        contents.failure = request.take_failure();
        let has_failed = contents.failure.is_some();
        let has_mail = has_failed || !contents.segments.is_empty();
        let reader = contents.reader.take_if(|_| has_mail);
        let is_reader_waiting = contents.reader.is_some();
        let released = mem::take(&mut contents.released);
        let orders = mem::take(&mut contents.orders);
        drop(contents);

        if let Some(reader) = reader {
            reader.wake();
        }
        request.release(released);
        let began_waiting = is_reader_waiting && !request.is_reader_waiting;
        request.is_reader_waiting = is_reader_waiting;
        let is_news = !orders.is_empty() || is_short_of_memory && (released > 0 || began_waiting);
        for order in orders {
            match order {
                FetchCommand::Want(segments) => scheduler.request_mut(id).want(segments),
                FetchCommand::Cancel => scheduler.cancel(id),
            }
        }
        if has_failed {
            Exchange::Finished
        } else if is_news {
            Exchange::News
        } else {
            Exchange::NoNews
        }
    }

    /// Ends the fetch, and tells both sides.
    pub(super) fn stop(&self) {
        let mut contents = self.lock();
        contents.failure.get_or_insert(Error::Stopped);
        contents.wake_driver();
        if let Some(reader) = contents.reader.take() {
            reader.wake();
        }
    }

    fn lock(&self) -> MutexGuard<'_, MailboxContents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl MailboxContents {
    fn wake_driver(&self) {
        if let Some(driver) = &self.driver {
            driver.wake_by_ref();
        }
    }
}

impl fmt::Debug for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetch").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
