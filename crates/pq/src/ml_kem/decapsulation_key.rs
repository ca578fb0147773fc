use alloc::{vec, vec::Vec};
use core::{fmt, slice};

use ndnseal_simd::blake3::{Mode, hash_short};
use subtle::{ConditionallySelectable, ConstantTimeEq};
use zeroize::{Zeroize, ZeroizeOnDrop, Zeroizing};

use super::kernels::{self, Order};
use super::params::ParameterSet;
use super::poly::{Poly, Width};
use super::{EncapsulationKey, sample};
use crate::secret::{SecretBuf, declassify};
use crate::{Backend, Error};

/// A private key, kept expanded on the heap (5, 9 or 14 KiB) and wiped on drop.
///
/// Store the seed, and make the key from it when needed.
#[derive(Clone)]
pub struct DecapsulationKey {
    public: EncapsulationKey,
    /// ŝ, in [0, q).
    s: SecretBuf<Poly>,
    /// The key of implicit rejection.
    z: SecretBuf<u8>,
}

impl DecapsulationKey {
    /// Derives a key from d ‖ z (ML-KEM.KeyGen_internal of FIPS 203), which must be uniformly random.
    pub fn from_seed(set: ParameterSet, seed: &[u8; 64]) -> Self {
        Self::from_seed_on(crate::backend(), set, seed)
    }

    /// The public half.
    pub fn encapsulation_key(&self) -> &EncapsulationKey {
        &self.public
    }

    /// The key's parameter set.
    pub fn parameter_set(&self) -> ParameterSet {
        self.public.parameter_set()
    }

    /// The shared secret that `ciphertext` carries (ML-KEM.Decaps of FIPS 203).
    ///
    /// A damaged ciphertext, or one for another key, is **not** an error: it gives a secret that no
    /// one else knows, in the same time. Authenticate what the secret protects.
    ///
    /// # Errors
    /// [`Error::CiphertextLength`].
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<Zeroizing<[u8; 32]>, Error> {
        let expected = self.parameter_set().ciphertext_len();
        if ciphertext.len() != expected {
            return Err(Error::CiphertextLength { expected, actual: ciphertext.len() });
        }
        let mut again = SecretBuf::zeroed(expected);
        let mut shared = self.public.encapsulate_into(&self.decrypt(ciphertext), &mut again);
        let difference = ciphertext.iter().zip(&*again).fold(0, |sum, (a, b)| sum | (a ^ b));
        let differs = difference.ct_ne(&0);

        let mut j = blake3::Hasher::new();
        let rejection = Zeroizing::new(j.update(&self.z).update(ciphertext).finalize());
        j.zeroize();
        for (shared, rejection) in shared.iter_mut().zip(rejection.as_bytes()) {
            shared.conditional_assign(rejection, differs);
        }
        Ok(shared)
    }

    /// K-PKE.KeyGen (algorithm 13) and algorithm 16.
    pub(super) fn from_seed_on(backend: Backend, set: ParameterSet, seed: &[u8; 64]) -> Self {
        let (p, kernels) = (set.params(), kernels::of(&backend));
        let (d, z) = seed.split_at(32);
        let mut g = Zeroizing::new([0; 64]);
        hash_short(&Mode::HASH, &[d, &[p.k as u8]], &mut *g);
        let (rho, sigma) = g.split_at_mut(32);
        declassify(rho);

        let mut noise = SecretBuf::<Poly>::zeroed(2 * p.k);
        sample::noise(backend, sigma, p.eta1, 2 * p.k, &mut noise);
        noise.iter_mut().for_each(|p| kernels.ntt(p));
        let (s, e) = noise.split_at_mut(p.k);
        let mut rows = EncapsulationKey::expand_rows(backend, set, rho);
        let (a, t) = rows.split_at_mut(p.k * p.k);
        kernels.multiply(a, Order::ByColumn, s, t);

        let mut encoded = vec![0; set.public_key_len()];
        for ((t, e), bytes) in t.iter_mut().zip(e).zip(encoded.chunks_mut(Width::D12.len())) {
            kernels.add(t, e);
            kernels.reduce(t);
            declassify(t);
            kernels.encode(Width::D12, t, bytes);
        }
        encoded[p.vector_len()..].copy_from_slice(rho);
        Self::from_parts(EncapsulationKey::from_rows(backend, set, rows, encoded.into()), s, z)
    }

    fn from_parts(public: EncapsulationKey, s: &[Poly], z: &[u8]) -> Self {
        let mut key = Self { public, s: SecretBuf::zeroed(s.len()), z: SecretBuf::zeroed(z.len()) };
        key.s.copy_from_slice(s);
        key.z.copy_from_slice(z);
        key.s.iter_mut().for_each(|s| kernels::of(&key.public.backend).reduce(s));
        key
    }

    /// K-PKE.Decrypt (algorithm 15).
    fn decrypt(&self, ciphertext: &[u8]) -> Zeroizing<[u8; 32]> {
        let (p, kernels) = (self.parameter_set().params(), kernels::of(&self.public.backend));
        let (c1, c2) = ciphertext.split_at(p.k * p.du.len());
        let mut scratch = SecretBuf::<Poly>::zeroed(p.k + 1);
        let (product, u) = scratch.split_first_mut().expect("k + 1 polynomials");
        for (i, u) in u.iter_mut().enumerate() {
            kernels.decode(p.du, &c1[i * p.du.len()..][..p.du.len()], u);
            kernels.ntt(u);
        }
        kernels.multiply(&self.s, Order::ByRow, u, slice::from_mut(product));
        kernels.inverse_ntt(product);
        let w = &mut u[0];
        kernels.decode(p.dv, c2, w);
        w.0.iter_mut().zip(&product.0).for_each(|(w, product)| *w = w.wrapping_sub(*product));
        let mut m = Zeroizing::new([0; 32]);
        kernels.encode(Width::D1, w, &mut *m);
        m
    }

    /// dk_PKE ‖ ek ‖ H(ek) ‖ z.
    pub(super) fn encode(&self) -> Zeroizing<Vec<u8>> {
        let (public, s_len) = (&self.public, self.parameter_set().params().vector_len());
        let mut bytes = Zeroizing::new(Vec::with_capacity(2 * s_len + 96));
        bytes.resize(s_len, 0);
        for (s, bytes) in self.s.iter().zip(bytes.chunks_mut(Width::D12.len())) {
            kernels::of(&public.backend).encode(Width::D12, s, bytes);
        }
        for part in [public.as_bytes(), &public.hash, &self.z] {
            bytes.extend_from_slice(part);
        }
        bytes
    }

    /// The inverse of [`Self::encode`], with the checks of FIPS 203, section 7.3.
    pub(super) fn decode_on(
        backend: Backend,
        set: ParameterSet,
        bytes: &[u8],
    ) -> Result<Self, Error> {
        let p = set.params();
        let expected = 2 * p.vector_len() + 96;
        if bytes.len() != expected {
            return Err(Error::KeyLength { expected, actual: bytes.len() });
        }
        let (s_bytes, rest) = bytes.split_at(p.vector_len());
        let (encoded, rest) = rest.split_at(set.public_key_len());
        let (hash, z) = rest.split_at(32);
        let public = EncapsulationKey::decode_on(backend, set, encoded)?;
        if public.hash != hash {
            return Err(Error::MalformedKey);
        }
        let mut s = SecretBuf::<Poly>::zeroed(p.k);
        for (s, bytes) in s.iter_mut().zip(s_bytes.chunks(Width::D12.len())) {
            kernels::of(&backend).decode(Width::D12, bytes, s);
        }
        Ok(Self::from_parts(public, &s, z))
    }
}

impl ZeroizeOnDrop for DecapsulationKey {}

impl fmt::Debug for DecapsulationKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DecapsulationKey").field("public", &self.public).finish_non_exhaustive()
    }
}
