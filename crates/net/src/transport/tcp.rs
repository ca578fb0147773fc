//! TCP sockets, set up for packets.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::timeout;

use super::Families;

/// Connections that may wait to be accepted. The system may allow fewer.
const LISTEN_BACKLOG: u32 = 4096;

/// Unsent bytes that TCP may hold. The rest waits in our queue, where its delay can be seen.
#[cfg(target_os = "linux")]
const TCP_UNSENT: u32 = 512 << 10;

/// How long a connection is idle before the system checks that its peer is still there.
const KEEPALIVE_AFTER: Duration = Duration::from_secs(60);

/// The same for a connection that we made, whose end we have to notice in order to make another.
const DIALLED_KEEPALIVE_AFTER: Duration = Duration::from_secs(10);

/// How long an address has before the next is tried beside it, as RFC 8305 recommends.
const HEAD_START: Duration = Duration::from_millis(250);

/// Connects to whichever of `addresses` answers first.
pub(super) async fn connect_tcp(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut attempts = FuturesUnordered::new();
    let mut addresses = addresses.into_iter();
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    loop {
        attempts.extend(addresses.next().map(TcpStream::connect));
        match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(socket))) => return Ok(watch_for_silence(tune_tcp(socket))),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}

/// Has the system end a connection whose bytes go unacknowledged. Unanswered Interests would be no
/// sign, since they may wait for Data that is yet to be made.
fn watch_for_silence(socket: TcpStream) -> TcpStream {
    let options = SockRef::from(&socket);
    let keepalive = TcpKeepalive::new().with_time(DIALLED_KEEPALIVE_AFTER);
    #[cfg(target_os = "linux")]
    let keepalive = keepalive.with_interval(Duration::from_secs(1));
    let _ = options.set_tcp_keepalive(&keepalive);
    #[cfg(target_os = "linux")]
    let _ = options.set_tcp_user_timeout(Some(crate::link::DEAD_AFTER));
    socket
}

pub(crate) async fn listen_tcp(address: SocketAddr, families: Families) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    families.apply(SockRef::from(&socket), address)?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// These options only tune, so a system that refuses one is no reason to fail.
pub(crate) fn tune_tcp(socket: TcpStream) -> TcpStream {
    let _ = socket.set_nodelay(true);
    let options = SockRef::from(&socket);
    let _ = options.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_AFTER));
    #[cfg(target_os = "linux")]
    let _ = options.set_tcp_notsent_lowat(TCP_UNSENT);
    socket
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_address_that_refuses_or_does_not_answer_is_passed_by() {
        let bound = || {
            let socket = TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
            (socket.local_addr().unwrap(), socket)
        };
        let [(refusing, _unused), (silent, full), (working, open)] = [(); 3].map(|()| bound());
        let _listeners = (full.listen(1).unwrap(), open.listen(1).unwrap());
        // A listener whose queue is full drops SYNs.
        let mut queued = Vec::new();
        while let Ok(Ok(socket)) = timeout(2 * HEAD_START, TcpStream::connect(silent)).await {
            queued.push(socket);
        }
        let socket = connect_tcp(vec![refusing, silent, working]).await.unwrap();
        assert_eq!(socket.peer_addr().unwrap(), working);
        let failure = connect_tcp(vec![refusing]).await.unwrap_err();
        assert_eq!(failure.kind(), io::ErrorKind::ConnectionRefused);
    }
}
