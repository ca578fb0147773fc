//! The two state machines against each other, on a clock that the tests move.

mod entitlement;
mod limits;
mod record;
mod revocation;
mod suites;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ndnseal_packet::{Data, Interest, MAX_PACKET_LEN, Name};
use ndnseal_security::{Algorithm, Certificate, PrivateKey, Signer, Timestamp};

use crate::{
    Authority, Credential, Discovery, Error, Event, Issue, Pin, Policy, Profile, Request,
    Requester, Step, Suite,
};

const DAY: Duration = Duration::from_secs(86_400);

/// The authority of `/lab`, and what it has told its operator.
struct Lab {
    signer: Signer,
    authority: Authority,
    time: SystemTime,
    pins: Vec<crate::PinNotice>,
    issues: Vec<Issue>,
    /// Every Interest that the authority was sent.
    sent: Vec<Interest>,
}

impl Lab {
    fn new() -> Self {
        Self::with(Algorithm::Ed25519, Policy::default())
    }

    fn with(algorithm: Algorithm, policy: Policy) -> Self {
        let time = UNIX_EPOCH + DAY * 20_000;
        let signer = Signer::self_signed(key(algorithm), &name("/lab"), time.into(), DAY * 365);
        Self::of(signer.unwrap(), policy, time)
    }

    fn of(signer: Signer, policy: Policy, time: SystemTime) -> Self {
        let authority = Authority::new(signer.clone(), policy, time.into()).unwrap();
        Self { signer, authority, time, pins: Vec::new(), issues: Vec::new(), sent: Vec::new() }
    }

    fn now(&self) -> Timestamp {
        self.time.into()
    }

    fn send(&mut self, interest: &Interest) -> Option<Data> {
        assert!(interest.with_nonce(1).wire().len() <= MAX_PACKET_LEN);
        self.sent.push(interest.clone());
        let answer = self.authority.handle(interest, self.time.into());
        while let Some(event) = self.authority.poll_event() {
            match event {
                Event::Pin(notice) => self.pins.push(notice),
                Event::Issued(issue) => self.issues.push(issue),
                Event::Refused { .. } => {}
            }
        }
        answer
            .inspect(|data| assert!(interest.matches(data) && data.wire().len() <= MAX_PACKET_LEN))
    }

    fn profile(&mut self) -> Profile {
        let mut discovery = Discovery::new(self.signer.chain(), self.now()).unwrap();
        loop {
            let answer = self.send(&discovery.interest()).unwrap();
            if let Some(profile) = discovery.handle(&answer).unwrap() {
                return profile;
            }
        }
    }

    fn start(&mut self, request: Request) -> Result<(Requester, Step), Error> {
        Requester::start(&self.profile(), request, self.time)
    }

    /// Carries packets until a PIN is needed or the request has ended.
    fn carry(&mut self, requester: &mut Requester, mut step: Step) -> Result<Step, Error> {
        while let Step::Send(interest) = &step {
            step = requester.handle(&self.send(interest).expect("an answer"), self.time)?;
        }
        Ok(step)
    }

    /// Opens a request, and gives it with its PIN.
    fn await_pin(&mut self, request: Request) -> Result<(Requester, Pin), Error> {
        let (mut requester, step) = self.start(request)?;
        assert!(matches!(self.carry(&mut requester, step)?, Step::NeedPin(_)));
        Ok((requester, self.pins.last().unwrap().pin.clone()))
    }

    fn try_pin(&mut self, requester: &mut Requester, pin: &Pin) -> Result<Step, Error> {
        let step = requester.give_pin(pin, self.time)?;
        self.carry(requester, step)
    }

    fn enrol(&mut self, request: Request) -> Result<Certificate, Error> {
        let (mut requester, step) = self.start(request)?;
        let mut step = self.carry(&mut requester, step)?;
        if let Step::NeedPin(_) = step {
            step = self.try_pin(&mut requester, &self.pins.last().unwrap().pin.clone())?;
        }
        let Step::Done(chain) = step else { panic!("{step:?}") };
        assert_eq!(chain[1..], *self.signer.chain());
        assert_eq!(self.issues.last().unwrap().certificate, chain[0]);
        Ok(chain[0].clone())
    }

    /// A new key of `identity`, enrolled by PIN.
    fn member(&mut self, identity: &str, algorithm: Algorithm) -> Credential {
        let key = key(algorithm);
        let certificate = self.enrol(Request::new(name(identity), key.clone())).unwrap();
        Credential::new(key, certificate).unwrap()
    }
}

fn name(uri: &str) -> Name {
    uri.parse().unwrap()
}

fn key(algorithm: Algorithm) -> PrivateKey {
    PrivateKey::generate(algorithm).unwrap()
}

fn request(identity: &str, suite: Suite) -> Request {
    Request { suite: Some(suite), ..Request::new(name(identity), key(Algorithm::Ed25519)) }
}

fn renewal(credential: &Credential) -> Request {
    let request = Request::new(credential.certificate.identity().clone(), credential.key.clone());
    Request { credential: Some(credential.clone()), ..request }
}

/// The NDNCERT error code with which the authority refused.
#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T, Error>) -> u64 {
    match outcome {
        Err(Error::Refused { code, .. }) => code,
        other => panic!("{other:?}"),
    }
}
