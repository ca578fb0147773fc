//! Single signed packets, and keys that are kept outside the process.

use ndnseal_packet::Data;
use ndnseal_security::Algorithm::{EcdsaP256, Ed25519};
use ndnseal_security::*;

use crate::fixture::*;

fn reading(uri: &str) -> ndnseal_packet::DataBuilder<'static> {
    Data::builder(name(uri)).content(b"21.5")
}

#[test]
fn a_packet_verifies_along_its_chain_in_any_order_and_with_no_bit_flipped() {
    let root = anchor("/a", Ed25519, 1);
    let signer = issued(&issued(&root, "/a/b", Ed25519, 2), "/a/b/c", Ed25519, 3);
    let packet = signer.sign_data(reading("/a/b/c/t"), now()).unwrap();
    let trust = trusting(&root);

    let mut certificates = Vec::new();
    for missing in &signer.chain()[..2] {
        let refusal = trust.verify_data(packet.clone(), &certificates, now()).unwrap_err();
        assert_eq!(refusal, Error::MissingCertificate(missing.key_name().clone()));
        certificates.insert(0, missing.clone());
    }
    let verified = trust.verify_data(packet.clone(), &certificates, now()).unwrap();
    assert_eq!(verified.chain(), signer.chain());
    assert_eq!(*verified, packet);
    assert!(bit_flips(&packet).all(|it| trust.verify_data(it, &certificates, now()).is_err()));
}

#[test]
fn a_packet_is_refused_outside_its_signers_names_and_time_or_without_a_signer() {
    let root = anchor("/a", Ed25519, 1);
    let signer = issued(&root, "/a/b", Ed25519, 2);
    let verify = |packet, at| trusting(&root).verify_data(packet, signer.chain(), at).unwrap_err();
    let signed = |uri| signer.sign_packet(reading(uri)).unwrap();
    let later = now().plus(2 * YEAR);

    assert!(matches!(verify(signed("/a/c"), now()), Error::OutsideNamespace(..)));
    assert!(matches!(verify(signed("/z"), now()), Error::NoAnchor(_)));
    assert!(matches!(verify(signed("/a/b/t"), later), Error::Expired(..)));
    assert!(matches!(signer.sign_data(reading("/a/c"), now()), Err(Error::OutsideNamespace(..))));
    assert!(matches!(signer.sign_data(reading("/a/b"), later), Err(Error::Expired(..))));

    let shared = SharedKey::hmac_sha256(root.certificate().key_name().clone(), b"secret");
    for packet in [reading("/a/t").digest(), shared.sign(reading("/a/t"))] {
        assert!(matches!(verify(packet, now()), Error::NotSigned { .. }));
    }
}

type Outcome = Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>>;

/// Holds `key`, and passes each of its signatures through `quirk`.
struct Token {
    key: PrivateKey,
    quirk: fn(Vec<u8>) -> Outcome,
}

impl ExternalKey for Token {
    fn public_key(&self) -> PublicKey {
        self.key.public_key().clone()
    }

    fn sign(&self, message: &[u8]) -> Outcome {
        (self.quirk)(self.key.sign(message)?)
    }
}

fn token_signer(quirk: fn(Vec<u8>) -> Outcome) -> Signer {
    let held = anchor("/a", EcdsaP256, 1);
    let key = PrivateKey::external(Token { key: held.key().clone(), quirk });
    Signer::new(key, held.chain().into()).unwrap()
}

#[test]
fn a_token_that_gives_high_s_signatures_signs_a_publication() {
    let signer = token_signer(|signature| {
        let (r, s) = p256::ecdsa::Signature::from_der(&signature).unwrap().split_scalars();
        Ok(p256::ecdsa::Signature::from_scalars(r, -s).unwrap().to_der().as_bytes().into())
    });
    let options = options(Scheme::PerSegment, 1024, Proof::Cap);
    let published = Published::new("/a/v=1", &pattern(3000), &signer, &options);
    let verdicts = published.verified().verifier().verify_all(published.segments());
    assert_eq!(verdicts.iter().filter(|verdict| verdict.is_ok()).count(), 3);
    assert_eq!(signer.key().to_pem(None), Err(ArgumentError::ExternalKey.into()));
}

#[test]
fn a_tokens_refusal_or_bad_signature_is_a_local_error() {
    let sign = |quirk| token_signer(quirk).sign_data(reading("/a/t"), now()).unwrap_err();
    let unplugged = sign(|_| Err("it is unplugged".into()));
    assert_eq!(unplugged, Error::SigningFailed { reason: "it is unplugged".into() });
    let faulty = sign(|mut signature| {
        signature[10] ^= 1;
        Ok(signature)
    });
    assert_eq!(faulty, Error::FaultySignature { algorithm: EcdsaP256 });
    assert_eq!([unplugged.fault(), faulty.fault()], [Fault::Local; 2]);
}
