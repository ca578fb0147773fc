//! State that a forked child inherits and must not use.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;

/// A value of which each process makes its own.
///
/// A child has none of its parent's threads, and shares its sockets. So it does not even drop what
/// it has inherited: that could wait for a lock, or delete a socket file that is in use.
pub(crate) struct PerProcess<T>(Mutex<Option<Owned<T>>>);

struct Owned<T> {
    process: u32,
    value: Arc<T>,
}

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// This process's value, which `make` gives if there is none. It must not release the GIL.
    ///
    /// Python forks under the GIL, so a lock that is taken only under it is free in the child.
    pub(crate) fn get_or_make(
        &self,
        _gil: Python<'_>,
        make: impl FnOnce() -> PyResult<T>,
    ) -> PyResult<Arc<T>> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let owned = match slot.take().filter(Owned::is_ours) {
            Some(owned) => owned,
            None => Owned { process: std::process::id(), value: Arc::new(make()?) },
        };
        Ok(slot.insert(owned).value.clone())
    }

    /// Lets go of the value, and gives it if it is this process's.
    pub(crate) fn take(&self, _gil: Python<'_>) -> Option<Arc<T>> {
        let owned = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        owned.filter(Owned::is_ours).map(|owned| owned.value.clone())
    }
}

impl<T> Owned<T> {
    fn is_ours(&self) -> bool {
        self.process == std::process::id()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.is_ours() {
            std::mem::forget(self.value.clone());
        }
    }
}
