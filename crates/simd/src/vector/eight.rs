//! What only vectors of eight lanes offer, for the kernels that are written for that width.

use core::mem::transmute;

use super::{Narrow, Simd, Vector};

/// An instruction set whose vectors have two quads, or halves.
pub trait Eight: Simd<Vector: Halves + Narrow> {
    /// Lanes 0 to 3 from `low` and 4 to 7 from `high`, little-endian.
    fn load_halves(self, low: &[u8; 16], high: &[u8; 16]) -> Self::Vector;
}

/// A vector of eight lanes.
pub trait Halves: Vector {
    /// The lanes in order.
    fn to_array(self) -> [i32; 8];

    /// [`Self::to_array`] for unsigned words.
    #[inline(always)]
    fn to_unsigned(self) -> [u32; 8] {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        unsafe { transmute(self.to_array()) }
    }

    /// The bytes of each half, little-endian.
    #[inline(always)]
    fn to_halves(self) -> [[u8; 16]; 2] {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        unsafe { transmute(self.to_array()) }
    }
}

/// The numbers of the lanes whose bit is set in `kept`, in the low three bits of the first lanes.
#[inline(always)]
pub(super) fn set_lanes<S: Eight>(simd: S, kept: u16) -> S::Vector {
    let nibbles = simd.splat(SET_BITS[usize::from(kept as u8)]);
    nibbles.shift_right_each(simd.load(&[0, 4, 8, 12, 16, 20, 24, 28]))
}

/// For each byte, the positions of its set bits, one to a nibble.
static SET_BITS: [i32; 256] = {
    let mut table = [0; 256];
    let mut byte = 1usize;
    while byte < 256 {
        table[byte] = (table[byte & (byte - 1)] << 4) | byte.trailing_zeros() as i32;
        byte += 1;
    }
    table
};
