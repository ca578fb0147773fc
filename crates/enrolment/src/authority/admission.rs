//! NEW: whether a request may be opened, and the exchange that opens it.

use std::time::Duration;

use ndnseal_packet::{Interest, Name, tlv, types};
use ndnseal_security::{Certificate, PublicKey, PublicationName, Timestamp};

use super::{Authority, Open, Refusal};
use crate::session::{Agreement, Session, Side};
use crate::suite::Secret;
use crate::wire::{CA, Message, NEW, code, service, typ};
use crate::{RequestId, Suite, recipient};

const FIELDS: [u32; 4] =
    [typ::ECDH_PUB, typ::KEM_PUBLIC_KEY, typ::CERT_REQUEST, typ::RECIPIENT_REQUEST];

/// More than the rate of NEW can fill with requests that never start a challenge.
const MAX_OPEN: usize = 1024;
/// How far a requester's clock may be off, as in the C++ authority.
const CLOCK_SKEW: Duration = Duration::from_secs(120);
/// Keeps the name of a certificate within a packet, beside the longest identity.
const MAX_KEY_ID_LEN: usize = 64;

impl Authority {
    pub(super) fn admit(
        &mut self,
        request: &Interest,
        parameters: &[u8],
        now: Timestamp,
    ) -> Result<Vec<u8>, Refusal> {
        let message = Message::parse(parameters, &FIELDS)?;
        let suite = Suite::offered(&message)?;
        if !self.policy.suites.contains(&suite) {
            let reason = format_args!("it does not speak the {suite} suite; use the other one");
            return Err(Refusal::new(code::INVALID_PARAMETER, reason));
        }
        let signer = message.certificate(typ::CERT_REQUEST)?;
        check_signature(request, &service(self.identity(), NEW), signer.public_key(), now)?;
        if signer.public_key().verify_packet(signer.packet()).is_err() {
            let reason = "the certificate request is not signed by its own key";
            return Err(Refusal::new(code::BAD_SIGNATURE, reason));
        }
        let recipient = recipient_in(&message, suite)?;
        let subject = recipient.as_ref().unwrap_or(&signer);
        self.check_name(subject)?;
        self.check_not_revoked(subject)?;
        self.check_period(subject, now)?;
        if self.open.len() >= MAX_OPEN {
            let reason = "too many requests are open; try again in a minute";
            return Err(Refusal::new(code::UNAVAILABLE, reason));
        }

        let id = RequestId(crate::random()?);
        let salt = crate::random()?;
        let mut reply = Vec::new();
        let secret = suite.accept(&message, &mut reply)?;
        tlv::put(&mut reply, typ::SALT, &salt);
        tlv::put(&mut reply, typ::REQUEST_ID, &id.0);
        for challenge in &self.policy.challenges {
            tlv::put(&mut reply, typ::CHALLENGE, challenge.name().as_bytes());
        }
        // This reply cannot be an old one, as the profile can.
        Suite::announce(&self.policy.suites, &mut reply);
        let mut recipient_secret = Secret::default();
        if let Some(recipient) = &recipient {
            let (secret, test) = recipient::set_test(&self.signer, id, recipient, now)?;
            tlv::put(&mut reply, typ::RECIPIENT_TEST, &test);
            recipient_secret = secret;
        }

        let agreed =
            Agreement { suite, secret, salt, id, recipient_secret, request: request.name() };
        let session = Session::new(&agreed, Side::Authority)?;
        self.open.insert(id, Open::new(session, subject.clone(), signer.public_key().clone(), now));
        Ok(reply)
    }

    pub(super) fn check_name(&self, subject: &Certificate) -> Result<(), Refusal> {
        let refuse = |reason: String| Err(Refusal::new(code::NAME_NOT_ALLOWED, reason));
        let own = self.identity();
        let identity = subject.identity();
        if !identity.starts_with(own) || identity == own {
            return refuse(format!("it certifies only identities under {own}, and not {identity}"));
        }
        if identity.starts_with(&own.with(CA)) {
            return refuse(format!("{identity} is among its own names; choose another identity"));
        }
        if let Err(error) = PublicationName::check_prefix(identity) {
            return refuse(error.to_string());
        }
        let key_id = subject.key_name().components().last().expect("a key name has an id");
        if key_id.value().len() > MAX_KEY_ID_LEN {
            return refuse(format!("the key id is over {MAX_KEY_ID_LEN} bytes; use a shorter one"));
        }
        // NDNts names keys by their time. Other types could be taken for a digest or a piece.
        if ![types::GENERIC, types::TIMESTAMP].contains(&key_id.typ()) {
            return refuse("the key id is neither a generic component nor a timestamp".into());
        }
        if self.issued.is_taken(subject) {
            return refuse(format!(
                "{} names another key; choose another key id",
                subject.key_name()
            ));
        }
        Ok(())
    }

    /// Refuses a key whose certificate would be revoked as soon as it was issued.
    pub(super) fn check_not_revoked(&self, subject: &Certificate) -> Result<(), Refusal> {
        if self.trust.revokes(self.signer.chain()) {
            let reason = "its own key is revoked; tell its operator";
            return Err(Refusal::new(code::INVALID_PARAMETER, reason));
        }
        if self.trust.lists().iter().any(|list| list.contains(subject.public_key())) {
            let reason = format!("key {} is revoked; enrol a new one", subject.key_name());
            return Err(Refusal::new(code::INVALID_PARAMETER, reason));
        }
        Ok(())
    }

    fn check_period(&self, subject: &Certificate, now: Timestamp) -> Result<(), Refusal> {
        let refuse = |reason: String| Err(Refusal::new(code::BAD_VALIDITY, reason));
        if let Some(expired) = self.signer.chain().iter().find(|own| own.not_after() <= now) {
            let name = expired.name();
            return refuse(format!("its own certificate {name} has expired; tell its operator"));
        }
        let latest_start = now.plus(CLOCK_SKEW);
        if subject.not_before() > latest_start || subject.not_after() <= now {
            return refuse(format!(
                "the validity asked for does not cover {now}; check your clock"
            ));
        }
        if subject.not_after() > latest_start.plus(self.policy.max_validity) {
            let seconds = self.policy.max_validity.as_secs();
            return refuse(format!("it certifies for at most {seconds} seconds; ask for less"));
        }
        Ok(())
    }
}

/// The recipient key to certify, if the key that signs the request stands in for one.
fn recipient_in(message: &Message, suite: Suite) -> Result<Option<Certificate>, Refusal> {
    if message.optional(typ::RECIPIENT_REQUEST)?.is_none() {
        return Ok(None);
    }
    let recipient = message.certificate(typ::RECIPIENT_REQUEST)?;
    if suite != Suite::PostQuantum || recipient.public_key().algorithm().signature_type().is_some()
    {
        let reason = "only a recipient key can be asked for by another, in the post-quantum suite";
        return Err(Refusal::new(code::INVALID_PARAMETER, reason));
    }
    Ok(Some(recipient))
}

/// Checks that `key` signed `request`, which is named `base` and a digest, and did so lately.
pub(super) fn check_signature(
    request: &Interest,
    base: &Name,
    key: &PublicKey,
    now: Timestamp,
) -> Result<(), Refusal> {
    let signature = request.signature().map_err(|error| {
        Refusal::new(code::BAD_INTEREST, format_args!("the Interest is not signed: {error}"))
    })?;
    if signature.name != *base {
        return Err(Refusal::new(code::BAD_INTEREST, format_args!("the name is not {base}")));
    }
    // ndnd and ndn-cxx send no SignatureTime.
    let is_off = |time_ms: u64| (time_ms / 1000).abs_diff(now.unix()) > CLOCK_SKEW.as_secs();
    if signature.info.time.is_some_and(is_off) {
        let reason =
            format_args!("the request was signed over 2 minutes from {now}; check your clock");
        return Err(Refusal::new(code::BAD_SIGNATURE, reason));
    }
    if !key.verify_interest(&signature) {
        let reason = "the Interest is not signed by the key of the request";
        return Err(Refusal::new(code::BAD_SIGNATURE, reason));
    }
    Ok(())
}
