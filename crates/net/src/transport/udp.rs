//! UDP sockets that send and receive in batches.

use std::io::{self, ErrorKind};
use std::mem;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ndnseal_packet::{Bytes, MAX_FRAME_LEN, types};
use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::time::Instant;

use super::inbox::{Inbox, RECEIVES};
use super::{DatagramTransport, Ends, Families};
use crate::unix;
use crate::uri::Address;

/// UDP has no flow control, so a window's worth of Data has to fit here.
const SOCKET_BUFFER: usize = 8 << 20;

/// One send is one UDP payload until the kernel cuts it up, and so under 64 KiB.
const MAX_TRAIN_LEN: usize = 62_000;

/// How often a busy link asks the system for the MTU of its route, which ICMP may have lowered.
const ROUTE_LIFETIME: Duration = Duration::from_secs(1);

/// Where the system tells no MTU, a refused size is followed by the next of these: what Ethernet,
/// any IPv6 path and any IPv4 path carry.
const FALLBACK_LENS: [usize; 3] = [1472, 1232, 548];

/// A bound UDP socket.
#[derive(Debug)]
pub(crate) struct Port {
    socket: UdpSocket,
    state: UdpSocketState,
}

impl Port {
    pub(crate) async fn bind(address: SocketAddr, families: Families) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        families.apply(SockRef::from(&socket), address)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        let _ = socket.set_recv_buffer_size(SOCKET_BUFFER);
        let _ = socket.set_send_buffer_size(SOCKET_BUFFER / 8);
        let socket = UdpSocket::from_std(socket.into())?;
        Ok(Self { state: UdpSocketState::new((&socket).into())?, socket })
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Receives one batch into `inbox`, and gives `deliver` each datagram with its origin.
    pub(crate) fn poll_receive(
        &self,
        cx: &mut Context,
        inbox: &mut Inbox,
        mut deliver: impl FnMut(&RecvMeta, Bytes),
    ) -> Poll<io::Result<()>> {
        let mut metas = [RecvMeta::default(); RECEIVES];
        let count = loop {
            ready!(self.socket.poll_recv_ready(cx))?;
            let receive = || self.state.recv((&self.socket).into(), &mut inbox.slots(), &mut metas);
            match self.socket.try_io(Interest::READABLE, receive) {
                // A router's word that an earlier datagram was too large is reported here.
                Err(error) if is_transient(&error) || unix::is_too_large(&error) => {}
                outcome => break outcome?,
            }
        };
        for (slot, meta) in metas[..count].iter().enumerate() {
            inbox.take(slot, meta.len, meta.stride.max(1), |datagram| deliver(meta, datagram));
        }
        Poll::Ready(Ok(()))
    }
}

/// The transport to one UDP peer.
pub(crate) struct UdpPeer {
    port: Arc<Port>,
    owner: Owner,
    peer: SocketAddr,
    /// A future, because a socket keeps only one polling waker and a listener's has many peers.
    writable: Option<Pin<Box<dyn Future<Output = io::Result<()>> + Send + Sync>>>,
    max_len: usize,
    route_expiry: Option<Instant>,
    has_warned: bool,
}

/// Who reads the port.
enum Owner {
    /// It is connected to the peer.
    This { inbox: Inbox },
    /// `source` is the address that the peer wrote to, which a host with several must answer from.
    Listener { source: Option<IpAddr> },
}

impl UdpPeer {
    pub(super) async fn connect(peer: SocketAddr) -> io::Result<Self> {
        let port = Port::bind(any_address_for(peer), Families::Default).await?;
        port.socket.connect(peer).await?;
        // An idle packet. On this host, a closed port refuses it at once.
        port.socket.send(&[types::LP_PACKET as u8, 0]).await?;
        if let Some(error) = port.socket.take_error()? {
            return Err(error);
        }
        Ok(Self::new(Arc::new(port), Owner::This { inbox: Inbox::default() }, peer))
    }

    /// It only sends: the listener hands the link what it receives.
    pub(crate) fn accept(port: Arc<Port>, origin: &RecvMeta) -> Self {
        Self::new(port, Owner::Listener { source: origin.dst_ip }, origin.addr)
    }

    pub(super) fn ends(&self) -> Option<Ends> {
        let mut local = self.port.address().ok()?;
        if let Owner::Listener { source: Some(ip) } = self.owner {
            local.set_ip(ip);
        }
        Some(Ends::new(Address::Udp, self.peer, local))
    }

    fn new(port: Arc<Port>, owner: Owner, peer: SocketAddr) -> Self {
        Self {
            port,
            owner,
            peer,
            writable: None,
            max_len: MAX_FRAME_LEN,
            route_expiry: None,
            has_warned: false,
        }
    }

    fn try_send(&self, train: &[u8], stride: usize) -> io::Result<()> {
        let Port { socket, state } = &*self.port;
        let src_ip = match self.owner {
            // macOS and the BSDs refuse a destination on a connected socket, and send no trains.
            Owner::This { .. } if train.len() <= stride => return socket.try_send(train).map(drop),
            Owner::This { .. } => None,
            Owner::Listener { source } => source,
        };
        let transmit = Transmit {
            destination: self.peer,
            ecn: None,
            contents: train,
            segment_size: (train.len() > stride).then_some(stride),
            src_ip,
        };
        socket.try_io(Interest::WRITABLE, || state.try_send(socket.into(), &transmit))
    }

    /// A datagram that was not sent is a loss like any other.
    fn handle_failure(&mut self, error: &io::Error, len: usize) {
        self.route_expiry = None;
        if unix::is_too_large(error) {
            let fallback = FALLBACK_LENS.into_iter().find(|&fallback| fallback < len);
            self.max_len = self.max_len.min(fallback.unwrap_or(0));
        } else if !mem::replace(&mut self.has_warned, true) {
            tracing::warn!(peer = %self.peer, %error, "datagram not sent; check the route");
        }
    }
}

impl DatagramTransport for UdpPeer {
    fn poll_send(&mut self, cx: &mut Context, datagram: &[u8]) -> Poll<io::Result<()>> {
        self.poll_send_train(cx, datagram, datagram.len()).map_ok(drop)
    }

    fn poll_send_train(
        &mut self,
        cx: &mut Context,
        train: &[u8],
        stride: usize,
    ) -> Poll<io::Result<usize>> {
        let count = self.port.state.max_gso_segments().min(MAX_TRAIN_LEN / stride);
        let train = &train[..train.len().min(count * stride)];
        loop {
            if let Some(writable) = &mut self.writable {
                let outcome = ready!(writable.as_mut().poll(cx));
                self.writable = None;
                outcome?;
            }
            match self.try_send(train, stride) {
                Ok(()) => break,
                Err(error) if is_transient(&error) => {
                    let port = Arc::clone(&self.port);
                    self.writable = Some(Box::pin(async move { port.socket.writable().await }));
                }
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                    return Poll::Ready(Err(error));
                }
                Err(error) => {
                    self.handle_failure(&error, stride);
                    break;
                }
            }
        }
        Poll::Ready(Ok(train.len()))
    }

    fn poll_receive(
        &mut self,
        cx: &mut Context,
        deliver: &mut dyn FnMut(Bytes),
    ) -> Poll<io::Result<()>> {
        let Owner::This { inbox } = &mut self.owner else { return Poll::Pending };
        self.port.poll_receive(cx, inbox, |_, datagram| deliver(datagram))
    }

    fn max_len(&mut self) -> usize {
        let now = Instant::now();
        if self.route_expiry.is_none_or(|expiry| expiry <= now) {
            self.route_expiry = Some(now + ROUTE_LIFETIME);
            self.max_len = route_payload_len(self.peer).unwrap_or(self.max_len);
        }
        self.max_len
    }
}

/// The largest UDP payload for the route to `peer`. Connecting a UDP socket sends nothing.
fn route_payload_len(mut peer: SocketAddr) -> io::Result<usize> {
    if let IpAddr::V4(ip) = peer.ip().to_canonical() {
        peer = SocketAddr::new(ip.into(), peer.port());
    }
    let socket = std::net::UdpSocket::bind(any_address_for(peer))?;
    socket.connect(peer)?;
    let headers_len = if peer.is_ipv4() { 20 + 8 } else { 40 + 8 };
    Ok(unix::route_mtu(&socket, peer)?.saturating_sub(headers_len))
}

fn any_address_for(peer: SocketAddr) -> SocketAddr {
    match peer {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
