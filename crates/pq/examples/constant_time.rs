//! Checks under Valgrind that no branch or address depends on a secret, on every back end.
//!
//!     cargo run --release -p ndnseal-pq --features valgrind --example constant_time

use std::hint::black_box;
use std::process::{Command, ExitCode};

use ndnseal_pq::ml_dsa::{self, Blake3, ParameterSet, Shake, Xof};
use ndnseal_pq::{Backend, Randomness, hazmat::backends, valgrind};

const INSIDE: &str = "--inside-valgrind";

fn main() -> ExitCode {
    if !std::env::args().any(|argument| argument == INSIDE) {
        let this = std::env::current_exe().expect("the path of this program");
        let status = Command::new("valgrind").arg("--quiet").arg(this).arg(INSIDE).status();
        let passed = status.expect("valgrind must be installed").success();
        return if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    assert!(valgrind::is_running(), "the client requests work only on x86-64");

    let mut clean = true;
    for backend in backends() {
        clean &= check("ML-DSA-B", backend, ml_dsa::<Blake3>);
        clean &= check("ML-DSA", backend, ml_dsa::<Shake>);
    }
    eprintln!("One report must follow, from a deliberate leak that shows the check can fail.");
    let before = valgrind::error_count();
    leak_a_key();
    assert!(valgrind::error_count() > before, "the deliberate leak went unnoticed");
    if clean { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn check(scheme: &str, backend: Backend, operations: fn(Backend)) -> bool {
    let before = valgrind::error_count();
    operations(backend);
    let leaks = valgrind::error_count() - before;
    println!("{scheme} on {backend}: {leaks} secret-dependent branches or addresses");
    leaks == 0
}

fn secret<const N: usize>(byte: u8) -> [u8; N] {
    let mut bytes = [byte; N];
    valgrind::mark_secret(&mut bytes);
    bytes
}

/// Key generation, signing, export and import, with the seed and the hedge secret.
fn ml_dsa<X: Xof>(backend: Backend) {
    for set in [ParameterSet::MlDsa44, ParameterSet::MlDsa65, ParameterSet::MlDsa87] {
        for round in 0..8 {
            let key = ml_dsa::hazmat::signing_key_from_seed::<X>(backend, set, &secret(round));
            let signature = key.sign(b"m", b"", Randomness::Hedged(&secret(round))).unwrap();
            key.verifying_key().verify(b"m", b"", &signature).unwrap();
            let mut expanded = ml_dsa::hazmat::encode_expanded_key(&key);
            valgrind::mark_secret(&mut expanded[..]);
            let key = ml_dsa::hazmat::decode_expanded_key::<X>(backend, set, &expanded).unwrap();
            key.sign(b"m", b"", Randomness::Deterministic).unwrap();
        }
    }
}

/// Indexes by a byte of s1, which also shows that the taint survives hashing, sampling and the NTT.
#[inline(never)]
fn leak_a_key() {
    let key = ml_dsa::SigningKey::<Blake3>::from_seed(ParameterSet::MlDsa44, &secret(0));
    let byte = ml_dsa::hazmat::encode_expanded_key(&key)[128];
    black_box(black_box(&[0u8; 256])[usize::from(byte)]);
}
