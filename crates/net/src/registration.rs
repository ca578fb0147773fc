//! Keeping prefixes registered, as a state machine.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use ndnseal_forwarder::management::{Response, register_command};
use ndnseal_packet::{Frame, Interest, Name, Packet, SignatureInfo};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

/// A local forwarder answers in milliseconds.
const ANSWER_WITHIN: Duration = Duration::from_secs(1);

/// Silence costs a second a try. A 403 is usually NFD's replay check, which all digest signers
/// share, so it is worth many quick tries.
const MAX_SILENCES: u32 = 4;
const MAX_REFUSALS: u32 = 20;
const FORBIDDEN: u64 = 403;

/// The prefixes of one face.
#[derive(Debug, Default)]
pub(crate) struct Registrations(Vec<Registration>);

#[derive(Debug)]
struct Registration {
    prefix: Name,
    /// When to send the next command; `None` once registered.
    due: Option<Instant>,
    /// The name of the command that awaits its answer.
    command: Option<Name>,
    silences: u32,
    refusals: u32,
    refusal: Option<Response>,
}

impl Registrations {
    pub(crate) fn add(&mut self, now: Instant, prefix: &Name) {
        self.remove(prefix);
        self.0.push(Registration::new(now, prefix.detached()));
    }

    pub(crate) fn remove(&mut self, prefix: &Name) {
        self.0.retain(|registration| registration.prefix != *prefix);
    }

    /// Starts over, for a new connection.
    pub(crate) fn restart(&mut self, now: Instant) {
        for registration in &mut self.0 {
            *registration = Registration::new(now, registration.prefix.clone());
        }
    }

    /// `None` while there is hope. The error is the forwarder's answer, if it gave one.
    pub(crate) fn outcome(&self, prefix: &Name) -> Option<Result<(), Option<Response>>> {
        let found = self.0.iter().find(|registration| registration.prefix == *prefix)?;
        match found.due {
            None => Some(Ok(())),
            Some(_) => found.is_hopeless().then(|| Err(found.refusal.clone())),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.0.iter().filter_map(|registration| registration.due).min()
    }

    /// The next command that is due.
    pub(crate) fn poll_command(&mut self, now: Instant) -> Option<Interest> {
        let due = self.0.iter_mut().find(|other| other.due.is_some_and(|due| due <= now))?;
        let command = sign(register_command(&due.prefix));
        due.silences += u32::from(due.command.replace(command.name().clone()).is_some());
        due.due = Some(now + ANSWER_WITHIN);
        Some(command)
    }

    /// True if the frame answers a command, and so is not for the application.
    pub(crate) fn handle_frame(&mut self, now: Instant, frame: &Frame) -> bool {
        let (name, response) = match &frame.packet {
            Packet::Data(data) => (data.name(), Some(data.content())),
            Packet::Nack(interest, _) => (interest.name(), None),
            Packet::Interest(_) => return false,
        };
        let Some(asked) = self.0.iter_mut().find(|other| other.command.as_ref() == Some(name))
        else {
            return false;
        };
        // A Nack or nonsense counts as silence: NFD Nacks until its RIB has started.
        let Some(Ok(response)) = response.map(Response::decode) else { return true };
        asked.command = None;
        if response.code == 200 {
            asked.due = None;
            return true;
        }
        asked.refusals = if response.code == FORBIDDEN { asked.refusals + 1 } else { MAX_REFUSALS };
        tracing::debug!(prefix = %asked.prefix, code = response.code, "registration refused");
        asked.refusal = Some(response);
        let pause = Duration::from_millis(fastrand::u64(1..50));
        asked.due = Some(now + if asked.is_hopeless() { ANSWER_WITHIN } else { pause });
        true
    }
}

impl Registration {
    fn new(now: Instant, prefix: Name) -> Self {
        Self { prefix, due: Some(now), command: None, silences: 0, refusals: 0, refusal: None }
    }

    fn is_hopeless(&self) -> bool {
        self.silences >= MAX_SILENCES || self.refusals >= MAX_REFUSALS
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
