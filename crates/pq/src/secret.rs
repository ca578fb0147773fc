//! Wiping secrets, and marking the points where a value derived from them becomes public.

use alloc::{boxed::Box, vec};
use core::ops::{Deref, DerefMut};

pub(crate) use ndnseal_simd::wipe;

/// A heap buffer that is wiped on drop.
#[derive(Clone)]
pub(crate) struct SecretBuf<T: Copy + Default>(Box<[T]>);

impl<T: Copy + Default> SecretBuf<T> {
    pub(crate) fn zeroed(len: usize) -> Self {
        Self(vec![T::default(); len].into())
    }
}

impl<T: Copy + Default> Deref for SecretBuf<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Copy + Default> DerefMut for SecretBuf<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T: Copy + Default> Drop for SecretBuf<T> {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}

/// States that `value` may steer branches and indices from here on.
#[inline(always)]
pub(crate) fn declassify<T: ?Sized>(_value: &mut T) {
    #[cfg(feature = "valgrind")]
    ndnseal_simd::valgrind::mark_public(_value);
}

/// [`declassify`] for a value in a register.
#[inline(always)]
pub(crate) fn declassified<T: Copy>(mut value: T) -> T {
    declassify(&mut value);
    value
}
