//! ML-DSA-B against standard ML-DSA and Ed25519, and one ML-DSA core with each XOF.

use std::hint::black_box;

use ndnseal_bench::primitives::{
    self, MESSAGES, ML_DSA_SETS, SIGNATURE_OPERATIONS, SignatureScheme, consume, keep,
};
use ndnseal_bench::{Trial, noise, timed, wall_clock};
use ndnseal_pq::ml_dsa::ParameterSet;
use ndnseal_security::{Algorithm, PrivateKey, PublicKey};

use super::{cpu_clock, time_operations};
use crate::{Bench, Error, Result};

const SEED: [u8; 32] = [7; 32];

pub(crate) fn compare(bench: &mut Bench) -> Result {
    let data = noise(bench.amount(100 << 20) + 64 * MESSAGES);
    for (number, set) in ML_DSA_SETS {
        let mut schemes = primitives::ml_dsa(set);
        schemes.splice(1..1, rivals(set).into_iter().chain([product(set)]));
        schemes.push(ed25519());
        let cells = schemes.iter().flat_map(|scheme| {
            SIGNATURE_OPERATIONS
                .map(|it| [scheme.name.clone(), it.into()])
                .into_iter()
                .zip(scheme.jobs(&data, 32))
        });
        time_operations(
            bench,
            &format!("ml-dsa-{number}"),
            cells,
            (cpu_clock, 40, MESSAGES / 40),
            |it| it.mean,
        )?;
        if number == 44 {
            long_messages(bench, [&schemes[0], &schemes[1], &ed25519()], &data)?;
        }
    }
    Ok(())
}

/// Signing and verifying by the message's length, in wall time.
fn long_messages(bench: &mut Bench, schemes: [&SignatureScheme; 3], data: &[u8]) -> Result {
    let longest = &data[64 * MESSAGES..];
    let lengths = [32, 1 << 10, 8 << 10, 128 << 10, 1 << 20, 10 << 20, 100 << 20];
    for len in lengths.into_iter().filter(|&len| len <= longest.len()) {
        let cells = schemes.iter().flat_map(|scheme| {
            let cell = |operation| [len.to_string(), format!("{}, {operation}", scheme.name)];
            let [_, sign, verify, ..] = scheme.jobs(data, len);
            [(cell("sign"), sign), (cell("verify"), verify)]
        });
        // Retries stop mattering once hashing takes far longer than they do.
        let batch = if len <= 128 << 10 { MESSAGES / 5 } else { (10usize << 20).div_ceil(len) };
        time_operations(bench, "lengths", cells, (wall_clock, 5, batch), |it| it.median)?;
    }

    let mut trial = Trial::<Error>::default();
    trial.add("sign 100 MiB", "against blake3", |_| {
        let signing = timed(|| (schemes[0].sign)(longest));
        Ok(signing / timed(|| blake3::Hasher::new().update_rayon(longest).finalize()))
    });
    *bench.results.table("long-message") =
        trial.table(bench.rounds(101), |ratios| ratios.median)?;
    Ok(())
}

/// What `--alg ml-dsa-44` and its kin do, through the library.
fn product(set: ParameterSet) -> SignatureScheme {
    let algorithm = match set {
        ParameterSet::MlDsa44 => Algorithm::MlDsa44,
        ParameterSet::MlDsa65 => Algorithm::MlDsa65,
        ParameterSet::MlDsa87 => Algorithm::MlDsa87,
    };
    let from_seed = move |seed: &[u8; 32]| PrivateKey::from_seed(algorithm, seed).unwrap();
    let key = keep(from_seed(&SEED));
    let public = key.public_key();
    SignatureScheme {
        name: "ndnseal product".into(),
        keygen: Box::new(move |seed| consume(from_seed(seed))),
        sign: Box::new(|m| key.sign(m).unwrap()),
        verify: Box::new(|m, s| public.verify(m, s)),
        decode_and_verify: Box::new(move |m, s| {
            PublicKey::from_bytes(algorithm, public.as_bytes()).unwrap().verify(m, s)
        }),
        keygen_and_sign: Box::new(move |seed| consume(from_seed(seed).sign(seed).unwrap())),
    }
}

fn rivals(set: ParameterSet) -> [SignatureScheme; 3] {
    use aws_lc_rs::signature::{ML_DSA_44_SIGNING, ML_DSA_65_SIGNING, ML_DSA_87_SIGNING};
    use ml_dsa::{MlDsa44, MlDsa65, MlDsa87};

    // libcrux has a module for each set, and no public way to keep a key expanded.
    macro_rules! libcrux {
        ($module:ident, $signature:ident) => {{
            use libcrux_ml_dsa::$module::{generate_key_pair, sign, verify, $signature};
            let pair = keep(generate_key_pair(SEED));
            let verify = |m: &[u8], s: &[u8]| {
                let signature = $signature::new(s.try_into().unwrap());
                verify(&pair.verification_key, m, b"", &signature).is_ok()
            };
            SignatureScheme {
                name: "libcrux-ml-dsa".into(),
                keygen: Box::new(|seed| consume(generate_key_pair(*seed))),
                sign: Box::new(|m| {
                    sign(&pair.signing_key, m, b"", SEED).unwrap().as_slice().into()
                }),
                verify: Box::new(verify),
                decode_and_verify: Box::new(verify),
                keygen_and_sign: Box::new(|seed| {
                    let pair = generate_key_pair(*seed);
                    consume(sign(&pair.signing_key, seed, b"", SEED).unwrap());
                }),
            }
        }};
    }
    match set {
        ParameterSet::MlDsa44 => [
            aws_lc(&ML_DSA_44_SIGNING),
            libcrux!(ml_dsa_44, MLDSA44Signature),
            rust_crypto::<MlDsa44>(),
        ],
        ParameterSet::MlDsa65 => [
            aws_lc(&ML_DSA_65_SIGNING),
            libcrux!(ml_dsa_65, MLDSA65Signature),
            rust_crypto::<MlDsa65>(),
        ],
        ParameterSet::MlDsa87 => [
            aws_lc(&ML_DSA_87_SIGNING),
            libcrux!(ml_dsa_87, MLDSA87Signature),
            rust_crypto::<MlDsa87>(),
        ],
    }
}

fn aws_lc(algorithm: &'static aws_lc_rs::signature::PqdsaSigningAlgorithm) -> SignatureScheme {
    use aws_lc_rs::signature::{KeyPair, ParsedPublicKey, PqdsaKeyPair, UnparsedPublicKey};

    let pair = keep(PqdsaKeyPair::from_seed(algorithm, &SEED).unwrap());
    let (verification, encoded) = (algorithm.verification_algorithm(), pair.public_key().as_ref());
    let parsed = ParsedPublicKey::new(verification, encoded).unwrap();
    let from_seed = move |seed: &[u8; 32]| PqdsaKeyPair::from_seed(algorithm, seed).unwrap();
    let sign = move |pair: &PqdsaKeyPair, m: &[u8]| {
        let mut signature = vec![0; algorithm.signature_len()];
        pair.sign(m, &mut signature).unwrap();
        signature
    };
    SignatureScheme {
        name: "aws-lc-rs".into(),
        keygen: Box::new(move |seed| consume(from_seed(seed))),
        sign: Box::new(move |m| sign(pair, m)),
        verify: Box::new(move |m, s| parsed.verify_sig(m, s).is_ok()),
        decode_and_verify: Box::new(move |m, s| {
            UnparsedPublicKey::new(verification, encoded).verify(m, s).is_ok()
        }),
        keygen_and_sign: Box::new(move |seed| consume(sign(&from_seed(seed), seed))),
    }
}

fn rust_crypto<P: ml_dsa::MlDsaParams + 'static>() -> SignatureScheme {
    use ml_dsa::{Keypair, Signature, SigningKey, VerifyingKey};

    let key = SigningKey::<P>::from_seed(&SEED.into());
    let public = key.verifying_key();
    let encoded = public.encode();
    let verify = |public: &VerifyingKey<P>, m: &[u8], s: &[u8]| {
        public.verify_with_context(m, b"", &Signature::try_from(s).unwrap())
    };
    SignatureScheme {
        name: "ml-dsa".into(),
        keygen: Box::new(|seed| consume(SigningKey::<P>::from_seed(seed.into()))),
        sign: Box::new(move |m| {
            key.expanded_key().sign_deterministic(m, b"").unwrap().encode().to_vec()
        }),
        verify: Box::new(move |m, s| verify(&public, m, s)),
        decode_and_verify: Box::new(move |m, s| verify(&VerifyingKey::decode(&encoded), m, s)),
        keygen_and_sign: Box::new(|seed| {
            let key = ml_dsa::ExpandedSigningKey::<P>::from_seed(seed.into());
            consume(key.sign_deterministic(seed, b"").unwrap().encode());
        }),
    }
}

fn ed25519() -> SignatureScheme {
    use ed25519_dalek::{Signature, Signer, SigningKey, Verifier, VerifyingKey};

    let key = SigningKey::from_bytes(&SEED);
    let public = key.verifying_key();
    let verify = |public: &VerifyingKey, m: &[u8], s: &[u8]| {
        public.verify(m, &Signature::from_slice(s).unwrap()).is_ok()
    };
    SignatureScheme {
        name: "ed25519-dalek".into(),
        keygen: Box::new(|seed| consume(SigningKey::from_bytes(seed))),
        sign: Box::new(move |m| key.sign(m).to_bytes().into()),
        verify: Box::new(move |m, s| verify(&public, m, s)),
        decode_and_verify: Box::new(move |m, s| {
            verify(&VerifyingKey::from_bytes(black_box(public.as_bytes())).unwrap(), m, s)
        }),
        keygen_and_sign: Box::new(|seed| consume(SigningKey::from_bytes(seed).sign(seed))),
    }
}
