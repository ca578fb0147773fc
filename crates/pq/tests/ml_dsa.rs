//! ML-DSA through its public interface.

use ml_dsa::{Keypair, MlDsa44, MlDsa65, MlDsa87, MlDsaParams};
use ndnseal_pq::ml_dsa::{Blake3, ParameterSet, Shake, SigningKey, VerifyingKey, Xof, hazmat};
use ndnseal_pq::{Backend, Error, Randomness, hazmat::backends};
use sha2::{Digest, Sha256};

const SETS: [ParameterSet; 3] =
    [ParameterSet::MlDsa44, ParameterSet::MlDsa65, ParameterSet::MlDsa87];

fn keys() -> impl Iterator<Item = SigningKey> {
    backends().flat_map(|on| SETS.map(|set| hazmat::signing_key_from_seed(on, set, &[1; 32])))
}

/// SHA-256(pk ‖ signature) for set 65, the seed 00 01 … 1f and the message `abc`.
fn assert_check_value<X: Xof>(expected: &str) {
    for backend in backends() {
        let seed = std::array::from_fn(|i| i as u8);
        let key = hazmat::signing_key_from_seed::<X>(backend, ParameterSet::MlDsa65, &seed);
        let signature = key.sign(b"abc", b"", Randomness::Deterministic).unwrap();
        key.verifying_key().verify(b"abc", b"", &signature).unwrap();
        let digest = Sha256::digest([key.verifying_key().as_bytes(), &signature].concat());
        assert_eq!(hex::encode(digest), expected, "{} on {backend}", X::NAME);
    }
}

#[test]
fn shake_gives_its_check_value() {
    assert_check_value::<Shake>("4c1ce8f7550c9ad7ed17645aaaa3a1ad6c5642ff706e1e37ca88c175566c95ac");
}

#[cfg(feature = "xof-variants")]
#[test]
fn the_other_xofs_give_their_check_values() {
    use ndnseal_pq::ml_dsa::variants::{Aes, Ascon, Sha2, TurboShake};

    assert_check_value::<TurboShake>(
        "d1fde1d7aa5d6b8734d923a7f674ed4af2232cea2d72bdd2a07543b343faa1c1",
    );
    assert_check_value::<Ascon>("18892c0ea22737791e9466f4dab0777afc180e33dc5a1940354bd396fad10274");
    assert_check_value::<Aes>("8b6159cfbfaf5b7315e2db0a30512b2859fdf58beaf1686cc947ac1983c7ec75");
    assert_check_value::<Sha2>("6d5b989361872d377e45c123043f8469026aadda257d95653668dbafc24786d7");
}

/// A digest of keys and signatures over `rounds` inputs, each drawn from the digest so far.
fn accumulate(backend: Backend, rounds: usize) -> String {
    let mut state = [0; 32];
    for set in SETS.into_iter().cycle().take(rounds) {
        let key: SigningKey = hazmat::signing_key_from_seed(backend, set, &state);
        let message = state.repeat(usize::from(state[0] % 40));
        let context = &state[..usize::from(state[1] % 33)];
        let rnd =
            if state[2] % 2 == 0 { Randomness::Deterministic } else { Randomness::Hedged(&state) };
        let signature = key.sign(&message, context, rnd).unwrap();
        let encoded = key.verifying_key().as_bytes();
        let public: VerifyingKey = hazmat::decode_verifying_key(backend, set, encoded).unwrap();
        public.verify(&message, context, &signature).unwrap();
        let secret = hazmat::encode_expanded_key(&key);
        state = Sha256::digest([&state[..], encoded, &secret, &signature].concat()).into();
    }
    hex::encode(state)
}

#[test]
fn keys_and_signatures_never_change() {
    for backend in backends() {
        assert_eq!(
            accumulate(backend, 90),
            "d73a65943106c5c4f06c264f1daef431725d603df38f4ef65a7c74033b477663",
            "{backend}"
        );
    }
}

const AFTER_10_000: &str = "994079e2d4096f7b1146b8f2b0809c6f8aee6faafa704be207a560e7800a3b57";

#[test]
#[ignore = "slow"]
fn ten_thousand_rounds_agree_on_each_vector_back_end() {
    for backend in backends().filter(|backend| backend.to_string() != "portable") {
        assert_eq!(accumulate(backend, 10_000), AFTER_10_000, "{backend}");
    }
}

#[test]
#[ignore = "slow"]
fn ten_thousand_rounds_agree_on_the_portable_back_end() {
    assert_eq!(accumulate(backends().last().unwrap(), 10_000), AFTER_10_000);
}

/// Only the body of a message is threaded, and there it starts in the middle of a BLAKE3 chunk.
#[test]
fn long_messages_sign_the_same_with_and_without_threads() {
    let key: SigningKey = SigningKey::from_seed(SETS[0], &[1; 32]);
    let mut digest = Sha256::new();
    for len in [(128 << 10) - 1, 128 << 10, (1 << 20) + 1] {
        let message: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
        let signature = key.sign(&message, b"context", Randomness::Deterministic).unwrap();
        assert_eq!(key.verifying_key().verify(&message, b"context", &signature), Ok(()));
        digest.update(signature);
    }
    assert_eq!(
        hex::encode(digest.finalize()),
        "f4c620c8597191b13046f1d457c8e297090b8d064d20d6c796d3ebd5616a7321"
    );
}

/// The workspace optimises this crate even for tests. `.ci/pq` also runs this with that turned off.
#[test]
fn every_operation_fits_a_512_kib_stack() {
    let operations = || {
        for backend in backends() {
            accumulate(backend, SETS.len());
            let key = hazmat::signing_key_from_seed::<Shake>(backend, SETS[2], &[1; 32]);
            let expanded = hazmat::encode_expanded_key(&key.clone());
            let key = hazmat::decode_expanded_key::<Shake>(backend, SETS[2], &expanded).unwrap();
            let signature = key.sign(b"m", b"", Randomness::Deterministic).unwrap();
            key.verifying_key().verify(b"m", b"", &signature).unwrap();
        }
    };
    std::thread::Builder::new().stack_size(512 * 1024).spawn(operations).unwrap().join().unwrap();
}

fn assert_matches_the_crate<P: MlDsaParams>(set: ParameterSet) {
    let mut rng = fastrand::Rng::with_seed(204);
    for len in [0, 33, 1000] {
        let seed: [u8; 32] = std::array::from_fn(|_| rng.u8(..));
        let message: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
        let context = &message[..len.min(255)];
        let theirs = ml_dsa::SigningKey::<P>::from_seed(&seed.into());
        let expected = theirs.expanded_key().sign_deterministic(&message, context).unwrap();
        let hedged = theirs.expanded_key().sign_internal(&[&message], &seed.into());
        for backend in backends() {
            let ours = hazmat::signing_key_from_seed::<Shake>(backend, set, &seed);
            assert_eq!(ours.verifying_key().as_bytes(), &theirs.verifying_key().encode()[..]);
            let signature = ours.sign(&message, context, Randomness::Deterministic).unwrap();
            assert_eq!(signature, &expected.encode()[..]);
            let signature = hazmat::sign_internal(&ours, &message, Randomness::Hedged(&seed));
            assert_eq!(signature.unwrap(), &hedged.encode()[..]);
        }
    }
}

#[test]
fn with_shake_it_matches_the_ml_dsa_crate_byte_for_byte() {
    assert_matches_the_crate::<MlDsa44>(ParameterSet::MlDsa44);
    assert_matches_the_crate::<MlDsa65>(ParameterSet::MlDsa65);
    assert_matches_the_crate::<MlDsa87>(ParameterSet::MlDsa87);
}

#[test]
fn a_flipped_bit_in_any_byte_of_a_signature_is_refused() {
    for key in keys() {
        let mut signature = key.sign(b"m", b"", Randomness::Deterministic).unwrap();
        for i in 0..signature.len() {
            signature[i] ^= 1 << (i % 8);
            assert!(key.verifying_key().verify(b"m", b"", &signature).is_err(), "byte {i}");
            signature[i] ^= 1 << (i % 8);
        }
        assert_eq!(key.verifying_key().verify(b"m", b"", &signature), Ok(()));
    }
}

#[test]
fn a_signature_is_bound_to_its_message_context_and_hash() {
    for key in keys() {
        let (public, refused) = (key.verifying_key(), Err(Error::InvalidSignature));
        let signature = key.sign(b"bc", b"a", Randomness::Hedged(&[9; 32])).unwrap();
        assert_eq!(public.verify(b"bc", b"a", &signature), Ok(()));
        assert_eq!(public.verify(b"bd", b"a", &signature), refused);
        assert_eq!(public.verify(b"c", b"ab", &signature), refused);
        let standard = VerifyingKey::<Shake>::decode(key.parameter_set(), public.as_bytes());
        assert_eq!(standard.unwrap().verify(b"bc", b"a", &signature), refused);
    }
}

#[test]
fn z_is_refused_from_gamma1_minus_beta_in_both_directions() {
    // The length of c̃, log2 γ1 and β, from FIPS 204, table 1.
    let table = [(32, 17, 78), (48, 19, 196), (64, 19, 120)];
    for (key, (start, log, beta)) in keys().zip(table.into_iter().cycle()) {
        let mut signature = key.sign(b"", b"", Randomness::Deterministic).unwrap();
        let mut verdict = |z: i32| {
            let word = signature[start..].first_chunk_mut().unwrap();
            let others = i32::from_le_bytes(*word) & (-2 << log);
            *word = (others | ((1 << log) - z)).to_le_bytes();
            key.verifying_key().verify(b"", b"", &signature)
        };
        let bound = (1 << log) - beta;
        for sign in [1, -1] {
            assert_eq!(verdict(sign * bound), Err(Error::MalformedSignature));
            assert_eq!(verdict(sign * (bound - 1)), Err(Error::InvalidSignature));
        }
    }
}

#[test]
fn wrong_lengths_are_named() {
    for key in keys() {
        let (set, public) = (key.parameter_set(), key.verifying_key());
        let expected = set.public_key_len();
        for actual in [0, expected - 1, expected + 1] {
            let decoded = VerifyingKey::<Blake3>::decode(set, &vec![0; actual]);
            assert_eq!(decoded, Err(Error::KeyLength { expected, actual }));
        }
        let expected = set.signature_len();
        for actual in [0, expected - 1, expected + 1] {
            let verdict = public.verify(b"", b"", &vec![0; actual]);
            assert_eq!(verdict, Err(Error::SignatureLength { expected, actual }));
        }
        let too_long = Error::ContextTooLong { actual: 256 };
        assert_eq!(key.sign(b"", &[0; 256], Randomness::Deterministic), Err(too_long));
        assert_eq!(public.verify(b"", &[0; 256], &vec![0; expected]), Err(too_long));
    }
}

#[test]
fn an_expanded_key_is_imported_only_if_in_range_and_consistent() {
    for key in keys() {
        let import = |bytes: &[u8]| {
            hazmat::decode_expanded_key::<Blake3>(ndnseal_pq::backend(), key.parameter_set(), bytes)
                .map(|key| key.sign(b"m", b"", Randomness::Deterministic))
        };
        let good = hazmat::encode_expanded_key(&key);
        assert_eq!(import(&good), Ok(key.sign(b"m", b"", Randomness::Deterministic)));
        assert!(matches!(import(&good[1..]), Err(Error::KeyLength { .. })));
        // ρ, tr, s1 (out of range) and t0.
        for (at, byte) in [(0, !good[0]), (64, !good[64]), (128, 255), (2559, !good[2559])] {
            let mut bad = good.clone();
            bad[at] = byte;
            assert_eq!(import(&bad), Err(Error::MalformedKey), "byte {at}");
        }
    }
}

#[test]
fn keys_cross_threads_and_print_no_secret() {
    fn shared<T: Send + Sync>(value: T) -> T {
        value
    }
    let print = |seed| format!("{:?}", shared(SigningKey::<Blake3>::from_seed(SETS[0], seed)));
    assert_eq!(print(&[1; 32]), print(&[2; 32]));
    assert_eq!(format!("{:?}", Randomness::Hedged(&[1; 32])), "Hedged(..)");
}
