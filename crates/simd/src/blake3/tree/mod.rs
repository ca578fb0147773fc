//! The chunks and parents of unkeyed BLAKE3 trees, as many at once as the CPU has lanes.

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod avx512;
mod eight;
mod kernel;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod sse;
#[cfg(test)]
mod tests;

use core::fmt;

use self::kernel::hash_all;
pub(super) use self::kernel::{Input, Lanes};
use crate::vector;

/// The bytes in a whole chunk.
pub const CHUNK_LEN: usize = 1024;

/// The hash of a subtree that is not the root.
pub type ChainingValue = [u8; 32];

/// A whole chunk, and its place.
#[derive(Clone, Copy, Debug)]
pub struct Chunk<'a> {
    /// Its offset in the input, divided by [`CHUNK_LEN`].
    pub counter: u64,
    /// Its content.
    pub bytes: &'a [u8; CHUNK_LEN],
}

/// An instruction set of this CPU that hashes many nodes of a tree at once. The nodes may come from
/// anywhere in the tree, which the `blake3` crate does not offer.
///
/// It displays as `avx512`, `avx2`, `ssse3`, `sse2` or `neon`.
///
/// ```
/// use ndnseal_simd::blake3::{Chunk, TreeKernel};
/// use blake3::hazmat::HasherExt;
///
/// let bytes = &[7; 1024];
/// if let Some(kernel) = TreeKernel::best() {
///     let mut children = [[0; 32]; 2];
///     kernel.chunks(&[Chunk { counter: 0, bytes }, Chunk { counter: 1, bytes }], &mut children);
///     let mut parent = [[0; 32]];
///     kernel.parents(&[children], &mut parent);
///     assert_eq!(parent[0], blake3::Hasher::new().update(&[7; 2048]).finalize_non_root());
/// }
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TreeKernel(Kind);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx512(vector::Avx512),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx2(vector::Avx2),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Ssse3(sse::Ssse3),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Sse2(sse::Sse2),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
    Neon(vector::Neon),
}

impl TreeKernel {
    /// The fastest kernel that this CPU can run. Only x86-64 and little-endian AArch64 have any.
    ///
    /// There is also none when this crate is built without optimisation. The `blake3` crate, whose
    /// kernels are in assembly or C, is then over a hundred times as fast.
    pub fn best() -> Option<Self> {
        if cfg!(unoptimised) {
            return None;
        }
        Self::all().next()
    }

    /// Every kernel that this CPU can run, fastest first.
    pub fn all() -> impl Iterator<Item = Self> {
        let kinds: [Option<Kind>; _] = [
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            vector::Avx512::detect().map(Kind::Avx512),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            vector::Avx2::detect().map(Kind::Avx2),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            sse::Ssse3::detect().map(Kind::Ssse3),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Some(Kind::Sse2(sse::Sse2::BASELINE)),
            #[cfg(all(
                target_arch = "aarch64",
                target_feature = "neon",
                target_endian = "little"
            ))]
            Some(Kind::Neon(vector::Neon)),
        ];
        kinds.into_iter().flatten().map(Self)
    }

    /// Writes the chaining value of each chunk.
    ///
    /// # Panics
    ///
    /// Unless there is one place in `out` for each chunk.
    pub fn chunks(self, chunks: &[Chunk<'_>], out: &mut [ChainingValue]) {
        self.hash(chunks, out);
    }

    /// Writes the chaining value of the parent of each pair of children.
    ///
    /// # Panics
    ///
    /// Unless there is one place in `out` for each pair.
    pub fn parents(self, pairs: &[[ChainingValue; 2]], out: &mut [ChainingValue]) {
        self.hash(pairs, out);
    }

    fn hash(self, inputs: &[impl Input], out: &mut [ChainingValue]) {
        assert_eq!(inputs.len(), out.len());
        match self.0 {
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kind::Avx512(lanes) => avx512::hash_in_both_widths(lanes, inputs, out),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kind::Avx2(lanes) => crate::vectorized!(lanes, hash_all(lanes, inputs, out)),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kind::Ssse3(lanes) => lanes.hash_all(inputs, out),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kind::Sse2(lanes) => lanes.hash_all(inputs, out),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
            Kind::Neon(lanes) => hash_all(lanes, inputs, out),
        }
    }
}

impl fmt::Display for TreeKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kind::Avx512(_) => f.pad("avx512"),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kind::Avx2(_) => f.pad("avx2"),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kind::Ssse3(_) => f.pad("ssse3"),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            Kind::Sse2(_) => f.pad("sse2"),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
            Kind::Neon(_) => f.pad("neon"),
        }
    }
}

impl fmt::Debug for TreeKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
