use alloc::{vec, vec::Vec};
use core::fmt;

use zeroize::{Zeroize, ZeroizeOnDrop};

use super::VerifyingKey;
use super::params::{MAX_N, ParameterSet, Position};
use super::trees::Trees;
use crate::message::{Message, absorb};
use crate::secret::{SecretBuf, declassify};
use crate::{Backend, Error, Randomness};

/// A private key, wiped on drop.
///
/// Store the seed, and make the key from it when needed. That costs one of the 7 to 22 trees that
/// a signature builds.
#[derive(Clone)]
pub struct SigningKey {
    public: VerifyingKey,
    /// SK.seed ‖ SK.prf.
    secrets: SecretBuf<u8>,
}

impl SigningKey {
    /// Derives a key from SK.seed ‖ SK.prf ‖ PK.seed (slh_keygen_internal of FIPS 205), which must
    /// be uniformly random.
    ///
    /// # Errors
    /// [`Error::KeyLength`] unless there are [`ParameterSet::seed_len`] bytes.
    pub fn from_seed(set: ParameterSet, seed: &[u8]) -> Result<Self, Error> {
        Self::from_seed_on(crate::backend(), set, seed)
    }

    /// The public half.
    pub fn verifying_key(&self) -> &VerifyingKey {
        &self.public
    }

    /// The key's parameter set.
    pub fn parameter_set(&self) -> ParameterSet {
        self.public.parameter_set()
    }

    /// Signs `message` under `context`, which may be empty (slh_sign of FIPS 205).
    ///
    /// Hedged signing uses the first 16, 24 or 32 of the random bytes. The message is read twice.
    ///
    /// # Errors
    /// [`Error::ContextTooLong`] past 255 bytes.
    pub fn sign(
        &self,
        message: &[u8],
        context: &[u8],
        randomness: Randomness<'_>,
    ) -> Result<Vec<u8>, Error> {
        Ok(self.sign_internal(Message::external(message, context)?, randomness))
    }

    pub(super) fn from_seed_on(
        backend: Backend,
        set: ParameterSet,
        seed: &[u8],
    ) -> Result<Self, Error> {
        let p = set.params();
        if seed.len() != set.seed_len() {
            return Err(Error::KeyLength { expected: set.seed_len(), actual: seed.len() });
        }
        let mut secrets = SecretBuf::zeroed(2 * p.n);
        secrets.copy_from_slice(&seed[..2 * p.n]);
        let mut encoded = seed[2 * p.n..].to_vec();
        declassify(&mut encoded[..]);

        // The signature that comes with the root would let its reader forge, so it is wiped.
        let top = Position { layer: p.d as u32 - 1, tree: 0, leaf: 0 };
        let unwanted = &mut SecretBuf::zeroed(p.xmss_len());
        let root =
            Trees::new(backend, p, &secrets[..p.n], &encoded).xmss_sign(top, &[0; MAX_N], unwanted);
        encoded.extend_from_slice(&root[..p.n]);
        Ok(Self { public: VerifyingKey::decode_on(backend, set, &encoded)?, secrets })
    }

    /// slh_sign_internal (algorithm 19).
    pub(super) fn sign_internal(
        &self,
        message: Message<'_>,
        randomness: Randomness<'_>,
    ) -> Vec<u8> {
        let (set, pk_seed) = (self.parameter_set(), self.public.seed());
        let p = set.params();
        let (sk_seed, sk_prf) = self.secrets.split_at(p.n);
        let mut signature = vec![0; set.signature_len()];
        let (r, rest) = signature.split_at_mut(p.n);
        let (fors, layers) = rest.split_at_mut(p.k * p.fors_tree_len());

        let mut prf_msg = blake3::Hasher::new();
        prf_msg.update(sk_prf).update(match randomness {
            Randomness::Hedged(fresh) => &fresh[..p.n],
            Randomness::Deterministic => pk_seed,
        });
        message.parts().iter().for_each(|part| absorb(&mut prf_msg, part));
        r.copy_from_slice(&prf_msg.finalize().as_bytes()[..p.n]);
        prf_msg.zeroize();
        declassify(r);

        let digest = self.public.digest(r, message);
        let mut trees = Trees::new(self.public.backend, p, sk_seed, pk_seed);
        let mut at = p.position(&digest);
        let mut node = trees.fors_sign(at, &digest, fors);
        for layer in layers.chunks_mut(p.xmss_len()) {
            node = trees.xmss_sign(at, &node, layer);
            at = at.above(&p);
        }
        declassify(&mut signature[..]);
        signature
    }
}

impl ZeroizeOnDrop for SigningKey {}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").field("public", &self.public).finish_non_exhaustive()
    }
}
