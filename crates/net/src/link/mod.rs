//! The link service over each kind of transport, shared by applications and the forwarder.

mod datagram;
mod outbox;
mod pipe;
mod service;
mod stream;

use std::io;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ndnseal_packet::{BufferPool, DecodeError, Frame, MAX_FRAME_LEN};

use self::datagram::Datagram;
pub(crate) use self::pipe::Pipe;
pub use self::service::{Budgets, LinkService, LinkStatus, Received, Role};
pub(crate) use self::service::{goodbye, greeting};
use self::stream::Stream;
use crate::transport::Medium;

/// How long a peer may leave what it was sent unacknowledged before it is dialled again. TCP sends
/// a segment five times in that long.
pub(crate) const DEAD_AFTER: Duration = Duration::from_secs(4);

/// One open connection and its send queue.
pub(crate) enum Link {
    Stream(Stream),
    Datagram(Box<Datagram>),
    Pipe(Pipe),
}

/// What the links of one face or node have in common.
#[derive(Clone, Debug, Default)]
pub(crate) struct LinkSettings {
    /// The size of datagrams, if it is not left to be found.
    pub(crate) mtu: Option<usize>,
    pub(crate) budgets: Budgets,
}

impl Link {
    pub(crate) fn new(medium: Medium, role: Role, settings: &LinkSettings) -> Self {
        match medium {
            Medium::Stream(transport) => Self::Stream(Stream::new(transport, &settings.budgets)),
            Medium::Datagram(transport) => {
                let service = LinkService::new(role, settings.mtu, &settings.budgets);
                Self::Datagram(Box::new(Datagram::new(transport, service)))
            }
        }
    }

    /// Queues a frame, unless it is too large for a peer, which would close the connection.
    #[inline]
    pub(crate) fn push(&mut self, mut frame: Frame) -> Result<(), TooLarge> {
        if frame.encoded_len() > MAX_FRAME_LEN {
            // These are advice, so they give way to a packet that would not fit with them.
            frame.congestion_mark = false;
            frame.incoming_face = None;
            if frame.encoded_len() > MAX_FRAME_LEN {
                return Err(TooLarge { frame: Box::new(frame) });
            }
        }
        match self {
            Self::Stream(stream) => stream.outbox.push(frame),
            Self::Datagram(datagram) => datagram.push(&frame),
            Self::Pipe(pipe) => pipe.push(frame),
        }
        Ok(())
    }

    /// The bytes queued and not yet written.
    #[inline]
    pub(crate) fn backlog(&self) -> usize {
        match self {
            Self::Stream(stream) => stream.outbox.len(),
            Self::Datagram(datagram) => datagram.backlog(),
            Self::Pipe(pipe) => pipe.backlog(),
        }
    }

    /// `None` unless the link is made of datagrams.
    #[inline]
    pub(crate) fn status(&self) -> Option<LinkStatus> {
        match self {
            Self::Datagram(datagram) => Some(datagram.status()),
            Self::Stream(_) | Self::Pipe(_) => None,
        }
    }

    /// When a datagram link counts as dead, unless its peer is heard first. A stream's socket
    /// reports that itself.
    #[inline]
    pub(crate) fn dead_at(&self) -> Option<Instant> {
        match self {
            Self::Datagram(datagram) => datagram.dead_at(),
            Self::Stream(_) | Self::Pipe(_) => None,
        }
    }

    /// Writes until the backlog is gone. A link needs this after each read and each wake-up, even
    /// with no backlog.
    pub(crate) fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        match self {
            Self::Stream(stream) => stream.poll_write(cx),
            Self::Datagram(datagram) => datagram.poll_write(cx),
            Self::Pipe(pipe) => pipe.poll_write(cx),
        }
    }

    /// Reads once, and appends the frames which that completes: perhaps none.
    pub(crate) fn poll_read(
        &mut self,
        cx: &mut Context,
        input: &mut Input,
        frames: &mut Vec<Frame>,
    ) -> Poll<io::Result<()>> {
        match self {
            Self::Stream(stream) => stream.poll_read(cx, input, frames),
            Self::Datagram(datagram) => datagram.poll_read(cx, input, frames),
            Self::Pipe(pipe) => pipe.poll_read(cx, frames),
        }
    }

    /// Lets go of memory that a stalled or idle link has no use for. To be called on a timer.
    pub(crate) fn sweep(&mut self, now: Instant) {
        match self {
            Self::Stream(stream) => stream.sweep(now),
            Self::Datagram(datagram) => datagram.sweep(now),
            Self::Pipe(pipe) => pipe.sweep(),
        }
    }
}

/// A frame that is over the limit.
#[derive(Debug)]
pub(crate) struct TooLarge {
    pub(crate) frame: Box<Frame>,
}

/// What all the links of one task share for receiving, so that an idle link holds no buffer.
#[derive(Debug)]
pub(crate) struct Input {
    buffers: BufferPool,
    pub(crate) malformed: Malformed,
}

impl Input {
    /// One read. Large enough to make system calls rare, and small enough to stay in the L2 cache
    /// until it has been written on.
    const BUFFER_LEN: usize = 256 << 10;
    /// Less room than this is not worth a read.
    const MIN_ROOM: usize = 64 << 10;
    /// 16 MiB: above the 9 MB that a consumer keeps in flight.
    const MAX_BUFFERS: usize = 64;
}

impl Default for Input {
    fn default() -> Self {
        let buffers = BufferPool::new(Self::BUFFER_LEN, Self::MAX_BUFFERS);
        Self { buffers, malformed: Malformed::default() }
    }
}

/// Counts the link packets that did not decode.
#[derive(Debug, Default)]
pub(crate) struct Malformed(pub(crate) u64);

impl Malformed {
    fn count(&mut self, error: &DecodeError) {
        tracing::debug!(%error, "malformed packet dropped");
        self.0 += 1;
    }
}

/// Why a link that is [dead](Link::dead_at) was closed.
pub(crate) fn silence() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "the peer does not answer")
}

/// tokio's clock, which tests can pause.
pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}
