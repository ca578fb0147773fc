//! Revoked keys, and certificates that declare a list.

use ndnseal_security::RevocationList;

use super::*;
use crate::wire::code;

fn list(issuer: &Signer, revoked: &[Certificate], now: Timestamp) -> RevocationList {
    RevocationList::sign(issuer, None, &[revoked], now, DAY).unwrap()
}

#[test]
fn a_revoked_key_gets_nothing_by_either_challenge_even_if_its_request_was_open() {
    let mut lab = Lab::new();
    let alice = lab.member("/lab/alice", Algorithm::Ed25519);
    let by_pin = Request::new(name("/lab/other"), alice.key.clone());
    let (mut open, pin) = lab.await_pin(by_pin.clone()).unwrap();
    let revoked = list(&lab.signer, std::slice::from_ref(&alice.certificate), lab.now());
    lab.authority.add_list(revoked).unwrap();

    assert_eq!(refusal(lab.try_pin(&mut open, &pin)), code::INVALID_PARAMETER);
    let rollover = Request { key: key(Algorithm::Ed25519), ..renewal(&alice) };
    for request in [by_pin, renewal(&alice), rollover] {
        assert_eq!(refusal(lab.enrol(request)), code::INVALID_PARAMETER);
    }
    lab.member("/lab/alice", Algorithm::Ed25519);
}

#[test]
fn lists_from_above_count_and_a_strangers_is_refused() {
    let root = Lab::new();
    let own = key(Algorithm::Ed25519);
    let chain = root.signer.certify(&name("/lab/site"), own.public_key(), root.now(), DAY).unwrap();
    let site =
        || Lab::of(Signer::new(own.clone(), chain.clone()).unwrap(), Policy::default(), root.time);

    let mut lab = site();
    let foreign = lab.authority.add_list(list(&Lab::new().signer, &[], root.now()));
    assert!(matches!(foreign, Err(Error::ForeignList { .. })));
    let alice = lab.member("/lab/site/alice", Algorithm::Ed25519);
    let alices = [std::slice::from_ref(&alice.certificate), &chain].concat();
    for revoked in [&alices, &chain] {
        let mut lab = site();
        lab.authority.add_list(list(&root.signer, revoked, root.now())).unwrap();
        let rollover = Request { key: key(Algorithm::Ed25519), ..renewal(&alice) };
        assert_eq!(refusal(lab.enrol(rollover)), code::INVALID_PARAMETER);
    }
}

#[test]
fn an_authority_that_declares_a_list_renews_only_while_it_has_a_current_one() {
    let Lab { signer, time, .. } = Lab::new();
    let chain = signer.reissue_declaring_revocations(signer.certificate(), time.into(), DAY * 9);
    let signer = Signer::new(signer.key().clone(), chain.unwrap()).unwrap();
    let mut lab = Lab::of(signer, Policy::default(), time);
    let alice = lab.member("/lab/alice", Algorithm::Ed25519);
    lab.member("/lab/ann", Algorithm::MlKem768);

    assert_eq!(refusal(lab.enrol(renewal(&alice))), code::INVALID_PARAMETER);
    lab.authority.add_list(list(&lab.signer, &[], lab.now())).unwrap();
    lab.enrol(renewal(&alice)).unwrap();
    lab.time += DAY * 2;
    assert_eq!(refusal(lab.enrol(renewal(&alice))), code::INVALID_PARAMETER);
}

#[test]
fn a_declaration_survives_renewal_a_new_key_and_a_pin() {
    let mut lab = Lab::new();
    let mut site = lab.member("/lab/site", Algorithm::Ed25519);
    assert!(!site.certificate.publishes_revocations());
    let chain = lab.signer.reissue_declaring_revocations(&site.certificate, lab.now(), DAY);
    site.certificate = chain.unwrap().remove(0);

    let rollover = Request { key: key(Algorithm::Ed25519), ..renewal(&site) };
    let by_pin =
        Request { previous: Some(site.certificate.clone()), credential: None, ..renewal(&site) };
    for request in [renewal(&site), rollover, by_pin] {
        assert!(lab.enrol(request).unwrap().publishes_revocations());
    }
}

#[test]
fn no_key_that_was_got_through_a_revoked_one_renews_until_it_has_had_a_pin() {
    let mut before = Lab::new();
    let first = key(Algorithm::Ed25519);
    let by_hand = before.signer.certify(&name("/lab/bob"), first.public_key(), before.now(), DAY);
    let mut line = vec![Credential::new(first, by_hand.unwrap().remove(0)).unwrap()];
    for algorithm in [Algorithm::Ed25519, Algorithm::Ed25519, Algorithm::MlKem768] {
        let key = key(algorithm);
        let wanted = Request { key: key.clone(), ..renewal(line.last().unwrap()) };
        line.push(Credential::new(key, before.enrol(wanted).unwrap()).unwrap());
    }
    let unrelated = before.member("/lab/bob", Algorithm::Ed25519);

    for stolen in 0..line.len() {
        let mut lab = Lab::of(before.signer.clone(), Policy::default(), before.time);
        for issue in &before.issues {
            lab.authority.remember(issue);
        }
        let revoked = std::slice::from_ref(&line[stolen].certificate);
        lab.authority.add_list(list(&lab.signer, revoked, lab.now())).unwrap();
        for held in line[..stolen].iter().chain([&unrelated]) {
            lab.enrol(renewal(held)).unwrap();
        }
        for held in &line[stolen + 1..] {
            assert_eq!(refusal(lab.enrol(renewal(held))), code::INVALID_PARAMETER);
            let by_pin = lab.enrol(Request { credential: None, ..renewal(held) }).unwrap();
            lab.enrol(renewal(&Credential::new(held.key.clone(), by_pin).unwrap())).unwrap();
        }
    }
}
