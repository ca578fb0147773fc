//! Every kind of key in each suite, and what someone on the path can do.

use ndnseal_security::Trust;

use super::*;
use crate::wire::code;

/// Shares its code with `128f`, and takes seconds to sign.
const SLOW: Algorithm = Algorithm::SlhDsaB128s;

#[test]
fn a_key_of_every_algorithm_is_certified_by_pin_and_renewed_by_possession() {
    let mut lab = Lab::new();
    let trust = Trust::new(lab.signer.chain().to_vec());
    for &algorithm in Algorithm::ALL.iter().filter(|&&algorithm| algorithm != SLOW) {
        // Algorithms that only verify have no keys to enrol.
        let Ok(key) = PrivateKey::generate(algorithm) else { continue };
        let identity = name(&format!("/lab/{algorithm}"));
        let first = lab.enrol(Request::new(identity, key.clone())).unwrap();
        let second = lab.enrol(renewal(&Credential::new(key, first.clone()).unwrap())).unwrap();
        assert_eq!(second.key_name(), first.key_name());
        assert!(second.name() > first.name());
        assert_eq!(second.public_key().algorithm(), algorithm);
        trust.verify_data(second.packet().clone(), &[], lab.now()).unwrap();
        assert_eq!(lab.issues.last().unwrap().credential.as_ref(), Some(first.name()));
        lab.time += Duration::from_secs(1);
    }
    assert!(lab.issues.len() >= 22);
    assert!(lab.issues.iter().all(|issue| issue.suite == Suite::PostQuantum));
}

#[test]
fn an_authority_whose_signature_fills_two_packets_serves_both_suites() {
    let mut lab = Lab::with(Algorithm::SlhDsaB128f, Policy::default());
    lab.enrol(request("/lab/alice", Suite::Standard)).unwrap();
    lab.member("/lab/bob", Algorithm::MlKem768);
}

#[test]
fn the_standard_suite_has_six_digits_and_renews_too_but_takes_no_recipient() {
    let mut lab = Lab::new();
    let alice = lab.member("/lab/alice", Algorithm::EcdsaP256);
    lab.enrol(Request { suite: Some(Suite::Standard), ..renewal(&alice) }).unwrap();
    lab.enrol(request("/lab/bob", Suite::Standard)).unwrap();
    let digits = |index: usize| lab.pins[index].pin.reveal().matches(char::is_numeric).count();
    assert_eq!([digits(0), digits(1)], [12, 6]);
    assert!(!format!("{:?}", lab.pins[0]).contains(lab.pins[0].pin.reveal()));

    let recipient = Request { key: key(Algorithm::MlKem768), ..request("/lab/c", Suite::Standard) };
    assert!(matches!(lab.enrol(recipient), Err(Error::RecipientNeedsPostQuantum { .. })));
}

#[test]
fn a_profile_with_any_byte_altered_is_refused() {
    let mut lab = Lab::new();
    lab.profile();
    let [metadata, profile] = [0, 1].map(|index| lab.send(&lab.sent[index].clone()).unwrap());
    for at in 0..profile.wire().len() {
        let mut wire = profile.wire().to_vec();
        wire[at] ^= 2;
        let Ok(altered) = Data::decode(wire.into()) else { continue };
        let mut discovery = Discovery::new(lab.signer.chain(), lab.now()).unwrap();
        discovery.handle(&metadata).unwrap();
        assert!(discovery.handle(&altered).is_err(), "byte {at}");
    }
}

#[test]
fn a_genuine_but_old_profile_does_not_downgrade() {
    let standard_only = Policy { suites: vec![Suite::Standard], ..Policy::default() };
    let mut before = Lab::with(Algorithm::Ed25519, standard_only);
    let old = before.profile();
    let mut lab = Lab::of(before.signer.clone(), Policy::default(), before.time);

    let wanted = Request::new(name("/lab/alice"), key(Algorithm::Ed25519));
    let (mut requester, step) = Requester::start(&old, wanted, lab.time).unwrap();
    assert!(matches!(lab.carry(&mut requester, step), Err(Error::Downgraded { .. })));
    let insisting = Requester::start(&old, request("/lab/alice", Suite::PostQuantum), lab.time);
    assert!(matches!(insisting, Err(Error::NoSuchSuite { .. })));
}

#[test]
fn an_authority_speaks_only_the_suites_of_its_policy() {
    let mut before = Lab::new();
    let policy = Policy { suites: vec![Suite::PostQuantum], ..Policy::default() };
    let mut lab = Lab::of(before.signer.clone(), policy, before.time);
    let wanted = request("/lab/alice", Suite::Standard);
    let (mut requester, step) = before.start(wanted).unwrap();
    assert_eq!(refusal(lab.carry(&mut requester, step)), code::INVALID_PARAMETER);
}

#[test]
fn another_authority_of_the_same_name_is_not_believed() {
    let (mut requester, step) = Lab::new().start(request("/lab/alice", Suite::Standard)).unwrap();
    assert!(matches!(Lab::new().carry(&mut requester, step), Err(Error::NotTheAuthority { .. })));
}

#[test]
fn a_whole_exchange_played_again_issues_nothing_then_or_later_or_after_a_restart() {
    for &suite in Suite::ALL {
        let mut lab = Lab::new();
        let alice = lab.member("/lab/alice", Algorithm::Ed25519);
        lab.enrol(Request { suite: Some(suite), ..renewal(&alice) }).unwrap();
        let recorded = lab.sent.clone();
        for wait in [0, 100, 400] {
            lab.time += Duration::from_secs(wait);
            let mut restarted = Lab::of(lab.signer.clone(), Policy::default(), lab.time);
            for interest in &recorded {
                lab.send(interest);
                restarted.send(interest);
            }
            assert_eq!([lab.pins.len(), lab.issues.len()], [1, 2]);
            assert_eq!([restarted.pins.len(), restarted.issues.len()], [0, 0]);
        }
    }
}

#[test]
fn a_request_sent_again_or_altered_on_the_way_costs_no_try() {
    let mut lab = Lab::new();
    let (mut requester, pin) = lab.await_pin(request("/lab/alice", Suite::Standard)).unwrap();
    let Ok(Step::Send(guess)) = requester.give_pin(&Pin::new("x"), lab.time) else { panic!() };
    let base = guess.name().split_last().unwrap().0;
    let mut parameters = guess.parameters().unwrap().unwrap().to_vec();
    *parameters.last_mut().unwrap() ^= 1;
    lab.send(&Interest::builder(base.clone()).build_with_parameters(&parameters));

    let answer = lab.send(&guess).unwrap();
    assert_eq!(lab.send(&guess).unwrap(), answer);
    // Under another name, it is past the cache of replies.
    lab.send(&Interest::builder(base).build_with_parameters(guess.parameters().unwrap().unwrap()));

    let Ok(Step::NeedPin(prompt)) = requester.handle(&answer, lab.time) else { panic!() };
    assert!(prompt.was_wrong && prompt.tries == 2);
    assert!(matches!(lab.try_pin(&mut requester, &pin), Ok(Step::Done(_))));
}
