//! tokio and the faces of `ndnseal-net`, as a [`Consumer`](ndnseal_proto::consumer::Consumer) uses them.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use ndnseal_net::{Event, Face};
use ndnseal_packet::{Frame, Interest};
use ndnseal_proto::consumer::{self, FaceEvent, Runtime};
use ndnseal_proto::fetch::Connection;
use ndnseal_proto::source::Timer;
use ndnseal_security::Timestamp;

use super::handlers::{Handler, Handlers};

/// Past this many unsent bytes an application's packets are dropped, as on a congested link.
const MAX_BACKLOG: usize = 4 << 20;

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The tokio runtime of whichever task calls it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tokio;

impl Timer for Tokio {
    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }

    fn sleep(&self, duration: Duration) -> Task {
        Box::pin(tokio::time::sleep(duration))
    }
}

impl Runtime for Tokio {
    fn time(&self) -> Timestamp {
        crate::now()
    }

    fn spawn(&self, task: Task) {
        tokio::spawn(task);
    }
}

/// A face, with the prefixes that an [`App`](super::App) serves on it.
pub(super) struct ClientFace {
    face: Face,
    handlers: Handlers,
}

pub(super) enum AppCommand {
    Send(Frame),
    Serve(Handler),
}

impl From<Face> for ClientFace {
    fn from(face: Face) -> Self {
        Self { face, handlers: Handlers::default() }
    }
}

impl consumer::Face for ClientFace {
    type Command = AppCommand;

    fn send(&mut self, interest: Interest) {
        self.face.send(interest);
    }

    fn poll_event(&mut self, cx: &mut Context<'_>, frames: &mut Vec<Frame>) -> Poll<FaceEvent> {
        let event = self.face.poll_event(cx, frames);
        self.handlers.settle(cx, &mut self.face);
        self.handlers.dispatch(frames);
        event.map(|event| match event {
            Event::Disconnected => FaceEvent::Disconnected,
            Event::Reconnected => FaceEvent::Reconnected,
            _ => FaceEvent::Progress,
        })
    }

    fn connection(&self) -> Connection {
        if self.face.is_connected() {
            Connection::Up
        } else if self.face.connect_error().is_some() {
            Connection::Down
        } else {
            Connection::Pending
        }
    }

    fn connect_error(&self) -> Option<String> {
        self.face.connect_error().map(|error| error.to_string())
    }

    fn handle(&mut self, command: AppCommand) {
        match command {
            AppCommand::Send(_) if self.face.backlog() > MAX_BACKLOG => {}
            AppCommand::Send(frame) => self.face.send(frame),
            AppCommand::Serve(handler) => self.handlers.add(&mut self.face, handler),
        }
    }

    fn stop(&mut self) {
        self.handlers = Handlers::default();
    }
}
