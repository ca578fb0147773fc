//! The kernels that handle secrets, for the `traces` example.

use core::array;

use super::Order;
use crate::Backend;
use crate::ml_kem::poly::{Eta, Poly, Width};
use crate::probes::{Measure, SECRET_LEN};

pub(crate) fn probe(backend: Backend, secret: &[u8; SECRET_LEN], measure: Measure<'_>) {
    use Width::*;

    let kernels = super::of(&backend);
    let words = secret.as_chunks().0;
    let polys = [Poly(array::from_fn(|i| i16::from_le_bytes(words[i]) >> 4)); 4];
    let out = &mut [Poly::default()];
    measure("ML-KEM products", &mut || {
        for k in 2..=4 {
            kernels.multiply(&polys[..k], Order::ByRow, &polys[..k], out);
        }
        kernels.inverse_ntt(&mut out[0]);
        kernels.ntt(&mut out[0]);
        kernels.add(&mut out[0], &polys[0]);
        kernels.reduce(&mut out[0]);
    });
    let bytes = &mut [0; D12.len()];
    measure("ML-KEM packing", &mut || {
        for width in [D1, D4, D5, D10, D11, D12] {
            kernels.encode(width, &polys[0], &mut bytes[..width.len()]);
            kernels.decode(width, &secret[..width.len()], &mut out[0]);
        }
    });
    measure("ML-KEM sampling", &mut || {
        for eta in [Eta::Two, Eta::Three] {
            kernels.sample_cbd(eta, &secret[..eta.len()], &mut out[0]);
        }
    });
}
