//! The hash functions that tell one variant of ML-DSA from another.

mod blake3;
mod shake;
#[cfg(feature = "xof-variants")]
pub mod variants;

pub use self::blake3::Blake3;
pub use self::shake::Shake;
pub(super) use sealed::{Functions, Seed};

/// A choice of the functions G and H of FIPS 204. Only this crate implements it.
///
/// Keys and signatures of different choices have equal sizes and are incompatible.
pub trait Xof: Functions + Copy + Send + Sync + 'static {
    /// A short name for tables, such as `BLAKE3`.
    const NAME: &'static str;
}

mod sealed {
    use crate::Backend;

    /// The seed of a family of streams, each told apart by two more bytes.
    #[derive(Clone, Copy)]
    pub enum Seed<'a> {
        /// ρ, for ExpandA. FIPS 204 expands it with G.
        Public(&'a [u8; 32]),
        /// ρ′ or ρ″, for ExpandS and ExpandMask. FIPS 204 expands them with H.
        Secret(&'a [u8; 64]),
    }

    pub trait Functions {
        /// H of the joined parts, for every use outside the three expansions.
        fn h(parts: &[&[u8]], out: &mut [u8]);

        /// [`Self::h`] of at most 128 secret bytes, leaving no copy of them behind.
        fn h_secret(parts: &[&[u8]], out: &mut [u8]) {
            Self::h(parts, out);
        }

        /// tr: [`Self::h`] of an encoded public key.
        fn h_key(_: Backend, key: &[u8]) -> [u8; 64] {
            let mut tr = [0; 64];
            Self::h(&[key], &mut tr);
            tr
        }

        /// Splits `out` into one piece of `len` bytes, a multiple of 64, for each index, and fills
        /// it with the start of the stream of seed ‖ le16(index).
        fn expand(backend: Backend, seed: Seed<'_>, indices: &[u16], len: usize, out: &mut [u8]);
    }
}

/// Pairs the two bytes of each index with its piece of `out`, for functions that make one stream at a time.
fn streams<'a>(
    indices: &'a [u16],
    len: usize,
    out: &'a mut [u8],
) -> impl Iterator<Item = ([u8; 2], &'a mut [u8])> {
    debug_assert_eq!(out.len(), indices.len() * len);
    out.chunks_mut(len).enumerate().map(|(i, out)| (indices[i].to_le_bytes(), out))
}
