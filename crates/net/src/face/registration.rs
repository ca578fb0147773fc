//! Keeping prefixes registered, as a state machine.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use ndnseal_forwarder::management::{Response, register_command, unregister_command};
use ndnseal_packet::{Frame, Interest, Name, Packet, SignatureInfo};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

/// A local forwarder answers in milliseconds.
const ANSWER_WITHIN: Duration = Duration::from_secs(1);

/// Commands that await their answers. More would only wait in the forwarder, and time out there.
const MAX_IN_FLIGHT: usize = 32;

/// Silence costs a second a try. A 403 is usually NFD's replay check, which all digest signers
/// share, so it is worth many quick tries.
const MAX_SILENCES: u32 = 4;
const MAX_REFUSALS: u32 = 20;
const FORBIDDEN: u64 = 403;

/// The prefixes of one face.
#[derive(Debug, Default)]
pub(crate) struct Registrations {
    prefixes: HashMap<Name, Registration>,
    /// The prefixes that need a command, by the time when it is due.
    schedule: BTreeSet<(Instant, Name)>,
    /// Oldest first.
    in_flight: Vec<Command>,
    failures: u64,
}

/// What the forwarder is asked to do with a prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Register,
    Unregister,
}

/// Who hears how a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Report {
    /// Someone waits for [`Registrations::take_outcome`].
    ToCaller,
    ToLog,
}

/// Why a request failed.
#[derive(Clone, Debug)]
pub(crate) enum Failure {
    Refused(Response),
    Unanswered,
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
    /// Replaces whatever was asked for `prefix` before.
    pub(crate) fn request(&mut self, now: Instant, prefix: &Name, verb: Verb, report: Report) {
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
    pub(crate) fn restart(&mut self, now: Instant) {
        self.schedule.clear();
        self.in_flight.clear();
        for (prefix, registration) in std::mem::take(&mut self.prefixes) {
            if registration.verb == Verb::Register || registration.report == Report::ToCaller {
                self.request(now, &prefix, registration.verb, registration.report);
            }
        }
    }

    /// `None` while there is hope. Only a prefix that was registered is remembered afterwards.
    pub(crate) fn take_outcome(&mut self, prefix: &Name) -> Option<Result<(), Failure>> {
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
    pub(crate) fn poll_command(&mut self, now: Instant) -> Option<Interest> {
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
        let interest = sign(match registration.verb {
            Verb::Register => register_command(&prefix),
            Verb::Unregister => unregister_command(&prefix),
        });
        self.in_flight.push(Command {
            name: interest.name().clone(),
            prefix: Some(prefix),
            expiry: now + ANSWER_WITHIN,
        });
        Some(interest)
    }

    /// True if the frame answers a command, and so is not for the application.
    pub(crate) fn handle_frame(&mut self, now: Instant, frame: &Frame) -> bool {
        let (name, content) = match &frame.packet {
            Packet::Data(data) => (data.name(), Some(data.content())),
            Packet::Nack(interest, _) => (interest.name(), None),
            Packet::Interest(_) => return false,
        };
        let Some(index) = self.in_flight.iter().position(|command| command.name == *name) else {
            return false;
        };
        // A Nack or nonsense counts as silence: NFD Nacks until its RIB has started.
        let Some(Ok(response)) = content.map(Response::decode) else { return true };
        let Some(prefix) = self.in_flight.remove(index).prefix else { return true };
        if response.code == 200 {
            self.handle_success(&prefix);
        } else {
            tracing::debug!(%prefix, code = response.code, "command refused");
            self.handle_failure(now, prefix, Failure::Refused(response));
        }
        true
    }

    fn handle_success(&mut self, prefix: &Name) {
        let Some(registration) = self.prefixes.get_mut(prefix) else { return };
        registration.outcome = Some(Ok(()));
        if registration.report == Report::ToLog {
            self.take_outcome(prefix);
        }
    }

    fn handle_failure(&mut self, now: Instant, prefix: Name, failure: Failure) {
        let Some(registration) = self.prefixes.get_mut(&prefix) else { return };
        let mut pause = Duration::ZERO;
        match &failure {
            Failure::Unanswered => registration.silences += 1,
            Failure::Refused(response) if response.code == FORBIDDEN => {
                registration.refusals += 1;
                pause = Duration::from_millis(fastrand::u64(1..50));
            }
            Failure::Refused(_) => registration.refusals = MAX_REFUSALS,
        }
        if registration.silences >= MAX_SILENCES || registration.refusals >= MAX_REFUSALS {
            pause = ANSWER_WITHIN;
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
        Failure::Unanswered => {
            tracing::warn!(so_far, "the forwarder did not answer the request to {verb} {prefix}");
        }
    }
}

/// NFD's default configuration takes a digest, if it has a nonce and a time that rises.
fn sign(command: Name) -> Interest {
    static LAST_TIME: AtomicU64 = AtomicU64::new(0);
    let clock = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    LAST_TIME.fetch_max(clock, Ordering::Relaxed);

    let mut info = SignatureInfo::new(SignatureInfo::DIGEST_SHA256, None);
    info.time = Some(LAST_TIME.fetch_add(1, Ordering::Relaxed));
    info.nonce = Some(fastrand::u64(..).to_be_bytes().to_vec().into());
    let interest = Interest::builder(command).must_be_fresh().nonce(fastrand::u32(..));
    interest.lifetime(ANSWER_WITHIN).sign(&[], &info, |signed| Sha256::digest(signed).to_vec())
}
