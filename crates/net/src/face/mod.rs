//! An application's connection to a forwarder.

mod credentials;
mod exchange;
mod prefixes;
mod registration;
mod status;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, io, mem};

use ndnseal_packet::{Frame, Name, Packet};
use tokio::time::{Instant, sleep};

pub use self::credentials::Verb;
pub(crate) use self::credentials::{CommandOptions, Credentials};
pub use self::registration::{Registrations, Report, Screened};
use crate::dialer::Dialer;
use crate::link::{Input, Link, LinkSettings, Pipe, Role, TooLarge, silence};
use crate::timer::Timer;
use crate::{Error, FaceUri, LinkStatus, Scope, Transport};

/// Frames kept while the application waits for something else; more than a PIT lets through.
const MAX_HELD: usize = 65_536;

/// An application's connection to a forwarder.
///
/// A face has no task: it reads, writes and reconnects only while one of its methods is polled.
/// The frames it returns share receive buffers of 256 KiB, so detach any that are kept for long.
/// The [crate] documentation has an example.
pub struct Face {
    origin: Origin,
    scope: Scope,
    state: FaceState,
    /// `None` before the first connection.
    connected_at: Option<Instant>,
    breaks: usize,
    last_error: Option<io::Error>,
    input: Input,
    registrations: Registrations,
    timer: Timer,
    /// What `poll_event` has yet to report.
    held: Vec<Frame>,
    changes: VecDeque<Event>,
    is_drained: bool,
}

/// Where a face's connection comes from.
#[derive(Debug)]
enum Origin {
    Uri(FaceUri),
    InProcess,
    /// The user's transport, by its name.
    Supplied(String),
}

enum FaceState {
    Up(Link),
    Connecting(Dialer),
    /// The connection is gone, and the face cannot make another.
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
    /// Enough for `put & get` pasted into a shell, and still prompt when nothing is there.
    pub const STARTUP_GRACE: Duration = Duration::from_secs(1);

    /// Connects to a forwarder. If the connection later breaks or falls silent, the face makes a
    /// new one.
    pub async fn connect(uri: &FaceUri) -> Result<Self, Error> {
        match Transport::connect(uri, 0).await {
            Ok(transport) => {
                Ok(Self::new(Origin::Uri(uri.clone()), uri.scope(), FaceState::up(transport)))
            }
            Err(cause) => Err(Error::Connect { uri: uri.clone(), cause }),
        }
    }

    /// As [`connect`](Self::connect), but gives a forwarder that was only just started a second to listen.
    pub async fn connect_soon(uri: &FaceUri) -> Result<Self, Error> {
        let deadline = Instant::now() + Self::STARTUP_GRACE;
        loop {
            match Self::connect(uri).await {
                Err(_) if Instant::now() < deadline => sleep(Self::STARTUP_GRACE / 50).await,
                outcome => return outcome,
            }
        }
    }

    /// A face that starts disconnected, and connects while it is polled.
    ///
    /// It reports [`Event::Reconnected`] once it is up. If its first attempt fails, it reports
    /// [`Event::Disconnected`], has a [`connect_error`](Self::connect_error), and keeps trying.
    pub fn connect_later(uri: &FaceUri) -> Self {
        let state = FaceState::Connecting(Dialer::new(uri.clone()));
        Self::new(Origin::Uri(uri.clone()), uri.scope(), state)
    }

    /// A face over a transport of the caller's own. Once that breaks, the face stays disconnected.
    ///
    /// If the transport is not local, the face takes no `/localhost` packet, and registers prefixes
    /// only with a [key](Self::set_registration_key).
    pub fn over(transport: Transport) -> Self {
        Self::new(
            Origin::Supplied(transport.name.clone()),
            transport.scope,
            FaceState::up(transport),
        )
    }

    pub(crate) fn in_process(pipe: Pipe) -> Self {
        Self::new(Origin::InProcess, Scope::Local, FaceState::Up(Link::Pipe(pipe)))
    }

    fn new(origin: Origin, scope: Scope, state: FaceState) -> Self {
        Self {
            origin,
            scope,
            connected_at: matches!(state, FaceState::Up(_)).then(Instant::now),
            state,
            breaks: 0,
            last_error: None,
            input: Input::default(),
            registrations: Registrations::default(),
            timer: Timer::default(),
            held: Vec::new(),
            changes: VecDeque::new(),
            is_drained: false,
        }
    }

    /// Whether the face had a connection when it was last polled.
    pub fn is_connected(&self) -> bool {
        matches!(self.state, FaceState::Up(_))
    }

    /// Why the face is not connected: its last attempt's failure, or what broke its connection.
    ///
    /// `None` while it is connected, and until its first attempt has ended.
    pub fn connect_error(&self) -> Option<Error> {
        let error = self.last_error.as_ref()?;
        let cause = match error.raw_os_error() {
            Some(code) => io::Error::from_raw_os_error(code),
            None => io::Error::new(error.kind(), error.to_string()),
        };
        Some(match &self.origin {
            Origin::Uri(uri) => Error::Connect { uri: uri.clone(), cause },
            Origin::InProcess => Error::Stopped,
            Origin::Supplied(name) => Error::NotConnected { face: name.clone() },
        })
    }

    /// What the face knows of its link, while that is made of datagrams and is up.
    pub fn link_status(&self) -> Option<LinkStatus> {
        if let FaceState::Up(link) = &self.state { link.status() } else { None }
    }

    /// Whether this face came from [`Node::face`](crate::Node::face).
    pub fn is_in_process(&self) -> bool {
        matches!(self.origin, Origin::InProcess)
    }

    /// Queues a frame. It is dropped if the face is disconnected, or if it is over 8,800 bytes;
    /// [`try_send`](Self::try_send) says so instead.
    ///
    /// The queue has no bound of its own: watch the [`backlog`](Self::backlog).
    #[inline]
    pub fn send(&mut self, frame: impl Into<Frame>) {
        if let FaceState::Up(link) = &mut self.state
            && let Err(TooLarge { frame }) = link.push(frame.into())
        {
            tracing::warn!("{}", too_large(&frame));
        }
    }

    /// Queues a frame, unless the face is disconnected or the frame is over 8,800 bytes.
    pub fn try_send(&mut self, frame: impl Into<Frame>) -> Result<(), Error> {
        let FaceState::Up(link) = &mut self.state else {
            return Err(Error::NotConnected { face: self.to_string() });
        };
        link.push(frame.into()).map_err(|TooLarge { frame }| too_large(&frame))
    }

    /// The bytes queued and not yet written.
    #[inline]
    pub fn backlog(&self) -> usize {
        if let FaceState::Up(link) = &self.state { link.backlog() } else { 0 }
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
        if let FaceState::Up(_) = self.state {
            self.send_commands(cx);
            let _ = self.poll_write(cx);
            if !matches!(self.state, FaceState::Up(_)) {
                return Poll::Ready(());
            }
        }
        match &mut self.state {
            FaceState::Up(link) => {
                let before = frames.len();
                let Poll::Ready(outcome) = link.poll_read(cx, &mut self.input, frames) else {
                    let dead_at = link.dead_at();
                    return dead_at.map_or(Poll::Pending, |at| self.poll_silence(cx, at.into()));
                };
                self.screen(frames, before);
                if let Err(error) = outcome {
                    self.disconnect(error);
                }
            }
            FaceState::Connecting(dialer) => match ready!(dialer.poll_attempt(cx)) {
                Ok(transport) => {
                    tracing::info!(face = %self, "connected");
                    self.state = FaceState::up(transport);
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
            FaceState::Closed => return Poll::Pending,
        }
        Poll::Ready(())
    }

    /// Gives up a link that has been silent until `dead_at`, if the face can make another.
    fn poll_silence(&mut self, cx: &mut Context, dead_at: Instant) -> Poll<()> {
        if !matches!(self.origin, Origin::Uri(_)) {
            return Poll::Pending;
        }
        if Instant::now() < dead_at {
            return self.timer.poll_by(cx, dead_at);
        }
        self.disconnect(silence());
        Poll::Ready(())
    }

    /// Takes out the frames from `start` on that are not for the application.
    fn screen(&mut self, frames: &mut Vec<Frame>, start: usize) {
        if self.scope == Scope::NonLocal {
            frames.extract_if(start.., |frame| is_localhost(frame)).for_each(drop);
        }
        if self.registrations.deadline().is_some() {
            let now = Instant::now();
            let is_ours = |frame: &mut Frame| match self.registrations.screen(now, frame) {
                Screened::Passed => false,
                Screened::Taken => true,
                Screened::Answered(certificate) => {
                    self.send(*certificate);
                    true
                }
            };
            frames.extract_if(start.., is_ours).for_each(drop);
        }
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<()> {
        if let FaceState::Up(link) = &mut self.state {
            let had_backlog = link.backlog() > 0;
            let outcome = link.poll_write(cx);
            self.is_drained |= had_backlog && link.backlog() == 0;
            if let Err(error) = ready!(outcome) {
                self.disconnect(error);
            }
        }
        Poll::Ready(())
    }

    fn disconnect(&mut self, error: io::Error) {
        tracing::info!(face = %self, %error, "disconnected");
        let lasted = self.connected_at.map_or(Duration::MAX, |then| then.elapsed());
        self.breaks = self.breaks.wrapping_add(1);
        self.state = match &self.origin {
            Origin::Uri(uri) => {
                FaceState::Connecting(Dialer::after_break(uri.clone(), lasted, self.breaks))
            }
            Origin::InProcess | Origin::Supplied(_) => FaceState::Closed,
        };
        self.last_error = Some(error);
        self.is_drained = false;
        self.changes.push_back(Event::Disconnected);
    }
}

impl FaceState {
    fn up(transport: Transport) -> Self {
        Self::Up(Link::new(transport.medium, Role::Caller, &LinkSettings::default()))
    }
}

fn name_of(frame: &Frame) -> &Name {
    match &frame.packet {
        Packet::Interest(interest) | Packet::Nack(interest, _) => interest.name(),
        Packet::Data(data) => data.name(),
    }
}

fn is_localhost(frame: &Frame) -> bool {
    name_of(frame).value().starts_with(b"\x08\x09localhost")
}

fn too_large(frame: &Frame) -> Error {
    Error::TooLarge { name: name_of(frame).detached(), len: frame.encoded_len() }
}

impl fmt::Display for Face {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::Uri(uri) => uri.fmt(f),
            Origin::Supplied(name) => f.write_str(name),
            Origin::InProcess => f.write_str("the in-process forwarder"),
        }
    }
}

impl fmt::Debug for Face {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Face").field("origin", &self.origin).finish_non_exhaustive()
    }
}
