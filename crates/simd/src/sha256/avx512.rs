//! SHA-256 of sixteen messages at once, one in each lane. With AVX-512's rotations and three-input
//! logic, this outruns the SHA instructions.

use core::arch::asm;
use core::arch::x86_64::*;
use core::mem::transmute;

use super::sha_ni::K;

cpufeatures::new!(cpuid, "avx512f", "avx512bw");

/// Truth tables of three inputs.
const XOR: i32 = 0x96;
const CHOOSE: i32 = 0xca;
const MAJORITY: i32 = 0xe8;

pub(super) fn is_detected() -> bool {
    cpuid::get()
}

#[target_feature(enable = "avx512f,avx512bw")]
pub(super) fn in_lanes(states: &mut [[u32; 8]; 16], blocks: [&[[u8; 64]]; 16]) {
    let columns: [[u32; 16]; 8] = core::array::from_fn(|word| states.map(|state| state[word]));
    // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
    let mut state = unsafe { transmute::<[[u32; 16]; 8], [__m512i; 8]>(columns) };
    for at in 0..blocks[0].len() {
        let (mut working, mut ring) = (state, words(&blocks, at));
        for (pass, k) in K.as_chunks::<16>().0.iter().enumerate() {
            // Written out so that every index is a constant, and the schedule stays in registers.
            macro_rules! rounds {
                ($($i:literal)*) => {$(
                    working = round(working, add(ring[$i], _mm512_set1_epi32(k[$i] as i32)));
                    if pass < 3 {
                        ring[$i] = schedule::<$i>(&ring);
                    }
                )*};
            }
            rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        }
        for (word, working) in state.iter_mut().zip(working) {
            *word = add(*word, working);
        }
    }
    // SAFETY: as above.
    let columns = unsafe { transmute::<[__m512i; 8], [[u32; 16]; 8]>(state) };
    *states = core::array::from_fn(|lane| columns.map(|column| column[lane]));
}

/// Vector i holds big-endian word i of block `at` of every message.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn words(blocks: &[&[[u8; 64]]; 16], at: usize) -> [__m512i; 16] {
    let swap = _mm512_set4_epi32(0x0c0d_0e0f, 0x0809_0a0b, 0x0405_0607, 0x0001_0203);
    let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    let high = add(low, _mm512_set1_epi32(8));
    let mut rows = [_mm512_setzero_si512(); 16];
    for (row, blocks) in rows.iter_mut().zip(blocks) {
        // SAFETY: the sizes are equal, and every bit pattern is valid in both types.
        *row = _mm512_shuffle_epi8(unsafe { transmute::<[u8; 64], __m512i>(blocks[at]) }, swap);
    }
    // A perfect shuffle rotates the eight bits of (row, lane) by one, so four of them transpose.
    for _ in 0..4 {
        let before = rows;
        for i in 0..8 {
            rows[2 * i] = _mm512_permutex2var_epi32(before[i], low, before[i + 8]);
            rows[2 * i + 1] = _mm512_permutex2var_epi32(before[i], high, before[i + 8]);
        }
    }
    rows
}

/// FIPS 180-4, section 6.2.2, step 3.
#[inline]
#[target_feature(enable = "avx512f")]
fn round([a, b, c, d, e, f, g, h]: [__m512i; 8], wk: __m512i) -> [__m512i; 8] {
    let sigma1 =
        xor(_mm512_ror_epi32::<6>(e), _mm512_ror_epi32::<11>(e), _mm512_ror_epi32::<25>(e));
    let sigma0 =
        xor(_mm512_ror_epi32::<2>(a), _mm512_ror_epi32::<13>(a), _mm512_ror_epi32::<22>(a));
    let early = first(add(first(add(h, wk)), _mm512_ternarylogic_epi32::<CHOOSE>(e, f, g)));
    let t1 = first(add(early, sigma1));
    let t2 = first(add(sigma0, _mm512_ternarylogic_epi32::<MAJORITY>(a, b, c)));
    [add(t1, t2), a, b, c, add(d, t1), e, f, g]
}

/// The word of the message schedule that is sixteen after the one in `ring[I]`.
#[inline]
#[target_feature(enable = "avx512f")]
fn schedule<const I: usize>(ring: &[__m512i; 16]) -> __m512i {
    let (x, y) = (ring[(I + 1) % 16], ring[(I + 14) % 16]);
    let s0 = xor(_mm512_ror_epi32::<7>(x), _mm512_ror_epi32::<18>(x), _mm512_srli_epi32::<3>(x));
    let s1 = xor(_mm512_ror_epi32::<17>(y), _mm512_ror_epi32::<19>(y), _mm512_srli_epi32::<10>(y));
    add(add(ring[I], s0), add(ring[(I + 9) % 16], s1))
}

/// Hides how `sum` was made. Else the compiler reorders the additions, and each round waits longer.
#[inline]
#[target_feature(enable = "avx512f")]
fn first(mut sum: __m512i) -> __m512i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(zmm_reg) sum, options(pure, nomem, nostack, preserves_flags)) };
    sum
}

#[inline]
#[target_feature(enable = "avx512f")]
fn add(x: __m512i, y: __m512i) -> __m512i {
    _mm512_add_epi32(x, y)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn xor(x: __m512i, y: __m512i, z: __m512i) -> __m512i {
    _mm512_ternarylogic_epi32::<XOR>(x, y, z)
}
