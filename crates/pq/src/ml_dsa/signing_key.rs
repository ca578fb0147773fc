use alloc::{vec, vec::Vec};
use core::{fmt, slice};

use subtle::ConstantTimeEq;
use zeroize::{ZeroizeOnDrop, Zeroizing};

use super::kernels::{self, HintBits, Kernels};
use super::params::{MAX_K, MAX_W1_LEN, ParameterSet};
use super::poly::{N, Packing, Poly};
use super::xof::{Blake3, Xof};
use super::{VerifyingKey, hint, sample};
use crate::message::Message;
use crate::secret::{SecretBuf, declassified, declassify};
use crate::{Backend, Error, Randomness};

/// Above the 814 of FIPS 204, appendix C, so honest signing fails with a chance below 2⁻²⁵⁶.
const MAX_ATTEMPTS: u16 = 1024;

/// A private key, kept expanded on the heap (33, 55 or 90 KiB) and wiped on drop.
///
/// Store the seed, and make the key from it when needed.
#[derive(Clone)]
pub struct SigningKey<X: Xof = Blake3> {
    public: VerifyingKey<X>,
    /// K of FIPS 204.
    key: SecretBuf<u8>,
    /// The NTTs of s1, −s2 and t0: ℓ, k and k polynomials.
    secrets: SecretBuf<Poly>,
}

impl<X: Xof> SigningKey<X> {
    /// Derives a key from the seed ξ (ML-DSA.KeyGen_internal of FIPS 204).
    ///
    /// The seed must be uniformly random, and must not be used with another [`Xof`].
    pub fn from_seed(set: ParameterSet, seed: &[u8; 32]) -> Self {
        Self::from_seed_on(crate::backend(), set, seed)
    }

    /// The public half.
    pub fn verifying_key(&self) -> &VerifyingKey<X> {
        &self.public
    }

    /// The key's parameter set.
    pub fn parameter_set(&self) -> ParameterSet {
        self.public.set
    }

    /// Signs `message` under `context`, which may be empty (ML-DSA.Sign of FIPS 204).
    ///
    /// # Errors
    /// [`Error::ContextTooLong`] past 255 bytes, and in theory [`Error::AttemptsExhausted`].
    pub fn sign(
        &self,
        message: &[u8],
        context: &[u8],
        randomness: Randomness<'_>,
    ) -> Result<Vec<u8>, Error> {
        self.sign_internal(Message::external(message, context)?, randomness)
    }

    pub(super) fn from_seed_on(backend: Backend, set: ParameterSet, seed: &[u8; 32]) -> Self {
        let p = set.params();
        let mut seeds = Zeroizing::new([0; 128]);
        X::h_secret(&[seed, &[p.k as u8, p.l as u8]], &mut *seeds);
        let rho = declassified(*seeds.first_chunk().expect("32 of 128 bytes"));
        let rho_prime = seeds[32..].first_chunk().expect("64 of 96 bytes");
        let mut secrets = SecretBuf::zeroed(p.l + 2 * p.k);
        sample::expand_s::<X>(backend, p, rho_prime, &mut secrets[..p.l + p.k]);
        Self::complete(backend, set, &rho, &seeds[96..], secrets)
    }

    /// Derives the rest of the key from ρ, K and `secrets`, which starts with s1 and s2.
    fn complete(
        backend: Backend,
        set: ParameterSet,
        rho: &[u8; 32],
        key_bytes: &[u8],
        mut secrets: SecretBuf<Poly>,
    ) -> Self {
        let (p, kernels) = (set.params(), kernels::of(&backend));
        let rows = VerifyingKey::<X>::expand_rows(backend, set, rho);
        let (s1, rest) = secrets.split_at_mut(p.l);
        let (s2, t0) = rest.split_at_mut(p.k);
        s1.iter_mut().for_each(|s1| kernels.ntt(s1));

        let mut encoded = vec![0; set.public_key_len()];
        encoded[..32].copy_from_slice(rho);
        let t1 = &mut Poly::default();
        for (r, bytes) in encoded[32..].chunks_mut(Packing::T1.len()).enumerate() {
            let (s2, t) = (&mut s2[r], &mut t0[r]);
            product(kernels, &rows[r * (p.l + 1)..][..p.l], s1, t);
            kernels.add(t, s2);
            kernels.power2round(t, t1);
            kernels.pack(Packing::T1, t1, bytes);
            kernels.scale(s2, -1);
            kernels.ntt(s2);
            kernels.ntt(t);
        }
        declassify(&mut encoded[..]);

        let mut key = SecretBuf::zeroed(32);
        key.copy_from_slice(key_bytes);
        Self { public: VerifyingKey::from_rows(backend, set, rows, encoded.into()), key, secrets }
    }

    /// ML-DSA.Sign_internal (algorithm 7).
    pub(super) fn sign_internal(
        &self,
        message: Message<'_>,
        randomness: Randomness<'_>,
    ) -> Result<Vec<u8>, Error> {
        let (set, p) = (self.public.set, self.public.set.params());
        let rnd = match randomness {
            Randomness::Hedged(rnd) => rnd,
            Randomness::Deterministic => &[0; 32],
        };
        let mu = self.public.mu(message);
        let mut rho_2prime = Zeroizing::new([0; 64]);
        X::h_secret(&[&self.key, rnd, &mu], &mut *rho_2prime);

        let mut scratch = SecretBuf::zeroed(2 * p.l + 2 * p.k + 2);
        // Holds the bytes of y until an attempt succeeds.
        let mut signature = SecretBuf::zeroed(set.signature_len());
        for kappa in (0..MAX_ATTEMPTS).map(|attempt| attempt * p.l as u16) {
            if self.attempt(&mu, &rho_2prime, kappa, &mut scratch, &mut signature).is_some() {
                declassify(&mut signature[..]);
                return Ok(signature.to_vec());
            }
        }
        Err(Error::AttemptsExhausted)
    }

    /// One pass of the signing loop. `None` if it is rejected.
    ///
    /// It stops at the first polynomial that is out of bounds. Which one that is does not depend on
    /// the key, because the mask makes each coefficient equally likely to fail whatever the key.
    fn attempt(
        &self,
        mu: &[u8; 64],
        rho_2prime: &[u8; 64],
        kappa: u16,
        scratch: &mut [Poly],
        signature: &mut [u8],
    ) -> Option<()> {
        let backend = self.public.backend;
        let (p, kernels) = (self.public.set.params(), kernels::of(&backend));
        let (s1, rest) = self.secrets.split_at(p.l);
        let (minus_s2, t0) = rest.split_at(p.k);
        let ([c, term], rest) = scratch.split_first_chunk_mut()?;
        let (y, rest) = rest.split_at_mut(p.l);
        let (y_hat, rest) = rest.split_at_mut(p.l);
        let (w0, w1) = rest.split_at_mut(p.k);
        let (c_tilde, rest) = signature.split_at_mut(p.c_tilde_len);
        let (z_bytes, hint_bytes) = rest.split_at_mut(p.l * p.z.len());

        sample::expand_mask::<X>(backend, p, rho_2prime, kappa, z_bytes, y);
        y_hat.copy_from_slice(y);
        y_hat.iter_mut().for_each(|y| kernels.ntt(y));
        let packing = p.gamma2.packing();
        let w1_bytes = &mut [0; MAX_W1_LEN][..p.k * packing.len()];
        for (r, bytes) in w1_bytes.chunks_mut(packing.len()).enumerate() {
            product(kernels, &self.public.rows[r * (p.l + 1)..][..p.l], y_hat, &mut w0[r]);
            kernels.decompose(p.gamma2, &mut w0[r], &mut w1[r]);
            kernels.pack(packing, &w1[r], bytes);
        }

        X::h(&[mu, w1_bytes], c_tilde);
        // A hash of the mask's high bits, which no secret key has touched yet.
        declassify(c_tilde);
        sample::vartime_sample_in_ball::<X>(p, c_tilde, c);
        kernels.ntt(c);
        let times_c = |s, out: &mut Poly| {
            product(kernels, slice::from_ref(c), slice::from_ref(s), out);
        };
        let below =
            |poly: &Poly, bound| (!declassified(kernels.reaches(poly, bound))).then_some(());

        // Bounding w0 − cs2 is the same as bounding LowBits(w − cs2). It fails most often, so it is first.
        for (w0, minus_s2) in w0.iter_mut().zip(minus_s2) {
            times_c(minus_s2, term);
            kernels.add(w0, term);
            below(w0, p.r0_bound())?;
        }
        let z = y;
        for (z, s1) in z.iter_mut().zip(s1) {
            times_c(s1, term);
            kernels.add(z, term);
            below(z, p.z_bound())?;
        }
        let hints = &mut [HintBits::default(); MAX_K][..p.k];
        for (r, hints) in hints.iter_mut().enumerate() {
            times_c(&t0[r], term);
            below(term, p.gamma2.value())?;
            kernels.add(&mut w0[r], term);
            *hints = kernels.make_hint(p.gamma2, &w0[r], &w1[r]);
        }
        let words = hints.as_flattened().as_chunks().0.iter();
        let count: u32 = words.map(|word| u64::from_le_bytes(*word).count_ones()).sum();
        if declassified(count as usize > p.omega) {
            return None;
        }

        declassify(hints);
        hint::vartime_pack(hints, hint_bytes);
        for (r, bytes) in z_bytes.chunks_mut(p.z.len()).enumerate() {
            kernels.pack(p.z, &z[r], bytes);
        }
        Some(())
    }

    /// skEncode (algorithm 24).
    pub(super) fn encode(&self) -> Zeroizing<Vec<u8>> {
        let public = &self.public;
        let (p, kernels) = (public.set.params(), kernels::of(&public.backend));
        let mut out = Zeroizing::new(vec![0; public.set.expanded_key_len()]);
        out[..32].copy_from_slice(&public.as_bytes()[..32]);
        out[32..64].copy_from_slice(&self.key);
        out[64..128].copy_from_slice(&public.tr);
        let (one_hat, poly) = ([Poly([1; N])], &mut SecretBuf::<Poly>::zeroed(1)[0]);
        let mut rest = &mut out[128..];
        for (i, secret) in self.secrets.chunks(1).enumerate() {
            product(kernels, &one_hat, secret, poly);
            if (p.l..p.l + p.k).contains(&i) {
                kernels.scale(poly, -1);
            }
            let packing = if i < p.l + p.k { p.eta.packing() } else { Packing::T0 };
            let bytes;
            (bytes, rest) = rest.split_at_mut(packing.len());
            kernels.pack(packing, poly, bytes);
        }
        out
    }

    /// skDecode (algorithm 25), with the checks that it leaves out: s1 and s2 must be in range, and
    /// t0 and tr must be what they imply.
    pub(super) fn decode_on(
        backend: Backend,
        set: ParameterSet,
        bytes: &[u8],
    ) -> Result<Self, Error> {
        let (p, kernels) = (set.params(), kernels::of(&backend));
        let (expected, actual) = (set.expanded_key_len(), bytes.len());
        let rho = bytes.first_chunk().filter(|_| actual == expected);
        let rho = declassified(*rho.ok_or(Error::KeyLength { expected, actual })?);
        let mut secrets = SecretBuf::zeroed(p.l + 2 * p.k);
        let packing = p.eta.packing();
        for (r, s) in secrets[..p.l + p.k].iter_mut().enumerate() {
            kernels.unpack(packing, &bytes[128 + r * packing.len()..][..packing.len()], s);
            if declassified(kernels.reaches(s, p.eta as i32 + 1)) {
                return Err(Error::MalformedKey);
            }
        }
        let key = Self::complete(backend, set, &rho, &bytes[32..64], secrets);
        let consistent = declassified(key.encode().ct_eq(bytes));
        if consistent.into() { Ok(key) } else { Err(Error::MalformedKey) }
    }
}

/// NTT⁻¹(Σ aᵢ ∘ bᵢ). A row of Â times seven NTTs is at most 70q², and one NTT times another 100q².
fn product(kernels: &dyn Kernels, a: &[Poly], b: &[Poly], out: &mut Poly) {
    kernels.dot(a, b, out);
    kernels.inverse_ntt(out);
}

impl<X: Xof> ZeroizeOnDrop for SigningKey<X> {}

impl<X: Xof> fmt::Debug for SigningKey<X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").field("public", &self.public).finish_non_exhaustive()
    }
}
