//! The requester, under answers that are altered before they are signed, and after; and the record.

use std::path::Path;
use std::sync::LazyLock;

use ndnseal_enrolment::{
    Authority, Credential, Discovery, Issue, Pin, Policy, Profile, Request, Requester, Step, Suite,
};
use ndnseal_packet::{Data, Interest};
use ndnseal_security::Algorithm;

use super::{Channel, GENERATOR, elements, find, system_time};
use crate::fixture::{ANCHOR, IMPOSTOR, PUBLISHER, key, name, now};
use crate::script::{Script, random_scripts};

/// An entry of the record, without its checksum.
static ENTRY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let certificate = PUBLISHER.certificate();
    let credential = elements(&[(7, certificate.name().value())]);
    let fields = elements(&[
        (211, &[1]),
        (213, &[7]),
        (200, b"standard"),
        (153, b"possession"),
        (215, &credential),
        (209, certificate.packet().wire()),
    ]);
    [b"ndnseal issued\n", &fields[..]].concat()
});

pub(crate) fn check(input: &[u8]) {
    let mut script = Script::new(input);
    match script.below(4) {
        0 => check_entry(&mut script),
        mode => drop(enrol(mode, &mut script)),
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![vec![0], vec![1], vec![2], vec![2, 0, 0, 0, 0, 1], vec![3]];
    seeds.extend(random_scripts(12, 64));
    seeds
}

fn check_entry(script: &mut Script) {
    let path = Path::new("entry");
    let with_checksum = |body: &[u8]| [body, blake3::hash(body).as_bytes()].concat();
    if let Ok(issue) = Issue::from_bytes(&with_checksum(&script.alter(&ENTRY)), path) {
        assert_eq!(Issue::from_bytes(&issue.to_bytes(), path).unwrap(), issue);
    }
    let genuine = with_checksum(&ENTRY);
    let altered = script.alter(&genuine);
    assert_eq!(Issue::from_bytes(&altered, path).is_ok(), altered == genuine);
}

/// Mode 1 is the standard suite, 2 the post-quantum one, and 3 that with a recipient key.
fn enrol(mode: usize, script: &mut Script) -> Option<()> {
    let mut authority = Authority::new(ANCHOR.clone(), Policy::default(), now()).unwrap();
    let profile = discover(&mut authority, script)?;

    let key = if mode == 3 { key(Algorithm::MlKem768, 2) } else { PUBLISHER.key().clone() };
    let mut request = Request::new(name("/a/b"), key.clone());
    request.suite = Some(if mode == 1 { Suite::Standard } else { Suite::PostQuantum });
    if script.flag() {
        let credential = Credential::new(PUBLISHER.key().clone(), PUBLISHER.certificate().clone());
        request.credential = Some(credential.unwrap());
    }
    let time = system_time(now());
    let (mut requester, mut step) = Requester::start(&profile, request, time).ok()?;
    let mut channel = None;
    for _ in 0..12 {
        step = match step {
            Step::Send(interest) => {
                let answer = match mode {
                    1 => improvise(&interest, &mut channel, script),
                    _ => authority.handle(&interest, now())?,
                };
                requester.handle(&tamper(&answer, script)?, time).ok()?
            }
            Step::NeedPin(_) => requester.give_pin(&Pin::new("123456"), time).unwrap(),
            Step::Done(chain) => {
                assert_eq!(chain[0].public_key(), key.public_key());
                assert_eq!(*chain[0].identity(), name("/a/b"));
                ANCHOR.certificate().public_key().verify_packet(chain[0].packet()).unwrap();
                return Some(());
            }
        };
    }
    None
}

fn discover(authority: &mut Authority, script: &mut Script) -> Option<Profile> {
    let mut discovery = Discovery::new(ANCHOR.chain(), now()).unwrap();
    for _ in 0..4 {
        let answer = tamper(&authority.handle(&discovery.interest(), now())?, script)?;
        if let Some(profile) = discovery.handle(&answer).ok()? {
            ANCHOR.certificate().public_key().verify_packet(&answer).unwrap();
            return Some(profile);
        }
    }
    None
}

/// What an authority of the standard suite might answer.
fn improvise(interest: &Interest, channel: &mut Option<Channel>, script: &mut Script) -> Data {
    let issued = script.pick(&[&*PUBLISHER, &*IMPOSTOR, &*ANCHOR]).certificate();
    let Some(parameters) = interest.parameters().unwrap() else { return issued.packet().clone() };
    let content = match channel {
        None => {
            *channel = Some(Channel::new(find(parameters, 145).unwrap(), &[1; 32], &[2; 8]));
            let exchange = elements(&[(145, GENERATOR), (149, &[1; 32]), (151, &[2; 8])]);
            [exchange, elements(&[(153, b"pin"), (153, b"possession")])].concat()
        }
        Some(channel) => {
            let waiting =
                |state: &[u8]| elements(&[(155, &[1]), (163, state), (165, &[1]), (167, &[9])]);
            let named = elements(&[(7, issued.name().value())]);
            let plaintext = match script.below(4) {
                0 => elements(&[(155, &[3]), (169, &named), (30, &named)]),
                1 => elements(&[(155, &[3]), (169, &named), (209, issued.packet().wire())]),
                2 => waiting(b"need-code"),
                _ => {
                    [waiting(b"need-proof"), elements(&[(133, b"nonce"), (135, &[3; 16])])].concat()
                }
            };
            channel.seal(&script.alter(&plaintext))
        }
    };
    ANCHOR.sign_packet(Data::builder(interest.name().clone()).content(&content)).unwrap()
}

/// `answer` with its content altered by the authority, and then its bytes by the network.
fn tamper(answer: &Data, script: &mut Script) -> Option<Data> {
    let content = script.alter(answer.content());
    let mut answer = answer.clone();
    if content != answer.content() {
        answer =
            ANCHOR.sign_packet(Data::builder(answer.name().clone()).content(&content)).unwrap();
    }
    Data::decode(script.alter(answer.wire()).into()).ok()
}

#[test]
fn an_untouched_exchange_ends_in_a_certificate() {
    for mode in 1..=3 {
        assert_eq!(enrol(mode, &mut Script::new(&[0, 0, 0, 0, 1])), Some(()));
    }
}
