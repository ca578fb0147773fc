//! The vectors of the IETF's composite ML-DSA draft, on request.

extern crate alloc;

// The crate signs with no context, so the vectors that have one go to its verifier directly.
#[path = "../src/keys/composite.rs"]
mod composite;

use std::path::PathBuf;
use std::time::Duration;

use base64ct::{Base64, Encoding};
use der::asn1::{AnyRef, BitStringRef};
use der::{Decode, Encode};
use ndnseal_security::{Algorithm, PrivateKey, Signer, Timestamp};
use serde_json::Value;

#[test]
#[ignore = "needs the vector files"]
fn ml_dsa_44_with_ed25519() {
    check(composite::WITH_44, Algorithm::MlDsa44Ed25519, "id-MLDSA44-Ed25519-SHA512");
}

#[test]
#[ignore = "needs the vector files"]
fn ml_dsa_65_with_ed25519() {
    check(composite::WITH_65, Algorithm::MlDsa65Ed25519, "id-MLDSA65-Ed25519-SHA512");
}

fn check(pair: composite::Pair, algorithm: Algorithm, id: &str) {
    let file = load();
    let case = file["tests"].as_array().unwrap().iter().find(|case| case["tcId"] == id).unwrap();
    let message = bytes(&file["m"]);
    let context = bytes(&file["ctx"]);

    let key = PrivateKey::from_seed(algorithm, &bytes(&case["sk"])).unwrap();
    let public = key.public_key();
    assert_eq!(public.as_bytes(), bytes(&case["pk"]));
    let pem = key.to_pem(None).unwrap();
    let pkcs8: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    assert_eq!(case["sk_pkcs8"], pkcs8);

    let plain = bytes(&case["s"]);
    let with_context = bytes(&case["sWithContext"]);
    assert!(public.verify(&message, &plain));
    assert!(!public.verify(&message, &with_context));
    let verifier = composite::VerifyingKey::decode(pair, public.as_bytes()).unwrap();
    assert!(verifier.verify(&message, &context, &with_context));
    assert!(!verifier.verify(&message, &context, &plain));

    // Ed25519 is deterministic, so that half of our signature is the draft's.
    let ours = key.sign(&message).unwrap();
    assert!(public.verify(&message, &ours));
    assert_eq!(ours[ours.len() - 64..], plain[plain.len() - 64..]);

    check_x509(&key, &bytes(&case["x5c"]));
}

/// The draft's certificate is signed by `key`, and encodes it as ours do.
fn check_x509(key: &PrivateKey, x509: &[u8]) {
    let parts = Vec::<AnyRef<'_>>::from_der(x509).unwrap();
    let signed = parts[0].to_der().unwrap();
    let signature: BitStringRef<'_> = parts[2].decode_as().unwrap();
    assert!(key.public_key().verify(&signed, signature.raw_bytes()));

    let identity = "/a".parse().unwrap();
    let now = Timestamp::from_unix(1_800_000_000);
    let signer = Signer::self_signed(key.clone(), &identity, now, Duration::from_secs(1)).unwrap();
    let spki = signer.certificate().packet().content();
    assert!(signed.windows(spki.len()).any(|window| window == spki));
}

/// From `$NDNSEAL_VECTORS`, or else from `../shared/vectors` beside the workspace.
fn load() -> Value {
    let default = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/vectors");
    let folder = std::env::var_os("NDNSEAL_VECTORS").map_or(default.into(), PathBuf::from);
    let path = folder.join("composite.json");
    let text = std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice(&text).unwrap()
}

fn bytes(field: &Value) -> Vec<u8> {
    Base64::decode_vec(field.as_str().unwrap()).unwrap()
}
