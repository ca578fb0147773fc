//! All that the programs ask of Unix in particular.

use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// macOS reports no hard limit, and yet may refuse a soft one above this, its `OPEN_MAX`.
const UNLIMITED_DESCRIPTORS: u64 = 10_240;

/// Raises the soft limit on descriptors, usually 1,024, to the hard one.
pub(crate) fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(UNLIMITED_DESCRIPTORS);
    if current.is_some_and(|current| current < wanted) {
        // If this fails, whatever runs out of descriptors says so.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// Whether a file's group, or everyone, may read it.
pub(crate) fn others_can_read(metadata: &Metadata) -> bool {
    metadata.permissions().mode() & 0o044 != 0
}

/// The bytes of an environment variable or argument, which need not be UTF-8.
pub(crate) fn into_bytes(text: OsString) -> Vec<u8> {
    text.into_vec()
}

/// SIGINT and SIGTERM, caught from the moment this is made.
pub(crate) struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    pub(crate) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}
