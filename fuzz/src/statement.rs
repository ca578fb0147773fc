//! Statements of every kind: their files, and any content that a trusted key has signed.

use std::sync::LazyLock;

use ndnseal_security::{
    Attestation, Proof, ReleaseChange, Releases, RevocationList, Scheme, Signer, Statement,
};

use crate::fixture::{ANCHOR, PUBLISHER, Published, VALID_FOR, name, now, options, trust};

static LIST: LazyLock<RevocationList> = LazyLock::new(|| {
    RevocationList::sign(&ANCHOR, None, &[PUBLISHER.chain()], now(), VALID_FOR).unwrap()
});
static ATTESTATION: LazyLock<Attestation> = LazyLock::new(|| {
    let options = options(Scheme::Blake3Merkle, 1024, Proof::Cap);
    let manifest = |uri| Published::new(uri, b"content", &PUBLISHER, &options).manifest;
    let manifests = ["/a/b/file/v=1", "/a/b/other/v=300"].map(manifest);
    Attestation::sign(&PUBLISHER, None, &manifests, now(), VALID_FOR).unwrap()
});

static RELEASES: LazyLock<Releases> = LazyLock::new(|| {
    let options = options(Scheme::Blake3Merkle, 1024, Proof::Cap);
    let manifest = Published::new("/a/b/file/v=1", b"content", &PUBLISHER, &options).manifest;
    let tag = "stable".parse().unwrap();
    let sign = |previous: &[_], change| {
        Releases::sign(&PUBLISHER, manifest.name().prefix(), previous, Some(change), now()).unwrap()
    };
    let untagged = sign(&[sign(&[], ReleaseChange::Withdraw(2))], ReleaseChange::Untag(&tag));
    sign(&[untagged], ReleaseChange::Tag(&tag, &manifest))
});

pub(crate) fn check(input: &[u8]) {
    let Some((form, rest)) = input.split_first() else { return };
    match form % 4 {
        0 => file(rest),
        1 => list(rest),
        2 => attestation(rest),
        _ => releases(rest),
    }
}

/// Whatever is read encodes back, and whatever a trust then accepts is what was signed.
fn file(bytes: &[u8]) {
    let Ok(statement) = Statement::read(bytes) else { return };
    assert_eq!(statement.to_file(), bytes);
    if let Ok(list) = RevocationList::try_from(statement.clone()) {
        assert!(trust().check_list(&list).is_err() || list.content() == LIST.content());
    }
    if let Ok(attestation) = Attestation::try_from(statement) {
        let is_trusted = trust().check_attestation(&attestation, now()).is_ok();
        assert!(!is_trusted || attestation.content() == ATTESTATION.content());
    }
}

/// A list revokes the key below its own exactly when it holds that key's digest.
fn list(content: &[u8]) {
    let Some(statement) = signed(&LIST, &ANCHOR, content) else { return };
    let list = RevocationList::try_from(statement).unwrap();
    let digest = LIST.keys().next().unwrap().digest;
    let is_listed = list.keys().any(|key| key.digest == digest);
    assert_eq!(trust().with_list(list.clone()).revokes(PUBLISHER.chain()), is_listed);

    let next = RevocationList::sign(&ANCHOR, Some(&list), &[], now(), VALID_FOR).unwrap();
    assert!(next.keys().eq(list.keys()) && next.name().version() > list.name().version());
}

/// An attestation speaks only under its identity, and only for the name that is asked about.
fn attestation(content: &[u8]) {
    let Some(statement) = signed(&ATTESTATION, &PUBLISHER, content) else { return };
    let attestation = Attestation::try_from(statement).unwrap();
    for named in attestation.versions().take(8) {
        let prefix = named.name.prefix();
        assert!(prefix.starts_with(&name("/a/b")));
        assert_eq!(attestation.version_of(prefix).unwrap().name.prefix(), prefix);
    }
    assert!(trust().current(&attestation, &name("/a/file"), now(), VALID_FOR).is_err());
}

/// No tag names a withdrawn version, and the next statement says all that this one does.
fn releases(content: &[u8]) {
    let statement = signed(&RELEASES, &PUBLISHER, content);
    let Some(releases) = statement.and_then(|it| Releases::try_from(it).ok()) else { return };
    let state = releases.state();
    assert!(state.tags().all(|(_, version)| !state.is_withdrawn(version)));
    let previous = std::slice::from_ref(&releases);
    let next = Releases::sign(&PUBLISHER, &releases.subject(), previous, None, now()).unwrap();
    assert!(next.state() == state && next.supersedes(&releases));
}

/// `content` under the name of `model`, if it is well formed.
fn signed(model: &Statement, signer: &Signer, content: &[u8]) -> Option<Statement> {
    let mut options = options(Scheme::Blake3Merkle, 1024, Proof::Full);
    options.expires = Some(model.expires());
    let manifest = Published::new(&model.name().to_string(), content, signer, &options).manifest;
    let statement =
        Statement::new(manifest, signer.chain().into(), content.to_vec().into()).ok()?;
    assert_eq!(Statement::read(&statement.to_file()).unwrap().content(), content);
    Some(statement)
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    vec![
        [&[0], &LIST.to_file()[..]].concat(),
        [&[0], &ATTESTATION.to_file()[..]].concat(),
        [&[1], &LIST.content()[..]].concat(),
        [&[2], &ATTESTATION.content()[..]].concat(),
        [&[3], &RELEASES.content()[..]].concat(),
    ]
}
