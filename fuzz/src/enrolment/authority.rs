//! The authority, under requests that are altered before they are sealed and signed, and after.

use std::sync::LazyLock;
use std::time::Duration;

use ndnseal_enrolment::{Authority, Challenge, Event, Issue, Policy};
use ndnseal_packet::{Component, Data, Interest, MAX_PACKET_LEN, Name, SignatureInfo};
use ndnseal_security::{Algorithm, Signer, Timestamp};

use super::{Channel, GENERATOR, elements, find};
use crate::fixture::{self, ANCHOR, IMPOSTOR, PUBLISHER, key, name};
use crate::script::{Script, random_scripts};

const DAY: Duration = Duration::from_secs(86_400);

/// Those who ask. Only the first two have identities that may be certified.
static REQUESTERS: LazyLock<[Signer; 5]> = LazyLock::new(|| {
    ["/a/b", "/a/b/c", "/a", "/a/CA/x", "/z"].map(|identity| {
        Signer::self_signed(key(Algorithm::Ed25519, 9), &name(identity), fixture::now(), DAY)
            .unwrap()
    })
});

/// A recipient key of `/a/b`, as a request states it.
static RECIPIENT: LazyLock<Data> = LazyLock::new(|| {
    let key = key(Algorithm::MlKem768, 9);
    let chain = REQUESTERS[0].certify(&name("/a/b"), key.public_key(), fixture::now(), DAY);
    chain.unwrap()[0].packet().clone()
});

/// An open request, and what its requester has been told.
struct Session {
    channel: Channel,
    requester: &'static Signer,
    pin: Vec<u8>,
    nonce: Vec<u8>,
}

struct World {
    authority: Authority,
    now: Timestamp,
    sessions: Vec<Session>,
    sent: Vec<Interest>,
}

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    let now = fixture::now();
    let authority = Authority::new(ANCHOR.clone(), Policy::default(), now).unwrap();
    let mut world = World { authority, now, sessions: Vec::new(), sent: Vec::new() };
    for _ in 0..24 {
        if script.is_empty() {
            break;
        }
        match script.below(8) {
            0 => world.open(&mut script),
            1..=3 => world.challenge(&mut script),
            4 => world.replay(&mut script),
            5 => world.offer_post_quantum(&mut script),
            6 => world.fetch(&mut script),
            _ => world.now = world.now.plus(Duration::from_secs(script.number() as u64 / 8)),
        }
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let open = [0, 0, 0];
    let round = |step: u8| [1, 0, step, 0, 0, 0];
    let mut seeds = vec![
        [&open[..], &round(0), &round(1), &[4, 2, 0, 0, 6, 3, 0]].concat(),
        [&open[..], &round(2), &round(3), &[4, 2, 0, 1, 6, 1, 0]].concat(),
        vec![5, 1, 0, 1, 5, 0, 0, 0],
    ];
    seeds.extend(random_scripts(8, 96));
    seeds
}

impl World {
    fn open(&mut self, script: &mut Script) {
        let requester = script.pick(&*REQUESTERS);
        let request = requester.certificate().packet().wire();
        let parameters = script.alter(&elements(&[(145, GENERATOR), (147, request)]));
        let interest = self.signed(name("/a/CA/NEW"), &parameters, requester);
        let Some(reply) = self.send_harmless(&interest) else { return };
        let [Some(point), Some(salt), Some(id)] =
            [145, 149, 151].map(|it| find(reply.content(), it))
        else {
            return;
        };
        assert!(REQUESTERS[..2].iter().any(|allowed| allowed.chain() == requester.chain()));
        // The same Interest again is the same request.
        if self.sessions.iter().any(|session| session.channel.id == id) {
            return;
        }
        let channel = Channel::new(point, salt, id);
        self.sessions.push(Session { channel, requester, pin: Vec::new(), nonce: Vec::new() });
    }

    fn challenge(&mut self, script: &mut Script) {
        if self.sessions.is_empty() {
            return;
        }
        let index = script.below(self.sessions.len());
        let step = script.below(4);
        // The PIN or nonce may be another request's.
        let source = &self.sessions[(index + script.below(2)) % self.sessions.len()];
        let holder = *script.pick(&[&*PUBLISHER, &*IMPOSTOR, &*ANCHOR, &REQUESTERS[0]]);
        let with = |challenge: &[u8], key: &[u8], value: &[u8]| {
            elements(&[(161, challenge), (133, key), (135, value)])
        };
        let plaintext = script.alter(&match step {
            0 => elements(&[(161, b"pin")]),
            1 => with(b"pin", b"code", &source.pin),
            2 => with(b"possession", b"issued-cert", holder.certificate().packet().wire()),
            _ => with(b"possession", b"proof", &holder.key().sign(&source.nonce).unwrap()),
        });

        let session = &mut self.sessions[index];
        let base = name("/a/CA/CHALLENGE").with(Component::generic(&session.channel.id));
        let sealed = session.channel.seal(&plaintext);
        let interest = self.signed(base, &sealed, self.sessions[index].requester);
        let reply = self.send(&interest);
        let session = &mut self.sessions[index];
        while let Some(event) = self.authority.poll_event() {
            match event {
                Event::Pin(notice) => session.pin = notice.pin.reveal().into(),
                Event::Issued(issue) => check_entitled(&issue, session, &plaintext),
                _ => {}
            }
        }
        let told = reply.and_then(|reply| session.channel.open(reply.content()));
        if let Some(nonce) = told.as_ref().and_then(|told| find(told, 135)) {
            session.nonce = nonce.into();
        }
    }

    fn replay(&mut self, script: &mut Script) {
        if self.sent.is_empty() {
            return;
        }
        let earlier = script.pick(&self.sent).clone();
        self.carry(&script.alter(earlier.wire()), script);
    }

    fn offer_post_quantum(&mut self, script: &mut Script) {
        let requester = &REQUESTERS[0];
        let request = requester.certificate().packet().wire();
        let mut parameters = elements(&[(201, &[1; 1216]), (147, request)]);
        if script.flag() {
            parameters.extend(elements(&[(203, RECIPIENT.wire())]));
        }
        let interest = self.signed(name("/a/CA/NEW"), &script.alter(&parameters), requester);
        self.carry(interest.wire(), script);
    }

    fn fetch(&mut self, script: &mut Script) {
        let key_name = REQUESTERS[0].certificate().key_name().clone();
        let names = [name("/a/CA/INFO/32=metadata"), name("/a/CA/INFO"), name("/a/CA"), key_name];
        let interest = Interest::builder(script.pick(&names).clone()).can_be_prefix().build();
        if let Ok(interest) = Interest::decode(script.alter(interest.wire()).into()) {
            self.send_harmless(&interest);
        }
    }

    /// Sends `wire` as it is, or in parts.
    fn carry(&mut self, wire: &[u8], script: &mut Script) {
        if !script.flag() {
            if let Ok(interest) = Interest::decode(wire.to_vec().into()) {
                self.send_harmless(&interest);
            }
            return;
        }
        let mut digests = Vec::new();
        for part in wire.chunks(1500) {
            digests.extend(blake3::hash(part).as_bytes());
            self.send_harmless(&Interest::builder(name("/a/CA/PART")).build_with_parameters(part));
        }
        self.send_harmless(&Interest::builder(name("/a/CA/JOIN")).build_with_parameters(&digests));
    }

    fn signed(&self, base: Name, parameters: &[u8], signer: &Signer) -> Interest {
        let mut info = SignatureInfo::new(5, Some(signer.certificate().key_name().clone()));
        info.time = Some(self.now.unix() * 1000);
        Interest::builder(base).sign(parameters, &info, |signed| signer.key().sign(signed)).unwrap()
    }

    /// Sends what must neither issue a certificate nor make a PIN.
    fn send_harmless(&mut self, interest: &Interest) -> Option<Data> {
        let answer = self.send(interest);
        while let Some(event) = self.authority.poll_event() {
            assert!(matches!(event, Event::Refused { .. }), "{event:?}");
        }
        answer
    }

    fn send(&mut self, interest: &Interest) -> Option<Data> {
        self.sent.push(interest.clone());
        let answer = self.authority.handle(interest, self.now)?;
        assert!(interest.matches(&answer) && answer.wire().len() <= MAX_PACKET_LEN);
        Some(answer)
    }
}

/// `issue` is what `session` asked for, and `plaintext`, its last message, has earned it.
fn check_entitled(issue: &Issue, session: &Session, plaintext: &[u8]) {
    let asked = session.requester.certificate();
    assert_eq!(issue.certificate.key_name(), asked.key_name());
    assert_eq!(issue.certificate.public_key(), asked.public_key());
    assert!(issue.certificate.not_after() <= asked.not_after());
    let secret = if issue.challenge == Challenge::Pin {
        session.pin.clone()
    } else {
        assert_eq!(issue.credential.as_ref(), Some(PUBLISHER.certificate().name()));
        assert_eq!(asked.identity(), PUBLISHER.certificate().identity());
        PUBLISHER.key().sign(&session.nonce).unwrap()
    };
    assert!(plaintext.windows(secret.len()).any(|part| part == secret));
}

#[test]
fn the_first_two_seeds_get_a_certificate() {
    for seed in &seeds()[..2] {
        let now = fixture::now();
        let authority = Authority::new(ANCHOR.clone(), Policy::default(), now).unwrap();
        let mut world = World { authority, now, sessions: Vec::new(), sent: Vec::new() };
        world.open(&mut Script::new(&seed[1..]));
        world.challenge(&mut Script::new(&seed[4..]));
        world.challenge(&mut Script::new(&seed[10..]));
        assert!(world.authority.prefixes(now).contains(REQUESTERS[0].certificate().key_name()));
    }
}
