//! Encrypted publications.

use ndnseal_security::*;

use crate::fixture::*;

#[test]
fn both_recipients_read_the_same_plaintext_and_nobody_else_reads_it() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    let recipients = [key(Algorithm::MlKem768, 2), key(Algorithm::MlKemB768, 3)];
    let mut options = SignOptions::default();
    options.recipients = recipients
        .iter()
        .map(|key| signer.certify(&name("/a/r"), key.public_key(), now(), YEAR).unwrap().remove(0))
        .collect();
    let content = vec![7; 3 * (8192 - ContentKey::TAG_LEN) + 5];
    let (first, second) = (
        Published::new("/a/v=1", &content, &signer, &options),
        Published::new("/a/v=1", &content, &signer, &options),
    );
    // Equal plaintexts share no key stream, within a publication or between two.
    assert_ne!(first.segment(0).content()[..32], first.segment(1).content()[..32]);
    assert_ne!(first.segment(0).content()[..32], second.segment(0).content()[..32]);

    let manifest = first.verified();
    let segments: Vec<_> =
        manifest.verifier().verify_all(first.segments()).into_iter().map(Result::unwrap).collect();
    for recipient in &recipients {
        let key = ContentKey::unwrap(&manifest, recipient).unwrap();
        let mut plaintext = Vec::new();
        segments.iter().for_each(|segment| key.decrypt(segment, &mut plaintext).unwrap());
        assert_eq!(plaintext, content);
    }
    for stranger in
        [key(Algorithm::MlKem768, 4), key(Algorithm::MlKemB768, 4), signer.key().clone()]
    {
        assert!(matches!(ContentKey::unwrap(&manifest, &stranger), Err(Error::NotARecipient(_))));
    }
    let mut plaintext = Vec::new();
    let other_key = ContentKey::unwrap(&second.verified(), &recipients[0]).unwrap();
    assert!(other_key.decrypt(&segments[0], &mut plaintext).is_err() && plaintext.is_empty());
}

#[test]
fn keys_are_held_to_their_own_use() {
    assert!(matches!(
        Signer::self_signed(key(Algorithm::MlKem768, 1), &name("/a"), now(), YEAR),
        Err(Error::WrongUse(..))
    ));
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    let mut options = SignOptions::default();
    options.recipients = signer.chain().into();
    assert!(matches!(
        Plan::new(PublicationName::new(name("/a"), 1).unwrap(), 1, &signer, &options, now()),
        Err(Error::WrongUse(..))
    ));
}
