//! The link of an in-process face.

use std::io::{self, ErrorKind};
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use ndnseal_packet::Frame;

/// A batch waits while the other end has this much unread, as with a socket buffer.
const CAPACITY: usize = 256 << 10;

/// One end of an in-process link. Frames cross it decoded, a batch at a time.
#[derive(Debug)]
pub(crate) struct Pipe {
    batch: FrameBatch,
    outgoing: Arc<Mutex<Lane>>,
    incoming: Arc<Mutex<Lane>>,
}

#[derive(Debug, Default)]
struct FrameBatch {
    frames: Vec<Frame>,
    len: usize,
}

/// One direction.
#[derive(Debug, Default)]
struct Lane {
    unread: FrameBatch,
    reader: Option<Waker>,
    writer: Option<Waker>,
    is_closed: bool,
}

impl Pipe {
    pub(crate) fn pair() -> (Self, Self) {
        let there = Arc::default();
        let back = Arc::default();
        let end = |outgoing, incoming| Self { batch: FrameBatch::default(), outgoing, incoming };
        (end(Arc::clone(&there), Arc::clone(&back)), end(back, there))
    }

    #[inline]
    pub(super) fn push(&mut self, frame: Frame) {
        self.batch.len += frame.payload().len();
        self.batch.frames.push(frame);
    }

    #[inline]
    pub(super) fn backlog(&self) -> usize {
        self.batch.len
    }

    pub(super) fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.batch.frames.is_empty() {
            return Poll::Ready(Ok(()));
        }
        let mut lane = lock(&self.outgoing);
        if lane.is_closed {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        if lane.unread.len >= CAPACITY {
            lane.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        lane.unread.len += self.batch.move_to(&mut lane.unread.frames);
        wake(lane.reader.take(), lane);
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context,
        frames: &mut Vec<Frame>,
    ) -> Poll<io::Result<()>> {
        let mut lane = lock(&self.incoming);
        if lane.unread.move_to(frames) > 0 {
            wake(lane.writer.take(), lane);
            Poll::Ready(Ok(()))
        } else if lane.is_closed {
            Poll::Ready(Err(ErrorKind::UnexpectedEof.into()))
        } else {
            lane.reader = Some(cx.waker().clone());
            Poll::Pending
        }
    }

    pub(super) fn sweep(&mut self) {
        self.batch.frames.shrink_to(2 * self.batch.frames.len());
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        for lane in [&self.outgoing, &self.incoming] {
            let mut lane = lock(lane);
            lane.is_closed = true;
            wake([lane.reader.take(), lane.writer.take()].into_iter().flatten(), lane);
        }
    }
}

impl FrameBatch {
    /// Gives the number of bytes moved.
    fn move_to(&mut self, frames: &mut Vec<Frame>) -> usize {
        if frames.is_empty() && !self.frames.is_empty() {
            mem::swap(frames, &mut self.frames);
        } else {
            frames.append(&mut self.frames);
        }
        mem::take(&mut self.len)
    }
}

fn lock(lane: &Mutex<Lane>) -> MutexGuard<'_, Lane> {
    lane.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Unlocks first, or the task that wakes on another thread would block at once.
fn wake(wakers: impl IntoIterator<Item = Waker>, lane: MutexGuard<Lane>) {
    drop(lane);
    for waker in wakers {
        waker.wake();
    }
}
