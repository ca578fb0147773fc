//! A forwarder as a face, through a WebSocket that carries one packet in each message.

use std::convert::Infallible;
use std::task::{Context, Poll};

use futures_channel::mpsc;
use futures_util::StreamExt;
use ndnseal_packet::{Frame, Interest};
use ndnseal_proto::consumer::{Face, FaceEvent};
use ndnseal_proto::fetch::Connection;
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::*;

use super::{Host, Socket};

pub(crate) struct SocketFace {
    socket: SendWrapper<Socket>,
    url: String,
    /// It needs no bound, because the consumer's task runs before the next message is taken.
    arrivals: mpsc::UnboundedReceiver<Arrival>,
}

enum Arrival {
    Frame(Box<Frame>),
    Event(FaceEvent),
}

/// Where the host puts what happens on a socket.
#[wasm_bindgen]
pub struct Inbox(mpsc::UnboundedSender<Arrival>);

#[wasm_bindgen]
impl Inbox {
    /// Takes a message. One that is malformed is dropped, as on any link.
    pub fn receive(&self, message: Vec<u8>) {
        if let Ok(Some(frame)) = Frame::decode(message.into()) {
            let _ = self.0.unbounded_send(Arrival::Frame(frame.into()));
        }
    }

    /// Notes that the socket has opened, or else that it has closed or failed to open.
    #[wasm_bindgen(js_name = setOpen)]
    pub fn set_open(&self, is_open: bool) {
        let event = if is_open { FaceEvent::Reconnected } else { FaceEvent::Disconnected };
        let _ = self.0.unbounded_send(Arrival::Event(event));
    }
}

impl SocketFace {
    pub(crate) fn new(host: &Host, url: &str) -> Self {
        let (inbox, arrivals) = mpsc::unbounded();
        let socket = SendWrapper::new(host.connect(url, Inbox(inbox)));
        Self { socket, url: url.into(), arrivals }
    }
}

impl Face for SocketFace {
    type Command = Infallible;

    fn send(&mut self, interest: Interest) {
        self.socket.send(interest.wire());
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, frames: &mut Vec<Frame>) -> Poll<FaceEvent> {
        while let Poll::Ready(Some(arrival)) = self.arrivals.poll_next_unpin(cx) {
            match arrival {
                Arrival::Frame(frame) => frames.push(*frame),
                Arrival::Event(event) => return Poll::Ready(event),
            }
        }
        if frames.is_empty() { Poll::Pending } else { Poll::Ready(FaceEvent::Progress) }
    }

    fn connection(&self) -> Connection {
        Connection::Pending
    }

    fn connect_error(&self) -> Option<String> {
        Some(format!("cannot reach {}; try later", self.url))
    }

    fn handle(&mut self, command: Infallible) {
        match command {}
    }
}

impl Drop for SocketFace {
    fn drop(&mut self) {
        self.socket.close();
    }
}
