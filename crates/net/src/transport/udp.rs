//! UDP sockets that send and receive in batches.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ndnseal_packet::{Bytes, LpPacket, MAX_FRAME_LEN};
use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout};

use super::inbox::{Inbox, RECEIVES};
use super::{DatagramTransport, Families};
use crate::link::{goodbye, greeting};
use crate::unix;

/// UDP has no flow control, so a window's worth of Data has to fit here.
const SOCKET_BUFFER: usize = 8 << 20;

/// One send is one UDP payload until the kernel cuts it up, and so under 64 KiB.
const MAX_TRAIN_LEN: usize = 62_000;

/// How often a busy link asks the system for the MTU of its route, which ICMP may have lowered.
const ROUTE_LIFETIME: Duration = Duration::from_secs(1);

/// Where the system tells no MTU, a refused size is followed by the next of these: what Ethernet,
/// any IPv6 path and any IPv4 path carry.
const FALLBACK_LENS: [usize; 3] = [1472, 1232, 548];

/// How long the addresses of a host have to answer a probe. NFD and ndnd never do.
const PROBE_WAIT: Duration = Duration::from_millis(500);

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

    /// What this port calls `peer`, if it can send there. The system would send from `source`.
    pub(crate) fn name_for(&self, peer: SocketAddr, source: IpAddr) -> Option<SocketAddr> {
        let own = self.address().ok()?.ip();
        match (own, peer.ip()) {
            _ if own != source && !own.is_unspecified() => None,
            (IpAddr::V4(_), IpAddr::V6(_)) => None,
            (IpAddr::V6(_), IpAddr::V4(ip)) => {
                let takes_ipv4 = !SockRef::from(&self.socket).only_v6().ok()?;
                takes_ipv4.then(|| (ip.to_ipv6_mapped(), peer.port()).into())
            }
            _ => Some(peer),
        }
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
    /// Whether the peer has heard from this socket, and no link has taken over.
    owes_goodbye: bool,
}

/// Who reads the port.
enum Owner {
    /// It is connected to the peer.
    This { inbox: Inbox },
    /// `source` is the address that the peer wrote to, which a host with several must answer from.
    Listener { source: Option<IpAddr> },
}

impl UdpPeer {
    /// Connects to whichever of `addresses` answers a probe first. If none does, `turn` picks one.
    pub(super) async fn connect_any(addresses: Vec<SocketAddr>, turn: usize) -> io::Result<Self> {
        let mut peers = Vec::new();
        let mut failure = ErrorKind::AddrNotAvailable.into();
        for address in addresses {
            match Self::connect(address).await {
                Ok(peer) => peers.push(peer),
                Err(error) => failure = error,
            }
        }
        if peers.len() > 1 {
            for peer in &mut peers {
                // An address that fails here simply does not answer.
                let _ = peer.announce(&greeting()).await;
            }
            let answered = poll_fn(|cx| {
                let mut answers = peers.iter().map(|peer| peer.port.socket.poll_peek_sender(cx));
                let first = answers.position(|answer| matches!(answer, Poll::Ready(Ok(_))));
                first.map_or(Poll::Pending, Poll::Ready)
            });
            if let Ok(first) = timeout(PROBE_WAIT, answered).await {
                return Ok(peers.swap_remove(first));
            }
            peers.retain(|peer| matches!(peer.port.socket.take_error(), Ok(None)));
            failure = ErrorKind::ConnectionRefused.into();
        }
        turn.checked_rem(peers.len()).map(|index| peers.swap_remove(index)).ok_or(failure)
    }

    async fn connect(address: SocketAddr) -> io::Result<Self> {
        let port = Port::bind(any_address_for(address), Families::Default).await?;
        port.socket.connect(address).await?;
        let address = port.socket.peer_addr()?;
        let is_this_host = address.ip().is_loopback() || address.ip() == port.address()?.ip();
        let mut peer = Self::new(Arc::new(port), Owner::This { inbox: Inbox::default() }, address);
        if is_this_host {
            // A closed port refuses this at once.
            let mut idle = Vec::new();
            LpPacket::default().encode(&mut idle);
            peer.announce(&idle).await?;
            peer.port.socket.take_error()?.map_or(Ok(()), Err)?;
        }
        Ok(peer)
    }

    /// Sends a datagram before there is a link, for which the peer makes a face.
    async fn announce(&mut self, datagram: &[u8]) -> io::Result<()> {
        self.owes_goodbye = true;
        self.port.socket.send(datagram).await.map(drop)
    }

    /// It only sends: the listener hands the link what it receives. `source` is the address that
    /// the peer wrote to, if it has.
    pub(crate) fn on_listener(port: Arc<Port>, peer: SocketAddr, source: Option<IpAddr>) -> Self {
        Self::new(port, Owner::Listener { source }, peer)
    }

    /// The peer's address, and ours.
    pub(super) fn addresses(&self) -> Option<(SocketAddr, SocketAddr)> {
        let mut local = self.port.address().ok()?;
        if let Owner::Listener { source: Some(ip) } = self.owner {
            local.set_ip(ip);
        }
        Some((self.peer, local))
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
            owes_goodbye: false,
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

    /// A connected socket keeps its source address, so only a new one works once that is gone.
    fn is_fatal(&self, error: &io::Error, is_train: bool) -> bool {
        let is_connected = matches!(self.owner, Owner::This { .. });
        match error.kind() {
            ErrorKind::ConnectionRefused => true,
            ErrorKind::AddrNotAvailable
            | ErrorKind::HostUnreachable
            | ErrorKind::NetworkDown
            | ErrorKind::NetworkUnreachable => is_connected,
            // An interface that cannot cut up a train says the same.
            ErrorKind::InvalidInput => is_connected && !is_train,
            _ => false,
        }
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

impl Drop for UdpPeer {
    fn drop(&mut self) {
        if self.owes_goodbye {
            let _ = self.port.socket.try_send(&goodbye());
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
        self.owes_goodbye = false;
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
                Err(error) if self.is_fatal(&error, train.len() > stride) => {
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
