//! The prefixes that an application serves on its face, and the way of each Interest to its handler.

use std::task::Context;

use ndnseal_net::Face;
use ndnseal_packet::{Bytes, Frame, Interest, Name, Packet};
use tokio::sync::{mpsc, oneshot};

/// The driver's end of one handler.
pub(super) struct Handler {
    pub(super) prefix: Name,
    /// Each with its PIT token. Those that find it full are dropped, and their senders ask again.
    pub(super) interests: mpsc::Sender<(Interest, Option<Bytes>)>,
    /// Is told whether the forwarder took the prefix.
    pub(super) registered: Option<oneshot::Sender<Result<(), ndnseal_net::Error>>>,
    /// Closes when the application drops its registration.
    pub(super) wanted: oneshot::Sender<()>,
}

#[derive(Default)]
pub(super) struct Handlers(Vec<Handler>);

impl Handlers {
    pub(super) fn add(&mut self, face: &mut Face, mut handler: Handler) {
        // The face reports one outcome for a prefix, so earlier handlers that wait are told of success.
        let same = self.0.iter_mut().filter(|other| other.prefix == handler.prefix);
        for superseded in same.filter_map(|other| other.registered.take()) {
            let _ = superseded.send(Ok(()));
        }
        match face.start_registration(&handler.prefix) {
            Ok(()) => self.0.push(handler),
            Err(error) => drop(handler.registered.take().map(|reply| reply.send(Err(error)))),
        }
    }

    /// Reports finished registrations, and withdraws the prefixes that nobody serves any more.
    pub(super) fn settle(&mut self, cx: &mut Context<'_>, face: &mut Face) {
        for position in (0..self.0.len()).rev() {
            let handler = &mut self.0[position];
            if handler.registered.is_some()
                && let Some(outcome) = face.registration_outcome(&handler.prefix)
                && let Some(reply) = handler.registered.take()
            {
                let _ = reply.send(outcome);
            }
            if handler.wanted.poll_closed(cx).is_ready() {
                let prefix = self.0.remove(position).prefix;
                if self.0.iter().all(|other| other.prefix != prefix) {
                    face.withdraw(&prefix);
                    // The face sends the command when it is next polled.
                    cx.waker().wake_by_ref();
                }
            }
        }
    }

    /// Takes the Interests out of `frames`. Each goes to the latest handler of its longest prefix.
    pub(super) fn dispatch(&self, frames: &mut Vec<Frame>) {
        if self.0.is_empty() {
            return;
        }
        for frame in frames.extract_if(.., |frame| matches!(frame.packet, Packet::Interest(_))) {
            let Packet::Interest(interest) = frame.packet else { continue };
            let matching = self.0.iter().filter(|it| interest.name().starts_with(&it.prefix));
            if let Some(handler) = matching.max_by_key(|it| it.prefix.len()) {
                // The frame is a slice of a large receive buffer, which a waiting one must not hold.
                let pit_token = frame.pit_token.as_deref().map(Bytes::copy_from_slice);
                let copy = Interest::decode(Bytes::copy_from_slice(interest.wire()));
                let _ =
                    handler.interests.try_send((copy.expect("it was decoded before"), pit_token));
            }
        }
    }
}
