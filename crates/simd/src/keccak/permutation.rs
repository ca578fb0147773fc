//! Keccak-p\[1600\] (FIPS 202, section 3), with each word of the state in one vector.

use crate::vector::{Simd, Vector};

/// Word x + 5y is the standard's lane (x, y).
pub(super) type State<V> = [V; 25];

const ROUNDS: usize = 24;

/// Runs `$body` for `$name` from 0 to 4, written out so that every index is a constant.
macro_rules! five {
    ($name:ident => $body:expr) => {
        five!($name, $body, 0 1 2 3 4)
    };
    ($name:ident, $body:expr, $($value:literal)*) => {{$({
        const $name: usize = $value;
        $body;
    })*}};
}

/// Applies the last `rounds` rounds, an even number.
#[inline(always)]
pub(super) fn permute<S: Simd>(simd: S, state: &mut State<S::Vector>, rounds: usize) {
    // Two rounds at a time, so that the state goes back and forth and is never copied.
    let mut other = *state;
    for [first, second] in ROUND_CONSTANTS[ROUNDS - rounds..].as_chunks().0 {
        round(state, splat(simd, *first), &mut other);
        round(&other, splat(simd, *second), state);
    }
}

#[inline(always)]
fn round<V: Vector>(a: &State<V>, constant: V, out: &mut State<V>) {
    let mut c = [constant; 5];
    five!(X => c[X] = a[X] ^ a[X + 5] ^ a[X + 10] ^ a[X + 15] ^ a[X + 20]);
    let mut d = c;
    five!(X => d[X] = c[(X + 4) % 5] ^ c[(X + 1) % 5].rotate_left64(1));
    five!(Y => {
        // The rest of θ, then ρ and π, gather the row that χ takes.
        let mut b = c;
        five!(X => {
            const COLUMN: usize = (X + 3 * Y) % 5;
            const SOURCE: usize = COLUMN + 5 * X;
            let word = a[SOURCE] ^ d[COLUMN];
            b[X] = if SOURCE == 0 { word } else { word.rotate_left64(const { OFFSETS[SOURCE] }) };
        });
        five!(X => out[X + 5 * Y] = b[X] ^ b[(X + 2) % 5].and_not(b[(X + 1) % 5]));
    });
    out[0] = out[0] ^ constant;
}

/// `word` in every 64-bit lane.
#[inline(always)]
pub(super) fn splat<S: Simd>(simd: S, word: u64) -> S::Vector {
    simd.splat(word as i32).zip32(simd.splat((word >> 32) as i32)).0
}

/// The rotations of ρ (algorithm 2).
const OFFSETS: [i32; 25] = {
    let mut offsets = [0; 25];
    let (mut x, mut y) = (1, 0);
    let mut t = 0;
    while t < 24 {
        offsets[x + 5 * y] = (t + 1) * (t + 2) / 2 % 64;
        (x, y) = (y, (2 * x + 3 * y) % 5);
        t += 1;
    }
    offsets
};

/// The constants of ι, from the shift register x⁸ + x⁶ + x⁵ + x⁴ + 1 (algorithms 5 and 6).
static ROUND_CONSTANTS: [u64; ROUNDS] = {
    let mut constants = [0; ROUNDS];
    let mut register = 1u64;
    let mut t = 0;
    while t < 7 * ROUNDS {
        constants[t / 7] |= (register & 1) << ((1 << (t % 7)) - 1);
        register = (register << 1) ^ ((register >> 7) * 0x171);
        t += 1;
    }
    constants
};
