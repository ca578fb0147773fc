//! An application's connection to a forwarder.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, io, mem};

use ndnseal_packet::{Data, Frame, Interest, Name, Packet};
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use crate::dialer::Dialer;
use crate::link::{DEFAULT_MTU, Input, Link, Pipe};
use crate::registration::{Failure, Registrations, Report, Verb};
use crate::uri::Address;
use crate::{Error, FaceUri};

/// Covers the tries that a registration makes, and a forwarder that goes away meanwhile.
const REGISTER_WITHIN: Duration = Duration::from_secs(6);

/// Frames kept while the application waits for something else; more than a PIT lets through.
const MAX_HELD: usize = 65_536;

/// An application's connection to a forwarder.
///
/// A face has no task: it reads, writes and reconnects only while one of its methods is polled.
/// The frames it returns share receive buffers of 256 KiB, so detach any that are kept for long.
pub struct Face {
    /// `None` for an in-process face.
    uri: Option<FaceUri>,
    state: State,
    /// `None` before the first connection.
    connected_at: Option<Instant>,
    last_error: Option<io::Error>,
    input: Input,
    registrations: Registrations,
    timer: Option<Pin<Box<Sleep>>>,
    /// What `poll_event` has yet to report.
    held: Vec<Frame>,
    changes: VecDeque<Event>,
    is_drained: bool,
}

enum State {
    Up(Link),
    Connecting(Dialer),
    /// The node of an in-process face has stopped.
    Closed,
}

/// What happened on a [`Face`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// At least one frame was appended.
    Received,
    /// The backlog fell to zero.
    Drained,
    /// The connection broke. The backlog is lost, and so are the forwarder's pending Interests.
    Disconnected,
    /// There is a new connection, and the prefixes are being registered on it.
    Reconnected,
}

impl Face {
    /// Connects to a forwarder. If the connection later breaks, the face makes a new one.
    pub async fn connect(uri: &FaceUri) -> Result<Self, Error> {
        match Link::connect(uri, DEFAULT_MTU).await {
            Ok(link) => Ok(Self::new(Some(uri.clone()), State::Up(link))),
            Err(cause) => Err(Error::Connect { uri: uri.clone(), cause }),
        }
    }

    /// A face that starts disconnected, and connects while it is polled.
    ///
    /// It reports [`Event::Reconnected`] once it is up. If its first attempt fails, it reports
    /// [`Event::Disconnected`], has a [`connect_error`](Self::connect_error), and keeps trying.
    pub fn connect_later(uri: &FaceUri) -> Self {
        Self::new(Some(uri.clone()), State::Connecting(Dialer::new(uri.clone(), DEFAULT_MTU)))
    }

    pub(crate) fn in_process(pipe: Pipe) -> Self {
        Self::new(None, State::Up(Link::Pipe(pipe)))
    }

    fn new(uri: Option<FaceUri>, state: State) -> Self {
        Self {
            uri,
            connected_at: matches!(state, State::Up(_)).then(Instant::now),
            state,
            last_error: None,
            input: Input::default(),
            registrations: Registrations::default(),
            timer: None,
            held: Vec::new(),
            changes: VecDeque::new(),
            is_drained: false,
        }
    }

    /// Whether the face had a connection when it was last polled.
    pub fn is_connected(&self) -> bool {
        matches!(self.state, State::Up(_))
    }

    /// Why the face is not connected: its last attempt's failure, or what broke its connection.
    ///
    /// `None` while it is connected, and until its first attempt has ended.
    pub fn connect_error(&self) -> Option<Error> {
        let error = self.last_error.as_ref()?;
        let Some(uri) = self.uri.clone() else { return Some(Error::Stopped) };
        Some(Error::Connect { uri, cause: io::Error::new(error.kind(), error.to_string()) })
    }

    /// Whether this face came from [`Node::face`](crate::Node::face).
    pub fn is_in_process(&self) -> bool {
        self.uri.is_none()
    }

    /// Has the forwarder send Interests under `prefix` here, now and after every reconnection.
    ///
    /// Frames that arrive meanwhile are kept for the next [`event`](Self::event).
    pub async fn register(&mut self, prefix: &Name) -> Result<(), Error> {
        self.command(prefix, Verb::Register).await.map_err(|failure| {
            let face = self.to_string();
            let prefix = prefix.clone();
            match failure {
                Failure::Refused(answer) => {
                    Error::Refused { face, prefix, code: answer.code, text: answer.text }
                }
                Failure::Unanswered => Error::Unanswered { face, prefix },
            }
        })
    }

    /// Undoes [`register`](Self::register) or [`announce`](Self::announce).
    ///
    /// Even if this fails, the prefix is not registered again on a later connection.
    pub async fn unregister(&mut self, prefix: &Name) -> Result<(), Error> {
        if !self.is_connected() {
            // The routes went with the connection.
            self.registrations.forget(prefix);
            return Ok(());
        }
        let outcome = self.command(prefix, Verb::Unregister).await;
        outcome
            .map_err(|_| Error::StillRegistered { face: self.to_string(), prefix: prefix.clone() })
    }

    /// Like [`register`](Self::register), but carried out while the face is next polled.
    ///
    /// A failure is logged as a warning, and the face keeps trying.
    pub fn announce(&mut self, prefix: &Name) {
        self.registrations.request(Instant::now(), prefix, Verb::Register, Report::ToLog);
    }

    /// Like [`unregister`](Self::unregister), but carried out while the face is next polled.
    ///
    /// A failure is logged as a warning.
    pub fn withdraw(&mut self, prefix: &Name) {
        self.registrations.request(Instant::now(), prefix, Verb::Unregister, Report::ToLog);
    }

    async fn command(&mut self, prefix: &Name, verb: Verb) -> Result<(), Failure> {
        if let Some(FaceUri(Address::Udp(_))) = self.uri {
            // No forwarder counts a UDP face as local.
            return Err(Failure::Unanswered);
        }
        self.registrations.request(Instant::now(), prefix, verb, Report::ToCaller);
        let outcome = self.until(|face| face.registrations.take_outcome(prefix));
        timeout(REGISTER_WITHIN, outcome).await.unwrap_or_else(|_| {
            self.registrations.forget(prefix);
            Err(Failure::Unanswered)
        })
    }

    /// Queues a frame. It is dropped if the face is disconnected, or if it is over 8,800 bytes.
    ///
    /// The queue has no bound of its own: watch the [`backlog`](Self::backlog).
    #[inline]
    pub fn send(&mut self, frame: impl Into<Frame>) {
        if let State::Up(link) = &mut self.state {
            link.push(frame.into());
        }
    }

    /// The bytes queued and not yet written.
    #[inline]
    pub fn backlog(&self) -> usize {
        if let State::Up(link) = &self.state { link.backlog() } else { 0 }
    }

    /// Writes the backlog, reading nothing. Also returns if the connection breaks.
    pub async fn flush(&mut self) {
        poll_fn(|cx| self.poll_write(cx)).await;
        self.is_drained = false;
    }

    /// Waits for the next [`Event`], appending to `frames` what is received. Cancel-safe.
    pub async fn event(&mut self, frames: &mut Vec<Frame>) -> Event {
        poll_fn(|cx| self.poll_event(cx, frames)).await
    }

    /// Writes, reads and reconnects until there is an [`Event`] or nothing more can be done.
    pub fn poll_event(&mut self, cx: &mut Context<'_>, frames: &mut Vec<Frame>) -> Poll<Event> {
        let before = frames.len();
        frames.append(&mut self.held);
        while frames.len() == before {
            if let Some(change) = self.changes.pop_front() {
                return Poll::Ready(change);
            }
            if self.poll_step(cx, frames).is_pending() {
                let is_drained = mem::take(&mut self.is_drained) && self.backlog() == 0;
                return if is_drained { Poll::Ready(Event::Drained) } else { Poll::Pending };
            }
        }
        Poll::Ready(Event::Received)
    }

    /// Sends one Interest and waits for its Data, or for a Nack.
    pub(crate) async fn express(&mut self, interest: Interest) -> Option<Data> {
        self.send(interest.clone());
        let answer = self.until(|face| {
            let at = face.held.iter().position(|frame| match &frame.packet {
                Packet::Data(data) => interest.matches(data),
                Packet::Nack(nacked, _) => nacked.name() == interest.name(),
                Packet::Interest(_) => false,
            })?;
            Some(face.held.remove(at).packet)
        });
        if let Packet::Data(data) = answer.await { Some(data) } else { None }
    }

    /// Runs the face, holding back what it receives, until `check` has a result.
    async fn until<T>(&mut self, mut check: impl FnMut(&mut Self) -> Option<T>) -> T {
        poll_fn(|cx| {
            loop {
                let mut held = mem::take(&mut self.held);
                let step = self.poll_step(cx, &mut held);
                held.truncate(MAX_HELD);
                self.held = held;
                if let Some(result) = check(self) {
                    return Poll::Ready(result);
                }
                ready!(step);
            }
        })
        .await
    }

    /// Writes what it can, then makes one read or one change of state.
    fn poll_step(&mut self, cx: &mut Context, frames: &mut Vec<Frame>) -> Poll<()> {
        if let State::Up(_) = self.state {
            self.send_commands(cx);
            let _ = self.poll_write(cx);
            if !matches!(self.state, State::Up(_)) {
                return Poll::Ready(());
            }
        }
        match &mut self.state {
            State::Up(link) => {
                let before = frames.len();
                let outcome = ready!(link.poll_read(cx, &mut self.input, frames));
                if self.registrations.deadline().is_some() {
                    let now = Instant::now();
                    let is_answer = |frame: &mut Frame| self.registrations.handle_frame(now, frame);
                    frames.extract_if(before.., is_answer).for_each(drop);
                }
                outcome.unwrap_or_else(|error| self.disconnect(error));
            }
            State::Connecting(dialer) => match ready!(dialer.poll_attempt(cx)) {
                Ok(link) => {
                    tracing::info!(face = %self, "connected");
                    self.state = State::Up(link);
                    self.connected_at = Some(Instant::now());
                    self.last_error = None;
                    self.registrations.restart(Instant::now());
                    self.changes.push_back(Event::Reconnected);
                }
                Err(error) => {
                    tracing::trace!(face = %self, %error, "cannot connect yet");
                    if self.last_error.replace(error).is_none() {
                        self.changes.push_back(Event::Disconnected);
                    }
                }
            },
            State::Closed => return Poll::Pending,
        }
        Poll::Ready(())
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<()> {
        if let State::Up(link) = &mut self.state
            && link.backlog() > 0
        {
            match ready!(link.poll_write(cx)) {
                Ok(()) => self.is_drained = true,
                Err(error) => self.disconnect(error),
            }
        }
        Poll::Ready(())
    }

    fn send_commands(&mut self, cx: &mut Context) {
        while self.registrations.deadline().is_some() {
            while let Some(command) = self.registrations.poll_command(Instant::now()) {
                self.send(command);
            }
            let timer =
                self.registrations.deadline().map(|deadline| Box::pin(sleep_until(deadline)));
            self.timer = timer;
            if self.timer.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_pending()) {
                return;
            }
        }
        self.timer = None;
    }

    fn disconnect(&mut self, error: io::Error) {
        tracing::info!(face = %self, %error, "disconnected");
        let lasted = self.connected_at.map_or(Duration::MAX, |then| then.elapsed());
        self.state = match self.uri.clone() {
            Some(uri) => State::Connecting(Dialer::after_break(uri, DEFAULT_MTU, lasted)),
            None => State::Closed,
        };
        self.last_error = Some(error);
        self.is_drained = false;
        self.changes.push_back(Event::Disconnected);
    }
}

impl fmt::Display for Face {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.uri {
            Some(uri) => uri.fmt(f),
            None => f.write_str("the in-process forwarder"),
        }
    }
}

impl fmt::Debug for Face {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Face").field("uri", &self.uri).finish_non_exhaustive()
    }
}
