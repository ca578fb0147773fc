//! The one place that chooses a back end.

use core::fmt;

/// A set of kernels that this CPU can run. All back ends give the same bytes.
///
/// It displays as `avx2`, `neon` or `portable`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Backend(Kind);

/// A vector variant holds the proof that the CPU has its instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Portable,
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx2(crate::simd::Avx2),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
    Neon(crate::simd::Neon),
}

/// Evaluates the first arm with a reference to the back end's [`Simd`](crate::simd::Simd), or the
/// second for the portable back end. Kernels that differ by instruction set match on [`Kind`].
macro_rules! dispatch {
    ($backend:expr, $simd:ident => $vector:expr, _ => $portable:expr $(,)?) => {
        match $backend.kind() {
            $crate::backend::Kind::Portable => $portable,
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            $crate::backend::Kind::Avx2($simd) => $vector,
            #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
            $crate::backend::Kind::Neon($simd) => $vector,
        }
    };
}
pub(crate) use dispatch;

/// The fastest back end that this CPU can run, which every key uses.
pub fn backend() -> Backend {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    if let Some(avx2) = crate::simd::Avx2::detect() {
        return Backend(Kind::Avx2(avx2));
    }
    #[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
    return Backend(Kind::Neon(crate::simd::Neon));
    #[allow(unreachable_code, reason = "NEON needs no detection")]
    Backend(Kind::Portable)
}

/// Every back end that this CPU can run, fastest first. The last is the portable one.
pub fn backends() -> impl Iterator<Item = Backend> {
    let portable = Backend(Kind::Portable);
    Some(backend()).filter(|&best| best != portable).into_iter().chain([portable])
}

impl Backend {
    pub(crate) fn kind(&self) -> &Kind {
        &self.0
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(dispatch!(self, simd => crate::simd::Simd::name(*simd), _ => "portable"))
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use std::{format, string::ToString, vec::Vec};

    use super::*;
    use crate::ml_dsa::{Blake3, ParameterSet, SigningKey, VerifyingKey};

    /// Asks the standard library, whose detection is independent of ours.
    fn expected() -> &'static [&'static str] {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("avx2") {
            return &["avx2", "portable"];
        }
        #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
        if std::arch::is_aarch64_feature_detected!("neon") {
            return &["neon", "portable"];
        }
        &["portable"]
    }

    #[test]
    fn a_cpu_with_vectors_never_falls_back_to_the_portable_kernels() {
        assert_eq!(backends().map(|b| b.to_string()).collect::<Vec<_>>(), expected());
        let set = ParameterSet::MlDsa44;
        let key = SigningKey::<Blake3>::from_seed(set, &[0; 32]);
        let public = VerifyingKey::<Blake3>::decode(set, key.verifying_key().as_bytes()).unwrap();
        for shown in [backend().to_string(), format!("{key:?}"), format!("{public:?}")] {
            assert!(shown.contains(expected()[0]), "{shown}");
        }
    }
}
