//! The SLH-DSA-B vectors, on every back end.

mod common;

use common::{backends, bytes, cases, damage, load, message, sha256};
use ndnseal_pq::slh_dsa::{ParameterSet, hazmat};
use ndnseal_pq::{Backend, Randomness};
use serde_json::Value;

#[test]
#[ignore = "needs the vector files"]
fn slh_dsa_b_passes_its_key_vectors() {
    let file = load("slh-dsa-b.json");
    for backend in backends() {
        for case in cases(&file, "keygen") {
            let seed = ["sk_seed", "sk_prf", "pk_seed"].map(|field| bytes(&case[field])).concat();
            let key = hazmat::signing_key_from_seed(backend, set(case), &seed).unwrap();
            let encoded = hex::encode(key.verifying_key().as_bytes());
            assert_eq!(case["pk"], encoded, "{} on {backend}", case["id"]);
        }
    }
}

#[test]
#[ignore = "needs the vector files"]
fn slh_dsa_b_passes_its_signature_vectors() {
    let file = load("slh-dsa-b.json");
    for backend in backends() {
        let signed: Vec<_> =
            cases(&file, "sign").iter().map(|case| (&case["id"], sign(backend, case))).collect();
        for case in cases(&file, "verify") {
            let (_, signature) = signed.iter().find(|(id, _)| **id == case["sig_from"]).unwrap();
            verify(backend, case, &damage(case, signature.clone()));
        }
    }
}

fn sign(backend: Backend, case: &Value) -> Vec<u8> {
    let (set, id) = (set(case), &case["id"]);
    let key =
        hazmat::signing_key_from_seed(backend, set, &bytes(&case["sk"])[..set.seed_len()]).unwrap();
    assert_eq!(key.verifying_key().as_bytes(), bytes(&case["pk"]), "{id} on {backend}");
    let fresh: Option<[u8; 32]> = case["addrnd"].is_string().then(|| {
        // The bytes past n must make no difference.
        *[bytes(&case["addrnd"]), vec![0xa5; 16]].concat().first_chunk().unwrap()
    });
    let randomness = fresh.as_ref().map_or(Randomness::Deterministic, Randomness::Hedged);
    let signature = match context(case) {
        Some(context) => key.sign(&message(case), &context, randomness).unwrap(),
        None => hazmat::sign_internal(&key, &message(case), randomness),
    };
    assert_eq!(case["sig_sha256"], sha256(&signature), "{id} on {backend}");
    signature
}

fn verify(backend: Backend, case: &Value, signature: &[u8]) {
    let key = hazmat::decode_verifying_key(backend, set(case), &bytes(&case["pk"])).unwrap();
    let verdict = match context(case) {
        Some(context) => key.verify(&message(case), &context, signature),
        None => hazmat::verify_internal(&key, &message(case), signature),
    };
    assert_eq!(case["valid"], verdict.is_ok(), "{} on {backend}: {}", case["id"], case["reason"]);
}

fn context(case: &Value) -> Option<Vec<u8>> {
    (case["interface"] == "external").then(|| bytes(&case["ctx"]))
}

fn set(case: &Value) -> ParameterSet {
    match case["set"].as_str().unwrap().rsplit('-').next() {
        Some("128s") => ParameterSet::Small128,
        Some("128f") => ParameterSet::Fast128,
        Some("192s") => ParameterSet::Small192,
        Some("192f") => ParameterSet::Fast192,
        Some("256s") => ParameterSet::Small256,
        Some("256f") => ParameterSet::Fast256,
        _ => panic!("unknown set {}", case["set"]),
    }
}
