//! Chains that hold RSA, P-384 and P-521 keys, as `ndnsec` and ndnd signed them.

use der::Encode;
use der::asn1::UintRef;
use ndnseal_packet::{Data, SignatureInfo};
use ndnseal_security::*;
use p384::ecdsa::signature::hazmat::PrehashSigner;
use sha2::{Digest as _, Sha256};

use crate::fixture::*;
use crate::foreign::file;

/// Each is signed by the next, and the last by itself.
fn chain() -> [Certificate; 3] {
    ["rsa.cert", "p384.cert", "p521.cert"]
        .map(|name| Certificate::read_all(&file(name)).unwrap().remove(0))
}

#[test]
fn a_chain_of_all_three_verifies_and_no_flipped_bit_does() {
    let [rsa, p384, p521] = chain();
    let carol = Certificate::read_all(&file("p256.cert")).unwrap().remove(0);
    let trust = Trust::new([p521.clone()]);
    let verified = trust.verify_data(carol.packet().clone(), &chain(), now()).unwrap();
    let algorithms = Vec::from_iter(verified.chain().iter().map(|it| it.public_key().algorithm()));
    assert_eq!(algorithms, [Algorithm::Rsa, Algorithm::EcdsaP384, Algorithm::EcdsaP521]);

    for (subject, issuer) in [(&carol, &rsa), (&rsa, &p384), (&p384, &p521)] {
        // A sample, since unoptimised arithmetic is slow.
        for forged in bit_flips(subject.packet()).step_by(401) {
            assert!(issuer.public_key().verify_packet(&forged).is_err());
        }
    }
}

#[test]
fn an_rsa_key_has_a_bounded_modulus_and_exponent() {
    let decode = |integers: &[&[u8]]| {
        let integers = Vec::from_iter(integers.iter().map(|bytes| UintRef::new(bytes).unwrap()));
        PublicKey::from_bytes(Algorithm::Rsa, &integers.to_der().unwrap()).map(drop)
    };
    let usual = &[1, 0, 1][..];
    assert_eq!(decode(&[&[0xff; 256], usual]), Ok(()));
    assert_eq!(decode(&[&[0xff; 1024], usual]), Ok(()));
    for (modulus, bits) in [(&[0x7f; 256][..], 2047), (&[1; 1025], 8193), (&[0], 0)] {
        let refusal = FileError::RsaSize { bits, allowed: 2048..=8192 };
        assert_eq!(decode(&[modulus, usual]), Err(refusal.into()));
    }
    let odd = &[0xff; 256][..];
    for integers in [
        &[odd, &[1]][..],
        &[odd, &[0]],
        &[odd, &[4]],
        &[odd, &[1; 200]],
        &[&[0xfe; 256], usual],
        &[odd, usual, usual],
        &[odd],
    ] {
        let refusal = FileError::InvalidPublicKey { algorithm: Algorithm::Rsa };
        assert_eq!(decode(integers), Err(refusal.into()));
    }
}

#[test]
fn no_private_key_is_made_for_them() {
    for algorithm in chain().map(|certificate| certificate.public_key().algorithm()) {
        assert!(!Algorithm::ALL.contains(&algorithm));
        let refusal = PrivateKey::generate(algorithm).unwrap_err();
        assert!(refusal.to_string().contains("only verifies"));
        assert_eq!(algorithm.to_string().parse::<Algorithm>(), Err(refusal));
    }
}

#[test]
fn we_certify_their_keys_as_they_encode_them() {
    let issuer = anchor("/", Algorithm::Ed25519, 1);
    for subject in chain() {
        let issued = issuer.reissue(&subject, now(), YEAR).unwrap();
        assert_eq!(issued[0].packet().content(), subject.packet().content());
    }
}

#[test]
fn they_sign_a_packet_but_no_publication() {
    let root = anchor("/a", Algorithm::Ed25519, 1);
    let secret = p384::ecdsa::SigningKey::from_slice(&[7; 48]).unwrap();
    let point = secret.verifying_key().to_sec1_point(false);
    let public = PublicKey::from_bytes(Algorithm::EcdsaP384, point.as_bytes()).unwrap();
    let chain = root.certify(&name("/a/b"), &public, now(), YEAR).unwrap();

    let published = Published::new("/a/b/f/v=1", b"content", &root, &SignOptions::default());
    let template = published.manifest.packet();
    let unsigned = Data::builder(template.name().clone())
        .content_type(template.content_type())
        .content(template.content());
    let info = SignatureInfo::new(3, Some(chain[0].key_name().clone()));
    let packet = unsigned.sign(&info, |signed| {
        let signature = secret.sign_prehash(&Sha256::digest(signed));
        signature.map(|signature: p384::ecdsa::Signature| signature.to_der().as_bytes().to_vec())
    });
    let packet = packet.unwrap();

    let trust = trusting(&root);
    assert!(trust.verify_data(packet.clone(), &chain, now()).is_ok());
    let manifest = Manifest::from_packet(&packet).unwrap();
    assert!(matches!(trust.verify(&manifest, &chain, &[], now()), Err(Error::Forged(_))));
}
