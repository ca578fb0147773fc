//! Composite ML-DSA with Ed25519, as in draft-ietf-lamps-pq-composite-sigs-19.
//!
//! Keys, seeds and signatures are ML-DSA's followed by Ed25519's. Both sign the same
//! [`representative`] of the message, and both must verify.

use alloc::vec::Vec;

use ed25519_dalek::{PUBLIC_KEY_LENGTH, SIGNATURE_LENGTH, Verifier};
use ndnseal_pq::ml_dsa::{self as lattice, ParameterSet, Shake};
use sha2::{Digest, Sha512};

const PREFIX: &[u8] = b"CompositeAlgorithmSignatures2025";

/// A parameter set of ML-DSA that the draft pairs with Ed25519.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    /// Names the pair in what both keys sign, and is ML-DSA's own context too.
    pub(super) label: &'static [u8],
    pub(super) set: ParameterSet,
}

pub(super) const WITH_44: Pair =
    Pair { label: b"COMPSIG-MLDSA44-Ed25519-SHA512", set: ParameterSet::MlDsa44 };
pub(super) const WITH_65: Pair =
    Pair { label: b"COMPSIG-MLDSA65-Ed25519-SHA512", set: ParameterSet::MlDsa65 };

pub(super) struct VerifyingKey {
    lattice: lattice::VerifyingKey<Shake>,
    curve: ed25519_dalek::VerifyingKey,
    label: &'static [u8],
}

impl VerifyingKey {
    pub(super) fn decode(pair: Pair, bytes: &[u8]) -> Option<Self> {
        let (lattice, curve) = bytes.split_last_chunk::<PUBLIC_KEY_LENGTH>()?;
        // A small-order key would leave ML-DSA standing alone.
        let curve =
            ed25519_dalek::VerifyingKey::from_bytes(curve).ok().filter(|key| !key.is_weak())?;
        let lattice = lattice::VerifyingKey::decode(pair.set, lattice).ok()?;
        Some(Self { lattice, curve, label: pair.label })
    }

    pub(super) fn verify(&self, message: &[u8], context: &[u8], signature: &[u8]) -> bool {
        let Some((lattice, curve)) = signature.split_last_chunk::<SIGNATURE_LENGTH>() else {
            return false;
        };
        let signed = representative(self.label, message, context);
        self.curve.verify(&signed, &curve.into()).is_ok()
            && self.lattice.verify(&signed, self.label, lattice).is_ok()
    }
}

/// The draft's M′. NDN packets are signed with an empty `context`.
pub(super) fn representative(label: &[u8], message: &[u8], context: &[u8]) -> Vec<u8> {
    let context_len = u8::try_from(context.len()).expect("no context comes from outside");
    [PREFIX, label, &[context_len], context, &Sha512::digest(message)].concat()
}
