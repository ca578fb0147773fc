//! SLH-DSA-B and ML-KEM-B against the standard schemes, on one thread.
//!
//!     cargo bench -p ndnseal-benches --features rivals --bench suite
//!
//! The argument `-- slh-dsa` or `-- ml-kem` runs that half alone.

#[allow(dead_code, reason = "every table here takes medians")]
mod common;
mod record;

use std::hint::black_box;

use common::{Job, consume, in_turns, keep, median};
use ndnseal_pq::ml_kem::{self as kem_b, ParameterSet::*};
use ndnseal_pq::slh_dsa::{self as slh_b, ParameterSet::*};
use ndnseal_pq::{Backend, Randomness, backend, hazmat::backends};
use rustix::time::ClockId;

const SLH_OPERATIONS: [&str; 3] = ["keygen", "sign", "verify"];
/// Our keys and those of `ml-kem` keep their matrix expanded, so the last two start from bytes.
const KEM_OPERATIONS: [&str; 5] = ["keygen", "encaps", "decaps", "decode+encaps", "load+decaps"];

/// One implementation, with a job for each operation.
struct Scheme<const N: usize> {
    name: String,
    jobs: [Job<'static>; N],
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if arguments.iter().any(|argument| argument == "--list" || argument == "--test") {
        return;
    }
    let only = arguments.iter().find(|argument| !argument.starts_with('-'));
    let wanted = |half: &str| only.is_none_or(|only| half.contains(only));

    let mut ratios = Vec::new();
    if wanted("slh-dsa") {
        use slh_dsa::*;
        ratios.extend(slh_table::<Shake128s, Sha2_128s>("128s", Small128, 5));
        ratios.extend(slh_table::<Shake128f, Sha2_128f>("128f", Fast128, 21));
        ratios.extend(slh_table::<Shake192s, Sha2_192s>("192s", Small192, 1));
        ratios.extend(slh_table::<Shake192f, Sha2_192f>("192f", Fast192, 9));
        ratios.extend(slh_table::<Shake256s, Sha2_256s>("256s", Small256, 1));
        ratios.extend(slh_table::<Shake256f, Sha2_256f>("256f", Fast256, 9));
    }
    if wanted("ml-kem") {
        for (number, set) in [(512, MlKem512), (768, MlKem768), (1024, MlKem1024)] {
            ratios.extend(kem_table(number, set));
        }
    }
    println!("\nTimes as fast on {} as each rival", backend());
    ratios.iter().for_each(|line| println!("{line}"));
}

/// Prints and returns each scheme's median time for each operation, in µs.
fn table<const N: usize>(
    title: &str,
    operations: [&str; N],
    schemes: Vec<Scheme<N>>,
    rounds: usize,
    batch: usize,
) -> Vec<(String, [f64; N])> {
    let (names, jobs): (Vec<_>, Vec<_>) = schemes.into_iter().map(|s| (s.name, s.jobs)).unzip();
    let times = in_turns(jobs.as_flattened(), ClockId::ThreadCPUTime, rounds, batch);
    let medians: Vec<_> = times.iter().map(|times| median(times)).collect();
    let rows: Vec<_> = names.into_iter().zip(medians.as_chunks().0.iter().copied()).collect();
    println!("\n{title}: µs of CPU time, median of {rounds} turns of {batch}");
    println!("{:<20}{}", "", operations.map(|name| format!("{name:>14}")).concat());
    for (name, row) in &rows {
        println!("{name:<20}{}", row.map(|time| format!("{time:>14.1}")).concat());
        let (family, set) = title.split_once("-B-").unwrap();
        record::row(
            &family.to_lowercase(),
            &format!("{set}, {name}"),
            operations.into_iter().zip(*row),
        );
    }
    rows
}

/// One line of the last table. A target applies to the operations in its range.
fn ratio_line<const N: usize>(
    title: &str,
    operations: [&str; N],
    [(_, ours), (rival, theirs)]: [&(String, [f64; N]); 2],
    target: Option<(f64, std::ops::Range<usize>)>,
) -> String {
    let ratios: [f64; N] = std::array::from_fn(|i| theirs[i] / ours[i]);
    let cells: String = (0..N).map(|i| format!("  {} {:5.2}", operations[i], ratios[i])).collect();
    let target = target.map_or(String::new(), |(target, range)| {
        let met = ratios[range.clone()].iter().all(|&ratio| ratio >= target);
        let verdict = if met { "met" } else { "MISSED" };
        format!("  | {} ≥ {target} {verdict}", operations[range].join(", "))
    });
    format!("{title:<15}{rival:<14}{cells}{target}")
}

/// Input number `i`.
fn input<const N: usize>(i: usize) -> [u8; N] {
    let mut bytes = [7; N];
    bytes[..8].copy_from_slice(&(i as u64).to_le_bytes());
    black_box(bytes)
}

fn slh_table<Shake, Sha2>(name: &str, set: slh_b::ParameterSet, rounds: usize) -> [String; 2]
where
    Shake: slh_dsa::ParameterSet + 'static,
    Sha2: slh_dsa::ParameterSet + 'static,
{
    let (title, n) = (format!("SLH-DSA-B-{name}"), set.seed_len() / 3);
    let mut schemes = vec![slh_rival::<Shake>("SHAKE", n), slh_rival::<Sha2>("SHA2", n)];
    schemes.extend(backends().map(|backend| slh_ours(backend, set)));
    let rows = table(&title, SLH_OPERATIONS, schemes, rounds, 1);
    [(0, 3.0), (1, 1.5)].map(|(rival, target)| {
        let target = (n == 16).then_some((target, 1..2));
        ratio_line(&title, SLH_OPERATIONS, [&rows[2], &rows[rival]], target)
    })
}

fn slh_ours(backend: Backend, set: slh_b::ParameterSet) -> Scheme<3> {
    let keygen = move |i| {
        let seed = &input::<96>(i)[..set.seed_len()];
        slh_b::hazmat::signing_key_from_seed(backend, set, seed).unwrap()
    };
    let key = keep(keygen(0));
    let sign = |i| key.sign(&input::<32>(i), b"", Randomness::Deterministic).unwrap();
    let signature = sign(0);
    let verify = move |_| key.verifying_key().verify(&input::<32>(0), b"", &signature).unwrap();
    Scheme { name: format!("ndnseal {backend}"), jobs: [timed(keygen), timed(sign), timed(verify)] }
}

fn slh_rival<P: slh_dsa::ParameterSet + 'static>(hash: &str, n: usize) -> Scheme<3> {
    let keygen = move |i| {
        let seed = &input::<32>(i)[..n];
        slh_dsa::SigningKey::<P>::slh_keygen_internal(seed, seed, seed)
    };
    let key = keep(keygen(0));
    let sign = |i| key.try_sign_with_context(&input::<32>(i), b"", None).unwrap();
    let (signature, public): (_, &slh_dsa::VerifyingKey<P>) = (sign(0), key.as_ref());
    let verify = move |_| public.try_verify_with_context(&input::<32>(0), b"", &signature).unwrap();
    Scheme { name: format!("slh-dsa {hash}"), jobs: [timed(keygen), timed(sign), timed(verify)] }
}

fn timed<T>(operation: impl Fn(usize) -> T + 'static) -> Job<'static> {
    Box::new(move |i| consume(operation(i)))
}

fn kem_table(number: u32, set: kem_b::ParameterSet) -> [String; 2] {
    let title = format!("ML-KEM-B-{number}");
    let mut schemes = Vec::from(kem_rivals(set));
    schemes.extend(backends().map(|backend| kem_ours(backend, set)));
    let rows = table(&title, KEM_OPERATIONS, schemes, 101, 30);
    [(0, Some((1.25, 0..3))), (1, None)]
        .map(|(rival, target)| ratio_line(&title, KEM_OPERATIONS, [&rows[2], &rows[rival]], target))
}

fn kem_ours(backend: Backend, set: kem_b::ParameterSet) -> Scheme<5> {
    let keygen = move |i| kem_b::hazmat::decapsulation_key_from_seed(backend, set, &input(i));
    let key = keep(keygen(0));
    let public = key.encapsulation_key();
    let decode = move || kem_b::hazmat::decode_encapsulation_key(backend, set, public.as_bytes());
    let (ciphertext, shared) = keep(public.encapsulate(&input(0)));
    let decapsulate = move |key: &kem_b::DecapsulationKey| {
        assert!(key.decapsulate(ciphertext).unwrap() == *shared);
    };
    Scheme {
        name: format!("ndnseal {backend}"),
        jobs: [
            timed(keygen),
            timed(|i| public.encapsulate(&input(i))),
            timed(move |_| decapsulate(key)),
            timed(move |i| decode().unwrap().encapsulate(&input(i))),
            timed(move |_| decapsulate(&keygen(0))),
        ],
    }
}

fn kem_rivals(set: kem_b::ParameterSet) -> [Scheme<5>; 2] {
    use aws_lc_rs::kem::{ML_KEM_512, ML_KEM_768, ML_KEM_1024};

    // The crate does not export the trait that its key types are generic over.
    macro_rules! rust_crypto {
        ($module:ident) => {{
            use ml_kem::$module::{DecapsulationKey, EncapsulationKey};
            use ml_kem::{Decapsulate, KeyExport};
            let keygen = |i| DecapsulationKey::from_seed(input::<64>(i).into());
            let encapsulate =
                |key: &EncapsulationKey, i| key.encapsulate_deterministic(&input::<32>(i).into());
            let key = keep(keygen(0));
            let public = key.encapsulation_key();
            let (encoded, (ciphertext, shared)) = (public.to_bytes(), keep(encapsulate(public, 0)));
            let decapsulate =
                move |key: &DecapsulationKey| assert!(key.decapsulate(ciphertext) == *shared);
            Scheme {
                name: "ml-kem".into(),
                jobs: [
                    timed(keygen),
                    timed(move |i| encapsulate(public, i)),
                    timed(move |_| decapsulate(key)),
                    timed(move |i| encapsulate(&EncapsulationKey::new(&encoded).unwrap(), i)),
                    timed(move |_| decapsulate(&keygen(0))),
                ],
            }
        }};
    }
    match set {
        MlKem512 => [rust_crypto!(ml_kem_512), aws_lc(&ML_KEM_512)],
        MlKem768 => [rust_crypto!(ml_kem_768), aws_lc(&ML_KEM_768)],
        MlKem1024 => [rust_crypto!(ml_kem_1024), aws_lc(&ML_KEM_1024)],
        _ => unreachable!("FIPS 203 has three sets"),
    }
}

/// It takes no seed, so its times include its own random number generator, and it loads a private
/// key from the expanded encoding where the others derive theirs from the seed.
fn aws_lc(algorithm: &'static aws_lc_rs::kem::Algorithm) -> Scheme<5> {
    use aws_lc_rs::kem::{DecapsulationKey, EncapsulationKey};

    let keygen = move |_| DecapsulationKey::generate(algorithm).unwrap();
    let key = keep(keygen(0));
    let public = keep(key.encapsulation_key().unwrap());
    let (encoded, expanded) = (public.key_bytes().unwrap(), key.key_bytes().unwrap());
    let (ciphertext, shared) = keep(public.encapsulate().unwrap());
    let decapsulate = move |key: &DecapsulationKey| {
        assert!(key.decapsulate(ciphertext.as_ref().into()).unwrap().as_ref() == shared.as_ref());
    };
    let decode = move || EncapsulationKey::new(algorithm, encoded.as_ref()).unwrap();
    let load = move || DecapsulationKey::new(algorithm, expanded.as_ref()).unwrap();
    Scheme {
        name: "aws-lc-rs".into(),
        jobs: [
            timed(keygen),
            timed(|_| public.encapsulate().unwrap()),
            timed(move |_| decapsulate(key)),
            timed(move |_| decode().encapsulate().unwrap()),
            timed(move |_| decapsulate(&load())),
        ],
    }
}
