//! The kernels that handle secrets, for the `traces` example.

use core::hint::black_box;
use core::{array, slice};

use crate::Backend;
use crate::ml_dsa::params::{Eta, Gamma2};
use crate::ml_dsa::poly::{Packing, Poly};
use crate::probes::{Measure, SECRET_LEN};

pub(crate) fn probe(backend: Backend, secret: &[u8; SECRET_LEN], measure: Measure<'_>) {
    use Packing::*;

    let kernels = super::of(&backend);
    let words = secret.as_chunks().0;
    let p = Poly(array::from_fn(|i| i32::from_le_bytes(words[i]) >> 9));
    let low = &mut Poly::default();
    let high = &mut Poly::default();
    measure("ML-DSA products", &mut || {
        *high = p;
        kernels.ntt(high);
        kernels.dot(slice::from_ref(&p), slice::from_ref(high), low);
        kernels.inverse_ntt(low);
        kernels.add(low, &p);
        kernels.scale(low, -1);
        black_box(kernels.reaches(low, 1 << 17));
    });
    measure("ML-DSA rounding", &mut || {
        *low = p;
        kernels.power2round(low, high);
        for gamma2 in [Gamma2::Q88, Gamma2::Q32] {
            *low = p;
            kernels.decompose(gamma2, low, high);
            black_box(kernels.make_hint(gamma2, &p, high));
        }
    });
    let bytes = &mut [0; Z19.len()];
    measure("ML-DSA packing", &mut || {
        for packing in [W4, W6, T1, T0, Eta2, Eta4, Z17, Z19] {
            kernels.unpack(packing, &secret[..packing.len()], low);
            kernels.pack(packing, low, &mut bytes[..packing.len()]);
        }
    });

    // Which candidates are rejected is public, so that is the same for every secret.
    let rejections = [0, 0x0f, 0, 0];
    let candidates: [u8; 256] = array::from_fn(|i| secret[i] & 0x77 | rejections[i % 4]);
    measure("ML-DSA sampling", &mut || {
        for eta in [Eta::Two, Eta::Four] {
            assert!(kernels.sample_bounded(eta, &candidates, low));
        }
    });
}
