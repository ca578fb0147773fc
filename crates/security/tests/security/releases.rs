//! Tags, withdrawals and messages.

use ndnseal_security::ReleaseChange::{self, Untag, Withdraw};
use ndnseal_security::{
    Algorithm, Error, Plan, ReleaseState, Releases, RevocationList, SignOptions, Signer,
    StatementError, Tag, Timestamp,
};

use crate::fixture::{Published, YEAR, anchor, issued, name, now, trusting};

fn lab() -> Signer {
    anchor("/lab", Algorithm::Ed25519, 1)
}

fn stable() -> Tag {
    "stable".parse().unwrap()
}

fn version(number: u64, signed_at: Option<Timestamp>) -> Published {
    let mut options = SignOptions::default();
    options.signed_at = signed_at;
    Published::new(&format!("/lab/m/v={number}"), &number.to_be_bytes(), &lab(), &options)
}

fn after(signer: &Signer, previous: &[Releases], change: ReleaseChange<'_>) -> Releases {
    let signed = Releases::sign(signer, &name("/lab/m"), previous, Some(change), now()).unwrap();
    Releases::read(&signed.to_file()).unwrap()
}

/// A positive step tags that version, a negative one withdraws it, and 0 removes the tag.
fn history(start: &[Releases], steps: &[i64]) -> Vec<Releases> {
    steps.iter().fold(start.to_vec(), |previous, &step| {
        let (tag, target) = (stable(), version(step.unsigned_abs(), None).manifest);
        let change = match step {
            0 => Untag(&tag),
            1.. => ReleaseChange::Tag(&tag, &target),
            _ => Withdraw(step.unsigned_abs()),
        };
        vec![after(&lab(), &previous, change)]
    })
}

#[test]
fn a_tag_returns_from_a_withdrawn_version_to_the_last_lower_one_that_it_named() {
    let named = |steps: &[i64]| history(&[], steps)[0].state().version_of(&stable());
    assert_eq!(named(&[1, 3, 2]), Some(2));
    assert_eq!(named(&[1, 3, -3]), Some(1));
    assert_eq!(named(&[1, 2, 3, -2, -3]), Some(1));
    assert_eq!(named(&[1, 2, 1, 3, -3]), Some(1));
    assert_eq!(named(&[1, 2, 1, -1]), None);
    assert_eq!(named(&[1, 0]), None);
    assert_eq!(named(&[1, 0, 2, -2]), None);
}

#[test]
fn statements_that_were_signed_apart_merge_in_either_order() {
    let base = history(&[], &[1]);
    let left = history(&base, &[-4, 2, 3, 2, 3, 2, 3, 2, 3, 2]).remove(0);
    let right = history(&base, &[-5, 6]).remove(0);
    assert!(left.supersedes(&base[0]) && !left.supersedes(&right) && !right.supersedes(&left));

    let merged = ReleaseState::from_iter([&left, &right]);
    assert_eq!(merged, ReleaseState::from_iter([&right, &base[0], &left]));
    assert_eq!(merged.withdrawn().collect::<Vec<_>>(), [4, 5]);
    assert_eq!(merged.version_of(&stable()), Some(2));
    let next = after(&lab(), &[left.clone(), right.clone()], Withdraw(7));
    assert!(next.supersedes(&left) && next.supersedes(&right));
}

#[test]
fn only_a_key_that_is_trusted_for_the_name_and_not_revoked_counts() {
    let (lab, stranger) = (lab(), anchor("/lab", Algorithm::Ed25519, 2));
    let manager = issued(&lab, "/lab/m/32=releases", Algorithm::Ed25519, 3);
    let trust = trusting(&lab);
    assert!(trust.check_releases(&after(&stranger, &[], Withdraw(1))).is_err());

    let statement = after(&manager, &[], Withdraw(1));
    trust.check_releases(&statement).unwrap();
    assert!(!after(&lab, std::slice::from_ref(&statement), Withdraw(2)).supersedes(&statement));
    let list = RevocationList::sign(&lab, None, &[manager.chain()], now(), YEAR).unwrap();
    assert!(trust.with_list(list).check_releases(&statement).is_err());
}

#[test]
fn what_is_repeated_counts_only_while_every_key_that_passed_it_on_does() {
    let lab = lab();
    let [first, second] = [3, 4].map(|seed| issued(&lab, "/lab/m", Algorithm::Ed25519, seed));
    let made = after(&first, &[], Withdraw(1));
    let passed_on = after(&second, std::slice::from_ref(&made), Withdraw(2));
    let withdrawn = |previous: &[Releases], revoked: &Signer| {
        let list = RevocationList::sign(&lab, None, &[revoked.chain()], now(), YEAR).unwrap();
        let statement = after(&lab, previous, Withdraw(3));
        let part = trusting(&lab).with_list(list).counting_part(&statement).unwrap();
        part.state().withdrawn().collect::<Vec<_>>()
    };
    assert_eq!(withdrawn(std::slice::from_ref(&passed_on), &first), [2, 3]);
    assert_eq!(withdrawn(std::slice::from_ref(&passed_on), &second), [3]);
    assert_eq!(withdrawn(&[passed_on, made], &second), [1, 3]);
}

#[test]
fn an_expired_key_keeps_its_withdrawals_and_has_no_say_over_tags_or_later_versions() {
    let later = now().plus(YEAR * 2);
    let statements = history(&[], &[1, -2]);
    let trust = trusting(&lab()).with_releases(&statements);
    trust.verify(statements[0].manifest(), &[], &[], later).unwrap();
    let withdrawn = StatementError::Withdrawn { name: name("/lab/m/v=2") };
    assert_eq!(version(2, Some(now())).verify(&trust).unwrap_err(), withdrawn.into());
    trust.check_not_withdrawn(&version(2, Some(later)).manifest).unwrap();

    let tagged = version(1, None).manifest;
    trust.check_tagged(&tagged, &stable(), &[], now()).unwrap();
    assert!(matches!(trust.check_tagged(&tagged, &stable(), &[], later), Err(Error::Expired(..))));
    let other = Published::new("/lab/m/v=1", b"other", &lab(), &SignOptions::default()).manifest;
    assert!(trust.check_tagged(&other, &stable(), &[], now()).is_err());
}

#[test]
fn a_tag_cannot_be_taken_for_a_version_a_flag_or_a_path() {
    for text in ["stable", "v1.2", "2026-12", "A_b"] {
        assert_eq!(text.parse::<Tag>().unwrap().as_str(), text);
    }
    for text in ["", "12", "-x", "..", "a/b", "a b", "a@b", "é", &"x".repeat(65)] {
        assert!(text.parse::<Tag>().is_err(), "{text}");
    }
}

#[test]
fn a_message_and_a_date_are_signed_with_the_manifest() {
    let mut options = SignOptions::default();
    (options.message, options.signed_at) = (Some("é".repeat(512)), Some(now()));
    let manifest = Published::new("/lab/m/v=1", b"x", &lab(), &options).verified();
    assert_eq!((manifest.message(), manifest.date()), (options.message.as_deref(), Some(now())));
    assert_eq!(version(1, None).manifest.date(), None);
    assert_eq!(version(now().unix() * 1000, None).manifest.date(), Some(now()));

    options.message = Some("x".repeat(1025));
    assert!(Plan::new(manifest.name().clone(), 1, &lab(), &options, now()).is_err());
}
