//! Registrations from another host, by keys that are and are not certified for them.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use crate::common::{Bench, Sent, name};
use ndnseal_forwarder::management::{
    Challenge, Response, remote_register_command, remote_unregister_command,
};
use ndnseal_forwarder::{FaceId, Scope};
use ndnseal_packet::{Component, Interest, Name, Packet, SignatureInfo};
use ndnseal_security::{Algorithm, PrivateKey, RevocationList, Signer, Timestamp, Trust};

const START: u64 = 1_800_000_000;
const DAY: Duration = Duration::from_secs(86_400);

/// A forwarder that trusts `/hub`, and the face of a producer on another host.
struct Hub {
    bench: Bench,
    face: FaceId,
    anchor: Signer,
    /// The SignatureTime of the last command.
    time_ms: u64,
}

fn start() -> Timestamp {
    Timestamp::from_unix(START)
}

fn new_anchor() -> Signer {
    let key = PrivateKey::generate(Algorithm::Ed25519).unwrap();
    Signer::self_signed(key, &name("/hub"), start(), DAY).unwrap()
}

fn certify(issuer: &Signer, identity: &str, algorithm: Algorithm, valid_for: Duration) -> Signer {
    let key = PrivateKey::generate(algorithm).unwrap();
    let chain = issuer.certify(&name(identity), key.public_key(), start(), valid_for).unwrap();
    Signer::new(key, chain).unwrap()
}

fn member(issuer: &Signer, identity: &str) -> Signer {
    certify(issuer, identity, Algorithm::Ed25519, DAY)
}

fn register(prefix: &str) -> Name {
    remote_register_command(&name(prefix), DAY)
}

/// Names the key of `named`, and is signed by `key`.
fn sign(command: Name, named: &Signer, key: &PrivateKey, time_ms: u64) -> Interest {
    let locator = Some(named.certificate().key_name().clone());
    let mut info = SignatureInfo::new(key.algorithm().signature_type().unwrap(), locator);
    info.time = Some(time_ms);
    Interest::builder(command).nonce(1).sign(&[], &info, |signed| key.sign(signed)).unwrap()
}

impl Hub {
    /// It takes commands as other NDN software signs them, with no challenge.
    fn new() -> Self {
        Self::trusting(new_anchor(), true)
    }

    fn trusting(anchor: Signer, allows_replayable: bool) -> Self {
        let (bench, [_, _, face, _]) = Bench::new(|config| {
            config.registration_trust = Trust::new([anchor.certificate().clone()]);
            config.allows_replayable_registrations = allows_replayable;
            config.fib_size = 20_000;
        });
        let mut hub = Self { bench, face, anchor, time_ms: START * 1000 };
        hub.wait(0);
        hub
    }

    fn wait(&mut self, seconds: u64) -> Sent {
        self.time_ms += seconds * 1000;
        self.bench.forwarder.set_time(SystemTime::UNIX_EPOCH + Duration::from_millis(self.time_ms));
        self.bench.wait(seconds * 1000)
    }

    fn sign(&mut self, command: Name, signer: &Signer) -> Interest {
        self.time_ms += 1;
        sign(command, signer, signer.key(), self.time_ms)
    }

    fn ask(&mut self, command: Name, signer: &Signer) -> Option<u64> {
        let interest = self.sign(command, signer);
        self.send(interest, signer).map(|response| response.code)
    }

    /// Serves the certificates of `signer` until the command is answered.
    fn send(&mut self, command: Interest, signer: &Signer) -> Option<Response> {
        let mut sent = VecDeque::from(self.bench.send(self.face, command));
        loop {
            let (face, frame) = sent.pop_front()?;
            assert_eq!(face, self.face);
            let interest = match frame.packet {
                Packet::Interest(interest) => interest,
                Packet::Data(data) => return Some(Response::decode(data.content()).unwrap()),
                Packet::Nack(..) => return None,
            };
            let packets = signer.chain().iter().map(|certificate| certificate.packet().clone());
            let find = |name: &Name| {
                Ok::<_, Infallible>(packets.into_iter().find(|it| it.name().starts_with(name)))
            };
            let certificate = ndnseal_security::answer(&interest, find).unwrap().unwrap();
            sent.extend(self.bench.send(face, certificate));
        }
    }

    fn prefixes(&self) -> Vec<String> {
        let routes = self.bench.forwarder.status().routes.into_iter();
        routes.filter(|route| route.origin == 65).map(|route| route.prefix).collect()
    }
}

#[test]
fn a_certified_key_registers_and_unregisters_under_its_identity_alone() {
    let mut hub = Hub::new();
    let alice = member(&member(&hub.anchor, "/hub/site"), "/hub/site/alice");
    for prefix in ["/hub/site", "/hub/site/bob", "/"] {
        assert_eq!(hub.ask(register(prefix), &alice), Some(403), "{prefix}");
    }
    assert_eq!(hub.ask(register("/hub/site/alice/data"), &alice), Some(200));
    assert_eq!(hub.prefixes(), ["/hub/site/alice/data"]);
    assert_eq!(hub.bench.forwarder.status().cache.entries, 0);

    assert_eq!(
        hub.ask(remote_unregister_command(&name("/hub/site/alice/data")), &alice),
        Some(200)
    );
    assert!(hub.prefixes().is_empty());
}

#[test]
fn an_anchor_needs_no_certificate_and_a_large_one_comes_in_pieces() {
    let mut hub = Hub::new();
    let anchor = hub.anchor.clone();
    assert_eq!(hub.ask(register("/hub"), &anchor), Some(200));

    let site = certify(&anchor, "/hub/site", "slh-dsa-b-128f".parse().unwrap(), DAY);
    let alice = member(&site, "/hub/site/alice");
    assert!(alice.certificate().packet().wire().len() > 8800);
    assert_eq!(hub.ask(register("/hub/site/alice"), &alice), Some(200));
}

#[test]
fn keys_that_no_anchor_has_certified_are_refused() {
    let mut hub = Hub::new();
    let alice = member(&hub.anchor, "/hub/alice");
    let key = PrivateKey::generate(Algorithm::Ed25519).unwrap();
    let self_made = Signer::self_signed(key, &name("/hub/alice"), start(), DAY).unwrap();
    let stranger = member(&new_anchor(), "/hub/alice");
    for signer in [&self_made, &stranger] {
        assert_eq!(hub.ask(register("/hub/alice"), signer), Some(403));
    }

    let forged = sign(register("/hub/alice"), &alice, stranger.key(), hub.time_ms + 60_000);
    assert!(hub.send(forged, &alice).unwrap().text.contains("does not verify"));
    let unsigned = Interest::builder(register("/hub/alice")).build();
    assert_eq!(hub.send(unsigned, &alice).unwrap().code, 403);
    assert!(hub.prefixes().is_empty());

    // The forgery's later time must not count against her.
    assert_eq!(hub.ask(register("/hub/alice"), &alice), Some(200));
}

#[test]
fn a_remote_command_cannot_name_another_face_or_an_operators_route() {
    let mut hub = Hub::new();
    let anchor = hub.anchor.clone();
    for field in [&b"\x69\x02\x01\x00"[..], b"\x6f\x01\xff"] {
        let parameters =
            [&[104, 7 + field.len() as u8], &b"\x07\x05\x08\x03hub"[..], field].concat();
        let command = name("/localhop/nfd/rib/register").with(Component::generic(&parameters));
        assert_eq!(hub.ask(command, &anchor), Some(403));
    }
}

#[test]
fn a_command_cannot_be_replayed_on_any_face_at_any_time() {
    let mut hub = Hub::new();
    let alice = member(&hub.anchor, "/hub/alice");
    let before_the_start = sign(register("/hub/alice"), &alice, alice.key(), hub.time_ms - 1);
    assert_eq!(hub.send(before_the_start, &alice).unwrap().code, 403);

    let command = hub.sign(register("/hub/alice"), &alice);
    assert_eq!(hub.send(command.clone(), &alice).unwrap().code, 200);
    hub.bench.close(hub.face);
    hub.face = hub.bench.forwarder.add_face("eavesdropper", Scope::NonLocal);
    for _ in 0..20 {
        assert_eq!(hub.send(command.clone(), &alice).unwrap().code, 403);
        hub.wait(50);
    }
    assert!(hub.prefixes().is_empty());
}

#[test]
fn a_route_lasts_ten_minutes_at_most_and_never_outlives_its_certificate() {
    let mut hub = Hub::new();
    let alice = member(&hub.anchor, "/hub/alice");
    let brief = certify(&hub.anchor, "/hub/bob", Algorithm::EcdsaP256, Duration::from_secs(100));
    assert_eq!(hub.ask(register("/hub/alice"), &alice), Some(200));
    assert_eq!(hub.ask(register("/hub/bob"), &brief), Some(200));
    hub.wait(101);
    assert_eq!(hub.ask(register("/hub/bob"), &brief), Some(403));
    assert_eq!(hub.prefixes(), ["/hub/alice"]);
    hub.wait(499);
    assert!(hub.prefixes().is_empty());
}

#[test]
fn revoking_an_issuer_ends_the_routes_below_it_at_once_and_no_others() {
    let mut hub = Hub::new();
    let site = member(&hub.anchor, "/hub/site");
    let alice = member(&site, "/hub/site/alice");
    let bob = member(&hub.anchor, "/hub/bob");
    assert_eq!(hub.ask(register("/hub/site/alice"), &alice), Some(200));
    assert_eq!(hub.ask(register("/hub/bob"), &bob), Some(200));

    let list = RevocationList::sign(&hub.anchor, None, &[site.chain()], start(), DAY).unwrap();
    let trust = Trust::new([hub.anchor.certificate().clone()]).with_list(list);
    hub.bench.forwarder.set_registration_trust(trust);
    assert_eq!(hub.ask(register("/hub/site/alice"), &alice), Some(403));
    assert_eq!(hub.prefixes(), ["/hub/bob"]);
}

#[test]
fn a_flood_of_forgeries_is_rationed_and_a_certified_face_still_renews() {
    let mut hub = Hub::new();
    let alice = member(&hub.anchor, "/hub/alice");
    assert_eq!(hub.ask(register("/hub/alice"), &alice), Some(200));
    let own_face = hub.face;

    let forged = sign(register("/hub/alice"), &alice, hub.anchor.key(), hub.time_ms + 1);
    let mut checked = 0;
    for _ in 0..100 {
        hub.face = hub.bench.forwarder.add_face("flood", Scope::NonLocal);
        checked += usize::from(hub.send(forged.clone(), &alice).is_some());
    }
    assert_eq!(checked, 8);
    hub.face = own_face;
    assert_eq!(hub.ask(register("/hub/alice"), &alice), Some(200));
}

#[test]
fn remote_routes_leave_half_of_the_table_and_can_still_be_renewed() {
    let mut hub = Hub::new();
    let alice = member(&hub.anchor, "/hub/alice");
    let codes = (0..100).map(|index| hub.ask(register(&format!("/hub/alice/{index}")), &alice));
    assert_eq!(codes.collect::<Vec<_>>()[99], Some(507));
    assert!(hub.bench.forwarder.status().fib.bytes < 11_000);
    assert_eq!(hub.ask(register("/hub/alice/0"), &alice), Some(200));
}

#[test]
fn a_certificate_that_never_comes_is_asked_for_again_and_then_given_up() {
    let mut hub = Hub::new();
    let command = hub.sign(register("/hub/alice"), &member(&hub.anchor, "/hub/alice"));
    let mut sent = hub.bench.send(hub.face, command);
    for _ in 0..10 {
        sent.extend(hub.wait(1));
    }
    let Packet::Data(answer) = sent.pop().unwrap().1.packet else { panic!() };
    assert_eq!((sent.len(), Response::decode(answer.content()).unwrap().code), (4, 403));
}

#[test]
fn a_command_is_good_only_on_the_face_and_at_the_hub_whose_challenge_it_has() {
    let anchor = new_anchor();
    let alice = member(&anchor, "/hub/alice");
    let signed_with = |challenge: Challenge| {
        let locator = Some(alice.certificate().key_name().clone());
        let mut info =
            SignatureInfo::new(alice.key().algorithm().signature_type().unwrap(), locator);
        info.time = Some(START * 1000 + 5);
        let command = Interest::builder(register("/hub/alice")).nonce(1);
        command.sign(&challenge.encode(), &info, |signed| alice.key().sign(signed)).unwrap()
    };
    let mut hub = Hub::trusting(anchor.clone(), false);
    assert_eq!(hub.ask(register("/hub/alice"), &alice), Some(403));
    let challenge = hub.send(signed_with(Challenge::default()), &alice).unwrap().challenge.unwrap();
    let command = signed_with(challenge);

    for allows_replayable in [false, true] {
        let mut other = Hub::trusting(anchor.clone(), allows_replayable);
        assert_eq!(other.send(command.clone(), &alice).unwrap().code, 403);
        assert!(other.prefixes().is_empty());
    }
    let thief = hub.bench.forwarder.add_face("thief", Scope::NonLocal);
    let owner = std::mem::replace(&mut hub.face, thief);
    assert_eq!(hub.send(command.clone(), &alice).unwrap().code, 403);
    hub.face = owner;
    assert_eq!(hub.send(command, &alice).unwrap().code, 200);
    assert_eq!(hub.prefixes(), ["/hub/alice"]);
}
