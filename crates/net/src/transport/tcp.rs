//! TCP sockets, set up for packets.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::Families;

/// Connections that may wait to be accepted. The system may allow fewer.
const LISTEN_BACKLOG: u32 = 4096;

/// Unsent bytes that TCP may hold. The rest waits in our queue, where its delay can be seen.
#[cfg(target_os = "linux")]
const TCP_UNSENT: u32 = 512 << 10;

/// How long a connection is idle before the system checks that its peer is still there.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);

pub(crate) async fn listen_tcp(address: SocketAddr, families: Families) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    families.apply(SockRef::from(&socket), address)?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// These options only tune, so a system that refuses one is no reason to fail.
pub(super) fn tune_tcp(socket: TcpStream) -> TcpStream {
    let _ = socket.set_nodelay(true);
    let options = SockRef::from(&socket);
    let _ = options.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER));
    #[cfg(target_os = "linux")]
    let _ = options.set_tcp_notsent_lowat(TCP_UNSENT);
    socket
}
