//! Waiting for Rust from Python: without the GIL, and with an eye on Ctrl-C.
//!
//! No thread of the runtime ever takes the GIL, so a busy or exiting interpreter cannot stall one.

use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ndnseal_transfer::Progress;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::errors::LocalError;
use crate::process::PerProcess;
use crate::warnings;

/// Gathered without the GIL, and then copied under it: small enough to stay in the cache, and large
/// enough that waiting for the GIL is rare.
pub(crate) const PIECE_LEN: usize = 1 << 20;
/// Between two looks at Python's signals: too short for a person to notice.
const TICK: Duration = Duration::from_millis(50);
/// How long an interrupted job gets to clean up. One that is stuck on a disk is left behind.
const CLEANUP: Duration = Duration::from_secs(1);
/// A client's driver and a server's forwarder can then run side by side.
const WORKERS: usize = 2;
/// Jobs of one call that are under way at once.
const CONCURRENT: usize = 32;

static RUNTIME: PerProcess<Runtime> = PerProcess::new();
static IMPORTER: OnceLock<u32> = OnceLock::new();

/// Notes which process is no forked child.
pub(crate) fn note_import() {
    IMPORTER.get_or_init(std::process::id);
}

/// Runs `task` on this thread. If a signal handler raises an exception, it is dropped.
pub(crate) fn wait<T: Send>(
    py: Python<'_>,
    task: impl Future<Output = PyResult<T>> + Send,
) -> PyResult<T> {
    wait_ticking(py, task, || Ok(()))
}

/// As [`wait`], and calls `show` now and then with the bytes that `progress` has done, and its total.
pub(crate) fn wait_showing<T: Send>(
    py: Python<'_>,
    progress: &Progress,
    show: Option<Bound<'_, PyAny>>,
    task: impl Future<Output = PyResult<T>> + Send,
) -> PyResult<T> {
    let tick = || match show.as_ref().filter(|_| progress.total() > 0) {
        Some(show) => show.call1((progress.done(), progress.total())).map(drop),
        None => Ok(()),
    };
    let outcome = wait_ticking(py, task, tick);
    // Hashing local files does not notice that its task has been dropped.
    progress.cancel();
    if outcome.is_err() {
        // The same call, made again at once, must not find this one's lock.
        let started = Instant::now();
        py.detach(|| {
            while progress.is_in_use() && started.elapsed() < CLEANUP {
                std::thread::sleep(Duration::from_millis(1));
            }
        });
    }
    outcome.and_then(|value| tick().map(|()| value))
}

fn wait_ticking<T: Send>(
    py: Python<'_>,
    task: impl Future<Output = PyResult<T>> + Send,
    tick: impl Fn() -> PyResult<()>,
) -> PyResult<T> {
    let runtime = runtime(py)?;
    let mut task = pin!(task);
    loop {
        let outcome = py.detach(|| runtime.block_on(async { timeout(TICK, &mut task).await }));
        warnings::log(py)?;
        match outcome {
            Ok(outcome) => return outcome,
            Err(_) => py.check_signals().and_then(|()| tick())?,
        }
    }
}

/// Runs `job`, which blocks, on another thread. If a signal handler raises, its progress is cancelled.
pub(crate) fn work<T: Send + 'static>(
    py: Python<'_>,
    job: impl FnOnce(Progress) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let runtime = runtime(py)?;
    let progress = Progress::default();
    let its_progress = progress.clone();
    let mut thread = runtime.spawn_blocking(|| job(its_progress));
    let outcome = wait(py, async { Ok(joined(&mut thread).await) });
    if outcome.is_err() && !thread.is_finished() {
        progress.cancel();
        py.detach(|| runtime.block_on(async { drop(timeout(CLEANUP, thread).await) }));
    }
    outcome?
}

/// The outcomes of `jobs`, in order. They run side by side, and end if this is dropped.
pub(crate) async fn all<T: Send + 'static>(
    jobs: Vec<impl Future<Output = T> + Send + 'static>,
) -> Vec<T> {
    let turns = Arc::new(Semaphore::new(CONCURRENT));
    let mut running = tokio::task::JoinSet::new();
    for (position, job) in jobs.into_iter().enumerate() {
        let turn = turns.clone().acquire_owned().await;
        running.spawn(async move {
            let _turn = turn;
            (position, job.await)
        });
    }
    let mut outcomes = running.join_all().await;
    outcomes.sort_by_key(|(position, _)| *position);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

async fn joined<T>(thread: &mut JoinHandle<T>) -> T {
    // The runtime is never shut down, so only a panic keeps a job from ending.
    thread.await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
}

fn runtime(py: Python<'_>) -> PyResult<Arc<Runtime>> {
    let is_forked = IMPORTER.get() != Some(&std::process::id());
    if is_forked {
        leave_thread_pool();
    }
    RUNTIME.get_or_make(py, || {
        let mut builder = Builder::new_multi_thread();
        builder.enable_all().worker_threads(WORKERS).thread_name("ndnseal");
        if is_forked {
            // Each thread that leaves the pool leaks a little, so they are kept for long.
            builder.on_thread_start(leave_thread_pool).thread_keep_alive(Duration::from_secs(3600));
        }
        let cannot_start =
            |error| LocalError::new_err(format!("cannot set up networking: {error}"));
        builder.build().map_err(cannot_start)
    })
}

/// Makes this thread do its own parallel work.
///
/// Rayon's global pool has no threads in a forked child, and cannot be started again.
fn leave_thread_pool() {
    if rayon::current_thread_index().is_none() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build();
        std::mem::forget(pool.expect("it starts no thread, and this one is in no pool"));
    }
}
