//! SHA-256's compression function on several messages at once. Padding is left to the caller.
//!
//! ```
//! use ndnseal_simd::sha256::{IV, Kernel};
//!
//! // The empty message, padded.
//! let mut block = [0; 64];
//! block[0] = 0x80;
//! if let Some(kernel) = Kernel::two() {
//!     let mut states = [IV; 2];
//!     kernel.compress(&mut states, [&[block], &[block]]);
//!     assert_eq!(states[1][0], 0xe3b0_c442);
//! }
//! ```

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod avx512;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod sha_ni;

/// The state before the first block: FIPS 180-4, section 5.3.3.
pub const IV: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

/// A kernel for `N` messages that this CPU can run.
#[derive(Clone, Copy, Debug)]
pub struct Kernel<const N: usize>(Compress<N>);

/// A function that is safe to call on a CPU with the features that it enables.
type Compress<const N: usize> = unsafe fn(&mut [[u32; 8]; N], [&[[u8; 64]]; N]);

impl Kernel<2> {
    /// Two messages interleaved, on an x86-64 CPU with the SHA instructions.
    pub fn two() -> Option<Self> {
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        if sha_ni::is_detected() {
            return Some(Self(sha_ni::interleaved));
        }
        None
    }
}

impl Kernel<16> {
    /// One message in each lane, on a CPU with AVX-512.
    pub fn sixteen() -> Option<Self> {
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        if avx512::is_detected() {
            return Some(Self(avx512::in_lanes));
        }
        None
    }
}

impl<const N: usize> Kernel<N> {
    /// Compresses `blocks[i]` into `states[i]`.
    ///
    /// # Panics
    ///
    /// Unless every message has the same number of blocks.
    #[inline]
    pub fn compress(self, states: &mut [[u32; 8]; N], blocks: [&[[u8; 64]]; N]) {
        assert!(blocks.iter().all(|run| run.len() == blocks[0].len()));
        // SAFETY: a kernel is made only after detecting the features that its function enables.
        unsafe { (self.0)(states, blocks) }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::{array, is_x86_feature_detected, println};

    use super::*;

    fn examine<const N: usize>(kernel: Option<Kernel<N>>, has_instructions: bool) {
        assert_eq!(kernel.is_some(), has_instructions);
        let Some(kernel) = kernel else {
            println!("skipped: this CPU cannot run the kernel for {N} messages");
            return;
        };
        let mut rng = fastrand::Rng::with_seed(4);
        let mut messages = [[[0; 64]; 5]; N];
        rng.fill(messages.as_flattened_mut().as_flattened_mut());
        for count in 0..=5 {
            let blocks = messages.each_ref().map(|message| &message[..count]);
            let mut states: [[u32; 8]; N] = array::from_fn(|_| array::from_fn(|_| rng.u32(..)));
            let mut expected = states;
            for (state, blocks) in expected.iter_mut().zip(blocks) {
                sha2::block_api::compress256(state, blocks);
            }
            kernel.compress(&mut states, blocks);
            assert_eq!(states, expected, "{count} blocks");
        }
    }

    #[test]
    fn a_cpu_with_the_instructions_gets_kernels_that_agree_with_sha2() {
        examine(Kernel::two(), is_x86_feature_detected!("sha"));
        examine(Kernel::sixteen(), is_x86_feature_detected!("avx512bw"));
    }
}
