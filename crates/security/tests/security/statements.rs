//! Revocation lists and attestations.

use std::time::Duration;

use ndnseal_packet::Data;
use ndnseal_security::{
    Algorithm, Attestation, Certificate, Error, Manifest, RevocationList, SignOptions, Signer,
    Statement, StatementError, Timestamp, Trust,
};

use crate::fixture::{Published, YEAR, anchor, issued, now};

const DAY: Duration = Duration::from_secs(86_400);

fn root(seed: u8) -> Signer {
    anchor("/lab", Algorithm::Ed25519, seed)
}

fn below(issuer: &Signer, identity: &str, seed: u8) -> Signer {
    issued(issuer, identity, Algorithm::Ed25519, seed)
}

fn declaring(issuer: &Signer, subject: &Signer) -> Signer {
    let chain = issuer.reissue_declaring_revocations(subject.certificate(), now(), YEAR);
    Signer::new(subject.key().clone(), chain.unwrap()).unwrap()
}

fn trusting(signers: &[&Signer]) -> Trust {
    Trust::new(signers.iter().map(|signer| signer.certificate().clone()))
}

fn list(issuer: &Signer, revoked: &[&Signer]) -> RevocationList {
    let chains: Vec<_> = revoked.iter().map(|signer| signer.chain()).collect();
    RevocationList::sign(issuer, None, &chains, now(), DAY).unwrap()
}

fn manifest(signer: &Signer, name: &str, content: &[u8]) -> Manifest {
    let mut options = SignOptions::default();
    options.expires = Some(now().plus(YEAR));
    Published::new(name, content, signer, &options).manifest
}

/// What `trust` says of a manifest of `signer`, which must also be what it says of a packet.
fn verdict(trust: &Trust, signer: &Signer, at: Timestamp) -> Result<(), StatementError> {
    let name = format!("{}/file/v=1", signer.certificate().identity());
    let whole = trust.verify(&manifest(signer, &name, b"x"), signer.chain(), &[], at).map(drop);
    let packet = signer.sign_packet(Data::builder(name.parse().unwrap())).unwrap();
    assert_eq!(trust.verify_data(packet, signer.chain(), at).map(drop), whole);
    whole.map_err(cause)
}

fn cause(error: Error) -> StatementError {
    let Error::Statement(cause) = error else { panic!("{error}") };
    cause
}

fn is_revoked(trust: &Trust, signer: &Signer) -> bool {
    matches!(verdict(trust, signer, now()), Err(StatementError::Revoked { .. }))
}

#[test]
fn a_key_is_revoked_at_every_link_by_any_key_above_it() {
    let lab = root(1);
    let team = below(&lab, "/lab/team", 2);
    let alice = below(&team, "/lab/team/alice", 3);
    let bob = below(&lab, "/lab/bob", 4);
    for (issuer, subject) in [(&lab, &team), (&lab, &alice), (&team, &alice)] {
        let trust = trusting(&[&lab]).with_list(list(issuer, &[subject]));
        assert!(is_revoked(&trust, &alice));
        assert!(!is_revoked(&trust, &bob) && !is_revoked(&trust, &lab));
    }

    let revoked = list(&lab, &[&bob]);
    let renamed = below(&lab, "/lab/robert", 4);
    assert!(is_revoked(&trusting(&[&lab]).with_list(revoked.clone()), &renamed));
    assert!(is_revoked(&trusting(&[&bob]).with_list(revoked.clone()), &bob));
    let after_expiry = verdict(&trusting(&[&lab]).with_list(revoked), &bob, now().plus(DAY * 9));
    assert!(matches!(after_expiry, Err(StatementError::Revoked { .. })));
}

#[test]
fn no_key_revokes_itself_or_one_above_or_beside_it() {
    let lab = root(1);
    let twin = below(&lab, "/lab", 2);
    let alice = below(&lab, "/lab/alice", 3);
    for (issuer, subject) in [(&lab, &lab), (&twin, &lab), (&twin, &alice), (&alice, &twin)] {
        let refused = RevocationList::sign(issuer, None, &[subject.chain()], now(), DAY);
        assert!(matches!(
            cause(refused.unwrap_err()),
            StatementError::OwnKey { .. } | StatementError::NotAbove { .. }
        ));
    }

    // A thief can certify anyone's key, and then list it.
    let captured = below(&twin, "/lab/alice", 3);
    let trust = trusting(&[&lab]).with_list(list(&twin, &[&captured]));
    assert_eq!(verdict(&trust, &alice, now()), Ok(()));
}

#[test]
fn only_its_own_key_signs_a_list() {
    let lab = root(1);
    let twin = below(&lab, "/lab", 2);
    let genuine = list(&lab, &[]);
    let name = format!("{}/v={}", genuine.name().prefix(), u64::MAX);
    let forged = manifest(&twin, &name, genuine.content());

    let trust = trusting(&[&lab]);
    let refusal = trust.verify(&forged, twin.chain(), &[], now()).unwrap_err();
    assert!(matches!(cause(refusal), StatementError::OthersList { .. }));
    let statement = Statement::new(forged, twin.chain().into(), genuine.content().clone());
    assert!(RevocationList::try_from(statement.unwrap()).is_err());
    assert!(trust.check_list(&list(&root(9), &[])).is_err());
    assert_eq!(trust.check_list(&list(&twin, &[])), Ok(()));
}

#[test]
fn a_declared_list_must_be_there_and_current() {
    let plain = root(1);
    let lab = declaring(&plain, &plain);
    let plain_team = below(&lab, "/lab/team", 2);
    let team = declaring(&lab, &plain_team);
    let alice = below(&team, "/lab/team/alice", 3);
    let missing = |signer: &Signer| {
        Err(StatementError::MissingList { list: RevocationList::name_for(signer.certificate()) })
    };

    let trust = trusting(&[&plain, &lab]);
    assert_eq!(verdict(&trust, &lab, now()), Ok(()));
    assert_eq!(verdict(&trust, &alice, now()), missing(&lab));
    assert_eq!(verdict(&trusting(&[&lab, &team]), &team, now()), missing(&lab));
    let trust = trust.with_list(list(&lab, &[]));
    assert_eq!(verdict(&trust, &alice, now()), missing(&team));
    let trust = trust.with_list(list(&team, &[]));
    assert_eq!(verdict(&trust, &alice, now().plus(DAY)), Ok(()));
    let late = now().plus(DAY + Duration::from_secs(1));
    assert!(matches!(verdict(&trust, &alice, late), Err(StatementError::ExpiredList { .. })));

    let by_older_certificate = below(&plain_team, "/lab/team/alice", 3);
    let trust = trusting(&[&plain]).with_list(list(&team, &[]));
    assert!(verdict(&trust, &by_older_certificate, late).is_err());
    assert!(lab.reissue(team.certificate(), now(), DAY).unwrap()[0].publishes_revocations());
}

#[test]
fn a_trust_never_goes_back_to_an_older_list() {
    let lab = root(1);
    let alice = below(&lab, "/lab/alice", 2);
    let first = list(&lab, &[]);
    let second = RevocationList::sign(&lab, Some(&first), &[alice.chain()], now(), DAY).unwrap();
    let third = RevocationList::sign(&lab, Some(&second), &[alice.chain()], now(), DAY).unwrap();
    assert_eq!(third.keys().len(), 1);
    for order in [[&first, &second], [&second, &first]] {
        let trust = trusting(&[&lab]).with_list(order[0].clone()).with_list(order[1].clone());
        assert!(is_revoked(&trust, &alice));
    }
}

#[test]
fn a_list_made_anew_is_fresh_and_takes_no_revocation_back() {
    let plain = root(1);
    let lab = declaring(&plain, &plain);
    let [alice, bob, carol] = [2, 3, 4].map(|seed| below(&lab, "/lab/member", seed));
    let first = list(&lab, &[&alice]);
    let anew = RevocationList::sign(&lab, None, &[bob.chain()], now().plus(DAY), DAY).unwrap();
    for order in [[&first, &anew], [&anew, &first]] {
        let trust = trusting(&[&lab]).with_all_lists(order);
        assert!(is_revoked(&trust, &alice) && is_revoked(&trust, &bob));
        assert_eq!(verdict(&trust, &carol, now().plus(DAY * 2)), Ok(()));

        let merged = RevocationList::sign(&lab, trust.lists(), &[], now(), DAY).unwrap();
        assert_eq!(merged.keys().len(), 2);
        assert_eq!(trust.with_list(merged).lists().len(), 1);
    }
}

#[test]
fn an_expired_list_still_verifies() {
    let lab = root(1);
    let list = list(&lab, &[]);
    let verified = trusting(&[&lab]).verify(list.manifest(), &[], &[], now().plus(YEAR * 9));
    assert!(verified.unwrap().valid_until() > now().plus(YEAR * 9));
}

#[test]
fn an_anchor_is_revoked_from_above_whether_or_not_its_file_has_its_issuers() {
    let lab = root(1);
    let team = below(&lab, "/lab/team", 2);
    let alice = below(&team, "/lab/team/alice", 3);
    let sibling = below(&lab, "/lab/team", 4);
    let file = Certificate::write_chain(alice.chain());
    let whole = Trust::read(file.as_bytes()).unwrap();
    assert_eq!(whole.anchors(), &alice.chain()[..1]);
    assert!(!whole.covers(team.certificate().identity()));

    for trust in [&whole, &trusting(&[&alice])] {
        for (issuer, subject) in [(&lab, &team), (&lab, &alice), (&team, &alice)] {
            assert!(is_revoked(&trust.with_list(list(issuer, &[subject])), &alice));
        }
        assert!(!is_revoked(&trust.with_list(list(&lab, &[&sibling])), &alice));
        let captured = below(&sibling, "/lab/team/alice", 3);
        assert!(!is_revoked(&trust.with_list(list(&sibling, &[&captured])), &alice));
        assert_eq!(trust.check_list(&list(&team, &[])), Ok(()));
        assert!(trust.check_list(&list(&sibling, &[])).is_err());
        assert!(trust.check_list(&list(&root(9), &[])).is_err());
    }
    assert_eq!(whole.check_list(&list(&lab, &[])), Ok(()));
}

#[test]
fn no_changed_byte_or_cut_changes_what_a_list_says() {
    let lab = root(1);
    let genuine = list(&lab, &[&below(&lab, "/lab/alice", 2)]);
    let file = genuine.to_file();
    assert_eq!(RevocationList::read(&file).unwrap().to_file(), file);
    for position in 0..file.len() {
        assert!(RevocationList::read(&file[..position]).is_err());
        let mut changed = file.clone();
        changed[position] ^= 1;
        // The dates and the signature of the enclosed certificate are not the list's concern.
        if let Ok(read) = RevocationList::read(&changed) {
            assert_eq!(read.content(), genuine.content());
            assert_eq!(read.manifest().packet(), genuine.manifest().packet());
        }
    }
}

#[test]
fn an_attestation_vouches_for_one_root_for_a_while() {
    let lab = root(1);
    let clock = below(&lab, "/lab/32=current", 2);
    let current = manifest(&lab, "/lab/file/v=2", b"new");
    let prefix = current.name().prefix();
    let attestation = Attestation::sign(&clock, None, std::slice::from_ref(&current), now(), DAY);
    let attestation = Attestation::read(&attestation.unwrap().to_file()).unwrap();
    let trust = trusting(&[&lab]);
    let hour = DAY / 24;

    let named = trust.current(&attestation, prefix, now().plus(hour), hour).unwrap();
    assert_eq!(named.check(&current), Ok(()));
    for (name, content) in [("/lab/file/v=1", b"new"), ("/lab/file/v=2", b"bad")] {
        assert!(named.check(&manifest(&lab, name, content)).is_err());
    }

    let refusal =
        |trust: &Trust, at, age| trust.current(&attestation, prefix, at, age).unwrap_err();
    let stale = refusal(&trust, now().plus(hour * 2), hour);
    assert!(matches!(cause(stale), StatementError::Stale { .. }));
    assert!(matches!(refusal(&trust, now().plus(DAY * 2), YEAR), Error::Expired(..)));
    let early = Timestamp::from_unix(now().unix() - 600);
    assert!(matches!(refusal(&trust, early, YEAR), Error::NotYetValid(..)));
    let revoked = refusal(&trust.with_list(list(&lab, &[&clock])), now(), hour);
    assert!(matches!(cause(revoked), StatementError::Revoked { .. }));
    assert!(trusting(&[&root(9)]).current(&attestation, prefix, now(), hour).is_err());
    assert!(trust.current(&attestation, &"/lab".parse().unwrap(), now(), hour).is_err());
}

#[test]
fn the_declaration_is_signed() {
    let lab = root(1);
    let team = declaring(&lab, &below(&lab, "/lab/team", 2));
    let mut wire = team.certificate().packet().wire().to_vec();
    let extension = wire.windows(4).position(|bytes| bytes == [253, 1, 160, 0]).unwrap();
    wire[extension + 2] += 2;
    let stripped = Certificate::from_packet(&Data::decode(wire.into()).unwrap()).unwrap();
    assert!(!stripped.publishes_revocations());
    assert!(lab.certificate().public_key().verify_packet(stripped.packet()).is_err());
}
