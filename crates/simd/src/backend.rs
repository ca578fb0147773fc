//! The one place that chooses among the kinds of vector.

use core::fmt;

use crate::vector::{self, Simd};

/// A kind of [`vector`] that this CPU can run, or none. All back ends give the same bytes.
///
/// It displays as `avx512`, `avx2`, `neon` or `portable`. Use [`dispatch!`](crate::dispatch) to run a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// Plain integers.
    Portable,
    /// AVX-512, with the proof that the CPU has it.
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx512(vector::Avx512),
    /// AVX2, with the proof that the CPU has it.
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx2(vector::Avx2),
    /// NEON.
    #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
    Neon(vector::Neon),
}

impl Backend {
    /// The fastest back end that this CPU can run.
    #[inline]
    pub fn best() -> Self {
        Self::all().next().unwrap_or(Self::Portable)
    }

    /// Every back end that this CPU can run, fastest first. The last is the portable one.
    #[inline]
    pub fn all() -> impl Iterator<Item = Self> {
        let backends = [
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            vector::Avx512::detect().map(Self::Avx512),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            vector::Avx2::detect().map(Self::Avx2),
            #[cfg(all(
                target_arch = "aarch64",
                target_feature = "neon",
                target_endian = "little"
            ))]
            Some(Self::Neon(vector::Neon)),
            Some(Self::Portable),
        ];
        backends.into_iter().flatten()
    }
}

/// Evaluates the first arm with the back end's [`Simd`], or the second for the portable back end.
/// Given a reference to a [`Backend`], it binds a reference.
///
/// ```
/// use ndnseal_simd::{Backend, dispatch, vector::Simd};
///
/// let backend = Backend::best();
/// let name = dispatch!(backend, simd => simd.name(), _ => "portable");
/// assert_eq!(name, backend.to_string());
/// ```
#[macro_export]
macro_rules! dispatch {
    ($backend:expr, $simd:ident => $vector:expr, _ => $portable:expr $(,)?) => {
        match $backend {
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            $crate::Backend::Avx512($simd) => $vector,
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            $crate::Backend::Avx2($simd) => $vector,
            #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
            $crate::Backend::Neon($simd) => $vector,
            _ => $portable,
        }
    };
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(dispatch!(self, simd => simd.name(), _ => "portable"))
    }
}
