//! Small inputs, from a file, a pipe or standard input, which is read at most once.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::ArgMatches;
use ndnseal_security::Fault;
use zeroize::Zeroizing;

use crate::failure::{Failure, Result};
use crate::unix;

/// Room for the longest chain of the largest certificates, in base64 and UTF-16.
const MAX_SMALL_LEN: u64 = 2 << 20;

/// What standard input was first wanted for.
static STDIN_PURPOSE: OnceLock<&str> = OnceLock::new();

pub(crate) type Secret = Zeroizing<Vec<u8>>;

/// An opened input. A pipe cannot be opened twice, so all is learnt from this.
pub(crate) struct Input {
    path: PathBuf,
    file: File,
}

impl Input {
    /// Opens `path`, or standard input for `-`. `purpose` is what it is to hold, such as "the key".
    pub(crate) fn open(path: &Path, purpose: &'static str) -> Result<Self> {
        let file = if is_stdin(path) {
            claim_stdin(purpose)?;
            unix::unbuffered_stdin()
        } else {
            File::open(path)
        };
        Ok(Self { path: path.into(), file: file.map_err(|error| unreadable(path, error))? })
    }

    /// Whether it is a file with a name, beside which there may be others.
    pub(crate) fn is_named_file(&self) -> bool {
        !is_dash(&self.path) && self.file.metadata().is_ok_and(|metadata| metadata.is_file())
    }

    pub(crate) fn others_can_read(&self) -> bool {
        self.is_named_file() && self.file.metadata().is_ok_and(|file| unix::others_can_read(&file))
    }

    /// All of it, or, if it is larger than any key or certificate, its start.
    pub(crate) fn read_start(&self) -> Result<Secret> {
        // Reserved in full, so that growing leaves no copy behind.
        let len = match self.file.metadata() {
            Ok(metadata) if metadata.is_file() => metadata.len().min(MAX_SMALL_LEN),
            _ => MAX_SMALL_LEN,
        };
        let mut bytes = Secret::new(Vec::with_capacity(len as usize + 1));
        let read = (&self.file).take(MAX_SMALL_LEN + 1).read_to_end(&mut bytes);
        read.map_err(|error| unreadable(&self.path, error))?;
        Ok(bytes)
    }

    /// Appends all that [`read_start`](Self::read_start) has left.
    pub(crate) fn read_rest(&self, bytes: &mut Vec<u8>) -> Result {
        (&self.file).read_to_end(bytes).map_err(|error| unreadable(&self.path, error))?;
        Ok(())
    }

    /// As [`read_rest`](Self::read_rest), but it stops after `limit` bytes.
    pub(crate) fn read_up_to(&self, limit: usize, bytes: &mut Vec<u8>) -> Result {
        let read = (&self.file).take(limit as u64).read_to_end(bytes);
        read.map(drop).map_err(|error| unreadable(&self.path, error))
    }

    /// Refuses a `start` that cannot be all of a key, certificate or packet.
    pub(crate) fn check_whole(&self, start: &[u8]) -> Result {
        if start.is_empty() {
            return Err(Failure::usage(format_args!(
                "{} is empty; check the path, or the command that was to write it",
                label(&self.path)
            )));
        }
        self.check_small(start)
    }

    /// All of a key or certificate file.
    pub(crate) fn read_whole(&self) -> Result<Secret> {
        let bytes = self.read_start()?;
        self.check_whole(&bytes)?;
        Ok(bytes)
    }

    /// All of it, which may be nothing.
    pub(crate) fn read_small(&self) -> Result<Secret> {
        let bytes = self.read_start()?;
        self.check_small(&bytes)?;
        Ok(bytes)
    }

    fn check_small(&self, start: &[u8]) -> Result {
        if start.len() as u64 > MAX_SMALL_LEN {
            return Err(Failure::usage(format_args!(
                "{} is over 2 MiB, too large for a key, certificate or packet; check the path",
                label(&self.path)
            )));
        }
        Ok(())
    }
}

/// Keeps standard input for the content of `put -`, so that no key is read out of it.
pub(crate) fn reserve_stdin_for_content(arguments: &ArgMatches) {
    let paths =
        arguments.subcommand_matches("put").and_then(|put| put.get_many::<PathBuf>("paths"));
    if paths.into_iter().flatten().any(|path| is_stdin(path)) {
        STDIN_PURPOSE.get_or_init(|| "the content");
    }
}

/// How a message calls the input at `path`.
pub(crate) fn label(path: &Path) -> String {
    if is_dash(path) { "standard input".into() } else { format!("{path:?}") }
}

pub(crate) fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn is_stdin(path: &Path) -> bool {
    is_dash(path) || unix::is_stdin_pipe(path)
}

fn claim_stdin(purpose: &'static str) -> Result {
    if STDIN_PURPOSE.set(purpose).is_ok() {
        return Ok(());
    }
    let first = STDIN_PURPOSE.get().expect("it was set before");
    Err(Failure::usage(format_args!(
        "standard input is wanted twice, for {first} and for {purpose}; give one of them as a file, or as a pipe such as <(command)"
    )))
}

fn unreadable(path: &Path, error: io::Error) -> Failure {
    if is_dash(path) {
        Failure::new(Fault::Local, format_args!("cannot read standard input: {error}"))
    } else {
        Failure::io("read", path, error)
    }
}
