//! What a PIN and a possessed certificate each get, and what they do not.

use super::*;
use crate::Challenge;
use crate::wire::code;

/// Runs `request` with a credential that an honest requester would not have sent.
fn cheat(lab: &mut Lab, request: Request, credential: Credential) -> Result<Step, Error> {
    let (mut requester, step) = lab.start(request)?;
    requester.request_mut().credential = Some(credential);
    lab.carry(&mut requester, step)
}

#[test]
fn only_identities_strictly_under_the_authoritys_are_certified() {
    let mut lab = Lab::new();
    for identity in ["/lab", "/", "/other/alice", "/laboratory/alice", "/lab/CA", "/lab/CA/INFO"] {
        assert_eq!(refusal(lab.enrol(request(identity, Suite::Standard))), code::NAME_NOT_ALLOWED);
        let recipient = Request::new(name(identity), key(Algorithm::MlKem768));
        assert_eq!(refusal(lab.enrol(recipient)), code::NAME_NOT_ALLOWED);
    }
    assert!(lab.pins.is_empty());
}

#[test]
fn a_pin_is_good_for_its_own_request_alone() {
    let mut lab = Lab::new();
    let (_, alices) = lab.await_pin(request("/lab/alice", Suite::PostQuantum)).unwrap();
    let (mut rival, _) = lab.await_pin(request("/lab/alice", Suite::PostQuantum)).unwrap();
    for _ in 0..2 {
        assert!(matches!(lab.try_pin(&mut rival, &alices), Ok(Step::NeedPin(_))));
    }
    assert_eq!(refusal(lab.try_pin(&mut rival, &alices)), code::OUT_OF_TRIES);
    assert!(lab.issues.is_empty());
}

#[test]
fn the_operator_is_told_when_others_hold_the_identity() {
    let mut lab = Lab::new();
    for identity in ["/lab/alice/phone", "/lab/alice", "/lab/alice"] {
        lab.member(identity, Algorithm::Ed25519);
    }
    let holders: Vec<_> = lab.pins.iter().map(|notice| notice.other_holders).collect();
    assert_eq!(holders, [0, 0, 1]);
}

#[test]
fn possession_gets_any_key_for_the_same_identity_and_none_for_another() {
    let mut lab = Lab::new();
    let alice = lab.member("/lab/team/alice", Algorithm::Ed25519);
    for algorithm in [Algorithm::MlDsaB44, Algorithm::MlKem768] {
        lab.enrol(Request { key: key(algorithm), ..renewal(&alice) }).unwrap();
    }
    for identity in ["/lab/team/bob", "/lab/team", "/lab/team/alice/phone"] {
        let wanted = Request { identity: name(identity), ..renewal(&alice) };
        assert_eq!(refusal(lab.enrol(wanted)), code::NAME_NOT_ALLOWED);
    }
}

#[test]
fn a_certificate_without_its_key_proves_nothing() {
    let mut lab = Lab::new();
    let alice = lab.member("/lab/alice", Algorithm::Ed25519);
    for &suite in Suite::ALL {
        let stolen = Credential { key: key(Algorithm::Ed25519), ..alice.clone() };
        let outcome = cheat(&mut lab, request("/lab/alice", suite), stolen);
        assert_eq!(refusal(outcome), code::BAD_SIGNATURE);
    }
}

#[test]
fn a_certificate_that_is_self_signed_delegated_foreign_or_expired_proves_nothing() {
    let mut lab = Lab::new();
    let identity = name("/lab/alice/phone");
    let phone = key(Algorithm::Ed25519);
    let alice = lab.member("/lab/alice", Algorithm::Ed25519);
    let alice = Signer::new(alice.key, vec![alice.certificate]).unwrap();
    let own = Signer::self_signed(phone.clone(), &identity, lab.now(), DAY).unwrap();
    for issuer in [own, alice, Lab::new().signer] {
        let chain = issuer.certify(&identity, phone.public_key(), lab.now(), DAY).unwrap();
        let credential = Credential::new(phone.clone(), chain[0].clone()).unwrap();
        assert!(matches!(lab.enrol(renewal(&credential)), Err(Error::ForeignCredential { .. })));
        let outcome = cheat(&mut lab, request("/lab/alice/phone", Suite::Standard), credential);
        assert_eq!(refusal(outcome), code::BAD_SIGNATURE);
    }

    let bob = lab.member("/lab/bob", Algorithm::Ed25519);
    lab.time += DAY * 91;
    assert_eq!(refusal(lab.enrol(renewal(&bob))), code::INVALID_PARAMETER);
}

#[test]
fn a_recipients_certificate_gets_no_other_key() {
    let mut lab = Lab::new();
    let ann = lab.member("/lab/ann", Algorithm::MlKem768);
    for algorithm in [Algorithm::Ed25519, Algorithm::MlKem768] {
        let outcome = cheat(&mut lab, Request::new(name("/lab/ann"), key(algorithm)), ann.clone());
        assert_eq!(refusal(outcome), code::INVALID_PARAMETER);
    }
}

#[test]
fn a_recipient_key_is_not_certified_for_one_who_cannot_decrypt() {
    let mut lab = Lab::new();
    let ann = lab.member("/lab/ann", Algorithm::MlKem768);
    let (mut requester, step) = lab.start(renewal(&ann)).unwrap();
    requester.request_mut().key = key(Algorithm::Ed25519);
    assert_eq!(refusal(lab.carry(&mut requester, step)), code::BAD_SIGNATURE);
}

#[test]
fn a_challenge_that_is_switched_off_is_not_offered() {
    let policy = Policy { challenges: vec![Challenge::Pin], ..Policy::default() };
    let mut lab = Lab::with(Algorithm::Ed25519, policy);
    let alice = lab.member("/lab/alice", Algorithm::Ed25519);
    assert!(matches!(lab.enrol(renewal(&alice)), Err(Error::NoSuchChallenge { .. })));
}

#[test]
fn validity_ends_at_the_first_of_the_request_the_policy_and_the_authoritys_own() {
    let mut lab = Lab::new();
    let lasting = |time| Request { valid_for: Some(time), ..request("/lab/a", Suite::Standard) };
    assert_eq!(lab.enrol(lasting(DAY)).unwrap().not_after(), lab.now().plus(DAY));
    assert!(matches!(lab.enrol(lasting(DAY * 91)), Err(Error::ValidityTooLong { .. })));

    let policy = Policy { max_validity: DAY, ..Policy::default() };
    let mut strict = Lab::of(lab.signer.clone(), policy, lab.time);
    let (mut requester, step) = lab.start(lasting(DAY * 2)).unwrap();
    assert_eq!(refusal(strict.carry(&mut requester, step)), code::BAD_VALIDITY);

    lab.time += DAY * 360;
    let last = lab.enrol(lasting(DAY * 30)).unwrap();
    assert_eq!(last.not_after(), lab.signer.certificate().not_after());
}

#[test]
fn a_renewal_lasts_no_longer_than_its_credential_did_however_often_it_is_repeated() {
    let mut lab = Lab::new();
    let hour = Duration::from_secs(3600);
    let guest = key(Algorithm::Ed25519);
    let chain = lab.signer.certify(&name("/lab/guest"), guest.public_key(), lab.now(), hour);
    let mut held = Credential::new(guest, chain.unwrap().remove(0)).unwrap();
    assert_ne!(lab.enrol(renewal(&held)).unwrap().name(), held.certificate.name());
    for is_new_key in [false, true, false] {
        lab.time += hour / 2;
        let key = if is_new_key { key(Algorithm::Ed25519) } else { held.key.clone() };
        let certificate = lab.enrol(Request { key: key.clone(), ..renewal(&held) }).unwrap();
        assert_eq!(certificate.not_after(), lab.now().plus(hour));
        held = Credential::new(key, certificate).unwrap();
    }
    let by_pin = lab.enrol(Request { credential: None, ..renewal(&held) }).unwrap();
    assert!(by_pin.not_after() > lab.now().plus(DAY * 89));
}
