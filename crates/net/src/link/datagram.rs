//! Runs a link service over a datagram transport, on tokio's clock.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use ndnseal_packet::{Bytes, Frame};

use super::service::{LinkService, LinkStatus, Received, goodbye};
use super::{Input, now};
use crate::DatagramTransport;
use crate::timer::Timer;

/// Datagrams are made ahead until there are this many bytes: about one system call's worth.
const BATCH_LEN: usize = 53_000;

/// The link to one peer that is reached by datagrams.
pub(crate) struct Datagram {
    transport: Box<dyn DatagramTransport>,
    service: LinkService,
    batch: DatagramBatch,
    timer: Timer,
}

/// Datagrams that the transport has yet to take, end to end.
#[derive(Default)]
struct DatagramBatch {
    bytes: Vec<u8>,
    taken: usize,
    trains: VecDeque<Train>,
}

/// Datagrams of `stride` bytes, of which the last may be shorter.
struct Train {
    len: usize,
    stride: usize,
}

impl Datagram {
    pub(super) fn new(transport: Box<dyn DatagramTransport>, service: LinkService) -> Self {
        Self { transport, service, batch: DatagramBatch::default(), timer: Timer::default() }
    }

    pub(super) fn status(&self) -> LinkStatus {
        self.service.status()
    }

    pub(super) fn dead_at(&self) -> Option<Instant> {
        self.service.dead_at()
    }

    pub(super) fn backlog(&self) -> usize {
        self.service.backlog() + self.batch.bytes.len() - self.batch.taken
    }

    pub(super) fn push(&mut self, frame: &Frame) {
        self.service.push(now(), frame);
    }

    /// Also sends Acks and repairs, and has `cx` woken when more of those are due.
    pub(super) fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        if self.service.backlog() > 0 {
            self.service.set_limit(self.transport.max_len());
        }
        loop {
            ready!(self.batch.poll_send(cx, &mut *self.transport))?;
            let now = now();
            self.service.handle_time(now);
            self.batch.fill(now, &mut self.service);
            if !self.batch.trains.is_empty() {
                continue;
            }
            let Some(deadline) = self.service.deadline(now) else { break };
            if self.timer.poll_by(cx, deadline.into()).is_pending() {
                break;
            }
        }
        if self.service.backlog() == 0 { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context,
        input: &mut Input,
        frames: &mut Vec<Frame>,
    ) -> Poll<io::Result<()>> {
        let mut arrived = None;
        let mut outcome = Ok(());
        ready!(self.transport.poll_receive(cx, &mut |datagram| {
            let now = *arrived.get_or_insert_with(now);
            if let Err(error) = receive(&mut self.service, now, datagram, input, frames) {
                outcome = Err(error);
            }
        }))?;
        Poll::Ready(outcome)
    }

    /// Takes a datagram that a listener has read. It fails if the peer has left.
    pub(crate) fn receive(
        &mut self,
        now: Instant,
        datagram: Bytes,
        input: &mut Input,
        frames: &mut Vec<Frame>,
    ) -> io::Result<()> {
        receive(&mut self.service, now, datagram, input, frames)
    }

    pub(super) fn sweep(&mut self, now: Instant) {
        self.service.sweep(now);
        if self.batch.trains.is_empty() {
            self.batch = DatagramBatch::default();
        }
    }
}

impl Drop for Datagram {
    fn drop(&mut self) {
        if self.service.owes_goodbye() {
            // If this is lost, the peer forgets us when it needs the room.
            let _ = self.transport.poll_send(&mut Context::from_waker(Waker::noop()), &goodbye());
        }
    }
}

fn receive(
    service: &mut LinkService,
    now: Instant,
    datagram: Bytes,
    input: &mut Input,
    frames: &mut Vec<Frame>,
) -> io::Result<()> {
    match service.handle_datagram(now, datagram) {
        Ok(Received::Frame(frame)) => frames.push(frame),
        Ok(Received::Nothing) => {}
        Ok(Received::Goodbye) => {
            return Err(io::Error::new(ErrorKind::ConnectionAborted, "the peer has left"));
        }
        Err(error) => input.malformed.count(&error),
    }
    Ok(())
}

impl DatagramBatch {
    fn fill(&mut self, now: Instant, service: &mut LinkService) {
        let mut end = self.bytes.len();
        while end < BATCH_LEN && service.poll_transmit(now, &mut self.bytes) {
            let len = self.bytes.len() - end;
            end += len;
            match self.trains.back_mut() {
                Some(train) if len <= train.stride && train.len.is_multiple_of(train.stride) => {
                    train.len += len;
                }
                _ => self.trains.push_back(Train { len, stride: len }),
            }
        }
    }

    fn poll_send(
        &mut self,
        cx: &mut Context,
        transport: &mut dyn DatagramTransport,
    ) -> Poll<io::Result<()>> {
        while let Some(train) = self.trains.front_mut() {
            let bytes = &self.bytes[self.taken..][..train.len];
            let taken = ready!(transport.poll_send_train(cx, bytes, train.stride))?;
            if !(1..=train.len).contains(&taken) {
                return Poll::Ready(Err(ErrorKind::WriteZero.into()));
            }
            self.taken += taken;
            train.len -= taken;
            if train.len == 0 {
                self.trains.pop_front();
            }
        }
        self.bytes.clear();
        self.taken = 0;
        Poll::Ready(Ok(()))
    }
}
