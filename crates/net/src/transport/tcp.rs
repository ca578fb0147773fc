//! TCP sockets, set up for packets.

use std::borrow::Borrow;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{Instant, timeout};

use super::Families;
use crate::link::DEAD_AFTER;
use crate::timer::Timer;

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
pub(super) async fn connect_tcp(addresses: Vec<SocketAddr>) -> io::Result<DialledTcp> {
    let mut attempts = FuturesUnordered::new();
    let mut addresses = addresses.into_iter();
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    loop {
        attempts.extend(addresses.next().map(TcpStream::connect));
        match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(socket))) => return Ok(DialledTcp::new(tune_tcp(socket))),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}

/// A connection that we made, which the system ends if the peer is quiet and acknowledges nothing.
///
/// Unanswered Interests would be no sign, since they may wait for Data that is yet to be made. Nor
/// are late Acks while bytes arrive: on a slow link, they queue behind the Data.
pub(super) struct DialledTcp {
    socket: TcpStream,
    last_read: Instant,
    timer: Timer,
    is_quiet: bool,
}

impl DialledTcp {
    fn new(socket: TcpStream) -> Self {
        let keepalive = TcpKeepalive::new().with_time(DIALLED_KEEPALIVE_AFTER);
        #[cfg(target_os = "linux")]
        let keepalive = keepalive.with_interval(Duration::from_secs(1));
        let _ = SockRef::from(&socket).set_tcp_keepalive(&keepalive);
        Self { socket, last_read: Instant::now(), timer: Timer::default(), is_quiet: false }
    }

    fn set_quiet(&mut self, is_quiet: bool) {
        self.is_quiet = is_quiet;
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(&self.socket).set_tcp_user_timeout(is_quiet.then_some(DEAD_AFTER));
    }
}

impl Borrow<TcpStream> for DialledTcp {
    fn borrow(&self) -> &TcpStream {
        &self.socket
    }
}

impl AsyncRead for DialledTcp {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.socket).poll_read(cx, buffer);
        if read.is_ready() {
            self.last_read = Instant::now();
            if self.is_quiet {
                self.set_quiet(false);
            }
            return read;
        }
        // The system looks at the limit only when it retransmits, so it has to know of it early.
        let quiet_at = self.last_read + DEAD_AFTER / 2;
        while !self.is_quiet && self.timer.poll_by(cx, quiet_at).is_ready() {
            if quiet_at <= Instant::now() {
                self.set_quiet(true);
            }
        }
        Poll::Pending
    }
}

impl AsyncWrite for DialledTcp {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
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
        assert_eq!(socket.socket.peer_addr().unwrap(), working);
        let failure = connect_tcp(vec![refusing]).await.err().unwrap();
        assert_eq!(failure.kind(), io::ErrorKind::ConnectionRefused);
    }
}
