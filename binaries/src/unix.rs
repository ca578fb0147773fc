//! Descriptors and permissions, as Unix has them.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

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

/// Standard input without the buffer of `io::stdin`, which would keep a copy of a secret.
pub(crate) fn unbuffered_stdin() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Whether standard input is a pipe or socket of which `path`, such as `/dev/stdin`, is a name.
pub(crate) fn is_stdin_pipe(path: &Path) -> bool {
    let Ok(named) = path.metadata() else { return false };
    let is_pipe = named.file_type().is_fifo() || named.file_type().is_socket();
    let is_same = |stdin: Metadata| stdin.dev() == named.dev() && stdin.ino() == named.ino();
    is_pipe && unbuffered_stdin().and_then(|stdin| stdin.metadata()).is_ok_and(is_same)
}
