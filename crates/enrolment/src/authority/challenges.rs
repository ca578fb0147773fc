//! CHALLENGE: what a PIN and a possessed certificate each entitle a request to, and issuing it.

use std::time::Duration;

use ndnseal_packet::{Bytes, Component, Data, DecodeError, Interest, tlv, types};
use ndnseal_security::{Certificate, PublicKey, Timestamp};

use super::admission::check_signature;
use super::{Authority, Event, PinNotice, Refusal};
use crate::challenge::{CODE, ISSUED_CERT, NEED_CODE, NEED_PROOF, NONCE, Nonce, PROOF, WRONG_CODE};
use crate::session::Session;
use crate::wire::{CA, CHALLENGE, Message, code, put_name, put_parameter, service, status, typ};
use crate::{Challenge, Issue, Pin, RequestId, Suite};

const FIELDS: [u32; 3] = [typ::SELECTED_CHALLENGE, typ::PARAMETER_KEY, typ::PARAMETER_VALUE];

// The times and tries are those of the other implementations.
const STEP_TIME: Duration = Duration::from_secs(60);
const PIN_TIME: Duration = Duration::from_secs(3600);
const PIN_TRIES: u64 = 3;

/// Anyone can leave a request waiting for an hour, so these must not crowd out renewals.
const MAX_AWAITING_PIN: usize = 128;
/// Keeps one holder from filling the record's disk.
const MAX_DAILY_RENEWALS: usize = 24;
const DAY_SECONDS: u64 = 86_400;

/// A request between NEW and its end. What it asks for was fixed by NEW.
pub(super) struct Open {
    session: Session,
    /// The key, identity and validity that are asked for.
    subject: Certificate,
    /// The key that signs the Interests: the subject's, unless that is a recipient key.
    signer: PublicKey,
    stage: ChallengeStage,
    pub(super) deadline: Timestamp,
}

enum ChallengeStage {
    Unchallenged,
    AwaitingPin { pin: Pin, tries: u64 },
    AwaitingProof { credential: Box<Certificate>, nonce: Nonce },
}

/// Where a round leaves a request that it does not refuse.
enum Round {
    /// It stays open, and this is what it is told.
    Again(Vec<u8>),
    /// With the certificate that was possessed, if one was.
    Passed(Challenge, Option<Box<Certificate>>),
}

impl Open {
    pub(super) fn new(
        session: Session,
        subject: Certificate,
        signer: PublicKey,
        now: Timestamp,
    ) -> Self {
        Self {
            session,
            subject,
            signer,
            stage: ChallengeStage::Unchallenged,
            deadline: now.plus(STEP_TIME),
        }
    }

    fn progress(&self, state: &str, tries: u64, now: Timestamp) -> Vec<u8> {
        let mut out = Vec::new();
        tlv::put_integer(&mut out, typ::STATUS, status::CHALLENGE);
        tlv::put(&mut out, typ::CHALLENGE_STATUS, state.as_bytes());
        tlv::put_integer(&mut out, typ::REMAINING_TRIES, tries);
        // NDNts takes zero for absent.
        tlv::put_integer(&mut out, typ::REMAINING_TIME, (self.deadline.unix() - now.unix()).max(1));
        out
    }
}

impl Authority {
    /// The content of the reply to a CHALLENGE, or `None` if it gets no reply.
    ///
    /// Only one who has the session's key can use up a try, or end a request.
    pub(super) fn challenge(
        &mut self,
        request: &Interest,
        parameters: &[u8],
        now: Timestamp,
    ) -> Option<Result<Vec<u8>, Refusal>> {
        let services = service(self.identity(), CHALLENGE);
        let id = RequestId(request.name().after(&services)?.next()?.value().try_into().ok()?);
        let Some(open) = self.open.get_mut(&id) else {
            let reason = "the request is closed, or its time ran out; start again";
            return self.strangers.take(now).then(|| Err(Refusal::new(code::OUT_OF_TIME, reason)));
        };
        let Ok(plaintext) = open.session.open(parameters) else {
            let reason = "the message is altered, replayed or under another key";
            return self
                .strangers
                .take(now)
                .then(|| Err(Refusal::new(code::BAD_SIGNATURE, reason)));
        };

        let mut open = self.open.remove(&id).expect("it was just found");
        let base = services.with(Component::generic(&id.0));
        let outcome = check_signature(request, &base, &open.signer, now)
            .and_then(|()| self.round(&mut open, &plaintext, now));
        let outcome = match outcome {
            Ok(Round::Again(progress)) => {
                let sealed = open.session.seal(&progress);
                self.open.insert(id, open);
                return Some(Ok(sealed));
            }
            Ok(Round::Passed(challenge, credential)) => {
                self.issue(&open, challenge, credential, now)
            }
            Err(refusal) => Err(refusal),
        };
        if let Err(refusal) = &outcome {
            let identity = open.subject.identity().clone();
            let reason = refusal.reason.clone();
            self.events.push_back(Event::Refused { request: id, identity, reason });
        }
        Some(outcome.map(|success| open.session.seal(&success)))
    }

    fn round(
        &mut self,
        open: &mut Open,
        plaintext: &[u8],
        now: Timestamp,
    ) -> Result<Round, Refusal> {
        let message = Message::parse(plaintext, &FIELDS)?;
        let selected = Challenge::named(message.bytes(typ::SELECTED_CHALLENGE)?);
        let selected = selected.filter(|challenge| self.policy.challenges.contains(challenge));
        let parameter =
            |key| message.parameter(key).ok_or(DecodeError::Missing(typ::PARAMETER_VALUE));
        match (selected, &mut open.stage) {
            (Some(Challenge::Pin), ChallengeStage::Unchallenged) => self.start_pin(open, now),
            (Some(Challenge::Pin), ChallengeStage::AwaitingPin { pin, tries }) => {
                if self.guess(pin, parameter(CODE)?, open.session.suite, now)? {
                    return Ok(Round::Passed(Challenge::Pin, None));
                }
                *tries -= 1;
                match *tries {
                    0 => Err(Refusal::new(
                        code::OUT_OF_TRIES,
                        "the PIN was wrong 3 times; start again",
                    )),
                    tries => Ok(Round::Again(open.progress(WRONG_CODE, tries, now))),
                }
            }
            (Some(Challenge::Possession), ChallengeStage::Unchallenged) => {
                let packet = Data::decode(Bytes::copy_from_slice(parameter(ISSUED_CERT)?))?;
                self.start_possession(open, Certificate::from_packet(&packet)?, now)
            }
            (Some(Challenge::Possession), ChallengeStage::AwaitingProof { credential, nonce }) => {
                if !credential.public_key().verify(&open.session.to_prove(nonce), parameter(PROOF)?)
                {
                    let reason = "the proof is not signed by the key of the certificate";
                    return Err(Refusal::new(code::BAD_SIGNATURE, reason));
                }
                self.renew(credential, &open.subject, now)
            }
            _ => {
                let reason = "that challenge is not offered, or is not the one that was begun";
                Err(Refusal::new(code::INVALID_PARAMETER, reason))
            }
        }
    }

    fn start_pin(&mut self, open: &mut Open, now: Timestamp) -> Result<Round, Refusal> {
        let awaits_pin = |other: &&Open| matches!(other.stage, ChallengeStage::AwaitingPin { .. });
        if self.open.values().filter(awaits_pin).count() >= MAX_AWAITING_PIN {
            let reason = "too many requests are waiting for a PIN; try again later";
            return Err(Refusal::new(code::UNAVAILABLE, reason));
        }
        let pin = Pin::generate(match open.session.suite {
            Suite::Standard => 6,
            Suite::PostQuantum => 12,
        })?;
        open.deadline = now.plus(PIN_TIME);
        self.events.push_back(Event::Pin(PinNotice {
            request: open.session.id,
            identity: open.subject.identity().clone(),
            key_name: open.subject.key_name().clone(),
            algorithm: open.subject.public_key().algorithm(),
            other_holders: self.issued.other_holders(&open.subject, now),
            expires: open.deadline,
            pin: pin.clone(),
        }));
        open.stage = ChallengeStage::AwaitingPin { pin, tries: PIN_TRIES };
        Ok(Round::Again(open.progress(NEED_CODE, PIN_TRIES, now)))
    }

    /// Three tries a request would not protect six digits from one who opens request after request,
    /// so those guesses share a budget. Twelve digits need none, and so cannot be locked out.
    fn guess(
        &mut self,
        pin: &Pin,
        guess: &[u8],
        suite: Suite,
        now: Timestamp,
    ) -> Result<bool, Refusal> {
        if suite == Suite::PostQuantum {
            return Ok(pin.is(guess));
        }
        if !self.guesses.has_one(now) {
            let reason = "too many wrong PINs have been tried; try again in an hour";
            return Err(Refusal::new(code::UNAVAILABLE, reason));
        }
        let is_right = pin.is(guess);
        if !is_right {
            self.guesses.take(now);
        }
        Ok(is_right)
    }

    fn start_possession(
        &self,
        open: &mut Open,
        credential: Certificate,
        now: Timestamp,
    ) -> Result<Round, Refusal> {
        if credential.public_key().algorithm().signature_type().is_none() {
            // The session itself shows that the requester holds the subject's key.
            if credential.public_key() == open.subject.public_key() {
                return self.renew(&credential, &open.subject, now);
            }
            let reason = "a recipient's certificate renews only its own key; use a PIN";
            return Err(Refusal::new(code::INVALID_PARAMETER, reason));
        }
        self.check_credential(&credential, &open.subject, now)?;
        let nonce = crate::random()?;
        open.stage = ChallengeStage::AwaitingProof { credential: Box::new(credential), nonce };
        open.deadline = now.plus(STEP_TIME);
        let mut progress = open.progress(NEED_PROOF, 1, now);
        put_parameter(&mut progress, NONCE, &nonce);
        Ok(Round::Again(progress))
    }

    /// Passes a requester who has shown that it holds the key of `credential`.
    fn renew(
        &self,
        credential: &Certificate,
        subject: &Certificate,
        now: Timestamp,
    ) -> Result<Round, Refusal> {
        self.check_credential(credential, subject, now)?;
        let revoked = self.trust.lists().iter().flat_map(|list| list.keys());
        let descendants = self.lineage.descendants(revoked.map(|key| (key.name, *key.digest)));
        if let Some(revoked) = descendants.get(credential.name()) {
            let name = credential.name();
            let reason =
                format_args!("{name} was got through {revoked}, which is revoked; use a PIN");
            return Err(Refusal::new(code::INVALID_PARAMETER, reason));
        }
        let yesterday = Timestamp::from_unix(now.unix().saturating_sub(DAY_SECONDS));
        if self.issued.count_since(subject, yesterday) >= MAX_DAILY_RENEWALS {
            let reason = format_args!(
                "{} has had {MAX_DAILY_RENEWALS} certificates within a day; try again tomorrow",
                subject.identity()
            );
            return Err(Refusal::new(code::UNAVAILABLE, reason));
        }
        Ok(Round::Passed(Challenge::Possession, Some(Box::new(credential.clone()))))
    }

    /// A certificate entitles its holder to the same identity, and only if this authority's key
    /// issued it. A longer identity, or one that a holder delegated, would come loose from the
    /// certificate above it, and outlive that one's expiry or revocation.
    fn check_credential(
        &self,
        credential: &Certificate,
        subject: &Certificate,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let held = credential.identity();
        if held != subject.identity() {
            let reason =
                format_args!("a certificate of {held} renews only that identity; use a PIN");
            return Err(Refusal::new(code::NAME_NOT_ALLOWED, reason));
        }
        if self.signer.certificate().public_key().verify_packet(credential.packet()).is_err() {
            let reason = format!("it did not issue {}; use a PIN", credential.name());
            return Err(Refusal::new(code::BAD_SIGNATURE, reason));
        }
        credential.check_validity(now)?;
        // A list from above counts if it is at hand, but only our own can be demanded.
        let chain = [std::slice::from_ref(credential), self.signer.chain()].concat();
        self.trust.deferring_lists().check_revocations(&chain, now)?;
        Ok(self.trust.check_revocations(&chain[..2], now)?)
    }

    /// Issues the certificate, and gives the message that says so.
    fn issue(
        &mut self,
        open: &Open,
        challenge: Challenge,
        credential: Option<Box<Certificate>>,
        now: Timestamp,
    ) -> Result<Vec<u8>, Refusal> {
        // Since NEW, the key's name may have been taken, or the key revoked.
        self.check_name(&open.subject)?;
        self.check_not_revoked(&open.subject)?;
        // A certificate's version is its second, and two certificates must not share a name.
        let earlier = credential.iter().filter(|held| held.key_name() == open.subject.key_name());
        let last = earlier.map(|held| held.issued_at()).chain(self.issued.last_time(&open.subject));
        let at = last.map(|last| last.plus(Duration::from_secs(1))).fold(now, Timestamp::max);
        let mut asked = open.subject.not_after().min(now.plus(self.policy.max_validity));
        if let Some(held) = &credential {
            // Whoever granted an hour did not grant months.
            let term = held.not_after().unix().saturating_sub(held.issued_at().unix());
            asked = asked.min(at.plus(Duration::from_secs(term)));
        }
        let end =
            self.signer.chain().iter().map(Certificate::not_after).fold(asked, Timestamp::min);
        if end <= at {
            let reason = "the validity asked for has already ended; start again";
            return Err(Refusal::new(code::BAD_VALIDITY, reason));
        }
        let valid_for = Duration::from_secs(end.unix() - at.unix());
        // Or a thief could renew away the promise of a list, and then withhold the list.
        let must_declare = credential.as_ref().is_some_and(|held| held.publishes_revocations())
            && open.subject.public_key().algorithm().signature_type().is_some();
        let mut chain = if must_declare {
            self.signer.reissue_declaring_revocations(&open.subject, at, valid_for)?
        } else {
            self.signer.reissue(&open.subject, at, valid_for)?
        };
        let certificate = chain.remove(0);

        let suite = open.session.suite;
        let mut success = Vec::new();
        tlv::put_integer(&mut success, typ::STATUS, status::SUCCESS);
        put_name(&mut success, typ::ISSUED_CERT_NAME, certificate.name());
        match suite {
            Suite::Standard => {
                put_name(&mut success, types::FORWARDING_HINT, &self.identity().with(CA))
            }
            Suite::PostQuantum => {
                tlv::put(&mut success, typ::ISSUED_CERTIFICATE, certificate.packet().wire())
            }
        }
        let credential = credential.map(|held| held.name().clone());
        let issue = Issue { certificate, at, suite, challenge, credential };
        self.remember(&issue);
        self.events.push_back(Event::Issued(issue));
        Ok(success)
    }
}
