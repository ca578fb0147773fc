//! The back end that a key runs on.

use core::fmt;

/// A set of kernels that this CPU can run. All back ends give the same bytes.
///
/// It displays as `avx512`, `avx2`, `neon` or `portable`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Backend(pub(crate) ndnseal_simd::Backend);

/// The fastest back end that this CPU can run, which every key uses.
///
/// ```
/// println!("ML-DSA-B runs on {}", ndnseal_pq::backend());
/// ```
pub fn backend() -> Backend {
    Backend(ndnseal_simd::Backend::best())
}

/// Every back end that this CPU can run, fastest first. The last is the portable one.
pub fn backends() -> impl Iterator<Item = Backend> {
    ndnseal_simd::Backend::all().map(Backend)
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use std::{format, io::Write, string::ToString, vec::Vec};

    use super::*;
    use crate::ml_dsa::{Blake3, ParameterSet, SigningKey, VerifyingKey};

    /// Asks the standard library, whose detection is independent of ours.
    fn expected() -> &'static [&'static str] {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("avx512vl") {
            return &["avx512", "avx2", "portable"];
        }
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

    /// The other tests run on every back end that is there, so this one names the rest.
    #[test]
    fn every_back_end_is_tested_or_named_as_skipped() {
        let mut known = std::vec!["avx512", "avx2", "neon", "portable"];
        for backend in backends() {
            let place = known.iter().position(|&name| name == backend.to_string());
            known.remove(place.expect("a known back end"));
        }
        // Unlike `eprintln!`, this is not captured.
        writeln!(std::io::stderr(), "skipped, as this CPU lacks them: {}", known.join(", "))
            .unwrap();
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
