use alloc::{boxed::Box, vec, vec::Vec};
use core::fmt;

use ndnseal_simd::blake3::{Mode, hash_short};
use zeroize::Zeroizing;

use super::kernels::{self, Order};
use super::params::ParameterSet;
use super::poly::{Poly, Q, Width};
use super::sample;
use crate::secret::{SecretBuf, declassify};
use crate::{Backend, Error};

/// A public key, kept expanded on the heap (4, 7 or 12 KiB).
#[derive(Clone)]
pub struct EncapsulationKey {
    pub(super) backend: Backend,
    set: ParameterSet,
    encoded: Box<[u8]>,
    /// H(ek).
    pub(super) hash: [u8; 32],
    /// The k rows of Âᵀ and then t̂, all in [0, q), so that one product gives both u and v.
    rows: Box<[Poly]>,
}

impl EncapsulationKey {
    /// Reads a key, with the checks of FIPS 203, section 7.2.
    ///
    /// # Errors
    /// [`Error::KeyLength`], or [`Error::MalformedKey`] if a coefficient is not below q.
    pub fn decode(set: ParameterSet, bytes: &[u8]) -> Result<Self, Error> {
        Self::decode_on(crate::backend(), set, bytes)
    }

    /// The encoding that [`Self::decode`] reads.
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// The key's parameter set.
    pub fn parameter_set(&self) -> ParameterSet {
        self.set
    }

    /// Makes a ciphertext and the shared secret that it carries (ML-KEM.Encaps_internal of FIPS 203).
    ///
    /// `randomness` must be uniformly random, secret, and used once: it determines the shared secret.
    pub fn encapsulate(&self, randomness: &[u8; 32]) -> (Vec<u8>, Zeroizing<[u8; 32]>) {
        let mut ciphertext = vec![0; self.set.ciphertext_len()];
        let shared = self.encapsulate_into(randomness, &mut ciphertext);
        declassify(&mut ciphertext[..]);
        (ciphertext, shared)
    }

    pub(super) fn decode_on(
        backend: Backend,
        set: ParameterSet,
        bytes: &[u8],
    ) -> Result<Self, Error> {
        if bytes.len() != set.public_key_len() {
            return Err(Error::KeyLength { expected: set.public_key_len(), actual: bytes.len() });
        }
        let p = set.params();
        let (t_bytes, rho) = bytes.split_at(p.vector_len());
        let mut rows = Self::expand_rows(backend, set, rho);
        for (t, bytes) in rows[p.k * p.k..].iter_mut().zip(t_bytes.chunks(Width::D12.len())) {
            kernels::of(&backend).decode(Width::D12, bytes, t);
            if t.0.iter().fold(0, |max, &c| c.max(max)) >= Q {
                return Err(Error::MalformedKey);
            }
        }
        Ok(Self::from_rows(backend, set, rows, bytes.into()))
    }

    /// Âᵀ, and room for t̂.
    pub(super) fn expand_rows(backend: Backend, set: ParameterSet, rho: &[u8]) -> Box<[Poly]> {
        let k = set.params().k;
        let mut rows = vec![Poly::default(); (k + 1) * k];
        sample::transposed_matrix(backend, k, rho, &mut rows[..k * k]);
        rows.into()
    }

    pub(super) fn from_rows(
        backend: Backend,
        set: ParameterSet,
        rows: Box<[Poly]>,
        encoded: Box<[u8]>,
    ) -> Self {
        Self { backend, set, hash: blake3::hash(&encoded).into(), encoded, rows }
    }

    /// Algorithm 17, which decapsulation repeats. There the ciphertext is secret too.
    pub(super) fn encapsulate_into(
        &self,
        m: &[u8; 32],
        ciphertext: &mut [u8],
    ) -> Zeroizing<[u8; 32]> {
        let mut g = Zeroizing::new([[0; 32]; 2]);
        hash_short(&Mode::HASH, &[m, &self.hash], g.as_flattened_mut());
        self.encrypt(m, &g[1], ciphertext);
        Zeroizing::new(g[0])
    }

    /// K-PKE.Encrypt (algorithm 14).
    fn encrypt(&self, m: &[u8; 32], r: &[u8; 32], ciphertext: &mut [u8]) {
        let (p, kernels) = (self.set.params(), kernels::of(&self.backend));
        let mut scratch = SecretBuf::<Poly>::zeroed(3 * p.k + 2);
        let (noise, uv) = scratch.split_at_mut(2 * p.k + 1);
        sample::noise(self.backend, r, p.eta1, p.k, noise);
        let (y, errors) = noise.split_at_mut(p.k);
        y.iter_mut().for_each(|y| kernels.ntt(y));
        kernels.multiply(&self.rows, Order::ByRow, y, uv);
        let mu = &mut y[0];
        kernels.decode(Width::D1, m, mu);
        kernels.add(&mut errors[p.k], mu);
        // v is shorter than a polynomial of u, so it is the last piece.
        for (i, bytes) in ciphertext.chunks_mut(p.du.len()).enumerate() {
            kernels.inverse_ntt(&mut uv[i]);
            kernels.add(&mut uv[i], &errors[i]);
            kernels.encode(if i < p.k { p.du } else { p.dv }, &uv[i], bytes);
        }
    }
}

impl PartialEq for EncapsulationKey {
    fn eq(&self, other: &Self) -> bool {
        self.encoded == other.encoded
    }
}

impl Eq for EncapsulationKey {}

impl fmt::Debug for EncapsulationKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("EncapsulationKey");
        f.field("set", &self.set).field("backend", &self.backend).finish_non_exhaustive()
    }
}
