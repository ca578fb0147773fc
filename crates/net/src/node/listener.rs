//! The sockets at which a node accepts faces.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use ndnseal_forwarder::Scope;
use tokio::net::TcpListener;

use crate::transport::{Ends, Families, Peer, Port, listen_tcp, tune_tcp};
use crate::unix::{self, SocketFile};
use crate::uri::{Address, Endpoint, Host};
use crate::{FaceUri, TlsFiles, Transport};

pub(super) enum Listener {
    Stream(Acceptor),
    Udp(Arc<Port>),
}

/// A listener that has just been bound.
pub(super) struct Bound {
    pub(super) listener: Listener,
    /// With port 0 resolved.
    pub(super) uri: FaceUri,
    pub(super) file: Option<SocketFile>,
}

impl Bound {
    pub(super) async fn new(uri: &FaceUri, families: Families) -> io::Result<Self> {
        match &uri.0 {
            Address::Unix(path) => {
                let (socket, file) = unix::SocketListener::bind(path).await?;
                let listener = Listener::Stream(Acceptor::new(Accepting::Unix(socket))?);
                Ok(Self { listener, uri: uri.clone(), file: Some(file) })
            }
            Address::Tcp(host) => {
                let socket = host.open(|address| listen_tcp(address, families)).await?;
                let uri = FaceUri(Address::Tcp(socket.local_addr()?.into()));
                let listener = Listener::Stream(Acceptor::new(Accepting::Tcp(socket))?);
                Ok(Self { listener, uri, file: None })
            }
            Address::WebSocket(endpoint) => {
                // A file that cannot be used is reported now, and not at the first client.
                endpoint.tls.as_ref().map(TlsFiles::acceptor).transpose()?;
                let socket = endpoint.host.open(|address| listen_tcp(address, families)).await?;
                let bound = Endpoint { host: socket.local_addr()?.into(), ..*endpoint.clone() };
                let socket = Accepting::WebSocket(socket, endpoint.tls.clone());
                let listener = Listener::Stream(Acceptor::new(socket)?);
                Ok(Self { listener, uri: FaceUri(Address::WebSocket(bound.into())), file: None })
            }
            Address::Udp(host) => {
                let port = host.open(|address| Port::bind(address, families)).await?;
                let uri = FaceUri(Address::Udp(port.address()?.into()));
                Ok(Self { listener: Listener::Udp(Arc::new(port)), uri, file: None })
            }
        }
    }
}

/// Takes Unix, TCP or WebSocket connections.
pub(super) struct Acceptor {
    socket: Accepting,
    /// Given up when descriptors run out, to accept a client and close it instead of leaving it
    /// to hang.
    spare: Option<File>,
}

enum Accepting {
    Unix(unix::SocketListener),
    Tcp(TcpListener),
    WebSocket(TcpListener, Option<TlsFiles>),
}

impl Acceptor {
    /// Fails if no descriptor would be left for even one client.
    fn new(socket: Accepting) -> io::Result<Self> {
        let spare = unix::spare_descriptor().ok();
        match unix::spare_descriptor() {
            Err(error) if unix::is_out_of_descriptors(&error) => Err(error),
            _ => Ok(Self { socket, spare }),
        }
    }

    /// Gives `None` for a client that was turned away for want of a descriptor. A client with no
    /// address is named after `uri`.
    pub(super) fn poll_accept(
        &mut self,
        cx: &mut Context,
        uri: &FaceUri,
    ) -> Poll<io::Result<Option<Transport>>> {
        match ready!(self.socket.poll_accept(cx, uri)) {
            Err(error) if unix::is_out_of_descriptors(&error) => {}
            outcome => return Poll::Ready(outcome.map(Some)),
        }
        self.spare = None;
        let refused = self.socket.poll_accept(cx, uri).map_ok(|_| None);
        self.spare = unix::spare_descriptor().ok();
        refused
    }
}

impl Accepting {
    fn poll_accept(&self, cx: &mut Context, uri: &FaceUri) -> Poll<io::Result<Transport>> {
        let transport = match self {
            Self::Unix(socket) => {
                let socket = ready!(socket.poll_accept(cx))?;
                let peer = unix::peer_user(&socket).map_or(Peer::Unknown, Peer::User);
                let ends =
                    Some(Ends { remote: unix::descriptor_uri(&socket), local: uri.to_string() });
                Transport { peer, ends, ..Transport::stream(socket, Scope::Local).named(uri) }
            }
            Self::Tcp(socket) => {
                let (socket, peer) = ready!(socket.poll_accept(cx))?;
                let is_loopback = peer.ip().to_canonical().is_loopback();
                let scope = if is_loopback { Scope::Local } else { Scope::NonLocal };
                Transport::tcp(tune_tcp(socket), scope).named(FaceUri(Address::Tcp(peer.into())))
            }
            Self::WebSocket(socket, tls) => {
                let (socket, peer) = ready!(socket.poll_accept(cx))?;
                // NFD's name for such a face.
                let name = format!("wsclient://{}", Host::from(peer));
                Transport::websocket_client(socket, tls.clone()).named(name)
            }
        };
        Poll::Ready(Ok(transport))
    }
}
