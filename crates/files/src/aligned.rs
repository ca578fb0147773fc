//! Memory that the kernel copies into quickly.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

const CACHE_LINE: usize = 64;

/// A buffer that starts at a cache line.
///
/// A large allocation starts 16 bytes into a page. On AMD's Zen, the kernel copies from the page
/// cache to such an address several times as slowly.
#[derive(Debug, Default)]
pub struct AlignedBuffer(Vec<u8>);

impl AlignedBuffer {
    /// Its first `len` bytes. If it has to grow for that, what it held is lost.
    pub fn reserve(&mut self, len: usize) -> &mut [u8] {
        if self.0.len() < len + CACHE_LINE {
            self.0.resize(len + CACHE_LINE, 0);
        }
        &mut self[..len]
    }

    /// Lends `work` `len` bytes of a buffer that this thread keeps. They hold what was left in them.
    pub fn with_scratch<T>(len: usize, work: impl FnOnce(&mut [u8]) -> T) -> T {
        thread_local!(static SCRATCH: Cell<AlignedBuffer> = Cell::default());
        let mut scratch = SCRATCH.take();
        let result = work(scratch.reserve(len));
        SCRATCH.set(scratch);
        result
    }

    fn padding(&self) -> usize {
        self.0.as_ptr().addr().wrapping_neg() % CACHE_LINE
    }
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.get(self.padding()..).unwrap_or_default()
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        let start = self.padding();
        self.0.get_mut(start..).unwrap_or_default()
    }
}
