use alloc::{boxed::Box, vec};
use core::{fmt, marker::PhantomData};

use super::params::{MAX_W1_LEN, ParameterSet};
use super::poly::{D, Packing, Poly};
use super::xof::{Blake3, Xof};
use super::{hint, kernels, sample};
use crate::message::Message;
use crate::{Backend, Error};

/// A public key, kept expanded on the heap (21, 38 or 67 KiB) so that each verification is cheap.
#[derive(Clone)]
pub struct VerifyingKey<X: Xof = Blake3> {
    pub(super) set: ParameterSet,
    pub(super) backend: Backend,
    encoded: Box<[u8]>,
    pub(super) tr: [u8; 64],
    /// k rows, each a row of Â and then NTT(−t1·2ᵈ), so that Az − ct1·2ᵈ is one product with (z, c).
    pub(super) rows: Box<[Poly]>,
    xof: PhantomData<X>,
}

impl<X: Xof> VerifyingKey<X> {
    /// Decodes and expands a public key (pkDecode of FIPS 204).
    ///
    /// # Errors
    /// [`Error::KeyLength`]. Any bytes of the right length are a key.
    pub fn decode(set: ParameterSet, bytes: &[u8]) -> Result<Self, Error> {
        Self::decode_on(crate::backend(), set, bytes)
    }

    /// The encoded key, of [`ParameterSet::public_key_len`] bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.encoded
    }

    /// The key's parameter set.
    pub fn parameter_set(&self) -> ParameterSet {
        self.set
    }

    /// Checks a signature on `message` under `context` (ML-DSA.Verify of FIPS 204).
    ///
    /// # Errors
    /// [`Error::InvalidSignature`], [`Error::MalformedSignature`], [`Error::SignatureLength`] or
    /// [`Error::ContextTooLong`].
    pub fn verify(&self, message: &[u8], context: &[u8], signature: &[u8]) -> Result<(), Error> {
        self.verify_internal(Message::external(message, context)?, signature)
    }

    pub(super) fn decode_on(
        backend: Backend,
        set: ParameterSet,
        bytes: &[u8],
    ) -> Result<Self, Error> {
        let (expected, actual) = (set.public_key_len(), bytes.len());
        let rho = bytes.first_chunk().filter(|_| actual == expected);
        let rho = rho.ok_or(Error::KeyLength { expected, actual })?;
        Ok(Self::from_rows(backend, set, Self::expand_rows(backend, set, rho), bytes.into()))
    }

    /// The rows with Â in place, still without t1.
    pub(super) fn expand_rows(backend: Backend, set: ParameterSet, rho: &[u8; 32]) -> Box<[Poly]> {
        let p = set.params();
        let mut rows = vec![Poly::default(); p.k * (p.l + 1)];
        sample::expand_a::<X>(backend, p, rho, &mut rows);
        rows.into()
    }

    /// Completes the result of [`Self::expand_rows`] from the encoded key.
    pub(super) fn from_rows(
        backend: Backend,
        set: ParameterSet,
        mut rows: Box<[Poly]>,
        encoded: Box<[u8]>,
    ) -> Self {
        let (p, kernels) = (set.params(), kernels::of(&backend));
        for (r, bytes) in encoded[32..].chunks(Packing::T1.len()).enumerate() {
            let t1 = &mut rows[r * (p.l + 1) + p.l];
            kernels.unpack(Packing::T1, bytes, t1);
            // At most 1023·2¹³ = q − 1 in size, as the NTT requires.
            kernels.scale(t1, -(1 << D));
            kernels.ntt(t1);
        }
        let tr = X::h_key(backend, &encoded);
        Self { set, backend, encoded, tr, rows, xof: PhantomData }
    }

    /// μ = H(tr ‖ M′).
    pub(super) fn mu(&self, message: Message<'_>) -> [u8; 64] {
        let [header, context, body] = message.parts();
        let mut mu = [0; 64];
        X::h(&[&self.tr, header, context, body], &mut mu);
        mu
    }

    /// ML-DSA.Verify_internal (algorithm 8).
    pub(super) fn verify_internal(
        &self,
        message: Message<'_>,
        signature: &[u8],
    ) -> Result<(), Error> {
        let (p, kernels) = (self.set.params(), kernels::of(&self.backend));
        let (expected, actual) = (self.set.signature_len(), signature.len());
        if actual != expected {
            return Err(Error::SignatureLength { expected, actual });
        }
        let (c_tilde, rest) = signature.split_at(p.c_tilde_len);
        let (z_bytes, hint_bytes) = rest.split_at(p.l * p.z.len());
        let hints = hint::unpack(hint_bytes, p.omega)?;

        let mut z_and_c = vec![Poly::default(); p.l + 1];
        for (r, bytes) in z_bytes.chunks(p.z.len()).enumerate() {
            kernels.unpack(p.z, bytes, &mut z_and_c[r]);
            if kernels.reaches(&z_and_c[r], p.z_bound()) {
                return Err(Error::MalformedSignature);
            }
        }
        sample::vartime_sample_in_ball::<X>(p, c_tilde, &mut z_and_c[p.l]);
        z_and_c.iter_mut().for_each(|poly| kernels.ntt(poly));

        let packing = p.gamma2.packing();
        let w1_bytes = &mut [0; MAX_W1_LEN][..p.k * packing.len()];
        let (w, w1) = (&mut Poly::default(), &mut Poly::default());
        for (r, bytes) in w1_bytes.chunks_mut(packing.len()).enumerate() {
            // At most 7·q·10q + 10q·10q = 170q².
            kernels.dot(&self.rows[r * (p.l + 1)..][..=p.l], &z_and_c, w);
            kernels.inverse_ntt(w);
            kernels.decompose(p.gamma2, w, w1);
            hint::vartime_apply(p.gamma2, hints[r], w, w1);
            kernels.pack(packing, w1, bytes);
        }

        let recomputed = &mut [0; 64][..p.c_tilde_len];
        X::h(&[&self.mu(message), w1_bytes], recomputed);
        if recomputed == c_tilde { Ok(()) } else { Err(Error::InvalidSignature) }
    }
}

impl<X: Xof> PartialEq for VerifyingKey<X> {
    fn eq(&self, other: &Self) -> bool {
        self.encoded == other.encoded
    }
}

impl<X: Xof> Eq for VerifyingKey<X> {}

impl<X: Xof> fmt::Debug for VerifyingKey<X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("VerifyingKey");
        out.field("set", &self.set).field("xof", &X::NAME).field("backend", &self.backend);
        out.finish_non_exhaustive()
    }
}
