//! Vectors, hash lanes and tree kernels, behind a safe interface. This crate holds all of ndnseal's
//! `unsafe`, and needs neither `std` nor `alloc`.
//!
//! - [`vector`] has vectors over which a kernel is written once for AVX-512, AVX2 and NEON.
//!   [`Backend`] says which of them this CPU has.
//! - [`blake3`] hashes many short inputs at once, and its [`TreeKernel`](blake3::TreeKernel) the
//!   chunks and parents of a tree.
//! - [`keccak`] makes many SHAKE or TurboSHAKE streams at once.
//! - [`sha256`] compresses two or sixteen messages at once.
//!
//! Only detecting an instruction set makes the value that runs its kernels.

#![no_std]
// Without a vector back end, the kernels written for one go unused.
#![cfg_attr(
    not(any(
        all(target_arch = "x86_64", target_feature = "sse2"),
        all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"),
    )),
    allow(unused)
)]

#[cfg(test)]
extern crate std;

mod backend;
pub mod blake3;
pub mod keccak;
pub mod sha256;
#[cfg(feature = "valgrind")]
pub mod valgrind;
pub mod vector;

pub use backend::Backend;

/// Clears secrets at `memset` speed, where `Zeroize` would make one volatile store for each element.
///
/// ```
/// let mut key = [7u32; 8];
/// ndnseal_simd::wipe(&mut key);
/// assert_eq!(key, [0; 8]);
/// ```
pub fn wipe<T: Copy + Default>(values: &mut [T]) {
    values.fill(T::default());
    zeroize::optimization_barrier(values);
}
