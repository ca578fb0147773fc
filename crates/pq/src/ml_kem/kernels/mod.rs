//! The arithmetic that a back end provides. The scheme is written once over these kernels.
//!
//! Back ends agree modulo q and keep to the stated ranges. No kernel divides, and none branches on
//! a coefficient or indexes by one, except where it says so.

/// Expands `$body` once for each width, with `$name` its bits as a constant, so that shifts are fixed.
macro_rules! with_constant_width {
    ($width:expr, $name:ident => $body:expr) => {
        with_constant_width!($width, $name, $body, D1 D4 D5 D10 D11 D12)
    };
    ($width:expr, $name:ident, $body:expr, $($variant:ident)*) => {
        match $width {
            $(Width::$variant => {
                const $name: usize = Width::$variant as usize;
                $body
            })*
        }
    };
}

mod field;
mod portable;
#[cfg(feature = "valgrind")]
mod probe;
#[cfg(test)]
mod tests;
mod vector;

use ndnseal_simd::dispatch;

use super::poly::{Eta, Poly, Width};
use crate::Backend;
#[cfg(feature = "valgrind")]
pub(crate) use probe::probe;

/// How the polynomials of a matrix lie in a slice.
#[derive(Clone, Copy)]
pub(super) enum Order {
    ByRow,
    ByColumn,
}

impl Order {
    /// The distances from one row to the next and from one column to the next.
    fn strides(self, rows: usize, columns: usize) -> (usize, usize) {
        match self {
            Self::ByRow => (columns, 1),
            Self::ByColumn => (1, rows),
        }
    }
}

pub(super) trait Kernels {
    /// NTT (algorithm 9). Takes |c| < q and gives |c| < 8q.
    fn ntt(&self, p: &mut Poly);

    /// NTT⁻¹ (algorithm 10). Takes and gives |c| < q.
    fn inverse_ntt(&self, p: &mut Poly);

    /// `matrix` times `vector`, by MultiplyNTTs (algorithm 11). Takes |c| < q in the matrix, which
    /// has two to four columns, and anything in the vector. Gives |c| < q.
    fn multiply(&self, matrix: &[Poly], order: Order, vector: &[Poly], out: &mut [Poly]);

    /// Adds without reduction.
    fn add(&self, sum: &mut Poly, term: &Poly);

    /// Takes anything and gives [0, q).
    fn reduce(&self, p: &mut Poly);

    /// Compress and ByteEncode (algorithm 5). Takes anything, and exactly `width.len()` bytes.
    fn encode(&self, width: Width, p: &Poly, bytes: &mut [u8]);

    /// ByteDecode (algorithm 6) and Decompress, from exactly `width.len()` bytes. Gives [0, q),
    /// except that 12-bit values are left unreduced for the caller to check.
    fn decode(&self, width: Width, bytes: &[u8], p: &mut Poly);

    /// SampleNTT (algorithm 7) on public bytes. False if they run out before `p` is full.
    fn vartime_sample_uniform(&self, bytes: &[u8], p: &mut Poly) -> bool;

    /// SamplePolyCBD (algorithm 8), from exactly `eta.len()` bytes. Gives |c| ≤ η.
    fn sample_cbd(&self, eta: Eta, bytes: &[u8], p: &mut Poly);
}

pub(super) fn of(backend: &Backend) -> &dyn Kernels {
    dispatch!(&backend.0, simd => simd, _ => &portable::Portable)
}
