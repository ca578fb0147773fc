//! The ML-KEM-B vectors, on every back end.

#[allow(dead_code, reason = "the helpers for signatures go unused")]
mod common;

use common::{backends, bytes, cases, load, sha256};
use ndnseal_pq::ml_kem::{DecapsulationKey, ParameterSet, hazmat};
use ndnseal_pq::{Backend, Error};
use serde_json::Value;

#[test]
#[ignore = "needs the vector files"]
fn ml_kem_b_passes_its_vectors() {
    let file = load("ml-kem-b.json");
    for backend in backends() {
        cases(&file, "kem").iter().for_each(|case| exchange(backend, case));
        for case in cases(&file, "reject") {
            let shared = key(backend, case).decapsulate(&bytes(&case["ct"])).unwrap();
            assert_eq!(case["ss"], hex::encode(*shared), "{} on {backend}", case["id"]);
        }
        for case in cases(&file, "bad_ek") {
            let verdict = hazmat::decode_encapsulation_key(backend, set(case), &bytes(&case["ek"]));
            assert_eq!(verdict, Err(Error::MalformedKey), "{} on {backend}", case["id"]);
        }
    }
}

fn exchange(backend: Backend, case: &Value) {
    let (key, id) = (key(backend, case), &case["id"]);
    let encoded = key.encapsulation_key().as_bytes();
    assert_eq!(case["ek_sha256"], sha256(encoded), "{id} on {backend}");
    assert_eq!(case["dk_sha256"], sha256(&hazmat::encode_expanded_key(&key)), "{id} on {backend}");
    let public = hazmat::decode_encapsulation_key(backend, set(case), encoded).unwrap();
    let (ciphertext, shared) = public.encapsulate(&bytes(&case["m"]).try_into().unwrap());
    assert_eq!(case["ct_sha256"], sha256(&ciphertext), "{id} on {backend}");
    assert_eq!(case["ss"], hex::encode(*shared), "{id} on {backend}");
    assert_eq!(key.decapsulate(&ciphertext), Ok(shared), "{id} on {backend}");
}

fn key(backend: Backend, case: &Value) -> DecapsulationKey {
    let seed = [bytes(&case["d"]), bytes(&case["z"])].concat();
    hazmat::decapsulation_key_from_seed(backend, set(case), &seed.try_into().unwrap())
}

fn set(case: &Value) -> ParameterSet {
    match case["set"].as_str().unwrap().rsplit('-').next() {
        Some("512") => ParameterSet::MlKem512,
        Some("768") => ParameterSet::MlKem768,
        Some("1024") => ParameterSet::MlKem1024,
        _ => panic!("unknown set {}", case["set"]),
    }
}
