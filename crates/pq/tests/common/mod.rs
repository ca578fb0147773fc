//! Reading the third-party vector files.

use std::path::PathBuf;

use ndnseal_pq::Backend;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Every back end, or only the one that `$NDNSEAL_TEST_BACKEND` names, which must exist.
pub(crate) fn backends() -> Vec<Backend> {
    let mut backends: Vec<_> = ndnseal_pq::hazmat::backends().collect();
    if let Ok(name) = std::env::var("NDNSEAL_TEST_BACKEND") {
        backends.retain(|backend| backend.to_string() == name);
        assert!(!backends.is_empty(), "this CPU has no back end named {name}");
    }
    backends
}

/// A file from `$NDNSEAL_VECTORS`, or else from `../shared/vectors` beside the workspace.
pub(crate) fn load(name: &str) -> Value {
    let default = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/vectors");
    let path = std::env::var_os("NDNSEAL_VECTORS").map_or(default.into(), PathBuf::from).join(name);
    let text = std::fs::read(&path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    serde_json::from_slice(&text).unwrap()
}

/// The cases of one section, which must have some.
pub(crate) fn cases<'a>(file: &'a Value, section: &str) -> &'a [Value] {
    let cases = file[section].as_array().unwrap();
    assert!(!cases.is_empty(), "no cases in {section}");
    cases
}

pub(crate) fn bytes(field: &Value) -> Vec<u8> {
    hex::decode(field.as_str().unwrap()).unwrap()
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(crate) fn message(case: &Value) -> Vec<u8> {
    match case["msg_pattern_len"].as_u64() {
        Some(len) => (0..len).map(|i| (i % 251) as u8).collect(),
        None => bytes(&case["msg"]),
    }
}

/// Applies the case's `xor_offset` and `sig_len`.
pub(crate) fn damage(case: &Value, mut signature: Vec<u8>) -> Vec<u8> {
    if let Some(offset) = case["xor_offset"].as_u64() {
        signature[offset as usize] ^= 1;
    }
    if let Some(len) = case["sig_len"].as_u64() {
        signature.resize(len as usize, 0);
    }
    signature
}
