//! Which of a task's sources are ready.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

/// Tells one task which of its many sources woke it, so that idle ones cost it nothing.
pub(super) struct ReadyList<T>(Arc<Mutex<Shared<T>>>);

struct Shared<T> {
    ready: Vec<Arc<TokenWaker<T>>>,
    task: Option<Waker>,
}

struct TokenWaker<T> {
    token: T,
    is_listed: AtomicBool,
    list: std::sync::Weak<Mutex<Shared<T>>>,
}

impl<T: Copy + Send + Sync + 'static> ReadyList<T> {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(Shared { ready: Vec::new(), task: None })))
    }

    /// A waker that puts `token` on the list. It starts out woken.
    pub(super) fn waker(&self, token: T) -> Waker {
        let source = TokenWaker { token, is_listed: false.into(), list: Arc::downgrade(&self.0) };
        let waker = Waker::from(Arc::new(source));
        waker.wake_by_ref();
        waker
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.0).ready.is_empty()
    }

    /// Moves the list into `tokens` once there is something on it.
    pub(super) fn poll_take(&self, cx: &mut Context, tokens: &mut Vec<T>) -> Poll<()> {
        let mut shared = lock(&self.0);
        if shared.ready.is_empty() {
            shared.task = Some(cx.waker().clone());
            return Poll::Pending;
        }
        tokens.extend(shared.ready.drain(..).map(|source| {
            source.is_listed.swap(false, Ordering::AcqRel);
            source.token
        }));
        Poll::Ready(())
    }
}

impl<T> Wake for TokenWaker<T> {
    fn wake(self: Arc<Self>) {
        if !self.is_listed.swap(true, Ordering::AcqRel)
            && let Some(list) = self.list.upgrade()
        {
            let mut shared = lock(&list);
            shared.ready.push(self);
            let task = mem::take(&mut shared.task);
            drop(shared);
            if let Some(task) = task {
                task.wake();
            }
        }
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
