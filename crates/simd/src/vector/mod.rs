//! Vectors of eight or sixteen 32-bit lanes, over which a kernel is written once for AVX-512, AVX2
//! and NEON. Four lanes, or 128 bits, are a *quad*.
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
//! fn square<S: Simd>(simd: S, values: &mut [i32; 16]) {
//!     for lanes in values.chunks_mut(S::LANES) {
//!         let vector = simd.load(lanes);
//!         vector.mul_low(vector).store(lanes);
//!     }
//! }
//!
//! let mut values = [7; 16];
//! dispatch!(Backend::best(),
//!     simd => vectorized!(simd, square(simd, &mut values)),
//!     _ => values = values.map(|value| value * value),
//! );
//! assert_eq!(values, [49; 16]);
//! ```

use core::ops::{Add, BitAnd, BitOr, BitXor, Sub};

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod avx2;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod avx512;
mod eight;
mod narrow;
#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
mod neon;

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub use avx2::Avx2;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub(crate) use avx2::byte_rotation;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
pub use avx512::Avx512;
pub use eight::{Eight, Halves};
pub use narrow::{Narrow, load16, splat16, to_array16};
#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
pub use neon::Neon;

/// The lanes of the widest vector. A table of this many serves every back end.
pub const MAX_LANES: usize = 16;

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
    type Vector: Vector;

    /// The part of it that has eight lanes, which may be all of it.
    type Eight: Eight;

    /// 8 or 16.
    const LANES: usize;

    /// The same CPU, for a kernel that is written for eight lanes.
    fn eight(self) -> Self::Eight;

    /// `avx512`, `avx2` or `neon`.
    fn name(self) -> &'static str;

    /// The function behind [`vectorized!`](crate::vectorized).
    fn enable<R>(self, kernel: impl FnOnce() -> R) -> R;

    /// `value` in every lane.
    fn splat(self, value: i32) -> Self::Vector;

    /// Lane i from `lanes[i]`. Like every load and store, it panics if the slice is too short.
    fn load(self, lanes: &[i32]) -> Self::Vector;

    /// Quad i from the 16 bytes at i·`stride`, little-endian.
    fn load_quads(self, bytes: &[u8], stride: usize) -> Self::Vector;

    /// [`Self::load`] for unsigned words.
    #[inline(always)]
    fn load_unsigned(self, lanes: &[u32]) -> Self::Vector {
        // SAFETY: the two types have the same layout, and every bit pattern is valid in both.
        self.load(unsafe { core::slice::from_raw_parts(lanes.as_ptr().cast(), lanes.len()) })
    }
}

/// 32-bit lanes. Arithmetic wraps, and takes the same time for any values.
pub trait Vector:
    Copy
    + sealed::Sealed
    + Add<Output = Self>
    + Sub<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    /// Lane i to `lanes[i]`.
    fn store(self, lanes: &mut [i32]);

    /// The lanes in order, little-endian like every target that has a back end.
    fn store_bytes(self, bytes: &mut [u8]);

    /// The bytes of one quad.
    fn quad(self, index: usize) -> [u8; 16];

    /// The bits of `self` that `other` lacks.
    fn and_not(self, other: Self) -> Self;

    /// The low 32 bits of each product.
    fn mul_low(self, other: Self) -> Self;

    /// The high 32 bits of each signed product. The lanes of `even` must be even numbers.
    fn mul_high(self, even: Self) -> Self;

    /// Adds the signed products to 64-bit sums, whose order is the back end's own.
    fn mul_add_wide(self, other: Self, sums: [Self; 2]) -> [Self; 2];

    /// (s − (s·`q_inverse` mod± 2³²)·`q`)/2³² for each sum s, back in lane order. `q` and
    /// `q_inverse` hold one value in every lane.
    fn montgomery_reduce(sums: [Self; 2], q: Self, q_inverse: Self) -> Self;

    /// The absolute values.
    fn abs(self) -> Self;

    /// All ones where `self` > `other`, signed.
    fn greater_than(self, other: Self) -> Self;

    /// Bit i is the sign of lane i.
    fn sign_bits(self) -> u16;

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

    /// Rotates each pair of lanes, as one 64-bit word, by 1 to 63 bits.
    fn rotate_left64(self, bits: i32) -> Self;

    /// Byte i of each quad becomes byte `table[i]` of that quad, or zero where the table holds 0x80.
    fn shuffle_bytes(self, table: &[u8; 16]) -> Self;

    /// Moves the lanes whose bit is set in `kept` to the front. It may index a table by `kept`.
    fn compress(self, kept: u16) -> Self;

    /// In each quad, a0 a1 a2 a3 and b0 b1 b2 b3 become a0 b0 a1 b1 and a2 b2 a3 b3.
    fn zip32(self, other: Self) -> (Self, Self);

    /// The inverse of [`Self::zip32`].
    fn unzip32(self, other: Self) -> (Self, Self);

    /// In each quad, a0 a1 a2 a3 and b0 b1 b2 b3 become a0 a1 b0 b1 and a2 a3 b2 b3.
    fn zip64(self, other: Self) -> (Self, Self);

    /// The quads of the two vectors in turn: a0 b0 a1 b1 and so on, through both results.
    fn zip128(self, other: Self) -> (Self, Self);

    /// The inverse of [`Self::zip128`]: the even quads of both vectors, and the odd ones.
    fn unzip128(self, other: Self) -> (Self, Self);
}

/// The first `N` of `values`.
#[inline(always)]
fn first<T, const N: usize>(values: &[T]) -> &[T; N] {
    values.first_chunk().expect("enough for a vector")
}

/// Transposes a square: as many rows as a vector has lanes.
#[inline(always)]
pub(crate) fn transpose<V: Vector>(rows: &mut [V]) {
    transpose_quads(rows);
    transpose_across_quads(rows, 4);
}

/// Finishes the transposition of a square whose quads, of `side` words each, are transposed already.
#[inline(always)]
pub(crate) fn transpose_across_quads<V: Vector>(rows: &mut [V], side: usize) {
    for distance in [side, 2 * side] {
        for i in 0..rows.len() {
            if i & distance == 0 && i + distance < rows.len() {
                (rows[i], rows[i + distance]) = rows[i].unzip128(rows[i + distance]);
            }
        }
    }
}

/// Transposes each square of four rows and one quad.
#[inline(always)]
pub(crate) fn transpose_quads<V: Vector>(rows: &mut [V]) {
    for rows in rows.as_chunks_mut::<4>().0 {
        let (a, b) = rows[0].zip32(rows[1]);
        let (c, d) = rows[2].zip32(rows[3]);
        (rows[0], rows[1]) = a.zip64(c);
        (rows[2], rows[3]) = b.zip64(d);
    }
}

mod sealed {
    /// Keeps other crates from adding back ends, so that the traits can grow.
    pub trait Sealed {}
}
