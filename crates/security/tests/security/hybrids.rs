//! Composite signatures and X-Wing: neither half stands alone.

use ndnseal_security::*;

use crate::fixture::*;

const COMPOSITES: [Algorithm; 2] = [Algorithm::MlDsa44Ed25519, Algorithm::MlDsa65Ed25519];

#[test]
fn a_composite_signature_needs_both_halves_and_nothing_more() {
    for (algorithm, len) in COMPOSITES.into_iter().zip([2484, 3373]) {
        let key = key(algorithm, 1);
        let verifies = |signature: &[u8]| key.public_key().verify(b"m", signature);
        let good = key.sign(b"m").unwrap();
        assert_eq!(good.len(), len);
        assert!(verifies(&good));

        let other = key.sign(b"another").unwrap();
        let (lattice, curve) = good.split_at(len - 64);
        let (other_lattice, other_curve) = other.split_at(len - 64);
        for parts in [
            [lattice, other_curve],
            [other_lattice, curve],
            [lattice, &[]],
            [curve, &[]],
            [curve, lattice],
            [&good, &[0]],
            [&[], &[]],
        ] {
            assert!(!verifies(&parts.concat()));
        }
    }
}

#[test]
fn half_of_a_composite_signature_is_no_signature_of_half_the_key() {
    let key = key(Algorithm::MlDsa44Ed25519, 1);
    let signature = key.sign(b"m").unwrap();
    let (lattice, curve) = key.public_key().as_bytes().split_at(1312);
    let lattice = PublicKey::from_bytes(Algorithm::MlDsa44, lattice).unwrap();
    let curve = PublicKey::from_bytes(Algorithm::Ed25519, curve).unwrap();
    assert!(!lattice.verify(b"m", &signature[..2420]));
    assert!(!curve.verify(b"m", &signature[2420..]));
}

#[test]
fn a_composite_key_with_a_weak_curve_half_is_refused() {
    for algorithm in COMPOSITES {
        let mut bytes = key(algorithm, 1).public_key().as_bytes().to_vec();
        let neutral_point = bytes.last_chunk_mut::<32>().unwrap();
        neutral_point.fill(0);
        neutral_point[0] = 1;
        let refusal = PublicKey::from_bytes(algorithm, &bytes).unwrap_err();
        assert_eq!(refusal, FileError::InvalidPublicKey { algorithm }.into());
    }
}

#[test]
fn an_x_wing_key_has_the_drafts_oid_and_passes_ml_kems_check() {
    let key = key(Algorithm::XWing, 1);
    let issuer = anchor("/a", Algorithm::Ed25519, 1);
    let chain = issuer.certify(&name("/a/b"), key.public_key(), now(), YEAR).unwrap();
    let oid = der::asn1::ObjectIdentifier::new_unwrap("1.3.6.1.4.1.62253.25722");
    assert!(chain[0].packet().content()[8..].starts_with(oid.as_bytes()));

    let mut bytes = key.public_key().as_bytes().to_vec();
    bytes[..2].fill(0xff);
    assert!(PublicKey::from_bytes(Algorithm::XWing, &bytes).is_err());
}

#[test]
fn the_most_x_wing_recipients_fit_beside_the_largest_signature() {
    let issuer = anchor("/a", Algorithm::Ed25519, 1);
    let mut options = SignOptions::default();
    for seed in 1..=32 {
        let recipient = key(Algorithm::XWing, seed);
        let chain = issuer.certify(&name("/a/b"), recipient.public_key(), now(), YEAR).unwrap();
        options.recipients.push(chain[0].clone());
    }
    let signer = anchor("/a", Algorithm::SlhDsaB128f, 1);
    let published = Published::new("/a/f/v=1", &pattern(3 << 20), &signer, &options);
    let verified = published.verified();
    assert!(ContentKey::unwrap(&verified, &key(Algorithm::XWing, 32)).is_ok());
    let stranger = ContentKey::unwrap(&verified, &key(Algorithm::XWing, 33));
    assert!(matches!(stranger, Err(Error::NotARecipient(_))));
}

#[test]
fn released_algorithms_keep_their_numbers_and_places() {
    assert_eq!(Algorithm::MlKemB768 as usize, 11);
    for (place, &algorithm) in Algorithm::ALL.iter().enumerate() {
        assert_eq!(algorithm as usize, place);
    }
}
