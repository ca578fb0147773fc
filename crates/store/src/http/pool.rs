//! The threads on which one store's blocking requests run.

use tokio::runtime::{Builder, Runtime};

/// Threads that start on demand and end when idle.
///
/// The caller's runtime would not do, since it could not shut down while a server is silent. Nor
/// would a global pool, which has no threads in a forked child such as a Python worker.
pub(super) struct ThreadPool(Option<Runtime>);

impl ThreadPool {
    pub(super) fn new() -> Self {
        let runtime = Builder::new_current_thread().thread_name("ndnseal-http").build();
        Self(Some(runtime.expect("a runtime with no drivers asks nothing of the system")))
    }

    /// Runs `job` on one of the threads. Any executor may await this.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let thread = self.0.as_ref().expect("only dropping takes it").spawn_blocking(job);
        thread.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
