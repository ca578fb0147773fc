//! The async runtime, and signals.

use std::time::Duration;

use ndnseal_net::FaceUri;
use ndnseal_security::Fault;
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::{Failure, Result};

/// How long a thread that is blocked on a disk or a pipe may delay the exit.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// Runs `task` on this thread, with what it spawns.
pub(crate) fn block_on<T>(task: impl Future<Output = Result<T>>) -> Result<T> {
    run(&mut Builder::new_current_thread(), task)
}

/// Runs `task` on this thread, and what it spawns, such as a forwarder, on another.
pub(crate) fn block_on_with_worker<T>(task: impl Future<Output = Result<T>>) -> Result<T> {
    run(Builder::new_multi_thread().worker_threads(1), task)
}

fn run<T>(builder: &mut Builder, task: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = builder.enable_all().build().map_err(cannot_start)?;
    let outcome = runtime.block_on(task);
    runtime.shutdown_timeout(EXIT_GRACE);
    outcome
}

/// SIGINT and SIGTERM, caught from the moment this is made.
pub(crate) struct Stop([Signal; 2]);

impl Stop {
    pub(crate) fn catch() -> Result<Self> {
        let catch = |kind| signal(kind).map_err(cannot_start);
        Ok(Self([catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?]))
    }

    pub(crate) async fn requested(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// The forwarder that was named, or else the one that other NDN tools would use.
pub(crate) fn forwarder(given: Option<FaceUri>) -> Result<FaceUri> {
    Ok(given.map_or_else(FaceUri::local_forwarder, Ok)?)
}

fn cannot_start(error: std::io::Error) -> Failure {
    Failure::new(Fault::Local, format_args!("cannot set up networking: {error}"))
}
