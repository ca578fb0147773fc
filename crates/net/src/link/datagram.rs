use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{array, fmt, mem};

use bytes::Bytes;
use ndnseal_packet::{Frame, MAX_FRAME_LEN, types};
use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::UdpSocket;

use super::fragments::{Reassembler, fragment};
use super::stream::is_transient;
use super::{Input, receive};

/// ndnd's default, which passes an Ethernet path with a tunnel or two on it.
pub(crate) const DEFAULT_MTU: usize = 1420;

/// Keeps a full packet within the fragment count that receivers allow.
const MIN_MTU: usize = 256;

/// UDP has no flow control, so a window's worth of Data has to fit here.
const SOCKET_BUFFER: usize = 8 << 20;

/// The most that the kernel joins into one receive, and how many of those one call takes.
const RECEIVE_LEN: usize = 64 << 10;
const RECEIVES: usize = 16;

/// One send is one UDP payload until the kernel cuts it up, and so under 64 KiB.
const MAX_TRAIN_LEN: usize = 60_000;

/// A UDP socket that sends and receives in batches.
#[derive(Debug)]
pub(crate) struct Port {
    socket: UdpSocket,
    state: UdpSocketState,
}

impl Port {
    pub(crate) async fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = UdpSocket::bind(address).await?;
        let _ = SockRef::from(&socket).set_recv_buffer_size(SOCKET_BUFFER);
        let _ = SockRef::from(&socket).set_send_buffer_size(SOCKET_BUFFER / 8);
        Ok(Self { state: UdpSocketState::new((&socket).into())?, socket })
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Receives one batch, and gives `deliver` each datagram with its origin.
    pub(crate) fn poll_receive(
        &self,
        cx: &mut Context,
        input: &mut Input,
        mut deliver: impl FnMut(&RecvMeta, &[u8], &mut u64),
    ) -> Poll<io::Result<()>> {
        if input.datagrams.is_empty() {
            input.datagrams = vec![0; RECEIVES * RECEIVE_LEN];
        }
        let mut chunks = input.datagrams.chunks_mut(RECEIVE_LEN).map(IoSliceMut::new);
        let mut buffers: [_; RECEIVES] = array::from_fn(|_| chunks.next().expect("sized above"));
        let mut metas = [RecvMeta::default(); RECEIVES];
        let count = loop {
            ready!(self.socket.poll_recv_ready(cx))?;
            let receive = || self.state.recv((&self.socket).into(), &mut buffers, &mut metas);
            match self.socket.try_io(Interest::READABLE, receive) {
                Err(error) if is_transient(&error) => {}
                outcome => break outcome?,
            }
        };
        for (meta, buffer) in metas.iter().zip(&buffers).take(count) {
            for datagram in buffer[..meta.len].chunks(meta.stride.max(1)) {
                deliver(meta, datagram, &mut input.malformed);
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// The link to one UDP peer, over a port of its own or a listener's.
pub(crate) struct Datagram {
    port: Arc<Port>,
    /// If not, the port is a listener's, whose owner reads it and calls `receive`.
    owns_port: bool,
    peer: SocketAddr,
    /// The address that the peer wrote to, which a host with several must answer from.
    source: Option<IpAddr>,
    mtu: usize,
    sequence: u64,
    trains: VecDeque<Train>,
    backlog: usize,
    /// A future, because a socket keeps only one polling waker and a listener's has many peers.
    writable: Option<Pin<Box<dyn Future<Output = io::Result<()>> + Send + Sync>>>,
    fragments: Reassembler,
    has_warned: bool,
}

/// Datagrams of `stride` bytes, of which the last may be shorter: one system call.
struct Train {
    bytes: Vec<u8>,
    stride: usize,
}

impl Datagram {
    pub(super) async fn connect(peer: SocketAddr, mtu: usize) -> io::Result<Self> {
        let any = if peer.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let port = Port::bind(SocketAddr::new(any, 0)).await?;
        port.socket.connect(peer).await?;
        // An idle packet. On this host, a closed port refuses it at once.
        port.socket.send(&[types::LP_PACKET as u8, 0]).await?;
        if let Some(error) = port.socket.take_error()? {
            return Err(error);
        }
        Ok(Self { owns_port: true, ..Self::accept(Arc::new(port), peer, None, mtu) })
    }

    pub(crate) fn accept(
        port: Arc<Port>,
        peer: SocketAddr,
        source: Option<IpAddr>,
        mtu: usize,
    ) -> Self {
        let (trains, backlog, writable, fragments, has_warned) = Default::default();
        let (mtu, sequence) = (mtu.clamp(MIN_MTU, MAX_FRAME_LEN), fastrand::u64(..));
        Self {
            port,
            owns_port: false,
            peer,
            source,
            mtu,
            sequence,
            trains,
            backlog,
            writable,
            fragments,
            has_warned,
        }
    }

    pub(super) fn backlog(&self) -> usize {
        self.backlog
    }

    pub(super) fn push(&mut self, frame: &Frame) {
        let max_count = self.port.state.max_gso_segments();
        let mut unsent = frame.payload().len();
        fragment(frame, self.mtu, &mut self.sequence, |headers, payload| {
            let len = headers.len() + payload.len();
            let has_room = self.trains.back().is_some_and(|Train { bytes, stride }| {
                len <= *stride
                    && bytes.len().is_multiple_of(*stride)
                    && bytes.len() + len <= MAX_TRAIN_LEN.min(max_count * stride)
            });
            if !has_room {
                let room = len * unsent.div_ceil(payload.len()).min(max_count);
                self.trains.push_back(Train { bytes: Vec::with_capacity(room), stride: len });
            }
            let train = self.trains.back_mut().expect("there is one by now");
            train.bytes.extend_from_slice(headers);
            train.bytes.extend_from_slice(payload);
            unsent -= payload.len();
            self.backlog += len;
        });
    }

    pub(super) fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while let Some(Train { bytes, stride }) = self.trains.front() {
            if let Some(writable) = &mut self.writable {
                let outcome = ready!(writable.as_mut().poll(cx));
                self.writable = None;
                outcome?;
            }
            let transmit = Transmit {
                destination: self.peer,
                ecn: None,
                contents: bytes,
                segment_size: Some(*stride),
                src_ip: self.source,
            };
            let Port { socket, state } = &*self.port;
            match socket.try_io(Interest::WRITABLE, || state.try_send(socket.into(), &transmit)) {
                Err(error) if is_transient(&error) => {
                    let port = Arc::clone(&self.port);
                    self.writable = Some(Box::pin(async move { port.socket.writable().await }));
                    continue;
                }
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                    return Poll::Ready(Err(error));
                }
                // Anything else is a loss, which consumers recover from.
                Err(error) if !mem::replace(&mut self.has_warned, true) => {
                    let (peer, mtu) = (self.peer, self.mtu);
                    tracing::warn!(%peer, mtu, %error, "datagram not sent; check the route and MTU");
                }
                _ => {}
            }
            self.backlog -= bytes.len();
            self.trains.pop_front();
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context,
        input: &mut Input,
        frames: &mut Vec<Frame>,
    ) -> Poll<io::Result<()>> {
        if !self.owns_port {
            return Poll::Pending;
        }
        Arc::clone(&self.port).poll_receive(cx, input, |_, datagram, malformed| {
            self.receive(datagram, malformed, frames);
        })
    }

    pub(crate) fn receive(
        &mut self,
        datagram: &[u8],
        malformed: &mut u64,
        frames: &mut Vec<Frame>,
    ) {
        if datagram.len() > MAX_FRAME_LEN {
            return *malformed += 1;
        }
        receive(Bytes::copy_from_slice(datagram), &mut self.fragments, malformed, frames);
    }

    pub(super) fn sweep(&mut self) {
        self.trains.shrink_to(2 * self.trains.len());
        self.fragments.sweep();
    }
}

impl fmt::Debug for Datagram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Datagram").field("peer", &self.peer).finish_non_exhaustive()
    }
}
