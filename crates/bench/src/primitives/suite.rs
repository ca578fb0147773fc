//! SLH-DSA-B and ML-KEM-B.

use std::hint::black_box;

use ndnseal_pq::{Backend, Randomness, ml_kem as kem_b, slh_dsa as slh_b};

use super::{Operation, keep, operation};

/// What the jobs of [`slh_dsa_b`] do.
pub const SLH_OPERATIONS: [&str; 3] = ["keygen", "sign", "verify"];
/// Our keys and those of `ml-kem` keep their matrix expanded, so the last two start from bytes.
pub const KEM_OPERATIONS: [&str; 5] =
    ["keygen", "encaps", "decaps", "decode+encaps", "load+decaps"];

/// One implementation, with a job for each operation.
pub struct Contender<const N: usize> {
    /// What its row is called.
    pub name: String,
    /// In the order of the operations.
    pub jobs: [Operation<'static>; N],
}

impl<const N: usize> Contender<N> {
    /// Each job with its row, which is named after the parameter `set`, and its column.
    pub fn cells<'a>(
        self,
        set: &str,
        operations: [&str; N],
    ) -> impl Iterator<Item = ([String; 2], Operation<'a>)> {
        operations
            .map(|it| [format!("{set}, {}", self.name), it.into()])
            .into_iter()
            .zip(self.jobs.map(|job| job as Operation<'a>))
    }
}

/// Input number `i`.
pub fn input<const N: usize>(i: usize) -> [u8; N] {
    let mut bytes = [7; N];
    bytes[..8].copy_from_slice(&(i as u64).to_le_bytes());
    black_box(bytes)
}

/// SLH-DSA-B on one back end.
pub fn slh_dsa_b(backend: Backend, set: slh_b::ParameterSet) -> Contender<3> {
    let keygen = move |i| {
        let seed = &input::<96>(i)[..set.seed_len()];
        slh_b::hazmat::signing_key_from_seed(backend, set, seed).unwrap()
    };
    let key = keep(keygen(0));
    let sign = |i| key.sign(&input::<32>(i), b"", Randomness::Deterministic).unwrap();
    let signature = sign(0);
    let verify = move |_| key.verifying_key().verify(&input::<32>(0), b"", &signature).unwrap();
    Contender {
        name: format!("ndnseal {backend}"),
        jobs: [operation(keygen), operation(sign), operation(verify)],
    }
}

/// ML-KEM-B on one back end.
pub fn ml_kem_b(backend: Backend, set: kem_b::ParameterSet) -> Contender<5> {
    let keygen = move |i| kem_b::hazmat::decapsulation_key_from_seed(backend, set, &input(i));
    let key = keep(keygen(0));
    let public = key.encapsulation_key();
    let decode = move || kem_b::hazmat::decode_encapsulation_key(backend, set, public.as_bytes());
    let (ciphertext, shared) = keep(public.encapsulate(&input(0)));
    let decapsulate = move |key: &kem_b::DecapsulationKey| {
        assert!(key.decapsulate(ciphertext).unwrap() == *shared);
    };
    Contender {
        name: format!("ndnseal {backend}"),
        jobs: [
            operation(keygen),
            operation(|i| public.encapsulate(&input(i))),
            operation(move |_| decapsulate(key)),
            operation(move |i| decode().unwrap().encapsulate(&input(i))),
            operation(move |_| decapsulate(&keygen(0))),
        ],
    }
}
