//! Registering a face's prefixes with its forwarder.

use std::task::Context;
use std::time::Duration;

use ndnseal_forwarder::Scope;
use ndnseal_packet::Name;
use tokio::time::{Instant, timeout};

use super::Face;
use super::registration::{Failure, Report, Verb};
use crate::Error;

/// Covers the tries that a registration makes, and a forwarder that goes away meanwhile.
const REGISTER_WITHIN: Duration = Duration::from_secs(6);

impl Face {
    /// Has the forwarder send Interests under `prefix` here, now and after every reconnection.
    ///
    /// Frames that arrive meanwhile are kept for the next [`event`](Self::event).
    pub async fn register(&mut self, prefix: &Name) -> Result<(), Error> {
        self.command(prefix, Verb::Register).await.map_err(|failure| {
            let face = self.to_string();
            let prefix = prefix.clone();
            match failure {
                Failure::Refused(answer) => {
                    Error::Refused { face, prefix, code: answer.code, text: answer.text }
                }
                Failure::Unanswered => Error::Unanswered { face, prefix },
            }
        })
    }

    /// Undoes [`register`](Self::register) or [`announce`](Self::announce).
    ///
    /// Even if this fails, the prefix is not registered again on a later connection.
    pub async fn unregister(&mut self, prefix: &Name) -> Result<(), Error> {
        if !self.is_connected() {
            // The routes went with the connection.
            self.registrations.forget(prefix);
            return Ok(());
        }
        let outcome = self.command(prefix, Verb::Unregister).await;
        outcome
            .map_err(|_| Error::StillRegistered { face: self.to_string(), prefix: prefix.clone() })
    }

    /// Like [`register`](Self::register), but carried out while the face is next polled.
    ///
    /// A failure is logged as a warning, and the face keeps trying.
    pub fn announce(&mut self, prefix: &Name) {
        self.registrations.request(Instant::now(), prefix, Verb::Register, Report::ToLog);
    }

    /// Like [`unregister`](Self::unregister), but carried out while the face is next polled.
    ///
    /// A failure is logged as a warning.
    pub fn withdraw(&mut self, prefix: &Name) {
        self.registrations.request(Instant::now(), prefix, Verb::Unregister, Report::ToLog);
    }

    async fn command(&mut self, prefix: &Name, verb: Verb) -> Result<(), Failure> {
        if self.scope == Scope::NonLocal {
            // A forwarder takes commands only from local faces.
            return Err(Failure::Unanswered);
        }
        self.registrations.request(Instant::now(), prefix, verb, Report::ToCaller);
        let outcome = self.until(|face| face.registrations.take_outcome(prefix));
        timeout(REGISTER_WITHIN, outcome).await.unwrap_or_else(|_| {
            self.registrations.forget(prefix);
            Err(Failure::Unanswered)
        })
    }

    /// Queues the commands that are due, and has `cx` woken for the next.
    pub(super) fn send_commands(&mut self, cx: &mut Context) {
        while self.registrations.deadline().is_some() {
            while let Some(command) = self.registrations.poll_command(Instant::now()) {
                self.send(command);
            }
            if let Some(deadline) = self.registrations.deadline()
                && self.timer.poll_by(cx, deadline).is_pending()
            {
                return;
            }
        }
    }
}
