//! Vectors of eight 32-bit lanes, over which the AVX2 and NEON kernels are written once.
//!
//! A [`Simd`] value proves that the CPU has the instructions, and only it can make a [`Vector`], so
//! kernels need no `unsafe`. They are fast only when inlined whole into [`vectorized!`](crate::vectorized): mark each
//! helper `#[inline(always)]`, and use `for` loops in place of closures.
//!
//! ```
//! use ndnseal_simd::vector::{Simd, Vector};
//! use ndnseal_simd::{Backend, dispatch, vectorized};
//!
//! #[inline(always)]
//! fn squares<S: Simd>(simd: S, values: &[i32; 8]) -> [i32; 8] {
//!     let values = simd.load(values);
//!     values.mul_low(values).to_array()
//! }
//!
//! let values = [0, 1, 2, 3, 4, 5, 6, 7];
//! let squared = dispatch!(Backend::best(),
//!     simd => vectorized!(simd, squares(simd, &values)),
//!     _ => values.map(|value| value * value),
//! );
//! assert_eq!(squared[7], 49);
//! ```

use core::ops::{Add, BitAnd, BitOr, BitXor, Sub};

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod avx2;
mod narrow;
#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
mod neon;

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub use avx2::Avx2;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub(crate) use avx2::byte_rotation;
pub use narrow::{Narrow, load16, splat16, to_array16};
#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
pub use neon::Neon;

/// Compiles `$body` with the instructions of `$simd` enabled, and runs it.
#[macro_export]
macro_rules! vectorized {
    ($simd:expr, $body:expr) => {
        $crate::vector::Simd::enable(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}

/// An instruction set that this CPU has.
pub trait Simd: Copy + sealed::Sealed {
    /// Its vector.
    type Vector: Vector + Narrow;

    /// `avx2` or `neon`.
    fn name(self) -> &'static str;

    /// The function behind [`vectorized!`](crate::vectorized).
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R;

    /// `value` in every lane.
    fn splat(self, value: i32) -> Self::Vector;

    /// Lane i from `lanes[i]`.
    fn load(self, lanes: &[i32; 8]) -> Self::Vector;

    /// Lanes 0 to 3 from `low` and 4 to 7 from `high`, little-endian.
    fn load_halves(self, low: &[u8; 16], high: &[u8; 16]) -> Self::Vector;

    /// [`Self::load`] for unsigned words.
    #[inline(always)]
    fn load_unsigned(self, lanes: &[u32; 8]) -> Self::Vector {
        // SAFETY: the two array types have the same layout, and every bit pattern is valid in both.
        self.load(unsafe { &*core::ptr::from_ref(lanes).cast() })
    }
}

/// Eight 32-bit lanes in two halves of four. Arithmetic wraps, and takes the same time for any values.
pub trait Vector:
    Copy
    + sealed::Sealed
    + Add<Output = Self>
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    /// The lanes in order.
    fn to_array(self) -> [i32; 8];

    /// [`Self::to_array`] for unsigned words.
    #[inline(always)]
    fn to_unsigned(self) -> [u32; 8] {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        unsafe { core::mem::transmute(self.to_array()) }
    }

    /// The bytes of each half, little-endian like every target that has a back end.
    #[inline(always)]
    fn to_halves(self) -> [[u8; 16]; 2] {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        unsafe { core::mem::transmute(self.to_array()) }
    }

    /// The low 32 bits of each product.
    fn mul_low(self, other: Self) -> Self;

    /// The high 32 bits of each signed product. The lanes of `even` must be even numbers.
    fn mul_high(self, even: Self) -> Self;

    /// Adds the signed products to eight 64-bit sums, whose order is the back end's own.
    fn mul_add_wide(self, other: Self, sums: [Self; 2]) -> [Self; 2];

    /// (s − (s·`q_inverse` mod± 2³²)·`q`)/2³² for each sum s, back in lane order. `q` and
    /// `q_inverse` hold one value in every lane.
    fn montgomery_reduce(sums: [Self; 2], q: Self, q_inverse: Self) -> Self;

    /// The absolute values.
    fn abs(self) -> Self;

    /// All ones where `self` > `other`, signed.
    fn greater_than(self, other: Self) -> Self;

    /// Bit i is the sign of lane i.
    fn sign_bits(self) -> u8;

    /// Shifts by 0 to 31 bits, as do the other shifts.
    fn shift_left(self, bits: i32) -> Self;

    /// Shifts in copies of the sign.
    fn shift_right(self, bits: i32) -> Self;

    /// Shifts each lane by its own amount.
    fn shift_left_each(self, bits: Self) -> Self;

    /// Shifts in copies of the sign.
    fn shift_right_each(self, bits: Self) -> Self;

    /// Rotates each lane by 1 to 31 bits.
    fn rotate_right(self, bits: i32) -> Self;

    /// Byte i of each half becomes byte `table[i]` of that half, or zero where the table holds 0x80.
    fn shuffle_bytes(self, table: &[u8; 16]) -> Self;

    /// Lane i becomes lane `indices[i] & 7`.
    fn permute(self, indices: Self) -> Self;

    /// In each half, a0 a1 a2 a3 and b0 b1 b2 b3 become a0 b0 a1 b1 and a2 b2 a3 b3.
    fn zip32(self, other: Self) -> (Self, Self);

    /// The inverse of [`Self::zip32`].
    fn unzip32(self, other: Self) -> (Self, Self);

    /// In each half, a0 a1 a2 a3 and b0 b1 b2 b3 become a0 a1 b0 b1 and a2 a3 b2 b3.
    fn zip64(self, other: Self) -> (Self, Self);

    /// The two low halves, and the two high halves.
    fn zip128(self, other: Self) -> (Self, Self);
}

mod sealed {
    /// Keeps other crates from adding back ends, so that the traits can grow.
    pub trait Sealed {}
}
