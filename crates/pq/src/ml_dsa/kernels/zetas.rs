//! The constants of the NTT, computed at compile time.

use crate::ml_dsa::poly::{N, Q};

/// q⁻¹ mod 2³², for Montgomery reduction.
pub(super) const Q_INVERSE: i32 = 58_728_449;
const _: () = assert!(Q.wrapping_mul(Q_INVERSE) == 1);

/// A constant w prepared for Barrett multiplication: a·w ≡ a·`value` − ⌊a·`quotient`/2³²⌋·q.
///
/// `quotient` is within 1 of w·2³²/q, so the product lies in (−εq, q + εq) with ε = |a|/2³².
#[derive(Clone, Copy)]
pub(super) struct Factor {
    pub(super) value: i32,
    /// Even, because NEON's high multiplication doubles.
    pub(super) quotient: i32,
}

impl Factor {
    const fn new(w: i64) -> Self {
        let q = Q as i64;
        let value = (w + q / 2).rem_euclid(q) - q / 2;
        let quotient = 2 * ((value << 31) + q / 2).div_euclid(q);
        Self { value: value as i32, quotient: quotient as i32 }
    }
}

/// ζ^BitRev8(i) for ζ = 1753 (FIPS 204, appendix B).
pub(super) const ZETAS: [Factor; N] = {
    let mut table = [Factor::new(0); N];
    let (mut i, mut power) = (0, 1);
    while i < N {
        table[(i as u8).reverse_bits() as usize] = Factor::new(power);
        power = power * 1753 % Q as i64;
        i += 1;
    }
    table
};

/// 2³²/256, the scaling that ends the inverse NTT.
pub(super) const SCALE: Factor = Factor::new(1 << 24);
/// The last layer's ζ with the scaling folded in.
pub(super) const SCALED_ZETA: Factor = Factor::new((ZETAS[1].value as i64) << 24);
