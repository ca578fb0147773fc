//! SLH-DSA-B through its public interface.

use ndnseal_pq::slh_dsa::ParameterSet::{self, *};
use ndnseal_pq::slh_dsa::{SigningKey, VerifyingKey, hazmat};
use ndnseal_pq::{Backend, Error, Randomness, backend, hazmat::backends};
use sha2::{Digest, Sha256};

const SETS: [ParameterSet; 6] = [Small128, Fast128, Small192, Fast192, Small256, Fast256];

fn key(backend: Backend, set: ParameterSet) -> SigningKey {
    let seed: Vec<u8> = (0..set.seed_len() as u8).collect();
    hazmat::signing_key_from_seed(backend, set, &seed).unwrap()
}

#[test]
fn sizes_are_those_of_fips_205() {
    assert_eq!(SETS.map(|set| set.signature_len()), [7856, 17088, 16224, 35664, 29792, 49856]);
    assert_eq!(SETS.map(|set| set.public_key_len()), [32, 32, 48, 48, 64, 64]);
    assert_eq!(SETS.map(|set| set.seed_len()), [48, 48, 72, 72, 96, 96]);
}

#[test]
fn all_six_sets_keep_their_keys_and_signatures() {
    for backend in backends() {
        let mut digest = Sha256::new();
        for set in SETS {
            let (key, fresh) = (key(backend, set), std::array::from_fn(|i| i as u8));
            let randomness = match set {
                Fast128 | Small192 | Fast256 => Randomness::Deterministic,
                _ => Randomness::Hedged(&fresh),
            };
            let signature = key.sign(b"abc", b"context", randomness).unwrap();
            let encoded = key.verifying_key().as_bytes();
            let public = hazmat::decode_verifying_key(backend, set, encoded).unwrap();
            assert_eq!(public.verify(b"abc", b"context", &signature), Ok(()), "{public:?}");
            digest.update([encoded, &signature].concat());
        }
        assert_eq!(
            hex::encode(digest.finalize()),
            "7009f411eb91f8187bf0cc3531cdba9153a0fe1cf3076cccf39944a430b2835e",
            "{backend}"
        );
    }
}

/// The other sets have the same frames, and recurse at most eight levels deeper.
#[test]
fn every_operation_fits_a_512_kib_stack() {
    let operations = || {
        for backend in backends() {
            let key = key(backend, Fast128);
            let signature = key.sign(b"abc", b"", Randomness::Deterministic).unwrap();
            assert_eq!(key.verifying_key().verify(b"abc", b"", &signature), Ok(()));
        }
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(operations).unwrap().join().unwrap();
}

#[test]
fn damage_to_any_node_of_a_signature_is_refused() {
    let key = key(backend(), Fast128);
    let mut signature = key.sign(b"abc", b"", Randomness::Deterministic).unwrap();
    for node in 0..signature.len() / 16 {
        let (offset, bit) = (16 * node + node % 16, 1 << (node % 7));
        signature[offset] ^= bit;
        let verdict = key.verifying_key().verify(b"abc", b"", &signature);
        assert_eq!(verdict, Err(Error::InvalidSignature), "node {node}");
        signature[offset] ^= bit;
    }
    assert_eq!(key.verifying_key().verify(b"abc", b"", &signature), Ok(()));
}

#[test]
fn a_signature_holds_only_for_its_key_message_and_context() {
    for set in [Fast128, Fast192, Fast256] {
        let key = key(backend(), set);
        let (public, refused) = (key.verifying_key(), Err(Error::InvalidSignature));
        let signature = key.sign(b"bc", b"a", Randomness::Hedged(&[7; 32])).unwrap();
        assert_eq!(hazmat::verify_internal(public, b"\0\x01abc", &signature), Ok(()));
        for (message, context) in [("bd", "a"), ("bc", "b"), ("c", "ab"), ("abc", "")] {
            assert_eq!(public.verify(message.as_bytes(), context.as_bytes(), &signature), refused);
        }
        for offset in [0, set.public_key_len() - 1] {
            let mut other = public.as_bytes().to_vec();
            other[offset] ^= 1;
            let other = VerifyingKey::decode(set, &other).unwrap();
            assert_ne!(&other, public);
            assert_eq!(other.verify(b"bc", b"a", &signature), refused);
        }
    }
}

#[test]
fn wrong_lengths_are_named() {
    for set in SETS {
        let wrong = |expected: usize| [0, expected - 1, expected + 1].map(|len| (expected, len));
        for (expected, actual) in wrong(set.seed_len()) {
            let error = SigningKey::from_seed(set, &vec![0; actual]).unwrap_err();
            assert_eq!(error, Error::KeyLength { expected, actual });
        }
        for (expected, actual) in wrong(set.public_key_len()) {
            let verdict = VerifyingKey::decode(set, &vec![0; actual]);
            assert_eq!(verdict, Err(Error::KeyLength { expected, actual }));
        }
        let public = VerifyingKey::decode(set, &vec![0; set.public_key_len()]).unwrap();
        for (expected, actual) in wrong(set.signature_len()) {
            let verdict = public.verify(b"", b"", &vec![0; actual]);
            assert_eq!(verdict, Err(Error::SignatureLength { expected, actual }));
        }
    }
}

#[test]
fn a_context_has_at_most_255_bytes() {
    let (key, too_long) = (key(backend(), Fast128), Error::ContextTooLong { actual: 256 });
    let signature = key.sign(b"", &[1; 255], Randomness::Deterministic).unwrap();
    assert_eq!(key.verifying_key().verify(b"", &[1; 255], &signature), Ok(()));
    assert_eq!(key.sign(b"", &[1; 256], Randomness::Deterministic), Err(too_long));
    assert_eq!(key.verifying_key().verify(b"", &[1; 256], &signature), Err(too_long));
}

#[test]
fn debug_shows_the_fastest_back_end_and_no_secret() {
    let key = SigningKey::from_seed(Fast128, &[9; 48]).unwrap();
    let public = format!("VerifyingKey {{ set: Fast128, backend: {}, .. }}", backend());
    assert_eq!(format!("{key:?}"), format!("SigningKey {{ public: {public}, .. }}"));
    assert_eq!(format!("{:?}", VerifyingKey::decode(Fast128, &[9; 32]).unwrap()), public);
}
