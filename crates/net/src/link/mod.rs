//! The transports under a face, shared by applications and the forwarder.

mod buffers;
mod datagram;
mod fragments;
mod outbox;
mod pipe;
mod stream;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use ndnseal_packet::{Frame, LpPacket, MAX_FRAME_LEN};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{sleep, timeout};

use self::buffers::Buffers;
pub(crate) use self::datagram::{DEFAULT_MTU, Datagram, Port};
use self::fragments::Reassembler;
pub(crate) use self::pipe::Pipe;
pub(crate) use self::stream::Stream;
use crate::FaceUri;
use crate::uri::Address;

/// Long enough for three retransmissions of a SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Reconnection starts quickly, for a forwarder that restarts, and slows to one try a second.
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const FLAPPING_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

/// A [`Link::reconnect`] in progress.
pub(crate) type Reconnection = Pin<Box<dyn Future<Output = Link> + Send + Sync>>;

/// One open connection and its send queue.
#[derive(Debug)]
pub(crate) enum Link {
    Stream(Stream),
    Datagram(Datagram),
    Pipe(Pipe),
}

impl Link {
    pub(crate) async fn connect(uri: &FaceUri, mtu: usize) -> io::Result<Self> {
        let connect = async {
            Ok(match &uri.0 {
                Address::Unix(path) => Self::Stream(Stream::unix(connect_unix(path).await?)),
                Address::Tcp(host) => {
                    Self::Stream(Stream::tcp(host.open(TcpStream::connect).await?))
                }
                Address::Udp(host) => {
                    Self::Datagram(host.open(|peer| Datagram::connect(peer, mtu)).await?)
                }
            })
        };
        timeout(CONNECT_TIMEOUT, connect).await.unwrap_or(Err(io::ErrorKind::TimedOut.into()))
    }

    /// Connects again, however long that takes, after a connection that `lasted` so long broke.
    pub(crate) async fn reconnect(uri: FaceUri, mtu: usize, lasted: Duration) -> Self {
        // A peer that accepts and closes at once, as a full one does, must not be hammered.
        let mut backoff = if lasted < FLAPPING_BACKOFF { FLAPPING_BACKOFF } else { FIRST_BACKOFF };
        loop {
            sleep(backoff).await;
            match Self::connect(&uri, mtu).await {
                Ok(link) => return link,
                Err(error) => tracing::trace!(%uri, %error, "cannot connect yet"),
            }
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }

    /// Queues a frame. False if it is too large for a peer, which would close the connection.
    #[inline]
    pub(crate) fn push(&mut self, mut frame: Frame) -> bool {
        // The mark is advice, so it gives way to a packet that would not fit with it.
        frame.congestion_mark = frame.congestion_mark && encoded_len(&frame) <= MAX_FRAME_LEN;
        if encoded_len(&frame) > MAX_FRAME_LEN {
            return false;
        }
        match self {
            Self::Stream(stream) => stream.outbox.push(frame),
            Self::Datagram(datagram) => datagram.push(&frame),
            Self::Pipe(pipe) => pipe.push(frame),
        }
        true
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

    /// Writes until the backlog is gone.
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
    pub(crate) fn sweep(&mut self) {
        match self {
            Self::Stream(stream) => stream.sweep(),
            Self::Datagram(datagram) => datagram.sweep(),
            Self::Pipe(pipe) => pipe.sweep(),
        }
    }
}

/// A full listen queue fails a non-blocking Unix connect, where TCP would wait.
async fn connect_unix(path: &std::path::Path) -> io::Result<UnixStream> {
    loop {
        match UnixStream::connect(path).await {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(FIRST_BACKOFF).await,
            outcome => return outcome,
        }
    }
}

#[inline]
fn encoded_len(frame: &Frame) -> usize {
    let mut headers = Vec::new();
    if frame.has_headers() {
        LpPacket::from(frame).put_headers(&mut headers);
    }
    headers.len() + frame.payload().len()
}

/// What all the links of one task share for receiving, so that an idle link holds no buffer.
#[derive(Debug, Default)]
pub(crate) struct Input {
    buffers: Buffers,
    datagrams: Vec<u8>,
    /// Link packets that did not decode.
    pub(crate) malformed: u64,
}

/// Decodes one link packet, and appends the frame that it holds or completes.
#[inline]
fn receive(wire: Bytes, fragments: &mut Reassembler, malformed: &mut u64, frames: &mut Vec<Frame>) {
    let frame = LpPacket::decode(wire).and_then(|packet| match packet.fragment_of {
        None => packet.into_frame(),
        Some(_) => fragments.add(packet)?.map_or(Ok(None), LpPacket::into_frame),
    });
    match frame {
        Ok(frame) => frames.extend(frame),
        Err(error) => {
            tracing::debug!(%error, "malformed packet dropped");
            *malformed += 1;
        }
    }
}
