//! Checks under Valgrind that no branch or address depends on a secret, on every back end, and with
//! objdump that the machine code of this crate and of `ndnseal-simd` never divides.
//!
//!     cargo run --release -p ndnseal-pq --features valgrind --example constant_time

use std::hint::black_box;
use std::path::Path;
use std::process::{Command, ExitCode};

use ndnseal_pq::ml_dsa::{self, Blake3, ParameterSet, Shake, Xof};
use ndnseal_pq::{Backend, Randomness, hazmat::backends, ml_kem, slh_dsa};
use ndnseal_simd::valgrind;

const INSIDE: &str = "--inside-valgrind";

fn main() -> ExitCode {
    if !std::env::args().any(|argument| argument == INSIDE) {
        let this = std::env::current_exe().expect("the path of this program");
        let status = Command::new("valgrind").arg("--quiet").arg(&this).arg(INSIDE).status();
        let passed = status.expect("valgrind must be installed").success() & never_divides(&this);
        return if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    assert!(valgrind::is_running(), "the client requests work only on x86-64");

    let mut clean = true;
    for backend in backends() {
        clean &= check("ML-DSA-B", backend, ml_dsa::<Blake3>);
        clean &= check("ML-DSA", backend, ml_dsa::<Shake>);
        clean &= check("SLH-DSA-B", backend, slh_dsa);
        clean &= check("ML-KEM-B", backend, ml_kem);
    }
    eprintln!("One report must follow, from a deliberate leak that shows the check can fail.");
    let before = valgrind::error_count();
    leak_a_key();
    assert!(valgrind::error_count() > before, "the deliberate leak went unnoticed");
    if clean { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Valgrind does not report divisions, whose time depends on their operands, so none is allowed.
/// Mind that zipping `chunks` of a length known only at run time divides by that length.
fn never_divides(program: &Path) -> bool {
    let mut objdump = Command::new("objdump");
    let output = objdump.args(["--disassemble", "--demangle", "--no-show-raw-insn"]).arg(program);
    let listing = String::from_utf8(output.output().expect("objdump must be installed").stdout);
    let (mut ours, mut dividing, mut found_control) = (0, 0, false);
    for function in listing.unwrap().split("\n\n") {
        let Some((name, code)) = function.split_once('\n') else { continue };
        let mut mnemonics = code.lines().filter_map(|line| line.split_whitespace().nth(1));
        let divides = mnemonics.any(|mnemonic| mnemonic.contains("div"));
        if name.contains("deliberate_division") {
            found_control = divides;
        } else if name.contains("ndnseal_") || name.contains("constant_time") {
            ours += 1;
            if divides {
                dividing += 1;
                println!("divides: {name}");
            }
        }
    }
    assert!(found_control, "the deliberate division went unnoticed");
    black_box(deliberate_division(black_box(6), black_box(3)));
    println!("{dividing} of {ours} functions divide");
    dividing == 0
}

#[inline(never)]
fn deliberate_division(a: u32, b: u32) -> u32 {
    a / b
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

/// Key generation and signing. The small sets run the same code on taller trees.
fn slh_dsa(backend: Backend) {
    use slh_dsa::ParameterSet::{Fast128, Fast192, Fast256};

    for set in [Fast128, Fast192, Fast256] {
        let seed = &secret::<96>(1)[..set.seed_len()];
        let key = slh_dsa::hazmat::signing_key_from_seed(backend, set, seed).unwrap();
        let signature = key.sign(b"m", b"", Randomness::Hedged(&secret(2))).unwrap();
        key.verifying_key().verify(b"m", b"", &signature).unwrap();
    }
}

/// Every operation, on honest and on damaged ciphertexts, with d, z and m secret.
fn ml_kem(backend: Backend) {
    use ml_kem::ParameterSet::{MlKem512, MlKem768, MlKem1024};

    for set in [MlKem512, MlKem768, MlKem1024] {
        for round in 0..8 {
            let key = ml_kem::hazmat::decapsulation_key_from_seed(backend, set, &secret(round));
            let (mut ciphertext, _) = key.encapsulation_key().encapsulate(&secret(round));
            black_box(key.decapsulate(&ciphertext).unwrap());
            let expanded = ml_kem::hazmat::encode_expanded_key(&key);
            let key = ml_kem::hazmat::decode_expanded_key(backend, set, &expanded).unwrap();
            ciphertext[0] ^= 1;
            black_box(key.decapsulate(&ciphertext).unwrap());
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
