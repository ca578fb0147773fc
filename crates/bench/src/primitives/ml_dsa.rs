//! Our ML-DSA core with each extendable-output function.

use ndnseal_pq::hazmat::backends;
use ndnseal_pq::ml_dsa::variants::{Aes, Ascon, Sha2, TurboShake};
use ndnseal_pq::ml_dsa::{Blake3, ParameterSet, Shake, Xof, hazmat};
use ndnseal_pq::{Backend, Randomness};

use super::{Operation, consume, keep};

/// The parameter sets, with their numbers.
pub const ML_DSA_SETS: [(u8, ParameterSet); 3] =
    [(44, ParameterSet::MlDsa44), (65, ParameterSet::MlDsa65), (87, ParameterSet::MlDsa87)];
/// What [`SignatureScheme::jobs`] do.
pub const SIGNATURE_OPERATIONS: [&str; 5] =
    ["keygen", "sign", "verify", "decode+verify", "keygen+sign"];
/// With one message the number of signing attempts is luck, so signing is averaged over this many.
pub const MESSAGES: usize = 1000;
const SEED: [u8; 32] = [7; 32];

/// One implementation, holding a key. Each uses the fastest call that it offers.
pub struct SignatureScheme {
    /// What its row is called.
    pub name: String,
    /// Makes a key from a seed.
    pub keygen: Box<Keygen>,
    /// Signs a message.
    pub sign: Box<Sign>,
    /// With the public key parsed beforehand, as far as the implementation allows.
    pub verify: Box<Verify>,
    /// Starts from the bytes of the public key.
    pub decode_and_verify: Box<Verify>,
    /// Makes a key from a seed and signs once, so that no implementation gains by what it keeps.
    pub keygen_and_sign: Box<Keygen>,
}

type Keygen = dyn Fn(&[u8; 32]);
type Sign = dyn Fn(&[u8]) -> Vec<u8>;
type Verify = dyn Fn(&[u8], &[u8]) -> bool;

impl SignatureScheme {
    /// The [`SIGNATURE_OPERATIONS`] on messages of `len` bytes, which start 64 bytes apart in `data`.
    pub fn jobs<'a>(&'a self, data: &'a [u8], len: usize) -> [Operation<'a>; 5] {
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

/// Our core with each hash, on each back end. ML-DSA-B on the fastest comes first.
pub fn ml_dsa(set: ParameterSet) -> Vec<SignatureScheme> {
    let xofs = [
        ours::<Blake3>,
        ours::<Shake>,
        ours::<TurboShake>,
        ours::<Aes>,
        ours::<Sha2>,
        ours::<Ascon>,
    ];
    xofs.into_iter().flat_map(|xof| backends().map(move |backend| xof(backend, set))).collect()
}

fn ours<X: Xof>(backend: Backend, set: ParameterSet) -> SignatureScheme {
    let key = keep(hazmat::signing_key_from_seed::<X>(backend, set, &SEED));
    let public = key.verifying_key();
    SignatureScheme {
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
