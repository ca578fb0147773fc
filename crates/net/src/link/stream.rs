use std::io::{self, ErrorKind};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use ndnseal_packet::{Frame, MAX_FRAME_LEN, tlv, types};
use socket2::SockRef;
use tokio::net::{TcpStream, UnixStream};

use super::outbox::Outbox;
use super::{Input, Reassembler, receive};

/// A Unix socket has no autotuning, and its default of 208 KiB is less than one read.
const UNIX_SEND_BUFFER: usize = 1 << 20;

/// Unsent bytes that TCP may hold. The rest waits in our queue, where its delay can be seen.
#[cfg(target_os = "linux")]
const TCP_UNSENT: u32 = 512 << 10;

/// A Unix or TCP connection.
#[derive(Debug)]
pub(crate) struct Stream {
    socket: Socket,
    pub(super) outbox: Outbox,
    /// The start of a frame whose end has not arrived.
    partial: Vec<u8>,
    fragments: Reassembler,
}

#[derive(Debug)]
enum Socket {
    Unix(UnixStream),
    Tcp(TcpStream),
}

/// tokio's two streams have the same readiness methods, but no trait for them.
macro_rules! either {
    ($socket:expr, $($call:tt)*) => {
        match &$socket {
            Socket::Unix(socket) => socket.$($call)*,
            Socket::Tcp(socket) => socket.$($call)*,
        }
    };
}

// Socket options only tune, so a system that refuses one is no reason to fail.
impl Stream {
    pub(crate) fn unix(socket: UnixStream) -> Self {
        let _ = SockRef::from(&socket).set_send_buffer_size(UNIX_SEND_BUFFER);
        Self::new(Socket::Unix(socket))
    }

    pub(crate) fn tcp(socket: TcpStream) -> Self {
        let _ = socket.set_nodelay(true);
        let probes = socket2::TcpKeepalive::new().with_time(std::time::Duration::from_secs(60));
        let _ = SockRef::from(&socket).set_tcp_keepalive(&probes);
        #[cfg(target_os = "linux")]
        let _ = SockRef::from(&socket).set_tcp_notsent_lowat(TCP_UNSENT);
        Self::new(Socket::Tcp(socket))
    }

    fn new(socket: Socket) -> Self {
        let (outbox, partial, fragments) = Default::default();
        Self { socket, outbox, partial, fragments }
    }

    pub(super) fn poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while self.outbox.len() > 0 {
            ready!(either!(self.socket, poll_write_ready(cx)))?;
            match self.outbox.write_with(|slices| either!(self.socket, try_write_vectored(slices)))
            {
                Err(error) if !is_transient(&error) => return Poll::Ready(Err(error)),
                _ => {}
            }
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context,
        input: &mut Input,
        frames: &mut Vec<Frame>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(either!(self.socket, poll_read_ready(cx)))?;
            let (buffer, may_lend) = input.buffers.next();
            buffer.extend_from_slice(&self.partial);
            match either!(self.socket, try_read_buf(buffer)) {
                Ok(0) => return Poll::Ready(Err(ErrorKind::UnexpectedEof.into())),
                Ok(_) => {}
                Err(error) if is_transient(&error) => continue,
                Err(error) => return Poll::Ready(Err(error)),
            }
            while let Some(len) = frame_len(buffer).inspect_err(|_| input.malformed += 1)? {
                let wire = if may_lend {
                    buffer.split_to(len).freeze()
                } else {
                    let copy = Bytes::copy_from_slice(&buffer[..len]);
                    buffer.advance(len);
                    copy
                };
                receive(wire, &mut self.fragments, &mut input.malformed, frames);
            }
            self.partial.clear();
            self.partial.reserve_exact(buffer.len());
            self.partial.extend_from_slice(buffer);
            return Poll::Ready(Ok(()));
        }
    }

    pub(super) fn sweep(&mut self) {
        self.outbox.sweep();
        self.partial.shrink_to_fit();
        self.fragments.sweep();
    }
}

/// The size of the first frame, once all of it is there. A stream cannot recover from an error.
#[inline]
fn frame_len(bytes: &[u8]) -> io::Result<Option<usize>> {
    let is_packet =
        |&typ: &u8| matches!(typ.into(), types::INTEREST | types::DATA | types::LP_PACKET);
    match tlv::peek_len(bytes) {
        Ok(len) if bytes.first().is_none_or(is_packet) && len <= Some(MAX_FRAME_LEN) => {
            Ok(len.filter(|&len| len <= bytes.len()))
        }
        _ => {
            Err(io::Error::new(ErrorKind::InvalidData, "not an NDN packet of at most 8,800 bytes"))
        }
    }
}

pub(super) fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
