use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use ndnseal_forwarder::Scope;
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream};

use crate::FaceUri;
use crate::link::{Port, Stream};
use crate::uri::Address;

/// Connections that may wait to be accepted. The system may allow fewer.
const LISTEN_BACKLOG: u32 = 4096;

pub(super) enum Listener {
    Stream(Acceptor),
    Udp(Arc<Port>),
}

impl Listener {
    /// Also gives the address that was bound, and the socket file if one was made.
    pub(super) async fn bind(uri: &FaceUri) -> io::Result<(Self, FaceUri, Option<SocketFile>)> {
        let (listener, address, file) = match &uri.0 {
            Address::Unix(path) => {
                remove_if_stale(path).await?;
                let socket = Socket::Unix(UnixListener::bind(path)?);
                (Self::stream(socket), uri.0.clone(), Some(SocketFile::new(path)?))
            }
            Address::Tcp(host) => {
                let socket = host.open(bind_tcp).await?;
                let address = Address::Tcp(socket.local_addr()?.into());
                (Self::stream(Socket::Tcp(socket)), address, None)
            }
            Address::Udp(host) => {
                let port = host.open(Port::bind).await?;
                let address = Address::Udp(port.address()?.into());
                (Self::Udp(Arc::new(port)), address, None)
            }
        };
        Ok((listener, FaceUri(address), file))
    }

    fn stream(socket: Socket) -> Self {
        Self::Stream(Acceptor { socket, spare: spare_descriptor() })
    }
}

async fn bind_tcp(address: std::net::SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// Takes Unix or TCP connections.
pub(super) struct Acceptor {
    socket: Socket,
    /// Given up when descriptors run out, to accept a client and close it instead of leaving it
    /// to hang.
    spare: Option<File>,
}

enum Socket {
    Unix(UnixListener),
    Tcp(TcpListener),
}

/// A connection, with the peer's address if it has one.
pub(super) struct Accepted {
    pub(super) stream: Stream,
    pub(super) peer: Option<FaceUri>,
    pub(super) scope: Scope,
}

impl Acceptor {
    /// Gives `None` for a client that was turned away.
    pub(super) fn poll_accept(&mut self, cx: &mut Context) -> Poll<io::Result<Option<Accepted>>> {
        if let Ok(accepted) = ready!(self.socket.poll_accept(cx)) {
            return Poll::Ready(Ok(Some(accepted)));
        }
        self.spare = None;
        let refused = self.socket.poll_accept(cx).map_ok(|_| None);
        self.spare = spare_descriptor();
        refused
    }
}

impl Socket {
    fn poll_accept(&self, cx: &mut Context) -> Poll<io::Result<Accepted>> {
        match self {
            Self::Unix(socket) => socket.poll_accept(cx).map_ok(|(socket, _)| Accepted {
                stream: Stream::unix(socket),
                peer: None,
                scope: Scope::Local,
            }),
            Self::Tcp(socket) => socket.poll_accept(cx).map_ok(|(socket, peer)| Accepted {
                stream: Stream::tcp(socket),
                peer: Some(FaceUri(Address::Tcp(peer.into()))),
                scope: if peer.ip().to_canonical().is_loopback() {
                    Scope::Local
                } else {
                    Scope::NonLocal
                },
            }),
        }
    }
}

fn spare_descriptor() -> Option<File> {
    File::open("/dev/null").ok()
}

async fn remove_if_stale(path: &Path) -> io::Result<()> {
    let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(()) };
    if !metadata.file_type().is_socket() {
        return Err(io::Error::new(
            ErrorKind::AlreadyExists,
            "a file that is not a socket is there",
        ));
    }
    match UnixStream::connect(path).await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
        _ => Err(io::Error::new(ErrorKind::AddrInUse, "another program is listening there")),
    }
}

/// Removes a socket file when dropped, unless another has taken its place.
#[derive(Debug)]
pub(super) struct SocketFile {
    path: PathBuf,
    identity: (u64, u64),
}

impl SocketFile {
    fn new(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path::absolute(path)?, identity: identity(path)? })
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if identity(&self.path).is_ok_and(|identity| identity == self.identity) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    fs::symlink_metadata(path).map(|metadata| (metadata.dev(), metadata.ino()))
}
