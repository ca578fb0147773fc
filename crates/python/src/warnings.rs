//! Carries the libraries' warnings to Python's logger `ndnseal`, by way of a thread that is calling.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard};

use pyo3::prelude::*;

/// A server may warn for days while nobody calls. Further warnings are dropped.
const BACKLOG: usize = 256;
/// How often the lock is tried. It is held for a push, or for ever if a fork came just then.
const TRIES: usize = 100;

static QUEUE: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// From now on, each `tracing::warn!` is queued.
pub(crate) fn collect() {
    let format = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    // It fails only if the module is imported again, and then the first one serves.
    let _ = format.with_max_level(tracing::Level::WARN).with_writer(|| Queued).try_init();
}

/// Logs what has been queued.
pub(crate) fn log(py: Python<'_>) -> PyResult<()> {
    let queued = queue().map(|mut queue| std::mem::take(&mut *queue));
    for message in queued.unwrap_or_default() {
        let logger = py.import("logging")?.call_method1("getLogger", ("ndnseal",))?;
        logger.call_method1("warning", ("%s", message))?;
    }
    Ok(())
}

fn queue() -> Option<MutexGuard<'static, Vec<String>>> {
    for _ in 0..TRIES {
        if let Ok(queue) = QUEUE.try_lock() {
            return Some(queue);
        }
        std::thread::yield_now();
    }
    None
}

/// The subscriber writes each event in one call.
struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(mut queue) = queue()
            && queue.len() < BACKLOG
        {
            queue.push(String::from_utf8_lossy(line).trim().into());
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
