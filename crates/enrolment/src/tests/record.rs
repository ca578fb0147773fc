//! The record on disk, and what an authority knows from it.

use std::fs;
use std::path::Path;

use ndnseal_packet::{Component, ContentType, SignatureInfo};

use super::*;
use crate::wire::code;
use crate::{Challenge, Record};

fn read(folder: &Path) -> Result<Vec<Issue>, Error> {
    Record::read(folder)?.collect()
}

fn entry() -> Vec<u8> {
    let mut lab = Lab::new();
    lab.member("/lab/alice", Algorithm::Ed25519);
    lab.issues[0].to_bytes()
}

#[test]
fn the_first_format_still_opens() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/1");
    let [first, renewed] = &read(&folder).unwrap()[..] else { panic!() };
    assert_eq!(*first.certificate.identity(), name("/lab/alice"));
    assert_eq!((first.challenge, first.suite), (Challenge::Pin, Suite::PostQuantum));
    assert_eq!((renewed.challenge, renewed.suite), (Challenge::Possession, Suite::Standard));
    assert_eq!(renewed.credential.as_ref(), Some(first.certificate.name()));
    assert_eq!(renewed.to_bytes(), fs::read(folder.join("00000002.issued")).unwrap());
}

#[test]
fn entries_go_on_in_order_after_a_restart_and_past_what_a_crash_left() {
    let mut lab = Lab::new();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(".ndnseal-half"), "half").unwrap();
    for identity in ["/lab/b", "/lab/a", "/lab/c"] {
        lab.member(identity, Algorithm::Ed25519);
        Record::open(folder.path()).unwrap().add(lab.issues.last().unwrap()).unwrap();
    }
    assert_eq!(read(folder.path()).unwrap(), lab.issues);
}

#[test]
fn an_entry_that_is_cut_or_altered_anywhere_is_refused() {
    let whole = entry();
    for at in 0..whole.len() {
        let mut altered = whole.clone();
        altered[at] ^= 1;
        for file in [&altered[..], &whole[..at]] {
            let outcome = Issue::from_bytes(file, Path::new("entry"));
            assert!(matches!(outcome, Err(Error::RecordDamaged { .. })));
        }
    }
}

#[test]
fn a_later_format_asks_for_an_upgrade() {
    let body = b"ndnseal issued\n\xd3\x01\x02anything";
    let file = [body, &blake3::hash(body).as_bytes()[..]].concat();
    let outcome = Issue::from_bytes(&file, Path::new("entry"));
    assert!(matches!(outcome, Err(Error::RecordVersion { version: 2, .. })));
}

#[test]
fn a_restarted_authority_serves_the_newest_certificate_of_a_key_and_nothing_for_shorter_names() {
    let mut before = Lab::new();
    let alice = before.member("/lab/alice", Algorithm::Ed25519);
    let newest = before.enrol(renewal(&alice)).unwrap();
    let mut lab = Lab::of(before.signer.clone(), Policy::default(), before.time);
    for issue in &before.issues {
        lab.authority.remember(issue);
    }
    assert!(lab.authority.prefixes(lab.now()).contains(newest.key_name()));
    let mut fetch =
        |name: &Name| lab.send(&Interest::builder(name.clone()).can_be_prefix().build());
    assert_eq!(fetch(newest.key_name()).as_ref(), Some(newest.packet()));
    assert_eq!(fetch(alice.certificate.name()).as_ref(), Some(alice.certificate.packet()));
    assert_eq!(fetch(newest.identity()), None);
}

#[test]
fn a_key_cannot_take_the_name_of_one_in_the_record() {
    let mut lab = Lab::new();
    let alice = lab.member("/lab/alice", Algorithm::Ed25519).certificate;
    let mut wanted = request("/lab/alice", Suite::Standard);
    let own = Signer::self_signed(wanted.key.clone(), alice.identity(), lab.now(), DAY).unwrap();
    let info: SignatureInfo = own.certificate().packet().signature_info().unwrap();
    let renamed = Data::builder(alice.key_name().with(Component::generic(b"self")).with_version(1))
        .content_type(ContentType::KEY)
        .content(own.certificate().packet().content())
        .sign(&info, |signed| wanted.key.sign(signed));
    wanted.previous = Some(Certificate::from_packet(&renamed.unwrap()).unwrap());
    assert_eq!(refusal(lab.enrol(wanted)), code::NAME_NOT_ALLOWED);
}
