//! Memory that the kernel copies into quickly.

use std::ops::{Deref, DerefMut};

const CACHE_LINE: usize = 64;

/// `len` bytes of `scratch` that start at a cache line. What they hold is left over from before.
///
/// A large allocation starts 16 bytes into a page. On AMD's Zen, the kernel copies from the page
/// cache to such an address several times as slowly.
pub(crate) fn aligned(scratch: &mut Vec<u8>, len: usize) -> &mut [u8] {
    scratch.resize(len + CACHE_LINE, 0);
    let start = padding(scratch);
    &mut scratch[start..start + len]
}

fn padding(memory: &[u8]) -> usize {
    memory.as_ptr().addr().wrapping_neg() % CACHE_LINE
}

/// A buffer that is [`aligned`].
#[derive(Debug, Default)]
pub(crate) struct AlignedBuffer(Vec<u8>);

impl AlignedBuffer {
    /// Makes it at least `len` bytes long. If it has to grow, what it held is lost.
    pub(crate) fn reserve(&mut self, len: usize) {
        if self.0.len() < len + CACHE_LINE {
            aligned(&mut self.0, len);
        }
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.get(padding(&self.0)..).unwrap_or_default()
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        let start = padding(&self.0);
        self.0.get_mut(start..).unwrap_or_default()
    }
}
