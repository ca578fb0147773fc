//! The async runtime, and signals.

use std::time::{Duration, Instant};

use ndnseal_net::{Face, FaceUri};
use ndnseal_security::Fault;
use tokio::runtime::Builder;

use crate::failure::{Failure, Result};
use crate::unix::StopSignals;

/// How long a thread that is blocked on a disk or a pipe may delay the exit.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// Enough for `put & get` pasted into a shell, and still prompt when nothing is there.
const STARTUP_GRACE: Duration = Duration::from_secs(1);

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
pub(crate) struct Stop(StopSignals);

impl Stop {
    pub(crate) fn catch() -> Result<Self> {
        StopSignals::catch().map(Self).map_err(cannot_start)
    }

    pub(crate) async fn requested(&mut self) {
        self.0.next().await;
    }
}

/// The forwarder that was named, or else the one that other NDN tools would use.
pub(crate) fn forwarder(given: Option<FaceUri>) -> Result<FaceUri> {
    Ok(given.map_or_else(FaceUri::local_forwarder, Ok)?)
}

/// Connects to `uri`, and gives a server that was started a moment ago time to listen.
pub(crate) async fn connect(uri: FaceUri) -> std::result::Result<Face, ndnseal_net::Error> {
    let deadline = Instant::now() + STARTUP_GRACE;
    loop {
        match Face::connect(&uri).await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(STARTUP_GRACE / 50).await,
            outcome => return outcome,
        }
    }
}

fn cannot_start(error: std::io::Error) -> Failure {
    Failure::new(Fault::Local, format_args!("cannot set up networking: {error}"))
}
