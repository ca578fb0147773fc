//! Encrypted publications.

use ndnseal_packet::{ContentType, Data};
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

/// Options that encrypt to one new recipient, and that recipient's key.
fn to_one_recipient(signer: &Signer) -> (SignOptions, PrivateKey) {
    let recipient = key(Algorithm::MlKem768, 2);
    let mut options = SignOptions::default();
    options.recipients =
        signer.certify(&name("/a/r"), recipient.public_key(), now(), YEAR).unwrap()[..1].into();
    (options, recipient)
}

/// A manifest of these `fields`, which `signer` signs without having read the content.
fn signed_again(uri: &str, fields: &[u8], signer: &Signer) -> Result<VerifiedManifest, Error> {
    let name = PublicationName::parse(&name(uri)).unwrap();
    let packet = Data::builder(name.manifest()).content_type(ContentType::MANIFEST).content(fields);
    let manifest = Manifest::from_packet(&signer.sign_packet(packet).unwrap())?;
    trusting(signer).verify(&manifest, &[], &[], now())
}

#[test]
fn a_copied_ciphertext_is_refused_with_its_binding_and_without() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    let namesake = anchor("/a", Algorithm::Ed25519, 8);
    let stranger = anchor("/b", Algorithm::Ed25519, 9);
    let (options, recipient) = to_one_recipient(&signer);
    let original = Published::new("/a/bid/v=1", b"one million", &signer, &options);
    assert!(ContentKey::unwrap(&original.verified(), &recipient).unwrap().is_bound());

    let fields = original.manifest.packet().content();
    let (stripped, binding) = fields.split_at(fields.len() - 34);
    assert_eq!(binding[..2], [160, 32]);
    for (uri, copier) in
        [("/b/bid/v=1", &stranger), ("/a/bid/v=1", &namesake), ("/a/x/v=1", &signer)]
    {
        for fields in [fields, stripped] {
            let copy = signed_again(uri, fields, copier).unwrap();
            let refusal = ContentKey::unwrap(&copy, &recipient).unwrap_err();
            assert_eq!(refusal, Error::CopiedCiphertext { name: name(uri) });
            assert_eq!(refusal.fault(), Fault::Verification);
        }
    }

    let next_version = signed_again("/a/bid/v=2", fields, &signer).unwrap();
    assert!(ContentKey::unwrap(&next_version, &recipient).unwrap().is_bound());
}

#[test]
fn an_encrypted_directory_has_format_version_2_and_a_listing_within_its_plaintext() {
    let signer = anchor("/a", Algorithm::Ed25519, 1);
    let (options, _) = to_one_recipient(&signer);
    let sign = |listing_len| {
        let name = PublicationName::new(name("/a/tree"), 1).unwrap();
        let plan = Plan::new(name, 10_000, &signer, &options, now())?.with_listing(listing_len)?;
        plan.sign(&Tree::new(options.scheme.tree_hash(), vec![[1; 32], [2; 32]]))
    };
    let manifest = sign(10_000).unwrap();
    assert_eq!(manifest.plaintext_len(), 10_000);
    assert_eq!(manifest.segmentation().length(), 10_032);
    assert_eq!(manifest.listing_len(), Some(10_000));
    assert!(sign(10_001).is_err());

    let fields = manifest.packet().content();
    assert_eq!(fields[..3], [129, 1, 2]);
    let as_version_1 = [&[129, 1, 1], &fields[3..]].concat();
    assert!(matches!(
        signed_again("/a/tree/v=1", &as_version_1, &signer),
        Err(Error::Malformed(..))
    ));
}
