//! Arithmetic modulo q on one coefficient, and the constants that every back end shares.
//!
//! It wraps explicitly, so that a build with overflow checks does not branch on secrets either.

use crate::ml_kem::poly::Q;

/// q⁻¹ modulo 2¹⁶.
pub(super) const Q_INVERSE: i16 = -3327;
/// 2²⁶/q, rounded.
const BARRETT: i16 = 20159;
/// 2¹⁶ modulo q. As a [`factor`] it undoes one [`montgomery_reduce`].
pub(super) const R: i32 = (1 << 16) % Q as i32;
/// 128⁻¹ modulo q (FIPS 203, algorithm 10).
pub(super) const SCALE: i32 = 3303;

/// 17^BitRev7(i) modulo q (FIPS 203, section 4.3).
pub(super) const fn zeta(i: usize) -> i32 {
    let (mut power, mut exponent) = (1, (i as u8).reverse_bits() >> 1);
    while exponent > 0 {
        (power, exponent) = (power * 17 % Q as i32, exponent - 1);
    }
    power
}

/// The γ of pair i in MultiplyNTTs: 17^(2·BitRev7(i) + 1) modulo q.
pub(super) const fn gamma(i: usize) -> i32 {
    zeta(i) * zeta(i) % Q as i32 * 17 % Q as i32
}

/// The representative with |c| < q/2. For compile time only: it divides.
pub(super) const fn centred_constant(value: i32) -> i16 {
    let (q, half) = (Q as i32, Q as i32 / 2);
    ((value + half).rem_euclid(q) - half) as i16
}

/// The constant with which [`mul`] multiplies by `value`. For compile time only.
pub(super) const fn factor(value: i32) -> i16 {
    centred_constant(value * R)
}

/// An array whose element `$i` is `$value`, made at compile time.
macro_rules! table {
    ($len:expr, $zero:expr, $i:ident => $value:expr) => {{
        let (mut table, mut $i) = ([$zero; $len], 0);
        while $i < $len {
            table[$i] = $value;
            $i += 1;
        }
        table
    }};
}
pub(super) use table;

/// x·2⁻¹⁶. Gives |c| ≤ |x|/2¹⁶ + q/2 + 1.
#[inline(always)]
pub(super) fn montgomery_reduce(x: i32) -> i16 {
    ((x >> 16) as i16).wrapping_sub(mul_high((x as i16).wrapping_mul(Q_INVERSE), Q))
}

/// Multiplies any coefficient by a [`factor`]. Gives |c| ≤ 3q/4 + 1.
#[inline(always)]
pub(super) fn mul(c: i16, factor: i16) -> i16 {
    let low = c.wrapping_mul(factor.wrapping_mul(Q_INVERSE));
    mul_high(c, factor).wrapping_sub(mul_high(low, Q))
}

/// Takes anything and gives |c| < q/2.
#[inline(always)]
pub(super) fn centred(c: i16) -> i16 {
    c.wrapping_sub((mul_high(c, BARRETT).wrapping_add(1 << 9) >> 10).wrapping_mul(Q))
}

/// Takes anything and gives [0, q).
#[inline(always)]
pub(super) fn canonical(c: i16) -> i16 {
    let c = centred(c);
    c.wrapping_add((c >> 15) & Q)
}

#[inline(always)]
fn mul_high(a: i16, b: i16) -> i16 {
    (i32::from(a).wrapping_mul(b.into()) >> 16) as i16
}
