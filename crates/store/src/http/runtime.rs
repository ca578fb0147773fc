//! The thread that moves the bytes of all HTTP connections, whoever awaits them.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::{mem, process};

use tokio::runtime::{Builder, Runtime};
use tokio::task::unconstrained;

use super::error::WebError;
use super::locked;
use crate::store::StoreError;

/// The caller's runtime would not do: there may be none, or its thread may block on a store.
static RUNTIME: PerProcess<Runtime> = PerProcess::new();

/// Lets any executor await `task`, which uses tokio's sockets and timers.
pub(crate) async fn run<T>(
    task: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let runtime = RUNTIME.get_or_make(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(1).thread_name("ndnseal-http").enable_all();
        builder.build().map_err(WebError::setup)
    })?;
    // Tokio's budget would make the task yield to a scheduler that `block_on` may be holding up.
    let mut task = pin!(unconstrained(task));
    poll_fn(|cx| {
        let _context = runtime.enter();
        task.as_mut().poll(cx)
    })
    .await
}

/// A value that is made on first use, and made again in a forked child such as a Python worker.
///
/// The child never drops its parent's value, whose threads it lacks and whose sockets it shares.
pub(super) struct PerProcess<T>(Mutex<Option<(u32, Arc<T>)>>);

impl<T> PerProcess<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(super) fn get_or_make(
        &self,
        make: impl FnOnce() -> Result<T, WebError>,
    ) -> Result<Arc<T>, WebError> {
        let mut held = locked(&self.0);
        forget_if_inherited(&mut held);
        match &*held {
            Some((_, value)) => Ok(value.clone()),
            None => Ok(held.insert((process::id(), Arc::new(make()?))).1.clone()),
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        forget_if_inherited(&mut locked(&self.0));
    }
}

fn forget_if_inherited<T>(held: &mut Option<(u32, Arc<T>)>) {
    mem::forget(held.take_if(|(owner, _)| *owner != process::id()));
}
