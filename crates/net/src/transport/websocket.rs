//! WebSocket connections, in which each binary message is one packet, presented as byte streams.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use futures_util::{SinkExt, StreamExt};
use ndnseal_packet::{MAX_FRAME_LEN, tlv};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{WebSocketStream, accept_async_with_config, client_async_with_config};

use super::{CONNECT_TIMEOUT, StreamTransport, TlsFiles};
use crate::FaceUri;
use crate::uri::Endpoint;

/// What each connection reads and writes at once. The library's defaults would take 1 GB for a
/// node's 4,096 faces.
const BUFFER_LEN: usize = 16 << 10;

type Messages = WebSocketStream<Box<dyn StreamTransport>>;

pub(crate) struct WebSocket {
    state: WebSocketState,
    /// The rest of a message that did not fit the last read.
    unread: Bytes,
    /// Bytes that were written and are not yet messages.
    unsent: BytesMut,
}

enum WebSocketState {
    /// The mutex is never locked. It only makes the future `Sync`.
    Accepting(Mutex<BoxFuture<'static, io::Result<Messages>>>),
    Open(Box<Messages>),
    Failed,
}

impl WebSocket {
    /// Makes the handshake of a client.
    pub(crate) async fn connect(
        socket: impl StreamTransport,
        to: &Endpoint,
        uri: &FaceUri,
    ) -> io::Result<Self> {
        let stream: Box<dyn StreamTransport> = match &to.tls {
            Some(files) => {
                let name = to.host.name().to_owned().try_into().map_err(io::Error::other)?;
                Box::new(
                    files.connector()?.connect(name, socket).await.map_err(super::tls::explain)?,
                )
            }
            None => Box::new(socket),
        };
        let handshake = client_async_with_config(uri.to_string(), stream, config());
        Ok(Self::new(WebSocketState::Open(Box::new(handshake.await.map_err(io_error)?.0))))
    }

    /// The server's end, which makes its handshake while it is read. So a slow client holds a
    /// face like any other, and delays nobody.
    pub(crate) fn accept(socket: TcpStream, tls: Option<TlsFiles>) -> Self {
        let handshake = async move {
            let stream: Box<dyn StreamTransport> = match tls {
                Some(files) => Box::new(files.acceptor()?.accept(socket).await?),
                None => Box::new(socket),
            };
            accept_async_with_config(stream, config()).await.map_err(io_error)
        };
        let limited = async { timeout(CONNECT_TIMEOUT, handshake).await? };
        Self::new(WebSocketState::Accepting(Mutex::new(Box::pin(limited))))
    }

    fn new(state: WebSocketState) -> Self {
        Self { state, unread: Bytes::new(), unsent: BytesMut::new() }
    }

    /// Hands the socket each whole packet that has been written.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let messages = ready!(self.state.poll_open(cx))?;
        while let Ok(Some(len)) = tlv::peek_len(&self.unsent)
            && len <= self.unsent.len()
        {
            ready!(messages.poll_ready_unpin(cx)).map_err(io_error)?;
            let packet = self.unsent.split_to(len).freeze();
            messages.start_send_unpin(Message::Binary(packet)).map_err(io_error)?;
        }
        Poll::Ready(Ok(()))
    }
}

impl WebSocketState {
    fn poll_open(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<&mut Messages>> {
        if let Self::Accepting(handshake) = self {
            let handshake = handshake.get_mut().unwrap_or_else(PoisonError::into_inner);
            let outcome = ready!(handshake.as_mut().poll(cx));
            *self = Self::Failed;
            *self = Self::Open(Box::new(outcome?));
        }
        Poll::Ready(match self {
            Self::Open(messages) => Ok(messages),
            _ => Err(ErrorKind::NotConnected.into()),
        })
    }
}

impl AsyncRead for WebSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.unread.is_empty() {
            let messages = ready!(self.state.poll_open(cx))?;
            match ready!(messages.poll_next_unpin(cx)).transpose().map_err(io_error)? {
                Some(Message::Binary(packet))
                    if tlv::peek_len(&packet) == Ok(Some(packet.len())) =>
                {
                    self.unread = packet;
                }
                Some(Message::Binary(_) | Message::Text(_)) => {
                    let cause = "a WebSocket message is not one NDN packet";
                    return Poll::Ready(Err(io::Error::new(ErrorKind::InvalidData, cause)));
                }
                Some(Message::Close(_)) | None => return Poll::Ready(Ok(())),
                // The library answers pings. Other faces get a turn, in case there is a flood.
                Some(_) => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
        }
        let len = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(len));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for WebSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_send(cx))?;
        let len = bytes.len().min(BUFFER_LEN);
        self.unsent.extend_from_slice(&bytes[..len]);
        Poll::Ready(Ok(len))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        ready!(self.state.poll_open(cx))?.poll_flush_unpin(cx).map_err(io_error)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        ready!(self.state.poll_open(cx))?.poll_close_unpin(cx).map_err(io_error)
    }
}

fn config() -> Option<WebSocketConfig> {
    let config =
        WebSocketConfig::default().read_buffer_size(BUFFER_LEN).write_buffer_size(BUFFER_LEN);
    // A peer that pings and never reads must not pile up pongs.
    let config = config.max_write_buffer_size(8 * BUFFER_LEN);
    Some(config.max_message_size(Some(MAX_FRAME_LEN)).max_frame_size(Some(MAX_FRAME_LEN)))
}

fn io_error(error: tungstenite::Error) -> io::Error {
    match error {
        tungstenite::Error::Io(error) => error,
        other => io::Error::other(other),
    }
}
