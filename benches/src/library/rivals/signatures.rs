//! ML-DSA-B against standard ML-DSA and Ed25519, and one ML-DSA core with each XOF.

use std::hint::black_box;

use ndnseal_bench::{Trial, noise, timed, wall_clock};
use ndnseal_pq::ml_dsa::variants::{Aes, Ascon, Sha2, TurboShake};
use ndnseal_pq::ml_dsa::{Blake3, ParameterSet, Shake, Xof, hazmat};
use ndnseal_pq::{Backend, Randomness, backend, hazmat::backends};
use ndnseal_security::{Algorithm, PrivateKey, PublicKey};

use super::{Operation, consume, cpu_clock, keep, time_operations};
use crate::{Bench, Error, Result};

const SETS: [(u8, ParameterSet); 3] =
    [(44, ParameterSet::MlDsa44), (65, ParameterSet::MlDsa65), (87, ParameterSet::MlDsa87)];
const OPERATIONS: [&str; 5] = ["keygen", "sign", "verify", "decode+verify", "keygen+sign"];
/// With one message the number of signing attempts is luck, so signing is averaged over this many.
const MESSAGES: usize = 1000;
const SEED: [u8; 32] = [7; 32];

pub(crate) fn compare(bench: &mut Bench) -> Result {
    let data = noise(bench.amount(100 << 20) + 64 * MESSAGES);
    for (number, set) in SETS {
        let mut schemes = vec![ours::<Blake3>(backend(), set)];
        schemes.extend(rivals(set));
        schemes.push(product(set));
        schemes.extend(backends().skip(1).map(|backend| ours::<Blake3>(backend, set)));
        for xof in [ours::<Shake>, ours::<TurboShake>, ours::<Aes>, ours::<Sha2>, ours::<Ascon>] {
            schemes.extend(backends().map(|backend| xof(backend, set)));
        }
        schemes.push(ed25519());
        let cells = schemes.iter().flat_map(|scheme| {
            OPERATIONS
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
fn long_messages(bench: &mut Bench, schemes: [&Scheme; 3], data: &[u8]) -> Result {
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

/// One implementation, holding a key. Each uses the fastest call that it offers.
struct Scheme {
    name: String,
    keygen: Box<Keygen>,
    sign: Box<Sign>,
    /// With the public key parsed beforehand, as far as the implementation allows.
    verify: Box<Verify>,
    decode_and_verify: Box<Verify>,
    /// Makes a key from a seed and signs once, so that no implementation gains by what it keeps.
    keygen_and_sign: Box<Keygen>,
}

type Keygen = dyn Fn(&[u8; 32]);
type Sign = dyn Fn(&[u8]) -> Vec<u8>;
type Verify = dyn Fn(&[u8], &[u8]) -> bool;

impl Scheme {
    /// The [`OPERATIONS`] on messages of `len` bytes.
    fn jobs<'a>(&'a self, data: &'a [u8], len: usize) -> [Operation<'a>; 5] {
        let message = move |i: usize| &data[i % MESSAGES * 64..][..len];
        let count = if len <= 1 << 17 { 32 } else { 1 };
        let signatures: Vec<_> = (0..count).map(|i| (self.sign)(message(i))).collect();
        assert!(!(self.verify)(message(1), &signatures[0]), "{} accepts a forgery", self.name);
        let verify = |verify: &'a Verify, signatures: Vec<Vec<u8>>| -> Operation<'a> {
            Box::new(move |i| assert!(verify(message(i % count), &signatures[i % count])))
        };
        [
            Box::new(move |i| (self.keygen)(message(i).first_chunk().unwrap())),
            Box::new(move |i| consume((self.sign)(message(i)))),
            verify(&self.verify, signatures.clone()),
            verify(&self.decode_and_verify, signatures),
            Box::new(move |i| (self.keygen_and_sign)(message(i).first_chunk().unwrap())),
        ]
    }
}

fn ours<X: Xof>(backend: Backend, set: ParameterSet) -> Scheme {
    let key = keep(hazmat::signing_key_from_seed::<X>(backend, set, &SEED));
    let public = key.verifying_key();
    Scheme {
        name: format!("ndnseal {} {backend}", X::NAME),
        keygen: Box::new(move |seed| {
            consume(hazmat::signing_key_from_seed::<X>(backend, set, seed))
        }),
        sign: Box::new(|m| key.sign(m, b"", Randomness::Hedged(&SEED)).unwrap()),
        verify: Box::new(|m, s| public.verify(m, b"", s).is_ok()),
        decode_and_verify: Box::new(move |m, s| {
            let public = hazmat::decode_verifying_key::<X>(backend, set, public.as_bytes());
            public.unwrap().verify(m, b"", s).is_ok()
        }),
        keygen_and_sign: Box::new(move |seed| {
            let key = hazmat::signing_key_from_seed::<X>(backend, set, seed);
            consume(key.sign(seed, b"", Randomness::Hedged(&SEED)).unwrap());
        }),
    }
}

/// What `--alg ml-dsa-44` and its kin do: the `ml-dsa` crate signs, and our core verifies.
fn product(set: ParameterSet) -> Scheme {
    let algorithm = match set {
        ParameterSet::MlDsa44 => Algorithm::MlDsa44,
        ParameterSet::MlDsa65 => Algorithm::MlDsa65,
        ParameterSet::MlDsa87 => Algorithm::MlDsa87,
    };
    let from_seed = move |seed: &[u8; 32]| PrivateKey::from_seed(algorithm, seed).unwrap();
    let key = keep(from_seed(&SEED));
    let public = key.public_key();
    Scheme {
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

fn rivals(set: ParameterSet) -> [Scheme; 3] {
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
            Scheme {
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

fn aws_lc(algorithm: &'static aws_lc_rs::signature::PqdsaSigningAlgorithm) -> Scheme {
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
    Scheme {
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

fn rust_crypto<P: ml_dsa::MlDsaParams + 'static>() -> Scheme {
    use ml_dsa::{Keypair, Signature, SigningKey, VerifyingKey};

    let key = SigningKey::<P>::from_seed(&SEED.into());
    let public = key.verifying_key();
    let encoded = public.encode();
    let verify = |public: &VerifyingKey<P>, m: &[u8], s: &[u8]| {
        public.verify_with_context(m, b"", &Signature::try_from(s).unwrap())
    };
    Scheme {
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

fn ed25519() -> Scheme {
    use ed25519_dalek::{Signature, Signer, SigningKey, Verifier, VerifyingKey};

    let key = SigningKey::from_bytes(&SEED);
    let public = key.verifying_key();
    let verify = |public: &VerifyingKey, m: &[u8], s: &[u8]| {
        public.verify(m, &Signature::from_slice(s).unwrap()).is_ok()
    };
    Scheme {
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
