//! The vectors of PQC Suite B and NIST ACVP, on every back end.

mod common;

use common::{backends, bytes, cases, damage, load, message, sha256};
use ndnseal_pq::ml_dsa::{Blake3, ParameterSet, Shake, SigningKey, Xof, hazmat};
use ndnseal_pq::{Backend, Randomness};
use serde_json::Value;

#[test]
#[ignore = "needs the vector files"]
fn ml_dsa_b_passes_its_vectors() {
    run::<Blake3>(&load("ml-dsa-b.json"));
}

#[test]
#[ignore = "needs the vector files"]
fn ml_dsa_passes_the_nist_vectors() {
    run::<Shake>(&load("ml-dsa.json"));
}

#[test]
#[ignore = "needs the vector files"]
fn g_and_h_are_key_derivation_and_not_the_older_plain_hash() {
    let file = load("ml-dsa-b.json");
    for case in cases(&file, "xof") {
        let context = format!("ML-DSA-B-{}", case["function"].as_str().unwrap());
        let mut out = [0; 64];
        let mut hasher = blake3::Hasher::new_derive_key(&context);
        hasher.update(&message(case)).finalize_xof().fill(&mut out);
        assert_eq!(case["out"], hex::encode(out));
    }
    for case in cases(&file, "legacy_plain") {
        let key = signing_key::<Blake3>(ndnseal_pq::backend(), case);
        assert_ne!(case["pk_sha256"], sha256(key.verifying_key().as_bytes()));
    }
}

fn run<X: Xof>(file: &Value) {
    for backend in backends() {
        cases(file, "keygen").iter().for_each(|case| keygen::<X>(backend, case));
        cases(file, "sign").iter().for_each(|case| sign::<X>(backend, case));
        cases(file, "verify").iter().for_each(|case| verify::<X>(backend, file, case));
    }
}

fn keygen<X: Xof>(backend: Backend, case: &Value) {
    let (key, id) = (signing_key::<X>(backend, case), &case["id"]);
    assert_eq!(case["pk_sha256"], sha256(key.verifying_key().as_bytes()), "{id} on {backend}");
    assert_eq!(case["sk_sha256"], sha256(&hazmat::encode_expanded_key(&key)), "{id} on {backend}");
}

fn sign<X: Xof>(backend: Backend, case: &Value) {
    let key = signing_key::<X>(backend, case);
    let rnd: [u8; 32] = bytes(&case["rnd"]).try_into().unwrap();
    let rnd = if rnd == [0; 32] { Randomness::Deterministic } else { Randomness::Hedged(&rnd) };
    let signature = match context(case) {
        Some(context) => key.sign(&message(case), &context, rnd),
        None => hazmat::sign_internal(&key, &message(case), rnd),
    };
    assert_eq!(case["sig_sha256"], sha256(&signature.unwrap()), "{} on {backend}", case["id"]);
}

fn verify<X: Xof>(backend: Backend, file: &Value, case: &Value) {
    let key = bytes(&file["keys"][case["key"].as_str().unwrap()]);
    let key = hazmat::decode_verifying_key::<X>(backend, set(case), &key).unwrap();
    let source = cases(file, "verify").iter().find(|other| other["id"] == case["sig_from"]);
    let signature = damage(case, bytes(&source.unwrap_or(case)["sig"]));
    let verdict = match context(case) {
        Some(context) => key.verify(&message(case), &context, &signature),
        None => hazmat::verify_internal(&key, &message(case), &signature),
    };
    assert_eq!(case["valid"], verdict.is_ok(), "{} on {backend}: {}", case["id"], case["reason"]);
}

fn signing_key<X: Xof>(backend: Backend, case: &Value) -> SigningKey<X> {
    match case.get("seed") {
        Some(seed) => {
            hazmat::signing_key_from_seed(backend, set(case), &bytes(seed).try_into().unwrap())
        }
        None => hazmat::decode_expanded_key(backend, set(case), &bytes(&case["sk"])).unwrap(),
    }
}

fn context(case: &Value) -> Option<Vec<u8>> {
    (case["interface"] == "external").then(|| bytes(&case["ctx"]))
}

fn set(case: &Value) -> ParameterSet {
    match case["set"].as_str().unwrap().rsplit('-').next() {
        Some("44") => ParameterSet::MlDsa44,
        Some("65") => ParameterSet::MlDsa65,
        Some("87") => ParameterSet::MlDsa87,
        _ => panic!("unknown set {}", case["set"]),
    }
}
