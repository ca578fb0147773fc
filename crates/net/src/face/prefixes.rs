//! Registering a face's prefixes with its forwarder.

use std::task::Context;
use std::time::Duration;

use ndnseal_forwarder::Scope;
use ndnseal_packet::Name;
use tokio::time::{Instant, timeout};

use super::registration::Failure;
use super::{Credentials, Face, Report, Verb};
use crate::{Error, RegistrationKey};

/// Beyond the tries that a registration makes, for a forwarder that goes away meanwhile.
const MARGIN: Duration = Duration::from_secs(2);

impl Face {
    /// Has prefixes registered by `/localhop`, as a forwarder on another host requires. Call it
    /// before the first is. [`RegistrationKey`] has an example.
    ///
    /// While it is polled, the face then renews each route every 20 s, and answers Interests for
    /// the certificates of `key`. A route that is not renewed ends after 60 s.
    pub fn set_registration_key(&mut self, key: RegistrationKey) {
        self.registrations.set_credentials(key.0);
    }

    /// Has the forwarder hand this face's prefixes on to its routing daemon, so that other hosts
    /// can reach them. Call it before the first is registered.
    ///
    /// `/` stays on this host, and so does a prefix that starts with a keyword.
    pub fn expose_prefixes(&mut self) {
        self.registrations.options.exposes = true;
    }

    /// False if the face has a registration key, and `prefix` is not under its identity. Some
    /// forwarders accept such a prefix, and ours does not.
    pub fn is_entitled_to(&self, prefix: &Name) -> bool {
        match self.registrations.credentials() {
            Credentials::Digest => true,
            Credentials::Key(signer) => prefix.starts_with(signer.certificate().identity()),
        }
    }

    /// Has the forwarder send Interests under `prefix` here, now and after every reconnection.
    ///
    /// Frames that arrive meanwhile are kept for the next [`event`](Self::event).
    pub async fn register(&mut self, prefix: &Name) -> Result<(), Error> {
        let outcome = self.command(prefix, Verb::Register).await;
        outcome.map_err(|failure| self.explain(prefix, failure))
    }

    /// Like [`register`](Self::register), for a caller that polls the face itself, and then asks
    /// for the [outcome](Self::registration_outcome).
    pub fn start_registration(&mut self, prefix: &Name) -> Result<(), Error> {
        self.request(prefix, Verb::Register).map_err(|failure| self.explain(prefix, failure))
    }

    /// How a [started](Self::start_registration) registration ended, once it has.
    pub fn registration_outcome(&mut self, prefix: &Name) -> Option<Result<(), Error>> {
        let outcome = self.registrations.take_outcome(prefix)?;
        Some(outcome.map_err(|failure| self.explain(prefix, failure)))
    }

    fn explain(&self, prefix: &Name, failure: Failure) -> Error {
        let (face, prefix) = (self.to_string(), prefix.clone());
        match (failure, self.registrations.credentials()) {
            (Failure::Refused(answer), _) => {
                Error::Refused { face, prefix, code: answer.code, text: answer.text }
            }
            (Failure::Unsigned(cause), Credentials::Key(signer)) => {
                let key = signer.certificate().key_name().clone();
                Error::UnusableKey { key, cause: Box::new(cause) }
            }
            (_, Credentials::Key(_)) => Error::UnansweredRemotely { face, prefix },
            (_, Credentials::Digest) => Error::Unanswered { face, prefix },
        }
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

    fn request(&mut self, prefix: &Name, verb: Verb) -> Result<(), Failure> {
        let has_key = matches!(self.registrations.credentials(), Credentials::Key(_));
        if self.scope == Scope::NonLocal && !has_key {
            // A forwarder takes `/localhost` commands only from local faces.
            return Err(Failure::Unanswered);
        }
        self.registrations.request(Instant::now(), prefix, verb, Report::ToCaller);
        Ok(())
    }

    async fn command(&mut self, prefix: &Name, verb: Verb) -> Result<(), Failure> {
        self.request(prefix, verb)?;
        let limit = self.registrations.time_to_outcome() + MARGIN;
        let outcome = self.until(|face| face.registrations.take_outcome(prefix));
        timeout(limit, outcome).await.unwrap_or_else(|_| {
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
