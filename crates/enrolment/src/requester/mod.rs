//! The requester: a state machine that goes from NEW, through a challenge, to a certificate.

mod request;

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ndnseal_packet::{Component, Data, DecodeError, Interest, tlv, types};
use ndnseal_security::Certificate;
use request::InterestSigner;
pub use request::{Credential, Request};
use zeroize::Zeroizing;

use crate::challenge::{CODE, ISSUED_CERT, NEED_CODE, NEED_PROOF, NONCE, Nonce, PROOF, WRONG_CODE};
use crate::session::{Agreement, Session, Side};
use crate::suite::{Offer, Secret};
use crate::wire::large::{Call, Download};
use crate::wire::{CHALLENGE, Message, NEW, put_parameter, service, status, typ};
use crate::{Challenge, Error, Pin, Profile, RequestId, Suite, recipient};

const NEW_REPLY: [u32; 7] = [
    typ::ECDH_PUB,
    typ::KEM_CIPHERTEXT,
    typ::SALT,
    typ::REQUEST_ID,
    typ::CHALLENGE,
    typ::SUITE,
    typ::RECIPIENT_TEST,
];

const CHALLENGE_REPLY: [u32; 9] = [
    typ::STATUS,
    typ::CHALLENGE_STATUS,
    typ::REMAINING_TRIES,
    typ::REMAINING_TIME,
    typ::PARAMETER_KEY,
    typ::PARAMETER_VALUE,
    typ::ISSUED_CERT_NAME,
    types::FORWARDING_HINT,
    typ::ISSUED_CERTIFICATE,
];

/// What a [`Requester`] needs next.
#[derive(Debug)]
pub enum Step {
    /// Send this, again if need be, and give the answer to [`Requester::handle`].
    Send(Interest),
    /// Get the PIN from the authority's operator, and call [`Requester::give_pin`].
    NeedPin(PinPrompt),
    /// The new certificate, then the authority's and its issuers.
    Done(Vec<Certificate>),
}

/// What to tell the person who is asked for a PIN.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PinPrompt {
    /// What the operator sees this request as.
    pub request: RequestId,
    /// Whether a PIN was given already, and was wrong.
    pub was_wrong: bool,
    /// How many more PINs the authority will look at.
    pub tries: u64,
    /// How long it will wait.
    pub time: Duration,
}

/// One request for a certificate. An error ends it. [`Authority`](crate::Authority) has an example.
pub struct Requester {
    profile: Profile,
    request: Request,
    suite: Suite,
    signer: InterestSigner,
    stage: Stage,
}

enum Stage {
    New(Call, Offer),
    Challenge(Call, Session),
    /// A proof of possession has been sent, and no second one will be.
    Proof(Call, Session),
    Pin(Session),
    Fetch(Download),
    Ended,
}

impl Requester {
    /// Begins `request` at the authority of `profile`.
    pub fn start(
        profile: &Profile,
        request: Request,
        now: SystemTime,
    ) -> Result<(Self, Step), Error> {
        let suite = profile.choose(request.suite)?;
        request.check(profile, suite)?;
        let mut certificates = Vec::new();
        let mut signer = request.put(&mut certificates, profile, now.into())?;
        let mut parameters = Vec::new();
        let offer = Offer::new(suite, &mut parameters);
        parameters.append(&mut certificates);

        let interest = signer.sign(service(profile.identity(), NEW), &parameters, millis(now))?;
        let call = Call::new(profile.identity(), interest);
        let step = Step::Send(call.interest());
        let stage = Stage::New(call, offer);
        Ok((Self { profile: profile.clone(), request, suite, signer, stage }, step))
    }

    /// Takes the answer to the last [`Step::Send`].
    pub fn handle(&mut self, data: &Data, now: SystemTime) -> Result<Step, Error> {
        let mut stage = std::mem::replace(&mut self.stage, Stage::Ended);
        let (whole, next) = match &mut stage {
            Stage::New(call, _) | Stage::Challenge(call, _) | Stage::Proof(call, _) => {
                (call.handle(data)?, call.interest())
            }
            Stage::Fetch(download) => (download.handle(data)?, download.interest()),
            Stage::Pin(_) | Stage::Ended => return Err(Error::OutOfTurn { what: "a packet" }),
        };
        let Some(reply) = whole else {
            self.stage = stage;
            return Ok(Step::Send(next));
        };
        self.profile.check_signed(&reply)?;
        match stage {
            Stage::New(_, offer) => self.begin_challenge(&offer, &reply, now),
            Stage::Challenge(_, session) => {
                let credential = self.request.credential.clone();
                self.go_on(session, &reply, credential, now)
            }
            Stage::Proof(_, session) => self.go_on(session, &reply, None, now),
            _ => self.finish(Certificate::from_packet(&reply)?),
        }
    }

    /// Answers a [`Step::NeedPin`].
    pub fn give_pin(&mut self, pin: &Pin, now: SystemTime) -> Result<Step, Error> {
        let Stage::Pin(session) = std::mem::replace(&mut self.stage, Stage::Ended) else {
            return Err(Error::OutOfTurn { what: "a PIN" });
        };
        self.send(Stage::Challenge, session, Some((CODE, pin.reveal().as_bytes())), now)
    }

    fn begin_challenge(
        &mut self,
        offer: &Offer,
        reply: &Data,
        now: SystemTime,
    ) -> Result<Step, Error> {
        let message = Message::parse(unless_refused(reply)?, &NEW_REPLY)?;
        let authority = self.profile.identity().clone();
        let is_unasked_standard = self.suite == Suite::Standard && self.request.suite.is_none();
        if is_unasked_standard && Suite::announced(&message).contains(&Suite::PostQuantum) {
            return Err(Error::Downgraded { authority });
        }
        let challenge = self.request.challenge();
        if !message.all(typ::CHALLENGE).any(|name| Challenge::named(name) == Some(challenge)) {
            return Err(Error::NoSuchChallenge { authority, challenge });
        }

        let id = RequestId(message.array(typ::REQUEST_ID)?);
        let recipient_secret = if self.request.is_for_recipient() {
            let test = message.bytes(typ::RECIPIENT_TEST)?;
            recipient::take_test(&self.profile.chain[0], id, test, &self.request.key, now.into())?
        } else {
            Secret::default()
        };
        let agreed = Agreement {
            suite: self.suite,
            secret: offer.finish(&message)?,
            salt: message.array(typ::SALT)?,
            id,
            recipient_secret,
            request: reply.name(),
        };
        let session = Session::new(&agreed, Side::Requester)?;
        let possessed = self.request.credential.as_ref().map(|it| it.certificate.packet().clone());
        let parameter = possessed.as_ref().map(|packet| (ISSUED_CERT, &packet.wire()[..]));
        self.send(Stage::Challenge, session, parameter, now)
    }

    /// Reads the reply to a CHALLENGE. `unproved` is a credential for which no proof has been sent.
    fn go_on(
        &mut self,
        mut session: Session,
        reply: &Data,
        unproved: Option<Credential>,
        now: SystemTime,
    ) -> Result<Step, Error> {
        let plaintext = session.open(unless_refused(reply)?)?;
        let message = Message::parse(&plaintext, &CHALLENGE_REPLY)?;
        let status = message.integer(typ::STATUS)?;
        if status == status::SUCCESS {
            return self.collect(&message);
        }
        let state = message.optional(typ::CHALLENGE_STATUS)?.unwrap_or(b"failure");
        let state = String::from_utf8_lossy(state);
        let challenge = self.request.challenge();
        match (status, &*state, unproved) {
            (status::CHALLENGE, NEED_CODE | WRONG_CODE, _) if challenge == Challenge::Pin => {
                let prompt = PinPrompt {
                    request: session.id,
                    was_wrong: state == WRONG_CODE,
                    tries: message.integer(typ::REMAINING_TRIES)?,
                    time: Duration::from_secs(message.integer(typ::REMAINING_TIME)?),
                };
                self.stage = Stage::Pin(session);
                Ok(Step::NeedPin(prompt))
            }
            (status::CHALLENGE, NEED_PROOF, Some(credential)) => {
                // Any longer, and an authority could have the key sign a packet of its choice.
                let nonce = message.parameter(NONCE).and_then(|nonce| Nonce::try_from(nonce).ok());
                let nonce = nonce.ok_or(DecodeError::Invalid(typ::PARAMETER_VALUE))?;
                let proof = credential.key.sign(&session.to_prove(&nonce))?;
                self.send(Stage::Proof, session, Some((PROOF, &proof)), now)
            }
            _ => Err(Error::ChallengeFailed { challenge, status: state.into() }),
        }
    }

    fn send(
        &mut self,
        stage: fn(Call, Session) -> Stage,
        mut session: Session,
        parameter: Option<(&str, &[u8])>,
        now: SystemTime,
    ) -> Result<Step, Error> {
        // With room for a PIN, so that growing leaves no copy of it.
        let mut plaintext = Zeroizing::new(Vec::with_capacity(256));
        let challenge = self.request.challenge();
        tlv::put(&mut *plaintext, typ::SELECTED_CHALLENGE, challenge.name().as_bytes());
        if let Some((key, value)) = parameter {
            put_parameter(&mut plaintext, key, value);
        }
        let authority = self.profile.identity();
        let name = service(authority, CHALLENGE).with(Component::generic(&session.id.0));
        let interest = self.signer.sign(name, &session.seal(&plaintext), millis(now))?;
        let call = Call::new(authority, interest);
        let step = Step::Send(call.interest());
        self.stage = stage(call, session);
        Ok(step)
    }

    /// Takes the certificate out of the message of success, or else goes to fetch it.
    fn collect(&mut self, success: &Message) -> Result<Step, Error> {
        if success.optional(typ::ISSUED_CERTIFICATE)?.is_some() {
            return self.finish(success.certificate(typ::ISSUED_CERTIFICATE)?);
        }
        let download = Download::new(success.name(typ::ISSUED_CERT_NAME)?)?;
        let interest = match success.optional(types::FORWARDING_HINT)? {
            Some(hint) => with_hint(&download.interest(), hint)?,
            None => download.interest(),
        };
        self.stage = Stage::Fetch(download);
        Ok(Step::Send(interest))
    }

    fn finish(&self, certificate: Certificate) -> Result<Step, Error> {
        self.profile.check_signed(certificate.packet())?;
        if certificate.public_key() != self.request.key.public_key()
            || *certificate.identity() != self.request.identity
        {
            return Err(Error::WrongCertificate { certificate: certificate.name().clone() });
        }
        Ok(Step::Done([&[certificate], &self.profile.chain[..]].concat()))
    }
}

impl fmt::Debug for Requester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requester").field("request", &self.request).finish_non_exhaustive()
    }
}

/// The content of `reply`, or the refusal that it holds.
fn unless_refused(reply: &Data) -> Result<&[u8], Error> {
    let Ok(refusal) = Message::parse(reply.content(), &[typ::ERROR_CODE, typ::ERROR_INFO]) else {
        return Ok(reply.content());
    };
    let reason = String::from_utf8_lossy(refusal.bytes(typ::ERROR_INFO)?).into();
    Err(Error::Refused { code: refusal.integer(typ::ERROR_CODE)?, reason })
}

/// `interest`, which has nothing after its flags, with a ForwardingHint.
fn with_hint(interest: &Interest, hint: &[u8]) -> Result<Interest, DecodeError> {
    let mut value = tlv::only(interest.wire(), types::INTEREST)?.to_vec();
    tlv::put(&mut value, types::FORWARDING_HINT, hint);
    let mut wire = Vec::new();
    tlv::put(&mut wire, types::INTEREST, &value);
    Interest::decode(wire.into())
}

fn millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

#[cfg(test)]
impl Requester {
    /// Lets a test cheat, past the checks that [`start`](Self::start) makes.
    pub(crate) fn request_mut(&mut self) -> &mut Request {
        &mut self.request
    }
}
