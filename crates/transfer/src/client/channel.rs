//! What the driver needs of a source: Interests go in, and frames come out.

use std::task::{Context, Poll};

use ndnseal_net::{Event, Face};
use ndnseal_packet::{Frame, Interest};

/// The methods that a [`Face`] has mean the same here.
pub(crate) trait Channel: Send {
    fn send(&mut self, interest: Interest);

    fn poll_event(&mut self, cx: &mut Context<'_>, frames: &mut Vec<Frame>) -> Poll<Event>;

    fn is_connected(&self) -> bool;

    fn connect_error(&self) -> Option<ndnseal_net::Error>;

    /// Whether it answers every Interest, sets its own pace, and does best with long runs of segments.
    fn is_bulk(&self) -> bool {
        false
    }

    /// Ends a burst of Interests. If `will_continue`, nobody is held up by a short wait for the next.
    fn end_burst(&mut self, _will_continue: bool) {}
}

impl Channel for Face {
    fn send(&mut self, interest: Interest) {
        Face::send(self, interest);
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, frames: &mut Vec<Frame>) -> Poll<Event> {
        Face::poll_event(self, cx, frames)
    }

    fn is_connected(&self) -> bool {
        Face::is_connected(self)
    }

    fn connect_error(&self) -> Option<ndnseal_net::Error> {
        Face::connect_error(self)
    }
}
