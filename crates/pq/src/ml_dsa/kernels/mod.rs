//! The arithmetic that a back end provides. The scheme is written once over these kernels.
//!
//! Given inputs in the stated ranges, every back end gives the very same representatives. No kernel
//! branches on a coefficient or indexes by one, except where it says so.

/// Expands `$body` once for each packing, with `$name` a constant, so that shifts are fixed.
macro_rules! with_constant_packing {
    ($packing:expr, $name:ident => $body:expr) => {
        with_constant_packing!($packing, $name, $body, W4 W6 T1 T0 Eta2 Eta4 Z17 Z19)
    };
    ($packing:expr, $name:ident, $body:expr, $($variant:ident)*) => {
        match $packing {
            $(Packing::$variant => {
                const $name: Packing = Packing::$variant;
                $body
            })*
        }
    };
}

mod portable;
#[cfg(feature = "valgrind")]
mod probe;
#[cfg(test)]
mod tests;
mod vector;
mod zetas;

use ndnseal_simd::dispatch;

use super::params::{Eta, Gamma2};
use super::poly::{N, Packing, Poly};
use crate::Backend;
#[cfg(feature = "valgrind")]
pub(crate) use probe::probe;

/// One bit for each coefficient, the least significant first.
pub(super) type HintBits = [u8; N / 8];

pub(super) trait Kernels {
    /// NTT (algorithm 41). Takes |c| < q and gives |c| < 10q.
    fn ntt(&self, p: &mut Poly);

    /// NTT⁻¹ (algorithm 42) times 2³², which undoes the factor that [`Self::dot`] leaves.
    ///
    /// Takes |c| < q. Gives |c| < 2²² + 2¹³, so a result whose centred value is below 2²¹ is exactly that.
    fn inverse_ntt(&self, p: &mut Poly);

    /// Σ aᵢ ∘ bᵢ · 2⁻³². Takes Σ |aᵢ||bᵢ| < 2³¹q, which is over 256q², and gives |c| < q.
    fn dot(&self, a: &[Poly], b: &[Poly], out: &mut Poly);

    /// Adds without reduction.
    fn add(&self, sum: &mut Poly, term: &Poly);

    /// Multiplies by a small factor, without reduction.
    fn scale(&self, p: &mut Poly, factor: i32);

    /// Whether any |c| ≥ `bound`. Takes |c| < 2³⁰.
    fn reaches(&self, p: &Poly, bound: i32) -> bool;

    /// Power2Round (algorithm 35). Takes |c| < q in `low` and leaves the low bits there.
    fn power2round(&self, low: &mut Poly, high: &mut Poly);

    /// Decompose (algorithm 36). Takes |c| < q in `low` and leaves the low bits there.
    fn decompose(&self, gamma2: Gamma2, low: &mut Poly, high: &mut Poly);

    /// MakeHint (algorithm 39), from `low` = w0 − cs2 + ct0 and `high` = w1: marks where `low` has left
    /// the range that Decompose gives with `high`.
    fn make_hint(&self, gamma2: Gamma2, low: &Poly, high: &Poly) -> HintBits;

    /// Takes coefficients that fit the packing, and exactly `packing.len()` bytes.
    fn pack(&self, packing: Packing, p: &Poly, bytes: &mut [u8]);

    /// Takes exactly `packing.len()` bytes.
    fn unpack(&self, packing: Packing, bytes: &[u8], p: &mut Poly);

    /// RejNTTPoly (algorithm 30) on public bytes. False if they run out before `p` is full.
    fn vartime_sample_uniform(&self, bytes: &[u8], p: &mut Poly) -> bool;

    /// RejBoundedPoly (algorithm 31). False if the bytes run out before `p` is full.
    ///
    /// Reveals which candidates it rejects, which says nothing about those it keeps.
    fn sample_bounded(&self, eta: Eta, bytes: &[u8], p: &mut Poly) -> bool;
}

pub(super) fn of(backend: &Backend) -> &dyn Kernels {
    dispatch!(&backend.0, simd => simd, _ => &portable::Portable)
}
