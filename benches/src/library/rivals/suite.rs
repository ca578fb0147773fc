//! SLH-DSA-B and ML-KEM-B against the standard schemes, on one thread.

use ndnseal_bench::primitives::{
    Contender, KEM_OPERATIONS, SLH_OPERATIONS, input, keep, ml_kem_b, operation, slh_dsa_b,
};
use ndnseal_pq::hazmat::backends;
use ndnseal_pq::ml_kem::{self as kem_b, ParameterSet::*};
use ndnseal_pq::slh_dsa::{self as slh_b, ParameterSet::*};

use super::{cpu_clock, time_operations};
use crate::{Bench, Result};

pub(crate) fn compare(bench: &mut Bench) -> Result {
    use slh_dsa::{Sha2_128f, Sha2_128s, Sha2_192f, Sha2_192s, Sha2_256f, Sha2_256s};
    use slh_dsa::{Shake128f, Shake128s, Shake192f, Shake192s, Shake256f, Shake256s};

    slh_table::<Shake128f, Sha2_128f>(bench, "128f", Fast128, 21)?;
    // The other sets take minutes in a debug build.
    if !bench.is_smoke {
        slh_table::<Shake128s, Sha2_128s>(bench, "128s", Small128, 5)?;
        slh_table::<Shake192f, Sha2_192f>(bench, "192f", Fast192, 9)?;
        slh_table::<Shake192s, Sha2_192s>(bench, "192s", Small192, 1)?;
        slh_table::<Shake256f, Sha2_256f>(bench, "256f", Fast256, 9)?;
        slh_table::<Shake256s, Sha2_256s>(bench, "256s", Small256, 1)?;
    }
    for (name, set) in [("512", MlKem512), ("768", MlKem768), ("1024", MlKem1024)] {
        let schemes = kem_rivals(set).into_iter().chain(backends().map(|it| ml_kem_b(it, set)));
        let cells = schemes.flat_map(|scheme| scheme.cells(name, KEM_OPERATIONS));
        time_operations(bench, "ml-kem", cells, (cpu_clock, 101, 30), |it| it.median)?;
    }
    Ok(())
}

fn slh_table<Shake, Sha2>(
    bench: &mut Bench,
    name: &str,
    set: slh_b::ParameterSet,
    rounds: usize,
) -> Result
where
    Shake: slh_dsa::ParameterSet + 'static,
    Sha2: slh_dsa::ParameterSet + 'static,
{
    let n = set.seed_len() / 3;
    let mut schemes = vec![slh_rival::<Shake>("SHAKE", n), slh_rival::<Sha2>("SHA2", n)];
    schemes.extend(backends().map(|backend| slh_dsa_b(backend, set)));
    let cells = schemes.into_iter().flat_map(|scheme| scheme.cells(name, SLH_OPERATIONS));
    time_operations(bench, "slh-dsa", cells, (cpu_clock, rounds, 1), |it| it.median)
}

fn slh_rival<P: slh_dsa::ParameterSet + 'static>(hash: &str, n: usize) -> Contender<3> {
    let keygen = move |i| {
        let seed = &input::<32>(i)[..n];
        slh_dsa::SigningKey::<P>::slh_keygen_internal(seed, seed, seed)
    };
    let key = keep(keygen(0));
    let sign = |i| key.try_sign_with_context(&input::<32>(i), b"", None).unwrap();
    let (signature, public): (_, &slh_dsa::VerifyingKey<P>) = (sign(0), key.as_ref());
    let verify = move |_| public.try_verify_with_context(&input::<32>(0), b"", &signature).unwrap();
    Contender {
        name: format!("slh-dsa {hash}"),
        jobs: [operation(keygen), operation(sign), operation(verify)],
    }
}

fn kem_rivals(set: kem_b::ParameterSet) -> [Contender<5>; 2] {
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
            Contender {
                name: "ml-kem".into(),
                jobs: [
                    operation(keygen),
                    operation(move |i| encapsulate(public, i)),
                    operation(move |_| decapsulate(key)),
                    operation(move |i| encapsulate(&EncapsulationKey::new(&encoded).unwrap(), i)),
                    operation(move |_| decapsulate(&keygen(0))),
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
fn aws_lc(algorithm: &'static aws_lc_rs::kem::Algorithm) -> Contender<5> {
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
    Contender {
        name: "aws-lc-rs".into(),
        jobs: [
            operation(keygen),
            operation(|_| public.encapsulate().unwrap()),
            operation(move |_| decapsulate(key)),
            operation(move |_| decode().encapsulate().unwrap()),
            operation(move |_| decapsulate(&load())),
        ],
    }
}
