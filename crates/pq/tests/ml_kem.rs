//! ML-KEM-B through its public interface.

use ndnseal_pq::ml_kem::ParameterSet::{self, *};
use ndnseal_pq::ml_kem::{DecapsulationKey, EncapsulationKey, hazmat};
use ndnseal_pq::{Backend, Error, backend, hazmat::backends};
use sha2::{Digest, Sha256, Sha512};

const SETS: [ParameterSet; 3] = [MlKem512, MlKem768, MlKem1024];
const Z: [u8; 32] = [2; 32];

fn keys() -> impl Iterator<Item = (Backend, ParameterSet, DecapsulationKey)> {
    let seed = [[1; 32], Z].concat().try_into().unwrap();
    backends().flat_map(move |on| {
        SETS.map(|set| (on, set, hazmat::decapsulation_key_from_seed(on, set, &seed)))
    })
}

#[test]
fn sizes_are_those_of_fips_203() {
    assert_eq!(SETS.map(|set| set.public_key_len()), [800, 1184, 1568]);
    assert_eq!(SETS.map(|set| set.ciphertext_len()), [768, 1088, 1568]);
}

/// A digest of keys, ciphertexts and secrets, with each input drawn from the digest so far.
fn accumulate(backend: Backend, rounds: usize) -> String {
    let mut state = [0; 32];
    for set in SETS.into_iter().cycle().take(rounds) {
        let key = hazmat::decapsulation_key_from_seed(backend, set, &Sha512::digest(state).into());
        let encoded = key.encapsulation_key().as_bytes();
        let public = hazmat::decode_encapsulation_key(backend, set, encoded).unwrap();
        let (ciphertext, shared) = public.encapsulate(&state);
        assert_eq!(key.decapsulate(&ciphertext).unwrap(), shared);
        let rejection = key.decapsulate(&state.repeat(ciphertext.len() / 32)).unwrap();
        let secret = hazmat::encode_expanded_key(&key);
        state = Sha256::digest([&secret[..], &ciphertext, &*shared, &*rejection].concat()).into();
    }
    hex::encode(state)
}

/// The rounds are enough for several matrices to need a longer stream.
#[test]
fn keys_ciphertexts_and_secrets_never_change() {
    for backend in backends() {
        assert_eq!(
            accumulate(backend, 600),
            "d0bfc13df9a80c6c893db0131a3e907cf6a652699c101c4e0109a126cd874c0c",
            "{backend}"
        );
    }
}

#[test]
fn every_operation_fits_a_512_kib_stack() {
    let operations = || {
        for (backend, set, key) in keys() {
            let expanded = hazmat::encode_expanded_key(&key);
            let imported = hazmat::decode_expanded_key(backend, set, &expanded).unwrap();
            let (ciphertext, shared) = imported.encapsulation_key().encapsulate(&[3; 32]);
            assert_eq!(key.decapsulate(&ciphertext), Ok(shared));
        }
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(operations).unwrap().join().unwrap();
}

#[test]
fn damage_to_any_byte_of_a_ciphertext_gives_the_hash_of_z_and_the_ciphertext() {
    for (_, _, key) in keys() {
        let (ciphertext, _) = key.encapsulation_key().encapsulate(&[3; 32]);
        for offset in 0..ciphertext.len() {
            let mut damaged = ciphertext.clone();
            damaged[offset] ^= 1 << (offset % 8);
            let j = blake3::hash(&[&Z[..], &damaged].concat());
            assert_eq!(j, *key.decapsulate(&damaged).unwrap(), "byte {offset}, {key:?}");
        }
    }
}

#[test]
fn a_public_key_with_any_coefficient_of_q_or_more_is_refused() {
    for (backend, set, key) in keys() {
        let encoded = key.encapsulation_key().as_bytes();
        for index in 0..(encoded.len() - 32) * 2 / 3 {
            let verdicts = [3328u16, 3329, 4095].map(|value| {
                let (mut encoded, shift) = (encoded.to_vec(), 4 * (index % 2));
                let window = encoded[index * 3 / 2..].first_chunk_mut().unwrap();
                let others = u16::from_le_bytes(*window) & !(0xfff << shift);
                *window = (others | (value << shift)).to_le_bytes();
                hazmat::decode_encapsulation_key(backend, set, &encoded).err()
            });
            let refused = Some(Error::MalformedKey);
            assert_eq!(verdicts, [None, refused, refused], "coefficient {index}, {key:?}");
        }
    }
}

#[test]
fn an_expanded_key_is_imported_only_with_the_hash_of_its_public_key() {
    for (backend, set, key) in keys() {
        let encoded = hazmat::encode_expanded_key(&key);
        let imported = hazmat::decode_expanded_key(backend, set, &encoded).unwrap();
        assert_eq!(imported.encapsulation_key(), key.encapsulation_key());
        assert_eq!(hazmat::encode_expanded_key(&imported), encoded);
        let (ciphertext, shared) = key.encapsulation_key().encapsulate(&[3; 32]);
        assert_eq!(imported.decapsulate(&ciphertext), Ok(shared));
        // The last byte of ρ, and the first and last of H(ek).
        for from_end in [65, 64, 33] {
            let mut damaged = encoded.to_vec();
            damaged[encoded.len() - from_end] ^= 1;
            let verdict = hazmat::decode_expanded_key(backend, set, &damaged);
            assert_eq!(verdict.unwrap_err(), Error::MalformedKey);
        }
    }
}

#[test]
fn wrong_lengths_are_named() {
    let wrong = |expected: usize| [0, expected - 1, expected + 1].map(|len| (expected, len));
    for (backend, set, key) in keys() {
        for (expected, actual) in wrong(set.public_key_len()) {
            let verdict = EncapsulationKey::decode(set, &vec![0; actual]);
            assert_eq!(verdict, Err(Error::KeyLength { expected, actual }));
        }
        for (expected, actual) in wrong(hazmat::encode_expanded_key(&key).len()) {
            let error = hazmat::decode_expanded_key(backend, set, &vec![0; actual]).unwrap_err();
            assert_eq!(error, Error::KeyLength { expected, actual });
        }
        for (expected, actual) in wrong(set.ciphertext_len()) {
            let verdict = key.decapsulate(&vec![0; actual]);
            assert_eq!(verdict, Err(Error::CiphertextLength { expected, actual }));
        }
    }
}

#[test]
fn debug_shows_the_fastest_back_end_and_no_secret() {
    let key = DecapsulationKey::from_seed(MlKem512, &[9; 64]);
    let public = format!("EncapsulationKey {{ set: MlKem512, backend: {}, .. }}", backend());
    assert_eq!(format!("{key:?}"), format!("DecapsulationKey {{ public: {public}, .. }}"));
    assert_eq!(format!("{:?}", EncapsulationKey::decode(MlKem512, &[0; 800]).unwrap()), public);
}
