//! What carries a face's bytes: a stream or datagrams, ours or the user's.

mod inbox;
mod tcp;
mod tls;
mod udp;
mod websocket;

use std::borrow::Borrow;
use std::net::SocketAddr;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use ndnseal_forwarder::Scope;
use ndnseal_packet::{Bytes, MAX_FRAME_LEN};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

pub(crate) use self::inbox::Inbox;
use self::tcp::connect_tcp;
pub(crate) use self::tcp::{listen_tcp, tune_tcp};
pub use self::tls::TlsFiles;
pub(crate) use self::udp::{Port, UdpPeer};
use self::websocket::WebSocket;
use crate::uri::{Address, Host};
use crate::{FaceUri, unix};

/// Long enough for three retransmissions of a SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection to one neighbour, for [`Face::over`](crate::Face::over) or
/// [`Node::attach`](crate::Node::attach).
///
/// Its [`Scope`] says whether the neighbour is trusted as a program on this host is. Only a local
/// one may use `/localhost` names, and so register prefixes and manage the forwarder.
///
/// ```
/// use ndnseal_net::{Face, Node, NodeConfig, Scope, Transport};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let (near, far) = tokio::io::duplex(64 << 10);
/// let node = Node::spawn(NodeConfig::default());
/// node.attach(Transport::stream(near, Scope::Local).named("duplex://app")).await?;
///
/// let mut face = Face::over(Transport::stream(far, Scope::Local));
/// face.register(&"/example".parse()?).await?;
/// assert_eq!(node.status().await?.faces[0].uri, "duplex://app");
/// # Ok(())
/// # }
/// ```
pub struct Transport {
    pub(crate) medium: Medium,
    pub(crate) scope: Scope,
    pub(crate) name: String,
    pub(crate) peer: Peer,
    pub(crate) ends: Option<Ends>,
    /// The remote and the local address of a UDP socket.
    pub(crate) udp_addresses: Option<(SocketAddr, SocketAddr)>,
}

/// Who is at the other end of a local transport.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Peer {
    /// The program that embeds us supplied the transport.
    Vouched,
    User(u32),
    Unknown,
}

/// The addresses of a socket, as NFD's tools write them.
pub(crate) struct Ends {
    pub(crate) remote: String,
    pub(crate) local: String,
}

impl Ends {
    pub(crate) fn new(
        protocol: fn(Host) -> Address,
        remote: SocketAddr,
        local: SocketAddr,
    ) -> Self {
        let uri = |address: SocketAddr| FaceUri(protocol(address.into())).canonical();
        Self { remote: uri(remote), local: uri(local) }
    }
}

pub(crate) enum Medium {
    Stream(Box<dyn StreamTransport>),
    Datagram(Box<dyn DatagramTransport>),
}

impl Transport {
    /// A transport that delivers every byte in order, such as TLS or a serial line.
    pub fn stream(stream: impl StreamTransport, scope: Scope) -> Self {
        Self::new(Medium::Stream(Box::new(stream)), scope, "stream://")
    }

    /// A transport that may lose, reorder or repeat datagrams.
    ///
    /// The face cuts packets to fit, and repairs losses if the other end acknowledges.
    pub fn datagram(datagrams: impl DatagramTransport, scope: Scope) -> Self {
        Self::new(Medium::Datagram(Box::new(datagrams)), scope, "datagram://")
    }

    /// Sets what the face is called in messages and status reports.
    #[must_use]
    pub fn named(self, name: impl fmt::Display) -> Self {
        Self { name: name.to_string(), ..self }
    }

    fn new(medium: Medium, scope: Scope, name: &str) -> Self {
        Self {
            medium,
            scope,
            name: name.into(),
            peer: Peer::Vouched,
            ends: None,
            udp_addresses: None,
        }
    }

    pub(crate) fn tcp(socket: impl StreamTransport + Borrow<TcpStream>, scope: Scope) -> Self {
        let tcp: &TcpStream = socket.borrow();
        let addresses = tcp.peer_addr().ok().zip(tcp.local_addr().ok());
        let ends = addresses.map(|(remote, local)| Ends::new(Address::Tcp, remote, local));
        Self { peer: Peer::Unknown, ends, ..Self::stream(socket, scope) }
    }

    /// A client of a WebSocket listener. It is never local, since any page that is open in a
    /// browser on this host can connect.
    pub(crate) fn websocket_client(socket: TcpStream, tls: Option<TlsFiles>) -> Self {
        let stream = WebSocket::accept(tune_tcp(socket), tls);
        Self { peer: Peer::Unknown, ..Self::stream(stream, Scope::NonLocal) }
    }

    pub(crate) fn udp(socket: UdpPeer) -> Self {
        let udp_addresses = socket.addresses();
        let ends = udp_addresses.map(|(remote, local)| Ends::new(Address::Udp, remote, local));
        Self { peer: Peer::Unknown, ends, udp_addresses, ..Self::datagram(socket, Scope::NonLocal) }
    }

    /// The scope is the most that the forwarder at `uri` might grant. `breaks` counts the earlier
    /// connections, so that a UDP host that answers no probe is tried at each address in turn.
    pub(crate) async fn connect(uri: &FaceUri, breaks: usize) -> io::Result<Self> {
        let connect = async {
            let transport = match &uri.0 {
                Address::Unix(path) => Self::stream(unix::connect(path).await?, uri.scope()),
                Address::Tcp(host) => {
                    Self::tcp(connect_tcp(host.addresses().await?).await?, uri.scope())
                }
                Address::Udp(host) => {
                    Self::udp(UdpPeer::connect_any(host.addresses().await?, breaks).await?)
                }
                Address::WebSocket(endpoint) => {
                    let socket = connect_tcp(endpoint.host.addresses().await?).await?;
                    Self::stream(WebSocket::connect(socket, endpoint, uri).await?, uri.scope())
                }
            };
            Ok(transport.named(uri))
        };
        timeout(CONNECT_TIMEOUT, connect).await.unwrap_or(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Transport");
        fields.field("name", &self.name).field("scope", &self.scope).finish_non_exhaustive()
    }
}

/// Any tokio byte stream. The end of the stream, or an error, closes the face.
pub trait StreamTransport: AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static> StreamTransport for T {}

/// Exchanges datagrams with one neighbour.
///
/// An error closes the face, so a datagram that merely cannot be delivered should be dropped.
///
/// ```
/// use std::io;
/// use std::task::{Context, Poll, ready};
///
/// use ndnseal_net::DatagramTransport;
/// use ndnseal_packet::Bytes;
/// use tokio::sync::mpsc::{Receiver, Sender};
///
/// struct Radio(Sender<Vec<u8>>, Receiver<Vec<u8>>);
///
/// impl DatagramTransport for Radio {
///     fn poll_send(&mut self, _: &mut Context, datagram: &[u8]) -> Poll<io::Result<()>> {
///         let _lost_if_full = self.0.try_send(datagram.to_vec());
///         Poll::Ready(Ok(()))
///     }
///
///     fn poll_receive(
///         &mut self,
///         cx: &mut Context,
///         deliver: &mut dyn FnMut(Bytes),
///     ) -> Poll<io::Result<()>> {
///         deliver(ready!(self.1.poll_recv(cx)).ok_or(io::ErrorKind::BrokenPipe)?.into());
///         Poll::Ready(Ok(()))
///     }
///
///     fn max_len(&mut self) -> usize {
///         512
///     }
/// }
/// ```
pub trait DatagramTransport: Send + Sync + 'static {
    /// Sends one datagram. After `Pending`, the same one is offered again.
    fn poll_send(&mut self, cx: &mut Context<'_>, datagram: &[u8]) -> Poll<io::Result<()>>;

    /// Waits for one or more datagrams, and gives each to `deliver`.
    ///
    /// A packet that fits one datagram is not copied, and keeps that datagram alive.
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        deliver: &mut dyn FnMut(Bytes),
    ) -> Poll<io::Result<()>>;

    /// The largest datagram that may get through, as far as the transport knows.
    ///
    /// The link calls this often, and the value may change. Less than 256 bytes counts as 256.
    fn max_len(&mut self) -> usize {
        MAX_FRAME_LEN
    }

    /// Sends the first one or more of the datagrams in `train`, and gives the bytes that it took.
    ///
    /// Each is `stride` bytes long, but the last may be shorter. A transport that can send them in
    /// one operation overrides this.
    fn poll_send_train(
        &mut self,
        cx: &mut Context<'_>,
        train: &[u8],
        stride: usize,
    ) -> Poll<io::Result<usize>> {
        let first = &train[..stride.min(train.len())];
        self.poll_send(cx, first).map_ok(|()| first.len())
    }
}

/// Which IP versions a socket that is bound to `[::]` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Families {
    /// Both, unless the system is set up otherwise.
    Default,
    /// IPv4 is left to another socket on the same port.
    Ipv6Only,
}

impl Families {
    fn apply(self, socket: socket2::SockRef, address: SocketAddr) -> io::Result<()> {
        if self == Self::Ipv6Only && address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        Ok(())
    }
}
