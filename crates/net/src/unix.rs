//! All that this crate asks of Unix: its sockets and their files, descriptors, users and route MTUs.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::task::{Context, Poll};
use std::time::Duration;

use rustix::io::Errno;
use socket2::SockRef;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::sleep;

/// A Unix socket has no autotuning, and its default of 208 KiB is less than one read.
const SEND_BUFFER: usize = 1 << 20;

/// The pause before a full listen queue is tried again.
const RETRY_AFTER: Duration = Duration::from_millis(20);

/// Waits while the listen queue is full, as TCP would.
pub(crate) async fn connect(path: &Path) -> io::Result<UnixStream> {
    loop {
        match UnixStream::connect(path).await {
            Err(error) if error.kind() == ErrorKind::WouldBlock => sleep(RETRY_AFTER).await,
            outcome => return outcome.map(tune),
        }
    }
}

fn tune(socket: UnixStream) -> UnixStream {
    let _ = SockRef::from(&socket).set_send_buffer_size(SEND_BUFFER);
    socket
}

/// A listening Unix socket.
pub(crate) struct SocketListener(UnixListener);

impl SocketListener {
    /// A socket file that nobody listens on is replaced.
    pub(crate) async fn bind(path: &Path) -> io::Result<(Self, SocketFile)> {
        remove_if_stale(path).await?;
        let socket = UnixListener::bind(path)?;
        let file = SocketFile { path: path::absolute(path)?, identity: identity(path)? };
        Ok((Self(socket), file))
    }

    pub(crate) fn poll_accept(&self, cx: &mut Context) -> Poll<io::Result<UnixStream>> {
        self.0.poll_accept(cx).map_ok(|(socket, _)| tune(socket))
    }
}

async fn remove_if_stale(path: &Path) -> io::Result<()> {
    let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(()) };
    if !metadata.file_type().is_socket() {
        let problem = "a file that is not a socket is there";
        return Err(io::Error::new(ErrorKind::AlreadyExists, problem));
    }
    match UnixStream::connect(path).await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
        _ => Err(io::Error::new(ErrorKind::AddrInUse, "another program is listening there")),
    }
}

/// Removes a socket file when dropped, unless another has taken its place.
#[derive(Debug)]
pub(crate) struct SocketFile {
    path: PathBuf,
    identity: (u64, u64),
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

pub(crate) const ROOT: u32 = 0;

pub(crate) fn own_user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The user who connected, as the kernel vouches.
pub(crate) fn peer_user(socket: &UnixStream) -> Option<u32> {
    socket.peer_cred().ok().map(|credentials| credentials.uid())
}

/// What NFD calls the other end of a Unix socket, which has no address.
pub(crate) fn descriptor_uri(socket: &UnixStream) -> String {
    format!("fd://{}", socket.as_raw_fd())
}

/// A descriptor that is held only so that it can be given up.
pub(crate) fn spare_descriptor() -> io::Result<File> {
    File::open("/dev/null")
}

pub(crate) fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// Whether a datagram was too large for an interface or a router.
pub(crate) fn is_too_large(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::MSGSIZE)
}

/// The MTU of the route of a socket that is connected to `peer`.
#[cfg(target_os = "linux")]
pub(crate) fn route_mtu(socket: &UdpSocket, peer: SocketAddr) -> io::Result<usize> {
    use rustix::net::sockopt::{ip_mtu, ipv6_mtu};
    let mtu = if peer.is_ipv4() { ip_mtu(socket) } else { ipv6_mtu(socket) }?;
    Ok(mtu as usize)
}

/// Only Linux tells it.
#[cfg(not(target_os = "linux"))]
pub(crate) fn route_mtu(_: &UdpSocket, _: SocketAddr) -> io::Result<usize> {
    Err(ErrorKind::Unsupported.into())
}
