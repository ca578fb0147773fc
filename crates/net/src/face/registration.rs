//! Keeping prefixes registered, as a state machine.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;
use ndnseal_forwarder::management::Response;
use ndnseal_packet::{Frame, Interest, Name, Packet};
use tokio::time::Instant;

use super::credentials::{CommandOptions, Credentials, Verb};

/// Commands that await their answers. More would only wait in the forwarder, and time out there.
const MAX_IN_FLIGHT: usize = 32;

const MAX_SILENCES: u32 = 4;

/// The pause after the last of those, and after a forwarder has asked us to come back later.
const PAUSE: Duration = Duration::from_secs(1);

const FORBIDDEN: u64 = 403;
const UNAVAILABLE: u64 = 503;

/// The prefixes of one face.
#[derive(Debug, Default)]
pub struct Registrations {
    credentials: Credentials,
    pub(super) options: CommandOptions,
    prefixes: HashMap<Name, Registration>,
    /// The prefixes that need a command, by the time when it is due.
    schedule: BTreeSet<(Instant, Name)>,
    /// Oldest first.
    in_flight: Vec<Command>,
    failures: u64,
}

/// What became of a frame that arrived.
pub enum Screened {
    /// It is for the application.
    Passed,
    /// It answers a command.
    Taken,
    /// It asks for a certificate of our key, and this is the answer to send.
    Answered(Box<Frame>),
}

/// Who hears how a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Report {
    /// Someone waits for [`Registrations::take_outcome`].
    ToCaller,
    /// Nobody awaits the outcome, so a failure is a warning.
    ToLog,
}

/// Why a request failed.
#[derive(Clone, Debug)]
pub enum Failure {
    Refused(Response),
    Unanswered,
    Unsigned(ndnseal_security::Error),
}

#[derive(Debug)]
struct Registration {
    verb: Verb,
    report: Report,
    /// Its place in the schedule, if it has one.
    due: Option<Instant>,
    silences: u32,
    refusals: u32,
    outcome: Option<Result<(), Failure>>,
}

#[derive(Debug)]
struct Command {
    name: Name,
    /// `None` once a later request has made the answer irrelevant.
    prefix: Option<Name>,
    expiry: Instant,
}

impl Registrations {
    pub(crate) fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub(crate) fn set_credentials(&mut self, credentials: Credentials) {
        self.credentials = credentials;
    }

    /// How long all the tries of one request can take.
    pub(crate) fn time_to_outcome(&self) -> Duration {
        self.credentials.timeouts().answer_within * MAX_SILENCES
    }

    /// Replaces whatever was asked for `prefix` before.
    pub fn request(&mut self, now: Instant, prefix: &Name, verb: Verb, report: Report) {
        if self.options.exposes && prefix.is_empty() && verb == Verb::Register {
            tracing::warn!(
                "/ is not exposed, since it would be everyone's default route; serve names that share a prefix"
            );
        }
        self.forget(prefix);
        let prefix = prefix.detached();
        let registration =
            Registration { verb, report, due: Some(now), silences: 0, refusals: 0, outcome: None };
        self.prefixes.insert(prefix.clone(), registration);
        self.schedule.insert((now, prefix));
    }

    /// Stops asking about `prefix`, and tells the forwarder nothing.
    pub(crate) fn forget(&mut self, prefix: &Name) {
        let Some((prefix, registration)) = self.prefixes.remove_entry(prefix) else { return };
        for command in &mut self.in_flight {
            command.prefix.take_if(|asked| *asked == prefix);
        }
        if let Some(due) = registration.due {
            self.schedule.remove(&(due, prefix));
        }
    }

    /// Starts over, for a new connection, on which the forwarder knows no prefix.
    pub fn restart(&mut self, now: Instant) {
        self.schedule.clear();
        self.in_flight.clear();
        for (prefix, registration) in std::mem::take(&mut self.prefixes) {
            if registration.verb == Verb::Register || registration.report == Report::ToCaller {
                self.request(now, &prefix, registration.verb, registration.report);
            }
        }
    }

    /// `None` while there is hope. Only a prefix that was registered is remembered afterwards.
    pub fn take_outcome(&mut self, prefix: &Name) -> Option<Result<(), Failure>> {
        let registration = self.prefixes.get_mut(prefix)?;
        let outcome = registration.outcome.take()?;
        registration.report = Report::ToLog;
        if outcome.is_err() || registration.verb == Verb::Unregister {
            self.forget(prefix);
        }
        Some(outcome)
    }

    /// When [`poll_command`](Self::poll_command) next has something to do.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let expiry = self.in_flight.first().map(|command| command.expiry);
        if self.in_flight.len() == MAX_IN_FLIGHT {
            return expiry;
        }
        let due = self.schedule.first().map(|(due, _)| *due);
        expiry.into_iter().chain(due).min()
    }

    /// The next command that is due.
    pub fn poll_command(&mut self, now: Instant) -> Option<Interest> {
        while self.in_flight.first().is_some_and(|command| command.expiry <= now) {
            if let Some(prefix) = self.in_flight.remove(0).prefix {
                self.handle_failure(now, prefix, Failure::Unanswered);
            }
        }
        if self.in_flight.len() == MAX_IN_FLIGHT || self.schedule.first()?.0 > now {
            return None;
        }
        let (_, prefix) = self.schedule.pop_first()?;
        let registration = self.prefixes.get_mut(&prefix)?;
        registration.due = None;
        let interest = match self.credentials.command(registration.verb, &prefix, self.options) {
            Ok(interest) => interest,
            Err(error) => {
                self.handle_failure(now, prefix, Failure::Unsigned(error));
                return None;
            }
        };
        self.in_flight.push(Command {
            name: interest.name().clone(),
            prefix: Some(prefix),
            expiry: now + interest.lifetime(),
        });
        Some(interest)
    }

    /// Deals with a frame that belongs to the registrations.
    pub fn screen(&mut self, now: Instant, frame: &Frame) -> Screened {
        let (name, content) = match &frame.packet {
            Packet::Data(data) => (data.name(), Some(data.content())),
            Packet::Nack(interest, _) => (interest.name(), None),
            Packet::Interest(interest) => {
                let Some(certificate) = self.credentials.certificate_for(interest) else {
                    return Screened::Passed;
                };
                let mut answer = Frame::from(certificate);
                answer.pit_token = frame.pit_token.clone();
                return Screened::Answered(Box::new(answer));
            }
        };
        let Some(index) = self.in_flight.iter().position(|command| command.name == *name) else {
            return Screened::Passed;
        };
        // A Nack or nonsense counts as silence: NFD Nacks until its RIB has started.
        let Some(Ok(response)) = content.map(Response::decode) else { return Screened::Taken };
        let Some(prefix) = self.in_flight.remove(index).prefix else { return Screened::Taken };
        self.options.challenge = response.challenge.unwrap_or(self.options.challenge);
        if response.code == 200 {
            self.handle_success(now, &prefix);
        } else {
            tracing::debug!(%prefix, code = response.code, "command refused");
            self.handle_failure(now, prefix, Failure::Refused(response));
        }
        Screened::Taken
    }

    fn handle_success(&mut self, now: Instant, prefix: &Name) {
        let Some(registration) = self.prefixes.get_mut(prefix) else { return };
        registration.outcome = Some(Ok(()));
        registration.silences = 0;
        registration.refusals = 0;
        if let Some(period) = self.credentials.timeouts().renew_after
            && registration.verb == Verb::Register
        {
            registration.due = Some(now + period);
            self.schedule.insert((now + period, prefix.clone()));
        }
        if registration.report == Report::ToLog {
            self.take_outcome(prefix);
        }
    }

    fn handle_failure(&mut self, now: Instant, prefix: Name, failure: Failure) {
        let Some(registration) = self.prefixes.get_mut(&prefix) else { return };
        let timeouts = self.credentials.timeouts();
        let mut pause = Duration::ZERO;
        match &failure {
            Failure::Unanswered => registration.silences += 1,
            Failure::Refused(response) if response.code == FORBIDDEN => {
                registration.refusals += 1;
                pause = Duration::from_millis(fastrand::u64(1..50));
            }
            Failure::Refused(response) if response.code == UNAVAILABLE => {
                registration.silences += 1;
                pause = PAUSE;
            }
            Failure::Refused(_) | Failure::Unsigned(_) => {
                registration.refusals = timeouts.max_refusals;
            }
        }
        let is_refused = registration.refusals >= timeouts.max_refusals;
        if is_refused || registration.silences >= MAX_SILENCES {
            pause = if is_refused { timeouts.pause_when_refused } else { PAUSE };
            if registration.report == Report::ToLog && registration.outcome.is_none() {
                self.failures += 1;
                // A forwarder that refuses thousands of prefixes must not fill the log.
                if self.failures.is_power_of_two() {
                    warn(&prefix, registration.verb, &failure, self.failures);
                }
            }
            registration.outcome = Some(Err(failure));
            if registration.report == Report::ToLog && registration.verb == Verb::Unregister {
                return self.forget(&prefix);
            }
        }
        registration.due = Some(now + pause);
        self.schedule.insert((now + pause, prefix));
    }
}

fn warn(prefix: &Name, verb: Verb, failure: &Failure, so_far: u64) {
    let verb = match verb {
        Verb::Register => "register",
        Verb::Unregister => "unregister",
    };
    match failure {
        Failure::Refused(Response { code, text, .. }) => {
            tracing::warn!(so_far, "the forwarder refused to {verb} {prefix} ({code} {text:?})");
        }
        Failure::Unsigned(error) => {
            tracing::warn!(so_far, "cannot sign the request to {verb} {prefix}: {error}");
        }
        Failure::Unanswered => {
            tracing::warn!(so_far, "the forwarder did not answer the request to {verb} {prefix}");
        }
    }
}
